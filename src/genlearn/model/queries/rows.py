"""Running a query over dense or sparse rows a block at a time, and noticing extrapolation."""

import copy
import dataclasses
import weakref
from collections.abc import Callable, Container
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.extents import count_outside, count_unusual, measure
from genlearn.core.kernels.vectors import LANES
from genlearn.core.messages import BatchWarning, counting_from, show, show_all, warn
from genlearn.core.threads import ordered_map
from genlearn.io.sources.base import block_rows
from genlearn.io.sources.sparse import ONLY_COUNTS, SparseTable
from genlearn.io.tables import open_table
from genlearn.mixture.sparse import SparseJoint
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.protection.levels import Protection
from genlearn.model.queries.description import plain_value
from genlearn.table.encoding import Encoder, infinite_value
from genlearn.table.frames import Table, is_scan
from genlearn.table.schema import match_columns
from genlearn.table.survey import Survey

# In widths of the training range: how far out one row must be, and how far a date or a crowd.
_FAR, _FAR_IF_PROTECTED, _DRIFTED = 2.0, 4.0, 0.1
# So far out, a single row is named even if a protected range may have left it out.
_ABSURD = 1000.0
_LEAST_CROWD, _CROWD_SHARE = 5, 0.2
# The range of so few rows says little of the next, and counts double.
_FEW_ROWS = 20
_MOST_NAMED = 3


class _Bounds(NamedTuple):
    """Lower and upper ones, (2, cells). `tiled` is `drifted` as the kernel takes it, if needed.

    Up to `n_hidden` people of the training rows may lie beyond each end of a protected range.
    """

    drifted: Floats
    far: Floats
    absurd: Floats
    tiled: Floats | None
    n_hidden: int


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
    dates, reach = [model.schema.columns[j].dtype in ("date", "datetime") for j in cells], _FAR
    n_hidden = 0
    if (protection := model.whole.find(Protection)) and protection.masked:
        # Its range ends short of this share of the rows, which dates spread evenly and others not.
        share, reach = protection.min_count / survey.n_rows, _FAR_IF_PROTECTED
        n_hidden = protection.min_count - 1
        ends += outward * (ends[1] - ends[0]) * np.where(dates, 2 * share, 2 * np.sqrt(share))
    width = (ends[1] - ends[0]) * (1 + _FEW_ROWS / max(survey.n_rows, 1))
    # Finite bounds on every cell let the same pass find infinite values.
    drifted, far, absurd = np.tile(outward * np.finfo(np.float64).max, (3, 1, len(survey.low)))
    drifted[:, cells] = ends + outward * width * _DRIFTED
    far[:, cells] = ends + outward * width * np.where(dates, _DRIFTED, reach)
    absurd[:, cells] = ends + outward * width * _ABSURD
    only_codes = len(model.schema.cells_of("category")) == len(survey.low)
    tiled = None if only_codes else np.tile(drifted, LANES)
    return _Bounds(drifted, far, absurd, tiled, n_hidden)


def _n_beyond(cells: Floats, bounds: Floats) -> Ints:
    """By cell, the rows beyond the bound that more of them pass."""
    return np.asarray(np.maximum((cells < bounds[0]).sum(axis=0), (cells > bounds[1]).sum(axis=0)))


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
        drifted, far, absurd, tiled, n_hidden = bounds
        if tiled is None or not (count := count_outside(cells, tiled)):
            return True
        extents = np.empty((3, cells.shape[1]))
        measure(cells, extents)
        marked = (extents[0] < far[0]) | (extents[1] > far[1])
        crowd = max(_LEAST_CROWD, n_hidden + 1, _CROWD_SHARE * len(cells))
        if n_hidden and marked.any():
            # So few far rows may be those that the range leaves out. A person may have many.
            most = n_hidden if self._model.schema.grouping is None else crowd
            marked = _n_beyond(cells, far) > min(most, len(cells) / 2)
            marked |= (extents[0] < absurd[0]) | (extents[1] > absurd[1])
        if count >= crowd:
            marked |= _n_beyond(cells, drifted) >= crowd
        for j in np.flatnonzero(marked).tolist():
            below, above = drifted[0, j] - extents[0, j], extents[1, j] - drifted[1, j]
            self._found.append((j, max(below, above), extents[int(above > below), j]))
        return False

    def excuse(self, cells: Container[int]) -> None:
        """Pass over columns whose odd values counted as empty, which has a warning of its own."""
        self._found = [entry for entry in self._found if entry[0] not in cells]

    def _described(self, j: int, farthest: float) -> str:
        column, survey = self._model.schema.columns[j], self._model.survey
        values = (plain_value(column, value) for value in (farthest, survey.low[j], survey.high[j]))
        found, low, high = (
            value if isinstance(value, str) else f"{value:.10g}" for value in values
        )
        return f"column {show(column.name)} reaches {found}, against {low} to {high}"

    def findings(self) -> str:
        """A sentence on the far columns, if any."""
        found = {j: value for j, _, value in sorted(self._found)}
        if not found:
            return ""
        named = [self._described(*entry) for entry in list(found.items())[:_MOST_NAMED]]
        rest = f"; and {len(found) - len(named):,} more" if len(found) > len(named) else ""
        return f"Some rows lie far outside the training range: {'; '.join(named)}{rest}."

    def warn(self) -> None:
        if self._found:
            remedy = (
                "Their answers are extrapolations. Check the units; and if the column only moves "
                "on, as a date does, fit the model again to later rows, or leave it out."
            )
            warn(BatchWarning(f"{self.findings()} {remedy}", "far rows"))


Visit = Callable[[Floats, slice], Any]

_NO_ROWS = "The table has no rows (0 samples). At least one is needed."


class Rows:
    """A user's table, matched to a model's columns."""

    __slots__ = ("encoder", "model", "n", "n_threads", "table")

    def __new__(cls, model: Any = None, X: Any = None, n_threads: Any = None) -> "Rows":
        return super().__new__(ScannedRows if is_scan(X) else cls)

    def __init__(self, model: Model, X: Any, n_threads: int | None = None) -> None:
        self.model, self.table, self.n_threads = model, open_table(X, model.schema), n_threads
        self.encoder, self.n = Encoder(model.schema, self.table), self.table.n_rows
        if self.n == 0:
            raise ValueError(_NO_ROWS)

    def with_flags(self) -> "Rows":
        """The same rows, with a flag after their cells for whether each column is empty."""
        twin, schema = copy.copy(self), dataclasses.replace(self.model.schema, flags=True)
        twin.model = dataclasses.replace(self.model, schema=schema)
        twin.encoder = Encoder(schema, self.table)
        return twin

    def each_block(
        self, visit: Visit, size: int | None = None, watch: RangeWatch | None = None
    ) -> None:
        """Call `visit(cells, rows)` on threads, then warn once of cells that counted as empty."""
        self._visit(self.encoder, visit, size, watch)
        self.encoder.warn_of_strays()

    def _visit(
        self, encoder: Encoder, visit: Visit, size: int | None, watch: RangeWatch | None
    ) -> None:
        model, n = self.model, encoder.table.n_rows
        # Scores take a line a component, and should stay in cache with the cells.
        size = size or block_rows(len(model.schema.widths) + model.size)

        def run(start: int) -> None:
            rows = slice(start, min(start + size, n))
            cells = read_only(encoder.cells(rows))
            if not (watch and watch.passes(cells)) and count_unusual(cells)[1]:
                raise infinite_value(model.schema, cells, range(rows.start, rows.stop))
            encoder.strays.update(model.unsupported(cells))
            visit(cells, rows)

        if n <= size:
            run(0)
        else:
            for _ in ordered_map(run, range(0, n, size), self.n_threads):
                pass
        if watch and encoder.strays:
            watch.excuse(encoder.strays)

    def each_slow_block(self, description: str, visit: Visit, size: int) -> None:
        """`each_block` for a costly query of a classifier: it shows progress, and far rows."""
        watch = RangeWatch(self.model)
        with progress.task(description, -(-self.n // size)) as advance:

            def counted(cells: Floats, rows: slice) -> None:
                visit(cells, rows)
                advance()

            self.each_block(counted, size, watch)
        watch.warn()

    def collect(
        self,
        answer: Callable[[Floats], Any],
        *shape: int,
        dtype: Any = float,
        watch: RangeWatch | None = None,
    ) -> Any:
        """The array of `answer(cells)` for all rows, where each row's answer has `shape`."""
        out = np.empty((self.n, *shape), dtype)
        self.each_block(lambda cells, rows: out.__setitem__(rows, answer(cells)), watch=watch)
        return out


class ScannedRows(Rows):
    """Files, of which only a query that gives back their cells holds more than a stretch."""

    def __init__(self, model: Model, X: Any, n_threads: int | None = None) -> None:
        self.model, self.n_threads = model, n_threads
        self._reader = X._reader(model.schema)
        self.n = self._reader.count()
        if self.n == 0:
            raise ValueError(_NO_ROWS)

    def with_flags(self) -> Rows:
        twin = object.__new__(ScannedRows)
        schema = dataclasses.replace(self.model.schema, flags=True)
        twin.model = dataclasses.replace(self.model, schema=schema)
        twin.n, twin.n_threads, twin._reader = self.n, self.n_threads, self._reader
        return twin

    @cached_property
    def table(self) -> Table:  # type: ignore[override]
        return open_table(self._reader.collect())

    @cached_property
    def encoder(self) -> Encoder:  # type: ignore[override]
        return Encoder(self.model.schema, self.table)

    def each_block(
        self, visit: Visit, size: int | None = None, watch: RangeWatch | None = None
    ) -> None:
        start = 0
        strays: dict[int, Any] = {}

        def shifted(cells: Floats, rows: slice) -> None:
            visit(cells, slice(start + rows.start, start + rows.stop))

        for frame in self._reader.frames():
            if frame.height:
                encoder = Encoder(self.model.schema, open_table(frame))
                with counting_from(start):
                    self._visit(encoder, shifted, size, watch)
                strays, start = encoder.strays | strays, start + frame.height
        encoder.strays = strays
        encoder.warn_of_strays()


_BLOCK_ROWS = 8192


class SparseRows(Rows):
    """Rows for queries that do nothing with their cells but have `model` score them."""

    __slots__ = ("_cells", "_unseen")

    def __init__(self, model: Model, table: SparseTable, n_threads: int | None) -> None:
        joint, schema = SparseJoint.of(model.mixture.joint), model.schema
        if len(schema.columns) < len(schema.inputs):
            raise ValueError(ONLY_COUNTS)
        match_columns(schema, table)
        if table.n_rows == 0:
            raise ValueError(_NO_ROWS)
        self.model, self.table = dataclasses.replace(model, parts=(Mixture(joint),)), table
        self.n, self.n_threads = table.n_rows, n_threads
        self._cells = table.cells(presence=schema.columns[0].kind == "presence")
        self._unseen = np.flatnonzero(joint.linear.unseen)
        if len(self._unseen):
            present = self._cells.columns[self._cells.values > 0]
            self._unseen = self._unseen[np.isin(self._unseen, present)]

    def each_block(
        self, visit: Visit, size: int | None = None, watch: RangeWatch | None = None
    ) -> None:
        size = size or _BLOCK_ROWS
        blocks = [slice(start, min(start + size, self.n)) for start in range(0, self.n, size)]
        for _ in ordered_map(lambda at: visit(self._cells.stretch(at), at), blocks, self.n_threads):
            pass
        if len(self._unseen):
            warn(
                f"The columns {show_all(self._unseen)} were zero in all training rows, so with "
                "smoothing=0 they are outside every class's support and count as empty cells."
            )
