"""Which rows each fold learns from and holds out."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.model_selection import GroupKFold

from genlearn.core import Floats, Ints, progress
from genlearn.core.folds import deal
from genlearn.core.messages import RowError, show
from genlearn.evaluation.quality import Truth
from genlearn.sources.memory import side_column
from genlearn.tables.frames import Table
from genlearn.tables.raw import Labels, as_labels

# The weight with which each row is learnt from, and that with which it is held out.
Fold = tuple[Floats, Floats]
_Score = TypeVar("_Score")


@dataclass(frozen=True)
class Forward:
    """A splitter whose `groups` are times. Each fold learns from all the time before its own.

    Unlike scikit-learn's `TimeSeriesSplit`, it needs no sorted rows, and parts none of one time.
    """

    n_splits: int

    def split(self, X: Any, y: Any, groups: Any) -> Iterator[tuple[Ints, Ints]]:
        times, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
        middles = (counts.cumsum() - counts / 2) / len(codes)
        spans = (middles * (self.n_splits + 1)).astype(np.int64)
        if len(times) < 2:
            raise ValueError("All rows have the same time, so none comes after the others.")
        for span in np.unique(spans)[1:]:
            yield np.flatnonzero(spans[codes] < span), np.flatnonzero(spans[codes] == span)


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
    empty = np.array([level is None for level in [*labels.levels, None]])[labels.codes]
    if empty.any():
        raise RowError(
            f"{subject} is empty in row {empty.argmax()}, counting from 0, so that row belongs to "
            "no fold. Fill it in, or leave the row out."
        )
    levels = [labels.levels[code] for code in np.unique(labels.codes)]
    mixed = len(set(map(type, levels))) > 1
    return np.array(levels, str if mixed else None)[np.unique(labels.codes, return_inverse=True)[1]]


def stratified(truth: Truth, folds: int, rng: np.random.Generator) -> list[Fold]:
    # A whole weight is that many rows, so that a table of counts is validated like its rows.
    counted = (truth.weights % 1 == 0).all() and truth.weights.sum() < 2**53
    cards = (truth.weights if counted else truth.weights > 0).astype(np.int64)
    shares = deal(truth.codes, cards, folds, rng) * (1.0 if counted else truth.weights)
    if not shares.any():
        raise ValueError("No class has two rows, so none can be held out.")
    return [(truth.weights - held, held) for held in shares if held.any()]


def split_by(folds: Any, table: Table, truth: Truth, groups: Any, rows: Ints) -> list[Fold]:
    """The folds of a splitter, or so many by group. They split the whole table, and keep `rows`."""
    if groups is not None:
        groups = group_values(table, groups, times=isinstance(folds, Forward))
    if not is_splitter(folds):
        if (count := len(np.unique(groups))) < 2:
            raise ValueError("All rows are of one group, so none can be held out.")
        folds = GroupKFold(min(folds, count))
    found = []
    for training, held in folds.split(table.native, truth.codes, groups):
        counts = [np.bincount(own, minlength=table.n_rows)[rows] for own in (training, held)]
        found.append((truth.weights[rows] * counts[0], truth.labelled[rows] * counts[1]))
    if not (found := [fold for fold in found if fold[1].any()]):
        raise ValueError("No fold holds out a row with a label.")
    return found


def each_fold(score: Callable[[Floats, Floats], _Score], folds: list[Fold]) -> list[_Score]:
    """`score(training, held)` refits a model and judges it."""
    # The whole fit has had its say. A fold would add only that it lacks some rare level.
    with warnings.catch_warnings(action="ignore"):
        return progress.collected("Cross-validating", itertools.starmap(score, folds), len(folds))
