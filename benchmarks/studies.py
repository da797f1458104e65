"""A study of 10,000 gamma samples against a loop over SciPy, and its memory by repeats."""

import tracemalloc

import numpy as np
from scipy import special, stats

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race

SHAPE, RATE, REPEATS = 2.0, 0.5, 10_000
TRUTH = gl.Gamma(shape=SHAPE, rate=RATE)


def scipy_estimates(size):
    """Draws and estimates only, which is less than a study does."""
    rng = np.random.default_rng(0)
    for _ in range(REPEATS):
        x = stats.gamma.rvs(SHAPE, scale=1 / RATE, size=size, random_state=rng)
        shape, _, scale = stats.gamma.fit(x, floc=0)
        yield x, shape, 1 / scale


def scipy_study(size):
    """The same work as a study: each estimate, with its Fisher and its sandwich errors."""
    rows = []
    for x, shape, rate in scipy_estimates(size):
        information = [[special.polygamma(1, shape), -1 / rate], [-1 / rate, shape / rate**2]]
        inverse = np.linalg.inv(information) / size
        scores = np.array([np.log(rate * x) - special.digamma(shape), shape / rate - x])
        sandwich = inverse @ scores @ scores.T @ inverse
        rows.append([(shape, rate), inverse.diagonal() ** 0.5, sandwich.diagonal() ** 0.5])
    estimates, *errors = np.transpose(rows, (1, 0, 2))
    covered = abs(estimates - (SHAPE, RATE)) <= stats.norm.ppf(0.975) * np.array(errors)
    return estimates.mean(axis=0), estimates.var(axis=0), covered.mean(axis=1)


def speed(size):
    ours, same, less = race(
        lambda: gl.study(TRUTH, sizes=[size], repeats=REPEATS, rng=0),
        lambda: scipy_study(size),
        lambda: [estimate[1:] for estimate in scipy_estimates(size)],
        repeats=3,
    )
    return size, duration(ours), *(f"{duration(own)} ({own / ours:.0f}x)" for own in (same, less))


def memory(repeats):
    tracemalloc.start()
    gl.study(TRUTH, sizes=[30], repeats=repeats, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{repeats:,}", f"{peak / 1e6:.1f} MB"


def main():
    print_machine("scipy")
    header = "sample size", "genlearn", "SciPy loop, same work", "SciPy loop, estimates only"
    print_table(header, map(speed, (10, 100, 500)))
    print_table(("repeats", "peak memory"), map(memory, (10**4, 10**6)))


if __name__ == "__main__":
    main()
