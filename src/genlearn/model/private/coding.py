"""Public descriptions of a column: its declared type, and the codes by which it is counted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column
from genlearn.table.survey import UNROUNDED


class Declared(NamedTuple):
    """`dtype` is as in a `Column`, or "" where the source has none. `kind` is the user's word."""

    name: str
    dtype: str
    zone: str | None = None
    kind: str | None = None

    @property
    def is_quantity(self) -> bool:
        return self.dtype not in ("", "text", "category", "bool")


@dataclass(frozen=True, eq=False)
class Coding:
    """Codes for the column's levels or bins, then one for any other level, and one for empty cells.

    Quantities are counted in whole `unit`s, times in seconds. Bin `b` has those from `cuts[b]` up
    to, and without, `cuts[b + 1]`. With `listed_empty`, the user has said that cells may be empty.
    """

    column: Column
    cuts: Floats | None = None
    unit: float = 1.0
    decimals: int = UNROUNDED
    stated: bool = False
    listed_empty: bool = False

    @property
    def other(self) -> int:
        return len(self.column.levels) if self.cuts is None else len(self.cuts) - 1

    @property
    def empty(self) -> int:
        return self.other + 1

    @property
    def width(self) -> int:
        return self.other + 2

    @property
    def is_time(self) -> bool:
        return self.column.dtype in TIME_UNITS

    @property
    def is_truth(self) -> bool:
        return self.column.dtype == "bool" and not self.stated

    @property
    def cell_unit(self) -> float:
        """The unit as a model's cells have it, in which dates count days."""
        return self.unit / 86400 if self.column.dtype == "date" else self.unit

    @property
    def edges(self) -> Floats:
        """Of the bins, in a model's cells. Each lies halfway between two possible values."""
        assert self.cuts is not None
        return ((self.cuts if self.other else np.arange(2)) - 0.5) * self.cell_unit

    @property
    def ends(self) -> tuple[float, float]:
        """The least and greatest cell, as a survey has them."""
        if not self.other:
            return np.inf, -np.inf
        if self.cuts is None:
            return 0, self.other - 1
        ends = np.array([self.cuts[0], self.cuts[-1] - 1]) * self.cell_unit
        low, high = ends.round(self.decimals) if self.decimals < UNROUNDED else ends
        # Two ends at whole minutes would suggest that all times are.
        coarse = self.is_time and self.unit < 86400 and low < high and not high % (12 * self.unit)
        return low, high - self.unit * coarse

    def bins_of(self, values: Floats) -> Ints:
        """A value beyond the limits counts as the nearest within them."""
        assert self.cuts is not None
        steps = values / self.unit
        bins = np.searchsorted(
            self.cuts[1:-1], (np.floor if self.is_time else np.rint)(steps), "right"
        )
        return np.where(np.isnan(values), self.empty, bins)
