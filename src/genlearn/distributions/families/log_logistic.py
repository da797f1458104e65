"""Lifetimes and incomes whose odds are a power of their size."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import special


@dataclass(frozen=True, kw_only=True, eq=False)
class LogLogistic(Univariate):
    """The cdf ``1 / (1 + (x / scale)**-shape)`` on ``x > 0``. The scale is the median.

    Examples
    --------
    >>> print(LogLogistic(shape=3, scale=20).cdf(20))
    0.5
    """

    name = "log_logistic"
    support = POSITIVE

    shape: Floats = parameter(POSITIVE)
    scale: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return np.where(self.shape > 1, self.scale / np.sinc(1 / self.shape), np.inf)[()]

    @property
    def variance(self) -> Floats:
        angle = np.pi / self.shape
        excess = np.where(angle < 1e-3, angle**2 / 3 + angle**4 / 7.5, np.tan(angle) / angle - 1)
        return np.where(self.shape > 2, self.mean**2 * excess, np.inf)[()]

    def _log_odds(self, x: Floats) -> Floats:
        return self.shape * np.log(x / self.scale)

    def _log_prob(self, x: Floats) -> Floats:
        t = abs(self._log_odds(x))
        return np.asarray(np.log(self.shape) - np.log(x) - t - 2 * np.log1p(np.exp(-t)))

    def _cdf(self, x: Floats) -> Floats:
        return special.expit(self._log_odds(x))

    def _log_survival(self, x: Floats) -> Floats:
        return special.log_expit(-self._log_odds(x))

    def _quantile(self, p: Floats) -> Floats:
        return self.scale * (p / (1 - p)) ** (1 / self.shape)

    def _information(self) -> list[list[Any]]:
        return [[(3 + np.pi**2) / (9 * self.shape**2), 0], [0, (self.shape / self.scale) ** 2 / 3]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.fisk(self.shape, scale=self.scale)

    @staticmethod
    def _transform(x: Floats) -> Floats:
        return np.log(x)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(shape=np.pi / np.sqrt(3 * variance), scale=np.exp(mean))

    def _derivatives(self, x: Floats) -> Derivatives:
        shape, t = self.shape, self._log_odds(x)
        pull = np.tanh(t / 2)
        bend = (1 - pull * pull) / 2
        mixed = pull + t * bend
        return [1 - t * pull, shape * pull], [[-t * mixed], [shape * mixed, -(shape**2) * bend]]

    def _survival_derivatives(self, x: Floats) -> Derivatives:
        shape, t = self.shape, self._log_odds(x)
        pull = special.expit(t)
        bend = pull * (1 - pull)
        mixed = pull + t * bend
        return [-t * pull, shape * pull], [[-t * mixed], [shape * mixed, -(shape**2) * bend]]
