"""Cutting a column into ordered bins."""

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.kernels.extents import MOST_DECIMALS
from genlearn.models.trees.bins import LevelBins, NumberBins, middle

# A value needs this many rows to get a bin of its own, and a bin in a tail has about as many.
_FEW = 5


def _logistic_cuts(shares: Floats) -> Floats:
    """The cuts at which the standard logistic gives each bin its share."""
    return np.asarray(np.log(np.cumsum(shares)[:-1] / np.cumsum(shares[::-1])[-2::-1]))


def _shares(mass: Floats) -> Floats:
    """No share is so small that the cuts around it could not be told apart."""
    shares = np.maximum(mass / mass.sum(), 1e-9)
    return np.asarray(shares / shares.sum())


def level_bins(codes: Floats, weights: Floats, width: int, profile: Floats) -> LevelBins:
    """Order the levels so that every halving parts those whose rows differ most in `profile`."""
    from scipy.sparse import csr_array

    own = csr_array((weights, (codes.astype(np.int64), np.arange(len(codes)))), (width, len(codes)))
    mass = own.sum(axis=1)
    means, shares = own @ profile / (mass[:, None] + 2), _shares(np.where(mass > 0, mass, 0.1))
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
    around = np.convolve(counts, np.ones(9))[4:-4] - counts
    common = (counts >= _FEW) & ((counts >= n / most) | (counts >= _FEW + around))
    common[np.argsort(-counts, kind="stable")[most:]] = False
    # Where hardly a value is seen only once, a new row is unlikely to bring another.
    if len(counts) <= 1.5 * most and (counts == 1).sum() <= n / 100 and n >= 2 * len(counts):
        common[:] = True
    # A rare extreme starts an open tail, and a frequent one is a floor or a cap.
    for end, inner in ((0, 1), (-1, -2)):
        common[end] &= counts[end] >= max(_FEW, min(n / 100, counts[inner])) or len(counts) == 2
    return np.asarray(common)


def _grid(values: Floats) -> tuple[float, float]:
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
    step, scale = _grid(values[~common] if (~common).sum() >= 12 else values)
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
