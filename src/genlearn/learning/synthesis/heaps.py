"""Finding the values on which a column heaps up more than its conditional's draws do."""

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.models.synthesis.heaps import Heaps
from genlearn.models.trees.bins import NumberBins
from genlearn.models.trees.conditional import Conditional

# Real values must be equal this much more often than drawn ones, and in so many more pairs.
_MORE_OFTEN, _MORE_PAIRS = 1.2, 10
_DRAWS = 6000


def _matching(x: Floats) -> float:
    """The chance that two of the values are equal."""
    counts = np.unique(x, return_counts=True)[1]
    return float(counts @ (counts - 1)) / max(len(x) * (len(x) - 1), 1)


def heaps_of(conditional: Conditional, rows: Floats, rng: np.random.Generator) -> Heaps | None:
    """Each value that `rows` repeat takes its share of its bin's draws.

    The share of those seen once goes to new values, as by Good and Turing's estimate. So no value
    that belongs to a single row is stored.
    """
    bins, real = conditional.bins, rows[:, conditional.column]
    if not isinstance(bins, NumberBins):
        return None
    real = real[~bins.points[bins.locate(real)]]
    pairs = len(real) * (len(real) - 1) / 2
    if _matching(real) * pairs < _MORE_PAIRS:
        return None
    drawn = conditional.draw(rows[rng.integers(len(rows), size=_DRAWS)], rng)
    drawn = drawn[~bins.points[bins.locate(drawn)]]
    if _matching(real) < _MORE_OFTEN * _matching(drawn) + _MORE_PAIRS / pairs:
        return None
    real_bins, drawn_bins, found = bins.locate(real), bins.locate(drawn), []
    drawn = drawn + bins.unit * (rng.random(len(drawn)) - 0.5)
    for b in np.intersect1d(real_bins, drawn_bins):
        values, counts = np.unique(real[real_bins == b], return_counts=True)
        ends = np.quantile(drawn[drawn_bins == b], np.append(0, counts.cumsum()) / counts.sum())
        ends[[0, -1]] = np.clip([bins.low[b], bins.high[b]], drawn.min(), drawn.max())
        found.append(np.array([values, ends[:-1], ends[1:]])[:, counts > 1])
    values, low, high = np.concatenate([np.empty((3, 0)), *found], axis=1)
    return Heaps(values, low, high, bins.low[bins.points], bins.unit) if len(values) else None
