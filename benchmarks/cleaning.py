"""How many planted errors `gl.clean` finds in real tables, and how many other cells it changes.

python -m benchmarks.cleaning FILE|FOLDER... [--rows N] [--seeds N...] [--category COL...] [--show]

One error goes into each of 2% of the rows. It is gross if it is a misspelling, or a number that
lies beyond its column's true range by more than a tenth of that range. The peers score a cell by
its robust z-score (a level by its rarity), or by an isolation forest: the row's score, times what
the row gains when the cell is given its column's median. Counts are summed over the seeds,
and average precisions are averaged.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score

import genlearn as gl
from benchmarks.harness import duration, print_table, table_paths

SHARE = 0.02


def misspelt(word, rng):
    at = rng.integers(1, len(word) - 1)
    moved = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    return rng.choice([word[:at] + word[at + 1 :], moved, word.swapcase()]).item()


def planted(table, rng):
    """The spoilt table, and which of its cells are wrong and grossly wrong."""
    columns, names = table.to_dict(as_series=False), table.columns
    numbers = [n for n in names if table[n].dtype.is_numeric() and table[n].n_unique() > 10]
    texts = [n for n in names if table[n].dtype == pl.String]
    wrong, gross = np.zeros((2, *table.shape), bool)
    for row in rng.choice(len(table), round(SHARE * len(table)), replace=False).tolist():
        new = {}
        while not new or any(columns[name][row] in (value, None) for name, value in new.items()):
            kind = rng.choice(["code", "point", "unit", "sign", "swap", "spelling"])
            name, other = rng.choice(numbers, 2, replace=False).tolist()
            x = columns[name][row] or 0
            word = columns[text := rng.choice(texts).item()][row] or "" if texts else ""
            new = {
                "code": {name: rng.choice([0, -999, 9999]).item()},
                "point": {name: x * rng.choice([0.01, 0.1, 10, 100, 1000]).item()},
                "unit": {name: round(x * rng.choice([2.54, 2.20462, 12]).item(), 4)},
                "sign": {name: -x},
                "swap": {name: columns[other][row], other: x},
                "spelling": {text: misspelt(word, rng)} if len(word) > 3 else {},
            }[kind]
        for name, value in new.items():
            columns[name][row], at = value, (row, names.index(name))
            wrong[at] = gross[at] = True
            if name in numbers:
                low, high = table[name].min(), table[name].max()
                gross[at] = max(low - value, value - high) > (high - low) / 10
    types = {name: pl.Float64 if name in numbers else table[name].dtype for name in names}
    return pl.DataFrame(columns, schema=types, strict=False), wrong, gross


def peers(table):
    """Each cell's robust z-score, and its score by an isolation forest."""
    rarity = (pl.len() / pl.len().over(name) for name in table.columns)
    numeric = np.array([dtype.is_numeric() for dtype in table.dtypes])
    x = table.select(
        (pl.col(name) if number else rare.log()).cast(pl.Float64).alias(name)
        for name, number, rare in zip(table.columns, numeric, rarity, strict=True)
    ).to_numpy()
    median = np.nanmedian(x, axis=0)
    x = np.where(np.isnan(x), median, x)
    misses = abs(x - median)
    spread = 1.4826 * np.median(misses, axis=0)
    z = misses / np.where(spread > 0, spread, 1.2533 * misses.mean(axis=0) + 1e-12)
    forest = IsolationForest(random_state=0).fit(x)
    whole = -forest.score_samples(x)
    columns = np.arange(x.shape[1])
    gains = [whole + forest.score_samples(np.where(columns == j, median, x)) for j in columns]
    return z, whole[:, None] * np.transpose(gains)


def measure(table, kinds, rows, seed, show):
    """The counts of gross errors and other cells, changed and in all; precisions; the time."""
    table = table.sample(min(rows, len(table)), seed=seed, shuffle=True)
    spoilt, wrong, gross = planted(table, np.random.default_rng(seed))
    start = time.process_time()
    result = gl.clean(spoilt, kinds=kinds)
    seconds = time.process_time() - start
    changed, scores = np.zeros(table.shape, bool), np.zeros(table.shape)
    for row, name in result.changes.select("row", "column").rows():
        changed[row, table.columns.index(name)] = True
    for column in result.scores:
        scores[:, table.columns.index(column.name)] = column
    if show:
        for row, j in np.argwhere((gross & ~changed) | (changed & ~wrong)).tolist():
            print(table.columns[j], table[row, j], spoilt[row, j], f"{scores[row, j]:.3f}")
    precisions = [
        average_precision_score(wrong.ravel(), each.ravel()) for each in (scores, *peers(spoilt))
    ]
    counts = [mask.sum() for mask in (changed & gross, gross, changed & ~wrong, ~wrong)]
    return [*counts, *precisions, seconds]


def trials(path, given):
    names = gl.scan_table(path).columns
    kinds = {name: "category" for name in given.category if name in names}
    table = gl.read_table(path, kinds=kinds).cast({pl.Categorical: pl.String})
    return np.array([measure(table, kinds, given.rows, seed, given.show) for seed in given.seeds])


def line(name, each):
    found, gross, changed, others = each[:, :4].sum(axis=0)
    *precisions, seconds = each[:, 4:].mean(axis=0)
    return [
        name,
        f"{found:.0f} of {gross:.0f} ({found / gross:.0%})",
        f"{2000 * changed / others:.2f}",
        *(f"{precision:.2f}" for precision in precisions),
        f"{precisions[0] / max(precisions[1:]):.1f}",
        duration(seconds),
    ]


def lines(given):
    found = []
    for path in table_paths(given.files):
        found.append(trials(path, given))
        yield line(path.stem, found[-1])
    yield line("all", np.concatenate(found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12])
    parser.add_argument("--category", nargs="+", default=[], help="columns to read as levels")
    parser.add_argument("--show", action="store_true", help="list the misses and wrong changes")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    header = ["table", "gross errors found", "other cells changed in 2,000", "average precision"]
    print_table(
        [*header, "of z-scores", "of the forest", "ratio", "processor time"],
        lines(given),
    )
