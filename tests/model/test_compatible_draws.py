"""Draws that agree with an analysis, judged by that analysis of rows with no missing cell."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import genlearn as gl
from genlearn.model.automatic import chained

CASE = Path(__file__).parents[1] / "cases" / "interaction.csv"


def last_slope(y, *terms):
    x = np.column_stack([np.ones(len(y)), *terms])
    slopes, squares, *_ = np.linalg.lstsq(x, np.asarray(y), rcond=None)
    return slopes[-1], np.linalg.inv(x.T @ x)[-1, -1] * squares[0] / (len(y) - len(slopes))


def pooled(tables, analyse):
    return gl.pool(*map(list, zip(*map(analyse, tables), strict=True))).row(0, named=True)


def without(table, names, rng):
    kept = {name: pl.when(pl.Series(rng.random(len(table)) > 0.3)).then(name) for name in names}
    return table.with_columns(**kept)


@pytest.mark.parametrize("analysis", [None, "response ~ dose * arm"])
def test_opposite_slopes_survive(analysis):
    def analyse(t):
        return last_slope(t["response"], t["dose"], t["arm"] == "b", t["dose"] * (t["arm"] == "b"))

    table = gl.read_table(CASE)
    slope, variance = analyse(table.drop_nulls())
    found = pooled(gl.impute(table, draws=10, analysis=analysis, rng=0), analyse)
    assert found["estimate"] == pytest.approx(slope, rel=0.05)
    assert found["stderr"] < 1.5 * variance**0.5


@pytest.mark.parametrize("analysis", [None, "log(y) ~ x + I(x^2)"])
def test_a_square_survives(analysis):
    def analyse(t):
        return last_slope(t["y"].log() if analysis else t["y"], t["x"], t["x"] ** 2)

    rng = np.random.default_rng(0)
    y = (x := rng.normal(size=800)) ** 2 / 2 + rng.normal(0, 0.5, 800)
    table = pl.DataFrame({"x": x, "y": np.exp(y) if analysis else y})
    tables = gl.impute(without(table, "xy", rng), draws=5, analysis=analysis, rng=0)
    assert pooled(tables, analyse)["estimate"] == pytest.approx(analyse(table)[0], abs=0.05)


def test_a_logistic_interaction_with_a_missing_category():
    def slope(t):
        x = np.column_stack([t["x"].log(), t["arm"] == "b", t["x"].log() * (t["arm"] == "b")])
        return LogisticRegression(C=1e6).fit(x, t["y"].cast(str).to_numpy()).coef_[0, -1]

    rng = np.random.default_rng(0)
    x, sign = rng.normal(size=1500), rng.choice([-1, 1], 1500)
    y = np.where(x * sign > rng.logistic(size=1500), "yes", "no")
    table = pl.DataFrame({"x": np.exp(x), "arm": np.where(sign > 0, "b", "a"), "y": y})
    holed = without(table, table.columns, rng)
    tables = gl.impute(holed, draws=4, analysis="y ~ log(x) * arm", rng=0)
    complete = slope(holed.drop_nulls())
    assert np.mean([slope(t) for t in tables]) == pytest.approx(complete, abs=0.3)


@pytest.mark.parametrize(
    ("analysis", "draws", "message"),
    [
        ("response ~ dose", None, "only on draws"),
        ("response ~ dos", 2, "Did you mean 'dose'"),
        ("~ dose", 2, "one column as its response"),
        ("response ~ open(dose)", 2, "A formula cannot hold"),
    ],
)
def test_a_wrong_analysis_says_why(analysis, draws, message):
    with pytest.raises(ValueError, match=message):
        gl.impute(gl.read_table(CASE), draws=draws, analysis=analysis)


@pytest.mark.parametrize(("incomplete", "cells"), [("yz", {0, 2}), ("xyz", {0, 1, 2})])
def test_other_inputs_join_an_analysis_only_if_a_product_is_incomplete(
    monkeypatch, incomplete, cells
):
    shown, search = [], chained.shown_analysis
    monkeypatch.setattr(chained, "shown_analysis", lambda *x: shown.append(search(*x)))
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 800))
    table = pl.DataFrame({"x": x, "z": z, "y": x**2 + z + noise})
    gl.impute(without(table, incomplete, rng), draws=2, rng=0)
    assert set(shown[0].cells.values()) == cells
