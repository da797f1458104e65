"""Noticing rows that lie far outside the training range, where no answer has been tested."""

import weakref
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.messages import BatchWarning, show, warn
from genlearn.kernels.bounds import count_outside
from genlearn.kernels.extents import measure
from genlearn.kernels.vectors import LANES
from genlearn.models.model import Model
from genlearn.queries.description import plain_value
from genlearn.tables.survey import Survey

# In widths of the training range: how far out one row must be, and how far a date or a crowd.
_FAR, _DRIFTED = 2.0, 0.1
_LEAST_CROWD, _CROWD_SHARE = 5, 0.2
# The range of so few rows says little of the next, and counts double.
_FEW_ROWS = 20
_MOST_NAMED = 3


class _Bounds(NamedTuple):
    """Lower and upper ones, (2, cells). `tiled` is `drifted` as the kernel takes it, if needed."""

    drifted: Floats
    far: Floats
    tiled: Floats | None


_KNOWN: weakref.WeakKeyDictionary[Survey, _Bounds] = weakref.WeakKeyDictionary()


def _watched(model: Model) -> Ints:
    try:
        model.require_cells()
    except ValueError:
        # Counts that share a total have no range of their own.
        return np.empty(0, np.int64)
    cells, survey = model.schema.cells_of("number"), model.survey
    # A column that never varied takes no part in any answer.
    return cells[(survey.low < survey.high)[cells] & (survey.n_rows > 0)]


def _bounds(model: Model) -> _Bounds:
    survey, cells = model.survey, _watched(model)
    ends, outward = np.array([survey.low, survey.high])[:, cells], np.array([[-1.0], [1.0]])
    width = (ends[1] - ends[0]) * (1 + _FEW_ROWS / max(survey.n_rows, 1))
    dates = [model.schema.columns[j].dtype in ("date", "datetime") for j in cells]
    # Finite bounds on every cell let the same pass find infinite values.
    drifted, far = np.tile(outward * np.finfo(np.float64).max, (2, 1, len(survey.low)))
    drifted[:, cells] = ends + outward * width * _DRIFTED
    far[:, cells] = ends + outward * width * np.where(dates, _DRIFTED, _FAR)
    only_codes = len(model.schema.cells_of("category")) == len(survey.low)
    return _Bounds(drifted, far, None if only_codes else np.tile(drifted, LANES))


class RangeWatch:
    """Looks at the blocks of one query, which may come on any thread and in any order."""

    __slots__ = ("_found", "_model")

    def __init__(self, model: Model) -> None:
        self._model = model
        self._found: list[tuple[int, float, float]] = []

    def passes(self, cells: Floats) -> bool:
        """Whether all cells are ordinary, and so none is infinite. The far ones are noted."""
        if (bounds := _KNOWN.get(self._model.survey)) is None:
            bounds = _KNOWN[self._model.survey] = _bounds(self._model)
        drifted, far, tiled = bounds
        if tiled is None or not (count := count_outside(cells, tiled)):
            return True
        extents = np.empty((3, cells.shape[1]))
        measure(cells, extents)
        marked = (extents[0] < far[0]) | (extents[1] > far[1])
        if count >= (crowd := max(_LEAST_CROWD, _CROWD_SHARE * len(cells))):
            marked |= ((cells < drifted[0]) | (cells > drifted[1])).sum(axis=0) >= crowd
        for j in np.flatnonzero(marked).tolist():
            below, above = drifted[0, j] - extents[0, j], extents[1, j] - drifted[1, j]
            self._found.append((j, max(below, above), extents[int(above > below), j]))
        return False

    def excuse(self, cells: Container[int]) -> None:
        """Pass over columns whose odd values counted as empty, which has a warning of its own."""
        self._found = [own for own in self._found if own[0] not in cells]

    def _described(self, j: int, farthest: float) -> str:
        column, survey = self._model.schema.columns[j], self._model.survey
        values = (plain_value(column, own) for own in (farthest, survey.low[j], survey.high[j]))
        found, low, high = (own if isinstance(own, str) else f"{own:.10g}" for own in values)
        return f"column {show(column.name)} reaches {found}, against {low} to {high}"

    def findings(self) -> str:
        """A sentence on the far columns, if any."""
        found = {j: value for j, _, value in sorted(self._found)}
        if not found:
            return ""
        named = [self._described(*own) for own in list(found.items())[:_MOST_NAMED]]
        rest = f"; and {len(found) - len(named):,} more" if len(found) > len(named) else ""
        return f"Some rows lie far outside the training range: {'; '.join(named)}{rest}."

    def warn(self) -> None:
        if self._found:
            remedy = (
                "Their answers are extrapolations. Check the units; and if the column only moves "
                "on, as a date does, leave it out of the model."
            )
            warn(BatchWarning(f"{self.findings()} {remedy}", "far rows"))
