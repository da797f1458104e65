"""Times of day, such as 21:08, 9:05:30 pm or Python's `time`, as the seconds since midnight."""

import datetime
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.forks import require_polars_threads
from genlearn.core.messages import show
from genlearn.core.records import record
from genlearn.table.meanings.base import Meaning, kind_of_meaning
from genlearn.table.meanings.patterns import CLOCK_FIELDS, as_text, formatted, pattern_of
from genlearn.table.raw import Labels, Numbers, Raw

if TYPE_CHECKING:
    from genlearn.table.decoding import Values

_CLOCK = re.compile(r"\s*(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?\s*", re.I)
_DAY = 86_400


def _seconds(level: Any) -> float | None:
    if isinstance(level, datetime.time):
        return level.hour * 3600 + level.minute * 60 + level.second + level.microsecond / 1e6
    if not isinstance(level, str) or not (found := _CLOCK.fullmatch(level)):
        return None
    hour, half = int(found[1]), found[4]
    if half and not 1 <= hour <= 12:
        return None
    hour = hour % 12 + 12 * (half in "pP") if half else hour
    seconds = hour * 3600 + int(found[2]) * 60 + float(found[3] or 0)
    return seconds if seconds <= _DAY else None


def _on_first_day(seconds: Any) -> Any:
    return np.rint(np.nan_to_num(seconds) % _DAY * 1e6).astype("M8[us]")


@kind_of_meaning
@record("clock", step=">0")
@dataclass(frozen=True)
class Clock(Meaning):
    """Written by the strftime `pattern`, or without one as objects; in multiples of `step`."""

    pattern: str | None
    step: int

    reads_text = True

    @classmethod
    def of_written(cls, name: str, raw: Raw, kind: str | None) -> Self | None:
        if not isinstance(raw, Labels) or raw.dtype not in ("text", "object") or kind == "category":
            return None
        levels = [level for level in raw.levels if level is not None]
        if not levels or any(_seconds(level) is None for level in levels):
            return None
        seconds = np.array([_seconds(level) for level in levels])
        # A few times may all be on the hour by chance.
        step = int(np.gcd.reduce(np.append(seconds, 3600 if len(levels) > 8 else 60).astype(int)))
        if not all(isinstance(level, str) for level in levels):
            return cls(None, step)
        if kind is None and all(re.fullmatch(r"1:\d\d", level) for level in levels):
            # Ratios and dilutions, such as 1:20.
            return None
        import polars as pl

        require_polars_threads()
        times = pl.Series(_on_first_day(seconds))
        usual = "%H:%M:%S" if any(level.count(":") > 1 for level in levels) else "%H:%M"
        return cls(pattern_of(levels, times, CLOCK_FIELDS) or usual, step)

    def read(self, raw: Raw, name: str) -> Raw:
        if isinstance(raw, Numbers):
            return raw
        seconds = [_seconds(level) for level in raw.levels]
        for level, value in zip(raw.levels, seconds, strict=True):
            if value is None and level is not None:
                raise ValueError(
                    f"Column {show(name)} must hold times of day, such as 21:08, but holds "
                    f"{show(level)}. Correct that cell or leave it empty."
                )
        ticks = np.rint(np.array([*seconds, None], np.float64) * 1e6)
        return Numbers(ticks.astype("m8[us]")[raw.codes], "duration")

    def precision(self, step: int) -> int:
        return self.step

    def write(self, values: "Values", cells: Floats) -> "Values":
        moments = _on_first_day(cells)
        if self.pattern is None:
            return as_text(values, [moment.time() for moment in moments.tolist()], "object")
        return formatted(values, moments, self.pattern)

    def facts(self) -> dict[str, Any]:
        return {"kind": "time of day"}
