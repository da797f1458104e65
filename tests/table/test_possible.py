"""New rows hold only values that their columns could."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from genlearn.table.survey import limits_of
from tests.support import HERE


def table(name):
    return gl.read_table(HERE / "cases" / f"{name}.csv")


def new_rows(rows):
    return gl.NaiveBayes().fit(rows, rows.columns[-1]).sample(4000, rng=0)[0]


def limits(**columns):
    model = gl.MixtureModel(n_components=1, covariance="diagonal").fit(columns)._model
    return [limit[:2] for limit in limits_of(model.schema, model.survey).values()]


def test_postcodes_are_levels():
    codes = {"01002", "02139", "07302", "10027", "60614", "94110"}
    assert set(new_rows(table("zip_codes"))["zip"]) == codes


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("us")])
def test_no_date_leaves_the_calendar(dtype, tmp_path):
    rows = table("far_dates").with_columns(pl.col("ends").cast(dtype))
    model = gl.MixtureModel(n_components=2, random_state=0).fit(rows)
    new = model.sample(4000, rng=0)[0]
    assert new["ends"].cast(pl.Date).max() == dt.date.max
    shares = [(own["ends"].cast(pl.Date) == dt.date.max).mean() for own in (new, rows)]
    assert shares[0] == pytest.approx(shares[1], abs=0.03)
    new.write_csv(tmp_path / "new.csv")
    assert len(model.predict(tmp_path / "new.csv")) == 4000


def test_dust_does_not_hide_whole_cents():
    cents = new_rows(table("cents"))["gross"].to_numpy() * 100
    assert_allclose(cents, np.rint(cents), rtol=0, atol=1e-9)


def test_dusty_whole_numbers_are_drawn_whole_but_are_no_counts():
    x = np.random.default_rng(0).poisson(30, 200) / 100 * 100
    model = gl.NaiveBayes(families="auto").fit({"x": x}, np.arange(200) % 2)
    assert np.isfinite(model.score_samples({"x": x})).all()
    assert (model.sample(200, rng=0)[0]["x"] % 1 == 0).all()


def test_whole_numbers_that_fill_their_range_stay_in_it():
    new = new_rows(table("day_of_month")).select("day", "hour", "minute")
    assert (new.min().row(0), new.max().row(0)) == ((1, 0, 0), (31, 23, 59))


def test_only_an_abrupt_end_is_a_limit():
    rng = np.random.default_rng(0)
    found = limits(
        even=rng.integers(100, 150, 500) * 1.0,
        bell=np.rint(rng.normal(170, 10, 500)),
        age=18.0 + rng.geometric(0.1, 500),
        sparse=rng.integers(100, 10_000, 500) * 1.0,
    )
    assert found == [(100, 149), (1, np.inf), (19, np.inf), (1, np.inf)]


def test_batches_find_the_same_ends():
    rows, model = table("day_of_month").sort("minute"), gl.NaiveBayes()
    model.partial_fit(rows[:100], "paid_by").partial_fit(rows[100:, ::-1], "paid_by")
    survey, x = model._model.survey, rows[:, :3].to_numpy()
    assert_allclose([survey.mean[:3], survey.scatter[:3]], [x.mean(axis=0), len(x) * x.var(axis=0)])
