"""Masking numbers that few people hold, before a learner can make knots, edges or masses of them.

Outliers are pulled in toward the `min_count`-th most extreme value, and each rare value moves by
less than half the way to its neighbours. Ranks, and so trees and normal scores, hardly change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from genlearn.conditional.bins import grid_of
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.io.sources.base import Block, uniform
from genlearn.model.protection.census import Extremes, frequencies, holders, tail_length
from genlearn.table.grouping import mixed
from genlearn.table.meanings.calendar import Calendar
from genlearn.table.schema import Column

_HASHED_CELLS = 16
# A steeper rise among the greatest values is a gap, and tells nothing of a tail.
_MOST_GROWTH = 2.5
# Values that fill a third of their grid, or are evenly spaced, would be the same without any one
# person. So many gaps on each side tell.
_DENSE_STEPS, _EVEN, _NEAR = 3, 1.15, 4
_DAYS = {"date": 1.0, "datetime": 86400.0}
# In days. A time of day moves by at most this, and a date by whole weeks, which keeps their cycles.
_FEW_MINUTES = 5 / 1440


def days_of(columns: Mapping[int, Column]) -> dict[int, float]:
    return {j: _DAYS[column.dtype] for j, column in columns.items() if column.dtype in _DAYS}


def calendars_of(columns: Mapping[int, Column]) -> dict[int, Calendar]:
    pairs = ((j, meaning) for j, column in columns.items() for meaning in column.meanings)
    return {j: meaning for j, meaning in pairs if isinstance(meaning, Calendar)}


def _row_hashes(rows: Block) -> Ints:
    """Of a row's ranks, which no unit changes and no model keeps. A group's equal rows differ."""
    hashes = np.zeros(len(rows.cells), np.int64) if rows.owners is None else np.asarray(rows.rows)
    for column in rows.cells.T[:_HASHED_CELLS]:
        hashes = mixed(hashes ^ np.unique(column, return_inverse=True)[1], 1)
    return hashes


def _pulled_in(values: Floats, common: Bools, end: float, heavy: bool) -> Floats:
    """Ascending `values`, with those above `end` within a tail like that of the ones below it.

    It is exponential, or if it may be `heavy`, Pareto's.
    """
    last = int(values.searchsorted(end))
    beyond = len(values) - 1 - last
    inner = values[max(last - 3 * (beyond + 1), 0)]
    length = 0.0 if common[last] else tail_length(end, inner)
    if heavy and length and 0 < end / _MOST_GROWTH < inner:
        length = end * np.expm1(tail_length(np.log(end), np.log(inner)))
    # The spacing of an exponential tail's order statistics.
    shares = np.log1p(-np.arange(1, beyond + 1) / (beyond + 0.5)) / -np.log(2 * beyond + 1 + 1e-9)
    return np.append(values[: last + 1], np.minimum(values[last + 1 :], end + length * shares))


def _snapped(values: Floats, common: Bools) -> Floats:
    """A rare value between two common ones becomes the nearer, or it would be a third mass."""
    at = np.flatnonzero(~common[1:-1] & common[:-2] & common[2:]) + 1
    lower = values[at] - values[at - 1] <= values[at + 1] - values[at]
    values = values.copy()
    values[at] = values[np.where(lower, at - 1, at + 1)]
    return values


def _reach(values: Floats, unit: float) -> Floats:
    """How far each of the ascending `values` may move, which is 0 where they are dense or even."""
    gaps = np.pad(np.diff(values), _NEAR, mode="reflect")
    near = np.lib.stride_tricks.sliding_window_view(gaps, 2 * _NEAR)
    dense = near.mean(axis=1) < _DENSE_STEPS * unit
    even = (near.max(axis=1) <= _EVEN * near.min(axis=1)) & (len(values) > _NEAR)
    return np.where(dense | even, 0.0, near[:, _NEAR - 1 : _NEAR + 1].min(axis=1) / 2)


def _distances(reach: Floats, unit: float, day: float, chances: Floats, least: Ints) -> Floats:
    """Wherever there is any `reach`, one of at `least` so many positive multiples of `unit`."""
    if day and unit > _FEW_MINUTES * day:
        unit = 7 * day
    elif day:
        reach = np.minimum(reach, _FEW_MINUTES * day)
    if not unit:
        return np.asarray((1 - chances) * reach)
    steps = np.ceil((1 - chances) * np.maximum(reach // unit, least))
    return np.asarray(steps * unit * (reach > 0))


@dataclass(frozen=True, eq=False)
class Mask:
    """Masks samples of rows, in which people are groups if `by_group`.

    `days` has the length of a day for the cells that are times. Those `exempt` would have no spread
    left, and are only rounded to one digit. The mean of a `target` depends on its heavy tail.
    Times move onto the days and hours of their protected `calendars`.
    """

    min_count: int = 1
    by_group: bool = False
    days: Mapping[int, float] = field(default_factory=dict)
    exempt: Sequence[int] = ()
    target: int | None = None
    calendars: Mapping[int, Calendar] = field(default_factory=dict)

    def of_others(self, cells: Sequence[int] = ()) -> Self:
        """For rows that begin with these of the cells, and go on with any others."""
        days = {at: self.days[j] for at, j in enumerate(cells) if j in self.days}
        calendars = {at: self.calendars[j] for at, j in enumerate(cells) if j in self.calendars}
        return type(self)(self.min_count, self.by_group, days, calendars=calendars)

    def groups(self, rows: Block) -> Ints | None:
        return rows.owners if self.by_group else None

    @staticmethod
    def coarse(x: Floats) -> Floats:
        """To one digit of the difference from the median, which is the value that most hold."""
        if not np.isfinite(x).any():
            return x
        usual = np.median(x[np.isfinite(x)])
        return np.asarray(usual + np.array([float(f"{gap:.0e}") for gap in x - usual]))

    def __call__(self, rows: Block, widths: Ints) -> Block:
        if self.min_count == 1 or widths.all() or not len(rows.cells):
            return rows
        cells, hashes = rows.cells.copy(), _row_hashes(rows)
        people = self.groups(rows), frequencies(rows)
        for j in np.flatnonzero(widths == 0).tolist():
            column = np.ascontiguousarray(cells[:, j])
            if j in self.calendars:
                # A time of day is a number of its own, with its own rare values and extremes.
                clock = self.calendars[j].day_and_time(column)[1]
                clock = self._column(len(widths) + j, clock, people, hashes)
                column = self.calendars[j].on_schedule(column, clock)
            exempt = j in self.exempt
            cells[:, j] = self.coarse(column) if exempt else self._column(j, column, people, hashes)
        return rows._replace(cells=cells)

    def _column(
        self, j: int, column: Floats, people: tuple[Ints | None, Ints | None], hashes: Ints
    ) -> Floats:
        masked = column.copy()
        if len(at := np.flatnonzero(np.isfinite(column))):
            groups, counts = (None if each is None else each[at] for each in people)
            masked[at] = self._masked(j, column[at], groups, counts, hashes[at])
        return masked

    def _masked(
        self, j: int, x: Floats, groups: Ints | None, counts: Ints | None, hashes: Ints
    ) -> Floats:
        real, first, codes, rows = np.unique(x, True, True, True)
        common = holders(codes, len(real), groups, counts) >= self.min_count
        if common.all() or len(real) == 1:
            return x
        low, high = Extremes.of(x, groups, counts, self.min_count).ends
        step, scale = grid_of(real)
        values = _pulled_in(_snapped(real, common), common, high, j == self.target)
        values = -_pulled_in(-values[::-1], common[::-1], -low, j == self.target)[::-1]
        values, places = np.unique(values, return_inverse=True)
        if len(values) == 1:
            return np.full(len(x), values[0])
        reach = np.where(np.isin(values, real[common]), 0.0, _reach(values, step / scale))
        before, reach = values[places[codes]], reach[places[codes]]
        # A person's rows spread out, or they would be a point mass; and to one side of their
        # value, or it would be their middle.
        least, side = np.minimum(rows, _NEAR)[codes], uniform(hashes[first], 2 * j)[codes] < 0.5
        chances = uniform(hashes, 2 * j + 1)
        moves = _distances(reach, step / scale, self.days.get(j, 0.0), chances, least)
        moves[side] *= -1
        # An outer value moves inward, so that no floor or ceiling is passed.
        outside = (before + moves < values[0]) | (before + moves > values[-1])
        moved = np.clip(before + np.where(outside, -moves, moves), values[0], values[-1])
        return np.where(moved == x, x, np.rint(moved * scale) / scale if step else moved)
