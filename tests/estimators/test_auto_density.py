import re
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genlearn as gl
from tests.rules.tables import ORDER_LINKS, assert_keeps_order_links, orders
from tests.support import HERE, data_path


def case(name):
    return gl.read_table(HERE / "cases" / f"{name}.csv")


def density(table, **options):
    return gl.AutoDensity(random_state=0, n_threads=1, **options).fit(table)


def new_rows(model, n=4000, **options):
    drawn = model.sample(n, rng=0, **options)
    return drawn[0] if isinstance(drawn, tuple) else drawn


def classifier(table):
    return gl.AutoClassifier(trees=False, random_state=0).fit(table, table.columns[-1])


@pytest.fixture(scope="module", params=["chain", "mixture", "classifier"])
def model(request):
    if request.param == "classifier":
        return classifier(orders().assign(y=np.arange(300) % 3))
    return density(orders(), trees=request.param == "chain")


def test_draws_and_fills_keep_the_links(model):
    assert set(model.links_) == ORDER_LINKS
    new = new_rows(model)
    assert_keeps_order_links(new)
    assert new.dtypes.equals(orders().dtypes)
    assert abs((new.insured == "no").mean() - (orders().insured == "no").mean()) < 0.04
    holed = orders(seed=1).mask(np.random.default_rng(0).random((300, 9)) < 0.2)
    for filled in (model.impute(holed), *model.impute(holed, draws=1, rng=0)):
        assert_keeps_order_links(filled)


@pytest.mark.parametrize(
    ("given", "met"),
    [
        ({"total": 200.0}, lambda t: t.total == 200),
        ({"total": (520, None)}, lambda t: t.total >= 520),
        ({"county": "c1", "parts": (None, 150)}, lambda t: (t.county == "c1") & (t.parts <= 150)),
        ({"closed": "2023-03-01"}, lambda t: t.closed == "2023-03-01"),
        ({"excess": (5500, None)}, lambda t: t.excess >= 5500),
    ],
)
def test_conditions_on_linked_columns(model, given, met):
    new = new_rows(model, 300, given=given)
    assert len(new) == 300 and met(new).all() and new.labour.nunique() > 200
    assert_keeps_order_links(new)
    assert ((new.closed - new.opened).dt.days <= 20).mean() > 0.97


def test_conditions_against_a_link_are_refused(model):
    with pytest.raises(ValueError, match="keep the links could be drawn: 'town -> county'"):
        model.sample(5, given={"town": "t0", "county": "c3"})


def test_bounds_hold_for_a_derived_column_and_allow_empty_cells(model):
    new = new_rows(model, 500, bounds={"total": (100, 250), "excess": (4800, None)})
    assert new.total.between(100, 250).all() and new.excess.min() >= 4800
    assert new.excess.isna().any()
    assert_keeps_order_links(new)


def test_a_saved_model_draws_the_same_rows(model, tmp_path):
    gl.save(model, tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    assert loaded.links_ == model.links_
    assert set(loaded.summary()["note"]) >= ORDER_LINKS
    for name in ("total", "town"):
        assert new_rows(loaded, 50)[name].to_list() == new_rows(model, 50)[name].tolist()


@pytest.mark.parametrize("trees", [True, False])
def test_patterns_of_empty_cells(trees):
    rng = np.random.default_rng(0)
    age = rng.normal(50, 12, 500).round()
    table = pd.DataFrame({"age": age, "scan": rng.normal(size=500), "dose": rng.random(500)})
    table.loc[rng.random(500) < np.where(age < 50, 0.7, 0.1), "scan"] = np.nan
    fitted = density(table, trees=trees)
    shares = [t.scan.isna().groupby(t.age < 50).mean() for t in (table, new_rows(fitted))]
    np.testing.assert_allclose(*shares, atol=0.12)
    assert not new_rows(fitted, 500, empty=False).isna().any(axis=None)


def test_empty_false_fills_what_a_link_empties():
    assert_keeps_order_links(new_rows(density(orders(100)), 500, empty=False), empty=False)


@pytest.mark.parametrize("fit", [density, classifier])
def test_stays_are_short_and_towns_lie_in_their_counties(fit):
    table = case("date_order")
    new = new_rows(fit(table))
    days = (new["discharged"] - new["admitted"]).dt.total_days()
    assert days.min() >= 0 and (days > 24).mean() <= 0.02
    assert len(new.join(table, ["admitted", "discharged", "age"], "semi")) < 200
    table = case("nested_levels")
    assert new_rows(fit(table)).join(table, ["town", "county"], "anti").is_empty()


@pytest.mark.parametrize("trees", ["auto", False])
def test_spikes_and_caps(trees):
    claims = new_rows(density(case("zero_amounts"), trees=trees))["claim"]
    percent = new_rows(density(case("capped"), trees=trees))["percent"]
    assert (claims == 0).mean() == pytest.approx(0.63, abs=0.05)
    assert (percent == 100).mean() == pytest.approx(0.19, abs=0.05) and percent.max() == 100


def test_round_sums_stay_round():
    rng = np.random.default_rng(0)
    exact = rng.gamma(3, 900, 1500).round()
    amount = np.where(rng.random(1500) < 0.7, exact.round(-2), exact)
    new = new_rows(density({"amount": amount}, trees=True))["amount"]
    assert (new % 100 == 0).mean() == pytest.approx(0.7, abs=0.07)


@pytest.mark.parametrize("seed", range(3))
def test_empty_cells_do_not_leave_the_choice_of_the_chain_to_luck(seed, monkeypatch):
    # As in a long table, only one fold judges.
    monkeypatch.setattr("genlearn.model.synthesis.fitting._JUDGING_ROWS", 100)
    rng = np.random.default_rng(seed)
    a, b, *others = rng.normal(size=(8, 800))
    absent = rng.random(800) < 0.5
    table = {f"x{j}": np.where(absent, np.nan, x) for j, x in enumerate(others)}
    assert density(table | {"a": a, "b": b, "same": a * b > 0}).generator_ == "chain"


def test_an_interaction_takes_the_chain():
    a, b = np.random.default_rng(0).normal(size=(2, 1600))
    fitted = density({"a": a, "b": b, "same": a * b > 0})
    new = new_rows(fitted)
    assert fitted.generator_ == "chain"
    assert ((new["a"] * new["b"] > 0) == new["same"]).mean() > 0.93


def test_identifiers_are_fresh_and_text_is_left_out(tmp_path):
    rng, n = np.random.default_rng(0), 200
    table = pl.DataFrame(
        {
            "id": np.arange(1, n + 1),
            "mrn": [f"P{own}" for own in rng.choice(9000, n, replace=False) + 1000],
            "uuid": [str(uuid.UUID(bytes=rng.bytes(16), version=4)) for _ in range(n)],
            "notes": [f"seen on day {own} by the nurse" for own in range(n)],
            "weight": rng.normal(70, 9, n),
        }
    )
    table.write_csv(tmp_path / "table.csv")
    with pytest.warns(UserWarning, match="free text.*'notes'"):
        fitted = density(gl.scan_table(tmp_path / "table.csv"), trees=False)
    for size in (600, 20_000):
        new = fitted.sample(size, rng=0)
        assert new["notes"].null_count() == size and new["id"].dtype == pl.Int64
        for name in ("id", "mrn", "uuid"):
            assert new[name].n_unique() == size and not set(new[name]) & set(table[name])
    new = fitted.sample(600, rng=0)
    assert all(re.fullmatch(r"P[1-9]\d{3}", own) for own in new["mrn"])
    assert {uuid.UUID(own).version for own in new["uuid"]} == {4}
    gl.save(fitted, tmp_path / "model.json")
    assert table["uuid"][0] not in (tmp_path / "model.json").read_text()


def test_sources_and_threads_give_one_model():
    dd = pytest.importorskip("dask.dataframe")
    table = orders(80)[["parts", "labour", "total", "insured"]].assign(id=range(80))
    with pytest.warns(UserWarning, match="identifiers"):
        one = density(table)
        other = gl.AutoDensity(random_state=0, n_threads=2).fit(dd.from_pandas(table, 3))
    assert new_rows(one, 99).to_numpy().tolist() == new_rows(other, 99).to_numpy().tolist()


def test_weights_are_frequencies():
    table = {"kind": ["a", "b"] * 20, "size": np.arange(40.0)}
    fitted = gl.AutoDensity(random_state=0).fit(table, sample_weight=[9, 1] * 20)
    assert (new_rows(fitted)["kind"] == "a").mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("n", [1, 2, 12, 40])
@pytest.mark.parametrize("trees", ["auto", True])
def test_awkward_tables(n, trees):
    table = pd.DataFrame(
        {"x": np.arange(n) * 1.5, "same": 7, "none": np.nan, "word": ["a", None] * (n // 2) or "a"}
    )
    new = new_rows(density(table, trees=trees, min_count=5 if n > 10 else 1), 50)
    assert (new.same == 7).all() and new.none.isna().all() and new.x.notna().all()


def test_loans():
    table = gl.read_table(data_path("linked/loans.csv"), kinds={"emp_title": "ignored"})[:4000]
    new = new_rows(density(table, trees=False), 10_000)
    for share in (pl.col("public_record_bankrupt") > 0, pl.col("term") == 60):
        assert new.select(share.mean()).item() == pytest.approx(
            table.select(share.mean()).item(), abs=0.02
        )
    paid = new["paid_principal"] + new["paid_interest"] + new["paid_late_fees"]
    assert (new["paid_total"] - paid).abs().max() < 0.006
    assert (new["sub_grade"].str.head(1) == new["grade"]).all()
    assert (new["annual_income_joint"].is_null() == (new["application_type"] != "joint")).all()


def test_transplants():
    table = gl.read_table(data_path("linked/transplants.csv"))
    new = new_rows(density(table))
    assert ((new["fu.date"] - new["accept.dt"]).dt.total_days() == new["futime"]).all()
    assert (new["accept.dt"] <= new["tx.date"]).all() and (new["tx.date"] <= new["fu.date"]).all()
    assert (new["tx.date"].is_null() == (new["transplant"] == 0)).all()
    assert new["fu.date"].max() == table["fu.date"].max()
