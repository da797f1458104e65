"""Running a query over the rows of a sparse matrix."""

import dataclasses

import numpy as np

from genlearn.core.messages import show_all, warn
from genlearn.core.threads import ordered_map
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.models.sparse import SparseJoint
from genlearn.queries.extrapolation import RangeWatch
from genlearn.queries.rows import Rows, Visit
from genlearn.sources.sparse import ONLY_COUNTS, SparseTable
from genlearn.tables.schema import match_columns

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
            raise ValueError("The table has no rows (0 samples). At least one is needed.")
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
