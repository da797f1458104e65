"""Errors whose size is exponential, in either direction."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, quantiles
from genlearn.distributions import POSITIVE, REAL, Derivatives, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Laplace(Univariate):
    """The density ``exp(-abs(x - location) / scale) / (2 * scale)``.

    The estimates are the median and the mean distance from it.

    Examples
    --------
    >>> print(Laplace(location=1, scale=3).variance)
    18.0
    """

    name = "laplace"
    support = REAL
    smooth = False

    location: Floats = parameter(REAL)
    scale: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return self.location

    @property
    def variance(self) -> Floats:
        return 2 * self.scale**2

    def _log_prob(self, x: Floats) -> Floats:
        return -abs(x - self.location) / self.scale - np.log(2 * self.scale)

    def _cdf(self, x: Floats) -> Floats:
        z = (x - self.location) / self.scale
        return np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2)

    def _log_survival(self, x: Floats) -> Floats:
        z = (x - self.location) / self.scale
        return np.where(z < 0, np.log1p(-np.exp(z) / 2), -z - np.log(2))

    def _quantile(self, p: Floats) -> Floats:
        return self.location + self.scale * np.where(p < 0.5, np.log(2 * p), -np.log(2 - 2 * p))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.laplace(self.location, self.scale, size)

    def _information(self) -> list[list[Any]]:
        return [[self.scale**-2, 0], [0, self.scale**-2]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.laplace(self.location, self.scale)

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self | None:
        location = fixed["location"] if "location" in fixed else quantiles(x, weights, 0.5)[0]
        return cls(location=location, scale=fixed.get("scale", average(abs(x - location), weights)))

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(location=mean, scale=np.sqrt(variance / 2))

    def _derivatives(self, x: Floats) -> Derivatives:
        # All curvature in the location lies in the kink, so its expectation stands in.
        z = (x - self.location) / self.scale
        return [np.sign(z) / self.scale, abs(z) - 1], [[-(self.scale**-2)], [0.0, -abs(z)]]
