"""The number of trials up to and including the first success."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE_COUNTS, Derivatives, Domain, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Geometric(Univariate):
    """The mass ``p * (1 - p)**(x - 1)`` on 1, 2, 3, ...

    Examples
    --------
    >>> print(Geometric(p=0.25).mean)
    4.0
    """

    name = "geometric"
    support = POSITIVE_COUNTS

    p: Floats = parameter(Domain("above 0 and at most 1", low=0, high=1, has_high=True))

    @property
    def mean(self) -> Floats:
        return 1 / self.p

    @property
    def variance(self) -> Floats:
        return (1 - self.p) / self.p**2

    def _log_prob(self, x: Floats) -> Floats:
        return np.log(self.p) + np.where(x == 1, 0.0, self._log_survival(x - 1))

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(self._log_survival(x))

    def _log_survival(self, x: Floats) -> Floats:
        return x * np.log1p(-self.p)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return np.floor(rng.standard_exponential(size) / -np.log1p(-self.p)) + 1

    def _information(self) -> list[list[Any]]:
        return [[1 / (self.p**2 * (1 - self.p))]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.geom(self.p)

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (x,)

    @classmethod
    def _from_means(cls, mean: Floats) -> Self:
        return cls(p=1 / mean)

    def _derivatives(self, x: Floats) -> Derivatives:
        return [1 - self.p * x], [[-x * self.p * (1 - self.p)]]
