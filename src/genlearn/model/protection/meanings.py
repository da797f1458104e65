"""Columns' meanings, without the codes, levels and dates in them that few people hold."""

import dataclasses
import itertools
import math

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.table.meanings.base import Meaning
from genlearn.table.meanings.calendar import Calendar
from genlearn.table.meanings.codes import Codes, tagged, tags_of
from genlearn.table.meanings.flag import Flag
from genlearn.table.meanings.ordered import Ordered
from genlearn.table.schema import Column

_DAY, _QUARTER_HOUR = 86400, 900


def named_values(column: Column) -> Floats:
    """The cells that a number's meanings name, whose people must be counted as a level's are."""
    for meaning in column.meanings:
        if isinstance(meaning, Calendar):
            return np.array(meaning.common)
    codes = [code for found in column.meanings if isinstance(found, Codes) for code in found.codes]
    return tagged(np.arange(len(codes)) + 1)


def places_among(named: Floats, cells: Floats) -> Floats:
    """By their bits, as a code is a tagged NaN."""
    equal = np.ascontiguousarray(cells).view(np.int64)[:, None] == named.view(np.int64)
    return np.where(equal.any(axis=1), equal.argmax(axis=1), np.nan)


def retagged(common: Bools, cells: Floats) -> Floats:
    """With each rare code as a missing cell."""
    tags = tags_of(cells)
    new = np.append(0, np.cumsum(common) * common)[np.minimum(tags, len(common))]
    return np.where(tags == 0, cells, np.where(new > 0, tagged(new), np.nan))


def _calendar(meaning: Calendar, ends: tuple[float, float], common: Bools) -> Calendar:
    first, last = (float(end * meaning.unit // _DAY) for end in ends)
    opens, closes = meaning.hours
    if opens < closes and _QUARTER_HOUR % (meaning.step or 1) == 0:
        latest = _DAY - (meaning.step or 1e-6)
        opens -= opens % _QUARTER_HOUR
        closes = min(float(math.ceil(closes / _QUARTER_HOUR) * _QUARTER_HOUR), latest)
    kept = tuple(itertools.compress(meaning.common, common))
    return dataclasses.replace(meaning, span=(first, last), hours=(opens, closes), common=kept)


def with_protected_meanings(column: Column, ends: tuple[float, float], common: Bools) -> Column:
    """`ends` are a number's protected ones, and `common` marks its `named_values`."""
    has_dates = any(isinstance(meaning, Calendar) for meaning in column.meanings)

    def protected(meaning: Meaning) -> Meaning | None:
        match meaning:
            case Calendar() | Flag() if not ends[0] < ends[1]:
                return None
            case Calendar():
                return _calendar(meaning, ends, common)
            case Codes() if not has_dates and not common.all():
                # A code stands for no value, so it is nobody's. A rare one is not learnt, but it
                # must still be known, or later rows that hold it would be taken at their word.
                order = np.argsort(~common, kind="stable")
                codes, shares = np.array([meaning.codes, meaning.shares * common])[
                    :, order
                ].tolist()
                return Codes(tuple(codes), tuple(shares), meaning.beside_empty or not common.any())
            case Ordered() if column.rare:
                return Ordered(column.levels[:-1])
        return meaning

    return dataclasses.replace(
        column, meanings=tuple(filter(None, map(protected, column.meanings)))
    )


def has_rare_codes(column: Column, common: Bools) -> bool:
    return not common.all() and not any(isinstance(found, Calendar) for found in column.meanings)
