"""What a distribution holds beyond a point: the hazard there, and the mean of the rest."""

from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.distributions.base import Member

_GAUSS = np.polynomial.legendre.leggauss(8)
_LAGUERRE = np.polynomial.laguerre.laggauss(24)
_MOST_TERMS = 2**16
# Below this a probability is about to underflow, and its logarithm may have lost digits.
_LEAST_LOG = -690.0


def _ahead_of(values: Any, like: Floats) -> Floats:
    """`values` along a new first axis."""
    return np.reshape(values, (-1,) + (1,) * np.ndim(like))


def _far_hazard(member: Member, x: Floats) -> Floats:
    """From the density alone, which so far out falls nearly exponentially."""
    own = member.log_prob(x)
    if member.support.whole:
        later = member.log_prob(x + _ahead_of(np.arange(4096), x))
        return np.asarray(1 / np.exp(later - own).sum(axis=0))
    step = 1e-6 * (x - member.quantile(0.5))
    rate, (points, weights) = (own - member.log_prob(x + step)) / step, _LAGUERRE
    later = member.log_prob(x + _ahead_of(points, x) / rate) - own
    return np.asarray(rate / (_ahead_of(weights * np.exp(points), x) * np.exp(later)).sum(axis=0))


@np.errstate(all="ignore")
def hazard(member: Member, x: Floats) -> Floats:
    own, left = member.log_prob(x), member.log_survival(x - 1 if member.support.whole else x)
    rate = np.exp(own - left)
    lost = np.isneginf(left) & (own < _LEAST_LOG) & np.isfinite(own)
    if lost.any():
        rate = np.where(lost, _far_hazard(member, np.broadcast_to(x, lost.shape)), rate)
    return np.minimum(rate, 1.0) if member.support.whole else rate


def _excess_of_counts(member: Member, start: Floats, mean: Floats) -> Floats:
    """`E max(X - start, 0)`. It sums below `start`, since a heavy tail above has no end."""
    span = np.nan_to_num(start - member.quantile(1e-16), posinf=0.0).clip(0)
    count = int(min(np.max(span, initial=1), _MOST_TERMS))
    stride = np.maximum(span / count, 1)
    below = member.cdf(start - stride * _ahead_of(np.arange(count) + 0.5, start))
    return np.asarray(mean - start + stride * below.sum(axis=0))


def _excess(member: Member, p: Floats, start: Floats) -> Floats:
    """The same as the area under the survival function, in panels between quantiles."""
    rest = _ahead_of(1 / (1 + np.exp(np.linspace(-30, 30, 241))), start)
    inner = np.maximum(member.quantile(1 - np.maximum((1 - p) * rest, 1e-15)), start)
    # No quantile reaches the part of a heavy tail that holds much of the mean.
    widths = (inner[-1] - start) / 64 * _ahead_of(1.5 ** np.arange(1200), start)
    edges = np.minimum([start, *inner, *(inner[-1] + widths)], member.quantile(1))
    half, area = np.diff(edges, axis=0) / 2, np.zeros_like(start)
    for point, weight in zip(*_GAUSS, strict=True):
        heights = np.exp(member.log_survival(edges[:-1] + half * (1 + point)))
        area = area + weight * np.nansum(half * heights, axis=0)
    return area


@np.errstate(all="ignore")
def tail_mean(member: Member, p: Floats, mean: Floats) -> Floats:
    start = np.asarray(member.quantile(p))
    share = np.exp(member.log_survival(start))
    whole = member.support.whole
    excess = _excess_of_counts(member, start, mean) if whole else _excess(member, p, start)
    endless = np.isposinf(member.quantile(1)) & ~np.less(mean, np.inf)
    return np.select(
        [np.isnan(start), endless, np.isneginf(start), share == 0],
        [np.nan, np.inf, mean, start],
        start + excess / share,
    )
