"""Parts of a date: a column that holds its year, quarter, month, day, weekday or hour."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample
from genlearn.core.messages import show, suggest
from genlearn.core.records import record
from genlearn.rules.base import (
    Columns,
    Limits,
    Link,
    Repair,
    Statement,
    beyond_chance,
    equal_rows,
    kind_of_link,
)
from genlearn.rules.completion import Completion
from genlearn.rules.lookup import log_chance_of_equal, nearest, require_levels
from genlearn.table.meanings.calendar import DAY
from genlearn.table.raw import offset_of, polars_zone, python_zone

_HOUR = 3600


def _months(seconds: Ints) -> Ints:
    return (seconds // DAY).astype("M8[D]").astype("M8[M]").astype(np.int64)


def _day(seconds: Ints) -> Ints:
    return seconds // DAY - _months(seconds).astype("M8[M]").astype("M8[D]").astype(np.int64) + 1


# From local seconds since 1970, which began on a Thursday. A part stands before those that fix it.
PARTS: dict[str, Callable[[Ints], Ints]] = {
    "year": lambda seconds: _months(seconds) // 12 + 1970,
    "quarter": lambda seconds: _months(seconds) % 12 // 3 + 1,
    "month": lambda seconds: _months(seconds) % 12 + 1,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7 + 1,
    "day": _day,
    "hour": lambda seconds: seconds // _HOUR % 24,
    "year and quarter": lambda seconds: _months(seconds) // 3,
    "year and month": _months,
}


def _local_seconds(cells: Floats, unit: float, zone: str | None) -> Ints:
    """What a clock in the zone shows, for cells of `unit` seconds. A missing one gives any time."""
    seconds = np.floor(np.clip(np.nan_to_num(cells) * unit, -1e12, 1e12)).astype(np.int64)
    if zone is None:
        return seconds
    if (offset := offset_of(zone)) is not None:
        return seconds + int(offset.total_seconds())
    import polars as pl

    moments = pl.Series(1000 * seconds).cast(pl.Datetime("ms", "UTC"))
    local = moments.dt.convert_time_zone(polars_zone(zone)).dt.replace_time_zone(None)
    return np.asarray(local.cast(pl.Int64).to_numpy() // 1000)


@kind_of_link(5)
@record("date_part", keys="n", values="n", unit=">=0")
@dataclass(frozen=True, eq=False)
class DatePart(Link):
    """A `part` of the first cell, a date in `unit` seconds, fixes the second.

    That is the part plus `offset` if there is one, and else has `values` for the ascending `keys`.
    The dates ran from the day `first` to the day `last`.
    """

    part: str
    unit: float
    zone: str | None
    keys: Floats
    values: Floats
    offset: float | None
    first: int
    last: int

    coarsens = True

    def check(self, widths: Ints) -> None:
        super().check(widths)
        has_value = len(self.keys) or self.offset is not None
        if len(self.cells) != 2 or not has_value or self.part not in PARTS:
            raise ValueError("A link to a date needs two cells, a part of a date and a value.")
        if widths[self.cells[0]] or (widths[self.cells[1]] and self.offset is not None):
            raise ValueError("A link to a date calculates with categories.")
        require_levels(self.values, widths[self.cells[1]])

    def at(self, seconds: Ints) -> Floats:
        """The value at these local times, or NaN if it was never seen."""
        parts = PARTS[self.part](seconds).astype(np.float64)
        if self.offset is not None:
            return parts + self.offset
        places = nearest(self.keys, parts)
        return np.where(self.keys[places] == parts, self.values[places], np.nan)

    def value_of(self, dates: Floats) -> Floats:
        values = self.at(_local_seconds(dates, self.unit, self.zone))
        return np.where(np.isnan(dates), np.nan, values)

    def broken(self, rows: Floats) -> Bools:
        date, cell = self.cells
        return np.asarray(abs(self.value_of(rows[:, date]) - rows[:, cell]) > 0)

    def deduce(self, rows: Floats, limits: Limits) -> list[int]:
        date, cell = self.cells
        at = np.flatnonzero(np.isnan(rows[:, cell]) & ~np.isnan(rows[:, date]))
        rows[at, cell] = values = self.value_of(rows[at, date])
        return [cell] * (not np.isnan(values).all())

    def fixes(self, known: Collection[int]) -> int | None:
        return self.cells[1] if self.cells[0] in known and self.cells[1] not in known else None

    @property
    def derived(self) -> int:
        return self.cells[1]

    @property
    def repairs(self) -> tuple[Repair, ...]:
        return Repair(0, self._from_neighbour), Repair(3, _agreeing)

    def _from_neighbour(self, completion: Completion, j: int, at: Ints, x: Floats) -> Floats:
        """A part that never came with a value takes its neighbour's."""
        if j != self.derived or not len(self.keys):
            return x
        dates = completion.rows[at, self.cells[0]]
        parts = PARTS[self.part](_local_seconds(dates, self.unit, self.zone))
        values = self.values[nearest(self.keys, parts.astype(np.float64))]
        return np.where(np.isnan(x) & ~np.isnan(dates), values, x)

    def rules_out(self, rows: Floats, j: int, at: Ints, x: Floats) -> Bools | bool:
        return j == self.cells[0] and _disagree(self.value_of(x), rows[at, self.cells[1]])

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        return find_date_parts(columns, known)

    @classmethod
    def parse(cls, rule: Statement, known: Sequence[Link]) -> Sequence[Link]:
        cell, *rest = rule.split(r"\s(?:is|follows\s+from)\s+the\s+[\w\s]+?\s+of\s")
        if len(rest) != 2:
            return []
        part = " ".join(re.split(r"\bthe\b", rest[0], maxsplit=1)[1].split()[:-1])
        if part not in PARTS:
            raise rule.error(f"names no part of a date: {show(part)}. {suggest(part, list(PARTS))}")
        date, *place = Statement(rest[1], rule.columns).split(r"\sin\s")
        cells = rule.pair(date, cell)
        if not rule.columns.is_date(cells[0]):
            raise rule.error(f"needs dates, which {rule.columns.name(cells[0])} does not hold.")
        if not len(rule.columns.complete(cells)):
            raise rule.error("needs a row that has both columns.")
        zone = "".join(place[1:]).strip() or rule.columns.by_cell[cells[0]].zone
        if place and not _is_zone(zone or ""):
            raise rule.error(
                f"names no time zone: {show(zone)}. Write one such as Europe/Paris or -05:00."
            )
        return [_link_of(rule.columns, *cells, part, zone, rule.text)]


def _is_zone(name: str) -> bool:
    try:
        return offset_of(name) is not None or str(python_zone(name)) == name
    except (KeyError, ValueError, OSError):
        return False


def _disagree(said: Floats, held: Floats) -> Bools:
    return np.asarray(np.isnan(said) | (abs(said - held) > 0))


# A drawn date that must move goes to any of so many possible days, and not always to the nearest.
_NEAR_DAYS = 28
_CENTURY = 36525


def _agreeing(completion: Completion, j: int, at: Ints, x: Floats) -> Floats:
    """Dates near `x` whose parts are those that their rows already hold."""
    links = [link for link in completion.of_kind(j, DatePart) if link.cells[0] == j]
    if not links or not len(told := np.flatnonzero(~np.isnan(x))):
        return x
    x = x.copy()
    for zone in dict.fromkeys(link.zone for link in links):
        in_zone = [link for link in links if link.zone == zone]
        x[told] = _moved(completion, in_zone, at[told], x[told])
    return x


def _moved(completion: Completion, links: list[DatePart], at: Ints, x: Floats) -> Floats:
    """By the `links` of one date in one zone."""
    link = links[0]
    middle = int(np.median(x) * link.unit // DAY)
    around = np.arange(middle - _CENTURY, middle + _CENTURY)
    usual = around[(around >= link.first) & (around <= link.last)]
    daily = [link for link in links if link.part != "hour"]
    hourly = [link for link in links if link.part == "hour"]
    # A move across a change of the clocks misses by an hour, which a further round mends.
    rounds = [(daily, usual, DAY), (daily, around, DAY), (hourly, np.arange(24), _HOUR)]
    for some, grid, step in rounds * (2 if link.zone else 1):
        if some:
            held = completion.rows[at][:, [link.derived for link in some]]
            local = _local_seconds(x, link.unit, link.zone)
            x = x + _moves(some, held, local, grid, step, completion.rng) * step / link.unit
    return x


def _moves(
    links: list[DatePart],
    held: Floats,
    local: Ints,
    grid: Ints,
    step: int,
    rng: np.random.Generator | None,
) -> Floats:
    """By how many `step`s each time must move, to a point of the `grid` that has what is `held`."""
    moves = np.zeros(len(local))
    said = np.column_stack([link.at(local) for link in links])
    if not len(wrong := np.flatnonzero(_disagree(said, held).any(axis=1))):
        return moves
    table = np.column_stack([link.at(grid * step) for link in links])
    now = local // step if step == DAY else local // step % 24
    for case, some in equal_rows(held, wrong):
        if len(possible := grid[~_disagree(table, case).any(axis=1)]):
            places = nearest(possible.astype(np.float64), now[some].astype(np.float64))
            if rng is not None:
                span = min(_NEAR_DAYS, len(possible))
                places = np.clip(places - span // 2, 0, len(possible) - span)
                places += rng.integers(span, size=len(some))
            moves[some] = possible[places] - now[some]
    return moves


def _unit(columns: Columns, date: int) -> float:
    return DAY / columns.per_unit(date)


def _link_of(
    columns: Columns, date: int, cell: int, part: str, zone: str | None, text: str = ""
) -> DatePart:
    """Each value of the part, with the first value of the cell that it comes with."""
    dates, values = columns.complete([date, cell]).T
    seconds = _local_seconds(dates, _unit(columns, date), zone)
    keys, first = np.unique(PARTS[part](seconds).astype(np.float64), return_index=True)
    values, offsets = values[first], np.unique(values[first] - keys)
    counts_along = len(offsets) == 1 and columns.by_cell[cell].kind == "number"
    verb = "is" if len(np.unique(values)) == len(keys) else "follows from"
    place = "" if zone == columns.by_cell[date].zone else f" in {zone}"
    return DatePart(
        text or f"{columns.name(cell)} {verb} the {part} of {columns.name(date)}{place}",
        (date, cell),
        part,
        _unit(columns, date),
        zone,
        keys,
        values,
        float(offsets[0]) if counts_along else None,
        int(seconds.min() // DAY),
        int(seconds.max() // DAY),
    )


_SCREENED_ROWS = 400


def _stands_out(columns: Columns, link: DatePart) -> bool:
    """Rows of one date count once, since they may agree through anything that the date fixes."""
    both = columns.complete(link.cells)
    dates, first = np.unique(both[:, 0], return_index=True)
    parts = PARTS[link.part](_local_seconds(dates, link.unit, link.zone))
    log_chance = log_chance_of_equal(parts, both[first, 1])
    if link.offset is not None:
        shares = np.unique(parts, return_counts=True)[1] / len(parts)
        log_chance = (len(parts) - 1) * float(shares @ np.log(shares))
    return beyond_chance(log_chance, len(PARTS) * len(columns.by_cell) ** 2)


# The parts that show another zone in many rows, and their periods.
_PERIODS = {"hour": 24, "weekday": 7, "day": 31}
_FEWEST_VALUES, _NEARLY_ALL = 4, 0.85
_OFFSETS = sorted([*range(-720, 841, 60), -210, 210, 270, 330, 345, 390, 570], key=abs)
# Fixed offsets, and then one place for each common way to change the clocks.
_ZONES = (
    *(f"{'-' if at < 0 else '+'}{abs(at) // 60:02}:{abs(at) % 60:02}" for at in _OFFSETS if at),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage")),
    *(f"America/{city}" for city in ("Halifax", "Mexico_City", "Santiago", "Sao_Paulo")),
    *(f"Europe/{city}" for city in ("London", "Paris", "Athens", "Moscow")),
    *("Africa/Cairo", "Asia/Jerusalem", "Australia/Adelaide", "Australia/Sydney"),
    "Pacific/Auckland",
)


def _near_parts(columns: Columns, seconds: Ints, some: Floats) -> Iterator[tuple[int, str]]:
    """The cells of `some` rows that are mostly at one of two distances from a part, and which."""
    cells = [j for j in columns.numbers if _FEWEST_VALUES <= columns.n_values(j) <= 31]
    for part, period in _PERIODS.items() if cells else ():
        parts = PARTS[part](seconds)
        for cell in cells:
            apart = (some[:, cell] - parts)[~np.isnan(some[:, cell])]
            counts = np.sort(np.unique(apart % period, return_counts=True)[1])
            if counts[-2:].sum() > _NEARLY_ALL * len(apart) and np.ptp(apart):
                yield cell, part


def _other_zones(columns: Columns, date: int, some: Floats) -> list[str]:
    """The zone, if any, in which most cells count along with a part and do not in its own."""
    unit, column = _unit(columns, date), columns.by_cell[date]
    if column.dtype != "datetime":
        return []
    near = list(_near_parts(columns, _local_seconds(some[:, date], unit, column.zone), some))
    if not near:
        return []
    dates = columns.rows[:, date]

    def explained(zone: str) -> int:
        seconds = _local_seconds(dates, unit, zone)
        apart = (columns.rows[:, cell] - PARTS[part](seconds) for cell, part in near)
        return sum(np.ptp(x[~np.isnan(x + dates)]) == 0 for x in apart)

    best = max(_ZONES, key=explained)
    return [best] if explained(best) else []


def find_date_parts(columns: Columns, known: Sequence[Link]) -> list[DatePart]:
    """For each column that no link `known` derives, the first part of a date that fixes it."""
    found, settled = list[DatePart](), {link.derived for link in known}
    for date in filter(columns.is_date, columns.numbers):
        told = np.flatnonzero(~np.isnan(columns.rows[:, date]))
        some = columns.rows[told[jittered_sample(len(told), _SCREENED_ROWS)]]
        # The other zone is first, since a local month may equal the column's own in every row.
        for zone in (*_other_zones(columns, date, some), columns.by_cell[date].zone):
            seconds = _local_seconds(some[:, date], _unit(columns, date), zone)
            for cell, part in _screened(columns, seconds, some):
                if cell not in {date, *settled}:
                    link = _link_of(columns, date, cell, part, zone)
                    if not link.broken(columns.rows).any() and _stands_out(columns, link):
                        found.append(link)
                        settled.add(cell)
    return found


def _screened(columns: Columns, seconds: Ints, some: Floats) -> Iterator[tuple[int, str]]:
    """The cells that a part of these times fixes in `some` rows, and that part."""
    for part, of in PARTS.items():
        order = np.argsort(parts := of(seconds), kind="stable")
        steps = np.diff(some[order], axis=0)[np.diff(parts[order]) == 0]
        agrees = ~(abs(steps) > 0).any(axis=0) & (steps == 0).any(axis=0)
        yield from ((j, part) for j in columns.by_cell if agrees[j] and columns.n_values(j) > 1)
