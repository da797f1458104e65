"""How well synthetic related tables pass for real, and how their time grows with the scale.

python -m benchmarks.related tables FOLDER
python -m benchmarks.related split FILE

`tables` fits a folder's CSV files with no key stated, and audits a new set against them. `split`
takes histories, with the key first and the time second, and draws half of the groups both as one
table and as a table of constants with its children. Both are audited against the other half.
"""

import argparse
import time
import warnings
from pathlib import Path

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table
from benchmarks.histories import drawn, halves


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def tables(folder):
    real = {path.stem: gl.read_table(path) for path in sorted(folder.glob("*.csv"))}
    related, fitting = timed(gl.RelatedDensity(random_state=0, n_threads=1).fit, real)
    new, drawing = timed(related.sample, rng=0)
    result, auditing = timed(gl.audit, real, new)
    larger, longer = timed(related.sample, scale=10, rng=0)
    print(result, end="\n\n", flush=True)
    steps = {"fit": (real, fitting), "draw": (new, drawing), "draw at scale 10": (larger, longer)}
    lines = [
        [step, f"{sum(map(len, found.values())):,}", duration(seconds)]
        for step, (found, seconds) in (steps | {"audit": (new, auditing)}).items()
    ]
    print_table(["step", "rows", "processor time"], lines)


def drawn_as_two(real):
    key = real.columns[0]
    constant = [
        x for x in real.columns[1:] if real.groupby(key)[x].nunique(dropna=False).max() == 1
    ]
    parts = {
        "groups": real[[key, *constant]].drop_duplicates(),
        "rows": real.drop(columns=constant),
    }
    new = gl.RelatedDensity(random_state=0, n_threads=1).fit(parts).sample(rng=0)
    return new["rows"].merge(new["groups"], on=key)[real.columns]


def split(file):
    (real, held), lines = halves(file), []
    for name, draw in (("one table", drawn), ("two tables", drawn_as_two)):
        new, seconds = timed(draw, real)
        result = gl.audit(real, new, held, group=real.columns[0], time=real.columns[1])
        found = result.histories
        figures = result.detected, found.steps, found.groups, found.lengths
        lines.append([name, *(f"{figure:.3f}" for figure in figures), duration(seconds)])
    print_table(["drawn as", "rows", "steps", "groups", "lengths", "processor time"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=["tables", "split"])
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_machine()
    {"tables": tables, "split": split}[arguments.benchmark](arguments.path)
