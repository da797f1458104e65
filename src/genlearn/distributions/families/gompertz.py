"""Lifetimes whose hazard grows by a constant factor a year, as that of adults does."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats, average
from genlearn.distributions import NONNEGATIVE, POSITIVE, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import special


@dataclass(frozen=True, kw_only=True, eq=False)
class Gompertz(Univariate):
    """The hazard ``rate * exp(shape * x)`` on ``x >= 0``.

    A shape of 0 is the exponential, which is the estimate where the hazard does not rise.

    Examples
    --------
    >>> print(Gompertz(shape=0.1, rate=2e-5).quantile(0.5).round(1))
    81.5
    """

    name = "gompertz"
    support = NONNEGATIVE

    shape: Floats = parameter(NONNEGATIVE)
    rate: Floats = parameter(POSITIVE)

    @property
    @np.errstate(all="ignore")
    def mean(self) -> Floats:
        u = self.shape / self.rate
        series = np.polyval([-120, 24, -6, 2, -1, 1], u)
        return np.where(u < 2e-3, series, np.exp(1 / u) * special.exp1(1 / u) / u)[()] / self.rate

    def _log_prob(self, x: Floats) -> Floats:
        return np.log(self.rate) + self.shape * x + self._log_survival(x)

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(self._log_survival(x))

    def _log_survival(self, x: Floats) -> Floats:
        return -self.rate * x * special.exprel(self.shape * x)

    def _quantile(self, p: Floats) -> Floats:
        constant = -np.log1p(-p) / self.rate
        return np.where(self.shape == 0, constant, np.log1p(self.shape * constant) / self.shape)

    def _information(self) -> list[list[Any]]:
        # The gradient of the log hazard is (x, 1 / rate), and the information is its mean square.
        mean, rate = self.mean, self.rate
        return [[self.variance + mean**2, mean / rate], [mean / rate, 1 / rate**2]]

    def _to_scipy(self, stats: Any) -> Any:
        if np.all(self.shape == 0):
            return stats.expon(scale=1 / self.rate)
        return stats.gompertz(self.rate / self.shape, scale=1 / self.shape)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        # Far from 0 it is a mirrored Gumbel, and with the spread of an exponential it is one.
        shape = np.pi / np.sqrt(6 * variance) * np.maximum(1 - variance / mean**2, 0.05)
        return cls(shape=shape, rate=0.6 / (mean * special.exprel(shape * mean)))

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self:
        rough = super()._start(x, weights)
        assert rough is not None
        return rough._with(rate=1 / average(x * special.exprel(rough.shape * x), weights))

    def _derivatives(self, x: Floats) -> Derivatives:
        growth, log_survival = self.shape * x, self._log_survival(x)
        exposure = self.rate * x * np.exp(growth)
        gained = exposure + log_survival
        return [growth - gained, 1 + log_survival], [
            [growth * (1 - exposure) + gained],
            [-gained, log_survival],
        ]
