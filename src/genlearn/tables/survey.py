"""The range, precision and empty cells of each training column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.arrays import require_shape
from genlearn.kernels.extents import MOST_DECIMALS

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
