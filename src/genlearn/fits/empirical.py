"""Estimates of a distribution that assume no family."""

from typing import Any

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.core.arrays import ratio


def in_order_of(order: Any, *arrays: Any) -> list[Floats]:
    """Each array, broadcast, with each column's rows in that column's `order`."""
    return [np.take_along_axis(np.broadcast_to(array, order.shape), order, 0) for array in arrays]


def kaplan_meier(
    times: Floats, events: Bools, weights: Floats, entries: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each column's times in order, and the share that survives beyond each.

    A row is at risk only from its entry, if `entries` (n,) are given. Among equal times, events
    come first, and only the last of them has the share that survives them all.
    """
    order = np.lexsort((~events, times), axis=0)
    ordered, ended, counts = in_order_of(order, times, events, weights)
    at_risk = counts[::-1].cumsum(axis=0)[::-1]
    if entries is not None:
        by_entry = np.argsort(entries)
        to_come = np.append(weights[by_entry, 0][::-1].cumsum()[::-1], 0.0)
        at_risk = at_risk - to_come[np.searchsorted(entries[by_entry], ordered, side="right")]
    return ordered, np.cumprod(1 - np.minimum(ratio(counts * ended, at_risk), 1), axis=0)


def turnbull(lower: Floats, upper: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct upper bounds, and the likeliest cdf at each, for values in `(lower, upper]`."""
    points = np.unique(upper)
    stop = np.searchsorted(points, upper) + 1
    start = np.minimum(np.searchsorted(points, lower, side="right"), stop - 1)
    masses, size = np.full(len(points), 1 / len(points)), len(points) + 1
    # Self-consistency: each value shares its weight among the points that it could be.
    for _ in range(2000):
        cdf = np.append(0.0, masses.cumsum())
        pull = ratio(weights / weights.sum(), cdf[stop] - cdf[start])
        growth = (np.bincount(start, pull, size) - np.bincount(stop, pull, size)).cumsum()[:-1]
        masses = masses * growth
        if growth.max() < 1 + 1e-5:
            break
    return points, masses.cumsum()
