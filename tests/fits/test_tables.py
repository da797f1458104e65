"""The families whose parameters are vectors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import genlearn as gl
from genlearn.distributions.likelihood.normal_information import packed, standard_errors, unpacked
from tests.support import gaussian_classes


def test_observed_information_with_empty_cells():
    X = gaussian_classes(n=80, d=3, k=1, holes=0.2)[0]
    X = X[~np.isnan(X).all(axis=1)]
    weights = 1.0 + np.arange(len(X)) % 2
    fit, patterns = gl.fit(X, "multivariate_normal", weights=weights), ~np.isnan(X)

    def log_likelihood(flat):
        (mean, covariance), total = unpacked(flat, 3), 0.0
        for seen in np.unique(patterns, axis=0):
            rows, part = (patterns == seen).all(axis=1), covariance[np.ix_(seen, seen)]
            logs = stats.multivariate_normal.logpdf(X[rows][:, seen], mean[seen], part)
            total += (weights[rows] * logs).sum()
        return total

    at, rng = packed(**fit.params), np.random.default_rng(0)
    assert fit.log_likelihood == pytest.approx(log_likelihood(at))
    information = np.linalg.inv(fit.parameter_covariance)
    for step in 1e-4 * rng.normal(size=(12, 9)):
        bend = 2 * log_likelihood(at) - log_likelihood(at + step) - log_likelihood(at - step)
        assert bend == pytest.approx(step @ information @ step, rel=1e-4)
    errors = standard_errors(X, weights, **fit.params)
    assert_allclose(packed(*errors), packed(**fit.stderr))


def test_complete_rows_give_each_columns_own_intervals():
    X = gaussian_classes(n=60, d=2, k=1)[0] * [1e-6, 1e6]
    fit, alone = gl.fit(X, "multivariate_normal"), gl.fit(X[:, 1], "normal")
    assert_allclose(fit.params["covariance"], np.cov(X.T, bias=True))
    for method in ("profile", "wald", "sandwich"):
        joint, own = fit.interval(method=method), alone.interval(method=method)
        assert_allclose(np.array(joint["mean"])[:, 1], own["mean"], rtol=1e-5)
        assert_allclose(np.array(joint["covariance"])[:, 1, 1], own["variance"], rtol=1e-5)
    information = 60 * fit.distribution.fisher_information()
    unit = np.outer(*[np.diagonal(information) ** 0.5] * 2)
    assert_allclose(np.linalg.inv(information / unit), fit.parameter_covariance * unit, atol=1e-9)


def test_a_fixed_mean_with_empty_cells():
    X = gaussian_classes(n=60, d=2, k=1, holes=0.2)[0]
    fit = gl.fit(X, "multivariate_normal", fixed={"mean": [0, 0]})

    def loss(root):
        lower = np.array([[root[0], 0], [root[1], root[2]]])
        return -gl.MultivariateNormal(mean=[0, 0], covariance=lower @ lower.T).log_prob(X).sum()

    assert -fit.log_likelihood == pytest.approx(optimize.minimize(loss, [1, 0, 1]).fun)
    assert list(fit.stderr) == ["covariance"] and fit.n_parameters == 3


def test_multivariate_test_and_errors():
    X = gaussian_classes(n=100, d=2, k=1)[0]
    assert gl.fit(X**3, "multivariate_normal").goodness_of_fit(repeats=19, rng=0).p_value == 0.05
    with pytest.raises(ValueError, match=r"singular.*'x0', 'x2'"):
        gl.fit(np.c_[X, 2 * X[:, 0]], "multivariate_normal")
    with pytest.raises(ValueError, match="'x2' is constant"):
        gl.fit(np.c_[X, np.full(100, 0.1)], "multivariate_normal")
    with pytest.raises(ValueError, match="positive definite"):
        gl.MultivariateNormal(mean=[0, 0], covariance=[[1, 2], [2, 1]])


def test_categorical():
    fit = gl.fit(["b", "a", None, "b", "c"], "categorical", weights=[2, 1, 5, 1, 0])
    assert fit.distribution.levels == ("a", "b")
    assert_allclose(fit.params["probabilities"], [0.25, 0.75])
    coin = gl.fit([1, 0, 0, 0], "bernoulli")
    assert fit.aic == pytest.approx(coin.aic)
    assert fit.stderr["probabilities"][0] == pytest.approx(coin.stderr["p"])
    assert_allclose(np.array(fit.interval()["probabilities"])[:, 0], coin.interval()["p"])
    assert_allclose(fit.distribution.log_prob(["a", None, "z"]), [np.log(0.25), 0, -np.inf])


def test_multinomial():
    rows = np.array([[3, 1, 1], [0, 2, 4], [5, 2, 2]])
    fit = gl.fit(rows, "multinomial")
    assert_allclose(fit.params["probabilities"], [0.4, 0.25, 0.35])
    expected = stats.multinomial.logpmf(rows, rows.sum(axis=1), [0.4, 0.25, 0.35]).sum()
    assert fit.log_likelihood == pytest.approx(expected)
    assert fit.goodness_of_fit(rng=0).statistic == pytest.approx(stats.chi2_contingency(rows)[0])
    member = gl.Multinomial(trials=5, probabilities=[0.2, 0.3, 0.5])
    assert member.log_prob([2, np.nan, np.nan]) == pytest.approx(stats.binom.logpmf(2, 5, 0.2))
    assert_allclose(member.sample(5000, rng=0).mean(axis=0), [1, 1.5, 2.5], atol=0.06)
    with pytest.raises(ValueError, match=r"'x1' holds 0\.5"):
        gl.fit([[1, 0.5]], "multinomial")
