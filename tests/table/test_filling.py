"""Imputing changes a table's empty cells and nothing else."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import genlearn as gl
from tests.table.test_decoding import FRAME

BIG = 2**60 + 1
TRAINING = FRAME.with_columns(serial=pl.Series([BIG, BIG + 4096, BIG + 8192]))
HOLED = pl.concat([TRAINING, TRAINING.clear(1)]).with_columns(extra=pl.Series([None, 1, 2, None]))
MODEL = gl.MixtureModel(n_components=1, covariance="diagonal").fit(TRAINING)
LIBRARIES = {
    "polars": lambda frame: frame,
    "pyarrow": pl.DataFrame.to_arrow,
    "pandas": lambda frame: frame.to_pandas(date_as_object=True),
    "pandas on arrow": lambda frame: frame.with_columns(
        zoned="moment", wait=pl.col("wait").dt.total_seconds() * 1.0
    ).to_pandas(use_pyarrow_extension_array=True),
}


def as_polars(table):
    return pl.from_pandas(table) if isinstance(table, pd.DataFrame) else pl.DataFrame(table)


@pytest.mark.parametrize("library", LIBRARIES)
def test_draws_keep_the_types_and_every_observed_cell(library):
    table = LIBRARIES[library](HOLED)
    before = as_polars(table).clone()
    filled = MODEL.impute(table, draws=1, rng=0)[0]
    assert type(filled) is type(table)
    assert as_polars(table).equals(before)
    assert as_polars(filled).schema == before.schema
    assert as_polars(filled)[:3].equals(before[:3])
    assert [cell is None for cell in as_polars(filled).row(3)] == [False] * 11 + [True]


@pytest.mark.parametrize("library", LIBRARIES)
def test_means_and_modes_are_the_same_in_every_library(library):
    row = as_polars(MODEL.impute(LIBRARIES[library](HOLED))).row(3, named=True)
    assert row["small"] == pytest.approx(208 / 3)
    assert (row["kind"], row["flag"]) == ("x", True)
    assert row["day"] == dt.date.fromordinal(round(np.mean([d.toordinal() for d in FRAME["day"]])))
    assert abs(row["serial"] - BIG - 4096) < 512


@pytest.mark.parametrize("empty", [None, np.nan])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_with_no_type_of_their_own_take_the_models(frame, empty):
    filled = as_polars(MODEL.impute(frame({name: [empty] for name in TRAINING.columns})))
    assert filled.null_count().sum_horizontal().item() == 0
    assert filled.select("kind", "flag").row(0) == ("x", True)
    assert filled["day"].dtype == pl.Date


def test_pandas_keeps_its_index_and_large_nullable_integers():
    table = HOLED.to_pandas().assign(serial=pd.array(HOLED["serial"].to_list(), "Int64"))
    table = table.assign(small=table.small.astype("UInt8")).set_axis(list("abba"))
    filled = MODEL.impute(table)
    assert list(filled.index) == list("abba")
    assert filled.serial.tolist()[:3] == TRAINING["serial"].to_list()
    assert (filled.serial.dtype, filled.small.dtype) == ("Int64", "Float64")


@pytest.mark.parametrize(
    "column",
    [pd.Categorical(["new", None]), pl.Series(["new", None], dtype=pl.Enum(["new"]))],
    ids=["pandas", "polars"],
)
def test_an_unseen_level_stays_and_a_missing_one_is_added(column):
    model = gl.MixtureModel(n_components=1).fit({"kind": ["x", "x", "y"]})
    frame = pl.DataFrame if isinstance(column, pl.Series) else pd.DataFrame
    with pytest.warns(UserWarning, match="'new' in column 'kind'"):
        assert list(model.impute(frame({"kind": column}))["kind"]) == ["new", "x"]


def test_arrays_stay_arrays():
    rows = np.array([[1.0, "a"], [2.0, "a"], [None, "b"], [6.0, None]], dtype=object)
    filled = gl.MixtureModel(n_components=1, covariance="diagonal").fit(rows).impute(rows)
    assert filled.tolist() == [[1, "a"], [2, "a"], [3, "b"], [6, "a"]]
    single = np.array([[1], [np.nan], [2]], np.float32)
    filled = gl.MixtureModel(n_components=1).fit(single).impute(single)
    assert_array_equal(filled, np.array([[1], [1.5], [2]], np.float32), strict=True)
