"""The lengths and bounds that types and simple checks set, and new cells brought within them."""

import dataclasses
import operator
import re
from collections.abc import Iterator, Sequence

import polars as pl

from genlearn.io.databases.base import Field
from genlearn.table.keys import Keys

_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def bounds_in(check: str, column: str) -> Iterator[tuple[str, float]]:
    """The comparisons of a column with a number that a CHECK always demands.

    >>> list(bounds_in("Age BETWEEN 18 AND 99 AND age + 1 < 7", "age"))
    [('>=', 18.0), ('<=', 99.0)]
    >>> list(bounds_in("x IS NULL OR (x > '-1.5'::numeric)", "x"))
    [('>', -1.5)]
    >>> list(bounds_in("x > 0 AND y > 0 OR z", "x"))
    []
    """
    name = re.escape(column.lower())
    text = re.sub(r"""::(double precision|\w+)|[()'"`\[\]]""", " ", check.lower())
    text = re.sub(rf"^\s*{name}\s+is\s+null\s+or\b", "", text)
    if re.search(r"\b(or|not|case|is)\b", text):
        return
    text = re.sub(rf"\b({name})\s+between\s+(\S+)\s+and\b", r"\1 >= \2 and \1 <=", text)
    for term in re.split(r"\band\b", text):
        if found := re.fullmatch(rf"{name}\s*([<>]=?)\s*(-?\d+\.?\d*)", term.strip()):
            yield found[1], float(found[2])


def checked(field: Field, checks: Sequence[str]) -> Field:
    found = (bound for check in checks for bound in bounds_in(check, field.name))
    return dataclasses.replace(field, bounds=(*field.bounds, *found))


def _bounded(numbers: pl.Series, sign: str, bound: float) -> pl.Series:
    """A number beyond the bound becomes the nearest new one within it."""
    within = _COMPARE[sign](numbers, bound).fill_null(True)
    allowed = numbers.filter(within).drop_nulls()
    nearest = bound if allowed.is_empty() else allowed.max() if "<" in sign else allowed.min()
    return numbers.zip_with(within, pl.Series([nearest]).cast(numbers.dtype))


def _shortened(texts: pl.Series, most: int, first_number: int | None) -> pl.Series:
    """Text that must stay unique is numbered, and keeps its end, such as an address's domain."""
    short = texts.str.head(most)
    if first_number is not None:
        numbers = (pl.int_range(len(texts), eager=True) + first_number).cast(pl.String) + "."
        short = numbers + texts.str.tail((most - numbers.str.len_chars().cast(pl.Int64)).clip(0))
    return short.zip_with((texts.str.len_chars() > most).fill_null(False), texts)


def within_limits(cells: pl.Series, field: Field, keys: Keys, table: str, before: int) -> pl.Series:
    """Of a batch that has `before` rows before it. Columns that join tables stay as they are."""
    joining = [key.columns for key in keys.parents_of(table)]
    joining += [key.parent_columns for key in keys.children_of(table)]
    if any(field.name in columns for columns in joining):
        return cells
    cells, unique = cells.alias(""), field.name in keys.columns_in(table)
    if field.most_characters:
        cells = _shortened(cells.cast(pl.String), field.most_characters, before if unique else None)
    for sign, bound in field.bounds if cells.dtype.is_numeric() and not unique else ():
        cells = _bounded(cells, sign, bound)
    return cells.alias(field.name)
