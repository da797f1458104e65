"""One normal component, given values and ranges of some of its cells."""

from collections.abc import Mapping

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.factors.base import Allowed, Conditional
from genlearn.factors.normal.truncation import Box


class NormalConditional(Conditional):
    """The cells are `mean + root @ z`, where fixed cells come first in z, and then ranges.

    The root is triangular in that order, so fixed cells set their part of z, ranges confine
    theirs, and the rest is free. A `covariance` of variances alone needs no `root`.
    """

    def __init__(
        self, mean: Floats, covariance: Floats, varying: Bools, given: Mapping[int, Allowed]
    ) -> None:
        is_full = covariance.ndim == 2
        self.mean = mean.copy()
        self.spread = np.sqrt(np.diagonal(covariance) if is_full else covariance)
        fixed = [j for j, ends in given.items() if ends[0] == ends[1]]
        ranged = [j for j in given if j not in fixed]
        # Proposals are best where the range that lies farthest out is met first.
        ranged.sort(
            key=lambda j: (
                min(self.mean[j] - given[j][0], given[j][1] - self.mean[j]) / self.spread[j]
            )
        )
        self.ranged, bound = ranged, fixed + ranged
        self.root: Floats | None = None
        if is_full:
            order = bound + [j for j in np.flatnonzero(varying).tolist() if j not in given]
            root = np.zeros((len(self.mean), len(order)))
            root[order] = np.linalg.cholesky(covariance[np.ix_(order, order)])
            self.root = root[:, len(fixed) :]
        else:
            root = np.zeros((len(self.mean), len(bound)))
            root[bound, np.arange(len(bound))] = self.spread[bound]
            self.spread[fixed] = 0.0
        for at, j in enumerate(fixed):
            z = float((given[j][0] - self.mean[j]) / root[j, at])
            self.mean += root[:, at] * z
            self.log_mass -= z * z / 2 + np.log(root[j, at] * np.sqrt(2 * np.pi))
        if ranged:
            low, high = np.array([given[j] for j in ranged]).T - self.mean[ranged]
            self.box = Box.of(root[ranged, len(fixed) : len(bound)], low, high)
            self.log_mass += self.box.log_bound

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        z = rng.standard_normal((len(self.mean) if self.root is None else self.root.shape[1], n))
        log_chance: Floats | float = 0.0
        if self.ranged:
            places = self.ranged if self.root is None else slice(len(self.ranged))
            z[places], log_chance = self.box.propose(n, rng)
        x = np.multiply(z, self.spread[:, None], out=z) if self.root is None else self.root @ z
        x += self.mean[:, None]
        return x, log_chance
