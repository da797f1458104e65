"""Whole histories from `AutoDensity` and the commands, and their audit."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import genlearn as gl
from genlearn.cli import main
from genlearn.evaluation.audit.histories import GroupedRows
from genlearn.model.queries import histories
from tests.model.histories.tables import MONTHS, visits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def real():
    return visits(300)


@pytest.fixture(scope="module")
def density(real):
    return gl.AutoDensity(random_state=0).fit(real.sample(frac=1, random_state=0))


@pytest.fixture(scope="module")
def new(density):
    return density.sample(groups=600, rng=0)


def test_keys_are_fresh_and_constants_stay(real, new):
    assert list(new.columns) == list(real.columns)
    assert new["patient"].nunique() == 600
    assert new["patient"].str.fullmatch(r"P\d{5}").all()
    assert not new["patient"].isin(real["patient"]).any()
    assert (new.groupby("patient")[["sex", "born"]].nunique() == 1).all().all()
    lengths = (table.groupby("patient").size() for table in (real, new))
    assert ks_2samp(*lengths).statistic < 0.05


def test_times_are_unique_ordered_and_on_the_calendar(new):
    assert new["date"].isin(MONTHS).all()
    gaps = new.groupby("patient")["date"].diff().dropna().dt.days
    assert gaps.min() >= 28
    assert (gaps > 31).mean() == pytest.approx(1 / 3, abs=0.05)


def test_counters_count_and_links_hold(new):
    patients = new.groupby("patient")
    assert (new["visit"] == patients.cumcount() + 1).all()
    assert (new["balance"] == patients["paid"].cumsum()).all()
    assert (new["dose"].notna() == (new["state"] == "ill")).all()


def test_states_persist_and_nothing_follows_death(new):
    state = new["state"].astype(str)
    previous = state.groupby(new["patient"]).shift()
    assert set(state[previous.isna()]) == {"well"}
    assert set(previous[state == "dead"]) == {"ill"}
    assert not (previous == "dead").any()
    assert (state[previous == "well"] == "well").mean() == pytest.approx(0.85, abs=0.04)


def test_a_person_keeps_their_level(new):
    assert new.groupby("patient")["pressure"].var().mean() ** 0.5 == pytest.approx(4, rel=0.15)
    assert new["pressure"].std() == pytest.approx(np.sqrt(12**2 + 5**2 + 4**2), rel=0.15)


def test_given_names_constants(density):
    men = density.sample(groups=150, given={"sex": "m", "born": (1950, 1959)}, rng=0)
    assert set(men["sex"]) == {"m"} and men["born"].between(1950, 1959).all()
    assert men.groupby("patient")["pressure"].mean().mean() == pytest.approx(135, abs=4)
    with pytest.raises(ValueError, match=r"'state' changes within a history.*'sex'"):
        density.sample(groups=5, given={"state": "ill"})


def test_rows_are_counted_across_blocks(density, monkeypatch):
    monkeypatch.setattr(histories, "_CELLS", 2000)
    new = density.sample(500, rng=1, empty=False)
    assert len(new) == 500 and new.notna().all().all()
    assert (new["visit"] == new.groupby("patient").cumcount() + 1).all()
    assert len(density.sample(groups=0)) == 0
    with pytest.raises(ValueError, match="either a number of rows or a number of groups"):
        density.sample(5, groups=5)


def test_it_saves(real, tmp_path):
    density = gl.AutoDensity(trees=False, random_state=0).fit(real[:400])
    new = density.sample(groups=50, rng=0)
    gl.save(density, tmp_path / "model.json")
    for loaded in gl.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(density)):
        again = loaded.sample(groups=50, rng=0)
        assert again["pressure"].to_list() == new["pressure"].to_list()
        assert again["patient"].to_list() == new["patient"].to_list()


def test_groups_need_a_key(real):
    rows = gl.AutoDensity(group=None, trees=False).fit(real[["sex", "paid"]])
    with pytest.raises(ValueError, match="draws rows, and no histories"):
        rows.sample(groups=3)


def test_the_audit_tells_histories_from_rows_dealt_anew(real, new):
    fresh = visits(300, seed=1)
    dealt = fresh.assign(patient=np.random.default_rng(0).permutation(fresh["patient"]))
    passed, failed = (gl.audit(real, other).histories for other in (fresh, dealt))
    assert max(passed.steps, passed.groups) < 0.58 and not passed.warnings
    assert min(failed.steps, failed.groups) > 0.9
    assert "constant within real histories" in failed.warnings[0]
    # Against a small holdout, equally many real rows must also be equally many people.
    unrelated = visits(300, seed=2)
    assert gl.audit(real, unrelated, fresh[:400]).closer == pytest.approx(0.5, abs=0.06)
    result = gl.audit(real, new, fresh)
    assert max(result.detected, result.histories.steps, result.histories.groups) < 0.65
    assert json.loads(json.dumps(result.to_dict()))["histories"]["counts"]["other"] == 600
    assert [axes.get_title() for axes in result.plot(panel="lengths").axes] == [
        "Lengths of the histories"
    ]


def test_a_plotted_course_is_a_mean_of_five_histories():
    values = np.array([0, 0, 0, 0, 10, 0, 0, 0, 0, 10, 99.0])
    groups = np.array([0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 4])
    rows = GroupedRows.of(np.column_stack([np.arange(11.0), values]), np.zeros(2, int), groups, 0)
    (course,) = rows.bundles(rows.cells[:, 1])
    assert course[:2].tolist() == [2, 2] and np.isnan(course[2:]).all()


def test_synthesize_needs_no_option(real, tmp_path, capsys):
    real = real[:500]
    real.to_csv(tmp_path / "real.csv", index=False)
    out, report = tmp_path / "new.csv", tmp_path / "audit.html"
    assert not main(["synthesize", str(tmp_path / "real.csv"), f"-o{out}", f"--report={report}"])
    new = pd.read_csv(out)
    assert len(new) == len(real)
    assert (new["visit"] == new.groupby("patient").cumcount() + 1).all()
    assert "Histories by 'patient'" in capsys.readouterr().out
    page = report.read_text()
    assert "histories plot" in page and "lengths plot" in page
    assert not any(key in page for key in real["patient"].unique())


def test_opening_hours_and_codes_are_kept():
    rng, customer = np.random.default_rng(0), np.arange(150).repeat(6)
    days = pd.bdate_range("2021-01-04", periods=900)[rng.integers(900, size=900)]
    calls = pd.DataFrame(
        {
            "customer_id": customer,
            "called": days + pd.to_timedelta(rng.integers(9 * 3600, 17 * 3600, 900), unit="s"),
            "wait": np.where(rng.random(900) < 0.2, -999, rng.gamma(4, 10, 900).round()),
        }
    )
    density = gl.AutoDensity(group="customer_id", time="called", trees=False, random_state=0)
    new = density.fit(calls).sample(groups=200, rng=0)
    assert new["called"].dt.hour.between(9, 16).mean() > 0.98
    assert (new["called"].dt.day_of_week < 5).mean() > 0.97
    assert (new.groupby("customer_id")["called"].diff().dropna() > pd.Timedelta(0)).all()
    assert (new["wait"] == -999).mean() == pytest.approx(0.2, abs=0.04)
    assert new["wait"].notna().all()


def test_an_array_has_whole_keys(real):
    rows = np.column_stack([pd.factorize(real["patient"])[0], real["visit"], real["paid"]])
    density = gl.AutoDensity(group=0, time=1, trees=False).fit(rows[:300].astype(float))
    new = density.sample(groups=20, rng=0)
    assert len(set(new[:, 0]) - set(rows[:300, 0])) == 20 and not (new % 1).any()


def test_one_group_is_enough_and_single_rows_are_no_histories(real):
    alone = real[real["patient"] == real["patient"].mode()[0]]
    density = gl.AutoDensity(group="patient", time="date", trees=False, min_count=1)
    assert density.fit(alone).sample(groups=3, rng=0)["patient"].nunique() == 3
    with pytest.raises(ValueError, match="one row a group"):
        density.fit(real.drop_duplicates("patient")).sample(groups=3)
