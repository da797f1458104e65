"""How well synthetic histories pass for real: python -m benchmarks.histories FOLDER

A CSV file has a group's key in its first column, and the time in its second. Half of each table's
groups are fitted, and as many new ones are audited against the other half. The rival, in brackets,
deals real rows to the wrong groups, which is the best that a model of independent rows could do.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, timed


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


def detected(real, new, held):
    result = gl.audit(real, new, held, group=real.columns[0], time=real.columns[1])
    return result.detected, result.histories.steps, result.histories.groups


def line(path):
    real, held = halves(path)
    new, seconds = timed(drawn, real)
    pairs = zip(detected(real, new, held), detected(real, dealt(real), held), strict=True)
    return path.stem, *(f"{ours:.3f} ({rival:.3f})" for ours, rival in pairs), duration(seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_machine()
    paths = sorted(Path(sys.argv[1]).glob("*.csv"))
    print_table(["table", "rows", "steps", "histories", "time"], map(line, paths))
