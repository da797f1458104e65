"""How far to shrink a covariance matrix, judged from nothing but itself and its rows' weight.

So the rules need no second look at the rows, and merging statistics stays exact. They work on
correlations, so that units do not matter. Each matrix was measured from a number of `means`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, ratio

# Stopping short of 1 leaves the rows a say in the variances while EM holds the prior fixed.
_MOST = 0.95
# Columns that follow from others keep this share of their variance, in every class alike.
_LEAST = 1e-6
_SHARES = 1 / (1 + np.geomspace(1 / _MOST - 1, 1 / _LEAST - 1, 120))


class Shrinkage(NamedTuple):
    """Each matrix moves by the share `intensity` toward the correlations `target`."""

    intensity: Floats
    target: Floats

    def toward(self, variance: Floats) -> Floats:
        """The target for columns of these variances."""
        root = np.sqrt(variance)
        return np.asarray(self.target * (root[:, :, None] * root[:, None, :]))


def _correlations(covariance: Floats) -> tuple[Floats, Floats]:
    """With zeros for constant columns, and the number of the others."""
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    scale = ratio(1.0, np.sqrt(variance))
    return covariance * scale[:, :, None] * scale[:, None, :], (variance > 0).sum(axis=1)


def oracle_approximating(covariance: Floats, count: Floats, means: Floats) -> Shrinkage:
    """The rule of Chen, Wiesel, Eldar and Hero (2010), for the least squared error of entries.

    That error hardly sees a narrow direction, so the rule blurs tight correlations.
    """
    correlations, d = _correlations(covariance)
    squares, d = (correlations**2).sum(axis=(1, 2)), np.maximum(d, 1)
    top, bottom = (1 - 2 / d) * squares + d**2, (count + 1 - 2 / d) * (squares - d)
    intensity = np.where(d > 1, np.minimum(ratio(top, bottom, 1.0), _MOST), 0.0)
    return Shrinkage(intensity, np.eye(covariance.shape[-1]))


def held_out(covariance: Floats, count: Floats, means: Floats) -> Shrinkage:
    """The share under which a row that was left out would be likeliest, or the above if less.

    No direction gets wider than the rows allow: with d columns and n > d rows, they understate
    a variance by at most about (1 - sqrt(d / n))**2, the lower edge of Marchenko and Pastur's law.
    """
    (correlations, d), size = _correlations(covariance), covariance.shape[-1]
    # Constant columns count as uncorrelated ones, and are taken off again below.
    correlations[:, np.arange(size), np.arange(size)] = 1.0
    values = np.maximum(np.linalg.eigvalsh(correlations), 0.0)[:, None]
    # Each mean uses up a row.
    n, shares = np.maximum(count - means, 1.0)[:, None], _SHARES[:, None]
    edge = np.maximum(1 - np.sqrt((d[:, None] + 1) / n), 0.0) ** 2
    widest = ratio(values + _LEAST * edge[..., None], edge[..., None], np.inf)
    shrunk = np.minimum((1 - shares) * values + shares, widest)
    # A row's squared distance, and how it grows when the row has no part in the estimate.
    inside = (values / shrunk).sum(axis=2) - (size - d[:, None])
    outside = ratio(inside * (n + 1), n - (1 - _SHARES) * inside, np.inf)
    best = (np.log(shrunk).sum(axis=2) + outside).argmin(axis=1)
    # Where EM has filled missing cells, the matrix is partly shrunk, and seems to need more.
    most = oracle_approximating(covariance, count, means).intensity
    intensity = np.where(count > means + 1, np.minimum(_SHARES[best], most), most)
    target = np.tile(np.eye(size), (len(count), 1, 1))
    for c in np.flatnonzero(intensity):
        ends = (widest[c, 0] - (1 - intensity[c]) * values[c, 0]) / intensity[c]
        if ends[0] < 1:
            vectors = np.linalg.eigh(correlations[c])[1]
            narrowed = vectors * np.sqrt(np.maximum(1 - ends, 0.0))
            target[c] -= narrowed @ narrowed.T
    return Shrinkage(intensity, target)


# What "auto" means, by the name that a model records.
RULES: dict[str, Callable[[Floats, Floats, Floats], Shrinkage]] = {
    "oas": oracle_approximating,
    "held_out": held_out,
}


# How shrinkage="auto" is chosen in a new fit.
RULE = "held_out"
