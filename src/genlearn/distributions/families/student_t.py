"""A bell with heavy tails, which outliers do not drag."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, quantiles, ratio
from genlearn.distributions import (
    POSITIVE,
    POSITIVE_OR_INFINITE,
    REAL,
    Derivatives,
    Univariate,
    parameter,
)
from genlearn.distributions.families.special import (
    LOG_2PI,
    VAST,
    log_gap,
    special,
    stirling,
    trigamma,
)

_LOG_DF_STEP = 0.01


@dataclass(frozen=True, kw_only=True, eq=False)
class StudentT(Univariate):
    """A density proportional to ``(1 + ((x - location) / scale)**2 / df)**(-(df + 1) / 2)``.

    An infinite `df` gives the normal, which is the estimate for tails no heavier than its own.
    The likelihood also grows without bound as `df` and `scale` shrink on to one value; the
    estimate is the regular maximum, which a robust start leads to.

    Examples
    --------
    >>> print(StudentT(df=4, location=0, scale=1).variance)
    2.0
    """

    name = "student_t"
    support = REAL

    df: Floats = parameter(POSITIVE_OR_INFINITE)
    location: Floats = parameter(REAL)
    scale: Floats = parameter(POSITIVE)

    @property
    def _df(self) -> Floats:
        return np.minimum(self.df, VAST)

    @property
    def mean(self) -> Floats:
        return np.where(self.df > 1, self.location, np.nan)[()]

    @property
    def variance(self) -> Floats:
        return self.scale**2 * ratio(self._df, self._df - 2, np.where(self.df > 1, np.inf, np.nan))

    def _log_prob(self, x: Floats) -> Floats:
        df, half = self._df, self._df / 2
        peak = half * log_gap(df + 1, df, 1) + stirling(half + 0.5) - stirling(half) - LOG_2PI / 2
        z = (x - self.location) / self.scale
        return peak - np.log(self.scale) - (half + 0.5) * np.log1p(z * z / df)

    def _cdf(self, x: Floats) -> Floats:
        return special.stdtr(self.df, (x - self.location) / self.scale)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(special.stdtr(self.df, (self.location - x) / self.scale))

    def _quantile(self, p: Floats) -> Floats:
        return self.location + self.scale * special.stdtrit(self.df, p)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return self.location + self.scale * rng.standard_t(self._df, size)

    def _information(self) -> list[list[Any]]:
        df, scale = self._df, self.scale
        exact = (trigamma(df / 2) - trigamma((df + 1) / 2)) / 4
        exact -= (df + 5) / (2 * df * (df + 1) * (df + 3))
        # Those terms cancel to the order df**-4, which only the series can resolve.
        by_df = np.where(df < 500, exact, (3.5 - 13 / df + 39.5 / df**2) / df**4)
        cross = -2 / ((df + 1) * (df + 3) * scale)
        return [
            [by_df, 0, cross],
            [0, (df + 1) / (df + 3) / scale**2, 0],
            [cross, 0, 2 * df / (df + 3) / scale**2],
        ]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.t(self.df, self.location, self.scale)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(df=np.full_like(mean, 5.0), location=mean, scale=np.sqrt(0.6 * variance))

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self:
        lower, median, upper = quantiles(x, weights, 0.25, 0.5, 0.75)
        scale = np.where(upper > lower, (upper - lower) / 1.5, average(abs(x - median), weights))
        return cls(df=np.full_like(median, 4.0), location=median, scale=scale)

    def _peak_derivatives(self) -> tuple[Floats, Floats]:
        """The first two derivatives of the normalising constant by log df."""
        df, half = self._df, self._df / 2
        near, small = df / (df + 1), 0.5 / (df + 1)
        first = half * log_gap(df + 1, df, 1) + small
        first += near * stirling(half + 0.5, 1) - stirling(half, 1)
        return first, first - near * small + near**2 * stirling(half + 0.5, 2) - stirling(half, 2)

    def _derivatives(self, x: Floats) -> Derivatives:
        df, half, scale = self._df, self._df / 2, self.scale
        slope, bend = self._peak_derivatives()
        z = (x - self.location) / scale
        square = z * z
        inverse = 1 / (df + square)
        far, near = square * inverse, df * inverse
        pull, extent = (df + 1) / scale * inverse * z, (df + 1) * far
        gap = half * (far - np.log1p(square / df))
        shift = near * (square - 1) * inverse
        return [slope + gap + far / 2, pull, extent - 1], [
            [bend + gap + far * (half * far - near / 2)],
            [shift * z / scale, (df + 1) / scale**2 * inverse * (far - near)],
            [shift * square, -2 * pull * near, -2 * extent * near],
        ]

    def _survival_derivatives(self, x: Floats) -> Derivatives:
        """Those by log df have no closed form, and are central differences of the fourth order."""
        df, scale, z = self._df, self.scale, (x - self.location) / self.scale
        far_down, down, centre, up, far_up = (
            np.log(special.stdtr(df * np.exp(step * _LOG_DF_STEP), -z)) for step in range(-2, 3)
        )
        by_df = (8 * (up - down) - (far_up - far_down)) / (12 * _LOG_DF_STEP)
        curvature = (16 * (up + down) - (far_up + far_down) - 30 * centre) / (12 * _LOG_DF_STEP**2)
        hazard = scale * np.exp(self._log_prob(x) - centre)
        hazard_by_df = hazard * (self._derivatives(x)[0][0] - by_df)
        bend = hazard * (hazard - (df + 1) * z / (df + z * z))
        mixed = hazard + z * bend
        return [by_df, hazard / scale, z * hazard], [
            [curvature],
            [hazard_by_df / scale, -bend / scale**2],
            [z * hazard_by_df, -mixed / scale, -z * mixed],
        ]
