"""Posteriors and densities against R's MASS, SciPy, scikit-learn and direct optimisation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn import naive_bayes

import genlearn as gl
from tests.support import gaussian_classes, public_table, reference


@pytest.mark.parametrize("entry", reference("posteriors"), ids=lambda entry: entry["name"])
def test_posteriors_are_those_of_mass(entry):
    table = public_table(entry["data"])
    model = gl.GaussianDiscriminant(shared=entry["model"] == "lda", shrinkage=0)
    model.fit(table, entry["target"])
    assert model.classes_.tolist() == entry["classes"]
    found = model.predict_proba(table.iloc[entry["rows"]])
    assert_allclose(found, entry["posterior"], rtol=0, atol=1e-10)


def textbook_log_joint(X, y, rows, structure):
    """log p(observed cells, class), by deleting rows and columns of the covariance."""
    classes = np.unique(y)
    covariances = [np.atleast_2d(np.cov(X[y == c].T, bias=True)) for c in classes]
    shares = [np.mean(y == c) for c in classes]
    if structure == "shared":
        covariances = [np.average(covariances, axis=0, weights=shares)] * len(classes)
    if structure == "diagonal":
        covariances = [np.diag(np.diag(covariance)) for covariance in covariances]
    out = np.tile(np.log(shares), (len(rows), 1))
    for i, row in enumerate(rows):
        seen = ~np.isnan(row)
        for c in classes if seen.any() else ():
            mean, covariance = X[y == c].mean(axis=0)[seen], covariances[c][np.ix_(seen, seen)]
            out[i, c] += stats.multivariate_normal(mean, covariance).logpdf(row[seen])
    return out


PURE = {
    "diagonal": gl.NaiveBayes,
    "shared": lambda: gl.GaussianDiscriminant(shrinkage=0),
    "full": lambda: gl.GaussianDiscriminant(shared=False, shrinkage=0),
}


@pytest.mark.parametrize("structure", PURE)
@pytest.mark.parametrize(("d", "k"), [(1, 2), (5, 3), (19, 11), (35, 2)])
def test_marginals_for_any_pattern_of_empty_cells(structure, d, k):
    X, y = gaussian_classes(d, n=100 * k, d=d, k=k)
    rows, rng = X[:41].copy(), np.random.default_rng(0)
    rows[rng.random(rows.shape) < np.linspace(0, 1, 41)[:, None]] = np.nan
    model, joint = PURE[structure]().fit(X, y), textbook_log_joint(X, y, rows, structure)
    assert_allclose(model.predict_proba(rows), special.softmax(joint, axis=1), atol=1e-10)
    assert_allclose(model.predict_log_proba(rows), special.log_softmax(joint, axis=1), atol=1e-9)
    assert_allclose(model.score_samples(rows), special.logsumexp(joint, axis=1), atol=1e-10)


@pytest.mark.parametrize("entry", reference("missing"), ids=lambda entry: entry["name"])
@pytest.mark.parametrize("shared", [True, False])
def test_em_reaches_the_reference_maximum(entry, shared):
    rows = public_table(entry["data"])[entry["columns"]].to_numpy(float)
    model = gl.GaussianDiscriminant(shared=shared, shrinkage=0)
    model.fit(np.vstack([rows, rows]), np.repeat([0, 1], len(rows)))
    (factor,) = model._fitted.mixture.joint.factors
    assert_allclose(factor.mean[0], entry["mean"], rtol=1e-8)
    assert_allclose(factor.covariance[0], entry["covariance"], rtol=1e-6)
    assert model.score_samples(rows).sum() == pytest.approx(entry["loglik"], abs=1e-7)


def test_em_matches_the_factored_likelihood_of_a_monotone_pattern():
    # Anderson (1957): with x complete, regress y on x in the complete rows.
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    z = np.where(x > 0.5, np.nan, 1 + 2 * x + rng.normal(size=200))
    seen = ~np.isnan(z)
    slope, intercept = np.polyfit(x[seen], z[seen], 1)
    residual = np.var(z[seen] - slope * x[seen])
    rows = np.column_stack([x, z])
    model = gl.GaussianDiscriminant(shared=False, shrinkage=0)
    (factor,) = model.fit(
        np.vstack([rows, -rows]), np.repeat([0, 1], 200)
    )._fitted.mixture.joint.factors
    assert_allclose(factor.mean[0], [x.mean(), intercept + slope * x.mean()], atol=1e-8)
    expected = x.var() * np.outer([1, slope], [1, slope]) + np.diag([0, residual])
    assert_allclose(factor.covariance[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("family", "peer"),
    [("categorical", naive_bayes.CategoricalNB), ("bernoulli", naive_bayes.BernoulliNB)],
)
def test_discrete_columns_match_scikit_learn(family, peer):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    X = rng.binomial(3, 0.2 + 0.2 * y[:, None], size=(400, 6))
    model = gl.NaiveBayes(families=family, smoothing=0.5).fit(X, y)
    assert_allclose(model.predict_proba(X), peer(alpha=0.5).fit(X, y).predict_proba(X), atol=1e-12)


def test_class_shares_maximise_the_likelihood_of_the_labels():
    y = np.repeat([0, 1, 2], [50, 30, 7])
    best = optimize.minimize(
        lambda shares: -np.log(shares[y]).sum(),
        np.full(3, 1 / 3),
        bounds=[(1e-6, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-12,
    )
    assert_allclose(gl.NaiveBayes().fit(np.arange(87.0)[:, None], y).priors_, best.x, atol=1e-6)
