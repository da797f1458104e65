"""Values that are equally likely anywhere between two ends."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, extremes
from genlearn.distributions import REAL, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Uniform(Univariate):
    """The density ``1 / (high - low)`` from ``low`` to ``high``.

    The estimates are the least and the greatest value. Their errors shrink like ``1 / n``, and
    are never normal.

    Examples
    --------
    >>> print(Uniform(low=2, high=6).cdf(3))
    0.25
    """

    name = "uniform"
    support = REAL
    smooth = False
    regular = False

    low: Floats = parameter(REAL)
    high: Floats = parameter(REAL)

    def _check(self) -> None:
        if np.any(self.low >= self.high):
            raise ValueError(f"uniform: low must be below high, not {self.low} and {self.high}.")

    @property
    def mean(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Floats:
        return (self.high - self.low) ** 2 / 12

    def _log_prob(self, x: Floats) -> Floats:
        return np.where((self.low <= x) & (x <= self.high), -np.log(self.high - self.low), -np.inf)

    def _cdf(self, x: Floats) -> Floats:
        return (x - self.low) / (self.high - self.low)

    def _quantile(self, p: Floats) -> Floats:
        return self.low + p * (self.high - self.low)

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        return self.low, self.high

    def _to_scipy(self, stats: Any) -> Any:
        return stats.uniform(self.low, self.high - self.low)

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self | None:
        least, greatest = extremes(x, weights)
        return cls(low=fixed.get("low", least), high=fixed.get("high", greatest))

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(low=mean - np.sqrt(3 * variance), high=mean + np.sqrt(3 * variance))
