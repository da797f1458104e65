"""How well synthetic tables pass for real, and how fast they come.

python -m benchmarks.synthesis quality FOLDER [TABLE...] [--models NAME...]
python -m benchmarks.synthesis rows FILE

FOLDER holds shuffled CSV files. `quality` fits half of each, and audits as many new rows against
the other half; the models with a target take the last column for it, and skip tables where that
is a number. `rows` times `genlearn synthesize` on FILE for more and more rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table

MODELS = ("AutoDensity", "AutoClassifier", "TabularGAN")


def read(path):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    text = table.select_dtypes(exclude="number").columns
    return table.astype(dict.fromkeys(text, "category"))


def new_rows(name, real):
    model, target = getattr(gl, name)(random_state=0, n_threads=1), real.columns[-1]
    if name == "AutoDensity":
        return model.fit(real).sample(len(real), rng=0)
    new, classes = model.fit(real, target).sample(len(real), rng=0)
    return new.assign(**{target: classes})


def quality(options):
    figures = {name: [] for name in options.models}

    def lines():
        for path in sorted(options.folder.glob("*.csv")):
            if options.tables and path.stem not in options.tables:
                continue
            table = read(path)
            real, held = table[: len(table) // 2], table[len(table) // 2 :]
            for name, found in figures.items():
                if name == "AutoDensity" or table.iloc[:, -1].nunique() <= 26:
                    start = time.process_time()
                    new = new_rows(name, real)
                    seconds = time.process_time() - start
                    result = gl.audit(real, new, held)
                    found.append((result.detected, result.closer, seconds))
                    yield line(path.stem, name, *found[-1])
        for name, found in figures.items():
            if found:
                yield line("mean", name, *np.mean(found, axis=0))

    def line(table, name, detected, closer, seconds):
        return table, name, f"{detected:.3f}", f"{closer:.3f}", duration(seconds)

    print_table(["table", "model", "detected", "closer", "processor time"], lines())


def rows(options):
    def run(n):
        with tempfile.TemporaryDirectory() as folder:
            words = ["synthesize", options.file, "-n", str(n), "-o", f"{folder}/new.csv"]
            start, quiet = time.perf_counter(), subprocess.DEVNULL
            command = [sys.executable, "-m", "genlearn", *words]
            process = subprocess.Popen(command, stdout=quiet, stderr=quiet)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, command
            seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        memory = f"{usage.ru_maxrss / 1024:.0f} MB"
        return f"{n:,}", duration(seconds), duration(busy), f"{n / seconds:,.0f}", memory

    header = ["rows", "time, with the fit and the audit", "processor time", "rows a second", "peak"]
    print_table(header, map(run, options.sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    job = jobs.add_parser("quality")
    job.add_argument("folder", type=Path)
    job.add_argument("tables", nargs="*")
    job.add_argument("--models", nargs="+", choices=MODELS, default=MODELS[:2])
    job.set_defaults(run=quality)
    job = jobs.add_parser("rows")
    job.add_argument("file")
    job.add_argument("--sizes", nargs="+", type=int, default=[20_000, 1_000_000])
    job.set_defaults(run=rows)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_machine("lightgbm")
    options.run(options)


if __name__ == "__main__":
    main()
