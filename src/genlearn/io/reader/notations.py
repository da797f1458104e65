"""Numbers, dates, times and durations as people write them."""

import re
from dataclasses import dataclass

import polars as pl

from genlearn.table.raw import offset_of, polars_zone

# A number in any notation, and one with a unit, a currency or a sign such as < beside it.
_DIGITS = (
    r"[+\-−]?(?:[1-9]\d{0,2}(?:\s\d{3})+(?:[.,]\d*)?|\d[\d.,'’]*|[.,]\d+)"  # noqa: RUF001
    r"(?:[eE][+\-]?\d+)?"
)
CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF"
NUMERAL = rf"^{_DIGITS}$"
MEASURE = (
    rf"^(?:[\-(]?(?<before>[\p{{Sc}}<>≤≥~(]=?|(?:USD|EUR|GBP|CHF)\b))?\s*(?<number>{_DIGITS})"
    r"\s*(?<after>[\p{L}\p{Sc}%°)][\p{L}%°/²³.]{0,11})?$"
)
USUAL_UNIT = r"(?i)^(?:[\p{Sc}%]|°.?|[kcmµ][gml](?:/.+)?|(?-i:[gml])|lbs?|oz|ft|mmhg|bpm|kwh?)$"
OTHER_MARK = {".": ",", ",": "."}
_GROUP_MARKS = {",": ",", ".": r"\.", " ": r"\s", "'": "['’]"}  # noqa: RUF001
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-"}


def grouped(mark: str, fraction: str = "") -> str:
    """The pattern of a number whose thousands are set apart by `mark`."""
    return rf"^[+\-]?[1-9]\d{{0,2}}(?:{_GROUP_MARKS[mark]}\d{{3}})+{fraction}$"


def thousands_mark(texts: pl.Series) -> tuple[str, int] | None:
    """The first mark that sets thousands apart in any cell, and that cell's position."""
    for mark in _GROUP_MARKS:
        fraction = {",": r"(?:\.\d*)?", ".": r"(?:,\d*)?"}.get(mark, r"(?:[.,]\d*)?")
        if len(found := texts.str.contains(grouped(mark, fraction)).arg_true()):
            return mark, found[0]
    return None


@dataclass(frozen=True)
class Notation:
    """In `accounts`, (5) and 5- are negative. If `unit_required`, only 0 may go without one."""

    decimal: str = "."
    thousands: str | None = None
    units: tuple[str, ...] = ()
    unit_required: bool = False
    accounts: bool = False
    full_width: bool = False

    def bare(self, texts: pl.Series) -> pl.Series:
        """The cells with nothing but a sign, digits and marks, where they are numbers."""
        texts = texts.str.replace("\N{MINUS SIGN}", "-", literal=True)
        if self.full_width:
            texts = texts.str.replace_many(_FULL_WIDTH)
        if self.units:
            units = "|".join(map(pl.escape_regex, sorted(self.units, key=len, reverse=True)))
            if self.unit_required:
                texts = texts.set(~texts.str.contains(f"{units}|^0$").fill_null(True), None)
            around = rf"^([-+(]?)(?:{units})\s*|\s*(?:{units})([-)]?)$"
            texts = texts.str.replace_all(around, "$1$2")
        if self.accounts:
            texts = texts.str.replace(r"^\(([\d.,].*)\)$|^([\d.,].*)-$", "-$1$2")
        return texts

    def plain(self, texts: pl.Series) -> pl.Series:
        """The cells as a program would write them, where they are numbers in this notation."""
        texts = self.bare(texts)
        if self.thousands:
            fits = texts.str.contains(
                grouped(self.thousands, rf"(?:{re.escape(self.decimal)}\d*)?")
            )
            joined = texts.str.replace_all(_GROUP_MARKS[self.thousands], "")
            texts = joined.zip_with(fits.fill_null(False), texts)
        if self.decimal == ",":
            # Swapped, so that a point no longer passes for the decimal mark.
            texts = texts.str.replace_many([",", "."], [".", ","])
        return texts

    def floats(self, texts: pl.Series) -> pl.Series:
        return self.plain(texts).cast(pl.Float64, strict=False)


def shows_decimal(texts: pl.Series, mark: str) -> bool:
    """Whether some number has `mark` where it cannot stand between thousands."""
    whole = rf"[0-9]*|[0-9]{{1,3}}(?:[{OTHER_MARK[mark]} \xa0\u202f'][0-9]{{3}})+"
    fractions = texts.filter(texts.str.contains(rf"^[+\-]?(?:{whole}){re.escape(mark)}\d+$"))
    return not fractions.str.contains(grouped(mark)).all()


def shows_thousands(texts: pl.Series, mark: str) -> bool:
    """Whether some number has `mark` between thousands, and then the other as its decimal mark."""
    return texts.str.contains(grouped(mark, rf"{re.escape(OTHER_MARK[mark])}\d+")).any()


_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_NUMBERS = {name[:size]: str(m) for m, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_MONTH = "|".join(_NUMBERS)
DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?:[-/]|\.\s?|\s)"
    rf"(?<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?(?:[-/]|\.\s?|,?\s)(?<c>\d{{4}}|\d\d?)"
    r"(?:(?:T|,?\s+)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$"
)
# Only `kinds` makes the reader take such a number for a date.
DIGIT_DATE = r"^(\d{4})(\d\d)(\d\d)$"
WITH_OFFSET = r"(?i):\d\d(?:[.,]\d+)?\s*(?:[ap]m)?\s*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_ISO_TIMES = {
    f"%Y-%m-%d{mark}%H:%M:%S%.f": rf"^\d{{4}}-\d\d-\d\d{mark}\d\d:\d\d:\d\d(\.\d+)?$"
    for mark in "T "
}
# Version numbers and section numbers, such as 1.2.10.
_DOTTED = r"^(?:\d\.\d\d?|\d\d\.\d)\.\d\d?$"


def date_parts(texts: pl.Series) -> pl.DataFrame:
    """The groups of `DATE` in each cell; all null where a cell is no date."""
    dated = texts.str.replace(_DOTTED, "").str.replace(DIGIT_DATE, "$1-$2-$3").str.to_lowercase()
    return dated.str.extract_groups(DATE).struct.unnest()


def _day(order: str) -> pl.Expr:
    """`order` holds only where neither a long year nor a month's name shows another."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = (a.str.len_bytes() == 4) | ((c.str.len_bytes() < 4) & pl.lit(order == "ymd"))
    named_a, named_b = a.is_in(list(_NUMBERS)), b.is_in(list(_NUMBERS))
    month_first = ~year_first & (named_a | (~named_b & pl.lit(order == "mdy")))
    year = pl.when(year_first).then(a).otherwise(c)
    month = pl.when(month_first).then(a).otherwise(b).replace(_NUMBERS)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    # As in POSIX, the years 69 to 99 are of the twentieth century.
    century = pl.when(year >= "69").then(pl.lit("19")).otherwise(pl.lit("20"))
    year = pl.when(year.str.len_bytes() == 4).then(year).otherwise(century + year)
    text = pl.concat_str(year, month, day, separator="-")
    return pl.when(year.str.len_bytes() == 4).then(text).str.to_date("%Y-%m-%d", strict=False)


def _time_of_day() -> pl.Expr:
    """In UTC where the cell gives an offset; null for a time that no clock shows."""
    hour, minute = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    valid = (hour < 24) & (minute < 60) & (second < 61)
    afternoon = (pl.col("half") == "pm").cast(pl.Int64)
    hour = (hour % 12 + 12 * afternoon).fill_null(hour)
    digits = pl.col("zone").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int64, strict=False)
    offset = (digits.sign() * (digits.abs() // 100 * 60 + digits.abs() % 100)).fill_null(0)
    seconds = (hour * 60 + minute - offset) * 60 + second
    return pl.when(valid).then((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")))


def read_dates(texts: pl.Series, order: str, timed: bool, zone: str | None) -> pl.Series:
    """Null where a cell is no date, or has more to it than the type can hold.

    Times are shown in `zone`, and taken to be in it unless they give an offset.
    """
    if not timed and texts.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        return texts.str.to_date("%Y-%m-%d", strict=False)
    for layout, pattern in _ISO_TIMES.items() if timed and not zone else ():
        if texts.head(8).str.contains(pattern).all() and texts.str.contains(pattern).all():
            return texts.str.to_datetime(layout, time_unit="us", strict=False)
    written = texts.drop_nulls().unique()
    if len(written) < texts.count() / 2:
        # Days repeat, and looking one up is quicker than parsing it.
        return texts.replace_strict(written, read_dates(written, order, timed, zone), default=None)
    value: pl.Expr
    if not timed:
        value = pl.when(pl.col("hour").is_null()).then(_day(order))
    else:
        moment = _day(order).cast(pl.Datetime("us")) + _time_of_day()
        shown, offset = zone and polars_zone(zone), offset_of(zone)
        utc = moment.dt.replace_time_zone("UTC").dt.convert_time_zone(shown) if shown else None
        local = moment.dt.replace_time_zone(shown, ambiguous="earliest", non_existent="null")
        if utc is not None and offset is not None:
            local = utc - offset
        value = pl.when(pl.col("zone").is_null()).then(local).otherwise(utc)
    return date_parts(texts).select(value.alias(texts.name)).to_series()


# The one form that nothing else is written in: 1:10 may be a ratio, and P1D a code.
FULL_CLOCK = r"^-?\d+:\d\d:\d\d(?:\.\d+)?$"
_CLOCK = (
    r"^(?:(?<days>-?\d+) days?,? \+?|(?<sign>-))?(?<hours>\d+):(?<minutes>[0-5]\d)"
    r"(?::(?<seconds>[0-5]\d(?:\.\d+)?))?$"
)
_ISO = (
    r"^(?<sign>-)?P(?:(?<days>\d+)D)?"
    r"(?:T(?:(?<hours>\d+)H)?(?:(?<minutes>\d+)M)?(?:(?<seconds>\d+(?:\.\d+)?)S)?)?$"
)
_MICROSECONDS = {"days": 86_400e6, "hours": 3600e6, "minutes": 60e6, "seconds": 1e6}


def read_durations(texts: pl.Series) -> pl.Series:
    """Null where a cell is no length of time."""
    parts = [pl.col(unit).cast(pl.Float64) * size for unit, size in _MICROSECONDS.items()]
    total = pl.sum_horizontal(parts) * pl.when(pl.col("sign").is_null()).then(1).otherwise(-1)
    value = pl.when(pl.coalesce(parts).is_not_null()).then(total.round())
    clock, iso = (
        texts.str.extract_groups(form).struct.unnest().select(value).to_series()
        for form in (_CLOCK, _ISO)
    )
    return clock.fill_null(iso).cast(pl.Int64, strict=False).cast(pl.Duration("us")).alias("")


def as_clock(durations: pl.Series) -> pl.Series:
    """In the form of `FULL_CLOCK`, to the millisecond."""
    signed = pl.first().dt.total_milliseconds()
    size = signed.abs()
    parts = (
        (size // 3_600_000, 2),
        (size // 60_000 % 60, 2),
        (size // 1000 % 60, 2),
        (size % 1000, 3),
    )
    digits = [part.cast(pl.String).str.zfill(width) for part, width in parts]
    sign = pl.when(signed < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    text = pl.format("{}{}:{}:{}.{}", sign, *digits).str.strip_suffix(".000")
    return durations.to_frame("length").select(text).to_series()
