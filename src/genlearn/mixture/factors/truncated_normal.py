"""Exact draws from a multivariate normal distribution inside a box, however improbable.

The method is minimax tilting (Botev, "The normal law under linear restrictions", 2017). Write
the vector as L z. Each z[i] is proposed from a normal of mean tilt[i], cut to what the box leaves
it after z[:i]. The log of target over proposal, psi(z, tilt), is concave in z and convex in the
tilt, so its saddle point gives both the best tilt and the bound that rejection needs.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from genlearn.core.arrays import Floats, safe_log

_MOST_TRIALS = 1000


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


def _psi(links: Floats, low: Floats, high: Floats, points: Floats) -> tuple[Floats, Floats, Floats]:
    """For each box, its value, gradient and Hessian at a point, which is z and then the tilt."""
    m = low.shape[1]
    z, tilt = points[:, :m], points[:, m:]
    shift = tilt + np.einsum("kab,kb->ka", links, z)
    log_mass, mean, variance = _moments(low - shift, high - shift)
    gradient = np.hstack([np.einsum("kab,ka->kb", links, mean) - tilt, tilt - z + mean])
    bent = (variance - 1)[:, :, None] * links
    cross = bent - np.eye(m)
    hessian = np.block([[links.mT @ bent, cross.mT], [cross, variance[:, :, None] * np.eye(m)]])
    return (log_mass + tilt * (tilt / 2 - z)).sum(axis=1), gradient, hessian


def _saddles(links: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Each box's tilt and bound, by Newton's method with halved steps."""
    k, m = low.shape
    points, lengths = np.zeros((k, 2 * m)), np.ones(k)
    for i in range(m):
        shift = (links[:, i] * points[:, :m]).sum(axis=1)
        points[:, i] = _moments(low[:, i] - shift, high[:, i] - shift)[1]
    values, gradients, hessians = _psi(links, low, high, points)
    for _ in range(_MOST_TRIALS):
        sizes = np.linalg.norm(gradients, axis=1)
        if not len(moving := np.flatnonzero((sizes > 1e-9) & (lengths > 1e-12))):
            break
        steps = np.linalg.solve(hessians[moving], -gradients[moving, :, None])[:, :, 0]
        tried = points[moving] + lengths[moving, None] * steps
        found = _psi(links[moving], low[moving], high[moving], tried)
        gains = np.linalg.norm(found[1], axis=1) < sizes[moving]
        lengths[moving] = np.where(gains, 1.0, lengths[moving] / 2)
        for old, new in zip((points, values, gradients, hessians), (tried, *found), strict=True):
            old[moving[gains]] = new[gains]
    return points[:, m:], values


@dataclass(frozen=True, eq=False)
class Box:
    """Standard normal `z` with `low <= z + links @ z <= high`; `links` is strictly lower.

    `log_bound` is the log of the box's probability over the chance that a proposal is accepted.
    """

    links: Floats
    low: Floats
    high: Floats
    tilt: Floats
    log_bound: float

    @classmethod
    def each(cls, roots: Floats, low: Floats, high: Floats) -> list["Box"]:
        """The boxes `low[c] <= roots[c] @ z <= high[c]`, for Cholesky factors `roots`."""
        scales = np.diagonal(roots, axis1=1, axis2=2)
        links, low, high = np.tril(roots / scales[:, :, None], -1), low / scales, high / scales
        tilts, bounds = np.zeros_like(low), np.full(len(low), -np.inf)
        in_reach = np.maximum(low, -high).max(axis=1) <= 1e100
        tilts[in_reach], bounds[in_reach] = _saddles(links[in_reach], low[in_reach], high[in_reach])
        return list(map(cls, links, low, high, tilts, bounds.tolist()))

    def propose(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points of shape (m, n) inside the box, and the log chance with which to accept each."""
        tilt = self.tilt
        z, log_chance = np.empty((len(tilt), n)), np.full(n, -self.log_bound)
        for i in range(len(tilt)):
            shift = tilt[i] + self.links[i, :i] @ z[:i]
            side, top, share = _log_tails(self.low[i] - shift, self.high[i] - shift)
            # The quantile of exactly 1 is infinite.
            log_p = np.minimum(top + np.log1p(-share * rng.random(n)), -1e-300)
            z[i] = tilt[i] + side * scipy.special.ndtri_exp(log_p)
            log_chance += top + safe_log(share) + tilt[i] * (tilt[i] / 2 - z[i])
        return z, log_chance
