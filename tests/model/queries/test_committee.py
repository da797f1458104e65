"""Validation by group and in time, its figures, and all of it on the command line."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, cross_val_predict

import genlearn as gl
from genlearn.evaluation.validation import cross_validate
from genlearn.model.queries.quality import Separation
from genlearn.model.queries.rows import Rows
from tests.cli.running import in_process
from tests.support import assess, gaussian_classes, mixed_table

X, trees = mixed_table(holes=0.2)
y = np.where(trees == "ash", "bad", "good")
rng = np.random.default_rng(0)
TABLE = X.assign(
    amount=rng.integers(100, 3000, 300),
    branch=rng.choice(list("pqrstuv"), 300),
    day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(300), "D"),
    status=y,
)
LOSS = {"bad": {"lend": "amount", "deny": 0}, "good": {"lend": 0, "deny": "0.3 * amount"}}
TRAIN = "train loans.csv -t status --model naive --loss loss.csv -o model.json"


def mean_cost(bad, table=TABLE):
    """Of deciding by these probabilities of "bad"."""
    lend, is_bad = bad < 0.3 * (1 - bad), table.status == "bad"
    return np.mean(table.amount * np.where(lend, is_bad, 0.3 * ~is_bad))


@pytest.fixture(scope="module")
def model():
    return gl.NaiveBayes(loss=LOSS).fit(X, TABLE.status)


@pytest.fixture
def genlearn(tmp_path, monkeypatch, capsys, model):
    monkeypatch.chdir(tmp_path)
    TABLE.astype({"amount": float}).to_csv("loans.csv", sep=";", decimal=",", index=False)
    Path("loss.csv").write_text("status,lend,deny\nbad,amount,0\ngood,0,0.3 * amount\n")
    gl.save(model, "model.json")
    return functools.partial(in_process, capsys)


@pytest.mark.parametrize("k", [2, 3])
def test_areas_are_those_of_scikit_learn_however_the_rows_are_batched(k):
    rows, labels = gaussian_classes(k=k, d=1)
    rows, weights = rows.round(1), rng.random(300)
    model = gl.NaiveBayes().fit(rows, labels)
    first, second = (
        assess(Rows(model._fitted, rows[at]), labels[at], weights[at])
        for at in (labels == 0, labels > 0)
    )
    quality, p, truth = first + second, model.predict_proba(rows), np.eye(k)[labels]
    areas = metrics.average_precision_score(truth, p, average=None, sample_weight=weights)
    rarer = np.bincount(labels, weights).argmin()
    assert quality.roc_auc == pytest.approx(metrics.roc_auc_score(truth, p, sample_weight=weights))
    assert quality.average_precision == pytest.approx(areas[rarer] if k == 2 else areas.mean())
    assert np.isnan(first.roc_auc)


def test_a_long_tally_stays_bounded_and_nearly_exact():
    hits = rng.random(20_000) < 0.2
    scores = rng.normal(size=20_000) + hits
    tally = Separation.of(scores, 1.0 * hits, 1.0 * ~hits, most=2000)
    assert len(tally.scores) <= 2000
    assert tally.roc_auc == pytest.approx(metrics.roc_auc_score(hits, scores), abs=2e-5)


@pytest.mark.parametrize("folds", [3, GroupKFold(3)])
def test_folds_by_group_are_scikit_learns_and_pay_each_rows_costs(model, folds):
    held_out = cross_val_predict(
        gl.NaiveBayes(), X, y, groups=TABLE.branch, cv=GroupKFold(3), method="predict_proba"
    )
    quality = cross_validate(model, TABLE, "status", folds=folds, groups="branch").quality
    assert quality.log_loss == pytest.approx(metrics.log_loss(y, held_out))
    assert quality.expected_cost == pytest.approx(mean_cost(held_out[:, 0]))
    assert quality.best_single_action == ("deny", pytest.approx(mean_cost(np.ones(300))))


def test_train_validates_forward_in_time_with_costs_that_are_no_input(genlearn):
    record = genlearn(f"{TRAIN} --time day --ignore amount,branch --folds 4 --json").json
    table = TABLE.sort_values("day")
    bad = [
        gl.NaiveBayes()
        .fit(table[list(X)].iloc[past], table.status.iloc[past])
        .predict_proba(table.iloc[later])[:, 0]
        for past, later in TimeSeriesSplit(4).split(table)
    ]
    found, bad, table = record["cross_validation"], np.concatenate(bad), table[60:]
    assert found["expected_cost"] == pytest.approx(mean_cost(bad, table))
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(table.status == "bad", bad))
    assert list(gl.load("model.json").feature_names_in_) == list(X)


def test_summaries_and_reports_name_the_folds_and_the_figures(genlearn, model):
    result = genlearn(f"{TRAIN} --group branch --report page.html")
    gl.report(model, "own.html", TABLE, "status", folds=GroupKFold(3), groups=TABLE.branch)
    assert "3 folds by GroupKFold" in Path("own.html").read_text()
    for text in (result.out, Path("page.html").read_text()):
        for words in (
            "5 folds by group",
            "roc auc",
            "average precision",
            "calibration",
            "best single action",
            "0.3 * amount",
        ):
            assert words in text.lower()


def test_evaluate_pays_each_rows_costs(genlearn, model):
    found = genlearn("evaluate model.json loans.csv --json").json
    assert found["expected_cost"] == pytest.approx(mean_cost(model.predict_proba(X)[:, 0]))
    assert found["best_single_action_cost"] == pytest.approx(mean_cost(np.ones(300)))


def test_predict_keeps_a_budget_asks_and_points_its_shares(genlearn, model):
    result = genlearn("predict model.json loans.csv --budget deny=0.1 --ask --toward bad")
    rows, values = result.rows, model.value_of_information(TABLE)
    assert_array_equal(rows.decision, model.decide(TABLE, budget={"deny": 0.1}))
    risks = model.expected_loss(TABLE)
    assert_allclose(rows.expected_loss, np.where(rows.decision == "lend", *risks.T))
    assert f"cut-off is {model.budget_prices(TABLE, {'deny': 0.1})['deny']:.10g}" in result.err
    assert_allclose(rows.ask_value, values.max(axis=1))
    assert list(rows.ask.fillna("")) == list(values.idxmax(axis=1).where(values.any(axis=1), ""))
    assert_allclose(rows.why_length, model.explain(TABLE, toward="bad").length, atol=1e-12)
    assert "speaks for 'bad', against 'good'" in result.err and set(rows.toward) == {"bad"}
    assert "--toward CLASS" in genlearn("predict model.json loans.csv --explain").err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{TRAIN} --group day --time day", "the same column"),
        (f"{TRAIN} --time branch", "dates or numbers"),
        (f"{TRAIN} --group colour", "'colour' is empty in row"),
        (f"{TRAIN} --loss typo.json", "Did you mean 'amount'"),
        ("evaluate model.json loans.csv --loss empty.json", "is empty in row"),
        ("predict model.json loans.csv --budget deny=5", "from 0 to 1"),
        ("predict model.json loans.csv --toward deny", "--toward names 'deny'"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(genlearn, line, cause):
    for name, cell in (("typo", "amont"), ("empty", "length")):
        Path(f"{name}.json").write_text(json.dumps(LOSS | {"bad": {"lend": cell, "deny": 0}}))
    assert cause in genlearn(line).error
