"""The kernels for rows whose component is known, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import genlearn as gl
from genlearn.core.membership import Shares, by_label
from genlearn.io.sources.base import Block
from genlearn.mixture import em
from genlearn.mixture.factors import Gaussian
from genlearn.mixture.factors.forms import plain_form
from genlearn.mixture.factors.normal_learners import DiagonalLearner, GaussianLearner
from tests.mixture.test_twins import Problem
from tests.support import gaussian_classes


@pytest.fixture(params=[(1, 1), (40, 3), (1100, 9), (64, 33), (20, 59)], ids=str)
def p(request):
    return Problem(*request.param)


@pytest.mark.parametrize("shared", [False, True])
def test_scores_and_fills(p, shared):
    if shared:
        p.covariance[:] = p.covariance[0]
    factor = Gaussian(p.columns, p.mean, p.covariance[: 1 if shared else None], plain_form(shared))
    labels, weights = 5 * (np.arange(p.n) % 2), p.rng.random(p.n)
    membership = by_label(labels, np.arange(p.k + 1))
    rows, spreads, densities = map(np.array, zip(*map(p.conditional, labels, p.x), strict=True))
    out = np.zeros(membership.shape)
    factor.add_log_prob(p.x, membership, out)
    assert_allclose(out[0], densities[membership.rows], atol=1e-10)
    filled, kept, spread = factor.filled(p.x, Shares(membership, weights[None, membership.rows]))
    weights[np.isnan(p.x).all(axis=1)] = 0
    assert_allclose(filled, rows[membership.rows])
    assert_array_equal(kept[0], weights[membership.rows])
    members = (labels == np.arange(p.k)[:, None]) * weights
    assert_allclose(spread, np.tensordot(members, spreads, 1), atol=1e-10)


def test_moments_and_ranges_in_one_pass(p):
    weights, seen = p.rng.random(p.n), ~np.isnan(p.x)
    block = Block(p.x, p.labels, weights, range(p.n))
    extents, mass, moments = DiagonalLearner(p.columns).survey(block, 3)
    low, high = p.x.min(0, where=seen, initial=np.inf), p.x.max(0, where=seen, initial=-np.inf)
    assert_array_equal(extents, [low, high, (~seen).sum(axis=0)])
    members = (p.labels == np.arange(3)[:, None]) * weights
    assert_allclose(mass, members.sum(axis=1))
    assert_allclose(moments.count, members @ seen)
    assert_allclose(moments.count * moments.mean, members @ np.nan_to_num(p.x))
    squares = np.nan_to_num(p.x - moments.mean[:, None]) ** 2
    assert_allclose(moments.scatter, np.einsum("kn,knd->kd", members, squares), atol=1e-12)


@pytest.mark.parametrize("shared", [False, True])
def test_accelerated_em_reaches_the_same_maximum_in_fewer_passes(shared, monkeypatch):
    X, y = gaussian_classes(n=20_000, holes=0.4)
    X = np.c_[X + 2 * X[:, :1], np.ones(len(X))]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    fast = gl.GaussianDiscriminant(shared=shared, shrinkage=0).fit(X, y, weights)
    monkeypatch.setattr(em, "_LEAST_ROWS", np.inf)
    plain = gl.GaussianDiscriminant(shared=shared, shrinkage=0).fit(X, y, weights)
    assert fast.converged_ and fast.n_iter_ < plain.n_iter_ / 2
    assert_allclose(fast.covariances_, plain.covariances_, atol=1e-6)
    assert_allclose(fast.means_, plain.means_, atol=1e-6)
    ours, theirs = (model._fitted.training.log_likelihood for model in (fast, plain))
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_scatter_and_ranges_in_one_pass(p):
    x, weights = p.rng.normal(5, size=p.x.shape), p.rng.random(p.n)
    learner, block = GaussianLearner(p.columns), Block(x, p.labels, weights, range(p.n))
    extents, mass, found = learner.survey(block, 3)
    assert_array_equal(extents, [x.min(axis=0), x.max(axis=0), np.zeros(x.shape[1])])
    members = (p.labels == np.arange(3)[:, None]) * weights
    assert_allclose(mass, members.sum(axis=1))
    assert_allclose(mass[:, None] * found.mean, members @ x)
    z = x - found.mean[:, None]
    assert_allclose(found.scatter, np.einsum("kn,kna,knb->kab", members, z, z), atol=1e-10)
    x[-1, -1] = np.nan
    assert learner.survey(block, 3) is None
