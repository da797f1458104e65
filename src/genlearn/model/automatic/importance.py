"""Permutation importance of a predictor's columns, and the columns that give its target away."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio, require_indices, require_shape
from genlearn.core.messages import show
from genlearn.core.records import Part, record
from genlearn.io.sources.base import Block, part_of
from genlearn.model.automatic.regression import Regression
from genlearn.model.model import Model

# About so many rows are predicted in all, and for each column at least and at most so many.
_PREDICTIONS, _FEWEST_ROWS, _MOST_ROWS = 8000, 40, 500
# A column is a likely leak if it alone explains this much of the classes, or of a number's ranks.
_LEAK_OF_CLASSES, _LEAK_OF_RANKS = 0.9, 0.97
_ROWS_FOR_LEAKS = 50


@record("importances", shares=">=0 <=1")
@dataclass(frozen=True, eq=False)
class Importances(Part):
    """Each column's share of what moves the predictions, and the columns that are likely leaks."""

    does = "rank its columns"

    shares: Floats
    leaks: Ints

    def check(self, widths: Ints, n_classes: int) -> None:
        require_shape("the importances", self.shares, len(widths))
        require_indices("the likely leaks", self.leaks, len(widths))


def _predicted(model: Model, cells: Floats) -> Floats:
    """(classes, n) probabilities, or (1, n) means."""
    if model.has(Regression):
        return model.part(Regression).answer(cells, lambda forecast, _: forecast.mean())[None]
    scores = (
        model.scorer.class_scores(cells) + np.log(np.maximum(model.training.mass, 1e-300))[:, None]
    )
    odds = np.exp(scores - scores.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def _movements(model: Model, rows: Block, rng: np.random.Generator) -> Floats:
    """By cell, the mean change of a prediction when its column is taken from another row."""
    d, width = len(model.schema.columns), len(model.schema.widths)
    size = int(np.clip(_PREDICTIONS // d, _FEWEST_ROWS, _MOST_ROWS))
    chances = None if rows.weights is None else rows.weights / rows.weights.sum()
    cells, donors = rows.cells[rng.choice(len(rows.cells), (2, size), p=chances), :width]
    before, moved = _predicted(model, np.ascontiguousarray(cells)), np.zeros(width)
    for j in range(d):
        # A flag goes with its column.
        swapped = np.ascontiguousarray(np.where(np.arange(width) % d == j, donors, cells))
        moved[j] = np.nan_to_num(abs(_predicted(model, swapped) - before)).mean()
    return moved


def _leaks(model: Model, rows: Block, rng: np.random.Generator) -> Ints:
    """Neighbours in a column's order differ only by what it leaves unexplained (Rice, 1984)."""
    labels = rows.labels if model.classes else None
    known = np.flatnonzero(~np.isnan(rows.cells[:, -1]) if labels is None else labels >= 0)
    known = rng.permutation(known)
    if rows.groups is not None:
        # One person's rows are neighbours in any column that is constant for a person.
        known = rng.permutation(known[np.unique(rows.groups[known], return_index=True)[1]])
    if len(known) < _ROWS_FOR_LEAKS:
        return np.empty(0, np.int64)
    some = part_of(rows, known)
    if labels is None:
        target = np.sort(some.cells[:, -1]).searchsorted(some.cells[:, -1]).astype(np.float64)
        by_chance, least = 2 * target.var(), _LEAK_OF_RANKS
    else:
        target = labels[known].astype(np.float64)
        by_chance = 1 - ((np.bincount(labels[known]) / len(known)) ** 2).sum()
        least = _LEAK_OF_CLASSES

    def unexplained(column: Floats) -> float:
        steps = np.diff(target[np.argsort(column, kind="stable")])
        return float(np.mean(steps**2 if labels is None else steps != 0))

    left = np.array([unexplained(column) for column in some.cells.T[: len(model.schema.columns)]])
    return np.flatnonzero(left < (1 - least) * by_chance)


def fit_importances(model: Model, rows: Block, seed: int) -> Importances:
    """`rows` have labels, or a numeric target as their last cell."""
    rng = np.random.default_rng(seed)
    moved = _movements(model, rows, rng)
    return Importances(ratio(moved, moved.sum()), _leaks(model, rows, rng))


def importance_record(model: Model) -> dict[str, Any]:
    """The shares by name, largest first, and the likely leaks; nothing if the model has none."""
    if (found := model.find(Importances)) is None:
        return {}
    names = [column.name for column in model.schema.columns]
    order = np.argsort(-found.shares[: len(names)], kind="stable")
    return {
        "importances": {names[j]: float(found.shares[j]) for j in order},
        "likely_leaks": [model.schema.cell_name(j) for j in found.leaks.tolist()],
    }


def leak_sentence(name: str) -> str:
    return (
        f"{show(name)} alone nearly gives the target away, so it is a likely leak. Leave it out "
        "unless it is known at the time of a prediction."
    )
