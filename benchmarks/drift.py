"""How often `gl.drift` finds a change in 2% of a batch's rows, and how often it is wrong.

python -m benchmarks.drift [FILE|FOLDER...] [--trials N] [--model]

Each table's rows are split at random into a reference and a batch, of at most 3,000 rows each. An
untouched batch gives the false alarms. Then one random column of it is spoilt in each way that
suits it, and counts as found if it is named. With --model, the reference is an AutoDensity.
Without files, batches are stretches of simulated time series.
"""

import argparse
import collections
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import genlearn as gl
from benchmarks.harness import duration, print_table, table_paths
from benchmarks.risks import read

ROWS, SHARE = 3000, 0.02


def is_measure(column):
    """Numbers that the faults of numbers do change."""
    return column.dtype.is_numeric() and (column != 0).sum() > 0.9 * len(column)


FAULTS = {
    "times 100": (is_measure, lambda column: column * 100),
    "-999": (is_measure, lambda column: column * 0 - 999),
    "new level": (lambda column: column.dtype == pl.Categorical, lambda column: pl.lit("new")),
    "emptied": (lambda column: not column.null_count(), lambda column: pl.lit(None)),
}


def halves(table, rng):
    order, n = rng.permutation(len(table)), min(len(table) // 2, ROWS)
    return table[order[:n]], table[order[n : 2 * n]]


def spoilt(batch, names, fault, rng):
    """The batch with the fault in one of the columns, and which; None if it suits none."""
    suits, change = FAULTS[fault]
    if not (names := [name for name in names if suits(batch[name])]):
        return None
    name, rows = rng.choice(names), pl.Series(rng.permutation(len(batch)) < SHARE * len(batch))
    changed = pl.when(rows).then(change(batch[name])).otherwise(name)
    return batch.with_columns(changed.alias(name)), name


def trial(table, as_model, rng):
    """Whether each test said drift, and the seconds of one."""
    reference, batch = halves(table, rng)
    if as_model:
        reference = gl.AutoDensity(random_state=0, n_threads=1).fit(reference)
    start, result = time.process_time(), gl.drift(reference, batch)
    seconds, said = time.process_time() - start, {"untouched": bool(result.drifted)}
    for fault in FAULTS if len(batch) == ROWS else ():
        if case := spoilt(batch, result.columns["column"], fault, rng):
            said[fault] = case[1] in gl.drift(reference, case[0]).drifted
    return said, seconds


def series(n, memory, rng):
    """Hourly readings: two that follow their past, a daily cycle, and a state that lasts."""
    first, second, state = lfilter(
        [np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(3, n + 999))
    )[:, -n:]
    columns = {
        "time": np.datetime64("2024-01-01", "us") + np.arange(n) * np.timedelta64(1, "h"),
        "heat": (20 + 2 * first).round(1),
        "flow": np.exp(3 + 0.3 * (first + second)).round(2),
        "load": (50 + 9 * np.sin(np.arange(n) * np.pi / 12) + rng.normal(0, 3, n)).round(1),
        "mode": np.array(["low", "usual", "high"])[np.digitize(state, [-0.7, 0.7])],
    }
    return pl.DataFrame(columns)


def stretches(trials):
    """The rows after 5,000 of a stationary series: as they are, and shifted by 3 deviations."""
    for memory in 0.5, 0.9, 0.98:
        said = np.zeros(2, int)
        for length, seed in itertools.product((50, 500), range(trials)):
            table = series(5000 + length, memory, np.random.default_rng(seed))
            reference, batch = table[:5000], table[5000:]
            moved = gl.drift(reference, batch.with_columns(pl.col("heat") + 6)).drifted
            said += [bool(gl.drift(reference, batch).drifted), "heat" in moved]
        yield memory, *(f"{count} of {2 * trials}" for count in said)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--model", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    tests, totals = ["untouched", *FAULTS], collections.defaultdict(list)

    def cells(said):
        return [f"{sum(said[test])} of {len(said[test])}" if said[test] else "" for test in tests]

    def lines():
        for path in table_paths(options.files):
            table, said, times = read(path), collections.defaultdict(list), []
            for seed in range(options.trials):
                found, seconds = trial(table, options.model, np.random.default_rng(seed))
                times.append(seconds)
                for test, drifted in found.items():
                    said[test].append(drifted)
                    totals[test].append(drifted)
            yield path.stem, *cells(said), duration(np.median(times))
        yield "all", *cells(totals), ""

    if options.files:
        print_table(["table", *tests, "processor time"], lines())
    else:
        header = ["autocorrelation", "false alarms", "shifts found"]
        print_table(header, stretches(options.trials))


if __name__ == "__main__":
    main()
