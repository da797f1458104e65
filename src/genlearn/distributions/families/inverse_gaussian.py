"""The time that a random walk with drift takes to reach a barrier, as wear does to a failure."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, extremes
from genlearn.distributions import POSITIVE, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import LOG_2PI, special


@dataclass(frozen=True, kw_only=True, eq=False)
class InverseGaussian(Univariate):
    """The density ``sqrt(shape / (2 pi x**3)) * exp(-shape * (x / mean - 1)**2 / (2 x))``.

    Examples
    --------
    >>> print(InverseGaussian(mean=2, shape=4).variance)
    2.0
    """

    name = "inverse_gaussian"
    support = POSITIVE

    mean: Floats = parameter(POSITIVE)
    shape: Floats = parameter(POSITIVE)

    @property
    def variance(self) -> Floats:
        return self.mean**3 / self.shape

    def _standardized(self, x: Floats) -> Floats:
        return np.sqrt(self.shape / x) * (x - self.mean) / self.mean

    def _log_prob(self, x: Floats) -> Floats:
        peak = np.log(self.shape) - 3 * np.log(x) - LOG_2PI
        return np.asarray((peak - self._standardized(x) ** 2) / 2)

    def _tail(self, x: Floats) -> tuple[Floats, Floats]:
        """The standardised value, and the log probability on its side of the mean.

        The usual form multiplies `exp(2 * shape / mean)` by a normal tail, and overflows.
        """
        z = self._standardized(x)
        mirrored = special.erfcx(np.sqrt(self.shape / (2 * x)) * (x / self.mean + 1))
        both = special.erfcx(abs(z) / np.sqrt(2)) + np.where(z > 0, -mirrored, mirrored)
        return z, np.log(np.maximum(both, 0) / 2) - z**2 / 2

    def _cdf(self, x: Floats) -> Floats:
        z, tail = self._tail(x)
        return np.where(z > 0, -np.expm1(tail), np.exp(tail))

    def _log_survival(self, x: Floats) -> Floats:
        z, tail = self._tail(x)
        return np.where(z > 0, tail, np.log1p(-np.exp(tail)))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.wald(self.mean, self.shape, size)

    def _information(self) -> list[list[Any]]:
        return [[1 / self.variance, 0], [0, 0.5 / self.shape**2]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.invgauss(self.mean / self.shape, scale=self.shape)

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self | None:
        if fixed:
            return None
        mean, (least, greatest) = average(x, weights), extremes(x, weights)
        spread = average(((x - mean) / mean) ** 2 / x, weights)
        return cls(mean=mean, shape=np.where(least < greatest, 1 / spread, np.inf))

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(mean=mean, shape=mean**3 / variance)

    def _derivatives(self, x: Floats) -> Derivatives:
        half_square = self._standardized(x) ** 2 / 2
        pull = self.shape * (x - self.mean) / self.mean**2
        return [pull, 0.5 - half_square], [
            [-2 * pull - self.shape / self.mean],
            [pull, -half_square],
        ]
