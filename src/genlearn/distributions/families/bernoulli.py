"""One trial that succeeds or fails."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.distributions import BINARY, PROBABILITY, Derivatives, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Bernoulli(Univariate):
    """The value 1 with probability ``p``, and otherwise 0.

    Examples
    --------
    >>> print(Bernoulli(p=0.25).cdf(0))
    0.75
    """

    name = "bernoulli"
    support = BINARY

    p: Floats = parameter(PROBABILITY)

    @property
    def mean(self) -> Floats:
        return self.p

    @property
    def variance(self) -> Floats:
        return self.p * (1 - self.p)

    def _log_prob(self, x: Floats) -> Floats:
        return np.where(x == 1, np.log(self.p), np.log1p(-self.p))

    def _cdf(self, x: Floats) -> Floats:
        return 1 - self.p

    def _quantile(self, p: Floats) -> Floats:
        return np.where(p > 1 - self.p, 1.0, 0.0)

    def _information(self) -> list[list[Any]]:
        return [[1 / self.variance]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.bernoulli(self.p)

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (x,)

    @classmethod
    def _from_means(cls, mean: Floats) -> Self:
        return cls(p=mean)

    def _derivatives(self, x: Floats) -> Derivatives:
        return [x - self.p], [[-self.variance]]
