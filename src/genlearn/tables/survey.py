"""The range, precision and empty cells of each training column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.arrays import require_shape
from genlearn.kernels.compiling import read_only
from genlearn.kernels.extents import MOST_DECIMALS, find_decimals, measure
from genlearn.sources.base import Block
from genlearn.tables.encoding import infinite_value
from genlearn.tables.schema import Schema

UNROUNDED = MOST_DECIMALS + 1


@dataclass(frozen=True, eq=False)
class Survey:
    """By encoded cell: the least and greatest value, and how many of the rows were empty.

    `decimals` is the fewest decimal places that hold every value, or `UNROUNDED`. A column with
    no value has `low` inf and `high` -inf.
    """

    n_rows: int
    low: Floats
    high: Floats
    empty: Floats
    decimals: Ints

    def __post_init__(self) -> None:
        for name in ("high", "empty", "decimals"):
            require_shape(name, getattr(self, name), len(self.low))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.n_rows + other.n_rows,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.empty + other.empty,
            np.maximum(self.decimals, other.decimals),
        )


class Surveyor:
    """Surveys blocks, and refuses infinite and overlarge values on the way."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.single = np.array([column.dtype == "float32" for column in schema.columns])
        fractional = [
            j
            for j, column in enumerate(schema.columns)
            if column.kind == "number" and "int" not in column.dtype
        ]
        self.fractional = np.array(fractional, dtype=np.int64)

    def __call__(self, block: Block) -> Survey:
        cells = read_only(block.cells)
        extents, decimals = np.empty((3, cells.shape[1])), np.zeros(cells.shape[1], np.int64)
        measure(cells, extents)
        low, high, empty = extents
        largest = max(-low.min(), high.max())
        if largest == np.inf:
            raise infinite_value(self.schema, cells, block.rows)
        if largest > 1e140:
            name = self.schema.cell_name(int(np.maximum(-low, high).argmax()))
            raise ValueError(
                f"Column {name!r} holds a value of size {largest:.3g}, whose square is beyond "
                "floating point. Rescale the column, or empty the cell if it marks no value."
            )
        find_decimals(cells, self.fractional, self.single, decimals)
        return Survey(len(cells), low, high, empty, decimals)
