"""A column's ordered bins: where they are cut, their axis of scores, and their binary tree."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import (
    Bools,
    Floats,
    Ints,
    point_masses,
    ratio,
    require_indices,
)
from genlearn.core.kernels.extents import MOST_DECIMALS
from genlearn.core.records import record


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


@record(None, shares="bins >0")
@dataclass(frozen=True, eq=False)
class OrderedBins:
    """Bins with their `shares` of the training rows, parted at the ascending scores `cuts`."""

    shares: Floats
    cuts: Floats

    def check(self, width: int) -> None:
        """Raise unless they suit a column of `width` levels; 0 for a number."""
        if self.cuts.shape != (len(self.shares) - 1,) or (np.diff(self.cuts) <= 0).any():
            raise ValueError("The cuts do not lie between the bins.")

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


@record("level_bins", levels="bins")
@dataclass(frozen=True, eq=False)
class LevelBins(OrderedBins):
    """Bin `b` is the level `levels[b]` of a category."""

    levels: Ints

    def check(self, width: int) -> None:
        super().check(width)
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


@record("number_bins", low="bins inf", high="bins inf", tails="2 >0", step=">=0", scale=">0")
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
        ends = np.column_stack([self.low, self.high]).ravel()
        ordered = (ends[1:] >= ends[:-1]).all() and np.isfinite(ends[1:-1]).all()
        if width or not (ordered and (len(self.low) > 1 or self.points[0])):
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

    def dominant(self) -> int | None:
        """The bin of a value that is far commoner than any other, as 0 is among amounts.

        What makes that value likely need not move the others, so it gets a model of its own.
        """
        single = np.where(self.points, self.shares, 0.0)
        place, varied = int(single.argmax()), self.shares[~self.points].sum()
        others = np.delete(self.shares, place)
        if len(others) < _FEW or single[place] < _DOMINANT:
            return None
        # Small counts have a common 0 too, but there it is one step on the same scale.
        stands_out = single[place] > 3 * others.max() and varied > others.sum() / 4
        return place if stands_out else None

    def without(self, place: int) -> "NumberBins":
        """The other bins, which share all the rows."""
        shares, low, high = (np.delete(each, place) for each in (self.shares, self.low, self.high))
        cuts = np.delete(self.cuts, min(place, len(self.cuts) - 1))
        return replace(self, shares=shares / shares.sum(), cuts=cuts, low=low, high=high)

    def on_axis_of(self, others: OrderedBins, place: int) -> "NumberBins":
        """With the cuts and tails that were fitted to the bins `without(place)`."""
        assert isinstance(others, NumberBins)
        cuts = others.cuts
        # The bin beside an extreme needs an outer end. An inner value takes no room on the axis.
        added = [
            2 * cuts[0] - cuts[1],
            *np.nextafter(cuts + 1e-12, np.inf),
            2 * cuts[-1] - cuts[-2],
        ]
        cuts = np.insert(cuts, min(place, len(cuts)), added[place])
        return replace(self, cuts=cuts, tails=others.tails)


# A value needs this many rows to get a bin of its own, and a bin in a tail has about as many.
_FEW = 5
# The least share of the rows at which a single value is modelled apart.
_DOMINANT = 0.15


def _logistic_cuts(shares: Floats) -> Floats:
    """The cuts at which the standard logistic gives each bin its share."""
    return np.asarray(np.log(np.cumsum(shares)[:-1] / np.cumsum(shares[::-1])[-2::-1]))


def _shares(mass: Floats) -> Floats:
    """No share is so small that the cuts around it could not be told apart."""
    shares = np.maximum(mass / mass.sum(), 1e-9)
    return np.asarray(shares / shares.sum())


def level_bins(
    codes: Floats,
    weights: Floats,
    width: int,
    profile: Floats,
    profiled: Ints | slice = slice(None),
) -> LevelBins:
    """Order the levels so that every halving parts those whose rows differ most in `profile`.

    That has only the rows `profiled`.
    """
    from scipy.sparse import csr_array

    membership = csr_array(
        (weights, (codes.astype(np.int64), np.arange(len(codes)))), (width, len(codes))
    )
    mass, members = membership.sum(axis=1), membership[:, profiled]
    means = members @ profile / (members.sum(axis=1)[:, None] + 2)
    shares = _shares(np.where(mass > 0, mass, 0.1))
    levels, pending = np.arange(width), [(0, width, np.ones(profile.shape[1]))]
    while pending and profile.shape[1]:
        first, stop, earlier = pending.pop()
        if stop - first > 1:
            group = levels[first:stop]
            apart = means[group] - np.average(means[group], axis=0, weights=shares[group])
            axis = np.linalg.svd(apart * np.sqrt(shares[group, None]), full_matrices=False)[2][0]
            # Where "right" means the same at a node and at its parent, one split serves both.
            axis *= np.copysign(1, axis @ earlier)
            group[:] = group[np.argsort(apart @ axis, kind="stable")]
            cut = first + middle(shares[group])
            pending += [(first, cut, axis), (cut, stop, axis)]
    return LevelBins(shares[levels], _logistic_cuts(shares[levels]), levels)


def _common(counts: Ints, most: int) -> Bools:
    """Which of a column's distinct values get a bin of their own."""
    n = counts.sum()
    common = (counts >= _FEW) & (counts >= n / most) | point_masses(counts)
    common[np.argsort(-counts, kind="stable")[most:]] = False
    # Where hardly a value is seen only once, a new row is unlikely to bring another.
    if len(counts) <= 1.5 * most and (counts == 1).sum() <= n / 100 and n >= 2 * len(counts):
        common[:] = True
    # A rare extreme starts an open tail, and a frequent one is a floor or a cap.
    for end, inner in ((0, 1), (-1, -2)):
        common[end] &= counts[end] >= max(_FEW, min(n / 100, counts[inner])) or len(counts) == 2
    return np.asarray(common)


def grid_of(values: Floats) -> tuple[float, float]:
    """The step and scale of which all values are multiples; a step of 0 if there are none."""
    for decimals in range(MOST_DECIMALS + 1):
        scale = 10.0**decimals
        if abs(values).max() < 2**50 / scale and (np.rint(values * scale) / scale == values).all():
            steps = np.rint(values * scale).astype(np.int64)
            return float(np.gcd.reduce(steps)) if len(values) >= 12 else 1.0, scale
    return 0.0, 1.0


def _firsts(shares: Floats, common: Bools, n: int, most: int) -> Ints:
    """The first distinct value of each bin. Bins weigh alike, but halve toward the extremes."""
    light = np.where(common, 0.0, shares)
    rows = light.sum() * n
    count = int(min(max(rows / (2 * _FEW), min(rows / 2.5, 5)), most * max(light.sum(), 0.25)))
    count = max(count, 2)
    tail = 0.5 ** np.arange(1, 5) / count
    tail = tail[tail * rows >= _FEW]
    levels = np.sort(np.concatenate([np.arange(1, count) / count, tail, 1 - tail]))
    groups = np.searchsorted(levels * light.sum(), np.cumsum(light) - light / 2)
    starts = (np.diff(groups) > 0) | common[1:] | common[:-1]
    starts[len(starts) // 2] |= not starts.any()
    return np.flatnonzero(np.append(True, starts))


def number_bins(column: Floats, weights: Floats, most: int) -> NumberBins:
    """About `most` bins. The outer ones are open, but keep the sign that all values have."""
    values, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(values) == 1:
        return NumberBins(np.ones(1), np.empty(0), values, values, np.ones(2), 0.0, 1.0)
    shares, common = _shares(np.bincount(codes, weights).astype(np.float64)), _common(counts, most)
    first = _firsts(shares, common, len(column), most)
    last, point = np.append(first[1:], len(values)) - 1, common[first]
    step, scale = grid_of(values[~common] if (~common).sum() >= 12 else values)
    unit, least, greatest = step / scale, values[first], values[last]
    # Two bins of many values meet halfway. Beside a single value, a bin keeps to its own range.
    meeting = greatest[:-1] / 2 + least[1:] / 2
    floor = 0.0 if values[0] == 0 else unit if values[0] > 0 else -np.inf
    ceiling = 0.0 if values[-1] == 0 else -unit if values[-1] < 0 else np.inf
    if step:
        meeting = (np.floor(np.round(meeting / unit, 6)) + 0.5) * unit
    lower = np.where(point[:-1], least[1:] - unit / 2, meeting)
    upper = np.where(point[1:], greatest[:-1] + unit / 2, meeting)
    if not step:
        lower, upper = (
            np.where(one, meeting, end)
            for one, end in ((first[1:] == last[1:], lower), (first[:-1] == last[:-1], upper))
        )
    low = np.where(point, least, np.append(floor - unit / 2, np.maximum(lower, greatest[:-1])))
    high = np.where(point, least, np.append(np.minimum(upper, least[1:]), ceiling + unit / 2))
    shares = np.add.reduceat(shares, first)
    return NumberBins(shares, _logistic_cuts(shares), low, high, np.ones(2), step, scale)
