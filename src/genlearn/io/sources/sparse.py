"""SciPy's sparse matrices as tables and as sources. Nothing here makes one dense."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from genlearn.core.kernels.compiling import read_only
from genlearn.core.levels import positions
from genlearn.core.messages import show
from genlearn.core.threads import ordered_map
from genlearn.io.sources.base import Block, Source, add_up
from genlearn.io.sources.memory import LabelledRows
from genlearn.table.frames import Table
from genlearn.table.kernels import check_stored
from genlearn.table.schema import Column, Reading, Schema, match_columns
from genlearn.table.survey import UNROUNDED, Survey

_Sum = TypeVar("_Sum")

_BLOCK_CELLS = 2**21

ONLY_COUNTS = (
    'Sparse input needs NaiveBayes(families="multinomial") or "bernoulli", with '
    'missing="ignore". For any other model, make it dense with X.toarray().'
)


def negative_count(column: str, value: float) -> ValueError:
    return ValueError(
        f"Negative values in data: column {column} holds {show(value)}, which is no count. "
        "Correct it, or choose another family than the multinomial."
    )


@dataclass(frozen=True, eq=False)
class SparseCells:
    """Compressed rows, which stand in for a block's cells. With `presence`, each is 0 or 1."""

    starts: NDArray[np.integer]
    columns: NDArray[np.integer]
    values: NDArray[np.number]
    presence: bool

    @classmethod
    def of(cls, matrix: Any, presence: bool = False) -> Self:
        starts, columns, values = (
            read_only(np.ascontiguousarray(array))
            for array in (matrix.indptr, matrix.indices, matrix.data)
        )
        return cls(starts, columns, values, presence)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def stored(self) -> tuple[Any, Any, Any]:
        return self.starts, self.columns, self.values

    def stretch(self, rows: slice) -> Any:
        """Some of the rows, in the same memory. They go wherever dense cells would."""
        starts = self.starts[rows.start : rows.stop + 1]
        return type(self)(starts, self.columns, self.values, self.presence)

    def cut(self, cells: int = _BLOCK_CELLS) -> list[slice]:
        """Stretches of rows that hold on average at least so many stored cells."""
        size = max(1, -(-len(self) // max(1, len(self.values) // cells)))
        return [slice(start, min(start + size, len(self))) for start in range(0, len(self), size)]


def _checked(matrix: Any, n_threads: int | None) -> tuple[bool, bool]:
    """Whether kernels can read the matrix as it is, and whether all its values are counts."""
    cells, width = SparseCells.of(matrix), matrix.shape[1]
    parts: list[SparseCells] = [cells.stretch(rows) for rows in cells.cut()]
    found = list(ordered_map(lambda part: check_stored(*part.stored, width), parts, n_threads))
    return all(sound for sound, _ in found), not any(odd for _, odd in found)


def _no_columns(position: int, name: str) -> NoReturn:
    raise ValueError(ONLY_COUNTS)


class SparseTable(Table):
    """A matrix of any sparse format, as compressed rows. One that is so already is not copied."""

    __slots__ = ("_all_counts",)

    def __init__(self, data: Any, n_threads: int | None) -> None:
        if data.ndim != 2 or data.dtype.kind == "c":
            raise ValueError(
                f"A sparse table must be 2D and real, not {data.ndim}D and {data.dtype}."
            )
        matrix = data.tocsr()
        if matrix.dtype.itemsize > 8:
            matrix = matrix.astype(np.float64)
        sound, self._all_counts = _checked(matrix, n_threads)
        if not sound:
            matrix = matrix.copy()
            matrix.check_format()
            matrix.sum_duplicates()
            self._all_counts = _checked(matrix, n_threads)[1]
        super().__init__(matrix, "sparse", None, _no_columns)
        if not self._all_counts and not (finite := np.isfinite(matrix.data)).all():
            raise ValueError(
                f"Column {matrix.indices[finite.argmin()]} of the sparse matrix, counting from 0, "
                "holds NaN or an infinite value. Replace it with a number: only a dense table can "
                "have empty cells."
            )

    def cells(self, presence: bool) -> SparseCells:
        if not (presence or self._all_counts):
            at = self.native.data.argmin()
            column = f"{self.native.indices[at]}, counting from 0,"
            raise negative_count(column, self.native.data[at])
        return SparseCells.of(self.native, presence)


@functools.lru_cache(maxsize=2)
def _schema(width: int, kind: str, dtype: str) -> Schema:
    return Schema(tuple([Column(f"x{j}", kind, dtype) for j in range(width)]), False)


class Sparse(Source):
    """Blocks whose cells are `SparseCells`."""

    def __init__(self, part: LabelledRows, schema: Schema, n_threads: int | None) -> None:
        self.schema, self.n_rows, self.n_threads = schema, part.n_rows, n_threads
        self.target, self.has_unlabeled = part.classes()
        assert isinstance(part.table, SparseTable) and part.labels and self.target
        table, kept = part.table, slice(None) if part.kept is None else part.kept
        if part.kept is not None:
            table = SparseTable(table.native[kept], n_threads)
        self._cells = table.cells(presence=schema.columns[0].kind == "presence")
        classes = np.append(positions(part.labels.levels, self.target.levels), -1)
        self._labels = classes.take(part.labels.codes[kept])
        self._weights = None if part.weights is None else part.weights[kept]
        self._rows = range(self.n_rows) if part.kept is None else part.kept

    def survey(self) -> Survey:
        """Bounds common to all columns: each one's own range would cost as much as the fit."""
        cells, d = self._cells, len(self.schema.inputs)
        high = 1.0 if cells.presence else float(cells.values.max(initial=0))
        whole = cells.presence or cells.values.dtype.kind != "f"
        decimals = np.full(d, 0 if whole else UNROUNDED)
        return Survey(self.n_rows, np.zeros(d), np.full(d, high), np.zeros(d), decimals)

    def _block(self, rows: slice) -> Block:
        weights = None if self._weights is None else self._weights[rows]
        return Block(self._cells.stretch(rows), self._labels[rows], weights, self._rows[rows])

    def reduce(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        # A summary has an entry for each class and column, which a block must far outweigh.
        cells = max(_BLOCK_CELLS, 16 * self.n_classes * len(self.schema.inputs))
        blocks = [self._block(rows) for rows in self._cells.cut(cells)]
        return add_up(ordered_map(summarize, blocks, self.n_threads), len(blocks) - 1)


def from_sparse(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`reading` must take every column for a "number", which is a count, or for "presence"."""
    if reading.default not in ("number", "presence") or reading.kinds or reading.flags:
        raise ValueError(ONLY_COUNTS)
    part = LabelledRows(SparseTable(X, n_threads), y, weights)
    if not part.n_rows or not part.table.width:
        raise ValueError(
            f"The matrix of shape {X.shape} has no columns, no rows (0 samples), or none with a "
            "weight above zero. At least one of each is needed."
        )
    schema = reading.like or _schema(part.table.width, reading.default, X.dtype.name)
    match_columns(schema, part.table)
    if reading.like and len(schema.cells_of(reading.default)) < len(schema.inputs):
        raise ValueError("The earlier rows had columns other than counts. Make these dense too.")
    return Sparse(part, schema, n_threads)
