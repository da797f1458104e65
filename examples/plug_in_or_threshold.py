"""LDA's plug-in rule learns faster than the best cut if its model is right, and stalls if not.

The classes are N(-1, 1) and N(1, 1). In the second case the rules see exp(x), which leaves the
best possible risk as it was, but makes the classes skewed and their variances unequal.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr

import genlearn as gl

SIZES = [10, 30, 100, 300, 1000]
CASES = {"Normal classes, one variance": False, "Log-normal classes": True}


def excess_risk(model, skewed):
    """Exactly, from the normal cdf. The Bayes rule cuts at 0, and has the risk ndtr(-1)."""
    cut = np.log(max(model.threshold_, 1e-300)) if skewed else model.threshold_
    risk = (ndtr(-1 - cut) + ndtr(cut - 1)) / 2
    is_cut = isinstance(model, gl.ThresholdClassifier)
    second_class_above = (model.direction_ if is_cut else model.coef_.item()) > 0
    return (risk if second_class_above else 1 - risk) - ndtr(-1)


def one_sample(size, skewed, rng):
    y = np.arange(size) % 2
    x = rng.normal(2.0 * y - 1)[:, None]
    rules = gl.GaussianDiscriminant(shrinkage=0), gl.ThresholdClassifier()
    return [excess_risk(rule.fit(np.exp(x) if skewed else x, y), skewed) for rule in rules]


def main(repeats=1000):
    rng, means = np.random.default_rng(0), {}
    figure = Figure(figsize=(8.8, 3.4), layout="constrained")
    for axes, (case, skewed) in zip(figure.subplots(1, 2, sharey=True), CASES.items(), strict=True):
        risks = np.array([[one_sample(m, skewed, rng) for m in SIZES] for _ in range(repeats)])
        print(f"{case}: mean excess risk at m = {SIZES}")
        for rule, own in zip(["plug-in", "threshold"], risks.transpose(2, 0, 1), strict=True):
            mean = means[skewed, rule] = own.mean(axis=0)
            print(f"  {rule:10}", *(f"{value:.5f}" for value in mean))
            axes.errorbar(SIZES, mean, 2 * own.std(axis=0) / repeats**0.5, fmt=".-", label=rule)
        axes.set(xscale="log", yscale="log", xlabel="training rows", title=case)
    figure.axes[0].set_ylabel("excess risk")
    figure.axes[0].legend(frameon=False)
    figure.savefig("plug_in_or_threshold.png", dpi=80)
    return means


if __name__ == "__main__":
    main()
