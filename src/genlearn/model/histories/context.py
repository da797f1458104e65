"""Lagged features: what a row's conditionals know of the earlier rows of its group.

Learning and drawing share one walk, in which all groups advance together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints

# A category of up to so many levels is summed up by each level's share of the earlier rows.
FEW_LEVELS = 12
# The outcomes of `Lags.repeat`.
NEW, STAYS, RETURNS = range(3)


class Lags(NamedTuple):
    """The places of one column's features.

    previous, before: its last two values that were not missing.
    closing, nearing: `previous` in a group's last row alone, and in the row before that, since
        how a history ends depends on its state.
    mean, variety, volatility: its mean, distinct values and mean absolute change so far.
    momentum, deviation: how far `previous` is from `before` and from `mean`, in proportion.
    anchor, slope: its value in the next row that is already drawn, and the even step to there.
    recalled: an earlier value other than the last. It is no input.
    sequel: its next level or change when the leading category last had its previous level.
    alike: its value in the last row that had this row's level of the leading category.
    change, growth, stays, repeat: this row's difference and log ratio, whether it keeps its value,
        and whether it does that or returns to an earlier one.

    `alike` and those after it are known only once the row's own cells are.
    """

    previous: Any
    before: Any
    closing: Any
    nearing: Any
    mean: Any
    variety: Any
    volatility: Any
    momentum: Any
    deviation: Any
    anchor: Any
    slope: Any
    recalled: Any
    sequel: Any
    alike: Any
    change: Any
    growth: Any
    stays: Any
    repeat: Any


class Progress(NamedTuple):
    """The places of the features that say where in its history a row is.

    `ahead` counts the rows to the anchor, or else to the last row. `room` is the time left until
    the anchor or the end of the period, and `pace` that time for each row to come. `ties` counts
    the earlier rows at the previous row's time.
    """

    position: int
    remaining: int
    ahead: int
    room: int
    pace: int
    ties: int


def positions_in(lengths: Ints) -> tuple[Ints, Ints]:
    """For the rows of groups that follow each other: how many come before each, and after."""
    position = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return position, np.repeat(lengths, lengths) - 1 - position


def _contrast(x: Floats, usual: Floats) -> Floats:
    return (x - usual) / np.maximum(abs(x) + abs(usual), 1e-300)


@dataclass(frozen=True, eq=False)
class Context:
    """Rows of columns with these `widths`, then their features, and last an unused class.

    `time` and `leading` are columns, if there are such, and the period of the time has this `end`.
    """

    widths: Ints
    time: int | None
    end: float
    leading: int | None

    def lags(self, j: int | Ints) -> Lags:
        return Lags(*(j + len(self.widths) * (1 + at) for at in range(len(Lags._fields))))

    @cached_property
    def progress(self) -> Progress:
        start = len(self.widths) * (1 + len(Lags._fields))
        return Progress(*range(start, start + len(Progress._fields)))

    @cached_property
    def _levels(self) -> tuple[Ints, Ints]:
        """The column and the level of each share."""
        counts = np.where(self.widths <= FEW_LEVELS, self.widths, 0)
        return np.repeat(np.arange(len(counts)), counts), positions_in(counts)[0]

    def shares(self, j: int) -> list[int]:
        return list(self.progress[-1] + 1 + np.flatnonzero(self._levels[0] == j))

    @cached_property
    def all_widths(self) -> Ints:
        widths, lags = self.widths, self.lags(np.arange(len(self.widths)))
        found = np.zeros(self.progress[-1] + len(self._levels[0]) + 2, np.int64)
        for places in (
            lags.previous,
            lags.before,
            lags.closing,
            lags.nearing,
            lags.anchor,
            lags.alike,
        ):
            found[places] = widths
        found[lags.sequel], found[lags.stays] = widths, 2
        found[: len(widths)], found[lags.repeat], found[-1] = widths, 3, 1
        return found

    def note(self, rows: Floats, j: int, earlier: Floats) -> None:
        """Fill in the features that column `j` settles. `earlier` is (rows, steps, columns)."""
        lags, x = self.lags(j), rows[:, j]
        # Rounding takes the dust off a difference of decimals, so that equal changes are equal.
        rows[:, lags.change] = change = np.round(x - rows[:, lags.previous], 9)
        positive = np.where((x > 0) & (rows[:, lags.previous] > 0), rows[:, lags.previous], np.nan)
        rows[:, lags.growth] = np.log(x / positive)
        rows[:, lags.stays] = 1 - np.sign(abs(change))
        repeat = np.select([change == 0, x == rows[:, lags.recalled]], [STAYS, RETURNS], NEW)
        rows[:, lags.repeat] = np.where(np.isnan(change), np.nan, repeat)
        if j == self.leading and earlier.size:
            same = earlier[:, ::-1, j] == x[:, None]
            alike = earlier[np.arange(len(rows)), -1 - same.argmax(axis=1)]
            places = self.lags(np.arange(len(self.widths))).alike
            rows[:, places] = np.where(same.any(axis=1)[:, None], alike, np.nan)

    def _sequels(self, earlier: Floats) -> Floats:
        same = earlier[:, -2::-1, self.leading] == earlier[:, -1:, self.leading]
        rows, after = np.arange(len(earlier)), -1 - same.argmax(axis=1)
        sequels = earlier[rows, after] - np.where(self.widths, 0, earlier[rows, after - 1])
        return np.where(same.any(axis=1)[:, None], sequels, np.nan)

    def _recalled(self, earlier: Floats, last: Floats, now: Floats, rng: Any) -> Floats:
        """A random earlier value, but the row's own wherever it is known and came before."""
        other = ~np.isnan(earlier) & (earlier != last[:, None])
        turns = other * (1 + rng.random(earlier.shape) + (earlier == now[:, None]))
        found = np.take_along_axis(earlier, turns.argmax(axis=1)[:, None], axis=1)[:, 0]
        few = (self.widths > 0) & (self.widths <= FEW_LEVELS)
        return np.where(other.any(axis=1) & ~few, found, np.nan)

    def walk(
        self, wide: Floats, lengths: Ints, stride: int, span: int | None, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Step by step: some rows' numbers, those rows with their features, and the earlier rows.

        It visits every `stride`-th row of each group, in pieces that begin every `span` rows. The
        caller may fill in a step's rows of `wide` before it asks for the next.
        """
        position, remaining = positions_in(lengths)
        starts = np.flatnonzero(position % span == 0 if span else position == 0)
        reach = np.minimum(remaining[starts], span or remaining[starts])
        steps = np.minimum(reach, span - 1 if span else reach) // stride + 1
        # With the longest pieces first, those that go on are always the first few.
        order = np.argsort(-steps, kind="stable")
        starts, reach, steps = starts[order], reach[order], steps[order]
        anchors = np.where((reach == span)[:, None], wide[starts + reach], np.nan)
        previous, before = np.full((2, *anchors.shape), np.nan)
        total, count, variety, travel = np.zeros((4, *anchors.shape))
        (columns, levels), lags = self._levels, self.lags(np.arange(len(self.widths)))
        tallies = np.zeros((len(starts), len(levels)))
        for step in range(steps.max(initial=0)):
            live = slice(int((steps > step).sum()))
            at = starts[live] + step * stride
            earlier = wide[starts[live, None] + stride * np.arange(step)]
            rows = np.full((len(at), len(self.all_widths)), np.nan, order="F")
            rows[:, : len(self.widths)], rows[:, lags.anchor] = wide[at], anchors[live]
            places, ahead = self.progress, reach[live] - step * stride
            rows[:, places[:3]] = np.column_stack([position[at], remaining[at], ahead])
            if step:
                rows[:, lags.previous], rows[:, lags.before] = previous[live], before[live]
                for left, place in enumerate((lags.closing, lags.nearing)):
                    rows[:, place] = np.where(remaining[at, None] == left, previous[live], np.nan)
                counted = np.where(count[live] > 0, count[live], np.nan)
                rows[:, lags.mean], rows[:, lags.variety] = total[live] / counted, variety[live]
                rows[:, lags.volatility] = travel[live] / np.where(counted > 1, counted - 1, np.nan)
                rows[:, lags.slope] = (anchors[live] - previous[live]) / (
                    ahead[:, None] / stride + 1
                )
                for place, usual in ((lags.momentum, lags.before), (lags.deviation, lags.mean)):
                    rows[:, place] = _contrast(previous[live], rows[:, usual])
                rows[:, lags.recalled] = self._recalled(earlier, previous[live], wide[at], rng)
                rows[:, places[-1] + 1 : -1] = tallies[live] / step
            if step > 1 and self.leading is not None:
                rows[:, lags.sequel] = self._sequels(earlier)
            if step and (time := self.time) is not None:
                room = np.fmin(anchors[live, time], self.end) - previous[live, time]
                rows[:, places.room], rows[:, places.pace] = room, room / (ahead / stride + 1)
                rows[:, places.ties] = (earlier[:, :, time] == previous[live, time, None]).sum(1)
            yield at, rows, earlier
            known = ~np.isnan(x := wide[at])
            travel[live] += np.nan_to_num(abs(x - previous[live]))
            before[live] = np.where(known, previous[live], before[live])
            previous[live] = np.where(known, x, previous[live])
            total[live] += np.nan_to_num(x)
            count[live] += known
            variety[live] += known & ~(earlier == x[:, None]).any(axis=1)
            tallies[live] += x[:, columns] == levels
