"""Coverage of pooled 95% intervals of interactions and squares: python -m benchmarks.interactions

The argument is the number of simulated tables of each design. Each has 400 rows, lacks about 40% of
`x`, and is completed 10 times.
"""

import sys

import numpy as np
import polars as pl

import genlearn as gl

ROWS, DRAWS = 400, 10
# The formula, the term that is judged, its coefficient, and whether y bears on what is missing.
DESIGNS = {
    "opposite slopes": ("y ~ x * arm", lambda t: t["x"] * (2 * t["arm"] - 1), 2.0, False),
    "two numbers": ("y ~ x * z", lambda t: t["x"] * t["z"], 1.0, False),
    "square": ("y ~ x + I(x^2)", lambda t: t["x"] ** 2, 1.0, False),
    "square, missing by y": ("y ~ x + I(x^2)", lambda t: t["x"] ** 2, 0.5, True),
}


def simulated(term, coefficient, by_response, rng):
    z = rng.normal(size=ROWS)
    table = {"x": 0.4 * z + rng.normal(size=ROWS), "z": z, "arm": rng.integers(2, size=ROWS)}
    y = 0.5 * table["x"] + 0.5 * z + coefficient * term(table) + rng.normal(size=ROWS)
    chances = 1 / (1 + np.exp(0.5 - by_response * (y - y.mean()) / y.std()))
    table["x"][rng.random(ROWS) < chances] = np.nan
    return pl.DataFrame(table | {"y": y}, nan_to_null=True)


def pooled(tables, term):
    estimates, variances = [], []
    for table in tables:
        x = np.column_stack([np.ones(ROWS), table.select("x", "z", "arm"), term(table)])
        slopes, squares, *_ = np.linalg.lstsq(x, table["y"].to_numpy(), rcond=None)
        estimates.append(slopes[-1])
        variances.append(np.linalg.inv(x.T @ x)[-1, -1] * squares[0] / (ROWS - 5))
    return gl.pool(estimates, variances, df=ROWS - 5).row(0, named=True)


def main(repeats=100):
    for name, (formula, term, truth, by_response) in DESIGNS.items():
        for analysis in (None, formula):
            results = []
            for seed in range(repeats):
                table = simulated(term, truth, by_response, np.random.default_rng(seed))
                tables = gl.impute(table, draws=DRAWS, rng=seed, analysis=analysis, n_threads=1)
                results.append(pooled(tables, term))
            found = pl.DataFrame(results)
            covered = ((found["low"] <= truth) & (truth <= found["high"])).mean()
            print(
                f"{name:22}{analysis or 'default':18}covers {covered:.0%}, "
                f"bias {found['estimate'].mean() / truth - 1:+.1%}, "
                f"error {found['stderr'].mean():.3f}, spread {found['estimate'].std():.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
