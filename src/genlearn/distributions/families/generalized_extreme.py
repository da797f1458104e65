"""The largest of many values, whatever their tail."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, extremes, quantiles, ratio
from genlearn.distributions import POSITIVE, REAL, Derivatives, Univariate, parameter
from genlearn.distributions.families.generalized_pareto import abrupt_end
from genlearn.distributions.families.special import log1p_quotient, special


@np.errstate(all="ignore")
def _bend(shape: Floats) -> Floats:
    """`(log Gamma(1 - shape) - euler_gamma * shape) / shape**2`, by its series near 0."""
    series = sum(special.zeta(k) * shape ** (k - 2) / k for k in range(2, 16))
    exact = (special.gammaln(1 - shape) - np.euler_gamma * shape) / shape**2
    return np.where(abs(shape) < 0.05, series, exact)


@dataclass(frozen=True, kw_only=True, eq=False)
class GeneralizedExtreme(Univariate):
    """The cdf ``exp(-(1 + shape * (x - location) / scale)**(-1 / shape))``.

    A positive shape is a heavy tail, 0 is the Gumbel, and a negative shape ends the support at
    ``location - scale / shape``. SciPy's `genextreme` gives its shape the opposite sign.

    Examples
    --------
    >>> print(GeneralizedExtreme(location=0, scale=1, shape=0.2).quantile(0.99).round(2))
    7.55
    """

    name = "generalized_extreme"
    support = REAL

    location: Floats = parameter(REAL)
    scale: Floats = parameter(POSITIVE)
    shape: Floats = parameter(REAL)

    @property
    def mean(self) -> Floats:
        shape = np.where(self.shape < 1, self.shape, 0.0)
        slope = np.euler_gamma + shape * _bend(shape)
        mean = self.location + self.scale * slope * special.exprel(shape * slope)
        return np.where(self.shape < 1, mean, np.inf)[()]

    @property
    def variance(self) -> Floats:
        shape = np.where(self.shape < 0.5, self.shape, 0.0)
        excess = 4 * _bend(2 * shape) - 2 * _bend(shape)
        unit = self.scale * special.gamma(1 - shape)
        variance = unit**2 * excess * special.exprel(shape**2 * excess)
        return np.where(self.shape < 0.5, variance, np.inf)[()]

    def _reduced(self, x: Floats) -> Floats:
        """The value that stands as high in the standard Gumbel."""
        z = (x - self.location) / self.scale
        return np.where(self.shape == 0, z, np.log1p(self.shape * z) / self.shape)

    def _log_prob(self, x: Floats) -> Floats:
        y, inside = self._reduced(x), self.shape * (x - self.location) > -self.scale
        return np.where(inside, -(1 + self.shape) * y - np.exp(-y) - np.log(self.scale), -np.inf)

    def _cdf(self, x: Floats) -> Floats:
        return np.exp(-np.exp(-self._reduced(x)))

    def _log_survival(self, x: Floats) -> Floats:
        y = self._reduced(x)
        return np.where(y > 40, -y, np.log(-np.expm1(-np.exp(-y))))

    def _quantile(self, p: Floats) -> Floats:
        y = -np.log(-np.log(p))
        return self.location + self.scale * y * special.exprel(self.shape * y)

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        below, above = (ratio(self.scale, sign * self.shape, np.inf) for sign in (1, -1))
        return self.location - below, self.location + above

    def _information(self) -> list[list[Any]]:
        rows = super()._information()
        return [[np.where(self.shape > -0.5, entry, np.nan) for entry in row] for row in rows]

    def _irregularity(self) -> str | None:
        return abrupt_end(self.shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.genextreme(-self.shape, self.location, self.scale)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        scale = np.sqrt(6 * variance) / np.pi
        return cls(location=mean - np.euler_gamma * scale, scale=scale, shape=np.zeros_like(mean))

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self | None:
        # The gaps between these quantiles grow by the factor e**shape, even with no moments.
        low, location, high = quantiles(x, weights, *np.exp(-np.exp([1.0, 0.0, -1.0])))
        shape = np.clip(np.log((high - location) / (location - low)), -0.3, 5)
        scale = (high - location) / special.exprel(shape)
        # The support must hold every value.
        least, greatest = extremes(x, weights)
        shape = np.clip(
            shape, -0.9 * scale / (greatest - location), 0.9 * scale / (location - least)
        )
        rough = super()._start(x, weights)
        assert rough is not None
        point = {"location": location, "scale": scale, "shape": shape}
        usable = (low < location) & (location < high)
        return cls(**{name: np.where(usable, point[name], rough.params[name]) for name in point})

    def _derivatives(self, x: Floats) -> Derivatives:
        shape, scale = self.shape, self.scale
        z, y = (x - self.location) / scale, self._reduced(x)
        inverse, tail = 1 / (1 + shape * z), np.exp(-y)
        quotient, slope = log1p_quotient(shape * z)
        pull, y_by_shape = tail - 1 - shape, -z * z * quotient
        by_z, bend = pull * inverse, -(tail + pull * shape) * inverse**2
        mixed = (tail * y_by_shape + 1 + by_z * z) * inverse
        by_shape = -(tail * y_by_shape + 2) * y_by_shape - pull * z * z * z * slope
        return [-by_z / scale, -1 - by_z * z, pull * y_by_shape - y], [
            [bend / scale**2],
            [(bend * z + by_z) / scale, (bend * z + by_z) * z],
            [mixed / scale, mixed * z, by_shape],
        ]
