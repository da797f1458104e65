"""The boosted trees among AutoClassifier's voters."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, r2_score

import genlearn as gl
from genlearn.conditional.boosting import Examples, TreeSettings, boost
from genlearn.model.automatic.voting_trees import evenly_missing


def rule(n, seed=0):
    """Three classes by thresholds on three of eight columns, with one label in twenty at random."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 8))
    y = np.where(X[:, 0] < 0.3, 0, 1 + ((X[:, 1] > 0.7) != (X[:, 2] > 0.4)))
    return X, np.where(rng.random(n) < 0.05, rng.integers(3, size=n), y)


@pytest.fixture(scope="module")
def model():
    return gl.AutoClassifier(random_state=0, n_threads=1).fit(*rule(900))


def test_trees_vote_where_they_help_and_can_be_left_out(model):
    plain = gl.AutoClassifier(trees=False, random_state=0).fit(*rule(900))
    assert next(iter(model.weights_)) == "boosted trees" and "boosted trees" not in plain.weights_
    X, y = rule(2000, seed=1)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    for rows, gain in (X, 0.05), (holed, 0.01):
        assert (
            log_loss(y, model.predict_proba(rows)) < log_loss(y, plain.predict_proba(rows)) - gain
        )


def test_trees_stay_out_where_a_normal_model_is_true():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = rng.normal(size=(600, 6)) + 0.6 * y[:, None]
    assert "boosted trees" not in gl.AutoClassifier(random_state=0).fit(X, y).weights_


def test_priors_and_explanations_include_the_trees(model):
    X, y = rule(3000, seed=1)
    assert_allclose(model.predict_proba(np.full((1, 8), np.nan))[0], model.priors_, atol=1e-9)
    shifted = (y != 1) | (np.arange(3000) % 4 == 0)
    shares = np.bincount(y[shifted]) / shifted.sum()
    assert_allclose(model.estimate_priors(X[shifted]), shares, atol=0.03)
    logs, reasons = np.sort(model.predict_log_proba(X[:20])), model.explain(X[:20])
    assert_allclose(reasons.sum(axis=1), logs[:, -1] - logs[:, -2])
    assert abs(reasons[:, :3]).mean() > 5 * abs(reasons[:, 3:8]).mean()


def test_files_and_threads_change_nothing(model, tmp_path):
    gl.save(model, tmp_path / "model.json")
    X, threaded = rule(100, seed=1)[0], gl.AutoClassifier(random_state=0, n_threads=3)
    for other in gl.load(tmp_path / "model.json"), threaded.fit(*rule(900)):
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))


def test_emptiness_is_no_evidence_to_the_trees():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 2
    cells = np.where(rng.random((4000, 2)) < np.outer(0.1 + 0.6 * y, [1, 0]), np.nan, 1.0)
    empty = np.isnan(evenly_missing(cells, y, rng))
    assert_allclose([empty[y == g].mean(axis=0) for g in (0, 1)], [[0.7, 0]] * 2, atol=0.03)


def test_without_lightgbm_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.warns(UserWarning, match="libomp.*without trees"):
        assert gl.AutoClassifier().fit(*rule(40)).weights_ is not None
    for estimator in gl.AutoClassifier(trees=True), gl.AutoRegressor():
        with pytest.raises(ValueError, match="pip install lightgbm"):
            estimator.fit(*rule(40))
    with pytest.raises(ValueError, match="trees cannot be 'yes'"):
        gl.AutoClassifier(trees="yes").fit(*rule(40))


@pytest.mark.parametrize("seed", range(3))
def test_boosting_outlives_a_round_that_is_offered_only_useless_columns(seed):
    rng = np.random.default_rng(seed)
    # Only the first column has values enough to fill two leaves.
    X = np.column_stack([rng.uniform(size=1000), np.arange(1000)[:, None] == np.arange(3)])
    target, folds = np.sin(20 * X[:, 0]), np.arange(1000) % 5
    examples = Examples(X, np.zeros(4, bool), target, np.ones(1000), folds, np.zeros(1000))
    forest = boost(examples, "regression", TreeSettings(feature_fraction_bynode=0.5), seed).forest
    assert r2_score(target, forest(X)) > 0.9
