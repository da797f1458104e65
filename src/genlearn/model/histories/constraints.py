"""Structural zeros and monotone trends: the steps that no real history takes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.records import record

# A value is stored only if so many groups have it, and at least `min_count`.
_LEAST_GROUPS = 5
# What chance would have shown so often, and was never seen, is taken to be impossible.
_EXPECTED = 4
_MOST_LEVELS, _MOST_VALUES = 60, 12
_LEAST_MOVES = 20


def shared_values(x: Floats, groups: Ints, min_count: int) -> Floats:
    """The distinct values that are no single group's own, in order."""
    known = ~np.isnan(x)
    values, codes = np.unique(x[known], return_inverse=True)
    holders = np.unique(groups[known] * len(values) + codes) % max(len(values), 1)
    return values[np.bincount(holders, minlength=len(values)) >= max(_LEAST_GROUPS, min_count)]


@record("states", values="k", closing=">=0 <=1")
@dataclass(frozen=True, eq=False)
class States:
    """The structural zeros of a Markov chain over `values`, and one more state for all others.

    `follows[tied, a, b]` says whether `b` can come after `a`, at a later time or at the same one.
    `placed[0]` says which states can be in a first row, `placed[1]` in a last one, and `placed[2]`
    before another row. A last row that would not be in one of the `finals` takes each with the
    chance that `closing` has for it after the previous state, unless that is empty.
    """

    values: Floats
    follows: Bools
    placed: Bools
    closing: Floats = field(default_factory=lambda: np.empty(0))

    def check(self) -> None:
        k = len(self.values) + 1
        if k < 2 or self.follows.shape != (2, k, k) or self.placed.shape != (3, k):
            raise ValueError("The steps between states are for other states.")
        if self.closing.shape not in ((0,), (k, len(self.finals))):
            raise ValueError("The chances of final states are for other states.")

    @property
    def finals(self) -> Floats:
        """The values after which no row comes."""
        return np.asarray(self.values[(self.placed[1] & ~self.placed[2])[:-1]])

    def drawn_finals(self, previous: Floats, rng: np.random.Generator) -> Floats:
        """By `closing`, and otherwise NaN."""
        passed = self.closing[self.codes(previous)].cumsum(axis=1) <= rng.random((len(previous), 1))
        return np.asarray(np.append(self.finals, np.nan)[passed.sum(axis=1)])

    def codes(self, x: Floats) -> Ints:
        return _codes(self.values, x)

    @cached_property
    def _ever_follows(self) -> Bools:
        return np.asarray(self.follows[0] | self.follows[1])

    @cached_property
    def _reaches(self) -> Bools:
        known = self._ever_follows[:-1, :-1]
        for _ in range(len(known).bit_length()):
            known = known | known @ known
        return np.pad(known, (0, 1), constant_values=True)

    def allow(self, x: Floats, previous: Floats, tied: Bools, places: Bools) -> Bools:
        """`places` (3, n) marks the rows that are first, last, and not last."""
        now = self.codes(x)
        fits = (self.placed[:, now] | ~places).all(axis=0)
        return np.asarray(fits & self.follows[tied.astype(np.int64), self.codes(previous), now])

    def lead_to(self, x: Floats, anchor: Floats, is_next: Bools) -> Bools:
        pair = self.codes(x), self.codes(anchor)
        return np.where(is_next, self._ever_follows[pair], self._reaches[pair])


def _codes(values: Floats, x: Floats) -> Ints:
    found = np.minimum(np.searchsorted(values, x), len(values) - 1)
    return np.where(values[found] == x, found, len(values))


def states_of(
    x: Floats,
    previous: Floats,
    tied: Bools,
    places: Bools,
    groups: Ints,
    width: int,
    min_count: int,
) -> States | None:
    """Those of a column of few values, unless anything may follow anything."""
    values = np.arange(float(width)) if width else shared_values(x, groups, min_count)
    known = ~np.isnan(x)
    few = len(np.unique(x[known])) <= (_MOST_LEVELS if width else _MOST_VALUES)
    if not few or not 1 < len(values) <= _MOST_LEVELS:
        return None
    k, now = len(values) + 1, _codes(values, x)
    steps = np.zeros((2, k, k))
    np.add.at(steps, (tied[known].astype(np.int64), _codes(values, previous)[known], now[known]), 1)
    steps[:, -1] = steps[:, :, -1] = 0
    shares = steps.sum(axis=(0, 1)) / max(steps.sum(), 1)
    follows = (steps > 0) | (steps.sum(axis=2, keepdims=True) * shares < _EXPECTED)
    counts = np.array([np.bincount(now[place & known], minlength=k) for place in places])
    expected = np.outer(places[:, known].mean(axis=1), np.bincount(now[known], minlength=k))
    placed = (counts > 0) | (expected < _EXPECTED) | (np.arange(k) == k - 1)
    return None if follows.all() and placed.all() else States(values, follows, placed)


@record("trend", least=">=0", grid="k")
@dataclass(frozen=True, eq=False)
class Trend:
    """A number that moves one way, by the `sign`, and at `least` so far from row to row.

    If there is a `grid`, such as the first days of months, it has only those values.
    """

    sign: int
    least: float
    grid: Floats = field(default_factory=lambda: np.empty(0))

    def _moved(self, x: Floats, rows: Floats | int) -> Floats:
        """The nearest that the number can be after so many rows."""
        if not len(self.grid) or not self.least:
            return np.asarray(np.round(x + self.sign * self.least * rows, 9))
        place = np.searchsorted(self.grid, x, "right") - 1 + np.asarray(rows, np.int64)
        return np.where(np.isnan(x), np.nan, self.grid[np.clip(place, 0, len(self.grid) - 1)])

    def window(
        self,
        low: Floats,
        high: Floats,
        previous: Floats,
        anchor: Floats,
        ahead: Floats,
        stride: int,
    ) -> tuple[Floats, Floats]:
        """The part from `low` to `high` that follows `previous`, and leaves room for rows ahead."""
        behind = self._moved(previous, stride)
        if self.sign > 0:
            low = np.fmax(low, behind)
            return low, np.maximum(self._moved(np.fmin(high, anchor), -ahead), low)
        high = np.fmin(high, behind)
        return np.minimum(self._moved(np.fmax(low, anchor), -ahead), high), high

    def snapped(self, x: Floats) -> Floats:
        grid = self.grid
        if len(grid) < 2:
            return x
        # A value far beyond the grid stays there, to be drawn again.
        inside = (x > 1.5 * grid[0] - grid[1] / 2) & (x < 1.5 * grid[-1] - grid[-2] / 2)
        return np.where(inside, grid[np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, x)], x)

    def most_rows(self, low: Floats, high: Floats) -> Floats:
        """How long histories between these ends can be."""
        if not self.least:
            return np.full(len(low), np.inf)
        on_grid = np.searchsorted(self.grid, high, "right") - np.searchsorted(self.grid, low)
        steps = np.floor(np.round((high - low) / self.least, 6))
        return np.asarray(np.maximum(on_grid if len(self.grid) else steps + 1, 1.0))


def trend_of(
    x: Floats, lengths: Ints, unit: float, is_time: bool, min_count: int = 1
) -> Trend | None:
    """From all rows, in order. A time always has one."""
    groups = np.repeat(np.arange(len(lengths)), lengths)
    change = np.round(np.diff(x), 9)
    within = (np.diff(groups) == 0) & ~np.isnan(change)
    change, sign = change[within], -1 if (change[within] < 0).any() else 1
    if not is_time and ((sign * change < 0).any() or np.count_nonzero(change) < _LEAST_MOVES):
        return None
    least = float(abs(change).min()) if len(change) else 0.0
    shared = shared_values(abs(change), groups[1:][within], min_count)
    if (abs(change) > least).any() and least not in shared:
        least = min(least, unit or 1e-3 * least)
    grid = shared_values(x, groups, min_count) if is_time else np.empty(0)
    off_grid = ~np.isin(x, grid) & ~np.isnan(x)
    return Trend(sign, least, grid if off_grid.mean() <= 0.002 else np.empty(0))
