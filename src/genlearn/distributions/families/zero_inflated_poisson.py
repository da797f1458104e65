"""Poisson counts with extra zeros."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import COUNTS, POSITIVE, Derivatives, Domain, Univariate, parameter
from genlearn.distributions.families.special import log_poisson, special

SHARE = Domain("0 or above, and below 1", low=0, high=1, has_low=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class ZeroInflatedPoisson(Univariate):
    """The value 0 with probability ``zero``, and otherwise a Poisson count.

    Examples
    --------
    >>> print(ZeroInflatedPoisson(zero=0.25, rate=4).mean)
    3.0
    """

    name = "zero_inflated_poisson"
    support = COUNTS

    zero: Floats = parameter(SHARE)
    rate: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return (1 - self.zero) * self.rate

    @property
    def variance(self) -> Floats:
        return self.mean * (1 + self.zero * self.rate)

    def _log_prob(self, x: Floats) -> Floats:
        counted = np.log1p(-self.zero) + log_poisson(x, self.rate)
        return np.where(x == 0, np.logaddexp(np.log(self.zero), counted), counted)

    def _cdf(self, x: Floats) -> Floats:
        return self.zero + (1 - self.zero) * special.gammaincc(x + 1, self.rate)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log1p(-self.zero) + np.log(special.gammainc(x + 1, self.rate))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.poisson(self.rate, size) * (rng.random(size) >= self.zero)

    def _information(self) -> list[list[Any]]:
        none, some, kept = np.exp(-self.rate), -np.expm1(-self.rate), 1 - self.zero
        zeros = self.zero + kept * none
        return [
            [some**2 / zeros + some / kept, -none / zeros],
            [-none / zeros, kept * (1 / self.rate - self.zero * none / zeros)],
        ]

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        rate = np.maximum(mean + variance / mean - 1, mean / 0.95)
        return cls(zero=1 - mean / rate, rate=rate)

    def _derivatives(self, x: Floats) -> Derivatives:
        # The chance that a value is one of the extra zeros.
        odds = special.logit(self.zero) + self.rate
        extra = np.where(x == 0, special.expit(odds), 0.0)
        doubt = extra * (1 - extra)
        return [extra - self.zero, (1 - extra) * (x - self.rate)], [
            [doubt - self.zero * (1 - self.zero)],
            [doubt * self.rate, (doubt * self.rate - (1 - extra)) * self.rate],
        ]
