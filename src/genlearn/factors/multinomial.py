"""Columns of counts that share one total, such as the words of a text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, require_shape, safe_log
from genlearn.core.reach import Reach
from genlearn.factors.base import Factor


def log_factorial(x: Floats) -> Floats:
    from scipy.special import gammaln

    return np.asarray(gammaln(x + 1.0))


@dataclass(frozen=True, eq=False)
class Proportions(Factor):
    """Given a row's total, its counts are multinomial with `probabilities` (k, d).

    The total itself is not modelled. Where cells are empty, the others are multinomial given
    their own total. A column that no component allows counts as empty, as does a negative cell.
    """

    probabilities: Floats

    def __post_init__(self) -> None:
        require_shape("probabilities", self.probabilities, self.k, len(self.columns))

    @property
    def k(self) -> int:
        return len(self.probabilities)

    @property
    def n_parameters(self) -> int:
        return self.k * max(int(self.allowed.sum()) - 1, 0)

    @cached_property
    def allowed(self) -> Bools:
        return np.asarray(self.probabilities.any(axis=0))

    @cached_property
    def _logs(self) -> Floats:
        return np.asarray(np.log(np.where(self.probabilities > 0, self.probabilities, 1.0)))

    def add_log_prob(self, x: Floats, reach: Reach, out: Floats, relative: bool = False) -> None:
        observed = x >= 0
        counts = np.where(observed & self.allowed, x, 0.0)
        # Unlike a matrix product, this gives a row the same bits whatever rows come with it.
        scores = np.einsum("kd,nd->kn", self._logs, counts)
        totals, holed = counts.sum(axis=1), ~observed.all(axis=1)
        if holed.any():
            seen = np.einsum("kd,nd->kn", self.probabilities, observed[holed])
            scores[:, holed] -= totals[holed] * safe_log(np.where(seen > 0, seen, 1.0))
        if not self.probabilities.all():
            scores[(self.probabilities == 0) @ counts.T > 0] = -np.inf
        if not relative:
            scores += log_factorial(totals) - log_factorial(counts).sum(axis=1)
        for component, slot, rows in reach.pairs():
            out[slot, rows] += scores[component, reach.rows[rows]]

    def unsupported(self, x: Floats) -> dict[int, float]:
        outside = (x < 0) | ((x > 0) & ~self.allowed)
        return {
            int(self.columns[j]): float(x[outside[:, j].argmax(), j])
            for j in np.flatnonzero(outside.any(axis=0))
        }

    def distance(self, other: Self) -> float:
        return float(abs(self.probabilities - other.probabilities).max())
