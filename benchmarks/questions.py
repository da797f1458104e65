"""How near `probability` comes to held-out rows, beside counting the training rows.

python -m benchmarks.questions FOLDER... [--tables NAME...] [--questions N]

Each FOLDER holds shuffled CSV files. An AutoDensity is fitted to a table's first 3,000 rows, or to
half of a shorter one. A question has an event of one column and one to three conditions, each a
level or a range that a random held-out row meets. It is kept if 30 held-out rows meet its
conditions, and their share in the event is the truth. Where no training row meets them, counting
answers with the event's share of all training rows. Times are processor time on one thread.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table

TRAINING_ROWS, LEAST_HELD_ROWS, MOST_LEVELS = 3000, 30, 100


def condition_around(value, column, rng):
    """The level itself, or a range that holds the value and ends at quantiles of the column."""
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 10:
        return value
    cuts = np.unique(column.quantile(np.sort(rng.random(3)), interpolation="lower"))
    ends, place = [None, *cuts.tolist(), None], np.searchsorted(cuts, value)
    return ends[place], ends[place + 1]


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
        row, other = held.iloc[rng.integers(len(held))], train.iloc[rng.integers(len(train))]
        if row[known].isna().any() or pd.isna(other[asked]):
            continue
        event = {asked: condition_around(other[asked], train[asked], rng)}
        given = {name: condition_around(row[name], train[name], rng) for name in known}
        is_seen = all(meeting(train, {name: given[name]}).any() for name in given)
        if is_seen and meeting(held, given).sum() >= LEAST_HELD_ROWS:
            count -= 1
            yield event, given


def measure(path, count):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    n = TRAINING_ROWS if len(table) > 4000 else len(table) // 2
    train, held = table[:n], table[n:]
    model = gl.AutoDensity(random_state=0, n_threads=1).fit(train)
    errors, seconds = [], []
    for event, given in questions(train, held, count, np.random.default_rng(0)):
        start = time.process_time()
        answer = model.probability(event, given)
        seconds.append(time.process_time() - start)
        rows, hits = meeting(train, given), meeting(train, event)
        counted = hits[rows].mean() if rows.any() else hits.mean()
        truth = meeting(held, event)[meeting(held, given)].mean()
        errors.append((answer - truth, counted - truth))
    return np.array(errors), np.array(seconds)


def line(name, errors, seconds):
    absolute, squared = abs(errors).mean(axis=0), np.sqrt((errors**2).mean(axis=0))
    ratios = (f"{ours / counted:.3f}" for ours, counted in (absolute, squared))
    times = map(duration, (seconds[0], np.median(seconds[1:]), seconds[1:].max()))
    return name, *(f"{error:.4f}" for error in absolute), *ratios, *times


def lines(options):
    found = []
    for path in (path for folder in options.folders for path in sorted(folder.glob("*.csv"))):
        if not options.tables or path.stem in options.tables:
            found.append(measure(path, options.questions))
            yield line(path.stem, *found[-1])
    errors, seconds = zip(*found, strict=True)
    first, later = max(times[0] for times in seconds), [times[1:] for times in seconds]
    yield line("all", np.concatenate(errors), np.concatenate([[first], *later]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--questions", type=int, default=150)
    warnings.simplefilter("ignore")
    print_machine("lightgbm")
    header = "table", "mean error", "of counting", "ratio", "ratio of RMS", "first", "median"
    print_table((*header, "slowest"), lines(parser.parse_args()))
