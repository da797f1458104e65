"""Numerical integrals of a density: cdf, quantiles, expectations, hazard and tail means."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, ratio
from genlearn.distributions.base import Domain, Member

_MOST_COUNTS = 2**23
_GAUSS = np.polynomial.legendre.leggauss(8)


def invert(cdf: Callable[[Floats], Floats], p: Floats, support: Domain) -> Floats:
    """The least value at which `cdf` reaches `p`, by bisection."""
    if support.whole:
        low = np.full(np.shape(p), max(support.low - 1, -(2.0**52)))
        width = np.ones_like(low)
        while (short := (cdf(low + width) < p) & (width < 2.0**60)).any():
            low, width = np.where(short, low + width, low), np.where(short, 2 * width, width)
        while (width > 1).any():
            width = np.ceil(width / 2)
            low = np.where(cdf(low + width) < p, low + width, low)
        return np.asarray(low + 1)
    # Floats of one sign are in the order of their bits, so 63 halvings suit every scale.
    sign = np.where(cdf(np.zeros_like(p)) >= p, -1.0, 1.0)
    bits = np.zeros(np.shape(p), dtype=np.int64)
    for place in range(62, -1, -1):
        trial = np.asarray(bits | 1 << place)
        bits = np.where(sign * (cdf(sign * trial.view(np.float64)) - p) <= 0, trial, bits)
    return np.asarray(sign * bits.view(np.float64))


def nodes(member: Member) -> tuple[Floats, Floats]:
    """Values and weights, on a new first axis, whose weighted sums are expectations."""
    column = (-1,) + (1,) * len(member.shape_of_parameters)
    if member.support.whole:
        low, high = member.quantile(1e-14), member.quantile(1 - 1e-14)
        if (count := int(np.max(high - low)) + 1) * np.size(low) <= _MOST_COUNTS:
            x = low + np.arange(count).reshape(column)
            return x, np.exp(member.log_prob(x))
    # Panels between quantiles crowd into the tails, and each is scaled to its exact share.
    p = (1 / (1 + np.exp(-np.linspace(-33, 33, 661)))).reshape(column)
    edges, (points, sizes) = member.quantile(p), (a.reshape(-1, *[1] * p.ndim) for a in _GAUSS)
    x = edges[:-1] + np.diff(edges, axis=0) * (1 + points) / 2
    x = np.round(x) if member.support.whole else x
    logs = member.log_prob(x)
    weights = np.nan_to_num(sizes * np.exp(logs - logs.max(axis=0)))
    weights = ratio(weights, weights.sum(axis=0)) * np.diff(p, axis=0)
    return x.reshape(-1, *x.shape[2:]), weights.reshape(-1, *x.shape[2:])


class _Masses:
    """Running sums of one mass function."""

    def __init__(self, member: Member) -> None:
        size = 256
        while True:
            self.first = max(member.support.low, -size / 2)
            masses = np.exp(member.log_prob(self.first + np.arange(size)))
            if size >= _MOST_COUNTS or (masses.sum() > 1 - 1e-9 and masses[-1] < 1e-18):
                break
            size *= 4
        self.head = np.minimum(masses.cumsum(), 1.0)
        self.tail = np.append(masses[:0:-1].cumsum()[::-1], 0.0)

    def below(self, x: Floats) -> Floats:
        return np.asarray(np.interp(x - self.first, np.arange(len(self.head)), self.head))

    def above(self, x: Floats) -> Floats:
        return np.asarray(np.interp(x - self.first, np.arange(len(self.tail)), self.tail))

    def quantile(self, p: Floats) -> Floats:
        return np.asarray(float(self.first) + np.searchsorted(self.head, p.clip(max=self.head[-1])))


class _Panels:
    """Gauss-Legendre panels under one density, on the unconstrained scale of its support.

    They are narrow at the mode and widen geometrically, which suits any units and any tail.
    """

    points, weights = _GAUSS

    def __init__(self, member: Member) -> None:
        self.member, self.support = member, member.support
        ladder = np.geomspace(1e-30, 1e30, 1400)
        grid = (
            np.linspace(-700, 700, 2801) if self.support.bounded else np.r_[-ladder[::-1], ladder]
        )
        for _ in range(9):
            top = int(self._log_density(grid).argmax())
            before, mode, after = grid.take([top - 1, top, top + 1], mode="clip")
            grid = np.linspace(before, after, 65)
        peak, sides = self._log_density(np.array(mode)), []
        for sign in (-1, 1):
            drop = peak - self._log_density(mode + sign * ladder)
            width = ladder[max(int((drop > 0.5).argmax()) - 1, 0)]
            extent = ladder[min(np.flatnonzero(drop < 600).max(initial=0) + 1, len(ladder) - 1)]
            end = np.arcsinh(extent / width)
            sides.append(mode + sign * width * np.sinh(np.linspace(0, end, 40 + int(20 * end))))
        self.edges = np.r_[sides[0][:0:-1], sides[1]]
        masses = self._between(self.edges[:-1], self.edges[1:])
        self.head = np.r_[0.0, masses.cumsum()]
        self.tail = np.r_[masses[::-1].cumsum()[::-1], 0.0]

    def _log_density(self, t: Floats) -> Floats:
        x = self.support.constrained(t)
        density = self.member.log_prob(x) + np.log(self.support.slope(x))
        return np.where(np.isfinite(density), density, -np.inf)

    def _between(self, start: Floats, stop: Floats) -> Floats:
        half = (stop - start) / 2
        t = start + half * (1 + self.points[:, None])
        return np.asarray(half * (self.weights @ np.exp(self._log_density(t))))

    def _locate(self, x: Floats) -> tuple[Floats, np.typing.NDArray[np.intp]]:
        t = np.clip(self.support.unconstrained(x), self.edges[0], self.edges[-1])
        return t, np.searchsorted(self.edges[1:-1], t)

    def below(self, x: Floats) -> Floats:
        t, panel = self._locate(x)
        return np.asarray((self.head[panel] + self._between(self.edges[panel], t)) / self.head[-1])

    def above(self, x: Floats) -> Floats:
        t, panel = self._locate(x)
        rest = self.tail[panel + 1] + self._between(t, self.edges[panel + 1])
        return np.asarray(rest / self.tail[0])

    def quantile(self, p: Floats) -> Floats:
        mass = p * self.head[-1]
        panel = np.searchsorted(self.head[1:-1], mass)
        start, stop = self.edges[panel], self.edges[panel + 1]
        t = np.interp(mass, self.head, self.edges)
        for _ in range(4):
            excess = self.head[panel] + self._between(start, t) - mass
            t = np.clip(t - np.nan_to_num(excess / np.exp(self._log_density(t))), start, stop)
        return self.support.constrained(t)


class Integral:
    """The cdf of a family that gives only its density, tabulated for each set of parameters."""

    def __init__(self, member: Member) -> None:
        shape = member.shape_of_parameters
        self.which = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        params = {name: np.broadcast_to(v, shape).ravel() for name, v in member.params.items()}
        table = _Masses if member.support.whole else _Panels
        self.tables = [
            table(member._with(**{name: value[j] for name, value in params.items()}))
            for j in range(self.which.size)
        ]

    def _each(self, method: str, x: Floats) -> Floats:
        x, which = np.broadcast_arrays(x, self.which)
        # Every table serves equally many values, so sorting by table gives equal rows.
        places = np.argsort(which, axis=None, kind="stable").reshape(len(self.tables), -1)
        flat, out = x.ravel(), np.empty(x.size)
        for table, place in zip(self.tables, places, strict=True):
            out[place] = getattr(table, method)(flat[place])
        return out.reshape(x.shape)

    def below(self, x: Floats) -> Floats:
        return self._each("below", x)

    def above(self, x: Floats) -> Floats:
        return self._each("above", x)

    def quantile(self, p: Floats) -> Floats:
        return self._each("quantile", p)


_LAGUERRE = np.polynomial.laguerre.laggauss(24)
_MOST_TERMS = 2**16
# Below this a probability is about to underflow, and its logarithm may have lost digits.
_LEAST_LOG = -690.0


def _ahead_of(values: Any, like: Floats) -> Floats:
    """`values` along a new first axis."""
    return np.reshape(values, (-1,) + (1,) * np.ndim(like))


def _far_hazard(member: Member, x: Floats) -> Floats:
    """From the density alone, which so far out falls nearly exponentially."""
    log_density = member.log_prob(x)
    if member.support.whole:
        later = member.log_prob(x + _ahead_of(np.arange(4096), x))
        return np.asarray(1 / np.exp(later - log_density).sum(axis=0))
    step = 1e-6 * (x - member.quantile(0.5))
    rate, (points, weights) = (log_density - member.log_prob(x + step)) / step, _LAGUERRE
    later = member.log_prob(x + _ahead_of(points, x) / rate) - log_density
    return np.asarray(rate / (_ahead_of(weights * np.exp(points), x) * np.exp(later)).sum(axis=0))


@np.errstate(all="ignore")
def hazard(member: Member, x: Floats) -> Floats:
    log_density = member.log_prob(x)
    left = member.log_survival(x - 1 if member.support.whole else x)
    rate = np.exp(log_density - left)
    lost = np.isneginf(left) & (log_density < _LEAST_LOG) & np.isfinite(log_density)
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
