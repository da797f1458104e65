"""Quantile mapping, which gives a column's draws the distribution of its real values.

A bin's smooth density knows nothing of round sums and other values on which rows heap up. A map
by rank puts draws on them without changing any row's place. Copying a histogram's chance bumps
would give the rows away too, so only a share of the draws is mapped.
"""

from dataclasses import dataclass

import numpy as np

from genlearn.conditional.bins import NumberBins
from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.core.records import record
from genlearn.rules.base import rounded
from genlearn.table.survey import Limit


def spread(x: Floats, width: float, rng: np.random.Generator) -> Floats:
    """Over their step, so that a part of the equal ones can be moved."""
    return x + width * (rng.random(len(x)) - 0.5)


@record(
    "margin", drawn="n", real="n", fixed="m", share=">=0 <=1", width=">=0", step=">=0", scale=">0"
)
@dataclass(frozen=True, eq=False)
class Margin:
    """Straight lines from the points `drawn` to the points `real`, and a shift beyond them.

    It is flat at each value on which real rows heap up, such as a round sum. Draws are first
    spread over `width`, and afterwards rounded to multiples of `step / scale` unless they landed
    on such a value. Only a `share` of the draws is moved, and none of the `fixed` values.
    """

    drawn: Floats
    real: Floats
    fixed: Floats
    share: float
    width: float
    step: float
    scale: float

    def apply(self, x: Floats, rng: np.random.Generator) -> Floats:
        at = spread(x, self.width, rng)
        moved = np.interp(at, self.drawn, self.real) + (at - np.clip(at, *self.drawn[[0, -1]]))
        heaped = np.isin(moved, self.real[1:][np.diff(self.real) == 0])
        moved = np.where(heaped, moved, rounded(moved, Limit(step=self.step, scale=self.scale)))
        return np.where(np.isin(x, self.fixed) | (rng.random(len(x)) >= self.share), x, moved)


# A column of so few values is a set of codes, and a value with this share is a case of its own.
# Neither may be traded for its neighbour.
_FEW_VALUES, _FIXED_SHARE = 20, 0.15
# Between heaps there are at most so many points, with at least so many rows from one to the next.
_POINTS, _ROWS_A_POINT = 300, 5
_NEIGHBOURS = 20


def _share(bins: NumberBins, values: Floats, counts: Ints, drawn: Floats) -> float:
    """The share of draws to map, by the leave-one-out likelihood of the values without a bin."""
    points = bins.low[bins.points]
    binless, ranked = ~np.isin(values, points), np.sort(drawn[~np.isin(drawn, points)])
    values, counts = values[binless], counts[binless]
    if len(ranked) <= _NEIGHBOURS or not (counts > 1).any():
        return 0.0
    # The chance of drawing a value goes by the density of the nearest draws.
    first = np.maximum(np.searchsorted(ranked, values) - _NEIGHBOURS // 2, 0)
    last = np.minimum(np.searchsorted(ranked, values, "right") + _NEIGHBOURS // 2, len(ranked) - 1)
    low, high = ranked[first], ranked[last]
    near = np.searchsorted(ranked, high, "right") - np.searchsorted(ranked, low)
    chances = ratio(near * bins.unit, high - low + bins.unit) / len(ranked) + 1e-12
    left_out, weights = (counts - 1) / (counts.sum() - 1), np.linspace(0, 0.999, 40)[:, None]
    best = weights[(np.log(weights * left_out + (1 - weights) * chances) @ counts).argmax(), 0]
    # Mapped draws give the share of the values seen once back to new ones.
    return float(min(best * counts.sum() / counts[counts > 1].sum(), 1.0))


def margin_of(
    bins: NumberBins, real: Floats, weights: Floats, drawn: Floats, rng: np.random.Generator
) -> Margin | None:
    """The share of rare values goes to new ones, so that none of them is stored."""
    values, codes, counts = np.unique(real, return_inverse=True, return_counts=True)
    mass = np.bincount(codes, weights) / weights.sum()
    free = mass < _FIXED_SHARE
    fixed, values, counts, mass = values[~free], values[free], counts[free], mass[free]
    drawn = drawn[~np.isin(drawn, fixed)]
    if len(values) <= _FEW_VALUES or len(drawn) < counts.sum() / 4:
        return None
    heaps, share = counts >= _ROWS_A_POINT, _share(bins, values, counts, drawn)
    if not share:
        return None
    above = np.cumsum(mass) / mass.sum()
    # The other points lie halfway between two values, and leave the extremes to the drawn tails.
    rows = np.cumsum(counts)[:-1]
    turns = np.diff(rows // max(counts.sum() // _POINTS, _ROWS_A_POINT), prepend=0) > 0
    between = turns & (rows <= counts.sum() - _ROWS_A_POINT) & ~heaps[1:] & ~heaps[:-1]
    below = np.append(0, above[:-1])
    levels = np.concatenate([below[heaps], above[heaps], above[:-1][between]])
    points = np.concatenate(
        [values[heaps], values[heaps], (values[:-1] / 2 + values[1:] / 2)[between]]
    )
    if len(points) < 2:
        return None
    order, width = np.lexsort((levels, points)), bins.unit or 1e-9 * float(np.ptp(values))
    ranked = np.sort(spread(drawn, width, rng))
    ends = np.interp(levels[order], np.linspace(0, 1, len(ranked)), ranked)
    # A heap at either end is a floor or a cap, and takes all that lies beyond it.
    ends[[0, -1]] += np.array([-1e6, 1e6]) * np.ptp(ranked) * heaps[[0, -1]]
    return Margin(ends, points[order], fixed, share, width, bins.step, bins.scale)
