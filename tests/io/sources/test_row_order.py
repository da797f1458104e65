"""Nothing is matched by position to rows that may come in another order."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import genlearn as gl

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=120)
TABLE = pd.DataFrame({"key": np.arange(120.0), "x": 9 * Y + RNG.normal(size=120), "y": Y})
LAZY = pl.from_pandas(TABLE).lazy()
MODEL = gl.NaiveBayes().fit(TABLE, "y")


@pytest.mark.parametrize(
    "lazy",
    [
        LAZY.unique(),
        LAZY.group_by("key").first(),
        LAZY.join(LAZY.select("key"), on="key"),
        LAZY.sort("y"),
        LAZY.filter(pl.col("x").shuffle() > 0),
    ],
)
def test_a_reordered_lazy_frame_takes_only_its_own_columns(lazy):
    with pytest.raises(ValueError, match="values of y might not line up"):
        gl.NaiveBayes().fit(lazy.drop("y"), Y)
    with pytest.raises(ValueError, match="values of sample_weight might not line up"):
        gl.NaiveBayes().fit(lazy, "y", np.ones(120))
    for query in (MODEL.predict, MODEL.decide, MODEL.score_samples, MODEL.explain):
        with pytest.raises(ValueError, match="answers might not line up"):
            query(lazy)
    assert gl.NaiveBayes().fit(lazy, "y").score(TABLE, "y") == 1


@pytest.mark.parametrize(
    "lazy",
    [
        LAZY.with_columns(pl.lit(1).alias("INNER JOIN"))
        .drop("INNER JOIN")
        .filter(pl.col("x") < 99),
        LAZY.unique(maintain_order=True),
        LAZY.sort("key", maintain_order=True),
        pl.concat([LAZY.head(50), LAZY.tail(70)]),
    ],
)
def test_a_lazy_frame_of_fixed_order_is_like_any_other(lazy):
    np.testing.assert_array_equal(gl.NaiveBayes().fit(lazy.drop("y"), Y).predict(lazy), Y)


@pytest.fixture
def merged():
    with dask.config.set(scheduler="threads"):
        left, right = (dd.from_pandas(TABLE[["key", c]], npartitions=3) for c in "xy")
        yield left.merge(right, on="key")


@pytest.mark.parametrize(
    "apart",
    [
        lambda X, y: (X, y.compute()),
        lambda X, y: (X.persist(), y.compute()),
        lambda X, y: (X.persist(), y),
        lambda X, y: (X.persist(), y.persist()),
        lambda X, y: (X.to_dask_array(lengths=True), y.to_dask_array(lengths=True)),
        lambda X, y: (X.to_dask_array(lengths=True), y.compute()),
        lambda X, y: (X.to_dask_array(lengths=True).persist(), y.compute()),
    ],
)
def test_labels_that_were_computed_apart_from_merged_rows_are_refused(merged, apart):
    with pytest.raises(ValueError, match="values of y might not line up"):
        gl.NaiveBayes().fit(*apart(merged[["key", "x"]], merged.y))


def test_the_remedies_for_merged_rows_work(merged):
    kept = merged.persist()
    for X, y in [(merged, "y"), (merged[["key", "x"]], merged.y), (kept[["key", "x"]], kept.y)]:
        assert gl.NaiveBayes().fit(X, y).score(TABLE, "y") == 1
    np.testing.assert_array_equal(MODEL.predict(kept).compute(), kept.y.compute())
    with pytest.raises(ValueError, match="answers would not line up"):
        MODEL.predict(merged[["key", "x"]].to_dask_array(lengths=True))


def test_rows_that_were_never_shuffled_take_labels_in_memory():
    X = dd.from_pandas(TABLE[["key", "x"]], npartitions=3)
    for rows in (X.persist(), X.to_dask_array(lengths=True)):
        assert gl.NaiveBayes().fit(rows, Y).score(rows, Y) == 1


@pytest.mark.parametrize("spread", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)])
def test_a_target_that_is_named_by_an_integer(spread):
    frame = TABLE[["x", "y", "key"]].set_axis([5, 1, 0], axis=1)
    model = gl.NaiveBayes().fit(spread(frame), 1)
    np.testing.assert_array_equal(model.predict(frame.drop(columns=1)), Y)
    with pytest.raises(ValueError, match="one of the columns 5, 1"):
        gl.NaiveBayes().fit(spread(frame), 2)
