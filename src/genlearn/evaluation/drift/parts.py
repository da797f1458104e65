"""A batch cut into periods of time, or by the values of a column."""

from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import in_order, positions
from genlearn.core.messages import show, show_all, suggest
from genlearn.core.options import option_name, setting
from genlearn.evaluation.audit.tables import FEWEST_ROWS, AuditedTables
from genlearn.table.frames import Table
from genlearn.table.raw import Numbers, Raw, as_labels
from genlearn.table.schema import find_column, locate

PERIODS = ("day", "week", "month", "quarter", "year")
_MOST_PARTS, _USUAL_PERIODS = 400, 24


class Part(NamedTuple):
    """Some `rows` of the batch, and the `reference` rows of the same segment if there are such."""

    name: str
    rows: Ints
    reference: Ints | None = None


def _is_date(raw: Raw) -> bool:
    return isinstance(raw, Numbers) and raw.dtype in ("date", "datetime")


def _starts(days: Floats, period: str) -> Any:
    """The first day, month or year of each day's period."""
    dates = np.floor(days).astype(np.int64).astype("M8[D]")
    if period in ("day", "week"):
        # Day 0 was a Thursday.
        return dates - (dates.astype(np.int64) + 3) % 7 * (period == "week")
    months = dates.astype("M8[M]")
    if period == "year":
        return dates.astype("M8[Y]")
    return months - months.astype(np.int64) % 3 * (period == "quarter")


def _period_name(start: Any, period: str) -> str:
    if period == "quarter":
        return f"{start.astype('M8[Y]')} Q{start.astype(np.int64) % 12 // 3 + 1}"
    return f"week of {start}" if period == "week" else str(start)


def _periods(raw: Raw, period: str | None) -> list[Part]:
    """Without a `period`, the shortest of which there are few."""
    assert isinstance(raw, Numbers)
    days = raw.floats() / (1 if raw.dtype == "date" else 86400)
    rows = np.flatnonzero(np.isfinite(days))
    few = (each for each in PERIODS if len(set(_starts(days[rows], each))) <= _USUAL_PERIODS)
    period = period or next(few, "year")
    starts, codes = np.unique(_starts(days[rows], period), return_inverse=True)
    _require_few(len(starts), f"{period}s", "Choose a longer period.")
    parts = [Part(_period_name(start, period), rows[codes == k]) for k, start in enumerate(starts)]
    return [*parts, Part("no date", np.flatnonzero(~np.isfinite(days)))]


def _require_few(count: int, what: str, remedy: str) -> None:
    if count > _MOST_PARTS:
        raise ValueError(
            f"{option_name('by')} cuts the batch into {count:,} {what}, and at most "
            f"{_MOST_PARTS} are compared. {remedy}"
        )


def _codes(raw: Raw, levels: Any) -> Ints:
    """Each cell's place among `levels`; -1 for another level, and one past them if it is empty."""
    labels = as_labels(raw)
    places = np.append(positions(labels.levels, levels), len(levels))
    places[labels.empty_codes] = len(levels)
    return np.asarray(places[labels.codes])


def _segments(raw: Raw, in_reference: Raw | None) -> list[Part]:
    levels = in_order(as_labels(raw).used()[0])
    _require_few(len(levels), "parts", "Name a column with fewer values.")
    codes, parts = _codes(raw, levels), []
    known = np.empty(0, np.int64) if in_reference is None else _codes(in_reference, levels)
    for k, name in enumerate([*map(str, levels), "empty"]):
        alike = np.flatnonzero(known == k)
        parts.append(
            Part(name, np.flatnonzero(codes == k), alike if len(alike) >= FEWEST_ROWS else None)
        )
    return parts


def _clock(batch: Table, time: str | None, period: str) -> int:
    names = [batch.name(j) for j in range(batch.width)]
    dates = [name for j, name in enumerate(names) if _is_date(batch.column(j))]
    if time in dates or len(dates) == 1:
        return names.index(time if time in dates else dates[0])
    remedy = f"Name one with {setting('time', dates[0])}." if dates else "Name a column instead."
    raise ValueError(
        f"{setting('by', period)} needs one column of dates, but the batch has "
        f"{show_all(dates) or 'none'}. {remedy}"
    )


def parts_of(tables: AuditedTables, by: Any, time: str | None) -> tuple[str, list[Part]]:
    """The name of the column that cuts the batch, and the parts that have any rows."""
    batch, reference = tables.opened["other"], tables.opened["real"]
    names = [batch.name(j) for j in range(batch.width)]
    if isinstance(by, str) and locate([by], names)[0] is None:
        if by not in PERIODS:
            raise ValueError(
                f"{option_name('by')} takes a column of the batch or a period, not {show(by)}. "
                f"{suggest(by, [*PERIODS, *names])}"
            )
        parts = _periods(batch.column(j := _clock(batch, time, by)), by)
    elif _is_date(raw := batch.column(j := find_column(by, names))):
        parts = _periods(raw, None)
    else:
        place = locate([names[j]], [reference.name(k) for k in range(reference.width)])[0]
        parts = _segments(raw, None if place is None else reference.column(place))
    return names[j], [part for part in parts if len(part.rows)]
