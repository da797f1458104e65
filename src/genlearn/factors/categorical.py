"""Categorical columns that are independent within a component."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats, Ints, pad, require_shape, safe_log
from genlearn.core.reach import Reach
from genlearn.factors.base import Factor
from genlearn.kernels.categories import add_looked_up
from genlearn.kernels.vectors import LANES


def level_offsets(widths: Ints) -> Ints:
    """Where each column's levels start on an axis that holds them all, and where they end."""
    return np.concatenate([[0], np.cumsum(widths)])


@dataclass(frozen=True, eq=False)
class Tabulated(Factor):
    """Column `j` has `widths[j]` levels, and `probabilities` (k, levels) holds them end to end.

    A level that no component allows adds nothing to any score, like an empty cell.
    """

    widths: Ints
    probabilities: Floats

    def __post_init__(self) -> None:
        require_shape("widths", self.widths, len(self.columns))
        require_shape("probabilities", self.probabilities, self.k, int(self.widths.sum()))

    @property
    def k(self) -> int:
        return len(self.probabilities)

    @property
    def n_parameters(self) -> int:
        allowed = self.probabilities.any(axis=0)
        used = np.unique(np.repeat(self.columns, self.widths)[allowed])
        return self.k * (int(allowed.sum()) - len(used))

    @cached_property
    def offsets(self) -> Ints:
        return level_offsets(self.widths)

    def of_column(self, j: int) -> Floats:
        """The (k, levels) probabilities of the factor's `j`th column."""
        return self.probabilities[:, self.offsets[j] : self.offsets[j + 1]]

    @cached_property
    def _table(self) -> Floats:
        logs = np.where(self.probabilities.any(axis=0), safe_log(self.probabilities), 0.0)
        return pad(logs.T, logs.shape[1], self.k + LANES)

    def add_log_prob(self, x: Floats, reach: Reach, out: Floats, relative: bool = False) -> None:
        add_looked_up(x, reach.rows, reach.spans, self.offsets, self._table, out)

    def distance(self, other: Self) -> float:
        return float(abs(self.probabilities - other.probabilities).max(initial=0))

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if not np.array_equal(self.widths, widths[self.columns]):
            raise ValueError("A categorical factor does not match its columns' levels.")
