"""What measuring an empty cell might show, under each component of a mixture."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from genlearn.core import Floats
from genlearn.factors import CellFactor

# Marks reach so many standard deviations, or as far in probability.
_REACH = 6.0
_MARKS, _MOST_MARKED = 96, 16


class Measurement(NamedTuple):
    """One cell in some rows. `marks` (n, m) ascend, and lie close wherever it is likely to fall.

    `cdf` takes values (n, m) to their distribution functions under each component, (k, n, m).
    """

    marks: Floats
    cdf: Callable[[Floats], Floats]


def quantile_marks(factor: CellFactor, at: int) -> Floats:
    """Quantiles of an independent column under its components, found by bisection."""
    marked = np.unique(np.linspace(0, factor.k - 1, 2 * _MOST_MARKED).astype(np.int64))
    count = max(_MARKS // len(marked), 7)
    levels = scipy.special.ndtr(np.linspace(-1, 1, count) * min(_REACH, count / 2))
    components, levels = marked.repeat(count), np.tile(levels, len(marked))
    # On this scale, 64 halvings find any value to its last digits.
    low, high = np.outer([-350.0, 350.0], np.ones(len(levels)))
    for _ in range(64):
        middle = (low + high) / 2
        with np.errstate(all="ignore"):
            short = factor.cdf(at, np.sinh(middle))[components, np.arange(len(levels))] < levels
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.unique(np.sinh(high))


def independent_measurement(factor: CellFactor, at: int, marks: Floats, n: int) -> Measurement:
    def cdf(values: Floats) -> Floats:
        distinct, places = np.unique(values, return_inverse=True)
        with np.errstate(all="ignore"):
            return np.nan_to_num(factor.cdf(at, distinct))[:, places.reshape(values.shape)]

    return Measurement(np.tile(marks, (n, 1)), cdf)


def normal_measurement(mean: Floats, variance: Floats, shares: Floats) -> Measurement:
    """All three are (k, n). Half of the marks span the whole, and half its largest components."""
    spread, centre = np.sqrt(variance), (shares * mean).sum(axis=0)
    whole = np.sqrt((shares * (variance + (mean - centre) ** 2)).sum(axis=0))
    largest = np.argsort(-shares, axis=0, kind="stable")[:_MOST_MARKED]
    count = _MARKS // 2 // len(largest)
    steps = np.linspace(-1, 1, count) * min(_REACH, count / 2)
    own = [np.take_along_axis(part, largest, axis=0).T[..., None] for part in (mean, spread)]
    marks = [
        centre[:, None] + whole[:, None] * np.linspace(-_REACH, _REACH, _MARKS // 2),
        (own[0] + own[1] * steps).reshape(len(centre), -1),
    ]

    def cdf(values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            below: Floats = scipy.special.ndtr((values - mean[..., None]) / spread[..., None])
        return np.nan_to_num(below, copy=False)

    return Measurement(np.sort(np.concatenate(marks, axis=1), axis=1), cdf)
