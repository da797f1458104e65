"""Lifetimes with covariates: speed beside lifelines, and how often 95% intervals hold the truth."""

import argparse

import numpy as np
import pandas as pd

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race

CENSORED = 0.3


def censored(lives, rng):
    """Each unit is watched for a time of its own, and a share of them outlive it."""
    watch = rng.lognormal(size=len(lives))
    watch *= np.quantile(lives / watch, 1 - CENSORED)
    return np.minimum(lives, watch), lives <= watch


def speed(rows=200_000, width=10):
    from lifelines import WeibullAFTFitter

    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    scale = np.exp(5 + columns.to_numpy() @ rng.normal(0, 0.3, width))
    times, failed = censored(scale * rng.weibull(1.7, rows), rng)
    table, heights = columns.assign(time=times, failed=failed), {}

    def ours():
        fit = gl.fit(gl.Censored.right(times, failed), "weibull", covariates=columns)
        return fit.log_likelihood, fit.stderr

    def theirs():
        fit = WeibullAFTFitter().fit(table, "time", "failed")
        return fit.log_likelihood_, fit.standard_errors_

    def recorded(call):
        heights[call] = call()[0]

    own, other = race(lambda: recorded(ours), lambda: recorded(theirs), repeats=3)
    gain = f"{heights[ours] - heights[theirs]:+.2g}"
    return f"{rows:,} x {width}", duration(own), duration(other), f"{other / own:.1f}x", gain


def coverage(family, repeats, rows=200):
    """A sample without an estimate counts as a miss."""
    rng = np.random.default_rng(0)
    truth = {"intercept": 5.0, "load": -0.5, "maker=b": 0.4}
    noise = {
        "weibull": gl.Weibull(shape=1.7, scale=1),
        "lognormal": gl.LogNormal(log_mean=0, log_variance=0.5),
        "log_logistic": gl.LogLogistic(shape=3, scale=1),
    }[family]
    hits = np.zeros(len(truth) + 1)
    for _ in range(repeats):
        load, second = rng.normal(size=rows), rng.random(rows) < 0.4
        lives = np.exp(5 - 0.5 * load + 0.4 * second) * noise.sample(rows, rng=rng)
        columns = {"load": load, "maker": np.where(second, "b", "a")}
        try:
            fit = gl.fit(gl.Censored.right(*censored(lives, rng)), family, covariates=columns)
        except ValueError:
            continue
        limits = [pair for label, pair in fit.interval().items() if "[" in label]
        limits.append(fit.at({"load": -2, "maker": "a"}).quantile_interval(0.1))
        targets = [*truth.values(), np.exp(6) * noise.quantile(0.1)]
        hits += [low <= own <= high for own, (low, high) in zip(targets, limits, strict=True)]
    return family, *(f"{share:.1%}" for share in hits / repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "coverage"])
    parser.add_argument("--repeats", type=int, default=2000, help="samples for each family")
    options = parser.parse_args()
    if options.only != "coverage":
        print_machine("lifelines")
        header = ["Weibull", "genlearn", "lifelines", "ratio"]
        print_table([*header, "gain in log likelihood"], [speed()])
    if options.only != "speed":
        header = [f"{options.repeats:,} samples of 200", "intercept", "number", "category"]
        families = "weibull", "lognormal", "log_logistic"
        rows = (coverage(family, options.repeats) for family in families)
        print_table([*header, "10% life"], rows)


if __name__ == "__main__":
    main()
