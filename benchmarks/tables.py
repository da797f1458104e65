"""The automatic models beside their rivals, on shuffled tables whose last column is the target.

docs/benchmarks.md describes each job's split and figures.
"""

import argparse
import functools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

import genlearn as gl
from benchmarks import rivals
from benchmarks.comparison import print_comparison
from benchmarks.harness import print_machine, table_paths, timed
from benchmarks.rivals import LIGHTGBM, as_matrix, masked, numeric

LEVELS = np.linspace(0.05, 0.95, 19)
SEEDED = {"random_state": 0, "n_threads": 1}
ON_REQUEST, WARM_UP = ("catboost", "lightgbm_large"), 1000
LEARNERS = {
    "classify": {
        "genlearn": lambda X, y: gl.AutoClassifier(**SEEDED).fit(X, y),
        "unprotected": lambda X, y: gl.AutoClassifier(min_count=1, **SEEDED).fit(X, y),
        "lightgbm": functools.partial(rivals.boosted, LGBMClassifier),
        "lightgbm_with_holes": functools.partial(rivals.boosted, LGBMClassifier, masked_copies=3),
        "lightgbm_large": functools.partial(rivals.boosted, LGBMClassifier, num_leaves=127),
        "catboost": rivals.CatBoost,
    },
    "regress": {
        "genlearn": lambda X, y: gl.AutoRegressor(**SEEDED).fit(X, y),
        "unprotected": lambda X, y: gl.AutoRegressor(min_count=1, **SEEDED).fit(X, y),
        "lightgbm": functools.partial(rivals.QuantileModels, levels=LEVELS),
        "lightgbm_large": functools.partial(rivals.MeanWithErrors, num_leaves=127),
    },
    "synthesize": {
        "genlearn": lambda table: gl.AutoDensity(**SEEDED).fit(table).sample(len(table), rng=0),
        "cart": rivals.sequential_trees,
    },
    "impute": {
        "genlearn": lambda table: gl.Imputer(**SEEDED).fit_transform(table),
        "forest": rivals.iterated_forests,
    },
}


def load(path):
    """Numbers as floats and all else as categories, under names that LightGBM accepts."""
    if path.suffix == ".parquet":
        table = pd.read_parquet(path)
    else:
        table = pd.read_csv(path, na_values=[""], keep_default_na=False, low_memory=False)
    numbers = table.select_dtypes("number").columns
    columns = {
        name: x.astype(float) if name in numbers else x.map(str, "ignore").astype("category")
        for name, x in table.items()
    }
    return pd.DataFrame(columns).rename(columns=lambda name: "_".join(name.split()))


def held_out_quarter(score, learn, X, y):
    split = len(X) * 3 // 4
    model = learn(X[:split], y[:split])
    emptied = score(model, masked(X[split:], 0.3, np.random.default_rng(0)), y[split:])
    whole = score(model, X[split:], y[split:])
    return whole | {f"{name}, emptied": value for name, value in emptied.items()}


def classify(learn, table):
    def score(model, X, y):
        posteriors = model.predict_proba(X)
        surprise = -np.log(np.maximum(posteriors[np.arange(len(y)), y], 1e-6))
        return {"accuracy": (posteriors.argmax(axis=1) == y).mean(), "log-loss": surprise.mean()}

    return held_out_quarter(score, learn, table.iloc[:, :-1], table.iloc[:, -1].factorize()[0])


def regress(learn, table):
    target = table.iloc[:, -1].to_numpy()

    def score(model, X, y):
        quantiles = model.predict_quantiles(X, LEVELS)
        pairs = zip(quantiles.T, LEVELS, strict=True)
        pinball = np.mean([metrics.mean_pinball_loss(y, q, alpha=p) for q, p in pairs])
        return {
            "RMSE": metrics.root_mean_squared_error(y, model.predict(X)) / target.std(),
            "CRPS": 2 * pinball / target.std(),
            "cover": np.mean((quantiles[:, 0] <= y) & (y <= quantiles[:, -1])),
        }

    return held_out_quarter(score, learn, table.iloc[:, :-1], target)


def detected(real, new):
    both, is_new = pd.concat([real, new]), np.arange(len(real) + len(new)) >= len(real)
    halves = StratifiedKFold(2, shuffle=True, random_state=0)
    detector = LGBMClassifier(**LIGHTGBM)
    chances = cross_val_predict(detector, both, is_new, cv=halves, method="predict_proba")
    return metrics.roc_auc_score(is_new, chances[:, 1])


def closer(fitted, other, new):
    """Distances add up the numbers' differences in rank, and 1 for each differing level."""
    is_number, ordered = numeric(fitted), np.sort(as_matrix(fitted), axis=0)

    def points(table):
        cells = as_matrix(table)
        ranks = np.array([*map(np.searchsorted, ordered.T, cells.T)]).T / len(fitted)
        return np.where(np.isnan(cells), -0.25, np.where(is_number, ranks, cells))

    def least_distance(table):
        a, b = points(new[:2000]), points(table)
        total = cdist(a[:, is_number], b[:, is_number], "cityblock")
        for j in np.flatnonzero(~is_number):
            total += a[:, [j]] != b[:, j]
        return total.min(axis=1)

    return (1 + np.sign(least_distance(other) - least_distance(fitted)).mean()) / 2


def synthesize(learn, table):
    half, target = len(table) // 2, table.columns[-1]
    fitted, other = table[:half], table[half : 2 * half]
    new = learn(fitted).astype(table.dtypes)
    is_quantity = numeric(table)[-1] and fitted[target].nunique() > 2

    def skill(rows):
        rows, model = rows.dropna(subset=target), LGBMRegressor if is_quantity else LGBMClassifier
        model = model(**LIGHTGBM).fit(rows.drop(columns=target), rows[target].to_numpy())
        return model.score(other.drop(columns=target), other[target].to_numpy())

    figures = {"detected": detected(other, new), "closer": closer(fitted, other, new)}
    return figures | {"lost": skill(fitted) - skill(new)}


def impute(learn, table):
    table = table[:5000]
    incomplete = masked(table, 0.2, np.random.default_rng(0))
    truth, filled = as_matrix(table), as_matrix(learn(incomplete).astype(table.dtypes))
    errors = pd.DataFrame(np.where(incomplete.isna(), filled - truth, np.nan))
    spreads = pd.DataFrame(truth).std()
    rmse = np.sqrt((errors**2).mean()) / spreads.where(spreads > 0)
    wrong = np.sign(errors).abs().mean()
    return {"RMSE": rmse[numeric(table)].mean(), "wrong": wrong[~numeric(table)].mean()}


def measure(job, learner, table):
    times = []

    def learn(*data):
        learnt, seconds = timed(learner, *data)
        times.append(seconds)
        return learnt

    return job(learn, table) | {"seconds": sum(times)}


def lines(job, learners, paths):
    """All learners take one table before the next, so that they share the machine's noise."""
    if "genlearn" in learners:
        # Imports and the loading of kernels are no part of the first table's time.
        measure(job, learners["genlearn"], load(paths[0])[:WARM_UP])
    for path in paths:
        table = load(path)
        for name, learner in learners.items():
            yield {"table": path.stem, "learner": name} | measure(job, learner, table)


def main():
    jobs = {job.__name__: job for job in (classify, regress, synthesize, impute)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("places", nargs="+", type=Path, help="folders of tables, or tables")
    parser.add_argument("--learners", nargs="+", help=f"by default, all but {ON_REQUEST}")
    options = parser.parse_args()
    known = LEARNERS[options.job]
    names = options.learners or [name for name in known if name not in ON_REQUEST]
    if not set(names) <= set(known):
        parser.error(f"the learners of {options.job} are {', '.join(known)}")
    learners = {name: known[name] for name in names}
    print_machine("lightgbm", "scikit-learn")
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        print_comparison(lines(jobs[options.job], learners, table_paths(options.places)))


if __name__ == "__main__":
    main()
