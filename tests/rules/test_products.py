from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from tests.rules.test_links import texts

CASE = Path(__file__).parents[1] / "cases" / "product.csv"
RNG, N = np.random.default_rng(0), 300
COUNT, PRICE = RNG.integers(0, 12, N), RNG.lognormal(2, 0.7, N).round(2)
OFF = RNG.choice([0, 5, 10, 25], N)
WEIGHT, HEIGHT = RNG.normal(75, 12, N), RNG.normal(170, 9, N)
VIEWS = RNG.integers(0, 60, N)
CLICKS = RNG.binomial(VIEWS, RNG.beta(2, 4, N))
FORMS = {
    "net = count * price * (1 - off / 100)": {
        "net": (COUNT * PRICE * (1 - OFF / 100)).round(2),
        "count": COUNT,
        "price": PRICE,
        "off": OFF,
    },
    "bmi = 10000 * kg / cm / cm": {
        "kg": WEIGHT.round(1),
        "bmi": (1e4 * WEIGHT.round(1) / HEIGHT.round() ** 2).round(1),
        "cm": HEIGHT.round(),
    },
    "percent = 100 * clicks / views": {
        "percent": (100 * CLICKS / np.maximum(VIEWS, 1)).round(1),
        "clicks": CLICKS,
        "views": VIEWS,
    },
    "each = price / kg": {"price": PRICE, "kg": WEIGHT.round(), "each": PRICE / WEIGHT.round()},
}


def miss(rows):
    return (rows["quantity"] * rows["unit_price"] - rows["line_total"]).abs().max()


def test_new_rows_and_fills_keep_a_product(tmp_path):
    table = gl.read_table(CASE)
    gl.save(gl.AutoDensity(random_state=0).fit(table), tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    assert "line_total = quantity * unit_price" in model.links_
    assert miss(new := model.sample(1000, rng=0)) < 0.0051
    assert new["line_total"].mean() == pytest.approx(table["line_total"].mean(), rel=0.1)
    assert miss(gl.impute(table, trees=False)) < 0.0051
    totals = table.drop_nulls()[:100].with_columns(
        quantity=pl.lit(None, int), unit_price=pl.lit(None, float)
    )
    (drawn,) = model.impute(totals, draws=1, rng=0)
    assert miss(drawn) < 0.0051
    assert_allclose(drawn["unit_price"], drawn["unit_price"].round(2))


@pytest.mark.parametrize("rule", FORMS)
def test_it_is_found_and_can_be_stated(rule):
    assert rule in (found := texts(FORMS[rule]))
    assert sorted(texts(FORMS[rule], [rule])) == sorted(found)


def test_a_ratio_of_nothing_keeps_its_usual_value():
    table = pl.DataFrame(FORMS["percent = 100 * clicks / views"])
    new = gl.AutoDensity(trees=False, random_state=0).fit(table).sample(1000, rng=0)
    assert (new["views"] == 0).any()
    assert_allclose(new["percent"], 100 * new["clicks"] / new["views"].clip(1), atol=0.0501)


def test_inputs_that_were_rounded_afterwards():
    table = {"kg": WEIGHT.round(1), "m": (HEIGHT / 100).round(2)}
    assert texts(table | {"bmi": (1e4 * WEIGHT / HEIGHT**2).round(1)})[0] == "bmi = kg / m / m"


def test_a_product_within_a_sum():
    gross, rebate = (COUNT + 1) * PRICE, (PRICE * RNG.random(N)).round(2)
    table = {"net": (gross - rebate).round(2), "rebate": rebate, "gross": gross.round(2)}
    table |= {"count": COUNT + 1, "price": PRICE}
    new = gl.AutoDensity(random_state=0).fit(pl.DataFrame(table)).sample(1000, rng=0)
    assert_allclose(new["gross"], new["count"] * new["price"])
    assert_allclose(new["net"], new["gross"] - new["rebate"])
    assert new["count"].mean() == pytest.approx(COUNT.mean() + 1, rel=0.1)


def test_a_product_with_noise_is_no_link():
    total = (PRICE * WEIGHT.round(1) * RNG.normal(1, 0.02, N)).round(2)
    found = texts({"price": PRICE, "kg": WEIGHT.round(1), "total": total})
    assert not [text for text in found if " = " in text]
