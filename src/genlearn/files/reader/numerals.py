"""Numbers as people write them."""

import re
from dataclasses import dataclass

import polars as pl

# A number in any notation, and one with a unit, a currency or a sign such as < beside it.
_DIGITS = r"[+\-−]?(?:\d[\d.,'’]*(?:\s\d{3}[\d.,]*)*|[.,]\d+)(?:[eE][+\-]?\d+)?"  # noqa: RUF001
NUMERAL = rf"^{_DIGITS}$"
MEASURE = (
    rf"^(?:[\-(]?(?<before>[\p{{Sc}}<>≤≥~(]=?|(?:USD|EUR|GBP|CHF)\b))?\s*(?<number>{_DIGITS})"
    r"\s*(?<after>[\p{L}\p{Sc}%°)][\p{L}%°/²³.]{0,11})?$"
)
USUAL_UNIT = r"(?i)^(?:[\p{Sc}%]|°.?|[kcmµ][gml](?:/.+)?|(?-i:[gml])|lbs?|oz|ft|mmhg|bpm|kwh?)$"
_GROUP_MARKS = {",": ",", ".": r"\.", " ": r"\s", "'": "['’]"}  # noqa: RUF001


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
    decimal: str = "."
    thousands: str | None = None
    units: tuple[str, ...] = ()

    def plain(self, texts: pl.Series) -> pl.Series:
        """The cells as a program would write them, where they are numbers in this notation."""
        texts = texts.str.replace("\N{MINUS SIGN}", "-", literal=True)
        if self.units:
            units = "|".join(map(pl.escape_regex, sorted(self.units, key=len, reverse=True)))
            texts = texts.str.replace_all(rf"^(-?)(?:{units})\s*|\s*(?:{units})$", "$1")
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
    fractions = texts.filter(texts.str.contains(rf"^[+\-]?\d*{re.escape(mark)}\d+$"))
    return not fractions.str.contains(grouped(mark)).all()
