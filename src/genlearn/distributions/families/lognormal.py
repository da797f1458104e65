"""The product of many small, independent effects."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, REAL, Derivatives, Univariate, parameter
from genlearn.distributions.base import unchecked
from genlearn.distributions.families.normal import Normal


@dataclass(frozen=True, kw_only=True, eq=False)
class LogNormal(Univariate):
    """A positive value whose logarithm is normal, with ``log_mean`` and ``log_variance``.

    Examples
    --------
    >>> print(LogNormal(log_mean=0, log_variance=2).quantile(0.5))
    1.0
    """

    name = "lognormal"
    support = POSITIVE

    log_mean: Floats = parameter(REAL)
    log_variance: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return np.exp(self.log_mean + self.log_variance / 2)

    @property
    def variance(self) -> Floats:
        return np.expm1(self.log_variance) * self.mean**2

    @property
    def _of_log(self) -> Normal:
        return unchecked(Normal)(mean=self.log_mean, variance=self.log_variance)

    def _log_prob(self, x: Floats) -> Floats:
        logs = np.log(x)
        return self._of_log._log_prob(logs) - logs

    def _cdf(self, x: Floats) -> Floats:
        return self._of_log._cdf(np.log(x))

    def _log_survival(self, x: Floats) -> Floats:
        return self._of_log._log_survival(np.log(x))

    def _quantile(self, p: Floats) -> Floats:
        return np.exp(self._of_log._quantile(p))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return np.exp(self._of_log._sample(size, rng))

    def _information(self) -> list[list[Any]]:
        return self._of_log._information()

    def _to_scipy(self, stats: Any) -> Any:
        return stats.lognorm(np.sqrt(self.log_variance), scale=np.exp(self.log_mean))

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (np.log(x),)

    @classmethod
    def _from_moments(cls, moments: tuple[Floats, Floats]) -> Self:
        mean, variance = moments
        return cls(log_mean=mean, log_variance=variance)

    def _derivatives(self, x: Floats) -> Derivatives:
        return self._of_log._derivatives(np.log(x))

    def _survival_derivatives(self, x: Floats) -> Derivatives:
        return self._of_log._survival_derivatives(np.log(x))
