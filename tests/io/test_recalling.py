"""A model reads later files as it read its own, unless they show another way."""

import datetime as dt
import io
import itertools

import numpy as np
import polars as pl
import pytest

import genlearn as gl

CLEAN = pl.DataFrame(
    {
        "x": [1234.0, None, 2500.5, 9000.0, 9500.0, 8000.0],
        "seen": [dt.date(2024, month, 1 + 6 * (month % 3)) for month in range(2, 8)],
        "y": list("aaabbb"),
    }
)
EUROPEAN = """x;seen;y
1.234 kg;13/02/2024;a
-999;01/03/2024;a
2.500,5 kg;07/04/2024;a
9.000 kg;13/05/2024;b
9.500 kg;01/06/2024;b
8.000 kg;07/07/2024;b
"""
OPTIONS = {"empty": [-999], "units": ["kg"], "thousands": "."}


def scan(text, **options):
    return gl.scan_table(io.StringIO(text), **options)


@pytest.fixture
def model(tmp_path):
    gl.save(gl.NaiveBayes().fit(scan(EUROPEAN, **OPTIONS), "y"), tmp_path / "model.json")
    return gl.load(tmp_path / "model.json")


def assert_read_as(model, table, x, seen):
    expected = model.score_samples({"x": [x], "seen": [seen]})
    np.testing.assert_array_equal(model.score_samples(table), expected)


@pytest.mark.parametrize(
    ("row", "x", "seen"),
    [
        ("1.234 kg;01/03/2024", 1234, dt.date(2024, 3, 1)),
        ("-999;01/03/2024", None, dt.date(2024, 3, 1)),
        ("NA;2024-03-01", None, dt.date(2024, 3, 1)),
        ("2500.5;03/13/2024", 2500.5, dt.date(2024, 3, 13)),
    ],
)
def test_one_row(model, row, x, seen, tmp_path):
    (tmp_path / "new.csv").write_text(f"x;seen\n{row}\n")
    assert_read_as(model, tmp_path / "new.csv", x, seen)


def test_options_overrule_what_is_recalled(model):
    table = scan("x;seen\n-999;01/03/2024\n", empty=[], date_order="mdy")
    assert_read_as(model, table, -999, dt.date(2024, 1, 3))
    assert_read_as(model, scan("x;seen\n1.234;NA\n", decimal="."), 1.234, None)


def test_later_batches_are_read_alike(model):
    twice = gl.NaiveBayes().fit(pl.concat([CLEAN, CLEAN]), "y")
    model.partial_fit(scan(EUROPEAN), "y")
    np.testing.assert_allclose(model.predict_proba(scan(EUROPEAN)), twice.predict_proba(CLEAN))


def test_a_merged_model_knows_each_sites_markers(model):
    other = gl.NaiveBayes().fit(scan(CLEAN.write_csv(null_value="n.d."), empty="n.d."), "y")
    merged = gl.merge([other, model])
    for marker in ("-999", "n.d."):
        assert_read_as(merged, scan(f"x,seen\n{marker},2024-03-01\n"), None, dt.date(2024, 3, 1))


@pytest.mark.parametrize(
    "orders", sorted({*itertools.permutations(["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%Y"])})
)
def test_a_merged_model_takes_no_side_where_sites_wrote_dates_differently(orders):
    sites = [gl.NaiveBayes().fit(scan(CLEAN.write_csv(date_format=own)), "y") for own in orders]
    with pytest.raises(ValueError, match="date_order"):
        gl.merge(sites).predict(scan("x,seen\n1,01/03/2024\n"))
