"""Time zones as text that a model file can hold: a name such as Europe/Paris, or +05:30."""

import datetime
import re
from typing import Any

_OFFSET = re.compile(r"(?:UTC)?([+-])(\d\d):?(\d\d)")


def offset_of(zone: str | None) -> datetime.timedelta | None:
    """How far a fixed zone is ahead of UTC; None for one that has a name."""
    if not (match := _OFFSET.fullmatch(zone or "")):
        return None
    offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3]))
    return -offset if match[1] == "-" else offset


def _in_database(zone: str) -> str:
    """dateutil prints a zone as a call, with its name at the end of a path if it has one."""
    path = re.search(r"zoneinfo/([\w/+-]+)", zone)
    return path[1] if path else zone if re.fullmatch(r"[\w/+-]+", zone) else "UTC"


def zone_name(zone: Any) -> str:
    """Of a zone from zoneinfo, pytz or dateutil. One with no name or fixed offset becomes UTC."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if offset := zone.utcoffset(None):
        minutes = round(offset.total_seconds() / 60)
        return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    return _in_database(repr(zone))


def polars_zone(zone: str) -> str:
    """Polars has no zone for an offset of part of an hour, and shows those moments in UTC."""
    if (offset := offset_of(zone)) is None:
        return _in_database(zone)
    hours = offset / datetime.timedelta(hours=1)
    return f"Etc/GMT{-int(hours):+}" if hours and hours in range(-12, 15) else "UTC"


def python_zone(zone: str) -> datetime.tzinfo:
    import zoneinfo

    offset = offset_of(zone)
    return zoneinfo.ZoneInfo(_in_database(zone)) if offset is None else datetime.timezone(offset)
