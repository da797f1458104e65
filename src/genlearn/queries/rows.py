"""Running a query over a table's rows, a block at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genlearn.core import Floats
from genlearn.core.threads import ordered_map
from genlearn.learning.model import Model
from genlearn.tables.encoding import Encoder
from genlearn.tables.frames import as_table
from genlearn.tables.sources import block_rows


class Rows:
    """A user's table, matched to a model's columns."""

    __slots__ = ("encoder", "model", "n", "n_threads", "table")

    def __init__(self, model: Model, X: Any, n_threads: int | None = None) -> None:
        self.model, self.table, self.n_threads = model, as_table(X, model.schema), n_threads
        self.encoder, self.n = Encoder(model.schema, self.table), self.table.n_rows
        if self.n == 0:
            raise ValueError("The table has no rows (0 samples). At least one is needed.")

    def each_block(self, visit: Callable[[Floats, slice], Any], size: int | None = None) -> None:
        """Call `visit(cells, rows)` on threads, then warn once of cells that counted as empty."""
        encoder, joint = self.encoder, self.model.joint
        # Scores take a line a component, and should stay in cache with the cells.
        size = size or block_rows(len(self.model.schema.widths) + len(joint.weights))

        def run(start: int) -> None:
            rows = slice(start, min(start + size, self.n))
            cells = encoder.checked_cells(rows)
            encoder.strays.update(joint.unsupported(cells))
            visit(cells, rows)

        if self.n <= size:
            run(0)
        else:
            for _ in ordered_map(run, range(0, self.n, size), self.n_threads):
                pass
        encoder.warn_of_strays()

    def collect(self, answer: Callable[[Floats], Any], *shape: int, dtype: Any = float) -> Any:
        """The array of `answer(cells)` for all rows, where each row's answer has `shape`."""
        out = np.empty((self.n, *shape), dtype)
        self.each_block(lambda cells, rows: out.__setitem__(rows, answer(cells)))
        return out
