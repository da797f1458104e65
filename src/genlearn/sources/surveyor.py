"""Surveying the blocks of a source."""

import numpy as np

from genlearn.core import Floats
from genlearn.kernels.compiling import read_only
from genlearn.kernels.extents import find_decimals, measure, sum_powers
from genlearn.sources.base import Block
from genlearn.tables.encoding import infinite_value
from genlearn.tables.schema import Schema
from genlearn.tables.survey import Survey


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
        self.numbers = schema.cells_of("number")

    def __call__(self, block: Block, extents: Floats | None = None) -> Survey:
        """`extents` is what `measure` gives, if another pass has found it on its way."""
        cells, decimals = read_only(block.cells), np.zeros(block.cells.shape[1], np.int64)
        if extents is None:
            measure(cells, extents := np.empty((3, cells.shape[1])))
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
        dusty, powers = np.zeros(len(low), dtype=bool), np.zeros((2, len(low)))
        find_decimals(cells, self.fractional, self.single, high - low, decimals, dusty)
        whole = np.zeros(len(low), dtype=bool)
        whole[self.numbers] = decimals[self.numbers] == 0
        if not whole.any():
            unknown = np.full((2, len(low)), np.nan)
            return Survey(len(cells), low, high, empty, decimals, dusty, *unknown)
        sum_powers(cells, extents, powers)
        rise = powers[0] / np.maximum(len(cells) - empty, 1)
        mean = np.where(low <= high, low + rise, 0.0)
        scatter = np.maximum(powers[1] - powers[0] * rise, 0)
        moments = (np.where(whole, moment, np.nan) for moment in (mean, scatter))
        return Survey(len(cells), low, high, empty, decimals, dusty, *moments)
