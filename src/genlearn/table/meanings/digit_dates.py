"""Dates and timestamps that are written as whole numbers, such as 20240131 or 20240131093000."""

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats
from genlearn.core.messages import show
from genlearn.core.records import record
from genlearn.table.meanings.base import Meaning, Profile, kind_of_meaning
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw

if TYPE_CHECKING:
    from genlearn.table.decoding import Values
    from genlearn.table.schema import Column

# By its number of digits, what a value is multiplied by to have all fourteen.
_SCALES = {8: 10**6, 12: 100, 14: 1}
_FIRST_YEAR, _LAST_YEAR = 1800, 2200
# One number in 27 with such a year is a date by chance.
_FEWEST_VALUES = 4


def _digits(moments: NDArray[np.datetime64]) -> NDArray[np.int64]:
    months, days = moments.astype("M8[M]"), moments.astype("M8[D]")
    year, month = np.divmod(months.astype(np.int64), 12)
    day = (days - months).astype(np.int64)
    seconds = (moments.astype("M8[s]") - days).astype(np.int64)
    clock = seconds // 3600 * 10**4 + seconds // 60 % 60 * 100 + seconds % 60
    return np.asarray(((year + 1970) * 10**4 + (month + 1) * 100 + day + 1) * 10**6 + clock)


def _moments(numbers: Floats, length: int) -> NDArray[np.datetime64]:
    """NaT for a number that is no time of the calendar."""
    fits = (numbers >= 10 ** (length - 1)) & (numbers < 10**length) & (numbers == np.rint(numbers))
    digits = np.where(fits, numbers, 0).astype(np.int64) * _SCALES[length]
    second, minute, hour, day, month = (digits // 100**k % 100 for k in range(5))
    months = ((digits // 10**10 - 1970) * 12 + month - 1).astype("M8[M]")
    moments = months.astype("M8[s]") + (((day - 1) * 24 + hour) * 60 + minute) * 60 + second
    return np.where(fits & (_digits(moments) == digits), moments, np.datetime64("NaT", "s"))


@kind_of_meaning
@record("digit_dates")
@dataclass(frozen=True)
class DigitDates(Meaning):
    """Numbers of `length` digits."""

    length: int

    stage, reads_text = 2, True

    def __post_init__(self) -> None:
        if self.length not in _SCALES:
            raise ValueError(f"No date has {self.length} digits.")

    @classmethod
    def of_cells(cls, column: "Column", profile: Profile) -> Self | None:
        values, stated = profile.values, profile.kind == "date"
        length = len(f"{values[0]:.0f}")
        if length not in _SCALES or column.dtype in TIME_UNITS or profile.kind == "number":
            return None
        years = values[[0, -1]] // 10 ** (length - 4)
        # Only empty cells make pandas hold whole numbers as floats.
        whole = "int" in column.dtype or (profile.has_missing and column.dtype == "float64")
        likely = whole and years[0] >= _FIRST_YEAR and years[1] <= _LAST_YEAR
        if stated or (likely and len({*values}) >= _FEWEST_VALUES):
            return cls(length) if stated or not np.isnat(_moments(values, length)).any() else None
        return None

    @property
    def _dtype(self) -> str:
        return "date" if self.length == 8 else "datetime"

    def typed(self, column: "Column") -> "Column":
        return dataclasses.replace(column, dtype=self._dtype)

    def read(self, raw: Raw, name: str) -> Raw:
        if isinstance(raw, Labels):
            with contextlib.suppress(TypeError, ValueError):
                return Numbers(np.array([*raw.levels, None], np.float64)[raw.codes], "float64")
        return raw

    def encode(self, cells: Floats, name: str) -> Floats:
        """A later table may have true dates, whose cells are far smaller than any such digits."""
        written = abs(cells) >= 10.0 ** (self.length - 2)
        times = Numbers(_moments(cells, self.length), self._dtype).floats()
        if (wrong := written & np.isnan(times)).any():
            raise ValueError(
                f"Column {show(name)} holds {cells[wrong][0]:.15g}, but must hold dates such as "
                f"{20241231235900 // _SCALES[self.length]}. Correct that cell or leave it empty."
            )
        return np.where(written, times, cells)

    def write(self, values: "Values", cells: Floats) -> "Values":
        return values._replace(array=_digits(values.array) // _SCALES[self.length], dtype="int64")

    def facts(self) -> dict[str, Any]:
        return {"written": "YYYYMMDDhhmmss"[: self.length]}
