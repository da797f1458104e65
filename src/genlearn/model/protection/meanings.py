"""Columns' meanings, without the codes, levels and dates in them that few people hold."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.model.protection.census import Extremes, LevelTally
from genlearn.model.protection.levels import MOST_REPLACED
from genlearn.table.meanings.base import Meaning
from genlearn.table.meanings.calendar import DAY, Calendar
from genlearn.table.meanings.codes import Codes, tagged, tags_of
from genlearn.table.meanings.digit_dates import DigitDates
from genlearn.table.meanings.flag import Flag
from genlearn.table.meanings.ordered import Ordered
from genlearn.table.schema import Column

_QUARTER_HOUR = 900
_WORKDAYS, _WEEK = 5, 7


class MeaningCounts(NamedTuple):
    """A census of the `counted_parts` of a column, by those parts' names."""

    levels: dict[str, LevelTally]
    numbers: dict[str, Extremes]

    def common(self, part: str) -> Bools:
        return np.asarray(self.levels[part].people >= self.levels[part].most)


def _places_among(named: Floats, cells: Floats) -> Floats:
    equal = cells[:, None] == named
    return np.where(equal.any(axis=1), equal @ np.arange(len(named)), np.nan)


def counted_parts(column: Column, cells: Floats) -> dict[str, tuple[int, Floats]]:
    """What a number's meanings store of its `cells`: a number of levels or 0, and the values."""
    parts: dict[str, tuple[int, Floats]] = {}
    for meaning in column.meanings:
        if isinstance(meaning, Codes):
            tags = tags_of(cells)
            parts["code"] = len(meaning.codes), np.where(tags > 0, tags - 1, np.nan)
        elif isinstance(meaning, Calendar):
            days, clock = meaning.day_and_time(cells)
            parts |= {"day": (len(meaning.days), days), "time": (0, clock)}
            if meaning.common:
                parts["date"] = len(meaning.common), _places_among(np.array(meaning.common), cells)
    return parts


def retagged(common: Bools, cells: Floats) -> Floats:
    """With each rare code as a missing cell."""
    tags = tags_of(cells)
    new = np.append(0, np.cumsum(common) * common)[np.minimum(tags, len(common))]
    return np.where(tags == 0, cells, np.where(new > 0, tagged(new), np.nan))


def _days(meaning: Calendar, counts: MeaningCounts) -> tuple[int, ...]:
    """The common ones. If those are too few to go by, the working week or the whole one."""
    days, common, mass = np.array(meaning.days), counts.common("day"), counts.levels["day"].mass
    if meaning.cycle and mass[~common].sum() <= MOST_REPLACED * mass.sum():
        return tuple(days[common].tolist())
    if meaning.cycle != "weekday":
        return ()
    # One person may come on both days of a weekend.
    on_weekends = counts.levels["day"].people[days >= _WORKDAYS].max(initial=0)
    is_open = on_weekends > 1 and mass[days >= _WORKDAYS].sum() > MOST_REPLACED * mass.sum()
    return tuple(range(_WEEK if is_open or common[days >= _WORKDAYS].any() else _WORKDAYS))


def _hours(meaning: Calendar, times: Extremes) -> tuple[float, float]:
    opens, closes = times.ends
    unit = math.lcm(_QUARTER_HOUR, int(meaning.step) or 1)
    if opens == closes:
        return opens, closes
    return opens - opens % unit, min(math.ceil(closes / unit) * unit, DAY - (meaning.step or 1e-6))


def _calendar(meaning: Calendar, ends: tuple[float, float], counts: MeaningCounts) -> Calendar:
    first, last = (float(end * meaning.unit // DAY) for end in ends)
    days, times = _days(meaning, counts), counts.numbers["time"]
    tails = abs(np.subtract(times.fences, times.ends))
    common = counts.common("date") if meaning.common else ()
    return dataclasses.replace(
        meaning,
        span=(first, last),
        cycle=meaning.cycle if days else "",
        days=days,
        hours=_hours(meaning, times),
        common=tuple(itertools.compress(meaning.common, common)),
        slack=float(tails.max() // _QUARTER_HOUR * _QUARTER_HOUR),
    )


def _beyond_values(low: float, high: float) -> tuple[float, float]:
    """A code lies three times as far from the middle as any value, or alone below zero."""
    if np.isnan(low):
        return 0.0, 0.0
    return 0.0 if low >= 0 else 2 * low - high, 2 * high - low


def with_protected_meanings(
    column: Column, ends: tuple[float, float], counts: MeaningCounts
) -> Column:
    """`ends` are a number's protected ones."""
    digits = [meaning.length for meaning in column.meanings if isinstance(meaning, DigitDates)]

    def protected(meaning: Meaning) -> Meaning | None:
        match meaning:
            case Calendar() | Flag() if not ends[0] < ends[1]:
                return None
            case Calendar():
                return _calendar(meaning, ends, counts)
            case Codes() if digits:
                # These are read before the digits become a date, which is before the year 3000.
                return meaning.keeping(counts.common("code"), (0.0, 3 * 10.0 ** (digits[0] - 1)))
            case Codes():
                # Later rows that hold a rare code must not be taken at their word.
                return meaning.keeping(counts.common("code"), _beyond_values(*ends))
            case Ordered() if column.rare:
                return Ordered(column.levels[:-1])
        return meaning

    return dataclasses.replace(
        column, meanings=tuple(filter(None, map(protected, column.meanings)))
    )
