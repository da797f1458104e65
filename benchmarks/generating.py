"""Synthetic rows, imputation and the speed of sampling.

python -m benchmarks.generating synthetic FOLDER [TABLE...]
python -m benchmarks.generating impute FOLDER [TABLE...]
python -m benchmarks.generating speed

FOLDER holds CSV files whose last column is the class. `synthetic` trains a GAN for each fold, which
takes minutes: `--folds 1` or `--models AutoClassifier` is quicker.
"""

import argparse
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.model_selection import StratifiedKFold

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race

SCORED_ROWS = 4000
# Synthetic rows for each real one.
MULTIPLES = (1, 5)


def tables(options):
    for path in sorted(options.folder.glob("*.csv")):
        if not options.tables or path.stem in options.tables:
            table = pd.read_csv(path, keep_default_na=False, na_values=[""])
            X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
            text = X.select_dtypes(exclude="number").columns
            yield path.stem, X.astype(dict.fromkeys(text, "category")), y


def impossible_cells(new, real):
    """Cells that are empty, of a new level, negative or fractional where no real cell is."""
    count = int(new.isna().sum().sum())
    for name, column in real.items():
        seen = column.dropna()
        if column.dtype == "category":
            count += (~new[name].isin(seen.unique())).sum()
        else:
            count += (seen >= 0).all() * (new[name] < 0).sum()
            count += (seen % 1 == 0).all() * (new[name] % 1 != 0).sum()
    return count


def boosted_accuracy(X, y, X_test, y_test):
    return 100 * HistGradientBoostingClassifier(random_state=0).fit(X, y).score(X_test, y_test)


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def synthetic_figures(name, real, labels, held_out):
    """A model's accuracy at each multiple, its impossible cells and its training time."""
    model, seconds = timed(getattr(gl, name)(random_state=0).fit, real, labels)
    new, classes = model.sample(max(MULTIPLES) * len(real), rng=0)
    typed, sizes = new.astype(real.dtypes.to_dict()), [own * len(real) for own in MULTIPLES]
    scores = [boosted_accuracy(typed[:n], classes[:n], *held_out) for n in sizes]
    return *scores, impossible_cells(new, real), seconds


def synthetic(options):
    """Boosted trees learn from real or from synthetic rows, and are tested on real ones."""
    names, results = options.models, []
    if "TabularGAN" in names and not find_spec("torch"):
        print("TabularGAN is left out, for want of the gan extra.")
        names = [name for name in names if name != "TabularGAN"]
    for name in names:
        # Imports and compilation are no part of a training time.
        brief = {"steps": 1} if name == "TabularGAN" else {}
        getattr(gl, name)(**brief).fit(np.random.default_rng(0).random((100, 3)), [0, 1] * 50)

    def lines():
        for table, X, y in tables(options):
            folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
            baselines, figures = [], []
            # One fold of a large table has more test rows than five of a small one.
            for train, test in folds[: 1 if len(y) > 5000 else options.folds]:
                real, held_out = (X.iloc[train], y[train]), (X.iloc[test], y[test])
                baselines.append(boosted_accuracy(*real, *held_out))
                figures.append([synthetic_figures(name, *real, held_out) for name in names])
            results.append((np.mean(baselines), np.mean(figures, axis=0)))
            yield from of_models(table, f"{len(train):,}", *results[-1])
        means = (np.mean(own, axis=0) for own in zip(*results, strict=True))
        yield from of_models("mean", "", *means)

    def of_models(table, rows, baseline, figures):
        for name, (*scores, impossible, seconds) in zip(names, figures, strict=True):
            lost = (f"{baseline - score:+.2f}" for score in scores)
            yield table, rows, f"{baseline:.2f}", name, *lost, f"{impossible:g}", duration(seconds)

    lost = (f"points lost, {multiple}x rows" for multiple in MULTIPLES)
    header = ["table", "rows", "real rows, %", "model", *lost, "impossible cells", "training"]
    print_table(header, lines())


def impute(options):
    """A fifth of the numeric cells are hidden. Each method sees the numeric columns alone."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    methods = {
        "MixtureModel": lambda X: gl.MixtureModel(random_state=0).fit(X).impute(X),
        "IterativeImputer": IterativeImputer(random_state=0).fit_transform,
        # It takes minutes on a large table, so it learns from all rows but fills only those scored.
        "KNNImputer": lambda X: KNNImputer().fit(X).transform(X[:SCORED_ROWS]),
    }
    errors = []

    def lines():
        for name, X, _ in tables(options):
            numbers = X.select_dtypes("number").astype(float).sample(frac=1, random_state=0)
            if numbers.shape[1] < 2:
                continue
            # Standard units give every column the same say, and suit the nearest neighbours.
            truth = ((numbers - numbers.mean()) / numbers.std()).to_numpy()
            hidden = (np.random.default_rng(0).random(truth.shape) < 0.2) & ~np.isnan(truth)
            holed = np.where(hidden, np.nan, truth)
            if not errors:
                methods["MixtureModel"](holed[:500])
            runs = [timed(method, holed) for method in methods.values()]
            truth, hidden = truth[:SCORED_ROWS], hidden[:SCORED_ROWS]
            misses = [(out[:SCORED_ROWS] - truth)[hidden] for out, _ in runs]
            errors.append([np.sqrt(np.mean(own**2)) for own in misses])
            times = [duration(seconds) for _, seconds in runs[:2]]
            yield name, f"{len(X):,}", *(f"{error:.3f}" for error in errors[-1]), *times
        yield "mean", "", *(f"{error:.3f}" for error in np.mean(errors, axis=0)), "", ""

    header = [f"{name}, {what}" for what in ("RMSE", "time") for name in methods][:-1]
    print_table(["table", "rows", *header], lines())


def speed(_):
    """A million rows of 20 columns, against as many from one multivariate normal."""
    rng, n, d = np.random.default_rng(0), 1_000_000, 20
    y = rng.integers(3, size=5000)
    X = rng.normal(size=(len(y), d)) @ rng.normal(size=(d, d)) / 4 + rng.normal(size=(3, d))[y]
    mean, covariance = X.mean(axis=0), np.cov(X.T)
    skewed = pd.DataFrame(np.exp(X / 2).round(2)).add_prefix("x")
    cases = {
        "NaiveBayes, array": lambda: gl.NaiveBayes().fit(X, y),
        "QDA, array": lambda: gl.GaussianDiscriminant(shared=False).fit(X, y),
        "MixtureModel, array": lambda: gl.MixtureModel(n_components=8, random_state=0).fit(X),
        "QDA, skewed frame": lambda: gl.GaussianDiscriminant(shared=False).fit(skewed, y),
        "AutoClassifier, skewed frame": lambda: gl.AutoClassifier(random_state=0).fit(skewed, y),
    }

    def line(name, model):
        ours, theirs = race(
            lambda: model.sample(n, rng=0),
            lambda: rng.multivariate_normal(mean, covariance, n),
            repeats=3,
        )
        return name, duration(ours), duration(theirs), f"{ours / theirs:.2f}"

    header = ["model", "genlearn", "NumPy", "ratio"]
    print_table(header, (line(name, fit()) for name, fit in cases.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands, parsers = parser.add_subparsers(required=True), {}
    for run in (synthetic, impute, speed):
        parsers[run] = commands.add_parser(run.__name__, help=run.__doc__)
        parsers[run].set_defaults(run=run)
        if run is not speed:
            parsers[run].add_argument("folder", type=Path)
            parsers[run].add_argument("tables", nargs="*")
    add = parsers[synthetic].add_argument
    add("--models", nargs="+", default=["AutoClassifier", "TabularGAN"])
    add("--folds", type=int, default=5, help="how many of five folds to use on a small table")
    options = parser.parse_args()
    print_machine("scikit-learn")
    options.run(options)


if __name__ == "__main__":
    main()
