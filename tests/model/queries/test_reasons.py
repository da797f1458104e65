"""Shares that point one way, prefixes against masked rows, and rows far from the training range."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import genlearn as gl
from genlearn.mixture.prefixes import Prefixes
from genlearn.model.queries import explanations
from tests.support import gaussian_classes, mixed_table

X, y = mixed_table(holes=0.15)


@pytest.mark.parametrize("kind", ["NaiveBayes", "GaussianDiscriminant"])
@pytest.mark.parametrize("k", [2, 3])
def test_shares_toward_a_class_are_shapley_values_of_its_odds_against_the_rest(kind, k):
    rows, labels = gaussian_classes(d=3, k=k)
    model = getattr(gl, kind)(priors=[0.2, 0.8] if k == 2 else [0.2, 0.7, 0.1]).fit(rows, labels)

    def odds(known):
        return logit(model.predict_proba(np.where(known, rows[:9], np.nan))[:, 0])

    orders = np.array(list(itertools.permutations(range(3))))
    gains = [[odds(ranks <= rank) - odds(ranks < rank) for rank in ranks] for ranks in orders]
    expected = np.c_[np.mean(gains, axis=0).T, np.full(9, logit(0.2))]
    assert_allclose(model.explain(rows[:9], toward=0), expected, atol=1e-9)


def test_sampled_shares_toward_a_class_add_up(monkeypatch):
    monkeypatch.setattr(explanations, "MOST_EXACT", 4)
    model = gl.GaussianDiscriminant().fit(X, y)
    rows = X[:20].mask(np.arange(20)[:, None].repeat(5, 1) == 3)
    table = model.explain(rows, toward="birch", classes=True)
    assert_allclose(table[[*X, "prior"]].sum(axis=1), logit(model.predict_proba(rows)[:, 1]))
    assert set(table.chosen) == {"birch"} and table.runner_up.isna().all()
    assert not model.explain(rows[3:4])[list(X)].any(axis=None)
    with pytest.raises(ValueError, match="Did you mean 'birch'"):
        model.explain(rows, toward="brich")


def test_a_code_gets_its_own_share_in_a_wide_table():
    rng = np.random.default_rng(0)
    table, coded = pd.DataFrame(rng.normal(size=(400, 11))).add_prefix("x"), rng.random(400) < 0.2
    table["pay"] = np.where(coded, -999, rng.integers(20, 90, 400))
    model = gl.AutoClassifier(trees=False, random_state=0)
    with pytest.warns(UserWarning, match="-999 for a code"):
        model.fit(table, rng.random(400) < np.where(coded, 0.95, 0.1))
    rows = table[coded][:3]
    shares = model.explain(rows, toward=True)
    assert_allclose(shares.sum(axis=1), logit(model.predict_proba(rows)[:, 1]))
    assert set(shares.idxmax(axis=1)) == {"pay"}
    assert set(model.reasons(rows, n=1).reason_1) == {"pay is -999"}


@pytest.mark.parametrize(
    "model",
    [
        gl.NaiveBayes(families={"visits": "poisson"}),
        gl.GaussianDiscriminant(missing="evidence"),
        gl.MixtureDiscriminant(n_components=9, n_init=1, tol=1e3, random_state=0),
        gl.MixtureDiscriminant(n_components=3, covariance="diagonal", n_init=1, tol=1e3),
        gl.AutoClassifier(random_state=0),
    ],
)
def test_one_pass_along_an_order_scores_each_prefix_as_a_row(model):
    table, rng = X.assign(constant=1.0), np.random.default_rng(0)
    scorer = model.fit(table, y)._fitted.scorer
    cells = model._rows(table[:25]).encoder.cells(slice(25))
    prefixes = Prefixes.of(cells, np.array([rng.permutation(6) for _ in range(3)]))
    found, expected = scorer.prefix_scores(prefixes), prefixes.scored(scorer.class_scores)
    assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


def test_one_pass_along_an_order_takes_dates_codes_and_constraints():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 2)), columns=["debt", "age"])
    table["pay"] = np.where(rng.random(400) < 0.2, -999, rng.integers(20, 90, 400))
    table["day"] = np.datetime64("2020-01-01") + rng.integers(900, size=400)
    risk = table.debt + table.age + 2 * (table.pay < 0) + 2 * (table.day.dt.day_of_week > 4)
    model = gl.AutoClassifier(monotone={"debt": 1}, random_state=0)
    with pytest.warns(UserWarning, match="-999 for a code"):
        scorer = model.fit(table, risk + rng.logistic(size=400) > 1)._fitted.scorer
    cells = model._rows(table[:25].mask(rng.random((25, 4)) < 0.2)).encoder.cells(slice(25))
    prefixes = Prefixes.of(cells, np.array([rng.permutation(4) for _ in range(3)]))
    found, expected = scorer.prefix_scores(prefixes), prefixes.scored(scorer.class_scores)
    assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


@pytest.mark.parametrize(
    "method", ["predict", "predict_log_proba", "decide", "explain", "value_of_information"]
)
def test_a_far_row_gives_one_warning_that_names_its_column(method):
    model, rows = gl.GaussianDiscriminant().fit(X, y), X.copy()
    getattr(model, method)(mixed_table(seed=0, n=900)[0])
    rows.loc[[5, 299], "width"] = [400, 900]
    with pytest.warns(UserWarning, match="column 'width' reaches 900, against 0") as notes:
        getattr(model, method)(rows)
    assert len(notes) == 1 and "length" not in str(notes[0].message)
    model.anomaly_scores(rows)


def test_time_that_moves_on_is_noticed_in_one_date_or_a_crowd_of_numbers():
    days = pd.date_range("2020-01-01", periods=1000)
    labels, next_year = np.arange(1000) % 2, days[-1:] + pd.Timedelta(days=365)
    with pytest.warns(UserWarning, match="'seen' reaches 2023-09-26.*against 2020-01-01"):
        gl.NaiveBayes().fit(pd.DataFrame({"seen": days}), labels).predict(
            pd.DataFrame({"seen": next_year})
        )
    model = gl.NaiveBayes().fit({"day": np.arange(1000.0)}, labels)
    model.predict({"day": [1300.0]})
    with pytest.warns(UserWarning, match="'day' reaches 1364"):
        model.predict({"day": np.arange(1000.0, 1365)})


def test_extremes_that_a_protected_range_leaves_out_give_no_warning(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"mass": rng.normal(80, 12, 120).round(1)})
    rows.loc[:3, "mass"] = [1358.5, 2210.5, 3170.5, 4090.5]
    gl.save(gl.AutoClassifier(random_state=0).fit(rows, np.arange(120) % 2), tmp_path / "m.json")
    model = gl.load(tmp_path / "m.json")
    model.predict(rows)
    for far in rows * 100, rows[:1], pd.concat([rows, rows[:1]]), rows.replace(1358.5, 1e7):
        with pytest.warns(UserWarning, match=r"'mass' reaches .* to \d{2,3}\b"):
            model.predict(far)


def test_counts_that_share_a_total_are_explained_along_orders(monkeypatch):
    shares = {"a": [0.5, 0.3, 0.2], "b": [0.2, 0.2, 0.6]}
    rule = gl.bayes_rule({g: gl.Multinomial(trials=9, probabilities=p) for g, p in shares.items()})
    monkeypatch.setattr(explanations, "MOST_EXACT", 2)
    rows = [[4, 3, 2], [1, np.nan, 6]]
    assert_allclose(
        rule.explain(rows, toward="a").sum(axis=1), logit(rule.predict_proba(rows)[:, 0])
    )
