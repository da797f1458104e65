"""What must change nothing: batches, repeated rows, threads, units and the table's library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import genlearn as gl
from tests.support import gaussian_classes, mixed_table

OPTIONS = {
    "naive": (gl.NaiveBayes, {}),
    "evidence": (gl.NaiveBayes, {"missing": "evidence"}),
    "lda": (gl.GaussianDiscriminant, {}),
    "qda": (gl.GaussianDiscriminant, {"shared": False}),
    "fixed": (gl.GaussianDiscriminant, {"shared": False, "shrinkage": 0.3}),
    "pure": (gl.GaussianDiscriminant, {"shared": False, "shrinkage": 0}),
}


@pytest.fixture(params=OPTIONS)
def make(request):
    kind, options = OPTIONS[request.param]
    return lambda **more: kind(**options, **more)


@pytest.mark.parametrize("seed", range(3))
def test_merged_equals_whole(make, seed):
    X, y = mixed_table(seed, holes=0.2 * isinstance(make(), gl.NaiveBayes))
    order = np.lexsort([X.colour.fillna("").to_numpy(str), y])
    cuts = np.sort(np.random.default_rng(seed).choice(np.arange(2, 300), 5, replace=False))
    model = make()
    for rows in np.split(order, [1, *cuts]):
        model.partial_fit(X.iloc[rows, ::-1] if rows[0] % 2 else X.iloc[rows], y[rows])
    whole = make().fit(X, y)
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-11)
    assert_allclose(model.score_samples(X), whole.score_samples(X), atol=1e-10)


def test_a_column_may_be_empty_in_the_first_batches():
    X, y = mixed_table()
    X.loc[:49, ["colour", "length"]] = None
    blank = X[:50].assign(colour=np.nan, length=None)
    model = gl.NaiveBayes().partial_fit(blank, y[:50]).partial_fit(X[50:], y[50:])
    assert_allclose(model.predict_proba(X), gl.NaiveBayes().fit(X, y).predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("holes", [0, 0.15])
@pytest.mark.parametrize("seed", range(2))
def test_weights_equal_repeated_rows(make, seed, holes):
    X, y = mixed_table(seed, holes=holes)
    weights = np.random.default_rng(seed).integers(4, size=len(y))
    spoiled, labels = X.copy(), np.where(weights == 0, "ghost", y)
    spoiled.loc[weights == 0, ["length", "colour"]] = [np.inf, "ghost"]
    weighted = make().fit(spoiled, labels, sample_weight=weights)
    repeated = make().fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("holes", [0, 0.02])
def test_the_thread_count_changes_no_bit(make, holes):
    X, y = gaussian_classes(n=140_000, d=3, holes=holes)
    one, three = (make(n_threads=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))
    assert_array_equal(one.predict_proba(X[-5:]), three.predict_proba(X)[-5:])


@pytest.mark.parametrize("holes", [0, 0.2])
@pytest.mark.parametrize("seed", range(2))
def test_units_change_no_posterior(make, seed, holes):
    X, y = gaussian_classes(seed, holes=holes)
    rng = np.random.default_rng(seed)
    moved = (X + rng.normal(size=4) * 1e4) * 10.0 ** rng.uniform(-30, 30, 4)
    expected = make().fit(X, y).predict_proba(X)
    assert_allclose(make().fit(moved, y).predict_proba(moved), expected, atol=1e-8)


FORMS = {
    "polars": pl.from_pandas,
    "lazy": lambda X: pl.from_pandas(X).lazy(),
    "chunked": lambda X: pl.concat(
        [pl.from_pandas(X[:100]), pl.from_pandas(X[100:])], rechunk=False
    ),
    "enum": lambda X: pl.from_pandas(X).cast({"colour": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "dictionary": lambda X: pa.Table.from_pandas(X.astype({"colour": "category"})),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda X: X.astype({"colour": "category", "insured": "category"}),
    "objects": lambda X: X.to_numpy(object),
    "lists": lambda X: X.to_numpy(object).tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_tables_library_changes_nothing(form):
    X, y = mixed_table(holes=0.1)
    reference = gl.GaussianDiscriminant().fit(X, y)
    table = FORMS[form](X)
    found = gl.GaussianDiscriminant().fit(table, y).predict_proba(table)
    assert_allclose(found, reference.predict_proba(X), atol=1e-12)
    assert_allclose(reference.predict_proba(table), found, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "int32", "uint64", ">f8"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X[::-1]])
@pytest.mark.parametrize("families", [None, "categorical"])
def test_type_and_layout_of_an_array_change_nothing(dtype, layout, families):
    X, y = gaussian_classes(d=11)
    X = layout(np.round(X + 20).astype(dtype))
    plain = np.array(X, dtype=float, order="C")
    found, expected = (
        gl.NaiveBayes(families=families).fit(A, y).predict_proba(A) for A in (X, plain)
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-1, 1]),
        np.array([3, 200], dtype=np.uint8),
        np.array([2**60, 2**60 + 1]),
        np.array([0.5, 1.5]),
        np.array([False, True]),
        np.array(["None", "nan"]),
        np.array([1, "one"], dtype=object),
    ],
    ids=str,
)
@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series])
def test_labels_of_any_type_come_back_as_they_went_in(labels, wrap):
    X, y = gaussian_classes(k=2)
    model = gl.NaiveBayes().fit(X, wrap(labels[y]))
    assert model.classes_.tolist() == labels.tolist()
    assert model.predict(X).tolist() == labels[gl.NaiveBayes().fit(X, y).predict(X)].tolist()
    assert model.score(X, wrap(labels[y])) == np.mean(model.predict(X) == labels[y])


def test_dates_are_numbers():
    X, y = gaussian_classes(d=1)
    days = np.round(X[:, 0] * 100).astype(int)
    dates = np.datetime64("2020-01-01") + days
    expected = gl.NaiveBayes().fit(days[:, None], y).predict_proba(days[:, None])
    tables = [pd.DataFrame({"day": dates}), pl.DataFrame({"day": dates})]
    tables.append(
        tables[0].assign(day=tables[0].day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    )
    tables.append(tables[-1].convert_dtypes(dtype_backend="pyarrow"))
    # Text is read in the zone of the training column, and midnight in UTC is nine in Tokyo.
    texts = [dates] * 2 + [dates + np.timedelta64(9 * 3600, "s")] * 2
    for train, text in zip(tables, texts, strict=True):
        model = gl.NaiveBayes().fit(train, y)
        for test in [*tables, {"day": text.astype(str).tolist()}]:
            assert_allclose(model.predict_proba(test), expected, atol=1e-10)
