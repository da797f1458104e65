"""The tree kernel against LightGBM's own predict."""

import lightgbm
import numpy as np

from benchmarks.harness import duration, print_machine, print_table, race
from genlearn.conditional.forest import forest_of, trees_of

COLUMNS = 30


def table(n, categories=0):
    """Numbers with a few empty cells, some categories of 40 levels, and a target of both."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, COLUMNS))
    x[:, COLUMNS - categories :] = rng.integers(40, size=(n, categories))
    y = x[:, 0] * (x[:, 1] > 0) + np.sin(3 * x[:, -4:]).sum(axis=1) + rng.normal(size=n) / 2
    x[rng.random(n) < 0.1, 2] = np.nan
    return x, y


def kernel_rows():
    for trees, leaves, categories in (100, 31, 0), (300, 127, 0), (100, 31, 10):
        (x, y), nominal = table(20_000, categories), np.arange(COLUMNS) >= COLUMNS - categories
        data = lightgbm.Dataset(x, y, categorical_feature=np.flatnonzero(nominal).tolist())
        options = {"num_leaves": leaves, "num_threads": 1, "verbosity": -1}
        booster = lightgbm.train(options, data, trees)
        forest = forest_of(trees_of(booster, trees), nominal)
        for rows in x, x[:1]:
            calls = (
                lambda r=rows, f=forest: f(r),
                lambda r=rows, b=booster: b.predict(r, num_threads=1),
            )
            ours, theirs = race(*calls, repeats=3, loops=1 if len(rows) > 1 else 200)
            apart = abs(calls[0]() - calls[1]()).max()
            shape = f"{trees} x {leaves}", categories, f"{len(rows):,}"
            yield *shape, duration(ours), duration(theirs), f"{theirs / ours:.1f}", f"{apart:.0e}"


if __name__ == "__main__":
    print_machine("lightgbm")
    header = ["trees x leaves", "categories", "rows", "ours", "LightGBM", "ratio", "difference"]
    print_table(header, kernel_rows())
