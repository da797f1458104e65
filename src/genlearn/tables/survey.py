"""The range, precision and empty cells of each training column."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import require_shape
from genlearn.kernels.extents import MOST_DECIMALS

UNROUNDED = MOST_DECIMALS + 1


@dataclass(frozen=True, eq=False)
class Survey:
    """By encoded cell: the least and greatest value, and how many of the rows were empty.

    `decimals` is the fewest decimal places that hold every value, or `UNROUNDED`. A column with
    no value has `low` inf and `high` -inf. A `dusty` one has its decimals only up to the errors of
    floating point. `mean` and `scatter` are unweighted, and NaN unless the cells are whole numbers.
    The last three are None where they were not surveyed.
    """

    n_rows: int
    low: Floats
    high: Floats
    empty: Floats
    decimals: Ints
    dusty: Bools | None = None
    mean: Floats | None = None
    scatter: Floats | None = None

    def __post_init__(self) -> None:
        for name, array in self._arrays().items():
            require_shape(name, array, len(self.low))

    def _arrays(self) -> dict[str, Any]:
        arrays = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)[1:]}
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def whole(self) -> Bools:
        """Whether every value is exactly a whole number."""
        return np.asarray((self.decimals == 0) & (True if self.dusty is None else ~self.dusty))

    def reordered(self, order: Ints) -> Self:
        return dataclasses.replace(self, **{k: v[order] for k, v in self._arrays().items()})

    def _moments_with(self, other: Self) -> tuple[Floats | None, Floats | None]:
        if self.mean is None or self.scatter is None or other.mean is None or other.scatter is None:
            return None, None
        own, added = self.n_rows - self.empty, other.n_rows - other.empty
        share, gap = added / np.maximum(own + added, 1), other.mean - self.mean
        return self.mean + share * gap, self.scatter + other.scatter + own * share * gap**2

    def __add__(self, other: Self) -> Self:
        dusty = [survey.dusty for survey in (self, other) if survey.dusty is not None]
        return type(self)(
            self.n_rows + other.n_rows,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.empty + other.empty,
            np.maximum(self.decimals, other.decimals),
            np.any(dusty, axis=0) if dusty else None,
            *self._moments_with(other),
        )
