"""Training on scanned files: peak memory, and time against Polars reading the same file.

Each figure comes from a child process of its own. The files take about 3 GB of a temporary folder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import duration, peak_bytes, print_machine, print_table

COLUMNS, TEXT_COLUMNS = 20, 3


def make_rows(n):
    """Measurements in three classes, with counts and categories among them."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n)
    columns = {f"x{j}": (rng.normal(size=n) + y * j / 20).round(4) for j in range(COLUMNS)}
    levels = pl.Series(["north", "south", "east", "west", "abroad"])
    for j in range(TEXT_COLUMNS):
        columns[f"x{j}"] = levels.gather(y + rng.integers(3, size=n))
        columns[f"x{COLUMNS - 1 - j}"] = rng.poisson(5 + y)
    return pl.DataFrame(columns | {"outcome": pl.Series(["well", "ill", "unsure"]).gather(y)})


def write(rows, times, path):
    repeated = pl.concat([rows.lazy()] * times)
    repeated.sink_csv(path) if path.suffix == ".csv" else repeated.sink_parquet(path)


def child(job, path):
    """Do one job, after a small one that loads the libraries and kernels."""
    if job == "read":
        run = pl.read_csv if path.suffix == ".csv" else pl.read_parquet
    else:
        import genlearn as gl

        models = {
            "naive": gl.NaiveBayes,
            "qda": lambda: gl.GaussianDiscriminant(shared=False),
            "mixture": lambda: gl.MixtureDiscriminant(n_components=2, random_state=0),
        }

        def run(file):
            models[job]().fit(gl.scan_table(file), "outcome")

    run(path.with_stem("small"))
    start = time.process_time()
    run(path)
    print(json.dumps([time.process_time() - start, peak_bytes()]))


def measure(job, path):
    command = [sys.executable, "-m", "benchmarks.streaming", "--child", job, str(path)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def lines(folder, n, models):
    rows = make_rows(n // 10)
    for suffix in (".csv", ".parquet"):
        small, tenth, whole = (folder / f"{name}{suffix}" for name in ("small", "tenth", "whole"))
        write(rows.head(1000), 1, small)
        write(rows, 1, tenth)
        write(rows, 10, whole)
        read, _ = measure("read", whole)
        for job in models:
            (short, low), (long, high) = measure(job, tenth), measure(job, whole)
            yield [
                *(suffix, job, duration(long), f"{long / short:.1f}x"),
                *(duration(read), f"{long / read:.2f}x"),
                *(f"{high / 1e6:.0f} MB", f"{high / low:.2f}x"),
            ]
        whole.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--models", nargs="+", default=["naive"], help="or qda, or mixture")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(options.child[0], Path(options.child[1]))
    print_machine("polars")
    print(f"{options.rows:,} rows of {COLUMNS} columns and a class, against a tenth of the rows")
    header = ["file", "model", "fit", "to a tenth", "Polars reads", "fit to read (goal 3x)"]
    header += ["peak memory (goal 1 GB)", "to a tenth (goal 1.3x)"]
    with tempfile.TemporaryDirectory(prefix="genlearn-") as folder:
        return print_table(header, lines(Path(folder), options.rows, options.models))


if __name__ == "__main__":
    main()
