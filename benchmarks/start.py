"""The time of a short `genlearn predict`, against that of another version.

python -m benchmarks.start OTHER/src [TABLE.csv TARGET]

Each version trains its own models, and predicts 1,000 rows with its kernels and bytecode cached.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import duration, print_machine, print_table

SOURCE = Path(__file__).parents[1] / "src"


def run(source, *arguments):
    """The processor's and the clock's seconds for one command."""
    command = [sys.executable, "-m", "genlearn", *map(str, arguments)]
    # An installed package has its bytecode, and so should both of these.
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), time.perf_counter() - began


def compare(kind, sources, data, target, rows, repeats=5):
    models = [rows.with_name(f"{kind}{at}.json") for at in range(2)]
    for source, model in zip(sources, models, strict=True):
        run(source, "train", data, "-t", target, "--model", kind, "--folds", 0, "-o", model)
    turns = [
        [run(source, "predict", model, rows) for source, model in zip(sources, models, strict=True)]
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
