"""Cross-validation of a fitted classifier's recipe."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from genlearn.core import Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.messages import show_all, warn
from genlearn.evaluation.predictions import Predictions
from genlearn.evaluation.quality import Quality, Truth
from genlearn.evaluation.splits import each_fold, is_splitter, scheme_of, split_by, stratified
from genlearn.files.tables import open_table
from genlearn.queries.costs import priced
from genlearn.queries.decisions import loss_of
from genlearn.sources.sparse import SparseTable
from genlearn.tables.frames import Table, take_rows
from genlearn.tables.libraries import is_sparse
from genlearn.tables.names import locate
from genlearn.tables.schema import Schema, find_column, match_columns


@dataclass(frozen=True, eq=False)
class Validation:
    """The held-out posteriors over `folds` folds, in which `n_rows` took part.

    `scheme` says how the folds were made, unless at random, in words that follow "folds".
    """

    predictions: Predictions
    folds: int
    n_rows: int
    scheme: str = ""

    @property
    def quality(self) -> Quality:
        return self.predictions.quality


def input_columns(schema: Schema, table: Table, *sides: Any) -> list[int]:
    """The model's own columns. A refit would learn from any other, even a copy of the labels."""
    names = table.names or ()
    if schema.named and names:
        match_columns(schema, table)
        return [j for j in locate([own.name for own in schema.inputs], names) if j is not None]
    apart = [find_column(side, names) for side in sides if isinstance(side, str)]
    return [j for j in range(table.width) if j not in apart]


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
    folds: Any = 5,
    groups: Any = None,
    most_rows: int = 100_000,
    rng: Any = 0,
) -> Validation:
    """Refit a classifier's options without each fold, and score that fold under its loss.

    `X`, `y` and `weights` are as they were given to `fit`. `folds` is a scikit-learn splitter or
    a number, of stratified folds unless there are `groups`. A table of more than `most_rows` is
    validated on a random sample of that many. Unlabelled rows are never scored.
    """
    if not is_splitter(folds) and folds < 2:
        raise ValueError(f"Cross-validation needs two or more folds, not {folds}.")
    fitted, model, rng = fitted._as_fitted(), fitted._fitted, np.random.default_rng(rng)
    table = SparseTable(X, fitted.n_threads) if is_sparse(X) else open_table(X)
    whole = Truth.beside(table, y, weights)
    columns = input_columns(model.schema, table, y, weights, groups)
    rows = np.flatnonzero(whole.weights)
    if len(rows) > most_rows:
        rows = np.sort(rng.choice(rows, most_rows, replace=False))
    truth, loss = whole.take(rows), priced(loss_of(model), table, model.schema).take(rows)
    if is_splitter(folds) or groups is not None:
        parts = split_by(folds, table, whole, groups, rows)
    else:
        parts = stratified(truth, folds, rng)

    def part(own: Floats) -> tuple[Any, Truth]:
        kept = np.flatnonzero(own)
        features = take_rows(table, rows[kept], columns)
        return features, Truth(truth.codes[kept], truth.labels, own[kept])

    def score(training: Floats, held: Floats) -> tuple[Floats, Floats, Ints]:
        held_out, answers = part(held)
        logs = _log_posteriors(fitted, *part(training), held_out)
        return logs, answers.weights, np.flatnonzero(held)

    logs, held, scored = map(np.concatenate, zip(*each_fold(score, parts), strict=True))
    answers = Truth(truth.codes[scored], truth.labels, held)
    predictions = Predictions(model, logs, answers, loss.take(scored))
    unscored = fitted.classes_[predictions.quality.confusion.sum(axis=1) == 0]
    if len(unscored):
        warn(f"Cross-validation scores no row of {show_all(unscored)}: no fold holds one out.")
    return Validation(predictions, len(parts), len(rows), scheme_of(folds, groups))
