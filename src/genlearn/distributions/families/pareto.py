"""Losses and fortunes whose tail is a power, from a least value up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, extremes, ratio
from genlearn.distributions import POSITIVE, Domain, Univariate, parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Pareto(Univariate):
    """The survival function ``(x / scale)**-shape`` on ``x >= scale``.

    The estimate of the scale is the least value, which is not regular. With the scale fixed, as
    at a threshold of reporting, the shape has its usual errors and intervals.

    Examples
    --------
    >>> print(Pareto(shape=3, scale=10).mean)
    15.0
    """

    name = "pareto"
    support = POSITIVE
    smooth = False
    regular = False

    shape: Floats = parameter(POSITIVE)
    scale: Floats = parameter(POSITIVE)

    @property
    def mean(self) -> Floats:
        return ratio(self.shape * self.scale, self.shape - 1, np.inf)[()]

    @property
    def variance(self) -> Floats:
        return ratio(self.mean**2, self.shape * (self.shape - 2), np.inf)[()]

    def _log_prob(self, x: Floats) -> Floats:
        return np.where(x >= self.scale, np.log(self.shape / x) + self._log_survival(x), -np.inf)

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(self._log_survival(x))

    def _log_survival(self, x: Floats) -> Floats:
        return -self.shape * np.log(x / self.scale)

    def _quantile(self, p: Floats) -> Floats:
        return self.scale * np.exp(-np.log1p(-p) / self.shape)

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        return self.scale, np.inf

    def _information(self) -> list[list[Any]]:
        return [[1 / self.shape**2, np.nan], [np.nan, np.nan]]

    def _to_scipy(self, stats: Any) -> Any:
        return stats.pareto(self.shape, scale=self.scale)

    @classmethod
    def _support_given(cls, fixed: Mapping[str, Any]) -> Domain:
        if "scale" not in fixed:
            return cls.support
        least = float(np.min(fixed["scale"]))
        return Domain(f"{least:g} or above, which is its scale", low=least, has_low=True)

    @classmethod
    def _estimate(cls, x: Floats, weights: Floats | None, **fixed: Any) -> Self | None:
        scale = fixed.get("scale", extremes(x, weights)[0])
        return cls(shape=fixed.get("shape", 1 / average(np.log(x / scale), weights)), scale=scale)

    @staticmethod
    def _transform(x: Floats) -> Floats:
        return np.log(x)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        return cls(shape=variance**-0.5, scale=np.exp(mean - np.sqrt(variance)))
