"""Lifetimes of one family that holds the Weibull, the gamma and the lognormal."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, REAL, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import LOG_2PI, special, stirling

# Nearer to the lognormal, Wilson and Hilferty's cube root is more exact than the gamma's own cdf.
_NEARLY_NORMAL = 1e-4
# This step, relative to the shapes' own scale, balances the errors of a five-point rule.
_SHAPE_STEP = 1e-2
# Of (exp(u) - 1 - u) / u**2, highest power first.
_SERIES = 1 / np.cumprod(np.arange(2.0, 13))[::-1]


def _off_zero(shape: Floats) -> Floats:
    """The shape, which at 0 has the same results to every digit and no division by 0."""
    return np.where(abs(shape) < 1e-30, 1e-30, shape)


def _remainder(u: Floats, order: int = 0) -> Floats:
    """`(exp(u) - 1 - u) / u**2` or a derivative, by its series where that is 0 / 0."""
    rise = np.expm1(u)
    tops = rise - u, (u - 2) * rise + 2 * u, (u * u - 4 * u + 6) * rise + u * u - 6 * u
    out, near = np.asarray(tops[order] / u ** (2 + order)), abs(u) < 0.1
    out[near] = np.polyval(np.polyder(_SERIES, order), np.asarray(u)[near])
    return out


@dataclass(frozen=True, kw_only=True, eq=False)
class GeneralizedGamma(Univariate):
    """Prentice's form, in which ``(x / scale)**(shape / sigma)`` is gamma with mean 1.

    That gamma's variance is ``shape**2``. A shape of 0 is the lognormal, 1 the Weibull, and `sigma`
    the gamma. R's flexsurv calls the shape Q, and the logarithm of the scale mu.

    Examples
    --------
    >>> print(GeneralizedGamma(scale=100, sigma=0.5, shape=1).log_survival(300).round(6))
    -9.0
    """

    name = "generalized_gamma"
    support = POSITIVE

    scale: Floats = parameter(POSITIVE)
    sigma: Floats = parameter(POSITIVE)
    shape: Floats = parameter(REAL)

    @property
    def _q(self) -> Floats:
        return _off_zero(self.shape)

    @np.errstate(all="ignore")
    def _log_moment(self, order: int) -> Floats:
        """Of `x / scale`."""
        k, t = self._q**-2, np.log1p(order * self.sigma * self._q)
        logs = k * t * t * np.exp(t) * _remainder(-t) - t / 2
        return np.where(t > -np.inf, logs + stirling(k * np.exp(t)) - stirling(k), np.inf)

    @property
    def mean(self) -> Floats:
        return self.scale * np.exp(self._log_moment(1))

    @property
    @np.errstate(all="ignore")
    def variance(self) -> Floats:
        excess = np.expm1(self._log_moment(2) - 2 * self._log_moment(1))
        return np.where(np.isinf(self.mean), np.inf, self.mean**2 * excess)[()]

    def _standardized(self, x: Floats) -> Floats:
        return np.log(x / self.scale) / self.sigma

    def _log_prob(self, x: Floats) -> Floats:
        w, peak = self._standardized(x), -LOG_2PI / 2 - stirling(self._q**-2)
        return peak - np.log(self.sigma * x) - w * w * _remainder(self._q * w)

    def _tail(self, x: Floats, side: int, shift: Floats | None = None) -> Floats:
        """The probability below `x` for the side 1, and above it for -1.

        With a `shift`, it is that of a shape so much greater.
        """
        shape = self._q if shift is None else _off_zero(self.shape + shift)
        q, w = np.broadcast_arrays(side * shape, side * self._standardized(x))
        out = np.asarray(special.ndtr(3 * np.expm1(q * w / 3) / q + q / 3))
        for sign, function in ((1, special.gammainc), (-1, special.gammaincc)):
            cells = sign * q > _NEARLY_NORMAL
            k, u = q[cells] ** -2, (q * w)[cells]
            # Where the gamma's argument underflows, its cdf is the first term of its series.
            first = k * (u + np.log(k)) - special.gammaln(k + 1)
            tiny = np.exp(first) if sign > 0 else -np.expm1(first)
            out[cells] = np.where(u < -600, tiny, function(k, k * np.exp(u)))
        return out

    def _cdf(self, x: Floats) -> Floats:
        return self._tail(x, 1)

    def _log_survival(self, x: Floats) -> Floats:
        return np.log(self._tail(x, -1))

    def _quantile(self, p: Floats) -> Floats:
        q, k = self._q, self._q**-2
        gamma = np.where(q > 0, special.gammaincinv(k, p), special.gammainccinv(k, p))
        tiny = (np.where(q > 0, np.log(p), np.log1p(-p)) + special.gammaln(k + 1)) / k - np.log(k)
        normal = 3 * np.log1p(q * (special.ndtri(p) - q / 3) / 3)
        u = np.select([abs(q) <= _NEARLY_NORMAL, gamma < 1e-250], [normal, tiny], np.log(gamma / k))
        return np.asarray(self.scale * np.exp(self.sigma * u / q))

    def _to_scipy(self, stats: Any) -> Any:
        if np.all(self.shape == 0):
            return stats.lognorm(self.sigma, scale=self.scale)
        k, power = self.shape**-2, self.shape / self.sigma
        return stats.gengamma(k, power, scale=self.scale * k ** (-1 / power))

    @staticmethod
    def _transform(x: Floats) -> Floats:
        return np.log(x)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(scale=np.exp(mean), sigma=np.sqrt(variance), shape=np.full_like(mean, 0.1))

    def _derivatives(self, x: Floats) -> Derivatives:
        q, sigma, w = self._q, self.sigma, self._standardized(x)
        u = q * w
        remainder, slope, bend = (_remainder(u, order) for order in range(3))
        pull, growth = w * (1 + u * remainder), np.exp(u)
        mixed, by_shape = growth * w + pull, w * w * (remainder + u * slope)
        first, second = stirling(q**-2, 1), stirling(q**-2, 2)
        return [pull / sigma, pull * w - 1, 2 * first / q - w**3 * slope], [
            [-growth / sigma**2],
            [-mixed / sigma, -w * mixed],
            [by_shape / sigma, by_shape * w, -(4 * second + 6 * first) / q**2 - w**4 * bend],
        ]

    def _survival_derivatives(self, x: Floats) -> Derivatives:
        """Those by the shape have no closed form, and are central differences of order four."""
        q, sigma, w = self._q, self.sigma, self._standardized(x)
        # The shape acts through exp(q w), unless that is too small to matter.
        step = _SHAPE_STEP * np.maximum(1 / np.maximum(abs(w), 1), abs(q) * (q * w < 0))
        far_down, down, centre, up, far_up = (
            np.log(self._tail(x, -1, steps * step)) for steps in range(-2, 3)
        )
        by_shape = (8 * (up - down) - (far_up - far_down)) / (12 * step)
        curvature = (16 * (up + down) - (far_up + far_down) - 30 * centre) / (12 * step**2)
        hazard, density = sigma * x * np.exp(self._log_prob(x) - centre), self._derivatives(x)[0]
        # Where there is no hazard, the density's derivatives may have overflowed.
        hazard_by_shape = np.where(hazard > 0, hazard * (density[2] - by_shape), 0.0)
        bend = np.where(hazard > 0, hazard * (hazard - sigma * density[0]), 0.0)
        mixed = hazard + w * bend
        return [hazard / sigma, w * hazard, by_shape], [
            [-bend / sigma**2],
            [-mixed / sigma, -w * mixed],
            [hazard_by_shape / sigma, w * hazard_by_shape, curvature],
        ]
