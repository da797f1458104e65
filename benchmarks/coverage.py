"""How often the default limits and tests of fits are right, in simulated samples.

python -m benchmarks.coverage [REPLICATES] [CASE...]
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy import stats

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table

WEIBULL = gl.Weibull(shape=1.5, scale=1.0)


def holds(limits, truth):
    return limits[0] <= truth <= limits[1]


def claims(rng):
    best = gl.rank(rng.lognormal(7, 1.3, 1000).round())[0]
    truth = stats.lognorm.ppf(0.995, 1.3, scale=np.exp(7))
    return {
        "99.5% quantile over the true one": best.quantile(0.995) / truth,
        "its limits hold": holds(best.quantile_interval(0.995), truth),
    }


def zeros(rng):
    best = gl.rank(rng.gamma(2, 3, 1000) * (rng.random(1000) > 0.4))[0]
    truth = stats.gamma.isf(0.01 / 0.6, 2, scale=3)
    return {
        "99% quantile over the true one": best.quantile(0.99) / truth,
        "its limits hold": holds(best.quantile_interval(0.99), truth),
    }


def _ranked(truth, n, p, rng):
    x = truth.rvs(n, random_state=rng)
    best = gl.rank(x)[0]
    return {
        "a quantile's limits hold": holds(best.quantile_interval(p), truth.ppf(p)),
        "those of the winner alone": holds(
            gl.fit(x, best.family).quantile_interval(p), truth.ppf(p)
        ),
        "a new value's": np.ptp(truth.cdf(best.prediction_interval())),
    }


def ranked_weibull(rng):
    return _ranked(stats.weibull_min(1.5), 50, 0.99, rng)


def ranked_lognormal(rng):
    return _ranked(stats.lognorm(0.5), 100, 0.99, rng)


def zeros_of_a_named_family(rng):
    fit = gl.fit(rng.gamma(2, 3, 1000) * (rng.random(1000) > 0.4), "zero_inflated_gamma")
    truth = stats.gamma.isf(0.01 / 0.6, 2, scale=3)
    return {"the 99% quantile's limits hold": holds(fit.quantile_interval(0.99), truth)}


def _small_regression(y, family, label, spread, truth, rng):
    X = rng.normal(size=(16, 6))
    fit = gl.fit(y, family, covariates=X)
    limits = fit.interval()
    return {
        "a slope's limits hold": holds(limits[label], 0),
        f"the {spread}'s hold": holds(limits[spread], truth),
        "the 5% test of all slopes rejects": gl.likelihood_ratio(gl.fit(y, family), fit).p_value
        < 0.05,
    }


def normal_regression(rng):
    return _small_regression(rng.normal(size=16), "normal", "mean[x0]", "variance", 1, rng)


def weibull_regression(rng):
    return _small_regression(WEIBULL.sample(16, rng=rng), "weibull", "scale[x0]", "shape", 1.5, rng)


def rare_events(rng):
    # At these rates, no event at all is just likely enough to matter.
    share = gl.fit(rng.random(100) < 0.025, "bernoulli").interval(side="upper")["p"]
    rate = gl.fit([rng.poisson(2.5)], "poisson", exposure=1000).interval(side="upper")["rate"]
    return {"a share's upper limit holds": holds(share, 0.025), "a rate's": holds(rate, 0.0025)}


def _b10(rng, n, end):
    x = WEIBULL.sample(n, rng=rng)
    while (x < end).sum() < 2:
        x = WEIBULL.sample(n, rng=rng)
    fit = gl.fit(gl.Censored.right(np.minimum(x, end), x < end), "weibull")
    return {
        f'the lower limit holds, by "{method}"': holds(
            fit.quantile_interval(0.1, side="lower", method=method), WEIBULL.quantile(0.1)
        )
        for method in ("auto", "profile")
    }


def b10(rng):
    return _b10(rng, 10, np.inf)


def b10_half_censored(rng):
    return _b10(rng, 20, WEIBULL.quantile(0.5))


def new_value(rng):
    low, high = gl.fit(WEIBULL.sample(10, rng=rng), "weibull").prediction_interval()
    return {"the limits hold": WEIBULL.cdf(high) - WEIBULL.cdf(low)}


def rounded_heights(rng):
    fits = {n: gl.fit(rng.normal(170, 7, n).round(), "normal") for n in (300, 2000)}
    return {
        f"the 5% test rejects {n:,} rows": fit.goodness_of_fit(repeats=39, rng=rng).p_value <= 0.05
        for n, fit in fits.items()
    }


def sampling_weights(rng):
    x = rng.normal(size=5000)
    y, chance = x + x**2 + rng.normal(size=5000), 0.02 + 0.16 * stats.norm.cdf(x)
    table = pd.DataFrame({"x": x, "y": y, "w": 1 / chance})[rng.random(5000) < chance]
    mean = gl.fit("y", "normal", data=table, weights="w")
    slope = gl.fit("y ~ x", "normal", data=table, sampling_weights="w")
    return {
        "a mean's limits hold": holds(mean.interval()["mean"], 1),
        'by "sandwich"': holds(mean.interval(method="sandwich")["mean"], 1),
        "a slope's, though the line is wrong": holds(slope.interval()["mean[x]"], 1),
    }


def clusters(rng):
    site, treated = np.arange(400) // 20, np.arange(400) // 200
    y = rng.normal(size=20)[site] + rng.normal(size=400)
    fit = gl.fit(y, "normal", covariates=treated, cluster=site)
    return {"the limits of an effect on 10 of 20 hold": holds(fit.interval()["mean[x0]"], 0)}


def varying_trials(rng):
    x, trials = rng.normal(size=30), rng.integers(1, 20, 30)
    counts = rng.binomial(trials, stats.logistic.cdf(x))
    fit = gl.fit(counts, "binomial", fixed={"trials": trials}, covariates=x)
    return {"a slope's limits hold": holds(fit.interval()["p[x0]"], 1)}


# Each with its share of the replicates: a ranking is many fits.
CASES = {
    claims: 0.04,
    **dict.fromkeys((zeros, ranked_weibull, ranked_lognormal), 0.15),
    **dict.fromkeys((weibull_regression, b10_half_censored, new_value, rounded_heights), 0.3),
    **dict.fromkeys((normal_regression, rare_events, b10, sampling_weights), 1),
    **dict.fromkeys((clusters, varying_trials), 1),
    zeros_of_a_named_family: 0.3,
}


def simulated(replicates, names):
    for case, share in CASES.items():
        if not names or case.__name__ in names:
            rng, count = np.random.default_rng(0), max(round(share * replicates), 2)
            results = pd.DataFrame([case(rng) for _ in range(count)], dtype=float)
            for name, values in results.items():
                yield case.__name__, name, count, f"{values.mean():.3f}", f"{values.sem():.3f}"


def timed():
    """A censored Weibull regression on 50,000 rows and 42 terms; the second of two runs."""
    rng = np.random.default_rng(0)
    X, ends = rng.normal(size=(50_000, 41)), rng.uniform(0, 3, 50_000)
    ages = np.exp(X @ rng.normal(0, 0.1, 41)) * WEIBULL.sample(50_000, rng=rng)
    life = gl.Censored.right(np.minimum(ages, ends), ages < ends)
    for _ in range(2):
        times = [time.process_time()]
        fit = gl.fit(life, "weibull", covariates=X)
        times.append(time.process_time())
        fit.summary()
        times.append(time.process_time())
        fit.at(X[:100]).quantile_interval(0.1)
        times.append(time.process_time())
    return [map(duration, np.diff(times))]


if __name__ == "__main__":
    print_machine("scipy")
    print_table(["fit", "summary()", "quantile_interval, 100 rows"], timed())
    replicates = int(sys.argv[1]) if sys.argv[1:] else 1000
    header = ["case", "figure", "samples", "mean", "error"]
    print_table(header, simulated(replicates, sys.argv[2:]))
