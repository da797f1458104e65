"""The mutual information of each pair of columns, from the model's draws in quantile bins."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core.arrays import Floats, Ints
from genlearn.model.model import Model
from genlearn.model.questions.conditions import cell_of, column_at, require_density
from genlearn.model.questions.simulation import kept_rows
from genlearn.rules.base import LABEL
from genlearn.table.decoding import Values, named_table

MOST_COLUMNS = 200
_BINS, _MOST_LEVELS = 24, 64
# Simulation alone passes this test of independence for one pair in so many.
_SIGNIFICANCE = 1e-4


class Pair(NamedTuple):
    """Two places among the names. `strength` is Linfoot's correlation, sqrt(1 - exp(-2 I))."""

    first: int
    second: int
    strength: float
    information: float
    stderr: float


class Dependence(NamedTuple):
    """`pairs` come strongest first."""

    names: list[str]
    pairs: list[Pair]

    def table(self, library: str) -> Any:
        first, second, *figures = np.array(self.pairs).T
        names = tuple(self.names)
        columns = {
            "column": Values(first.astype(np.int64), names, dtype="text"),
            "other": Values(second.astype(np.int64), names, dtype="text"),
        }
        columns |= dict(zip(Pair._fields[2:], map(Values, figures), strict=True))
        return named_table(columns, library)


def _binned(x: Floats) -> Ints:
    """Bins of about equal counts, or one for each of a few values. Missing cells have their own."""
    values = np.unique(x[~np.isnan(x)])
    if len(values) > _BINS:
        shares = np.arange(1, _BINS) / _BINS
        cuts = np.nanquantile(x, shares, method="lower")
        # A value that fills a bin by itself, such as the zero of an amount, is kept apart.
        values = np.union1d(cuts, np.nextafter(cuts[1:][np.diff(cuts) == 0], -np.inf))
    codes = np.where(np.isnan(x), -1, np.searchsorted(values, x))
    return np.asarray(np.unique(codes, return_inverse=True)[1])


def _commonest(x: Floats) -> Ints:
    """Levels by rank, with all rare ones as one."""
    _, codes, counts = np.unique(np.nan_to_num(x, nan=-1), return_inverse=True, return_counts=True)
    return np.asarray(np.argsort(-counts, kind="stable").argsort().clip(max=_MOST_LEVELS)[codes])


def _information(first: Ints, second: Ints) -> tuple[float, float]:
    """In nats, less Miller and Madow's bias, and its error by the delta method."""
    n, shape = len(first), (first.max() + 1, second.max() + 1)
    joint = np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape) / n
    seen = joint > 0
    logs = np.log(joint[seen] / np.outer(joint.sum(axis=1), joint.sum(axis=0))[seen])
    information, freedom = joint[seen] @ logs, (shape[0] - 1) * (shape[1] - 1)
    error = np.sqrt(joint[seen] @ (logs - information) ** 2 / n)
    if not freedom or scipy.special.chdtrc(freedom, max(2 * n * information, 0)) > _SIGNIFICANCE:
        return 0.0, error
    return information - (seen.sum() - sum(shape) + 1) / (2 * n), error


def varying_cells(model: Model) -> list[int]:
    """The cells that vary or are sometimes missing, and last the classes."""
    survey, width = model.survey, len(model.schema.columns)
    varies = (survey.low < survey.high) | ((survey.low == survey.high) & (survey.empty > 0))
    return np.flatnonzero(varies[:width]).tolist() + [LABEL] * bool(model.classes)


def dependence(model: Model, columns: Any = None, n_threads: int | None = None) -> Dependence:
    require_density(model)
    if columns is None:
        cells = varying_cells(model)
    else:
        keys = [columns] if isinstance(columns, str | int) else columns
        cells = list(dict.fromkeys(cell_of(model, key, "columns") for key in keys))
    if len(cells) < 2:
        raise ValueError("Dependence is between columns, so it needs at least two that vary.")
    if len(cells) > MOST_COLUMNS:
        raise ValueError(
            f"Dependence takes at most {MOST_COLUMNS} columns, and these are {len(cells):,}. "
            "Name those that matter."
        )
    rows, described = kept_rows(model, n_threads), [column_at(model, cell) for cell in cells]
    codes = [
        (_commonest if column.levels else _binned)(rows[:, cell])
        for cell, column in zip(cells, described, strict=True)
    ]
    pairs = []
    for first, second in itertools.combinations(range(len(cells)), 2):
        information, error = _information(codes[first], codes[second])
        pairs.append(Pair(first, second, np.sqrt(-np.expm1(-2 * information)), information, error))
    pairs.sort(key=lambda pair: -pair.strength)
    return Dependence([column.name for column in described], pairs)
