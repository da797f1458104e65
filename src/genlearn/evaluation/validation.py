"""Cross-validation of an estimator's options: stratified, by group, forward in time or both."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.folds import held_out_counts
from genlearn.core.levels import positions
from genlearn.core.messages import RowError, show, show_all, warn
from genlearn.core.options import is_auto
from genlearn.estimators.base import as_fitted, model_of, rows_of
from genlearn.io.sources.base import uniform
from genlearn.io.sources.memory import side_column
from genlearn.io.sources.sparse import SparseTable
from genlearn.io.tables import open_table
from genlearn.model.queries.quality import (
    Accuracy,
    NumericPredictions,
    Predictions,
    Quality,
    TrueValues,
    Truth,
    beside_truth,
    forecasts,
    grouping_of,
    truth_beside,
)
from genlearn.table.frames import Table, is_sparse, take_rows
from genlearn.table.grouping import Grouping
from genlearn.table.raw import Labels, as_labels
from genlearn.table.schema import input_columns

# The weight with which each row is learnt from, and that with which it is held out.
Fold = tuple[Floats, Floats]
_Score = TypeVar("_Score")


@dataclass(frozen=True, eq=False)
class Forward:
    """A splitter whose `groups` are times. Each fold learns from all the time before its own.

    Unlike scikit-learn's `TimeSeriesSplit`, it needs no sorted rows, and parts none of one time.
    If each row's group is in `members`, a fold judges some groups on all their later rows, and
    learns from none of theirs.
    """

    n_splits: int
    members: Any = None

    def split(self, X: Any, y: Any, groups: Any) -> Iterator[tuple[Ints, Ints]]:
        times, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
        middles = (counts.cumsum() - counts / 2) / len(codes)
        spans = (middles * (self.n_splits + 1)).astype(np.int64)
        if len(times) < 2:
            raise ValueError("All rows have the same time, so none comes after the others.")
        later = np.unique(spans)[1:]
        for fold, span in enumerate(later):
            training, held = spans[codes] < span, spans[codes] == span
            if self.members is not None:
                unseen = (
                    np.unique(self.members, return_inverse=True)[1] % max(len(later), 2) == fold
                )
                training, held = training & ~unseen, ~training & unseen
            if training.any():
                yield np.flatnonzero(training), np.flatnonzero(held)


def is_splitter(folds: Any) -> bool:
    return hasattr(folds, "split") and not isinstance(folds, str)


def scheme_of(folds: Any, groups: Any) -> str:
    """How the folds were made, in words that can follow "folds"; nothing if at random."""
    column = f" of {show(groups)}" if isinstance(groups, str) else ""
    if isinstance(folds, Forward):
        return f" forward in the time{column}"
    if is_splitter(folds):
        return f" by {type(folds).__name__}{column}"
    return "" if groups is None else f" by group{column}"


def group_values(table: Table, groups: Any, *, times: bool = False) -> Any:
    """Each row's group, from values or a column's name."""
    raw, name, _ = side_column(table, groups, "groups")
    subject = "groups" if name is None else f"Column {show(name)}"
    if times and isinstance(raw, Labels):
        raise ValueError(f"{subject} must hold dates or numbers, to put the rows in order of time.")
    labels = as_labels(raw)
    if (missing := labels.missing).any():
        raise RowError(
            f"{subject} is empty in row {missing.argmax()}, counting from 0, so that row is in "
            "no fold. Fill it in, or leave the row out."
        )
    levels = [labels.levels[code] for code in np.unique(labels.codes)]
    mixed = len(set(map(type, levels))) > 1
    return np.array(levels, str if mixed else None)[np.unique(labels.codes, return_inverse=True)[1]]


def _with_same_groups(fitted: Any, grouping: Grouping | None) -> Any:
    """The estimator to refit. A part of the rows might not show the key that all of them do."""
    if "group" not in fitted.get_params() or not model_of(fitted).schema.named:
        return fitted
    if grouping is None or grouping.kind != "key":
        return fitted.set_params(group=None if fitted.group_ is None else "auto")
    return fitted.set_params(group=grouping.key, time=grouping.time)


class _Scheme(NamedTuple):
    """Arguments of `split_by`, and words for them that can follow "folds"."""

    folds: Any
    groups: Any
    words: str


def _scheme(
    table: Table, folds: Any, groups: Any, times: Any, grouping: Grouping | None, codes: Ints | None
) -> _Scheme:
    """What is asked for goes before the `grouping` that was found, whose `codes` the rows have."""
    if isinstance(folds, Forward):
        folds, groups, times = folds.n_splits, None, groups
    by_group = _Scheme(folds, groups, scheme_of(folds, groups))
    if is_splitter(folds):
        return by_group
    if groups is None and grouping and codes is not None:
        by_group = _Scheme(folds, codes, f" by {grouping.described}")
    if times is None:
        return by_group
    members = None if by_group.groups is None else group_values(table, by_group.groups)
    if members is None or len(np.unique(members)) < 2:
        return _Scheme(Forward(folds), times, scheme_of(Forward(folds), times))
    words = f"{by_group.words} and{scheme_of(Forward(folds), times)}"
    return _Scheme(Forward(folds, members), times, words)


def stratified(truth: Truth | TrueValues, folds: int, rng: np.random.Generator) -> list[Fold]:
    # A whole weight is that many rows, so that a table of counts is validated like its rows.
    counted = (truth.weights % 1 == 0).all() and truth.weights.sum() < 2**53
    counts = (truth.weights if counted else truth.weights > 0).astype(np.int64)
    shares = held_out_counts(truth.strata, counts, folds, rng) * (1.0 if counted else truth.weights)
    if not shares.any():
        raise ValueError("No class has two rows, so none can be held out.")
    return [(truth.weights - held, held) for held in shares if held.any()]


def split_by(
    folds: Any, table: Table, truth: Truth | TrueValues, groups: Any, rows: Ints
) -> list[Fold]:
    """The folds of a splitter, or so many by group. They split the whole table, and keep `rows`."""
    if groups is not None:
        groups = group_values(table, groups, times=isinstance(folds, Forward))
    if not is_splitter(folds):
        if (count := len(np.unique(groups))) < 2:
            raise ValueError("All rows are of one group, so none can be held out.")
        # This brings all of scikit-learn's metrics, which would slow every command that trains.
        from sklearn.model_selection import GroupKFold

        folds = GroupKFold(min(folds, count))
    found = []
    for training, held in folds.split(table.native, truth.strata, groups):
        counts = [np.bincount(chosen, minlength=table.n_rows)[rows] for chosen in (training, held)]
        found.append((truth.weights[rows] * counts[0], truth.labelled[rows] * counts[1]))
    if not (found := [fold for fold in found if fold[1].any()]):
        raise ValueError("No fold holds out a row with a label.")
    return found


def each_fold(score: Callable[[Floats, Floats], _Score], folds: list[Fold]) -> list[_Score]:
    """`score(training, held)` refits a model and judges it."""
    # The whole fit has had its say. A fold would add only that it lacks some rare level.
    with warnings.catch_warnings(action="ignore"):
        return progress.collected("Cross-validating", itertools.starmap(score, folds), len(folds))


@dataclass(frozen=True, eq=False)
class Validation:
    """The held-out predictions over `folds` folds, in which `n_rows` took part.

    `scheme` says how the folds were made, unless at random, in words that follow "folds".
    `rows` has the row of the table that each prediction is of.
    """

    predictions: Predictions | NumericPredictions
    folds: int
    n_rows: int
    scheme: str = ""
    rows: Ints | None = None

    @property
    def quality(self) -> Quality | Accuracy:
        return self.predictions.quality


def _refit_forecasts(
    fitted: Any, training: Any, truth: Truth | TrueValues, held_out: Any
) -> Floats:
    """Those of a fresh fit, over all the classes of `fitted`, of which a sample may lack some."""
    data = training, truth.targets, None if (truth.weights == 1).all() else truth.weights
    if isinstance(truth, TrueValues):
        return forecasts(rows_of(clone(fitted).fit(*data), held_out))
    fresh = clone(fitted).set_params(loss=None, priors=None).fit(*data)
    places = positions(model_of(fresh).classes, model_of(fitted).classes)
    priors = (
        None if fitted.priors is None else fitted.priors_[places] / fitted.priors_[places].sum()
    )
    found = fresh.predict_log_proba(held_out, priors)
    logs = np.full((len(found), len(fitted.classes_)), -np.inf)
    logs[:, places] = found
    return logs


def cross_validate(
    fitted: Any,
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    folds: Any = 5,
    groups: Any = None,
    times: Any = None,
    independent: bool = False,
    most_rows: int = 100_000,
    rng: Any = 0,
) -> Validation:
    """Refit an estimator's options without each fold, and score that fold under its loss.

    `X`, `y` and `weights` are as they were given to `fit`. `folds` is a scikit-learn splitter or
    a number, of stratified folds unless there are `groups` or `times`: by default the groups that
    are found, unless rows are `independent`, and a time that the estimator names. A table of more
    than `most_rows` is validated on a random sample of that many.
    Unlabelled rows are never scored.
    """
    if not is_splitter(folds) and folds < 2:
        raise ValueError(f"Cross-validation needs two or more folds, not {folds}.")
    fitted, model, rng = as_fitted(fitted), model_of(fitted), np.random.default_rng(rng)
    table = SparseTable(X, fitted.n_threads) if is_sparse(X) else open_table(X)
    whole = truth_beside(model, table, y, weights)
    columns = input_columns(model.schema, table, y, weights, groups, times)
    grouping = None if independent else grouping_of(model, table, columns)
    codes = grouping.codes(table) if grouping else None
    if times is None and grouping and not is_auto(getattr(fitted, "time", "auto")):
        times = grouping.time
    folds, groups, scheme = _scheme(table, folds, groups, times, grouping, codes)
    fitted = _with_same_groups(fitted, None if codes is None else grouping)
    # Only a classifier can learn from a row without a target.
    rows = np.flatnonzero(whole.weights if model.classes else whole.labelled)
    if len(rows) > most_rows and grouping and codes is not None and not grouping.long:
        turns = uniform(codes[rows], int(rng.integers(2**63)))
        rows = np.sort(rows[np.argsort(turns, kind="stable")[:most_rows]])
    elif len(rows) > most_rows:
        rows = np.sort(rng.choice(rows, most_rows, replace=False))
    if is_splitter(folds) or groups is not None:
        parts = split_by(folds, table, whole, groups, rows)
    else:
        parts = stratified(whole.take(rows), folds, rng)

    def weighted(chosen: Ints, weights: Floats) -> Truth | TrueValues:
        return dataclasses.replace(whole.take(chosen), weights=weights)

    def score(training: Floats, held: Floats) -> tuple[Floats, Ints, Floats]:
        learnt, scored = rows[training > 0], rows[held > 0]
        features, held_out = (take_rows(table, chosen, columns) for chosen in (learnt, scored))
        lines = _refit_forecasts(
            fitted, features, weighted(learnt, training[training > 0]), held_out
        )
        return lines, scored, held[held > 0]

    lines, scored, held = map(np.concatenate, zip(*each_fold(score, parts), strict=True))
    if groups is not None and not isinstance(folds, Forward):
        codes = np.unique(group_values(table, groups), return_inverse=True)[1]
    predictions = beside_truth(model, lines, weighted(scored, held), table, scored, codes)
    quality = predictions.quality.checked()
    if isinstance(quality, Quality) and len(
        lost := fitted.classes_[~quality.confusion.any(axis=1)]
    ):
        warn(f"Cross-validation scores no row of {show_all(lost)}: no fold holds one out.")
    return Validation(predictions, len(parts), len(rows), scheme, scored)
