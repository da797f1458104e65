"""Codes such as -999 are states of their own, and true values like them are left alone."""

import numpy as np
import polars as pl
import pytest

import genlearn as gl
from genlearn.table.meanings.base import Profile
from genlearn.table.meanings.codes import Codes
from genlearn.table.schema import Column
from tests.support import HERE

SENTINEL = HERE / "cases" / "sentinel.csv"
RNG = np.random.default_rng(0)
NORMAL, INCOMES = RNG.normal(15, 4, 1000), RNG.lognormal(10.5, 0.6, 1000).round()


def noted(code):
    return pytest.warns(UserWarning, match=f"{code}.* code")


@pytest.mark.parametrize(
    ("values", "added", "are_codes"),
    [
        (NORMAL, [-9999], True),
        (NORMAL, [999.9] * 30, True),
        (NORMAL, [9.96921e36], True),
        (NORMAL, [-999, 9998, 9999], True),
        (NORMAL - 15, [-32768], True),
        (INCOMES, [-999] * 5, True),
        (INCOMES, [99_999_999], True),
        (RNG.integers(1, 6, 500), [98, 99, 99], True),
        (RNG.integers(18, 99, 500), [999], True),
        (NORMAL, [4312], False),
        (INCOMES, [999_999], False),
        (RNG.integers(18, 91, 500), [99] * 20, False),
        (RNG.lognormal(7, 0.6, 1000).round(), [9999] * 20, False),
        (RNG.choice([99, 199, 499, 999, 1499], 500), [9999] * 9, False),
        (RNG.pareto(1, 1000), [99_999], False),
        (RNG.standard_cauchy(1000), [-9999], False),
        (np.zeros(100), [999] * 50, False),
    ],
)
def test_only_a_value_of_that_shape_beyond_the_tail_is_a_code(values, added, are_codes):
    profile = Profile(np.sort(np.append(values, added).astype(float)), False)
    found = Codes.of_cells(Column("x", "number", "float64"), profile)
    assert (set(found.codes) if found else set()) == (set(added) if are_codes else set())


def test_fills_stay_in_range_and_codes_stay_in_place():
    table = gl.read_table(SENTINEL)
    with noted(-999):
        filled = gl.impute(table)["soil_c"]
    assert filled.filter(table["soil_c"].is_null()).is_between(3.1, 26.3).all()
    assert filled.filter(table["soil_c"].is_not_null()).equals(table["soil_c"].drop_nulls())


@pytest.mark.parametrize(
    ("n", "dtype", "code"), [(1000, float, -9999), (7000, np.float32, 9.97e36)]
)
def test_one_code_spoils_no_draw(n, dtype, code):
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([15, 15], [[9, 7], [7, 9]], n).astype(dtype)
    rows[:100, 0], rows[-1, 0] = np.nan, code
    with noted("9"):
        tables = np.array(gl.impute(rows, draws=2, rng=0))
    assert abs(tables[:, :100, 0] - 15).max() < 15 and (tables[:, -1, 0] == rows[-1, 0]).all()


@pytest.mark.parametrize("trees", [True, False])
def test_new_rows_have_the_code_and_nothing_near_it(trees):
    table = gl.read_table(SENTINEL)
    with noted(-999):
        density = gl.AutoDensity(trees=trees, random_state=0).fit(table)
    new, real = density.sample(4000, rng=0)["soil_c"], table["soil_c"]
    assert (new == -999).mean() == pytest.approx((real == -999).mean(), abs=0.02)
    assert new.is_null().mean() == pytest.approx(real.is_null().mean(), abs=0.02)
    with pytest.raises(ValueError, match="-999 is a code in column 'soil_c'"):
        density.probability({"soil_c": -999})
    assert new.filter(new != -999).is_between(-5, 35).all()


def test_a_code_is_evidence_apart_from_an_empty_cell(tmp_path):
    rng, state = np.random.default_rng(0), np.arange(300) % 3
    days = np.choose(state, [rng.integers(1, 30, 300), 999, np.nan])
    with noted(999):
        model = gl.AutoClassifier(random_state=0).fit({"days": days}, state == 1)
    gl.save(model, tmp_path / "model.json")
    rates = gl.load(tmp_path / "model.json").predict_proba({"days": [10, 999, None]})[:, 1]
    assert rates[0] < 0.1 and rates[1] > 0.9 and rates[2] == pytest.approx(1 / 3, abs=0.02)


def test_no_regression_takes_in_a_code():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = 2 * x + rng.normal(0, 0.1, 300)
    x[:3], y[3:9] = 9999, -999
    with noted(-999), pytest.warns(UserWarning, match="left out"):
        model = gl.AutoRegressor(random_state=0).fit({"x": x, "y": y}, "y")
    np.testing.assert_allclose(model.predict({"x": [-1, 1]}), [-2, 2], atol=0.1)
    assert model.score({"x": x, "y": y}, "y") > 0.9


def test_a_lone_code_is_an_anomaly():
    table = pl.DataFrame({"x": np.append(NORMAL[:300], 9999), "y": NORMAL[-301:]})
    with noted("few people hold"):
        assert gl.AutoDensity(random_state=0).fit(table).anomaly_scores(table).argmax() == 300


def test_kinds_makes_a_code_a_number_and_a_fit_never_looks_for_one():
    soil = gl.read_table(SENTINEL)["soil_c"]
    for filled in (
        gl.impute(gl.read_table(SENTINEL)[["soil_c"]], kinds={"soil_c": "number"}),
        gl.impute(gl.scan_table(SENTINEL, kinds={"soil_c": "number"}), trees=False),
    ):
        assert filled["soil_c"].filter(soil.is_null()).mean() < 0
    assert gl.fit(soil.drop_nulls(), "normal").distribution.mean == pytest.approx(soil.mean())


def test_a_class_with_no_value_can_be_drawn_and_saved(tmp_path):
    classes = np.arange(300) % 3 == 1
    model = gl.AutoClassifier(trees=True, random_state=0)
    gl.save(model.fit({"x": np.where(classes, np.nan, NORMAL[:300])}, classes), tmp_path / "m.json")
    new, labels = gl.load(tmp_path / "m.json").sample(200, rng=0)
    np.testing.assert_array_equal(new["x"].is_null(), labels)
