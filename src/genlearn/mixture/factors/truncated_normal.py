"""Exact draws from a multivariate normal distribution inside a box, however improbable.

The method is minimax tilting (Botev, "The normal law under linear restrictions", 2017). Write
the vector as L z. Each z[i] is proposed from a normal of mean tilt[i], cut to what the box leaves
it after z[:i]. The log of target over proposal, psi(z, tilt), is concave in z and convex in the
tilt, so its saddle point gives both the best tilt and the bound that rejection needs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from genlearn.core.arrays import Floats, safe_log


def _log_tails(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """Mirror intervals to the left of zero, where the cdf is exact.

    Returns -1 where mirrored and else 1, the log cdf at the upper end, and the share of that
    cdf that lies within the interval.
    """
    mirrored = low > -high
    top = scipy.special.log_ndtr(np.where(mirrored, -low, high))
    return (
        1.0 - 2 * mirrored,
        top,
        -np.expm1(scipy.special.log_ndtr(np.where(mirrored, -high, low)) - top),
    )


def _moments(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The log mass, mean and variance of the standard normal between `low` and `high`."""
    _, top, share = _log_tails(low, high)
    log_mass = top + np.log(np.maximum(share, 1e-300))
    ends = np.clip([low, high], -1e100, 1e100)
    heights = np.exp(np.minimum(-0.5 * ends**2 - 0.5 * np.log(2 * np.pi) - log_mass, 100))
    mean = np.clip(heights[0] - heights[1], low, high)
    variance = 1 + ((ends[0] - mean) * heights[0] - (ends[1] - mean) * heights[1])
    return log_mass, mean, np.clip(variance, 1e-12, 1)


@dataclass(frozen=True, eq=False)
class Box:
    """Standard normal `z` with `low <= z + links @ z <= high`; `links` is strictly lower."""

    links: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, root: Floats, low: Floats, high: Floats) -> "Box":
        """The box `low <= root @ z <= high`, for a Cholesky factor `root`."""
        scale = np.diag(root)
        return cls(np.tril(root / scale[:, None], -1), low / scale, high / scale)

    def _psi(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Its value, gradient and Hessian at `point`, which is z and then the tilt."""
        (z, tilt), links = np.split(point, 2), self.links
        shift = tilt + links @ z
        log_mass, mean, variance = _moments(self.low - shift, self.high - shift)
        gradient = np.concatenate([links.T @ mean - tilt, tilt - z + mean])
        bent = (variance - 1)[:, None] * links
        cross = bent - np.eye(len(z))
        hessian = np.block([[links.T @ bent, cross.T], [cross, np.diag(variance)]])
        return float(log_mass.sum() + tilt @ (tilt / 2 - z)), gradient, hessian

    @cached_property
    def _saddle(self) -> tuple[Floats, float]:
        """The tilt and the bound, by Newton's method with halved steps."""
        m = len(self.low)
        point = np.zeros(2 * m)
        for i in range(m):
            shift = self.links[i] @ point[:m]
            point[i] = _moments(self.low[i] - shift, self.high[i] - shift)[1]
        value, gradient, hessian = self._psi(point)
        for _ in range(100):
            size = np.linalg.norm(gradient)
            if size <= 1e-9:
                break
            step = np.linalg.solve(hessian, -gradient)
            for halvings in range(40):
                trial = self._psi(point + step / 2**halvings)
                if np.linalg.norm(trial[1]) < size:
                    break
            else:
                break
            point, (value, gradient, hessian) = point + step / 2**halvings, trial
        return point[m:], value

    @property
    def log_bound(self) -> float:
        """The log of the box's probability over the chance that a proposal is accepted."""
        beyond_floats = max(self.low.max(), -self.high.min()) > 1e100
        return -np.inf if beyond_floats else self._saddle[1]

    def propose(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points of shape (m, n) inside the box, and the log chance with which to accept each."""
        tilt, bound = self._saddle
        z, log_chance = np.empty((len(tilt), n)), np.full(n, -bound)
        for i in range(len(tilt)):
            shift = tilt[i] + self.links[i, :i] @ z[:i]
            side, top, share = _log_tails(self.low[i] - shift, self.high[i] - shift)
            # The quantile of exactly 1 is infinite.
            log_p = np.minimum(top + np.log1p(-share * rng.random(n)), -1e-300)
            z[i] = tilt[i] + side * scipy.special.ndtri_exp(log_p)
            log_chance += top + safe_log(share) + tilt[i] * (tilt[i] / 2 - z[i])
        return z, log_chance
