"""Columns of any one family that are independent within a component."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, ratio, require_shape
from genlearn.core.reach import Reach
from genlearn.distributions.univariate import Univariate
from genlearn.factors.base import Factor


@dataclass(frozen=True, eq=False)
class Independent(Factor):
    """Each parameter of `distribution` is (k, d).

    `stderr` has the same shape for each estimated parameter, if the learner kept it. `borrowed`
    marks the estimates that rest on other components' rows too. The columns marked `idle` (d,)
    had no spread in training, and add nothing to any score.
    """

    distribution: Univariate
    stderr: dict[str, Floats] | None = None
    borrowed: Bools | None = None
    idle: Bools | None = None

    def __post_init__(self) -> None:
        arrays = [*self.distribution.params.items(), *(self.stderr or {}).items()]
        for name, value in [*arrays, ("borrowed", self.borrowed)]:
            if value is not None:
                require_shape(name, value, self.k, len(self.columns))
        if self.idle is not None:
            require_shape("idle", self.idle, len(self.columns))

    @property
    def estimated(self) -> tuple[str, ...]:
        """The names of the parameters that were not given."""
        return self.distribution.estimable() if self.stderr is None else tuple(self.stderr)

    @property
    def k(self) -> int:
        return len(next(iter(self.distribution.params.values())))

    @property
    def n_parameters(self) -> int:
        used = len(self.columns) - (0 if self.idle is None else int(self.idle.sum()))
        return self.k * used * len(self.estimated)

    @cached_property
    def components(self) -> list[Univariate]:
        """Each component's distribution, with parameters of shape (d,)."""
        params = self.distribution.params.items()
        return [
            dataclasses.replace(self.distribution, **{name: value[c] for name, value in params})
            for c in range(self.k)
        ]

    def _outside(self, x: Floats) -> Bools:
        """The cells that no component allows."""
        outside = np.isneginf(self.components[0].log_prob(x))
        for component in self.components[1:]:
            if outside.any():
                outside &= np.isneginf(component.log_prob(x))
        return outside

    def _heeded(self, x: Floats) -> Floats:
        return x if self.idle is None else np.where(self.idle, np.nan, x)

    def counted(self, x: Floats) -> Floats:
        """`x`, with the cells emptied that add nothing to a score."""
        return np.where(self._outside(x), np.nan, self._heeded(x))

    def add_log_prob(self, x: Floats, reach: Reach, out: Floats, relative: bool = False) -> None:
        grouped = self.counted(x)[reach.rows]
        for component, slot, rows in reach.pairs():
            out[slot, rows] += self.components[component].log_prob(grouped[rows]).sum(axis=1)

    def unsupported(self, x: Floats) -> dict[int, float]:
        outside = self._outside(self._heeded(x))
        return {
            int(self.columns[j]): float(x[outside[:, j].argmax(), j])
            for j in np.flatnonzero(outside.any(axis=0))
        }

    def distance(self, other: Self) -> float:
        changes = []
        for name, own in self.distribution.params.items():
            theirs = other.distribution.params[name]
            # A location's size says nothing of its scale, and may pass through zero.
            size = np.fmax(abs(own) + abs(theirs), (self.stderr or {}).get(name, 0.0))
            with np.errstate(invalid="ignore"):
                changes.append(ratio(abs(own - theirs), size))
        return float(np.nan_to_num(changes).max())
