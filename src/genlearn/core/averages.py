"""Weighted summaries of each column of an array. Weights broadcast, and None means all 1."""

import numpy as np

from genlearn.core.arrays import Floats


def average(x: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return np.asarray(x.mean(axis=0))
    return np.asarray((x * weights).sum(axis=0) / weights.sum(axis=0))


def mean_and_variance(x: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The second pass corrects the mean's rounding, so a constant column has variance 0."""
    mean = average(x, weights)
    mean = mean + average(x - mean, weights)
    return mean, average((x - mean) ** 2, weights)


def extremes(x: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The least and the greatest value that has any weight."""
    if weights is None:
        return x.min(axis=0), x.max(axis=0)
    counted = weights > 0
    return np.where(counted, x, np.inf).min(axis=0), np.where(counted, x, -np.inf).max(axis=0)


def quantiles(x: Floats, weights: Floats | None, *shares: float) -> Floats:
    """A row for each share. One that falls between two values gets their midpoint."""
    if weights is None:
        return np.asarray(np.quantile(x, shares, axis=0, method="averaged_inverted_cdf"))
    x, weights = np.broadcast_arrays(x, weights)
    order = np.argsort(x, axis=0)
    x, running = np.take_along_axis(x, order, 0), np.take_along_axis(weights, order, 0).cumsum(0)

    def first_beyond(share: float) -> Floats:
        rows = (running > share * running[-1]).argmax(axis=0)
        return np.asarray(np.take_along_axis(x, rows[None], 0)[0])

    return np.array([(first_beyond(p - 1e-13) + first_beyond(p + 1e-13)) / 2 for p in shares])
