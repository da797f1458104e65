"""Waiting times between events that arrive at a constant rate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import NONNEGATIVE, POSITIVE, Derivatives, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Exponential(Univariate):
    """The density ``rate * exp(-rate * x)`` on ``x >= 0``.

    From ``n`` values, maximum likelihood overestimates the rate by the factor ``n / (n - 1)``
    on average.

    Examples
    --------
    >>> print(Exponential(rate=0.25).mean)
    4.0
    """

    name = "exponential"
    support = NONNEGATIVE

    rate: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return 1 / self.rate

    @property
    def variance(self) -> Floats:
        return 1 / self.rate**2

    def _log_prob(self, x: Floats) -> Floats:
        return np.log(self.rate) - self.rate * x

    def _cdf(self, x: Floats) -> Floats:
        # 1 - exp(-t) rounds to zero for tiny t.
        return -np.expm1(-self.rate * x)

    def _log_survival(self, x: Floats) -> Floats:
        return -self.rate * x

    def _quantile(self, p: Floats) -> Floats:
        return -np.log1p(-p) / self.rate

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.standard_exponential(size) / self.rate

    def _information(self) -> list[list[Any]]:
        # The score is 1 / rate - x, so its variance is that of x.
        return [[self.variance]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.expon(scale=1 / self.rate)

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (x,)

    @classmethod
    def _from_means(cls, mean: Floats) -> Self:
        return cls(rate=1 / mean)

    def _derivatives(self, x: Floats) -> Derivatives:
        return [1 - self.rate * x], [[-self.rate * x]]

    def _survival_derivatives(self, x: Floats) -> Derivatives:
        return [-self.rate * x], [[-self.rate * x]]
