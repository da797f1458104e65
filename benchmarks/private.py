"""How well private rows keep a table's joint counts, at epsilon 1 and delta 1e-9.

python -m benchmarks.private FOLDER... [--tables NAME...] [--runs N] [--rivals]

Each FOLDER holds shuffled CSV files. So that all methods start alike, every column becomes public
levels: a number of over 16 values gets 16 equal bins over its middle 99%. A method learns from
three quarters of the rows and draws as many. "pairs" and "triples" are the mean total variation
distance between real and new rows, over up to 400 sets of two and of three columns. "AUC" is that
of boosted trees that learn the last column's commonest level from new rows, on the last quarter.
Private noise has no seed, so figures are means of several runs. Times are processor time.
--rivals runs AIM and MST instead, which need the package dpmm and take minutes.
"""

import argparse
import itertools
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table

BUDGET, BINS, MOST_SETS = {"epsilon": 1.0, "delta": 1e-9}, 16, 400


def coded(column):
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > BINS:
        column = pd.cut(column.clip(*column.quantile([0.005, 0.995])), BINS, labels=False)
    return pd.factorize(column, sort=True, use_na_sentinel=False)[0]


def ours(table, widths):
    domain = {name: list(range(width)) for name, width in widths.items()}
    private = gl.PrivateDensity(**BUDGET, domain=domain, group=False, n_threads=1)
    return private.fit(table).sample(len(table), rng=0)


def rival(name, **options):
    def draw(table, widths):
        from dpmm import pipelines

        model = getattr(pipelines, name)(**BUDGET, n_jobs=1, disable_processing=True, **options)
        model.fit(table, domain=widths)
        return model.generate(len(table))

    return draw


def mean_distance(real, new, size):
    sets = list(itertools.combinations(real.columns, size))
    distances = []
    for at in np.random.default_rng(0).permutation(len(sets))[:MOST_SETS]:
        first, second = (rows.value_counts(list(sets[at]), normalize=True) for rows in (real, new))
        distances.append(first.sub(second, fill_value=0).abs().sum() / 2)
    return np.mean(distances)


def area(real, held, new):
    inputs, target = real.columns[:-1], real.columns[-1]
    usual = real[target].mode()[0]
    trees = lightgbm.LGBMClassifier(reg_lambda=1, n_jobs=1, random_state=0, verbose=-1)
    trees.fit(new[inputs].to_numpy(), new[target] == usual)
    return roc_auc_score(held[target] == usual, trees.booster_.predict(held[inputs].to_numpy()))


def figures(table, method):
    real, held = table[: len(table) * 3 // 4], table[len(table) * 3 // 4 :]
    start = time.process_time()
    new = method(real, (table.max() + 1).to_dict()).astype(int)
    seconds = time.process_time() - start
    return mean_distance(real, new, 2), mean_distance(real, new, 3), area(real, held, new), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tables", nargs="+", default=["adult", "credit", "magic", "shoppers"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rivals", action="store_true")
    args = parser.parse_args()
    rivals = {
        "AIM": rival("AIMPipeline", max_model_size=1, compress=False),
        "MST": rival("MSTPipeline"),
    }
    methods = rivals if args.rivals else {"genlearn": ours}
    paths = [p for f in args.folders for p in sorted(f.glob("*.csv")) if p.stem in args.tables]
    tables = {
        path.stem: pd.read_csv(path, keep_default_na=False, na_values=[""]).apply(coded)
        for path in paths
    }
    print_machine("opendp")
    lines = []
    for label, method in methods.items():
        with threadpool_limits(1):
            found = {
                name: np.mean([figures(table, method) for _ in range(args.runs)], axis=0)
                for name, table in tables.items()
            }
        found["mean"] = np.mean(list(found.values()), axis=0)
        for name, (*scores, seconds) in found.items():
            lines.append([label, name, *(f"{score:.3f}" for score in scores), duration(seconds)])
    print_table(["method", "table", "pairs", "triples", "AUC", "time"], lines)


if __name__ == "__main__":
    main()
