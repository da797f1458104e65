"""The amounts by which values exceed a high threshold."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, quantiles, ratio
from genlearn.distributions import NONNEGATIVE, POSITIVE, REAL, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import log1p_quotient, special


def abrupt_end(shape: Floats) -> str | None:
    """Why a tail of this shape is not regular, if it is not."""
    if np.all(shape > -0.5):
        return None
    return (
        "At a shape of -0.5 or less the values end so abruptly that standard errors, intervals "
        "and the Cramér-Rao bound do not apply, and below -1 the likelihood has no maximum."
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class GeneralizedPareto(Univariate):
    """The survival function ``(1 + shape * x / scale)**(-1 / shape)`` on ``x >= 0``.

    A positive shape is a heavy tail, 0 is the exponential, and a negative shape ends the
    support at ``-scale / shape``.

    Examples
    --------
    >>> print(GeneralizedPareto(shape=-0.25, scale=1).quantile(1))
    4.0
    """

    name = "generalized_pareto"
    support = NONNEGATIVE

    shape: Floats = parameter(REAL)
    scale: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return ratio(self.scale, 1 - self.shape, np.inf)[()]

    @property
    def variance(self) -> Floats:
        return ratio(self.mean**2, 1 - 2 * self.shape, np.inf)[()]

    def _log_prob(self, x: Floats) -> Floats:
        inside = self.shape * x > -self.scale
        return np.where(
            inside, (1 + self.shape) * self._log_survival(x) - np.log(self.scale), -np.inf
        )

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(self._log_survival(x))

    def _log_survival(self, x: Floats) -> Floats:
        z = x / self.scale
        return np.where(self.shape == 0, -z, -np.log1p(self.shape * z) / self.shape)

    def _quantile(self, p: Floats) -> Floats:
        hazard = -np.log1p(-p)
        return self.scale * hazard * special.exprel(self.shape * hazard)

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, ratio(self.scale, -self.shape, np.inf)

    def _information(self) -> list[list[Any]]:
        shape, scale = self.shape, self.scale
        unit = np.where(shape > -0.5, 1 / ((1 + shape) * (1 + 2 * shape)), np.nan)
        return [[2 * unit, unit / scale], [unit / scale, unit * (1 + shape) / scale**2]]

    def _irregularity(self) -> str | None:
        return abrupt_end(self.shape)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.genpareto(self.shape, scale=self.scale)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        # A negative shape could leave values outside the support.
        shape = np.maximum((1 - mean**2 / variance) / 2, 0.05)
        return cls(shape=shape, scale=mean * (1 - shape))

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self:
        # Moments say nothing of a tail so heavy that it has none.
        median, upper = quantiles(x, weights, 0.5, 0.75)
        shape = np.maximum(np.log2(upper / median - 1), 0.05)
        return cls(shape=shape, scale=median * shape / (2**shape - 1))

    def _derivatives(self, x: Floats) -> Derivatives:
        z = x / self.scale
        u = self.shape * z
        inverse = 1 / (1 + u)
        quotient, slope = log1p_quotient(u)
        damped, by_scale = z * inverse, (z - 1) * inverse
        return [z * z * quotient - damped, by_scale], [
            [z * z * z * slope + damped**2],
            [-damped * by_scale, -(1 + self.shape) * damped * inverse],
        ]
