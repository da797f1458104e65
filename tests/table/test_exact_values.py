"""Huge whole numbers keep every digit, and times their zone, in whatever type they come."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz

import genlearn as gl

A, B = 2**62 + 1, 2**62 + 3
X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2], [2.5]])
HOLDERS = {
    "nullable": lambda values: pd.Series(values, dtype="Int64"),
    "unsigned": lambda values: pd.Series(values, dtype="UInt64"),
    "pandas on arrow": lambda values: pd.Series(values, dtype="int64[pyarrow]"),
    "objects": lambda values: pd.Series(values, dtype=object),
    "decimals": lambda values: pd.Series([x and decimal.Decimal(x) for x in values]),
    "polars": pl.Series,
    "Int128": lambda values: pl.Series(values, dtype=pl.Int128),
    "UInt128": lambda values: pl.Series(values, dtype=pl.UInt128),
    "Decimal": lambda values: pl.Series(values).cast(pl.Decimal(38, 0)),
}
SIDES = {"arrow": pa.array, "list": lambda values: [x or np.nan for x in values]}


def framed(series):
    library = pd if isinstance(series, pd.Series) else pl
    return library.DataFrame({"code": series, "x": X[: len(series), 0]})


@pytest.mark.parametrize("holder", HOLDERS | SIDES)
def test_labels(holder, tmp_path):
    y = (HOLDERS | SIDES)[holder]([A] * 3 + [B] * 3 + [None])
    gl.save(gl.NaiveBayes(unlabeled="use").fit(X, y), tmp_path / "model.json")
    assert gl.load(tmp_path / "model.json").predict(X[[0, 5]]).tolist() == [A, B]


@pytest.mark.parametrize("holder", HOLDERS)
def test_levels(holder):
    table = framed(HOLDERS[holder]([A, A, None, B, B, B]))
    model = gl.NaiveBayes(families={"code": "categorical"}, min_count=1).fit(table, list("aaabbb"))
    assert set(model.sample(50, rng=0)[0]["code"]) == {A, B}
    assert list(model.impute(table)["code"]) == [A, A, A, B, B, B]


@pytest.mark.parametrize("holder", HOLDERS)
def test_numbers_beside_a_filled_gap(holder):
    values = [A, A + 2**40, None, B + 2**50, B + 2**51, B + 2**52]
    table = framed(HOLDERS[holder](values))
    filled = list(gl.NaiveBayes().fit(table, list("aaabbb")).impute(table)["code"])
    assert abs(int(filled.pop(2)) - (A + 2**39)) < 2**45
    assert [int(x) for x in filled] == values[:2] + values[3:]


@pytest.mark.parametrize("labels", [(2**70 + 1, 2**70 + 2), (-1, 2**63 + 1), (0.5, A)])
def test_labels_that_share_no_type_of_numpy(labels):
    y = np.array(labels, dtype=object).repeat(3)
    assert gl.NaiveBayes().fit(X[:6], y).predict(X[:6]).tolist() == y.tolist()


def test_levels_in_rows_of_a_list():
    rows = [[code, x] for code, (x,) in zip([A] * 3 + [B] * 3, X.tolist(), strict=False)]
    model = gl.NaiveBayes(families={0: "categorical"}).fit(rows, list("aaabbb"))
    assert set(model.sample(50, rng=0)[0][:, 0].tolist()) == {A, B}


def test_huge_consecutive_identifiers_are_left_out():
    table = pl.DataFrame({"id": [None, *range(A, A + 39)], "x": np.arange(40.0)})
    with pytest.warns(UserWarning, match="identifiers.*'id'"):
        gl.NaiveBayes().fit(table, np.arange(40) % 2)


ZONES = {
    "fixed": dt.timezone(dt.timedelta(hours=5, minutes=30)),
    "whole hours": dt.timezone(dt.timedelta(hours=-3)),
    "dateutil": tz.gettz("Europe/Paris"),
    "dateutil offset": tz.tzoffset(None, 20700),
    "dateutil utc": tz.tzutc(),
}
FORMS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"at": object}),
    "arrow": pa.Table.from_pandas,
    "pandas on arrow": lambda frame: pa.Table.from_pandas(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}


def moments(table):
    return list(table.to_pandas()["at"] if isinstance(table, pa.Table) else table["at"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zone", ZONES)
def test_zones(zone, form, tmp_path):
    times = [dt.datetime(2024, 1, 9, hour, tzinfo=ZONES[zone]) for hour in (1, 2, 3, 4, 5)]
    table = FORMS[form](pd.DataFrame({"at": [*times, None]}))
    model = gl.MixtureModel(n_components=1).fit(table)
    assert moments(model.impute(table)) == [*times, times[2]]
    assert moments(model.sample(1, rng=0)[0])[0].utcoffset() == times[0].utcoffset()
    gl.save(model, tmp_path / "model.json")
    new = gl.load(tmp_path / "model.json").sample(1, given={"at": times[1]})[0]
    assert moments(new) == [times[1]]


def test_pythons_own_durations_are_quantities():
    table = pd.DataFrame({"took": [dt.timedelta(1), dt.timedelta(3), None]}, dtype=object)
    assert gl.MixtureModel(n_components=1).fit(table).impute(table).took[2] == dt.timedelta(2)


def test_batches_with_and_without_a_zone_are_refused():
    table = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=4), "y": list("abab")})
    model = gl.NaiveBayes().partial_fit(table, "y")
    with pytest.raises(ValueError, match="'at' has the time zone UTC in one table and none"):
        model.partial_fit(table.assign(at=table["at"].dt.tz_localize("UTC")), "y")
