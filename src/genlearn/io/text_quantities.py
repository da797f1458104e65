"""Meanings for a frame's text that is dates or numbers, which the reader of files judges."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.forks import require_polars_threads
from genlearn.core.messages import show
from genlearn.core.records import record
from genlearn.io.options import EMPTY, ReadOptions
from genlearn.table.decoding import Values
from genlearn.table.meanings.base import Meaning, kind_of_meaning
from genlearn.table.meanings.patterns import (
    CLOCK_FIELDS,
    DATE_FIELDS,
    as_text,
    formatted,
    pattern_of,
)
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw, from_polars
from genlearn.table.schema import Column
from genlearn.table.screening import is_key

if TYPE_CHECKING:
    import polars as pl

    from genlearn.io.reader.forms import Form

# These pass over most text at a glance, so that the reader is seldom asked.
_LIKE_NUMBER = re.compile(
    r"\s*[^\w\s]{0,2}(?:[A-Z]{1,3}\W?)?\s*[\d.,'\u2019\s]+(?:[eE][-+]?\d+)?.{0,5}"
)
_LIKE_DATE = re.compile(r"\s*(?:\w+,?\s+)?\w+[-/.\s]+\w+[-/.,\s]+\d{1,4}(?:\D+\d\d?:\d\d.*)?\s*")
_GLANCED = 8
_AMOUNT = re.compile(r"\.?\d(?:[\d.,'\u2019\s]*\d)?")


def _texts(levels: list[Any]) -> "pl.Series":
    """Null where a cell is empty, or marked so."""
    import polars as pl

    from genlearn.io.reader.forms import Cleaning

    require_polars_threads()
    texts = pl.Series([None if level is None else str(level) for level in levels], dtype=pl.String)
    return Cleaning(EMPTY, escaped=False).blanked(texts)


def _judged(name: str, raw: Raw, kind: str | None, like: re.Pattern[str]) -> "Form | None":
    """The form that the column would have in a file. None where the reader would ask."""
    if not isinstance(raw, Labels) or raw.dtype != "text" or (kind is None and is_key(name)):
        return None
    first = [level for level in raw.levels[:_GLANCED] if level and level.strip() not in EMPTY]
    if kind is None and not (first and all(map(like.fullmatch, first))):
        return None
    from genlearn.io.reader.judging import Context, Judge
    from genlearn.io.reader.origins import Chunk

    chunk = Chunk(_texts(raw.levels).to_frame(name), np.arange(len(raw.levels)), "the table")
    with contextlib.nullcontext() if kind == "date" else contextlib.suppress(ValueError):
        return Judge(name, [chunk], kind, None, Context(ReadOptions(), ",", chunk, True)).form()
    return None


def _read(raw: Labels, form: "Form", name: str, wanted: str) -> Numbers:
    texts = _texts([*raw.levels, None])
    values = form.cast(texts)
    if len(wrong := texts.filter(values.is_null() & texts.is_not_null())):
        raise ValueError(
            f"Column {show(name)} must hold {wanted}, but holds {show(wrong[0])}. Correct that "
            "cell or leave it empty."
        )
    numbers = from_polars(values.gather(raw.codes.astype(np.int64) % len(values)), name)
    assert isinstance(numbers, Numbers)
    return numbers


@kind_of_meaning
@record("text_dates")
@dataclass(frozen=True)
class TextDates(Meaning):
    """Read as the reader's `Date` with these fields, and written by the strftime `pattern`."""

    order: str | None
    timed: bool
    zone: str | None
    pattern: str

    reads_text = True

    @classmethod
    def of_written(cls, name: str, raw: Raw, kind: str | None) -> Self | None:
        form: Any = kind in (None, "date") and _judged(name, raw, kind, _LIKE_DATE)
        if not hasattr(form, "timed"):
            return None
        assert isinstance(raw, Labels)
        texts = _texts(raw.levels).drop_nulls().sort()
        fields = DATE_FIELDS + CLOCK_FIELDS * form.timed
        # A pattern fits times with offsets only if all are in UTC, as the cells are.
        usual = "%Y-%m-%d" + " %H:%M:%S%.f" * form.timed + "+00:00" * bool(form.zone)
        pattern = pattern_of(texts.to_list(), form.cast(texts), fields) or usual
        return cls(form.order, form.timed, form.zone, pattern)

    @classmethod
    def of_file(cls, column: Column, options: Mapping[str, Any]) -> Self | None:
        if column.dtype not in ("date", "datetime"):
            return None
        return cls(options.get("date_order"), column.dtype == "datetime", column.zone, "")

    def read(self, raw: Raw, name: str) -> Raw:
        from genlearn.io.reader.forms import Date

        if isinstance(raw, Numbers):
            return raw
        with contextlib.suppress(ValueError):
            return _read(raw, Date(self.order, self.timed, self.zone), name, "dates")
        # A later table may have times where the first had only days.
        times = _read(raw, Date(self.order, True, self.zone), name, "dates, such as 2024-12-31")
        return Numbers(times.values, "datetime" if self.timed else "date", self.zone)

    def write(self, values: Values, cells: Floats) -> Values:
        return formatted(values, values.array, self.pattern)

    def facts(self) -> dict[str, Any]:
        return {"written": self.pattern}


def _template(texts: list[str], otherwise: str) -> str:
    """The first of `texts`, with # in place of its amount."""
    return _AMOUNT.sub("#", re.sub(r"[eE][-+]?\d+", "", texts[0]), count=1) if texts else otherwise


@kind_of_meaning
@record("text_numbers", decimals=">=0")
@dataclass(frozen=True)
class TextNumbers(Meaning):
    """Read as the reader's `Notation` of those `marks`, `units` and `accounts`.

    An amount is written with at least so many `decimals`, for the # of the first of `templates`,
    or if it is negative of the second.
    """

    marks: tuple[str, str | None]
    units: tuple[str, ...]
    accounts: bool
    decimals: int
    templates: tuple[str, str]

    reads_text = True

    @classmethod
    def of_written(cls, name: str, raw: Raw, kind: str | None) -> Self | None:
        form: Any = kind in (None, "number") and _judged(name, raw, kind, _LIKE_NUMBER)
        if not hasattr(form, "notation") or form.huge:
            return None
        assert isinstance(raw, Labels)
        texts, notation = _texts(raw.levels).drop_nulls().sort(), form.notation
        values = form.cast(texts)
        places = notation.plain(texts).str.extract(r"\.(\d*)").str.len_bytes().fill_null(0).min()
        above = _template(texts.filter(values > 0)[:1].to_list(), "#")
        below = _template(texts.filter(values < 0)[:1].to_list(), "-" + above.lstrip("+"))
        marks = notation.decimal, notation.thousands
        return cls(marks, notation.units, notation.accounts, places or 0, (above, below))

    @classmethod
    def of_file(cls, column: Column, options: Mapping[str, Any]) -> Self | None:
        if column.dtype in TIME_UNITS or not options.keys() & {"decimal", "thousands", "units"}:
            return None
        marks = options.get("decimal", "."), options.get("thousands")
        return cls(marks, options.get("units", ()), True, 0, ("#", "-#"))

    def read(self, raw: Raw, name: str) -> Raw:
        from genlearn.io.reader.forms import Number
        from genlearn.io.reader.notations import Notation

        if isinstance(raw, Numbers):
            return raw
        notation = Notation(*self.marks, self.units, accounts=self.accounts, full_width=True)
        return _read(raw, Number(notation=notation), name, "numbers")

    def _written(self, value: float) -> str:
        shortest = np.format_float_positional(abs(value), 15, fractional=False)
        whole, _, fraction = shortest.partition(".")
        amount = f"{int(whole):,}".replace(",", self.marks[1] or "")
        fraction = fraction.rstrip("0").ljust(min(self.decimals, 30), "0")
        return self.templates[value < 0].replace(
            "#", amount + self.marks[0] * bool(fraction) + fraction
        )

    def write(self, values: Values, cells: Floats) -> Values:
        empty = np.isnan(values.array)
        texts = list(map(self._written, np.nan_to_num(values.array).tolist()))
        return as_text(values._replace(empty=empty if empty.any() else None), texts)

    def facts(self) -> dict[str, Any]:
        return {"written": self._written(1234.5)}
