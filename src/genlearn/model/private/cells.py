"""What single cells hold. Each result depends on its own cell alone, and no cell is an error.

The file reader judges a column by all its cells, so there one row can change how the others are
read. Only `rows.py` calls these functions.
"""

import datetime
import decimal
import numbers
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.io.options import ReadOptions
from genlearn.io.reader.notations import Notation, read_dates
from genlearn.table.raw import TIME_UNITS, is_empty


class Form(IntEnum):
    """How a cell is written. Numbers and times each go from coarse to fine."""

    ZERO = 0
    WHOLE = 1
    TENTHS = 2
    HUNDREDTHS = 3
    THOUSANDTHS = 4
    TEN_THOUSANDTHS = 5
    UNROUNDED = 6
    DAY = 7
    HOUR = 8
    MINUTE = 9
    SECOND = 10
    UNORDERED_DATE = 11
    TRUTH = 12
    TEXT = 13
    EMPTY = 14


DECIMALS = {Form(Form.WHOLE + places): places for places in range(5)}
SECONDS = {Form.DAY: 86400, Form.HOUR: 3600, Form.MINUTE: 60, Form.SECOND: 1}


class Cells(NamedTuple):
    """The readings of some cells. Those that a cell does not have are NaN."""

    labels: pl.Series
    numbers: Floats
    seconds: Floats
    forms: Ints


def _is_multiple(x: Floats, unit: float, tolerance: float) -> Bools:
    return np.asarray(abs(x / unit - np.rint(x / unit)) <= tolerance * abs(x / unit))


def _forms(x: Floats, seconds: Floats, tolerance: float = 1e-13) -> Ints:
    tests = {Form.ZERO: x == 0}
    tests |= {form: _is_multiple(x, 10.0**-places, tolerance) for form, places in DECIMALS.items()}
    tests |= {Form.UNROUNDED: ~np.isnan(x)}
    tests |= {form: np.floor(seconds) % step == 0 for form, step in SECONDS.items()}
    return np.select(list(tests.values()), list(tests), Form.EMPTY).astype(np.int64)


def of_quantities(values: Floats, dtype: str) -> Cells:
    """Of a column whose type is one of numbers or times."""
    x, seconds = values, np.full(len(values), np.nan)
    if dtype in TIME_UNITS:
        x, seconds = seconds, values * (86400 if dtype == "date" else 1)
    forms = _forms(x, seconds, 2e-7 if dtype == "float32" else 1e-13)
    return Cells(pl.Series(values, nan_to_null=True), x, seconds, forms)


def _seconds(texts: pl.Series, order: str) -> Floats:
    # The first cell is no date, which turns off the shortcuts for columns of one layout.
    padded = pl.concat([pl.Series([""]), texts.str.replace(r"(?s)^.*[^ -~].*$", "")])
    moments = read_dates(padded, order, True, None)[1:]
    return np.asarray(moments.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6)


def of_texts(texts: pl.Series, options: ReadOptions, markers: tuple[str, ...]) -> Cells:
    """Numbers and dates are read as `options` say, and `markers` stand for empty cells."""
    notation = Notation(options.decimal or ".", options.thousands, tuple(options.units))
    x = notation.floats(texts).to_numpy()
    readings = [_seconds(texts, order) for order in np.unique(options.date_order or ["dmy", "mdy"])]
    seconds = np.where(readings[0] == readings[-1], readings[0], np.nan)
    empty = texts.is_in(["", *markers]).fill_null(True).to_numpy()
    x, seconds = np.where(empty, np.nan, [x, seconds])
    forms = _forms(x, seconds)
    tests = {
        Form.EMPTY: empty,
        Form.TRUTH: texts.str.contains("(?i)^(?:true|false)$").fill_null(False).to_numpy(),
        Form.UNORDERED_DATE: np.isnan(seconds) & ~np.isnan(readings).all(axis=0),
        # A leading zero makes a code of a number.
        Form.TEXT: (forms == Form.EMPTY) | texts.str.contains(r"^0\d+$").fill_null(False).to_numpy(),
    }
    return Cells(texts, x, seconds, np.select(list(tests.values()), list(tests), forms))


def as_text(value: Any) -> str | None:
    """A Python object, as a file would hold it."""
    is_single = isinstance(value, str | numbers.Number | datetime.date | decimal.Decimal | None)
    if (is_single or type(value).__name__ == "NAType") and is_empty(value):
        return None
    return str(value).encode(errors="replace").decode()
