"""Answers of automatic models, against their own draws and the rule that made the table."""

import datetime

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import genlearn as gl
from genlearn.estimators.base import model_of
from genlearn.evaluation.reports.dependence import dependence_section


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 1200
    plan, tenure = rng.choice(["month", "year"], n), rng.integers(0, 60, n)
    left = rng.random(n) < np.where(plan == "month", 0.5, 0.1)
    columns = {
        "plan": plan,
        "tenure": tenure,
        "spent": np.round(20 * tenure + rng.normal(300, 60, n), 2),
        "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 365, n), "D"),
        "left": np.where(left, "yes", "no"),
        "reason": np.where(left, rng.choice(["price", "moved"], n), None),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def density(table):
    return gl.AutoDensity(trees=True, random_state=0, n_threads=1).fit(table)


@pytest.mark.parametrize(
    "given",
    [{"plan": "month"}, {"plan": "year", "tenure": (None, 1)}, {"spent": 812.345, "plan": "month"}],
)
def test_answers_agree_with_draws(density, given):
    new = density.sample(n := 6000, given=given, rng=5)
    found = density.probability({"left": "yes"}, given)
    assert 0 < found.stderr < 0.012
    assert abs(found - (new["left"] == "yes").mean()) < 4 * np.hypot(found.stderr, 0.5 / n**0.5)
    mean = density.distribution("tenure", given).mean
    assert abs(mean - new["tenure"].mean()) < 4 * np.hypot(mean.stderr, new["tenure"].sem())


def test_answers_follow_the_table(density):
    assert density.probability({"left": "yes"}, {"plan": "year"}) == approx(0.1, abs=0.04)
    assert density.distribution("spent", {"tenure": (28, 32)}).mean == approx(900, abs=30)
    median = density.distribution("joined").quantile(0.5)
    assert abs(median - datetime.datetime(2021, 7, 2)) < datetime.timedelta(20)
    assert density.probability({"joined": (None, "2021-03-31")}) == approx(90 / 365, abs=0.04)


def test_missing_cells(density, table):
    assert density.probability({"left": "no"}, {"reason": None}) == 1
    empty, reasons = density.probability({"reason": None}), density.distribution("reason")
    assert empty == reasons.missing == approx(table["reason"].isna().mean(), abs=0.02)
    assert reasons.prob("price") == approx(0.5, abs=0.06)
    with pytest.raises(ValueError, match="is empty in all"):
        density.distribution("reason", {"left": "no"})
    with pytest.raises(ValueError, match="too few"):
        density.probability({"plan": "year"}, {"reason": None, "left": "yes"})


def test_an_event_that_no_draw_shows_still_has_an_error(density):
    found = density.probability({"spent": (1e6, None)})
    assert found == 0 < found.stderr < 1e-4


def test_dependence(density):
    table = density.dependence()
    pairs = list(zip(table["column"], table["other"], strict=True))
    assert set(pairs[:2]) == {("tenure", "spent"), ("left", "reason")}
    assert table["strength"][pairs.index(("plan", "joined"))] < 0.1
    assert len(density.dependence(["plan", "left"])) == 1
    listed = dependence_section(model_of(density)).parts[-1]
    assert listed.rows[0][:2] == ["tenure", "spent"]


def test_a_classifier_answers_of_its_target_and_given_it(table):
    X = table.drop(columns="reason")[:400]
    model = gl.AutoClassifier(trees=False, random_state=0, n_threads=1).fit(X, "left")
    share = (X["plan"][X["left"] == "yes"] == "month").mean()
    assert model.probability({"plan": "month"}, {"left": "yes"}) == approx(share, abs=0.06)
    assert model.distribution("left").prob("yes") == approx(model.priors_[1], abs=0.01)
    joint = np.exp([model.score_samples(X[:5], [label] * 5) for label in model.classes_])
    assert joint.sum(axis=0) == approx(np.exp(model.score_samples(X[:5])))
    assert joint / joint.sum(axis=0) == approx(model.predict_proba(X[:5]).T)


def test_values_in_single_precision():
    table = pd.DataFrame({"dose": np.float32([0.1, 0.2, 0.3, 0.3] * 30), "n": np.arange(120) % 7})
    density = gl.AutoDensity(trees=False, random_state=0).fit(table)
    assert density.probability({"dose": table["dose"][0]}) == approx(0.25, abs=0.03)
    assert density.distribution("dose").prob(table["dose"][2]) == approx(0.5, abs=0.03)
