"""Lifetimes that begin with a period free of failures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from genlearn.core.arrays import Floats, average, extremes
from genlearn.distributions import POSITIVE, REAL, Derivatives, Domain, Univariate, parameter
from genlearn.distributions.base import unchecked
from genlearn.distributions.families.special import special
from genlearn.distributions.families.weibull import Weibull

# The start's shift lies below the least value by one of these shares of the way to the mean.
_GAPS = (0.01, 0.05, 0.25, 1.0, 4.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class ShiftedWeibull(Univariate):
    """The survival function ``exp(-((x - shift) / scale)**shape)`` on ``x > shift``.

    With a shape below 1 the likelihood grows without bound as the shift nears the least value.
    The estimate is the maximum that has a shape above 1, if there is one, and it is regular if
    that shape is above 2.

    Examples
    --------
    >>> print(ShiftedWeibull(shape=2, scale=100, shift=50).log_survival(350).round(6))
    -9.0
    """

    name = "shifted_weibull"
    support = REAL

    shape: Floats = parameter(POSITIVE)
    scale: Floats = parameter(POSITIVE)
    shift: Floats = parameter(REAL)

    @property
    def _unshifted(self) -> Weibull:
        return unchecked(Weibull)(shape=self.shape, scale=self.scale)

    @property
    def mean(self) -> Floats:
        return self.shift + self._unshifted.mean

    @property
    def variance(self) -> Floats:
        return self._unshifted.variance + np.zeros_like(self.shift)

    def _log_prob(self, x: Floats) -> Floats:
        return np.where(x > self.shift, self._unshifted._log_prob(x - self.shift), -np.inf)

    def _cdf(self, x: Floats) -> Floats:
        return self._unshifted._cdf(x - self.shift)

    def _log_survival(self, x: Floats) -> Floats:
        return self._unshifted._log_survival(x - self.shift)

    def _quantile(self, p: Floats) -> Floats:
        return self.shift + self._unshifted._quantile(p)

    def _sample(self, size: tuple[int, ...], rng: np.random.Generator) -> ArrayLike:
        draws = self.shift + np.asarray(self._unshifted._sample(size, rng))
        return np.asarray(np.maximum(draws, np.nextafter(self.shift, np.inf)))

    def _bounds(self) -> tuple[ArrayLike, ArrayLike]:
        return self.shift, np.inf

    def _information(self) -> list[list[Any]]:
        shape, scale = np.where(self.shape > 2, self.shape, np.nan), self.scale
        u, gamma = 1 / shape, special.gamma
        with_shape = (gamma(1 - u) - gamma(2 - u) * (1 + special.digamma(2 - u))) / scale
        with_scale = (shape / scale) ** 2 * gamma(2 - u)
        by_location = ((shape - 1) / scale) ** 2 * gamma(1 - 2 * u)
        first, second = self._unshifted._information()
        return [[*first, with_shape], [*second, with_scale], [with_shape, with_scale, by_location]]

    def _irregularity(self) -> str | None:
        if np.all(self.shape > 2):
            return None
        return (
            "At a shape of 2 or less the values begin so abruptly that standard errors, Wald "
            "intervals and the Cramér-Rao bound do not apply, and below 1 the likelihood has no "
            "maximum. Fix the shift if it is known."
        )

    def _to_scipy(self, stats: Any) -> Any:
        return stats.weibull_min(self.shape, self.shift, self.scale)

    @classmethod
    def _support_given(cls, fixed: Mapping[str, Any]) -> Domain:
        if "shift" not in fixed:
            return cls.support
        least = float(np.min(fixed["shift"]))
        return Domain(f"above {least:g}, which is its shift", low=least)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        # At this shape it is all but normal.
        spread = np.sqrt(variance)
        return cls(shape=np.full_like(mean, 3.6), scale=3.6 * spread, shift=mean - 3.24 * spread)

    @classmethod
    def _start(cls, x: Floats, weights: Floats | None) -> Self:
        least, members, scores = extremes(x, weights)[0], [], []
        # A value without weight may lie below the shift.
        x = np.maximum(x, least)
        for gap in _GAPS:
            shift = least - gap * (average(x, weights) - least)
            rest = unchecked(Weibull)._start(x - shift, weights)
            assert rest is not None
            members.append([rest.shape, rest.scale, shift])
            scores.append(average(rest._log_prob(x - shift), weights))
        shape, scale, shift = np.choose(np.argmax(scores, axis=0), members)
        return cls(shape=shape, scale=scale, shift=shift)

    def _derivatives(self, x: Floats) -> Derivatives:
        age = x - self.shift
        first, second = self._unshifted._derivatives(age)
        pull, (mixed, bend) = (1 + first[1]) / age, second[1]
        last = [mixed / age, bend / age, (pull + bend / age) / age]
        return [*first, pull], [*second, last]
