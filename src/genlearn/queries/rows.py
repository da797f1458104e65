"""Running a query over a table's rows, a block at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core import Floats, progress
from genlearn.core.messages import counting_from
from genlearn.core.threads import ordered_map
from genlearn.files.tables import open_table
from genlearn.kernels.compiling import read_only
from genlearn.kernels.extents import count_unusual
from genlearn.models.model import Model
from genlearn.queries.extrapolation import RangeWatch
from genlearn.sources.base import block_rows
from genlearn.tables.encoding import Encoder, infinite_value
from genlearn.tables.frames import Table
from genlearn.tables.libraries import is_scan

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
