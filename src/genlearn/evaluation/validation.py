"""Stratified cross-validation of a fitted classifier's recipe."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from genlearn.core import Floats, progress
from genlearn.core.folds import deal
from genlearn.core.levels import positions
from genlearn.core.messages import show_all, warn
from genlearn.evaluation.predictions import Predictions
from genlearn.evaluation.quality import Quality, Truth
from genlearn.files.tables import open_table
from genlearn.sources.sparse import SparseTable
from genlearn.tables.frames import take_rows
from genlearn.tables.libraries import is_sparse
from genlearn.tables.schema import find_column


@dataclass(frozen=True, eq=False)
class Validation:
    """The held-out posteriors over `folds` folds, in which `n_rows` took part."""

    predictions: Predictions
    folds: int
    n_rows: int

    @property
    def quality(self) -> Quality:
        return self.predictions.quality


def _held_out(truth: Truth, folds: int, rng: np.random.Generator) -> Floats:
    """The weight that each fold holds out of each row, of shape (folds, n)."""
    # A whole weight is that many rows, so that a table of counts is validated like its rows.
    counted = (truth.weights % 1 == 0).all() and truth.weights.sum() < 2**53
    cards = (truth.weights if counted else truth.weights > 0).astype(np.int64)
    return np.asarray(deal(truth.codes, cards, folds, rng) * (1.0 if counted else truth.weights))


def _log_posteriors(fitted: Any, training: Any, truth: Truth, held_out: Any) -> Floats:
    """Those of a fresh fit, over all the classes of `fitted`, of which a sample may lack some."""
    labels = np.array([*truth.labels, None], dtype=object)[truth.codes]
    weights = None if (truth.weights == 1).all() else truth.weights
    fresh = clone(fitted).set_params(loss=None, priors=None).fit(training, labels, weights)
    places = positions(fresh._fitted.classes, fitted._fitted.classes)
    priors = (
        None if fitted.priors is None else fitted.priors_[places] / fitted.priors_[places].sum()
    )
    own = fresh.predict_log_proba(held_out, priors)
    logs = np.full((len(own), len(fitted.classes_)), -np.inf)
    logs[:, places] = own
    return logs


def cross_validate(
    fitted: Any,
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    folds: int = 5,
    most_rows: int = 100_000,
    rng: Any = 0,
) -> Validation:
    """Refit a classifier's options without each fold, and score that fold under its loss.

    `X`, `y` and `weights` are as they were given to `fit`. A table of more than `most_rows` is
    validated on a random sample of that many. Unlabelled rows are always learnt from.
    """
    if folds < 2:
        raise ValueError(f"Cross-validation needs two or more folds, not {folds}.")
    table = SparseTable(X, fitted.n_threads) if is_sparse(X) else open_table(X)
    rng, names = np.random.default_rng(rng), table.names or ()
    whole = Truth.beside(table, y, weights)
    apart = [find_column(side, names) for side in (y, weights) if isinstance(side, str)]
    columns = [j for j in range(table.width) if j not in apart]
    rows = np.flatnonzero(whole.weights)
    if len(rows) > most_rows:
        rows = np.sort(rng.choice(rows, most_rows, replace=False))
    truth = Truth(whole.codes[rows], whole.labels, whole.weights[rows])
    shares = [held for held in _held_out(truth, folds, rng) if held.any()]
    if not shares:
        raise ValueError("No class has two rows, so none can be held out.")

    def part(own: Floats) -> tuple[Any, Truth]:
        kept = np.flatnonzero(own)
        features = take_rows(table, rows[kept], columns)
        return features, Truth(truth.codes[kept], truth.labels, own[kept])

    scores = []
    with progress.task("Cross-validating", len(shares)) as advance, warnings.catch_warnings():
        # The whole fit has had its say. A fold would add only that it lacks some rare level.
        warnings.simplefilter("ignore")
        for held in shares:
            held_out, answers = part(held)
            logs = _log_posteriors(fitted, *part(truth.weights - held), held_out)
            scores.append((logs, answers.codes, answers.weights))
            advance()
    logs, codes, held = map(np.concatenate, zip(*scores, strict=True))
    predictions = Predictions(fitted._fitted, logs, Truth(codes, truth.labels, held))
    unscored = fitted.classes_[predictions.quality.confusion.sum(axis=1) == 0]
    if len(unscored):
        warn(f"Cross-validation scores no row of {show_all(unscored)}: too few to hold one out.")
    return Validation(predictions, len(shares), len(rows))
