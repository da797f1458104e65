"""A number's robust marginal distribution, on its own or a logarithmic axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from genlearn.core.arrays import Bools, Floats

# A value that so many cells hold is a state of its own, and says nothing of the others' spread.
_POINT_MASS, _SPARSE = 0.1, 0.03
_MOST_KERNELS, _BANDWIDTH, _BROAD_SHARE = 200, 0.15, 0.1
# The normal distribution's 5% and 95% points are so many standard deviations apart.
_SPAN = 3.29
_LARGEST = 1e100
_SECONDS = (86400.0, 3600.0, 60.0, 1.0)
# A tail is measured between the quantile of the outer share and that of so many times as much.
_OUTER_SHARE, _INNER, _EXCESSES, _LEAST_REACH = 0.004, 8, 3.0, 0.25


def student(x: Floats, centre: Floats | float, scale: Floats | float, df: float) -> Floats:
    """The density of Student's t."""
    constant = special.poch(df / 2, 0.5) / np.sqrt(df * np.pi)
    ratio = np.clip((x - centre) / scale, -1e30, 1e30)
    return np.asarray(constant / scale * (1 + ratio**2 / df) ** (-(df + 1) / 2))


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
            knee = trial * (abs(_skewness(np.arcsinh(rest / trial))) < _skewness(rest))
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
    """

    ends: Floats
    reach: Floats

    @classmethod
    def of(cls, scores: Floats, axis: Axis) -> Self:
        outer = max(_OUTER_SHARE, 1.5 / len(scores))
        levels = np.array([[outer, 1 - outer], [_INNER * outer, 1 - _INNER * outer]])
        ends, inner = np.quantile(scores, levels)
        steps = axis.step * axis.slope(axis.values(ends))
        least = np.maximum(steps, _LEAST_REACH + 10 / len(scores))
        return cls(ends, np.maximum(_EXCESSES * abs(ends - inner) / np.log(_INNER), least))

    def damping(self, scores: Floats, expected: Floats) -> Floats:
        """What a density shrinks by beyond the ends, or beyond a further `expected` score."""
        below = (np.minimum(self.ends[0], expected) - scores) / self.reach[0]
        above = (scores - np.maximum(self.ends[1], expected)) / self.reach[1]
        return np.asarray(np.clip(np.maximum(below, above), 1, 100) ** -4.0)


def kernel_centres(scores: Floats) -> Floats:
    """Quantiles that leave out the outermost cells, so that none of those supports itself."""
    count = int(np.clip(len(scores) // 4, 1, _MOST_KERNELS))
    return np.asarray(np.quantile(scores, (np.arange(count) + 0.5) / count, method="nearest"))


def marginal_density(centres: Floats, scores: Floats) -> Floats:
    """A kernel estimate, with a heavy tail for values beyond all that were seen."""
    distinct, back = np.unique(scores, return_inverse=True)
    near = sum(student(distinct, centre, _BANDWIDTH, 4) for centre in centres) / len(centres)
    return np.asarray((1 - _BROAD_SHARE) * near + _BROAD_SHARE * student(distinct, 0, 1, 4))[back]
