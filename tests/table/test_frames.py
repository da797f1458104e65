"""The forms that tables take in memory, going in and coming out."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import genlearn as gl

N = 60
Y = np.arange(N) % 2
SIZE = np.random.default_rng(0).normal(Y, 1).round(2)
GRADE = np.array(["low", "mid", "high", np.nan, "low"] * (N // 5), dtype=object)
CLEAN = pd.DataFrame({"size": SIZE, "grade": GRADE})


@pytest.mark.parametrize(
    "table",
    [
        {"size": SIZE, "grade": GRADE},
        dict(CLEAN.items()),
        CLEAN.to_dict("list"),
        CLEAN.to_dict("records"),
        CLEAN.to_records(index=False),
        CLEAN.astype({"size": pd.SparseDtype(float)}),
        pa.RecordBatch.from_pandas(CLEAN),
    ],
    ids=["arrays", "series", "lists", "records", "structured", "sparse", "batch"],
)
def test_every_form_of_a_table_gives_the_same_model(table):
    expected = gl.NaiveBayes().fit(CLEAN, Y).predict_proba(CLEAN)
    model = gl.NaiveBayes().fit(table, Y)
    np.testing.assert_allclose(model.predict_proba(table), expected, rtol=1e-12)
    np.testing.assert_allclose(model.predict_proba(CLEAN.iloc[3].to_dict()), expected[3:4])
    assert set(model.sample(200, rng=0)[0]["grade"].to_numpy()) == {"low", "mid", "high"}


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="have 2, 3 values"):
        gl.NaiveBayes().fit({"a": [1, 2], "b": [1, 2, 3]}, [0, 1])


def typed_frames():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N), "D")
    order = pd.CategoricalDtype(["low", "mid", "high", "unused"], ordered=True)
    frame = CLEAN.assign(visits=Y + np.arange(N) % 5, ill=SIZE > 0, day=days.as_unit("ns"))
    polars = pl.from_pandas(frame).with_columns(
        pl.col("grade").cast(pl.Enum(order.categories.tolist())),
        price=pl.Series([Decimal(i) / 4 for i in range(N)]),
    )
    return [frame.convert_dtypes().astype({"grade": order}), polars, pa.Table.from_pandas(frame)]


@pytest.mark.parametrize("frame", typed_frames(), ids=["pandas", "polars", "arrow"])
def test_new_rows_have_exactly_the_types_of_the_training_frame(frame):
    model = pickle.loads(pickle.dumps(gl.GaussianDiscriminant().fit(frame, Y)))
    rows = model.sample(50, rng=0)[0]
    if isinstance(frame, pd.DataFrame):
        assert rows.dtypes.equals(frame.dtypes)
        assert rows["grade"].cat.categories.tolist() == ["low", "mid", "high", "unused"]
    else:
        assert rows.schema == frame.schema
    assert set(rows["grade"].to_numpy()) == {"low", "mid", "high"}


def test_levels_of_an_earlier_batch_are_not_lost_to_the_last_one_s_type():
    model = gl.NaiveBayes(min_count=1)
    for levels in (["a", "b"], ["c", "d"]):
        model.partial_fit(pd.DataFrame({"x": pd.Categorical(levels)}), [0, 1])
    assert set(model.sample(200, rng=0)[0]["x"]) == set("abcd")


def test_a_frame_s_numbered_columns_keep_their_numbers():
    frame = pd.DataFrame({1: SIZE, 2: SIZE[::-1] + 100})
    model = gl.NaiveBayes().fit(frame, Y)
    rows = model.sample(20, given={1: 0.5}, rng=0)[0]
    assert (rows[1] == 0.5).all() and (rows[2] > 90).all()
    assert model.explain(frame).columns.tolist() == [1, 2, "prior"]


def test_a_target_left_among_the_columns_is_no_input():
    frame = CLEAN.assign(ill=Y)
    with pytest.warns(UserWarning, match="'ill' is also a column of X"):
        model = gl.NaiveBayes().fit(frame, frame["ill"])
    expected = gl.NaiveBayes().fit(CLEAN, Y).predict_proba(CLEAN)
    np.testing.assert_array_equal(model.predict_proba(frame), expected)


@pytest.mark.parametrize(
    ("form", "what"), [("{},500", "numbers"), ("{} kg", "numbers"), ("01/02/20{:02}", "dates")]
)
def test_ambiguous_quantities_held_as_text_get_a_warning(form, what):
    with pytest.warns(UserWarning, match=f"'x0' holds {what} as text"):
        gl.NaiveBayes().fit(np.array([[form.format(1 + i % 25)] for i in range(N)]), Y)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pd.array])
def test_given_takes_a_series_of_levels_and_the_target_in_any_case(series):
    model = gl.NaiveBayes().fit(CLEAN.assign(Ill=Y), "Ill")
    rows, classes = model.sample(99, given={"grade": series(["low", "mid"]), "ill": 1}, rng=0)
    assert set(rows["grade"]) == {"low", "mid"} and set(classes) == {1}
