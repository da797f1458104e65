"""The distribution of one cell: weighted values, or a mixture that is rounded and reflected."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import scipy

from genlearn.core.arrays import Floats
from genlearn.distributions import Domain, Univariate
from genlearn.distributions.quadrature import invert
from genlearn.model.questions.estimate import Estimate
from genlearn.table.survey import Limit


class Law(ABC):
    """Of the values that a cell has when it is not missing. An exact one has infinite `n_draws`."""

    n_draws: float = math.inf

    @abstractmethod
    def mean(self) -> Estimate: ...

    @abstractmethod
    def cdf(self, x: Floats) -> Floats: ...

    @abstractmethod
    def prob(self, x: Floats) -> Floats:
        """The probability of exactly `x`."""

    @abstractmethod
    def quantile(self, levels: Floats) -> Floats:
        """The least value at which the cdf reaches each level."""


@dataclass(frozen=True, eq=False)
class Atoms(Law):
    """Ascending `values` with `shares` above zero."""

    values: Floats
    shares: Floats
    n_draws: float = math.inf

    @classmethod
    def of_draws(cls, draws: Floats) -> Self:
        values, counts = np.unique(draws, return_counts=True)
        return cls(values, counts / len(draws), len(draws))

    @classmethod
    def of_masses(cls, values: Floats, masses: Floats) -> Self:
        return cls(values[masses > 0], masses[masses > 0] / masses.sum())

    @cached_property
    def _cumulative(self) -> Floats:
        totals = np.concatenate([[0.0], np.cumsum(self.shares)])
        return np.asarray(totals / totals[-1])

    def mean(self) -> Estimate:
        mean = float(self.shares @ self.values)
        return Estimate(mean, math.sqrt(self.shares @ (self.values - mean) ** 2 / self.n_draws))

    def cdf(self, x: Floats) -> Floats:
        return self._cumulative[np.searchsorted(self.values, x, side="right")]

    def prob(self, x: Floats) -> Floats:
        places = np.searchsorted(self.values, x).clip(max=len(self.values) - 1)
        return np.where(self.values[places] == x, self.shares[places], 0.0)

    def quantile(self, levels: Floats) -> Floats:
        # A sum of shares may fall short of a level that it equals.
        return self.values[np.searchsorted(self._cumulative[1:], levels - 1e-12)]


# The extremes of 64-bit integers are limits that no draw meets.
UNBOUNDED = 1e18


def reflections(limit: Limit, low: float, high: float) -> list[tuple[float, float]]:
    """The maps `offset + sign * x` from values to those that `Limit.apply` reflects onto them.

    Between two bounds there is no end of them, so these only cover `low` to `high`.
    """
    bounds = [edge for edge in limit.edges if abs(edge) < UNBOUNDED]
    if len(bounds) < 2:
        return [(0.0, 1.0), *((2 * edge, -1.0) for edge in bounds)]
    start, width = bounds[0], bounds[1] - bounds[0]
    first, last = min(math.floor((low - start) / width), 0), max((high - start) // width, 0)
    return [
        (2 * start + (turn + 1) * width, -1.0) if turn % 2 else (turn * width, 1.0)
        for turn in range(first, int(last) + 1)
    ]


# Beyond this share, a tail adds nothing to a mean that exists.
_TAIL = 1e-14
_MOST_ATOMS = 20_000


@dataclass(frozen=True, eq=False)
class Reflected(Law):
    """A mixture's values as they are drawn: cut to `ends`, reflected into `limit`, and rounded.

    Each of `members` has an array of weights, and a distribution with as many parameter values.
    """

    members: Sequence[tuple[Floats, Univariate]]
    ends: tuple[float, float]
    limit: Limit
    maps: Sequence[tuple[float, float]]

    @np.errstate(all="ignore")
    def mass(self, low: Floats | float, high: Floats | float) -> Floats:
        """That of the unreflected mixture between two points, which is exact in both tails."""
        start, stop = (np.clip(end, *self.ends)[..., None] for end in (low, high))
        total = np.zeros(np.broadcast_shapes(np.shape(low), np.shape(high)))
        for weights, member in self.members:
            below = member.cdf(start)
            from_above = np.exp(member.log_survival(start)) - np.exp(member.log_survival(stop))
            total += np.where(below > 0.5, from_above, member.cdf(stop) - below) @ weights
        return total

    @cached_property
    def total(self) -> float:
        return float(self.mass(*self.ends))

    def _unrounded_cdf(self, x: Floats) -> Floats:
        start, stop = self.limit.edges
        x = np.clip(x, start, stop)
        images = ((offset + sign * start, offset + sign * x) for offset, sign in self.maps)
        masses = (self.mass(np.minimum(*image), np.maximum(*image)) for image in images)
        return np.asarray(np.clip(sum(masses) / self.total, 0, 1))

    def _steps(self, x: Floats) -> Floats:
        return np.asarray(np.round(x / self.limit.unit, 6))

    def cdf(self, x: Floats) -> Floats:
        unit = self.limit.unit
        return self._unrounded_cdf((np.floor(self._steps(x)) + 0.5) * unit if unit else x)

    def prob(self, x: Floats) -> Floats:
        if not (unit := self.limit.unit):
            return np.zeros(x.shape)
        return np.where(self._steps(x) == np.rint(x / unit), self.cdf(x) - self.cdf(x - unit), 0)

    def _unrounded_quantile(self, levels: Floats) -> Floats:
        anywhere = Domain("a number", -np.inf, np.inf)
        return invert(self._unrounded_cdf, levels.clip(1e-300, 1 - _TAIL), anywhere)

    def quantile(self, levels: Floats) -> Floats:
        limit, x = self.limit, self._unrounded_quantile(levels)
        if limit.step:
            x = np.rint(x / limit.unit) * limit.step / limit.scale + 0.0
        x = np.select([levels == 0, levels == 1], self._extremes, np.clip(x, limit.low, limit.high))
        return np.asarray(x)

    @property
    def _extremes(self) -> list[float]:
        ends = self.limit.low, self.limit.high
        return [end if abs(end) < UNBOUNDED else math.copysign(math.inf, end) for end in ends]

    @np.errstate(all="ignore")
    def mean(self) -> Estimate:
        limit = self.limit
        plain = sum(np.sum(weights * member.mean) for weights, member in self.members)
        is_open = max(map(abs, limit.edges)) >= UNBOUNDED
        if is_open and not np.isfinite(plain):
            return Estimate(plain)
        tails = np.geomspace(_TAIL, 0.1, 14)
        knots = self._unrounded_quantile(np.concatenate([tails, [0.3, 0.5, 0.7], 1 - tails[::-1]]))
        if limit.step and knots[-1] - knots[0] < _MOST_ATOMS * limit.unit:
            first, last = np.rint(knots[[0, -1]] / limit.unit)
            values = np.arange(first - 1, last + 1) * limit.unit
            return Atoms.of_masses(values[1:], np.diff(self.cdf(values))).mean()
        # Rounding to so many values does not move a mean.
        beyond = self.mass(-np.inf, limit.edges[0]) + self.mass(limit.edges[1], np.inf)
        if not limit.step and self.ends == (-np.inf, np.inf) and beyond < _TAIL:
            return Estimate(plain)
        median, tolerance = knots[len(knots) // 2], 1e-10 * (knots[-14] - knots[13])

        def excess(x: float) -> float:
            return float((x > median) - self._unrounded_cdf(np.asarray(x)))

        areas = (
            scipy.integrate.quad(excess, low, high, epsabs=tolerance, limit=20, full_output=1)[0]
            for low, high in pairwise(knots)
        )
        return Estimate(median + sum(areas))
