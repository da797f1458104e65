"""Lifetimes whose hazard is a power of age."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import special


@dataclass(frozen=True, kw_only=True, eq=False)
class Weibull(Univariate):
    """The survival function ``exp(-(x / scale)**shape)`` on ``x > 0``.

    The hazard falls with age if the shape is below 1, and rises if it is above.

    Examples
    --------
    >>> print(Weibull(shape=2, scale=100).log_survival(300).round(6))
    -9.0
    """

    name = "weibull"
    support = POSITIVE

    shape: Floats = parameter(POSITIVE)
    scale: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return self.scale * special.gamma(1 + 1 / self.shape)

    @property
    def variance(self) -> Floats:
        u, log_gamma = 1 / self.shape, special.gammaln
        # The difference of log-gammas cancels at large shapes, where its series takes over.
        series = sum((-u) ** k * (2**k - 2) * special.zeta(k) / k for k in range(2, 7))
        excess = np.where(u < 1e-3, series, log_gamma(1 + 2 * u) - 2 * log_gamma(1 + u))
        return np.asarray(self.mean**2 * np.expm1(excess))[()]

    def _log_prob(self, x: Floats) -> Floats:
        logs = np.log(x / self.scale)
        return np.log(self.shape / self.scale) + (self.shape - 1) * logs - np.exp(self.shape * logs)

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(self._log_survival(x))

    def _log_survival(self, x: Floats) -> Floats:
        return -((x / self.scale) ** self.shape)

    def _quantile(self, p: Floats) -> Floats:
        return self.scale * (-np.log1p(-p)) ** (1 / self.shape)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return self.scale * rng.weibull(self.shape, size)

    def _information(self) -> list[list[Any]]:
        c = 1 - np.euler_gamma
        return [
            [(c**2 + np.pi**2 / 6) / self.shape**2, -c / self.scale],
            [-c / self.scale, (self.shape / self.scale) ** 2],
        ]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.weibull_min(self.shape, scale=self.scale)

    @staticmethod
    def _transform(x: Floats) -> Floats:
        return np.log(x)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        shape = np.pi / np.sqrt(6 * variance)
        return cls(shape=shape, scale=np.exp(mean + np.euler_gamma / shape))

    def _derivatives(self, x: Floats) -> Derivatives:
        shape = self.shape
        t = shape * np.log(x / self.scale)
        hazard = np.exp(t)
        excess = hazard - 1
        mixed = excess + t * hazard
        return [1 - t * excess, shape * excess], [
            [-t * mixed],
            [shape * mixed, -(shape**2) * hazard],
        ]

    def _survival_derivatives(self, x: Floats) -> Derivatives:
        shape = self.shape
        t = shape * np.log(x / self.scale)
        hazard = np.exp(t)
        mixed = hazard * (1 + t)
        return [-t * hazard, shape * hazard], [[-t * mixed], [shape * mixed, -(shape**2) * hazard]]
