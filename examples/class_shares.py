"""The shares N_c / N maximise the likelihood of the labels, as a numerical search confirms."""

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import genlearn as gl

COUNTS = np.array([12, 30, 58])


def main():
    y = np.repeat(["a", "b", "c"], COUNTS)
    priors = gl.NaiveBayes().fit(np.random.default_rng(0).normal(size=(len(y), 1)), y).priors_
    searched = minimize(
        lambda shares: -COUNTS @ np.log(shares),
        np.full(3, 1 / 3),
        bounds=[(1e-9, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-12,
    ).x
    print("fitted priors      ", priors, "\nsearch on a simplex", searched.round(6))

    a, b = np.meshgrid(np.linspace(0.01, 0.35, 100), np.linspace(0.1, 0.55, 100))
    drop = np.log(np.stack([a, b, 1 - a - b], axis=-1) / priors) @ COUNTS
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.contour(a, b, drop, levels=[-16, -8, -4, -2, -0.5], colors="grey").clabel()
    axes.plot(*priors[:2], "o", label="$N_c / N$")
    axes.plot(*searched[:2], "+", markersize=14, label="numerical search")
    axes.set(xlabel="share of a", ylabel="share of b", title="Log likelihood below its maximum")
    axes.legend(loc="upper right", framealpha=1)
    figure.savefig("class_shares.png", dpi=80)
    return priors, searched


if __name__ == "__main__":
    main()
