"""Codes for "no value", such as -999, as tagged missing values.

A code's cell is a NaN whose spare bits number it, as R's haven and Stata keep theirs. So no sum,
range or regression can take it in, and yet it is a state apart from an empty cell.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.records import record
from genlearn.table.meanings.base import ColumnPart, Meaning, Profile, kind_of_meaning
from genlearn.table.raw import TIME_UNITS

if TYPE_CHECKING:
    from genlearn.table.decoding import Values
    from genlearn.table.schema import Column

_TAGGED_NAN, _TAG_BITS = 0x7FF8_0000_C0DE_0000, 0xFF
_MOST_CODES = 6
_DIGITS = re.compile(r"9+[5-8]?|8{2,}|7{2,}|6{3,}|99991231")
_INTEGER_LIMITS = {2**bits + step for bits in (15, 16, 31, 32) for step in (-1, 0)} | {2**63}
# No measurement is this large, and fill values such as 9.97e36 are written with any precision.
_ASTRONOMICAL = 1e20
_FEWEST_OTHERS, _FEWEST_UNSIGNED, _TAIL = 5, 20, 20
# A code is at least so many times as far out as any value, and has at most this chance as one.
_LEAST_RATIO, _CHANCE = 3.0, 1e-3
_RARE = 0.01


def tagged(tags: Ints) -> Floats:
    return (tags.astype(np.int64) | _TAGGED_NAN).view(np.float64)


def tags_of(cells: Floats) -> Ints:
    """Which code each cell is, from 1; or 0."""
    bits = np.asarray(cells, np.float64).view(np.int64)
    return np.where(bits & ~_TAG_BITS == _TAGGED_NAN, bits & _TAG_BITS, 0)


def is_empty(cells: Floats) -> Bools:
    """Which cells are missing, and no code."""
    return np.asarray(np.isnan(cells) & (tags_of(cells) == 0))


def _is_shaped(value: float) -> bool:
    if abs(value) >= _ASTRONOMICAL or abs(value) in _INTEGER_LIMITS:
        return True
    written = f"{abs(value):.15g}" if value.is_integer() else f"{abs(value):.7g}"
    return (value > 90 or value <= -9) and bool(_DIGITS.fullmatch(written.replace(".", "")))


def _is_beyond(value: float, count: int, others: Floats) -> bool:
    """Whether a Pareto tail above the ascending `others`, by Hill's estimate, can't reach it."""
    centre = np.median(others)
    tail = others[others > centre] - centre
    if not len(tail):
        tail = others[-1:] - others[0]
    outer = np.log(tail[-int(np.clip(len(others) // 5, 3, _TAIL)) :])
    # One standard error more, since a few values may make a heavy tail look light.
    index = (outer - outer[0]).mean() * (1 + len(outer) ** -0.5)
    excess = np.log(value - centre) - outer[-1]
    # Among a few fixed amounts, ties hide how quickly the steps grow.
    last_step = np.ptp(np.log(np.unique(tail)[-2:]))
    least = max(np.log(_LEAST_RATIO), 2 * last_step, -np.log(_CHANCE) * index / min(count, 2))
    return bool(excess > least)


def _are_prices(values: Floats) -> bool:
    """Where many amounts end in 9, as 199 and 24.99 do, so may the largest."""
    distinct = np.unique(values)[-50:]
    return bool(np.mean([f"{value:.7g}".endswith("9") for value in distinct]) > 0.4)


def _at_end(values: Floats, sign: int) -> list[float]:
    """The longest run of code-shaped values at one end that stands apart from all others."""
    values = (sign * values)[::sign]
    if values[-1] <= 0 or not _is_shaped(sign * values[-1]):
        return []
    run: list[float] = []
    for value in np.unique(values)[::-1][:_MOST_CODES].tolist():
        if value <= 0 or not _is_shaped(sign * value):
            break
        run.append(value)
    while run:
        others, count = values[values < run[-1]], int((values >= run[-1]).sum())
        if len(others) >= _FEWEST_OTHERS and others[0] < others[-1]:
            # However long its upper tail, a column that is never negative has no lower one.
            unsigned = sign < 0 and others[-1] <= 0 and len(others) >= _FEWEST_UNSIGNED
            apart = count > 1 or run[-1] - others[-1] > others[-1] - others[-_FEWEST_OTHERS]
            priced = sign > 0 and run[-1] < 100 * others[-1] and _are_prices(others)
            if (unsigned and apart) or (not priced and _is_beyond(run[-1], count, others)):
                break
        run.pop()
    return [sign * value for value in run]


@kind_of_meaning
@record("codes", codes="k", shares="k >=0 <=1")
@dataclass(frozen=True)
class Codes(Meaning):
    """The `codes`, and their `shares` of filled cells. Unless `beside_empty`, none was empty.

    Where rare codes are not kept, any value of a code's shape that lies `outside` two limits is
    one. All those have the tag after the last.
    """

    codes: tuple[float, ...]
    shares: tuple[float, ...]
    beside_empty: bool
    outside: tuple[float, float] | None = None

    stage = 1

    @classmethod
    def of_cells(cls, column: "Column", profile: Profile) -> Self | None:
        if profile.kind == "number" or column.dtype in TIME_UNITS:
            return None
        values = profile.values
        codes = _at_end(values, -1)
        codes += _at_end(values[~np.isin(values, codes)], 1)
        shares = tuple(float((values == code).mean()) for code in codes)
        return cls(tuple(codes), shares, profile.has_missing) if codes else None

    def encode(self, cells: Floats, name: str) -> Floats:
        for tag, code in enumerate(self.codes, 1):
            # Single precision changes the digits of any code but a small whole number.
            slack = 1e-3 if abs(code) >= _ASTRONOMICAL else 1e-7 * (code % 1 != 0)
            is_code = abs(cells / code - 1) <= slack if slack else cells == code
            cells = np.where(is_code, tagged(np.array([tag])), cells)
        if self.outside is None:
            return cells
        far = np.unique(cells[(cells < self.outside[0]) | (cells > self.outside[1])])
        others = [value for value in far[np.isfinite(far)].tolist() if _is_shaped(value)]
        return np.where(np.isin(cells, others), tagged(np.array([len(self.codes) + 1])), cells)

    def write(self, values: "Values", cells: Floats) -> "Values":
        if not self.codes:
            return values
        tags = tags_of(cells)
        tags[tags > len(self.codes)] = 0
        if not self.beside_empty:
            # A link says which cells have no value, and not how the column writes that.
            tags[is_empty(cells)] = 1 + np.argmax(self.shares)
        array = np.where(tags > 0, np.take(self.codes, tags - 1), values.array)
        empty = None if values.empty is None else values.empty & (tags == 0)
        some = empty is not None and empty.any()
        return values._replace(
            array=array.astype(values.array.dtype), empty=empty if some else None
        )

    def parts(self) -> tuple[ColumnPart, ...]:
        return (ColumnPart("code", len(self.codes) + 1, drawn=True),) if self.codes else ()

    def split(self, cells: Floats) -> list[Floats]:
        tags = tags_of(cells)
        unknown = is_empty(cells) | (tags > len(self.codes))
        return [np.where(unknown, np.nan, tags)] if self.codes else []

    def placed(self, cells: Floats, drawn: list[Floats], low: Any, high: Any) -> Floats:
        return np.where(drawn[0] > 0, tagged(np.nan_to_num(drawn[0]).astype(np.int64)), cells)

    def unusual(self, cells: Floats) -> Bools:
        return np.isin(tags_of(cells), 1 + np.flatnonzero(np.append(self.shares, 0) < _RARE))

    def facts(self) -> dict[str, Any]:
        return {"codes": list(self.codes)} if self.codes else {}

    def note(self) -> str:
        listed = [f"{code:.10g}" for code in self.codes]
        listed += ["a far value that few people hold"] * (self.outside is not None)
        what = "codes" if listed[1:] else "a code"
        return f"{' and '.join(listed)} for {what}, which no mean or fill uses"

    def keeping(self, kept: Bools, outside: tuple[float, float] = (-np.inf, np.inf)) -> Self:
        """With only the codes `kept` by name."""
        if kept.all():
            return self
        codes, shares = np.array([self.codes, self.shares])[:, kept].tolist()
        return type(self)(tuple(codes), tuple(shares), self.beside_empty or not codes, outside)
