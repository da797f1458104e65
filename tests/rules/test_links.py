import contextlib

import numpy as np
import pandas as pd
import pytest

import genlearn as gl
from genlearn.core.limits import BUDGETS
from genlearn.io.sources.base import Surveyor, joined
from genlearn.io.sources.opening import open_source
from genlearn.rules import finding
from genlearn.rules.lookup import Lookup
from genlearn.table.schema import Reading
from genlearn.table.survey import limits_of
from tests.rules.tables import ORDER_LINKS, orders


def opened(table, option="auto"):
    with contextlib.closing(open_source(table, None, None, Reading(), 1)) as source:
        survey = source.reduce(Surveyor(source.schema))
        cells = joined(list(source.blocks)).cells
        return finding.links_of(source, survey, option), cells, limits_of(source.schema, survey)


def texts(table, option="auto"):
    return opened(table, option)[0].texts


def test_finds_each_kind_and_reads_its_own_texts():
    assert set(texts(orders())) == ORDER_LINKS
    assert sorted(texts(orders(), sorted(ORDER_LINKS))) == sorted(ORDER_LINKS)
    assert texts(orders(), None) == []


def test_formulas_are_written_plainly():
    rng = np.random.default_rng(0)
    minutes, celsius = rng.gamma(9, 20, 200).round(1), rng.normal(-200, 9, 200).round(1)
    table = {
        "day minutes": minutes,
        "charge": (0.17 * minutes).round(2),
        "celsius": celsius,
        "fahrenheit": (1.8 * celsius + 32).round(2),
    }
    found = texts(table)
    assert "charge = 0.17 * `day minutes`" in found
    assert "fahrenheit = 1.8 * celsius + 32" in found
    assert sorted(texts(table, found)) == sorted(found)


def test_times_count_in_days():
    table = orders().assign(days=lambda t: (t.closed - t.opened).dt.days)
    assert "closed = opened + days" in texts(table)
    assert "days = closed - opened" in texts(table, ["days = closed - opened"])


def test_random_holes_hide_no_link():
    table = orders(600).drop(columns=["insured", "excess"])
    holed = table.mask(np.random.default_rng(1).random(table.shape) < 0.2)
    assert set(texts(holed)) == {own for own in ORDER_LINKS if "empty" not in own}


def independent(n, seed):
    rng = np.random.default_rng(seed)
    draws = {
        "normal": lambda: rng.normal(size=n),
        "rounded": lambda: rng.normal(rng.integers(9), 2, n).round(1),
        "count": lambda: rng.poisson(rng.choice([0.05, 1, 8]), n),
        "flag": lambda: rng.random(n) < rng.choice([0.03, 0.5]),
        "level": lambda: pd.Categorical(rng.integers(rng.choice([2, 5, 14]), size=n)),
        "gappy": lambda: np.where(rng.random(n) < rng.choice([0.1, 0.9]), np.nan, rng.random(n)),
    }
    return pd.DataFrame({f"{name}{k}": draw() for name, draw in draws.items() for k in range(3)})


@pytest.mark.parametrize(("n", "seeds"), [(30, 30), (300, 5), (30_000, 1)])
def test_independent_columns_have_no_link(n, seeds):
    assert [texts(independent(n, seed)) for seed in range(seeds)] == [[]] * seeds


def test_repeated_rows_are_no_more_evidence():
    assert texts(pd.concat([independent(30, 0)] * 20)) == []


def test_a_link_must_hold_beyond_the_rows_searched(monkeypatch):
    monkeypatch.setattr(BUDGETS, "link_search_rows", 200)
    table = orders(4000)
    table.loc[3001, "total"] += 1
    table.loc[3002, ["town", "county"]] = "t99", "c2"
    links, cells, limits = opened(table)
    assert set(links.texts) == ORDER_LINKS - {"total = parts + labour"} | (
        set(links.texts) & {"parts <= total", "labour <= total"}
    )
    row = cells[[3002]].copy()
    row[0, 4] = np.nan
    assert links.deduce(row, limits)[0, 4] == cells[3002, 4]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("closed <= opened", r"broken: in row 0 \(counting from 0\) and 299 more; there opened is"),
        ("county -> town", "there town is 't.*' and county is 'c.*', but elsewhere 't"),
        ("totl = parts + labour", "names no column of the table: 'totl'. Did you mean 'total'"),
        ("total = parts * labour", "is broken: in row 0"),
        ("total = parts * labour + 1", "not linear"),
        ("total = parts / 0", "divides by zero"),
        ("total = parts +", r"has 'parts \+', which is no column of the table, and no formula"),
        ("total ! parts", "has none of the signs"),
        ("town <= county", "holds categories"),
        ("1 <= 2", "must compare columns"),
        ("excess is empty when insured is nope", "needs a row where 'insured' is 'nope'"),
        ("__import__('os').getcwd() = 1", "no formula"),
        ("(" * 99 + "total = 1", "nested too deeply"),
    ],
)
def test_a_wrong_rule_says_where(rule, message):
    with pytest.raises(ValueError, match=message):
        texts(orders(), [rule])


def test_a_sum_that_one_row_misses_by_a_unit_is_broken():
    a, b = np.random.default_rng(0).integers(100, size=(2, 80))
    with pytest.raises(ValueError, match=r"in row 7 \("):
        texts({"a": a, "b": b, "c": a + b + (np.arange(80) == 7)}, ["c = a + b"])


def test_stated_rules_take_several_forms():
    rules = ["0 < parts < Total", "closed >= 2022-01-01", "excess is empty unless insured is yes"]
    assert {"0 < parts", "parts < Total", *rules[1:]} <= set(texts(orders(), rules))


@pytest.mark.parametrize("rng", [None, np.random.default_rng(0)])
def test_mending_keeps_links_and_observed_cells(rng):
    links, cells, limits = opened(orders())
    chance = np.random.default_rng(1)
    holed = np.where(chance.random(cells.shape) < 0.35, np.nan, cells)
    blind = np.column_stack([chance.choice(x[~np.isnan(x)], len(x)) for x in cells.T])
    mended, seen = links.mend(holed, blind, limits, rng=rng), ~np.isnan(holed)
    assert not links.blamed(holed).any() and not links.broken(mended).any()
    np.testing.assert_array_equal(mended[seen], holed[seen])
    one_gap = (~seen[:, :3]).sum(axis=1) == 1
    np.testing.assert_array_equal(mended[one_gap, :3], cells[one_gap, :3])
    assert (mended[:, :3] > 0).all()


@pytest.mark.parametrize("seed", [None, 0])
def test_fills_keep_an_order_between_the_parts_of_a_total(seed):
    rng = np.random.default_rng(1)
    low, high = np.sort(rng.integers(0, 500, (2, 400)), axis=0)
    links, cells, limits = opened(pd.DataFrame({"low": low, "high": high, "total": low + high}))
    assert sorted(links.texts) == ["low <= high", "total = low + high"]
    holed = np.where(rng.random(cells.shape) < 0.5, np.nan, cells)
    guesses = rng.uniform(0, 500, cells.shape)
    draws = None if seed is None else np.random.default_rng(seed)
    low, high, total = links.mend(holed, guesses, limits, rng=draws).T
    assert (low <= high).all()
    assert (total == low + high).all()


def test_a_lookup_cannot_lead_beyond_a_single_level():
    lookup = Lookup("a -> b", (0, 1), np.arange(2.0), np.arange(2.0), np.ones(2))
    lookup.check(np.array([2, 2, 1]))
    with pytest.raises(ValueError, match="level that its column lacks"):
        lookup.check(np.array([2, 1, 1]))


def entangled(n=300):
    """Two tables whose identities give some empty cells only when they are solved together."""
    a, b, c = np.random.default_rng(0).integers(100, 900, (3, n))
    return {
        "sum and gap": pd.DataFrame({"a": a, "b": b, "total": a + b + 900, "gap": a - b}),
        "ring": pd.DataFrame({"a": a, "b": b, "c": c, "ab": a + b, "bc": b + c, "ac": a + c}),
    }


@pytest.mark.parametrize("name", entangled())
@pytest.mark.parametrize("seed", [None, 0])
def test_fills_solve_identities_together(name, seed):
    table, rng = entangled()[name], np.random.default_rng(1)
    links, cells, limits = opened(table)
    holed = np.where(rng.random(cells.shape) < 0.5, np.nan, cells)
    holed[:50], free = cells[:50], len(table.columns) // 2
    holed[:50, :free] = np.nan
    draws = None if seed is None else np.random.default_rng(seed)
    mended = links.mend(holed, rng.permutation(cells), limits, rng=draws)
    np.testing.assert_array_equal(mended[:50], cells[:50])
    assert len(links.texts) >= free and not links.broken(mended).any()


@pytest.mark.parametrize("trees", [True, False])
def test_draws_solve_given_identities_together(trees):
    model = gl.AutoDensity(trees=trees, random_state=0).fit(entangled()["sum and gap"])
    new = model.sample(20, given={"total": 1900, "gap": 200}, rng=0)
    assert set(new.a) == {600} and set(new.b) == {400}


def invoices(n=400):
    rng = np.random.default_rng(0)
    net, post = rng.gamma(2, 40, n).round(2), rng.choice([0, 4.99, 9.99], n)
    tax = (0.2 * net).round(2)
    return pd.DataFrame(
        {"net": net, "tax": tax, "post": post, "total": (net + tax + post).round(2)}
    )


def assert_adds_up(rows):
    np.testing.assert_allclose(rows.total, rows.net + rows.tax + rows.post, atol=1e-9, rtol=0)
    np.testing.assert_allclose(rows.tax, 0.2 * rows.net, atol=0.00501, rtol=0)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["net", "total"])
def test_a_rounded_share_hides_no_exact_total(order):
    table = invoices().iloc[:, order]
    model = gl.AutoDensity(trees=True, random_state=0).fit(table)
    assert "tax = 0.2 * net" in model.links_
    assert any(own.startswith("total = ") and "*" not in own for own in model.links_)
    assert_adds_up(new := model.sample(500, rng=0))
    assert (np.rint(100 * new.net) % 5 > 0).mean() > 0.7
    assert_adds_up(model.impute(table.mask(np.random.default_rng(1).random(table.shape) < 0.4)))


def test_a_rare_total_is_made_up_by_the_part_of_most_values():
    new = (
        gl.AutoDensity(random_state=0)
        .fit(invoices())
        .sample(50, given={"total": (450, None)}, rng=0)
    )
    assert_adds_up(new)
    assert (new.total >= 450).all() and set(new.post) <= {0, 4.99, 9.99}


@pytest.mark.parametrize(
    ("zone", "trees"),
    [
        (None, True),
        (None, False),
        ("Asia/Kolkata", False),
        ("Europe/Berlin", True),
        ("America/Santiago", False),
    ],
)
def test_a_times_date_leaves_it_its_hours(zone, trees):
    seconds = np.random.default_rng(0).integers(0, 700 * 86400, 400)
    stamp = pd.Series(pd.to_datetime(1.7e9 + seconds, unit="s", utc=True)).dt.tz_convert(zone)
    table = pd.DataFrame({"day": stamp.dt.tz_localize(None).dt.normalize(), "stamp": stamp})
    model = gl.AutoDensity(trees=trees, random_state=0).fit(table)
    new = model.sample(3000, rng=0)
    assert model.links_ == ["day = stamp"] and new.stamp.dt.hour.nunique() == 24
    assert (new.stamp.dt.tz_localize(None).dt.normalize() == new.day).all()


def test_each_link_of_times_goes_by_the_clock_that_it_holds_by(tmp_path):
    rng = np.random.default_rng(0)
    start = pd.to_datetime(1.7e9 + rng.integers(0, 700 * 86400, 400), unit="s", utc=True)
    start = pd.Series(start).dt.tz_convert("Europe/Berlin")

    def completed(start, took):
        dates = {
            "day": start.dt.normalize(),
            "utc_day": (start + took).dt.tz_convert(None).dt.normalize(),
        }
        return pd.DataFrame({"start": start, "took": took, "end": start + took} | dates)

    table = completed(start, pd.to_timedelta(rng.integers(0, 200 * 86400, 400), unit="s"))
    gl.save(gl.AutoDensity(trees=False, random_state=0).fit(table), tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    new = model.sample(3000, rng=0).to_pandas()
    assert (new == completed(new.start, new.took)).all().all()
    assert (model.impute(table.assign(day=table.day.where(table.index < 5))).day == table.day).all()


def test_a_times_date_stands_in_exact_formulas():
    rng = np.random.default_rng(0)
    sent = pd.Series(pd.to_datetime(1.7e9 + rng.integers(0, 700 * 86400, 400), unit="s"))
    table = pd.DataFrame(
        {"sent": sent, "day": sent.dt.normalize(), "terms": rng.integers(5, 60, 400)}
    )
    table["due"] = table.day + pd.to_timedelta(table.terms, unit="D")
    new = gl.AutoDensity(trees=False, random_state=0).fit(table).sample(500, rng=0)
    assert (new.due == new.sent.dt.normalize() + pd.to_timedelta(new.terms, unit="D")).all()


def test_an_age_in_whole_years_is_cut_off():
    rng = np.random.default_rng(0)
    days = rng.integers(7000, 30_000, 400)
    table = pd.DataFrame({"age": days // 365, "days": days})
    model = gl.AutoDensity(links=["age = days / 365"], random_state=0).fit(table)
    new = model.sample(500, rng=0)
    assert (new.age == new.days // 365).all() and (new.days % 365).nunique() > 200


def test_dummy_columns_add_up_to_one():
    rng = np.random.default_rng(0)
    group = rng.choice(4, 300, p=[0.5, 0.3, 0.15, 0.05])
    table = pd.get_dummies(group, dtype=int).add_prefix("d").assign(x=rng.normal(group))
    model = gl.AutoDensity(random_state=0).fit(table)
    filled = model.impute(table.mask(rng.random(table.shape) < 0.4))
    for rows in model.sample(1000, rng=0), filled:
        dummies = rows.drop(columns="x")
        assert dummies.isin([0, 1]).all(axis=None) and (dummies.sum(axis=1) == 1).all()


def test_a_sum_has_the_constant_of_most_rows():
    asleep = np.random.default_rng(0).uniform(2, 20, 83).round(1)
    awake = (24 - asleep + 0.05 * (np.arange(83) < 2)).round(2)
    table = pd.DataFrame({"asleep": asleep, "awake": awake})
    new = gl.AutoDensity(random_state=0).fit(table).sample(200, rng=0)
    assert np.isclose(new.asleep + new.awake, 24).mean() > 0.95


def test_a_constant_is_not_taken_for_rounding():
    year, month = np.divmod(np.arange(190), 12)
    table = {"year": 2000 + year, "month": month + 1, "date": 2000 + year + month / 12}
    assert "date = year + month / 12 - 0.0833333333333333" in texts(table)
