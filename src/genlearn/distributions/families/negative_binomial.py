"""Counts that vary more than Poisson counts do."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats
from genlearn.distributions import (
    COUNTS,
    POSITIVE,
    POSITIVE_OR_INFINITE,
    Derivatives,
    Univariate,
    parameter,
)
from genlearn.distributions.families.special import VAST, log_gap, log_poisson, special, stirling


@dataclass(frozen=True, kw_only=True, eq=False)
class NegativeBinomial(Univariate):
    """A Poisson count whose rate is gamma with the shape ``size``.

    The variance is ``mean + mean**2 / size``. An infinite size gives the Poisson, which is the
    estimate whenever the sample's variance does not exceed its mean.

    Examples
    --------
    >>> print(NegativeBinomial(mean=4, size=2).variance)
    12.0
    """

    name = "negative_binomial"
    support = COUNTS

    mean: Floats = parameter(POSITIVE)
    size: Floats = parameter(POSITIVE_OR_INFINITE)

    @property
    def variance(self) -> Floats:
        return self.mean + self.mean**2 / self.size

    def _log_prob(self, x: Floats) -> Floats:
        mean, size = self.mean, np.minimum(self.size, VAST)
        poisson = log_poisson(x, mean * (x + size) / (mean + size))
        gap = size * log_gap(x + size, mean + size, x - mean)
        return poisson + gap - np.log1p(x / size) / 2 + stirling(x + size) - stirling(size)

    def _cdf(self, x: Floats) -> Floats:
        return self._tail(x, special.betainc, special.betaincc, special.pdtr)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(self._tail(x, special.betaincc, special.betainc, special.pdtrc))

    def _tail(self, x: Floats, direct: Any, mirrored: Any, limit: Any) -> Floats:
        """An incomplete beta function, at whichever of its two arguments is not rounded to 1."""
        mean, size = self.mean, np.minimum(self.size, 1e15)
        few = direct(size, x + 1, size / (mean + size))
        many = mirrored(x + 1, size, mean / (mean + size))
        return np.asarray(np.select([size < mean, size < 1e15], [few, many], limit(x, mean)))

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        shape = np.minimum(self.size, VAST)
        return np.asarray(rng.poisson(self.mean * rng.standard_gamma(shape, size) / shape))

    def _to_scipy(self, stats: Any) -> Any:
        if np.isinf(self.size).all():
            return stats.poisson(self.mean)
        return stats.nbinom(self.size, self.size / (self.size + self.mean))

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(mean=mean, size=mean**2 / np.maximum(variance - mean, mean / 20))

    def _derivatives(self, x: Floats) -> Derivatives:
        mean, size = self.mean, np.minimum(self.size, VAST)
        total, damping = x + size, size / (mean + size)
        share, rest = x / total, size / total
        by_mean = (x - mean) * damping
        gap = size * log_gap(total, mean + size, x - mean)
        by_size = gap + share / 2 + rest * stirling(total, 1) - stirling(size, 1)
        bend = by_mean**2 / total - share * (1 + rest) / 2
        bend += rest**2 * stirling(total, 2) - stirling(size, 2)
        return [by_mean, by_size], [
            [-mean * damping * total / (mean + size)],
            [by_mean * mean / (mean + size), by_size + bend],
        ]
