"""The sum of many small, independent effects."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, REAL, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import LOG_2PI, special


@dataclass(frozen=True, kw_only=True, eq=False)
class Normal(Univariate):
    """The density ``exp(-(x - mean)**2 / (2 * variance)) / sqrt(2 * pi * variance)``.

    From ``n`` values, maximum likelihood underestimates the variance by the factor
    ``(n - 1) / n`` on average.

    Examples
    --------
    >>> print(Normal(mean=10, variance=4).quantile(0.975).round(2))
    13.92
    """

    name = "normal"
    support = REAL

    mean: Floats = parameter(REAL)
    variance: Floats = parameter(POSITIVE)

    def _log_prob(self, x: Floats) -> Floats:
        return -((x - self.mean) ** 2 / self.variance + np.log(self.variance) + LOG_2PI) / 2

    def _cdf(self, x: Floats) -> Floats:
        return special.ndtr((x - self.mean) / np.sqrt(self.variance))

    def _log_survival(self, x: Floats) -> Floats:
        return special.log_ndtr((self.mean - x) / np.sqrt(self.variance))

    def _quantile(self, p: Floats) -> Floats:
        return self.mean + np.sqrt(self.variance) * special.ndtri(p)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return self.mean + np.sqrt(self.variance) * rng.standard_normal(size)

    def _information(self) -> list[list[Any]]:
        return [[1 / self.variance, 0], [0, 0.5 / self.variance**2]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.norm(self.mean, np.sqrt(self.variance))

    @staticmethod
    def _sufficient(x: Floats) -> tuple[Floats, ...]:
        return (x,)

    @classmethod
    def _from_moments(cls, moments: tuple[Floats, Floats]) -> Self:
        mean, variance = moments
        return cls(mean=mean, variance=variance)

    def _derivatives(self, x: Floats) -> Derivatives:
        pull = (x - self.mean) / self.variance
        half_square = pull * (x - self.mean) / 2
        return [pull, half_square - 0.5], [[-1 / self.variance], [-pull, -half_square]]

    def _survival_derivatives(self, x: Floats) -> Derivatives:
        spread = np.sqrt(self.variance)
        z = (x - self.mean) / spread
        hazard = np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2))
        bend = hazard * (hazard - z)
        mixed = (hazard + z * bend) / 2
        return [hazard / spread, z * hazard / 2], [
            [-bend / self.variance],
            [-mixed / spread, -z * mixed / 2],
        ]
