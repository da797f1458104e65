"""How well synthetic histories pass for real, and how their time grows with the groups.

python -m benchmarks.histories quality FOLDER
python -m benchmarks.histories growth FILE

A CSV file has a group's key in its first column, and the time in its second. `quality` fits half
of each table's groups, and audits as many new ones against the other half. The rival deals real
rows to the wrong groups, which is the best that a model of independent rows could do. `growth`
fits and draws ever more copies of the groups, each copy under keys of its own.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table


def halves(path):
    table = gl.read_table(path).to_pandas()
    keys = table.iloc[:, 0]
    chosen = np.random.default_rng(0).permutation(keys.unique())[: keys.nunique() // 2]
    return table[keys.isin(chosen)], table[~keys.isin(chosen)]


def drawn(real):
    key, clock = real.columns[:2]
    density = gl.AutoDensity(group=key, time=clock, random_state=0, n_threads=1).fit(real)
    return density.sample(groups=real[key].nunique(), rng=0)


def dealt(real):
    key = real.columns[0]
    return real.assign(**{key: np.random.default_rng(0).permutation(real[key])})


def timed(draw, real):
    start = time.process_time()
    return draw(real), time.process_time() - start


def quality(path):
    def lines():
        for file in sorted(path.glob("*.csv")):
            real, held = halves(file)
            for name, draw in (("AutoDensity", drawn), ("rows dealt anew", dealt)):
                new, seconds = timed(draw, real)
                result = gl.audit(real, new, held, group=real.columns[0], time=real.columns[1])
                found = result.histories
                figures = result.detected, found.steps, found.groups, found.lengths
                yield file.stem, name, *(f"{figure:.3f}" for figure in figures), duration(seconds)

    header = ["table", "method", "rows", "steps", "histories", "lengths", "processor time"]
    print_table(header, lines())


def growth(path):
    real = halves(path)[0]
    key = real.columns[0]
    codes, groups = pd.factorize(real[key])[0], real[key].nunique()

    def line(copies):
        table = pd.concat([real.assign(**{key: codes + groups * copy}) for copy in range(copies)])
        return f"{groups * copies:,}", f"{len(table):,}", duration(timed(drawn, table)[1])

    print_table(["groups", "rows", "processor time"], map(line, (1, 10)))


def main():
    jobs = {"quality": quality, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("path", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    jobs[options.job](options.path)


if __name__ == "__main__":
    main()
