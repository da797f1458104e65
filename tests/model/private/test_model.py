"""What a private model learns, draws and answers."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy

import genlearn as gl
from tests.model.private.tables import patients

pytestmark = pytest.mark.usefixtures("seeded_noise")
TABLE = patients(20_000)
_FITS = {}


@pytest.fixture
def private():
    if not _FITS:
        _FITS["model"] = gl.PrivateDensity(epsilon=2).fit(TABLE)
    return _FITS["model"]


def test_rows_have_the_types_margins_and_relations_of_the_table(private):
    new = private.sample(20_000, rng=0)
    assert new.dtypes.equals(TABLE.dtypes)
    for name in ("age", "weight", "seen"):
        real, drawn = (pd.to_numeric(table[name]).dropna() for table in (TABLE, new))
        assert scipy.stats.ks_2samp(real, drawn).statistic < 0.03
    assert new["weight"].isna().mean() == pytest.approx(0.2, abs=0.02)
    assert new.drop(columns="weight").notna().all(axis=None)
    assert new["weight"].equals(new["weight"].round(1)) and (new["seen"].dt.hour == 0).all()
    # It is 0.945 in the table, and the penalty and the bins both weaken it.
    assert 0.8 < new["age"].corr(new["weight"]) < 0.945
    ill = (new["state"] == "ill").groupby(new["smoker"]).mean()
    np.testing.assert_allclose(ill, [0.1, 0.6], atol=0.03)
    assert new.equals(private.sample(20_000, rng=0))


def test_questions_and_conditions(private):
    assert private.probability({"state": "ill"}, {"smoker": True}) == pytest.approx(0.6, abs=0.03)
    assert private.probability({"weight": None}) == pytest.approx(0.2, abs=0.02)
    assert private.distribution("weight", {"age": (58, 62)}).mean == pytest.approx(80, abs=1)
    assert set(private.dependence().iloc[0, :2]) == {"age", "weight"}
    new = private.sample(300, given={"weight": (60, 65), "state": "ill", "age": 25}, rng=0)
    assert new["weight"].between(60, 65).all() and (new["age"] == 25).all()
    ill = private.sample(1000, given={"state": "ill"}, rng=0)
    assert ill["smoker"].mean() == pytest.approx(0.18 / 0.25, abs=0.03)
    assert private.sample(200, empty=False, rng=0).notna().all(axis=None)


def test_balanced_draws_are_nearer_their_expected_counts_than_independent_ones(private):
    tables = [private.sample(2000, rng=seed) for seed in range(20)]
    counts = [((table["state"] == "ill") & table["smoker"]).sum() for table in tables]
    assert np.std(counts) < 0.3 * np.sqrt(2000 * 0.18 * 0.82)
    assert np.mean(counts) / 2000 == pytest.approx(0.18, abs=0.01)


def test_any_column_is_predicted_and_decided(private, tmp_path):
    rows = TABLE[:500]
    state, weight = private.conditional("state"), private.conditional("weight")
    truth = np.where(rows["smoker"], 0.6, 0.1)
    assert abs(state.predict_proba(rows)[:, 0] - truth).mean() < 0.04
    loss = {"ill": {"treat": 0, "wait": 2}, "well": {"treat": 1, "wait": 0}}
    assert np.mean((state.decide(rows, loss=loss) == "treat") == rows["smoker"]) > 0.98
    assert abs(weight.predict(rows) - (50 + rows["age"] / 2)).mean() < 1.2
    seen = rows.dropna()
    low, high = weight.predict_interval(seen, 0.9).T
    assert 0.86 < seen["weight"].between(low, high).mean() < 0.99
    for model in (state, weight):
        gl.save(model, tmp_path / "model.json")
        assert (gl.load(tmp_path / "model.json").predict(rows) == model.predict(rows)).all()


def test_rows_are_scored_and_filled(private):
    ages = pd.concat([TABLE[:1]] * 40).assign(age=range(30, 70), weight=np.nan, seen=pd.NaT)
    # Each of 60 ages, for someone who is well and does not smoke.
    scores = private.score_samples(ages.assign(smoker=False, state="well"))
    assert scores.mean() == pytest.approx(np.log(0.7 * 0.9 / 60), abs=0.05)
    assert abs(private.impute(ages)["weight"] - (50 + ages["age"] / 2)).mean() < 1.2


def test_it_is_saved_pickled_and_reported(private, tmp_path):
    gl.save(private, tmp_path / "model.json")
    loaded, rows = gl.load(tmp_path / "model.json"), private.sample(50, rng=1)
    assert loaded.sample(50, rng=1)["age"].to_list() == rows["age"].tolist()
    assert loaded.spent_["rho"].to_list() == private.spent_["rho"].tolist()
    assert pickle.loads(pickle.dumps(private)).sample(50, rng=1).equals(rows)
    gl.report(private, tmp_path / "report.html")
    assert "epsilon 2 and delta 1e-09" in (tmp_path / "report.html").read_text()


def test_values_outside_a_stated_domain_are_moved_into_it_in_silence():
    table = TABLE[:4000].assign(ward=np.resize(["a"] * 12 + ["b"] * 7 + ["c"], 4000))
    domain = {"age": (30, 50), "ward": ["a", "b", "d"], "seen": ("2021-06-01", "2021-12-31")}
    new = gl.PrivateDensity(epsilon=5, domain=domain).fit(table[list(domain)]).sample(4000, rng=0)
    assert new["age"].between(30, 50).all() and new["seen"].between(*domain["seen"]).all()
    assert (new["age"] == 50).mean() == pytest.approx(0.5, abs=0.04)
    assert new["ward"].isin(domain["ward"]).all()
    assert (new["ward"] == "a").mean() == pytest.approx(12 / 19, abs=0.03)


def test_a_target_draws_the_budget_to_its_tables():
    rng = np.random.default_rng(0)
    cells = (rng.random((3000, 1)) < 0.5) ^ (rng.random((3000, 9)) < 0.25)
    table = pd.DataFrame(cells, columns=list("abcdefghy"))
    spent = gl.PrivateDensity(target="y").fit(table).spent_
    # The columns are all alike, and a third of the triples hold each.
    assert spent["columns"][spent["step"] == "tables"].str.endswith("y").mean() > 0.5


def test_a_budget_too_small_leaves_columns_empty_and_says_so():
    with pytest.warns(UserWarning, match="too small to learn any values of 'age', 'state'.*domain"):
        model = gl.PrivateDensity(epsilon=0.1).fit(TABLE[["age", "smoker", "state"]][:50])
    assert model.sample(20, rng=0)[["age", "state"]].isna().all(axis=None)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_gives_its_own_types(tmp_path, suffix):
    rng, n = np.random.default_rng(0), 4000
    table = pl.DataFrame(
        {
            "year": rng.integers(1990, 2000, n),
            "debt": rng.exponential(1e-3, n) * (rng.random(n) < 0.5),
            "day": np.datetime64("1999-01-01") + rng.integers(0, 30, n),
            "zone": rng.choice(["007", "010"], n),
            "paid": rng.random(n) < 0.5,
            "same": pl.Series([-2.5, None] * (n // 2)),
        }
    )
    getattr(table, f"write_{suffix}")(path := tmp_path / f"rows.{suffix}")
    new = gl.PrivateDensity(epsilon=10).fit(gl.scan_table(path)).sample(n, rng=0)
    assert new.schema == table.schema and set(new["zone"]) == {"007", "010"}
    assert new["year"].is_between(1990, 1999).mean() > 0.98
    assert (new["same"] == -2.5).mean() > 0.98 and new["same"].has_nulls()
    assert (
        new["day"].is_between(datetime.date(1999, 1, 1), datetime.date(1999, 1, 30)).mean() > 0.98
    )
    assert (new["debt"] == 0).mean() == pytest.approx(0.5, abs=0.03) and new["debt"].min() == 0
    assert new["debt"].mean() == pytest.approx(5e-4, rel=0.15)


def test_a_notation_is_taken_from_the_options_and_never_from_the_rows(tmp_path):
    (path := tmp_path / "rows.csv").write_text("dose;day\n" + "1,5;03/02/2020\n" * 500)
    with pytest.raises(ValueError, match="'day' may have the day or the month first"):
        gl.PrivateDensity(epsilon=10).fit(path)
    scan = gl.scan_table(path, decimal=",", date_order="dmy")
    dose, day = gl.PrivateDensity(epsilon=50).fit(scan).sample(1, rng=0).row(0)
    assert (dose, day) == (1.5, datetime.date(2020, 2, 3))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epsilon": 0}, "epsilon must be a number from"),
        ({"delta": 0}, "delta must be a number from"),
        ({"max_rows": 0}, "max_rows must be a whole number"),
        ({"group": "patient"}, "no column 'patient'"),
        ({"target": "stat"}, "Did you mean 'state'"),
        ({"domain": ["age"]}, "domain must map columns"),
        ({"domain": {"age": (9, 1)}}, "Put its lower end first"),
        ({"domain": {"age": (0, None)}}, "'age' needs a list"),
        ({"domain": {"age": (0, np.inf)}}, "finite range"),
        ({"domain": {"seen": ["a"]}}, "needs a range"),
    ],
)
def test_a_bad_option_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        gl.PrivateDensity(**options).fit(TABLE[:10])
