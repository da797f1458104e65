import numpy as np
import pytest

import genlearn as gl


@pytest.mark.parametrize(
    ("exceptions", "links", "kept"), [(4, "auto", True), (4, None, False), (150, "auto", False)]
)
def test_new_rows_keep_a_formula_with_a_few_exceptions(exceptions, links, kept):
    net, tax = np.random.default_rng(0).integers(100, 5000, (2, 500))
    total = net + tax
    total[:exceptions] += np.arange(exceptions) * 7 + 300
    model = gl.AutoDensity(links=links, trees=False, random_state=0)
    new = model.fit({"net": net, "tax": tax, "total": total}).sample(300, rng=0)
    assert (new["total"] == new["net"] + new["tax"]).all() == kept


def sales(n=1200):
    rng = np.random.default_rng(1)
    town = rng.integers(0, 12, n)
    listed = np.datetime64("2020-01-01") + rng.integers(0, 200, n)
    return {
        "town": np.array([f"town {chr(97 + each)}" for each in town]),
        "county": np.array(["north", "south", "east"])[town % 3],
        "listed": listed,
        "sold": listed + rng.integers(1, 90, n),
        "agent": rng.choice(["Abel", "Baker", "Cole", "Dunn"], n),
    }


def drawn(table):
    return gl.AutoDensity(trees=False, random_state=0).fit(table).sample(3000, rng=0)


def test_new_rows_keep_a_lookup_and_an_order_with_a_few_exceptions():
    table = sales()
    counties = dict(zip(table["town"], table["county"], strict=True))
    table["county"][:12] = np.where(table["county"][:12] == "north", "south", "north")
    table["sold"][12:20] = table["listed"][12:20] - 40
    table["town"][20:23] = "twon a", "tonw b", "own c"
    new = drawn(table)
    assert (np.asarray(new["listed"]) <= np.asarray(new["sold"])).all()
    pairs = set(zip(new["town"], new["county"], strict=True))
    assert {pair for pair in pairs if pair[0] in counties} == set(counties.items())


def test_exceptions_that_have_a_cause_are_drawn_too():
    table = sales()
    table["agent"][:18] = "auction"
    table["sold"][:18] = table["listed"][:18] - 40
    new = drawn(table)
    assert (np.asarray(new["listed"]) > np.asarray(new["sold"])).mean() > 0.005


def test_new_rows_keep_a_date_s_part_and_a_number_s_lookup_with_a_few_exceptions():
    rng, listed = np.random.default_rng(2), sales()["listed"]
    month, term = listed.astype("M8[M]").astype(int) % 12 + 1, rng.integers(1, 30, 1200)
    rate = 2.5 + term * 7 % 5
    month[:10], rate[10:20] = month[:10] % 6 + 1, rate[10:20] + 1
    new = drawn({"listed": listed, "month": month, "term": term, "rate": rate})
    assert (new["listed"].dt.month() == new["month"]).all()
    assert (2.5 + new["term"] * 7 % 5 == new["rate"]).all()
