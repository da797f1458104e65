"""A number's robust marginal distribution, on its own or a logarithmic axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats

# A value that so many cells hold is a state of its own, and says nothing of the others' spread.
_POINT_MASS, _SPARSE = 0.1, 0.03
_MOST_KERNELS, _BANDWIDTH, _BROAD_SHARE = 200, 0.15, 0.1
# The normal distribution's 5% and 95% points are so many standard deviations apart.
_SPAN = 3.29
_LARGEST, _UNSIGNED = 1e100, 0.02
_SECONDS = (86400.0, 3600.0, 60.0, 1.0)
# A tail is measured between the quantile of the outer share and that of so many times as much.
_OUTER_SHARE, _INNER, _EXCESSES, _LEAST_REACH = 0.004, 8, 3.0, 0.25


def student(x: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    """The density of Student's t with four degrees of freedom."""
    base = 1 / (1 + ((x - centre) / scale) ** 2 / 4)
    return np.asarray(0.375 / scale * base**2 * np.sqrt(base))


def on_grid(x: Floats, step: float) -> Bools:
    """Which values are multiples of `step`. All are, if it is 0."""
    if not step:
        return np.ones(x.shape, bool)
    return np.asarray(abs(x / step - np.rint(x / step)) <= 1e-6 + 2e-7 * abs(x / step))


def _step(values: Floats, time_unit: str | None) -> float:
    """The largest power of ten, or unit of time, that nearly all values are multiples of, or 0."""
    if time_unit:
        units = _SECONDS if time_unit == "s" else (1.0,)
        return next((unit for unit in units if (values % unit == 0).mean() >= 0.95), 0.0)
    values = values[values != 0]
    if not len(values):
        return 1.0
    top = int(np.floor(np.log10(np.median(abs(values)))))
    steps = (10.0**power for power in range(top, top - 7, -1))
    return next((step for step in steps if on_grid(values, step).mean() >= 0.95), 0.0)


def _skewness(x: Floats) -> float:
    low, middle, high = np.quantile(x, [0.05, 0.5, 0.95])
    return float((high + low - 2 * middle) / (high - low)) if high > low else 0.0


@dataclass(frozen=True, eq=False)
class Axis:
    """Scores are values, or with a `knee` asinh(value / knee), less `centre` and over `spread`.

    Nine in ten of the values, point masses aside, have scores within `bulk`. A `sparse` column
    nearly always holds one value, as claims do, and its few others can't be told from errors.
    """

    knee: float
    centre: float
    spread: float
    step: float
    bulk: Floats
    masses: Floats
    sparse: bool

    @classmethod
    def of(cls, values: Floats, time_unit: str | None) -> Self:
        values = np.clip(values, -_LARGEST, _LARGEST)
        distinct, counts = np.unique(values, return_counts=True)
        masses, step = distinct[counts >= _POINT_MASS * len(values)], _step(values, time_unit)
        rest = values[~np.isin(values, masses)]
        sparse = len(masses) == 1 and len(rest) < _SPARSE * len(values)
        if sparse or len(masses) > 1:
            rest = values
        knee = 0.0
        if rest.any() and _skewness(rest) > 0.15:
            trial = float(np.quantile(abs(rest[rest != 0]), 0.05)) / (2 if 0 in masses else 5)
            # Where most values are the least one, as with rare events, no axis lessens the skew.
            is_count = _skewness(rest) == 1
            knee = trial * (is_count or abs(_skewness(np.arcsinh(rest / trial))) < _skewness(rest))
        low, centre, high = np.quantile(
            np.arcsinh(rest / knee) if knee else rest, [0.05, 0.5, 0.95]
        )
        spread = (high - low) / _SPAN or (1.0 if knee else step or abs(centre))
        if sparse:
            spread = max(spread, 0.0 if knee else float(np.median(abs(distinct - centre))))
        bulk = (np.array([low, high]) - centre) / spread
        return cls(knee, centre, spread, step, bulk, masses, sparse)

    def scores(self, x: Floats) -> Floats:
        x = np.clip(x, -_LARGEST, _LARGEST)
        return ((np.arcsinh(x / self.knee) if self.knee else x) - self.centre) / self.spread

    def values(self, scores: Floats) -> Floats:
        x = self.centre + self.spread * scores
        return np.asarray(self.knee * np.sinh(x) if self.knee else x)

    def slope(self, x: Floats) -> Floats:
        """That of the scores, by which their density becomes that of the values."""
        return np.asarray(1 / self.spread / (np.hypot(x, self.knee) if self.knee else x * 0 + 1))

    def rounded(self, x: Floats) -> Floats:
        if not self.step:
            return x
        if self.step >= 1:
            return np.asarray(np.rint(x / self.step) * self.step)
        return np.asarray(np.round(x, -round(np.log10(self.step))))

    def outlying(self, x: Floats) -> Bools:
        scores = self.scores(x)
        beyond = (scores < self.bulk[0] - _SPAN) | (scores > self.bulk[1] + _SPAN)
        return np.asarray(beyond & ~np.isin(x, self.masses))

    def detached(self, x: Floats) -> Bools:
        """The outlying values that a gap parts from the bulk, as it does not a long tail."""
        distinct = np.unique(x[~np.isnan(x)])
        scores = self.scores(distinct)
        wide = (np.diff(scores) > 1) & (np.diff(distinct) > 3.5 * self.step)
        low = distinct[:-1][wide & (scores[:-1] < self.bulk[0])].max(initial=-np.inf)
        high = distinct[1:][wide & (scores[1:] > self.bulk[1])].min(initial=np.inf)
        return np.asarray(self.outlying(x) & ((x <= low) | (x >= high)) & (not self.sparse))


def mirrored(x: Floats) -> Bools:
    """The negative values, if they are few and as large as the positive ones: no tail is so."""
    negative, positive = x[x < 0], x[x > 0]
    few = 0 < len(negative) < 0.03 * len(positive)
    return np.asarray((x < 0) & (few and -np.median(negative) >= np.quantile(positive, 0.1)))


@dataclass(frozen=True, eq=False)
class Tails:
    """The low and high `ends` of some scores, and how far beyond each the next ones may well lie.

    That `reach` is a few mean excesses of an exponential tail, so a bounded column has little.
    The density of a value below zero shrinks by `negative`, if the column has hardly any.
    """

    ends: Floats
    reach: Floats
    negative: float

    @classmethod
    def of(cls, scores: Floats, axis: Axis) -> Self:
        outer = max(_OUTER_SHARE, 1.5 / len(scores))
        levels = np.array([[outer, 1 - outer], [_INNER * outer, 1 - _INNER * outer]])
        ends, inner = np.quantile(scores, levels)
        steps = axis.step * axis.slope(axis.values(ends))
        least = np.maximum(steps, _LEAST_REACH + 10 / len(scores))
        reach = np.maximum(_EXCESSES * abs(ends - inner) / np.log(_INNER), least)
        zero = axis.scores(np.zeros(1))[0]
        negative = min(5 * ((scores < zero).sum() + 1) / len(scores), _UNSIGNED)
        return cls(ends, reach, negative if ends[0] >= zero else 1.0)

    def damping(self, scores: Floats, expected: Floats) -> Floats:
        """What a density shrinks by beyond the ends, or beyond a further `expected` score."""
        below = (np.minimum(self.ends[0], expected) - scores) / self.reach[0]
        above = (scores - np.maximum(self.ends[1], expected)) / self.reach[1]
        return np.asarray(np.clip(np.maximum(below, above), 1, 100) ** -4.0)


@dataclass(frozen=True, eq=False)
class Marginal:
    """A kernel estimate of some scores' density, with a heavy tail for those beyond all seen.

    It is held as its `logs` at some `knots`, and the outermost kernels lie at `ends`. At each
    knot, the share `spread_out` of it comes from other scores than the point `masses`.
    """

    ends: Floats
    knots: Floats
    logs: Floats
    masses: Floats
    spread_out: Floats

    @classmethod
    def of(cls, scores: Floats, masses: Floats) -> Self:
        # These quantiles leave out the outermost cells, so that none of those supports itself.
        count = int(np.clip(len(scores) // 4, 1, _MOST_KERNELS))
        centres = np.quantile(scores, (np.arange(count) + 0.5) / count, method="nearest")
        low, high = ends = centres[[0, -1]]
        beyond = np.geomspace(_BANDWIDTH / 4, 1e6, 150)
        within = np.linspace(low, high, int(4 * (high - low) / _BANDWIDTH) + 2)
        knots = np.concatenate([low - beyond[::-1], within, high + beyond])
        kernels = student(knots[:, None], centres, _BANDWIDTH)
        others = kernels[:, ~np.isin(centres, masses)].sum(axis=1) / kernels.sum(axis=1)
        return cls(ends, knots, np.log(kernels.mean(axis=1)), masses, np.maximum(others, 1e-3))

    def support(self, scores: Floats) -> Floats:
        """What a smooth density shrinks by beside a point mass, such as many zeros."""
        shares = np.interp(scores, self.knots, self.spread_out)
        return np.where(np.isin(scores, self.masses), 1.0, shares)

    def density(self, scores: Floats) -> Floats:
        near = np.exp(np.interp(scores, self.knots, self.logs, -np.inf, -np.inf))
        return np.asarray((1 - _BROAD_SHARE) * near + _BROAD_SHARE * student(scores, 0, 1))
