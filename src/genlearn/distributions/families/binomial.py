"""Successes in a known number of independent trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import (
    COUNTS,
    POSITIVE_COUNTS,
    PROBABILITY,
    Derivatives,
    Domain,
    Univariate,
    parameter,
)
from genlearn.distributions.families.special import log_poisson, special


@dataclass(frozen=True, kw_only=True, eq=False)
class Binomial(Univariate):
    """The mass ``C(trials, x) * p**x * (1 - p)**(trials - x)``. `trials` is never estimated.

    Examples
    --------
    >>> print(Binomial(trials=10, p=0.5).quantile(0.5))
    5.0
    """

    name = "binomial"
    support = COUNTS

    trials: Floats = parameter(POSITIVE_COUNTS, known=True)
    p: Floats = parameter(PROBABILITY)

    @property
    def mean(self) -> Floats:
        return self.trials * self.p

    @property
    def variance(self) -> Floats:
        return self.mean * (1 - self.p)

    def _log_prob(self, x: Floats) -> Floats:
        # Two Poisson counts, given their sum.
        n = self.trials
        both = log_poisson(x, n * self.p) + log_poisson(n - x, n * (1 - self.p))
        return np.where(x <= n, both - log_poisson(n, n), -np.inf)

    def _cdf(self, x: Floats) -> Floats:
        return special.betaincc(x + 1, self.trials - x, self.p)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(special.betainc(x + 1, self.trials - x, self.p))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.binomial(self.trials.astype(np.int64), self.p, size)

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, self.trials

    def _information(self) -> list[list[Any]]:
        return [[self.trials / (self.p * (1 - self.p))]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.binom(self.trials.astype(np.int64), self.p)

    @classmethod
    def _support_given(cls, fixed: Mapping[str, Any]) -> Domain:
        most = float(np.max(fixed["trials"]))
        return Domain(f"whole numbers from 0 to {most:g}", 0, most, True, True, True)

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (x,)

    @classmethod
    def _from_means(cls, mean: Floats, *, trials: Floats) -> Self:
        return cls(trials=trials, p=mean / trials)

    def _derivatives(self, x: Floats) -> Derivatives:
        return [x - self.mean], [[-self.variance]]
