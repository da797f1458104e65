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
    POINTED = 2  # whole, and written as 12.0
    TENTHS = 3
    HUNDREDTHS = 4
    THOUSANDTHS = 5
    TEN_THOUSANDTHS = 6
    UNROUNDED = 7
    DAY = 8
    HOUR = 9
    MINUTE = 10
    SECOND = 11
    UNORDERED_DATE = 12
    TRUTH = 13
    TEXT = 14
    EMPTY = 15


DECIMALS = {Form.WHOLE: 0} | {Form(Form.POINTED + places): places for places in range(5)}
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
    seconds = np.full(len(texts), np.nan)
    # Digits beyond ASCII would be an error.
    likely = texts.str.contains(r"^[ -~]*[0-9][ -~]*$") & (texts.str.len_bytes() >= 6)
    if likely.any():
        # The first cell is no date, which turns off the shortcuts for columns of one layout.
        moments = read_dates(pl.concat([pl.Series([""]), texts.filter(likely)]), order, True, None)
        seconds[likely.to_numpy()] = moments[1:].dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
    return seconds


def of_texts(texts: pl.Series, options: ReadOptions, markers: tuple[str, ...]) -> Cells:
    """Numbers and dates are read as `options` say, and `markers` stand for empty cells."""
    notation = Notation(options.decimal or ".", options.thousands, tuple(options.units))
    x = notation.floats(texts).to_numpy()
    readings = [_seconds(texts, order) for order in np.unique(options.date_order or ["dmy", "mdy"])]
    seconds = np.where(readings[0] == readings[-1], readings[0], np.nan)
    empty = texts.is_in(["", *markers]).to_numpy()
    x, seconds = np.where(empty, np.nan, [x, seconds])
    forms = _forms(x, seconds)

    def has(pattern: str) -> Bools:
        return texts.str.contains(pattern).to_numpy()

    tests = {
        Form.EMPTY: empty,
        Form.TRUTH: has("(?i)^(?:true|false)$"),
        Form.POINTED: (forms == Form.WHOLE) & has(rf"[{notation.decimal}]0+$"),
        Form.UNORDERED_DATE: np.isnan(seconds) & ~np.isnan(readings).all(axis=0),
        # A leading zero makes a code of a number.
        Form.TEXT: (forms == Form.EMPTY) | has(r"^0\d+$"),
    }
    return Cells(texts, x, seconds, np.select(list(tests.values()), list(tests), forms))


def as_text(value: Any) -> str | None:
    """A Python object, as a file would hold it."""
    is_single = isinstance(value, str | numbers.Number | datetime.date | decimal.Decimal | None)
    try:
        if (is_single or type(value).__name__ == "NAType") and is_empty(value):
            return None
        return str(value).encode(errors="replace").decode()
    except (ValueError, ArithmeticError):
        # As for a signalling NaN, or a number of thousands of digits. An error would reveal it.
        return None
