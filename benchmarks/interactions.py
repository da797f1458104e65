"""Pooled 95% intervals of a square's coefficient: python -m benchmarks.interactions [TABLES]

The outcome follows the square of `x`, and decides which 40% or so of `x` are missing. Each
simulated table has 400 rows, and is completed 10 times, without and with `analysis=`.
"""

import sys

import numpy as np
import polars as pl

import genlearn as gl
from benchmarks.harness import print_table

ROWS, DRAWS, FORMULA, COEFFICIENT = 400, 10, "y ~ x + I(x^2)", 0.5


def simulated(rng):
    z = rng.normal(size=ROWS)
    x, arm = 0.4 * z + rng.normal(size=ROWS), rng.integers(2, size=ROWS)
    y = 0.5 * x + 0.5 * z + COEFFICIENT * x**2 + rng.normal(size=ROWS)
    chances = 1 / (1 + np.exp(0.5 - (y - y.mean()) / y.std()))
    x[rng.random(ROWS) < chances] = np.nan
    return pl.DataFrame({"x": x, "z": z, "arm": arm, "y": y}, nan_to_null=True)


def pooled(seed, analysis):
    incomplete, estimates, variances = simulated(np.random.default_rng(seed)), [], []
    for table in gl.impute(incomplete, draws=DRAWS, rng=seed, analysis=analysis, n_threads=1):
        x = np.column_stack([np.ones(ROWS), table.select("x", "z", "arm"), table["x"] ** 2])
        slopes, squares, *_ = np.linalg.lstsq(x, table["y"].to_numpy(), rcond=None)
        estimates.append(slopes[-1])
        variances.append(np.linalg.inv(x.T @ x)[-1, -1] * squares[0] / (ROWS - 5))
    return gl.pool(estimates, variances, df=ROWS - 5).row(0, named=True)


def lines(repeats=100):
    for analysis in (None, FORMULA):
        found = pl.DataFrame([pooled(seed, analysis) for seed in range(repeats)])
        covered = ((found["low"] <= COEFFICIENT) & (found["high"] >= COEFFICIENT)).mean()
        error = np.sqrt(covered * (1 - covered) / repeats)
        bias = found["estimate"].mean() / COEFFICIENT - 1
        yield analysis or "default", repeats, f"{100 * covered:.0f} ± {error:.0%}", f"{bias:+.1%}"


if __name__ == "__main__":
    print_table(["analysis", "tables", "cover", "bias"], lines(*map(int, sys.argv[1:])))
