"""Counts of events that arrive independently at a constant rate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import COUNTS, NONNEGATIVE, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import log_poisson, special


@dataclass(frozen=True, kw_only=True, eq=False)
class Poisson(Univariate):
    """The mass ``rate**x * exp(-rate) / x!`` on 0, 1, 2, ...

    Examples
    --------
    >>> print(Poisson(rate=3).log_prob(0))
    -3.0
    """

    name = "poisson"
    support = COUNTS

    rate: Floats = parameter(NONNEGATIVE)

    @property
    def mean(self) -> Floats:
        return self.rate

    @property
    def variance(self) -> Floats:
        return self.rate

    def _log_prob(self, x: Floats) -> Floats:
        return log_poisson(x, self.rate)

    def _cdf(self, x: Floats) -> Floats:
        return special.gammaincc(x + 1, self.rate)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(special.gammainc(x + 1, self.rate))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.poisson(self.rate, size)

    def _information(self) -> list[list[Any]]:
        return [[1 / self.rate]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.poisson(self.rate)

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (x,)

    @classmethod
    def _from_means(cls, mean: Floats) -> Self:
        return cls(rate=mean)

    def _derivatives(self, x: Floats) -> Derivatives:
        return [x - self.rate], [[-self.rate]]
