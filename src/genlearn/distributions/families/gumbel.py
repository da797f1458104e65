"""The largest of many values with light tails, such as a year's highest flood."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, REAL, Derivatives, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Gumbel(Univariate):
    """The cdf ``exp(-exp(-(x - location) / scale))``.

    Examples
    --------
    >>> print(Gumbel(location=0, scale=1).quantile(0.99).round(2))
    4.6
    """

    name = "gumbel"
    support = REAL

    location: Floats = parameter(REAL)
    scale: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return self.location + np.euler_gamma * self.scale

    @property
    def variance(self) -> Floats:
        return (np.pi * self.scale) ** 2 / 6

    def _log_prob(self, x: Floats) -> Floats:
        z = (x - self.location) / self.scale
        return -z - np.exp(-z) - np.log(self.scale)

    def _cdf(self, x: Floats) -> Floats:
        return np.exp(-np.exp((self.location - x) / self.scale))

    def _log_survival(self, x: Floats) -> Floats:
        z = (x - self.location) / self.scale
        return np.where(z > 40, -z, np.log(-np.expm1(-np.exp(-z))))

    def _quantile(self, p: Floats) -> Floats:
        return self.location - self.scale * np.log(-np.log(p))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.gumbel(self.location, self.scale, size)

    def _information(self) -> list[list[Any]]:
        c, unit = 1 - np.euler_gamma, self.scale**-2
        return [[unit, -c * unit], [-c * unit, (c**2 + np.pi**2 / 6) * unit]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.gumbel_r(self.location, self.scale)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        scale = np.sqrt(6 * variance) / np.pi
        return cls(location=mean - np.euler_gamma * scale, scale=scale)

    def _derivatives(self, x: Floats) -> Derivatives:
        scale = self.scale
        z = (x - self.location) / scale
        bend = np.exp(-z)
        pull = 1 - bend
        mixed = pull + z * bend
        return [pull / scale, z * pull - 1], [[-bend / scale**2], [-mixed / scale, -z * mixed]]
