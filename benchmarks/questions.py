"""How near `probability` comes to held-out rows, beside counting the training rows.

python -m benchmarks.questions FOLDER... [--tables NAME...] [--questions N]

Each FOLDER holds shuffled CSV files. An AutoDensity is fitted to a table's first 3,000 rows, or to
half of a shorter one. A question has an event of one column and one to three conditions, each a
random level or range. It is kept if 30 held-out rows meet its conditions, and their share in the
event is the truth. Where no training row meets them, counting answers with the event's share of all
training rows. The last lines part the questions by how many training rows meet their conditions.
Times are processor time on one thread.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table
from benchmarks.synthesis import read

TRAINING_ROWS, LEAST_HELD_ROWS, MOST_LEVELS = 3000, 30, 100
# A model refuses questions about a level that few people have, and a person may have several rows.
LEAST_LEVEL_ROWS = 10


def random_condition(column, rng):
    """A level or one of a few values, but not the rarest; or else one to two fifths of them."""
    values = column.dropna()
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() <= 10:
        kept = values[values.isin(values.value_counts().loc[lambda n: n >= LEAST_LEVEL_ROWS].index)]
        return kept.unique().tolist()[rng.integers(kept.nunique())]
    width = rng.integers(1, 3)
    start = rng.integers(6 - width)
    low, high = values.quantile([start / 5, (start + width) / 5], interpolation="lower")
    return low if start else None, high if start + width < 5 else None


def meeting(table, conditions):
    met = np.ones(len(table), bool)
    for name, wanted in conditions.items():
        if isinstance(wanted, tuple):
            low, high = wanted
            met &= table[name].between(
                -np.inf if low is None else low, np.inf if high is None else high
            )
        else:
            met &= table[name] == wanted
    return np.asarray(met)


def questions(train, held, count, rng):
    """Events and their conditions. Columns of text with many values are identifiers."""
    numeric = train.select_dtypes("number").columns
    names = [
        name
        for name, n_values in train.nunique().items()
        if n_values > 1 and (name in numeric or n_values <= MOST_LEVELS)
    ]
    while count:
        asked, *known = rng.choice(names, 2 + count % 3, replace=False).tolist()
        given = {name: random_condition(train[name], rng) for name in known}
        if meeting(held, given).sum() >= LEAST_HELD_ROWS:
            count -= 1
            yield {asked: random_condition(train[asked], rng)}, given


def measure(path, count):
    table = read(path)
    n = TRAINING_ROWS if len(table) > 4000 else len(table) // 2
    train, held = table[:n], table[n:]
    model = gl.AutoDensity(random_state=0, n_threads=1).fit(train)
    errors, seconds, support = [], [], []
    for event, given in questions(train, held, count + 1, np.random.default_rng(0)):
        start = time.process_time()
        answer = model.probability(event, given)
        seconds.append(time.process_time() - start)
        rows, hits = meeting(train, given), meeting(train, event)
        counted = hits[rows].mean() if rows.any() else hits.mean()
        truth = meeting(held, event)[meeting(held, given)].mean()
        errors.append((answer - truth, counted - truth))
        support.append(rows.sum())
    # The first question draws the rows that later ones count among.
    return np.array(errors[1:]), np.array(seconds[1:]), np.array(support[1:]), seconds[0]


def line(name, errors, seconds, first):
    absolute, squared = abs(errors).mean(axis=0), np.sqrt((errors**2).mean(axis=0))
    ratios = (f"{ours / counted:.3f}" for ours, counted in (absolute, squared))
    times = map(duration, (first, np.median(seconds), seconds.max()))
    slow = (seconds > 0.05).sum()
    return name, len(errors), *(f"{error:.4f}" for error in absolute), *ratios, *times, slow


def lines(options):
    found = []
    for path in (path for folder in options.folders for path in sorted(folder.glob("*.csv"))):
        if not options.tables or path.stem in options.tables:
            errors, seconds, support, first = measure(path, options.questions)
            found.append((errors, seconds, support, [first]))
            yield line(path.stem, errors, seconds, first)
    errors, seconds, support, firsts = map(np.concatenate, zip(*found, strict=True))
    groups = {"all": support >= 0, "under 100 rows": support < 100, "more": support >= 100}
    yield from (line(name, errors[at], seconds[at], firsts.max()) for name, at in groups.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--questions", type=int, default=150)
    warnings.simplefilter("ignore")
    print_machine("lightgbm")
    header = "table", "questions", "mean error", "of counting", "ratio", "ratio of RMS"
    print_table((*header, "first", "median", "slowest", "over 50 ms"), lines(parser.parse_args()))
