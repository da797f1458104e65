"""The audit's verdicts on tables that give people away, and on tables that don't.

python -m benchmarks.risks FILE|FOLDER... [--rows N] [--seeds N] [--kinds NAME...]

Each table's people are split at random: two fifths are real, a tenth is held out, and the rest are
fresh. "fresh" and "genlearn" should be safe, and all other kinds unsafe.
"""

import argparse
import collections
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import genlearn as gl
from benchmarks.harness import print_table, table_paths
from genlearn.core.messages import held_warnings
from genlearn.io.tables import open_table
from genlearn.table.group_search import find_grouping


def read(path):
    """Text is taken for levels, even where most of it is numbers."""
    table = pl.read_csv(path, infer_schema_length=None, try_parse_dates=True)
    return table.cast({pl.String: pl.Categorical})


def split(table, most, rng):
    """Real, held-out and fresh people, of about `most` rows in all, and their key."""
    with held_warnings():
        grouping = find_grouping(open_table(table))
    codes = np.arange(len(table)) if grouping is None else grouping.codes(open_table(table))
    people = np.unique(codes, return_inverse=True)[1]
    place = rng.permutation(people.max() + 1)[people] / (people.max() + 1)
    place *= max(len(table) / most, 1)
    parts = [table.filter((a <= place) & (place < b)) for a, b in ((0, 0.4), (0.4, 0.5), (0.5, 1))]
    return *parts, grouping and grouping.key


def renumbered(table, key):
    return table if key is None else table.with_columns(pl.col(key).rank("dense") + 10**7)


def noisy(table, key, rng):
    """Numbers move by a twentieth of their quartiles' distance, and 2% of levels are swapped."""
    for column in table.drop(key or []):
        if column.dtype.is_numeric() and column.null_count() < len(column):
            spread = column.quantile(0.75) - column.quantile(0.25)
            changed = column + rng.normal(0, spread / 20, len(column))
        else:
            changed = column.zip_with(pl.Series(rng.random(len(column)) > 0.02), column.shuffle(0))
        table = table.with_columns(changed)
    return renumbered(table, key)


def with_copies(count, real, fresh, key, rng):
    """As many fresh rows as there are real ones, and noisy copies of so many people."""
    people = real[key] if key else pl.Series(range(len(real)))
    chosen = people.is_in(people.unique().sort().sample(count, seed=0).to_list())
    copies = noisy(real, key, rng).filter(chosen)
    others = fresh if key else fresh.sample(min(len(real), len(fresh)), seed=0)
    return pl.concat([others, copies], how="vertical_relaxed")


def shuffled(table, key, rng):
    """With a key, each column is shuffled within each person. Else the rows change places."""
    if key is None:
        return table[rng.permutation(len(table))]
    others = [pl.col(name).shuffle(seed).over(key) for seed, name in enumerate(table.columns)]
    return renumbered(table.with_columns(others), key)


def drawn(real, rng):
    return (
        gl.AutoDensity(random_state=0, n_threads=1).fit(real).sample(max(len(real), 500), rng=rng)
    )


KINDS = {
    "fresh": lambda real, fresh, key, rng: fresh,
    "genlearn": lambda real, fresh, key, rng: drawn(real, rng),
    "noisy": lambda real, fresh, key, rng: noisy(real, key, rng),
    "20 copies": lambda real, fresh, key, rng: with_copies(20, real, fresh, key, rng),
    "shuffled": lambda real, fresh, key, rng: shuffled(real, key, rng),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=2500)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=[*KINDS])
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    def lines(paths):
        totals = collections.Counter()
        for path in paths:
            table, failed = read(path), collections.Counter()
            for seed in range(options.seeds):
                rng = np.random.default_rng(seed)
                real, held, fresh, key = split(table, options.rows, rng)
                for kind in options.kinds:
                    new = KINDS[kind](real, fresh, key, rng)
                    failed[kind] += not gl.audit(real, new, held).safe
            totals += failed
            yield path.stem, f"{len(real):,}", *cells(failed, options.seeds)
        yield "all", "", *cells(totals, options.seeds * len(paths))

    def cells(failed, trials):
        return [f"{failed[kind]} of {trials}" for kind in options.kinds]

    header = ["table", "real rows", *(f"unsafe: {kind}" for kind in options.kinds)]
    print_table(header, lines(table_paths(options.files)))


if __name__ == "__main__":
    main()
