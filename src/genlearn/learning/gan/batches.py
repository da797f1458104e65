"""The real rows that the critic is shown."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.models.features import Features
from genlearn.models.warp import Curve, Warp
from genlearn.sources.base import Block

# Keeps the score of an atom at either end finite.
_LEAST_SHARE = 1e-7


class Batch(NamedTuple):
    """Features, which are 0 where they were not `observed`, and their rows' classes."""

    values: Floats
    observed: Bools
    labels: Ints


def _shares(curve: Curve, x: Floats) -> Floats:
    """The share of the column below each value, and that up to it. They differ at an atom."""
    at = np.minimum(np.searchsorted(curve.values, x), len(curve.values) - 1)
    ends = np.where(curve.values[at] == x, [curve.lower[at], curve.upper[at]], curve.forward(x))
    return np.asarray(np.clip(ndtr(ends), _LEAST_SHARE, 1 - _LEAST_SHARE))


class RealRows:
    """Draws training rows by their weights, with replacement."""

    def __init__(self, rows: Block, features: Features, warps: tuple[Warp, ...]) -> None:
        assert rows.labels is not None
        self.cells, self.labels = rows.cells, rows.labels
        self.features, self.n_classes = features, len(warps)
        weights = np.ones(len(rows.cells)) if rows.weights is None else rows.weights
        # The generator is told the class, so a rare one can have more than its share of turns.
        chances = weights / np.sqrt(np.bincount(rows.labels, weights))[rows.labels]
        self.cumulative = np.cumsum(chances)
        self.shares = np.empty((2, len(rows.cells), features.n_scores))
        for label, warp in enumerate(warps):
            own = np.flatnonzero(rows.labels == label)
            for at, j in enumerate(warp.columns):
                self.shares[:, own, at] = _shares(warp.curves[at], rows.cells[own, j])

    def draw(self, n: int, rng: np.random.Generator) -> Batch:
        rows = np.searchsorted(self.cumulative, rng.random(n) * self.cumulative[-1])
        cells, (below, above), features = self.cells[rows], self.shares[:, rows], self.features
        # An atom is spread over its scores, or the critic would know a real row by hitting it.
        scores = ndtri(below + (above - below) * rng.random(below.shape))
        values = np.hstack([np.nan_to_num(scores), features.one_hot(cells[:, features.categories])])
        return Batch(values, features.observed(cells), self.labels[rows])

    def centres(self, rng: np.random.Generator) -> Floats:
        """Roughly each class's mean scores and log shares of levels, for the generator's start."""
        totals, counts = np.zeros((2, self.n_classes, len(self.features.cells)))
        for _ in range(16):
            batch = self.draw(1024, rng)
            np.add.at(totals, batch.labels, batch.values)
            np.add.at(counts, batch.labels, batch.observed.astype(np.float64))
        split = self.features.n_scores
        return np.hstack([ratio(totals, counts)[:, :split], np.log(totals[:, split:] + 0.5)])
