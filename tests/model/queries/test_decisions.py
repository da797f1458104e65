import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import genlearn as gl
from tests.support import gaussian_classes

# Means -1 and 1 with variance 1, so the log-odds of "sick" are 2x.
X, y = np.array([[-2.0], [0.0], [0.0], [2.0]]), ["well", "well", "sick", "sick"]
TRIAGE = {
    "sick": {"treat": 0, "release": 5, "refer": 1},
    "well": {"refer": 0.3, "treat": 1, "release": 0},
}


def rows_with(sick):
    return 0.5 * np.log(np.divide(sick, np.subtract(1, sick)))[:, None]


@pytest.mark.parametrize("loss", [TRIAGE, pd.DataFrame(TRIAGE).T])
def test_a_rectangular_loss_can_refer(loss):
    model, rows = gl.NaiveBayes(loss=loss).fit(X, y), rows_with([0.01, 0.2, 0.6])
    assert model.decide(rows).tolist() == ["release", "refer", "treat"]
    assert model.actions_.tolist() == ["treat", "release", "refer"]
    assert_allclose(model.expected_loss(rows)[1], [0.8, 1.0, 0.44])
    assert model.predict(rows).tolist() == ["well", "well", "sick"]


def test_a_square_loss_moves_the_threshold_and_can_be_replaced():
    model, rows = gl.NaiveBayes(loss=[[0, 5], [1, 0]]).fit(X, y), rows_with([0.16, 0.17])
    assert model.predict(rows).tolist() == model.decide(rows).tolist() == ["well", "sick"]
    assert model.decide(rows, loss=[[0, 1], [1, 0]]).tolist() == ["well", "well"]
    assert model.decide(rows, priors={"sick": 0.9, "well": 0.1}).tolist() == ["sick", "sick"]


def test_predict_never_abstains_and_actions_keep_their_types():
    loss = {"0": {"0": 0, "1": 1, "refer": 0.1}, "1": {"0": 9, "1": 0, "refer": 0.1}}
    model, rows = gl.NaiveBayes(loss=loss).fit(X, [0, 0, 1, 1]), rows_with([0.001, 0.2, 0.99])
    assert model.decide(rows).tolist() == [0, "refer", 1]
    assert model.predict(rows).tolist() == [0, 1, 1]


def test_priors_at_prediction_equal_priors_at_fit():
    rows = rows_with([0.5])
    assert_allclose(gl.NaiveBayes().fit(X, y).predict_proba(rows, [0.1, 0.9]), [[0.1, 0.9]])
    zero = gl.NaiveBayes(priors=[0, 1]).fit(X, y)
    assert_allclose(zero.predict_proba(rows, [0.1, 0.9]), [[0.1, 0.9]])
    assert zero.predict_log_proba(rows).tolist() == [[-np.inf, 0]]


def test_log_posteriors_stay_exact_in_the_tails():
    with pytest.warns(UserWarning, match="far outside"):
        assert_allclose(gl.NaiveBayes().fit(X, y).predict_log_proba([[1000.0]]), [[0, -2000]])


@pytest.mark.parametrize("method", ["predict_proba", "predict_log_proba"])
def test_a_row_that_no_class_allows_gets_the_priors(method):
    table = {"a": ["x", "x", "y"], "b": ["x", "x", "y"]}
    model = gl.NaiveBayes(smoothing=0).fit(table, [0, 0, 1])
    with pytest.warns(UserWarning, match="probability zero under every class"):
        found = getattr(model, method)({"a": ["x"], "b": ["y"]})
    assert_allclose(np.exp(found) if "log" in method else found, [[2 / 3, 1 / 3]])


@pytest.mark.parametrize("keep", [(0.9, 0.3, 0.1), (1, 1, 0)])
def test_estimate_priors_maximises_the_likelihood_of_the_new_rows(keep):
    rows, labels = gaussian_classes(n=3000)
    model = gl.GaussianDiscriminant(shared=False).fit(rows, labels)
    kept = np.random.default_rng(1).random(3000) < np.array(keep)[labels]
    likelihoods = model.predict_proba(rows[kept], [1 / 3] * 3)
    best = optimize.minimize(
        lambda shares: -np.log(likelihoods @ shares).mean(),
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-14,
    )
    found = model.estimate_priors(rows[kept])
    assert_allclose(found, best.x, atol=1e-6)
    assert_allclose(found, np.bincount(labels[kept], minlength=3) / kept.sum(), atol=0.04)


def test_rows_that_say_nothing_leave_the_priors():
    model = gl.NaiveBayes(priors=[0.3, 0.7]).fit(X, y)
    assert_allclose(model.estimate_priors([[np.nan]] * 3), [0.3, 0.7], atol=1e-3)


@pytest.mark.parametrize("kind", [gl.NaiveBayes, gl.GaussianDiscriminant])
def test_emptiness_as_evidence(kind):
    table = pd.DataFrame(
        {"test": [1, 2, 3, None, 1, None, None, 3], "age": [1, 2, 3, 4, 1, 2, 3, 4]}
    )
    labels, blank = ["a"] * 4 + ["b"] * 4, pd.DataFrame({"test": [None], "age": [None]})
    assert_allclose(kind().fit(table, labels).predict_proba(blank), [[0.5, 0.5]])
    # Empty in 1 of 4 against 2 of 4, smoothed to 2/6 and 3/6. Age was never empty: no evidence.
    assert_allclose(kind(missing="evidence").fit(table, labels).predict_proba(blank), [[0.4, 0.6]])


def test_unlabelled_rows_reach_the_maximum_of_the_mixed_likelihood():
    rng = np.random.default_rng(0)
    labels = (rng.random(400) < 0.3).astype(float)
    x = rng.normal(3 * labels, 1)
    labels[40:] = np.nan

    def cost(theta):
        share, means, variance = 1 / (1 + np.exp(-theta[0])), theta[1:3], np.exp(theta[3])
        joint = [1 - share, share] * np.exp(-((x[:, None] - means) ** 2) / (2 * variance))
        joint *= (labels[:, None] != [1, 0]) / np.sqrt(variance)
        return -np.log(joint.sum(axis=1)).sum()

    best = optimize.minimize(cost, [0, 0, 3, 0], tol=1e-10).x
    model = gl.GaussianDiscriminant(shrinkage=0, unlabeled="use").fit(x[:, None], labels)
    assert model.priors_[1] == pytest.approx(1 / (1 + np.exp(-best[0])), abs=1e-6)
    assert_allclose(model._fitted.mixture.joint.factors[0].mean[:, 0], best[1:3], atol=1e-5)
