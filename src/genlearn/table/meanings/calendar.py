"""A date or timestamp as a trend, which is its cell, and a weekday, a time of day and a season."""

import datetime
import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.core.records import record
from genlearn.table.meanings.base import ColumnPart, Meaning, Profile, kind_of_meaning
from genlearn.table.raw import python_zone

if TYPE_CHECKING:
    from genlearn.table.schema import Column

DAY, _YEAR = 86_400, 365.2425
# The days of the years 1000 to 3000. Any other is a placeholder, such as 9999-12-31.
_ORDINARY = -354_285, 376_200
_FEWEST_ROWS = 20
# A cycle can be told from the trend once the rows span so many days.
_SPAN_FOR_CLOCK, _SPAN_FOR_WEEK, _SPAN_FOR_MONTH, _SPAN_FOR_SEASON = 3, 13, 80, 500
_MONTHLY_DAYS, _LAST_DAY = 3, 31
_COMMON_SHARE, _COMMON_ROWS = 0.02, 5
# With fewer distinct times, an hour or a day may have none by chance.
_FEWEST_FOR_CLOSED = 100


@functools.lru_cache(maxsize=2**16)
def _offset_at(zone: str, second: float) -> float:
    moment = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(0, second)
    return (
        moment.astimezone(python_zone(zone)).utcoffset() or datetime.timedelta()
    ).total_seconds()


def _offsets(seconds: Floats, zone: str | None) -> Floats:
    """How far clocks are ahead of UTC. They change on few days, and then on a quarter hour."""
    if zone is None:
        return np.zeros(len(seconds))

    def at(moments: Floats) -> Floats:
        distinct, places = np.unique(np.nan_to_num(moments), return_inverse=True)
        return np.array([_offset_at(zone, second) for second in distinct.tolist()])[places]

    seconds = np.clip(seconds, _ORDINARY[0] * DAY, _ORDINARY[1] * DAY)
    offsets = at(midnight := seconds // DAY * DAY)
    changing = offsets != at(midnight + DAY)
    offsets[changing] = at(seconds[changing] // 900 * 900)
    return offsets


def local_times(seconds: Floats, zone: str | None) -> Floats:
    """What a clock in the zone shows at these moments, in seconds since its 1970."""
    return seconds + _offsets(seconds, zone)


def universal_times(shown: Floats, zone: str | None) -> Floats:
    """The inverse of `local_times`. A time that clocks skip goes forward, and so keeps its day."""
    moments = shown - _offsets(shown - _offsets(shown, zone), zone)
    return np.maximum(moments, shown - _offsets(moments, zone))


def _local(cells: Floats, unit: int, zone: str | None) -> tuple[Floats, Floats]:
    """The day, and the second within it, that a clock in the zone shows."""
    with np.errstate(invalid="ignore"):
        days = cells * (unit / DAY)
        seconds = np.where((days > _ORDINARY[0]) & (days < _ORDINARY[1]), cells * unit, np.nan)
        return np.divmod(local_times(seconds, zone), DAY)


def _month_of(days: Floats) -> tuple[Floats, Floats]:
    """The first day of each day's month, and the month's length."""
    months = np.nan_to_num(days).astype(np.int64).astype("M8[D]").astype("M8[M]")
    first, following = ((months + k).astype("M8[D]").astype(np.float64) for k in (0, 1))
    return first, following - first


def _day_of_month(days: Floats) -> Floats:
    """From 0. All months' last days are one."""
    first, length = _month_of(days)
    return np.where(days - first == length - 1, _LAST_DAY - 1, days - first)


def _weekday(days: Floats) -> Floats:
    """From 0 for Monday."""
    with np.errstate(invalid="ignore"):
        return (days + 3) % 7


def _is_monthly(days: Floats) -> bool:
    distinct = np.unique(days)
    counts = np.sort(np.bincount(_day_of_month(distinct).astype(np.int64)))
    return bool(counts[-_MONTHLY_DAYS:].sum() >= 0.9 * len(distinct))


@kind_of_meaning
@record("calendar", unit=">0", step=">=0", slack=">=0")
@dataclass(frozen=True)
class Calendar(Meaning):
    """Cells count `unit` seconds, and have their parts in `zone`.

    Training rows spanned the days `span`, and fell on `days` of the `cycle`, which is "weekday",
    "day of month" or nothing. Their times of day were multiples of `step` seconds within `hours`.
    If they were `many`, any other day is unusual, and so is a time over `slack` seconds outside the
    hours. `common` values are never moved.
    """

    unit: int
    zone: str | None
    span: tuple[float, float]
    cycle: str
    days: tuple[int, ...]
    hours: tuple[float, float]
    step: float
    many: bool
    common: tuple[float, ...]
    slack: float = 0.0

    stage = 3

    @classmethod
    def of_cells(cls, column: "Column", profile: Profile) -> Self | None:
        if column.dtype not in ("date", "datetime") or profile.kind == "number":
            return None
        unit = DAY if column.dtype == "date" else 1
        days, clock = _local(profile.values, unit, column.zone)
        days, clock = days[~np.isnan(days)], clock[~np.isnan(days)]
        if len(days) < _FEWEST_ROWS or (length := np.ptp(days)) < _SPAN_FOR_CLOCK:
            return None
        cycle, seen = "weekday" if length >= _SPAN_FOR_WEEK else "", _weekday(days)
        if length >= _SPAN_FOR_MONTH and _is_monthly(days):
            cycle, seen = "day of month", _day_of_month(days)
        step = 0 if (clock % 1).any() else np.gcd.reduce(np.append(clock, DAY).astype(np.int64))
        values, counts = np.unique(profile.values, return_counts=True)
        common = values[counts >= max(_COMMON_SHARE * len(days), _COMMON_ROWS)]
        return cls(
            unit,
            column.zone,
            (float(days.min()), float(days.max())),
            cycle,
            tuple(np.unique(seen).astype(int).tolist()),
            (float(clock.min()), float(clock.max())),
            float(step),
            len(values) >= _FEWEST_FOR_CLOSED,
            tuple(common.tolist()),
        )

    @functools.cached_property
    def _parts(self) -> tuple[ColumnPart, ...]:
        wanted: dict[ColumnPart, Any] = {
            ColumnPart(self.cycle, len(self.days), drawn=True): self.cycle and len(self.days) > 1,
            ColumnPart("time of day", drawn=True): self.hours[0] < self.hours[1],
            ColumnPart("season"): self.span[1] - self.span[0] >= _SPAN_FOR_SEASON,
        }
        return tuple(part for part, has in wanted.items() if has)

    def parts(self) -> tuple[ColumnPart, ...]:
        return self._parts

    @property
    def moves(self) -> bool:
        return True

    def precision(self, step: int) -> int:
        return math.gcd(step, int(self.step))

    def _level(self, days: Floats) -> Floats:
        """Each day's position in `self.days`, or NaN."""
        positions = np.full(_LAST_DAY + 1, np.nan)
        positions[list(self.days)] = np.arange(len(self.days))
        day = _day_of_month(days) if self.cycle == "day of month" else _weekday(days)
        return np.asarray(positions[np.nan_to_num(day, nan=_LAST_DAY).astype(np.int64)])

    def day_and_time(self, cells: Floats) -> tuple[Floats, Floats]:
        """Each cell's position in `days`, and its second of the day."""
        days, clock = _local(cells, self.unit, self.zone)
        return self._level(days), clock

    def on_schedule(self, cells: Floats, clock: Floats) -> Floats:
        """The cells on the nearest of `days`, as near to these times of day as `hours` allow."""
        days, shown = _local(cells, self.unit, self.zone)
        clock, nearest = np.clip(clock, *self.hours), days.copy()
        if self.cycle and len(off := np.flatnonzero(np.isnan(self._level(days)) & (shown >= 0))):
            options = np.array(
                [self._nearest_day(days[off], np.full(len(off), k)) for k in range(len(self.days))]
            )
            nearest[off] = options[abs(options - days[off]).argmin(axis=0), np.arange(len(off))]
        moves = (abs(nearest - days) > 0) | (abs(clock - shown) > 0)
        return np.where(moves, self._cells(nearest, clock), cells)

    def split(self, cells: Floats) -> list[Floats]:
        days, clock = _local(cells, self.unit, self.zone)
        with np.errstate(invalid="ignore"):
            found = {self.cycle: self._level(days), "time of day": clock, "season": days % _YEAR}
        return [np.floor(found[part.name]) for part in self.parts()]

    def _nearest_day(self, days: Floats, levels: Floats) -> Floats:
        wanted = np.take(self.days, np.nan_to_num(levels).astype(np.int64))
        if self.cycle == "day of month":
            # A value just before a month's first day is nearer to that than to the one before.
            first, length = _month_of(days - wanted + 15)
            return np.asarray(first + np.minimum(wanted, length - 1) + 0 * days)
        with np.errstate(invalid="ignore"):
            moved = days + (wanted - _weekday(days) + 3) % 7 - 3
        earliest, latest = self.span
        inside = (days >= earliest) & (days <= latest)
        return np.asarray(
            moved + 7 * (inside & (moved < earliest)) - 7 * (inside & (moved > latest))
        )

    def _cells(self, days: Floats, clock: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return universal_times(days * DAY + clock, self.zone) / self.unit

    def placed(self, cells: Floats, drawn: list[Floats], low: Any, high: Any) -> Floats:
        """Where the day would be out of bounds, the time of day alone is set."""
        found = {part.name: values for part, values in zip(self.parts(), drawn, strict=False)}
        days, own_clock = _local(cells, self.unit, self.zone)
        clock = np.clip(found.get("time of day", own_clock), *self.hours)
        clock = clock if self.step else np.floor(clock) + own_clock % 1
        levels, out = found.get(self.cycle, np.zeros(len(cells))), cells
        nearest = self._nearest_day(days, levels) if self.cycle else days
        for day, time in ((days, own_clock), (days, clock), (nearest, clock)):
            moved = self._cells(day, np.rint(time / self.step) * self.step if self.step else time)
            out = np.where((moved >= low) & (moved <= high), moved, out)
        return np.where(np.isin(cells, self.common), cells, out)

    def unusual(self, cells: Floats) -> Bools:
        days, clock = _local(cells, self.unit, self.zone)
        margin = max(0.05 * (self.hours[1] - self.hours[0]), self.slack)
        closed = (clock < self.hours[0] - margin) | (clock > self.hours[1] + margin)
        closed |= bool(self.cycle) & np.isnan(self._level(days)) & ~np.isnan(days)
        return np.asarray(closed & self.many)

    def facts(self) -> dict[str, Any]:
        return {"parts": ["trend", *(part.name for part in self.parts())]}
