"""Losses and incomes with a power at each end."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.distributions import POSITIVE, Derivatives, Univariate, parameter
from genlearn.distributions.families.special import special, trigamma


@dataclass(frozen=True, kw_only=True, eq=False)
class Burr(Univariate):
    """The survival function ``(1 + (x / scale)**power)**-shape`` on ``x > 0``: Burr's type XII.

    A shape of 1 is the log-logistic. The Weibull is its limit as the shape grows, and the Pareto
    as the power does, so values that suit those better have no estimate.

    Examples
    --------
    >>> print(Burr(shape=2, power=3, scale=10).cdf(10).round(6))
    0.75
    """

    name = "burr"
    support = POSITIVE

    shape: Floats = parameter(POSITIVE)
    power: Floats = parameter(POSITIVE)
    scale: Floats = parameter(POSITIVE)

    def _log_moment(self, order: int) -> Floats:
        """Of `x / scale`."""
        u = order / self.power
        logs = special.gammaln(1 + u) + special.gammaln(self.shape - u)
        return np.where(self.shape > u, logs - special.gammaln(self.shape), np.inf)

    @property
    def mean(self) -> Floats:
        return self.scale * np.exp(self._log_moment(1))

    @property
    @np.errstate(all="ignore")
    def variance(self) -> Floats:
        excess = np.expm1(self._log_moment(2) - 2 * self._log_moment(1))
        return np.where(self.shape * self.power > 2, self.mean**2 * excess, np.inf)[()]

    def _log_power(self, x: Floats) -> Floats:
        return self.power * np.log(x / self.scale)

    def _log_prob(self, x: Floats) -> Floats:
        t = self._log_power(x)
        ends = np.minimum(t, -self.shape * t) - (self.shape + 1) * np.log1p(np.exp(-abs(t)))
        return np.asarray(np.log(self.shape * self.power) - np.log(x) + ends)

    def _cdf(self, x: Floats) -> Floats:
        return -np.expm1(self._log_survival(x))

    def _log_survival(self, x: Floats) -> Floats:
        return self.shape * special.log_expit(-self._log_power(x))

    def _quantile(self, p: Floats) -> Floats:
        # A small shape would overflow expm1 long before the quantile does.
        hazard = -np.log1p(-p) / self.shape
        return self.scale * np.exp((hazard + np.log(-np.expm1(-hazard))) / self.power)

    def _to_scipy(self, stats: Any) -> Any:
        return stats.burr12(self.power, self.shape, scale=self.scale)

    @staticmethod
    def _transform(x: Floats) -> Floats:
        return np.log(x)

    @classmethod
    def _match(cls, mean: Floats, variance: Floats) -> Self:
        shape = np.ones_like(mean)
        return cls(shape=shape, power=np.sqrt(2 * trigamma(shape) / variance), scale=np.exp(mean))

    def _derivatives(self, x: Floats) -> Derivatives:
        shape, power, t = self.shape, self.power, self._log_power(x)
        small = np.exp(-abs(t))
        log_survival = -shape * (np.maximum(t, 0) + np.log1p(small))
        above, below = (np.where(side, 1, small) / (1 + small) for side in (t > 0, t <= 0))
        pull, bend = below - shape * above, (shape + 1) * above * below
        mixed = pull - t * bend
        return [1 + log_survival, 1 + t * pull, -power * pull], [
            [log_survival],
            [-shape * above * t, t * mixed],
            [shape * above * power, -power * mixed, -(power**2) * bend],
        ]
