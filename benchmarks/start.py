"""The time of a short `genlearn predict`, against that of another version.

python -m benchmarks.start OTHER/src [TABLE.csv TARGET]

Each version trains its own models, and predicts 1,000 rows with its kernels and bytecode cached.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import SOURCE, duration, print_machine, print_table, time_command


def compare(kind, sources, data, target, rows, repeats=5):
    models = [rows.with_name(f"{kind}{at}.json") for at in range(2)]
    for source, model in zip(sources, models, strict=True):
        options = "-t", target, "--model", kind, "--folds", 0, "-o", model
        time_command("train", data, *options, source=source)
    turns = [
        [
            time_command("predict", model, rows, source=source)
            for source, model in zip(sources, models, strict=True)
        ]
        for _ in range(repeats + 1)
    ]
    cells = [kind]
    for clock in range(2):
        ours, other = (statistics.median(turn[at][clock] for turn in turns[1:]) for at in range(2))
        cells += [duration(ours), duration(other), f"{ours / other:.2f}"]
    return cells


def main(other, data=None, target="y"):
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows.csv")
        if data is None:
            rng = np.random.default_rng(0)
            y = rng.integers(3, size=1000)
            pl.DataFrame(rng.normal(size=(1000, 4)) + y[:, None]).with_columns(y=y).write_csv(rows)
        else:
            pl.read_csv(data, n_rows=1000, infer_schema=False).write_csv(rows)
        header = ["model", "processor", "other's", "ratio", "clock", "other's", "ratio"]
        setting = (SOURCE, other), data or rows, target, rows
        print_table(header, (compare(kind, *setting) for kind in ("qda", "auto")))


if __name__ == "__main__":
    print_machine("polars")
    main(*sys.argv[1:])
