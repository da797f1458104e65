"""A column's ordered bins, their places on an axis of scores, and their halving."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import (
    Bools,
    Floats,
    Ints,
    ratio,
    require_floats,
    require_indices,
    require_shape,
)


def middle(shares: Floats) -> int:
    """How many of two or more bins go to the left, so that the halves weigh most nearly alike."""
    below = np.cumsum(shares)
    return int(abs(below[:-1] - below[-1] / 2).argmin()) + 1


class Halving(NamedTuple):
    """Node `k` parts the bins `first[k]` to `k` from those up to, and without, `stop[k]`.

    `children` (nodes, 2) holds nodes, or `~bin`; so does `root`. In `order`, parents come first.
    """

    root: int
    first: Ints
    stop: Ints
    children: Ints
    order: Ints

    @classmethod
    def of(cls, shares: Floats) -> "Halving":
        n = len(shares) - 1
        first, stop, order = np.zeros((3, n), dtype=np.int64)
        children, done = np.zeros((n + 1, 2), dtype=np.int64), 0
        pending = [(0, n + 1, (n, 0))]
        while pending:
            low, high, parent = pending.pop()
            if high - low == 1:
                children[parent] = ~low
                continue
            children[parent] = order[done] = node = low + middle(shares[low:high]) - 1
            first[node], stop[node], done = low, high, done + 1
            pending += [(node + 1, high, (node, 1)), (low, node + 1, (node, 0))]
        return cls(int(children[n, 0]), first, stop, children[:n], order)


@dataclass(frozen=True, eq=False)
class OrderedBins:
    """Bins with their `shares` of the training rows, parted at the ascending scores `cuts`."""

    shares: Floats
    cuts: Floats

    def check(self, width: int) -> None:
        """Raise unless they suit a column of `width` levels; 0 for a number."""
        require_floats("the bins' shares", self.shares, max(len(self.shares), 1))
        require_floats("the bins' cuts", self.cuts, len(self.shares) - 1)
        if (self.shares <= 0).any() or (np.diff(self.cuts) <= 0).any():
            raise ValueError("A bin has no width.")

    @cached_property
    def halving(self) -> Halving:
        return Halving.of(self.shares)

    @cached_property
    def bounds(self) -> Floats:
        """Bin `b` has the scores from `bounds[b]` to `bounds[b + 1]`."""
        return np.concatenate([[-np.inf], self.cuts, [np.inf]])

    @cached_property
    def node_features(self) -> Floats:
        """Each node's place, and its share of the rows."""
        below, halving = np.append(0, np.cumsum(self.shares)), self.halving
        held = below[halving.stop] - below[halving.first]
        return np.column_stack([np.arange(len(held)), np.round(held, 6)])

    @cached_property
    def points(self) -> Bools:
        """Which bins hold a single value."""
        return np.ones(len(self.shares), dtype=bool)

    def locate(self, values: Floats) -> Ints:
        """The bin of each value, or the nearest. None may be empty."""
        raise NotImplementedError

    def value(self, bins: Ints, scores: Floats) -> Floats:
        """The value at a score within each bin, before any rounding."""
        raise NotImplementedError

    def rounded(self, bins: Ints, values: Floats) -> Floats:
        return values

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True, eq=False)
class LevelBins(OrderedBins):
    """Bin `b` is the level `levels[b]` of a category."""

    levels: Ints

    def check(self, width: int) -> None:
        super().check(width)
        require_shape("the bins' levels", self.levels, len(self.shares))
        require_indices("the bins' levels", self.levels, width)
        if len(np.unique(self.levels)) != width or len(self.levels) != width:
            raise ValueError("The bins are for other levels.")

    @cached_property
    def places(self) -> Ints:
        return np.argsort(self.levels)

    def locate(self, values: Floats) -> Ints:
        return self.places[values.astype(np.int64)]

    def value(self, bins: Ints, scores: Floats) -> Floats:
        return self.levels[bins].astype(np.float64)


@dataclass(frozen=True, eq=False)
class NumberBins(OrderedBins):
    """Bin `b` has the values from `low[b]` to `high[b]`, which rise evenly with the score.

    The outer bins have no last score. Their values leave the inner end at the slopes `tails`, and
    level off toward the outer end if that is finite. Unless `step` is 0, values are rounded to
    multiples of `step / scale`, and a bin with several ends halfway between two multiples.
    """

    low: Floats
    high: Floats
    tails: Floats
    step: float
    scale: float

    def check(self, width: int) -> None:
        super().check(width)
        require_shape("the bins' lower ends", self.low, len(self.shares))
        require_shape("the bins' upper ends", self.high, len(self.shares))
        require_floats("the bins' tails", self.tails, 2)
        ends = np.column_stack([self.low, self.high]).ravel()
        ordered = (ends[1:] >= ends[:-1]).all() and np.isfinite(ends[1:-1]).all()
        sized = (self.tails > 0).all() and 0 <= self.step < np.inf and 0 < self.scale < np.inf
        if width or not (ordered and sized and (len(self.low) > 1 or self.points[0])):
            raise ValueError("The bins are not those of a number.")

    @property
    def unit(self) -> float:
        return self.step / self.scale

    @cached_property
    def points(self) -> Bools:
        return np.asarray(self.low == self.high)

    @cached_property
    def _lines(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For each bin a score, the value there, the slope, and the signed room of a tail."""
        score, value = self.bounds[:-1].copy(), self.low.copy()
        score[0], value[0] = self.cuts[0] if len(self.cuts) else 0.0, self.high[0]
        slope, room = np.zeros((2, len(score)))
        slope[1:-1] = (self.high - self.low)[1:-1] / np.diff(self.cuts)
        for b, side, tail in zip((0, -1), (-1, 1), self.tails, strict=True):
            if not self.points[b]:
                slope[b], room[b] = tail, side * min(self.high[b] - self.low[b], 1e12 * tail)
        return score, value, slope, room

    def locate(self, values: Floats) -> Ints:
        bins = np.searchsorted(self.high[:-1] / 2 + self.low[1:] / 2, values)
        # A single value may be the very end of the bin before it.
        following = np.minimum(bins + 1, len(self.low) - 1)
        return np.where(self.points[following] & (self.low[following] == values), following, bins)

    def value(self, bins: Ints, scores: Floats) -> Floats:
        score, value, slope, room = (line[bins] for line in self._lines)
        rise = slope * (scores - score)
        levelled = -room * np.expm1(-ratio(abs(rise), abs(room)))
        return np.asarray(value + np.where(room == 0, rise, levelled))

    def score(self, bins: Ints, values: Floats) -> tuple[Floats, Floats]:
        """The inverse of `value`, and the slope of `value` there, which is 0 for single values."""
        score, value, slope, room = (line[bins] for line in self._lines)
        rise = np.clip(values, self.low[bins], self.high[bins]) - value
        used = np.minimum(ratio(abs(rise), abs(room)), 1 - 1e-15)
        rise = np.where(room == 0, rise, -room * np.log1p(-used))
        return score + ratio(rise, slope), slope * (1 - used)

    def rounded(self, bins: Ints, values: Floats) -> Floats:
        if not self.step:
            return values
        low, high = self.low[bins], self.high[bins]
        inside = np.clip(values, low + self.unit / 4, high - self.unit / 4)
        # Adding zero turns -0.0 into 0.0.
        return np.where(
            low == high, low, np.rint(inside / self.unit) * self.step / self.scale + 0.0
        )
