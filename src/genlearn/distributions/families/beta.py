"""Shares and proportions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, UNIT_INTERVAL, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import LOG_2PI, log_gap, special, stirling, trigamma


@dataclass(frozen=True, kw_only=True, eq=False)
class Beta(Univariate):
    """The density ``x**(a - 1) * (1 - x)**(b - 1) / B(a, b)`` on ``0 < x < 1``.

    Examples
    --------
    >>> print(Beta(a=1, b=3).mean)
    0.25
    """

    name = "beta"
    support = UNIT_INTERVAL
    # Both at a constant mean, and b alone: their estimates are nearly uncorrelated.
    _directions = ((1, 1), (0, 1))

    a: Floats = parameter(POSITIVE)
    b: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return self.a / (self.a + self.b)

    @property
    def variance(self) -> Floats:
        total = self.a + self.b
        return self.a * self.b / (total**2 * (total + 1))

    def _gaps(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """`x - mean`, and what `a * log(x)` and `b * log(1 - x)` fall short of their tangents."""
        mean, rest = self.mean, self.b / (self.a + self.b)
        offset = np.where(mean < 0.5, x - mean, rest - (1 - x))
        return offset, self.a * log_gap(x, mean, offset), self.b * log_gap(1 - x, rest, -offset)

    def _stirling(self, order: int) -> Floats:
        return stirling(self.a + self.b, order) - stirling(self.a, order) - stirling(self.b, order)

    def _log_prob(self, x: Floats) -> Floats:
        _, left, right = self._gaps(x)
        peak = (np.log(self.mean * self.b) - LOG_2PI) / 2 + self._stirling(0)
        return peak + left + right - np.log(x) - np.log1p(-x)

    def _cdf(self, x: Floats) -> Floats:
        return special.betainc(self.a, self.b, x)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(special.betaincc(self.a, self.b, x))

    def _quantile(self, p: Floats) -> Floats:
        return special.betaincinv(self.a, self.b, p)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        return rng.beta(self.a, self.b, size)

    def _information(self) -> list[list[Any]]:
        both = trigamma(self.a + self.b)
        return [[trigamma(self.a) - both, -both], [-both, trigamma(self.b) - both]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.beta(self.a, self.b)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        total = np.maximum(mean * (1 - mean) / variance - 1, 0.01)
        return cls(a=mean * total, b=(1 - mean) * total)

    def _derivatives(self, x: Floats) -> Derivatives:
        b, total, mean = self.b, self.a + self.b, self.mean
        rest = b / total
        offset, left, right = self._gaps(x)
        by_both = left + right + self._stirling(1)
        by_b = right - total * offset + rest * stirling(total, 1) - stirling(b, 1)
        bend = mean * (b + rest / 2) + stirling(b, 2) - rest**2 * stirling(total, 2)
        return [by_both + 0.5, by_b + mean / 2], [
            [by_both + self._stirling(2)],
            [by_b + rest * stirling(total, 2) - stirling(b, 2), by_b - bend],
        ]
