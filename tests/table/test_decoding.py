"""Cells go back to the table that they came from."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from genlearn.table.decoding import decode
from genlearn.table.encoding import Encoder
from genlearn.table.frames import Backend, as_table
from genlearn.table.schema import Reading, infer_schema

MOMENTS = [
    dt.datetime(2024, 3, 31, 1, 2, 3, 456789),
    dt.datetime(1960, 1, 1),
    dt.datetime(2030, 7, 4),
]
FRAME = pl.DataFrame(
    {
        "single": pl.Series([0.1, 2.5, -3.0], dtype=pl.Float32),
        "small": pl.Series([1, 200, 7], dtype=pl.UInt8),
        "code": pl.Series([30, 10, 30], dtype=pl.Int16),
        "text": ["b", "a", "007"],
        "kind": pl.Series(["x", "y", "x"], dtype=pl.Categorical),
        "flag": [True, False, True],
        "day": [moment.date() for moment in MOMENTS],
        "moment": MOMENTS,
        "zoned": pl.Series(MOMENTS).dt.convert_time_zone("Europe/Oslo"),
        "wait": [dt.timedelta(seconds=s) for s in (1.5, -60, 86400)],
    }
)


def round_trip(native, kinds=None):
    table = as_table(native)
    schema = infer_schema(table, Reading(kinds or {}))
    return decode(schema, Encoder(schema, table).cells(slice(None)), Backend(table.backend))


@pytest.mark.parametrize("frame", [FRAME, pl.concat([FRAME, FRAME.clear(1)])])
def test_every_type_comes_back_in_every_library(frame):
    kinds = {"code": "category"}
    assert_frame_equal(round_trip(frame, kinds), frame)
    assert_frame_equal(pl.from_arrow(round_trip(frame.to_arrow(), kinds)), frame)
    native = frame.to_pandas(date_as_object=True)
    pd.testing.assert_frame_equal(round_trip(native, kinds), native)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool, object])
def test_an_array_comes_back(dtype):
    array = np.array([[1.5, "a"], [0, "b"]] if dtype is object else [[1, 0], [0, 3]], dtype)
    assert_array_equal(round_trip(array), array, strict=True)


def test_numbered_columns_stay_numbered_and_ignored_ones_are_empty():
    back = round_trip(pd.DataFrame([[1.5, "id7"], [2.5, "id8"]]), {1: "ignored"})
    assert list(back) == [0, 1]
    assert back[1].isna().all()


def test_a_category_with_no_level_comes_back_empty():
    frame = pl.DataFrame({"kind": pl.Series([None, None], dtype=pl.Categorical)})
    assert_frame_equal(round_trip(frame), frame)
