"""A Bayes rule's thresholds, and the true risk of other classifiers."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn.linear_model import LogisticRegression

import genlearn as gl

NORMALS = {"a": gl.Normal(mean=0, variance=1), "b": gl.Normal(mean=2, variance=1)}


def test_a_threshold_moves_with_priors_and_loss():
    assert gl.bayes_rule(NORMALS).threshold_ == approx(1, abs=1e-12)
    rule = gl.bayes_rule(NORMALS, priors=[0.9, 0.1], loss=[[0, 1], [4, 0]])
    assert rule.threshold_ == approx(1 + np.log(9 / 4) / 2, abs=1e-12)
    # The likelihoods cross at 3 / log(4) = 2.16.
    assert gl.bayes_rule({0: gl.Poisson(rate=1), 1: gl.Poisson(rate=4)}).threshold_ == 2.5


def test_unequal_variances_have_two_thresholds():
    rule = gl.bayes_rule({"a": gl.Normal(mean=0, variance=1), "b": gl.Normal(mean=0, variance=4)})
    assert rule.thresholds_ == approx(np.sqrt(8 * np.log(2) / 3) * np.array([-1, 1]))
    with pytest.raises(AttributeError, match="Use thresholds_"):
        _ = rule.threshold_


def test_the_risk_of_a_threshold_is_exact():
    rule = gl.bayes_rule(NORMALS, priors=[0.7, 0.3], loss=[[0, 1], [5, 0]])
    model = gl.ThresholdClassifier().fit(*rule.sample(40, rng=0))
    expected = 0.7 * stats.norm.sf(model.threshold_) + 1.5 * stats.norm.cdf(model.threshold_ - 2)
    assert (rule.risk(model), rule.risk(model).stderr) == (approx(expected, rel=1e-10), 0)
    assert rule.risk(rule) == approx(rule.bayes_risk_, rel=1e-10)


def test_the_risk_of_a_linear_rule_in_two_columns():
    means = np.array([[0.0, 0.0], [1.0, 2.0]])
    rule = gl.bayes_rule({c: gl.Normal(mean=means[c], variance=[1, 1]) for c in (0, 1)})
    X, y = rule.sample(15, rng=0)
    model = LogisticRegression().fit(X.to_numpy(), y)
    z = model.decision_function(means) / np.linalg.norm(model.coef_)
    found = rule.risk(model)
    assert abs(found - stats.norm.cdf(z * [1, -1]).mean()) < 4 * found.stderr < 1e-3


def test_the_risk_on_counts_is_a_sum():
    rule = gl.bayes_rule({0: gl.Bernoulli(p=[0.2, 0.3]), 1: gl.Bernoulli(p=[0.6, 0.9])})
    first_column = gl.ThresholdClassifier().fit([[0, 0], [1, 0]], [0, 1])
    assert rule.risk(first_column) == approx((0.2 + 0.4) / 2)


def test_other_classes_are_refused():
    with pytest.raises(ValueError, match="none of this rule's"):
        gl.bayes_rule(NORMALS).risk(gl.ThresholdClassifier().fit([[0], [1]], ["x", "y"]))
