"""Normal scores for each class, in which the networks have only to learn how columns relate.

Scores make units, skew and outliers harmless. They also close the gaps between modes, across which
a generator finds no slope to follow, and so drops the lesser mode.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from genlearn.core import Floats, Ints
from genlearn.learning.auto.views import views_of
from genlearn.models.warp import Curve, Warp
from genlearn.sources.base import Block, part_of

# A class with fewer values in a column takes the whole table's curve.
_FEWEST_VALUES = 30
_MOST_KNOTS, _ROWS_A_KNOT = 200, 8
_MATCHED_ROWS = 8192


def _refined(curve: Curve, x: Floats, weights: Floats) -> Curve:
    """With more knots: a stretch that spans a gap spreads its rows over all of that gap."""
    values, codes = np.unique(x, return_inverse=True)
    shares = np.bincount(codes, weights) / weights.sum()
    middle = np.cumsum(shares) - shares / 2
    wanted = np.linspace(0, middle[-1], min(_MOST_KNOTS, len(x) // _ROWS_A_KNOT))
    new = np.searchsorted(middle, wanted)
    scores = ndtri(np.clip(middle[new], 1e-15, 1 - 1e-15))
    # Of equal values the first is kept, which is the curve's own knot.
    knots, kept = np.unique(np.append(curve.values, values[new]), return_index=True)
    lower, upper = (np.append(side, scores)[kept] for side in (curve.lower, curve.upper))
    return Curve(knots, lower, upper, curve.tail)


def _curves(rows: Block, widths: Ints, fewest: int) -> dict[int, Curve]:
    """By cell, for the numbers that vary and have at least `fewest` values."""
    warp, curves = views_of(rows, widths, 1)["density"].warp, {}
    assert warp is not None
    weights = np.ones(len(rows.cells)) if rows.weights is None else rows.weights
    for j, curve in zip(warp.columns.tolist(), warp.curves, strict=True):
        seen = ~np.isnan(rows.cells[:, j])
        if seen.sum() >= fewest:
            curves[j] = _refined(curve, rows.cells[seen, j], weights[seen])
    return curves


def _matched(curve: Curve, scores: Floats) -> Curve:
    """The curve that makes of these scores what `curve` makes of standard normal ones."""
    normal = ndtri((np.arange(len(scores)) + 0.5) / len(scores))
    shifts = np.sort(scores) - normal
    lower, upper = (side + np.interp(side, normal, shifts) for side in (curve.lower, curve.upper))
    return Curve(curve.values, lower, upper, curve.tail)


class Scaling:
    """A warp for each class. All have the same columns: the numbers that vary in the table."""

    def __init__(self, rows: Block, widths: Ints, n_classes: int) -> None:
        self.pooled = _curves(rows, widths, 0)
        self.columns = np.array(list(self.pooled), np.int64)
        self.own = [
            _curves(part_of(rows, rows.labels == label), widths, _FEWEST_VALUES)
            for label in range(n_classes)
        ]

    def _warp(self, own: dict[int, Curve]) -> Warp:
        return Warp(self.columns, tuple((self.pooled | own).values()))

    def warps(self) -> tuple[Warp, ...]:
        return tuple(map(self._warp, self.own))

    def matched(self, draw: Callable[[Ints], Floats]) -> tuple[Warp, ...]:
        """The warps for a generator that `draw`s scores for given classes.

        A class's own scores should be standard normal, but a generator's are only nearly so, and
        thin in the tails. Taking them by their ranks mends that, and keeps how columns relate.
        """
        warps = []
        for label, own in enumerate(self.own):
            scores = draw(np.full(_MATCHED_ROWS if own else 0, label))
            lines = dict(zip(self.pooled, scores.T, strict=True))
            warps.append(self._warp({j: _matched(curve, lines[j]) for j, curve in own.items()}))
        return tuple(warps)
