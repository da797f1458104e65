"""What a Joint asks of its factors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.reach import Reach
from genlearn.kernels.compiling import read_only


def take_columns(cells: Floats, columns: Ints) -> Floats:
    """Ascending `columns` of C-ordered `cells`, ready for a kernel; no copy if they are all."""
    return read_only(cells if len(columns) == cells.shape[1] else cells.take(columns, axis=1))


@dataclass(frozen=True, eq=False)
class Factor(ABC):
    """One distribution over `columns`, which ascend, for each of `k` components."""

    columns: Ints

    @property
    @abstractmethod
    def k(self) -> int: ...

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The number of free parameters, over all components."""

    @abstractmethod
    def add_log_prob(self, x: Floats, reach: Reach, out: Floats, relative: bool = False) -> None:
        """Add to `out` the log probability of the observed cells of `x`, the factor's columns.

        With `relative`, a term that is the same for all components of a row may be left out.
        """

    @abstractmethod
    def distance(self, other: Self) -> float:
        """The largest change of a parameter, free of units, by which iterations are stopped."""

    def unsupported(self, x: Floats) -> dict[int, float]:
        """By column, a value of `x` that no component allows. Such cells count as empty."""
        return {}

    def check(self, widths: Ints) -> None:
        """Raise unless the factor fits cells with these numbers of levels (0 for a number)."""
        columns = self.columns
        inside = columns.ndim == 1 and len(columns) and 0 <= columns[0] <= columns[-1] < len(widths)
        if not inside or (np.diff(columns) <= 0).any():
            raise ValueError("A factor's columns are not columns of the table.")
