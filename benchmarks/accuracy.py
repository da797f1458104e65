"""AutoClassifier against scikit-learn's learners, on any folder of tables.

python -m benchmarks.accuracy FOLDER [--seed N] [--learners NAME...]

Each CSV file's last column is its class. At most 6,000 of its rows are split into four stratified
folds, of which a table above 2,500 rows uses one. Test rows are scored as they are, and again with
30% of their cells emptied at random.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import genlearn as gl
from benchmarks.comparison import print_comparison
from benchmarks.harness import print_machine, timed

MOST_ROWS, ONE_FOLD_ABOVE, EMPTIED = 6000, 2500, 0.3
FIGURES = "accuracy", "log-loss", "accuracy, emptied", "log-loss, emptied", "seconds"


def emptied(X, rng):
    return X.mask(rng.random(X.shape) < EMPTIED)


def boosting(X, y, seed):
    return HistGradientBoostingClassifier(early_stopping=False, random_state=seed).fit(X, y)


def boosting_with_holes(X, y, seed):
    """It is told in advance how the test rows will be damaged."""
    rng = np.random.default_rng(1)
    copies = [X] + [emptied(X, rng) for _ in range(3)]
    return boosting(pd.concat(copies), np.tile(y, len(copies)), seed)


def forest(X, y, seed):
    is_text = (X.dtypes == "category").to_numpy()
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = ColumnTransformer(
        [("numbers", SimpleImputer(), ~is_text), ("text", one_hot, is_text)]
    )
    return make_pipeline(columns, RandomForestClassifier(random_state=seed)).fit(X, y)


def genlearn(X, y, seed):
    return gl.AutoClassifier(random_state=seed).fit(X, y)


def unprotected(X, y, seed):
    return gl.AutoClassifier(min_count=1, random_state=seed).fit(X, y)


LEARNERS = {
    learner.__name__: learner
    for learner in (genlearn, unprotected, boosting, boosting_with_holes, forest)
}


def splits(path):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    if len(table) > MOST_ROWS:
        table = table.take(np.random.default_rng(0).choice(len(table), MOST_ROWS, replace=False))
    y = table.pop(table.columns[-1]).to_numpy(str)
    X = table.apply(
        lambda column: column.astype(float if column.dtype.kind in "if" else "category")
    )
    folds = list(StratifiedKFold(4, shuffle=True, random_state=0).split(X, y))
    rng = np.random.default_rng(0)
    for train, test in folds[: 1 if len(y) > ONE_FOLD_ABOVE else None]:
        yield X.take(train), y[train], X.take(test), emptied(X.take(test), rng), y[test]


def quality(model, X, y):
    """Accuracy and log-loss. No row costs more than a probability of one in a million would."""
    probabilities = model.predict_proba(X)
    of_truth = probabilities.sum(axis=1, where=model.classes_ == y[:, None])
    accuracy = np.mean(model.classes_[probabilities.argmax(axis=1)] == y)
    return accuracy, -np.log(np.maximum(of_truth, 1e-6)).mean()


def fold_figures(learner, seed, X, y, test, incomplete, truth):
    model, seconds = timed(learner, X, y, seed)
    return *quality(model, test, truth), *quality(model, incomplete, truth), seconds


def lines(paths, learners, seed):
    # The warm-up keeps imports and compiling out of the first table's time.
    X, y, *_ = next(splits(paths[0]))
    for name in learners:
        LEARNERS[name](X, y, seed)
    for path in paths:
        for name in learners:
            folds = [fold_figures(LEARNERS[name], seed, *split) for split in splits(path)]
            figures = zip(FIGURES, np.mean(folds, axis=0), strict=True)
            yield {"table": path.stem, "learner": name, **dict(figures)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the learners; the folds are fixed")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.csv"))
    if not paths:
        parser.error(f"{options.folder} holds no CSV file")
    warnings.simplefilter("ignore")
    print_machine("scikit-learn")
    print_comparison(lines(paths, options.learners, options.seed))


if __name__ == "__main__":
    main()
