"""Sums of exponential waiting times, and positive amounts that are skewed."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, extremes
from genlearn.distributions import POSITIVE, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import LOG_2PI, log_gap, special, stirling, trigamma


@dataclass(frozen=True, kw_only=True, eq=False)
class Gamma(Univariate):
    """The density ``rate**shape * x**(shape - 1) * exp(-rate * x) / Gamma(shape)`` on ``x > 0``.

    Examples
    --------
    >>> print(Gamma(shape=2, rate=0.5).variance)
    8.0
    """

    name = "gamma"
    support = POSITIVE
    # The shape at a constant mean, and the rate: their estimates are uncorrelated.
    _directions = ((1, 1), (0, 1))

    shape: Floats = parameter(POSITIVE)
    rate: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return self.shape / self.rate

    @property
    def variance(self) -> Floats:
        return self.shape / self.rate**2

    def _log_prob(self, x: Floats) -> Floats:
        peak = (np.log(self.shape) - LOG_2PI) / 2 - stirling(self.shape)
        return peak + self.shape * log_gap(x, self.mean) - np.log(x)

    def _cdf(self, x: Floats) -> Floats:
        return special.gammainc(self.shape, self.rate * x)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(special.gammaincc(self.shape, self.rate * x))

    def _quantile(self, p: Floats) -> Floats:
        return special.gammaincinv(self.shape, p) / self.rate

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.standard_gamma(self.shape, size) / self.rate

    def _information(self) -> list[list[Any]]:
        return [[trigamma(self.shape), -1 / self.rate], [-1 / self.rate, self.variance]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.gamma(self.shape, scale=1 / self.rate)

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self | None:
        if fixed:
            return None
        # The shape solves log(shape) - digamma(shape) = log(mean) - mean(log x). Both sides are
        # nearly linear in 1 / shape, so four Newton steps from Thom's estimate reach rounding.
        mean = average(x, weights)
        gap = -average(log_gap(x, mean), weights)
        shape = (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap)
        for _ in range(4):
            shape /= 1 + (shape * gap - 0.5 + stirling(shape, 1)) / (0.5 + stirling(shape, 2))
        least, greatest = extremes(x, weights)
        shape = np.where(least < greatest, shape, np.inf)
        return cls(shape=shape, rate=shape / mean)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(shape=mean**2 / variance, rate=mean / variance)

    def _derivatives(self, x: Floats) -> Derivatives:
        shape = self.shape
        by_shape = shape * log_gap(x, self.mean) - stirling(shape, 1)
        by_rate = self.rate * (self.mean - x)
        return [by_shape + 0.5, by_rate], [
            [by_shape - stirling(shape, 2)],
            [by_rate, -self.rate * x],
        ]
