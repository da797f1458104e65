"""Each kernel against a NumPy twin, at sizes on both sides of every vector and tile boundary."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from genlearn.core.kernels import extents
from genlearn.core.membership import Shares, by_label
from genlearn.distributions.normal_densities import whiten
from genlearn.mixture.factors import DiagonalGaussian, Gaussian, Tabulated
from genlearn.mixture.factors.categorical import CategoricalLearner
from genlearn.mixture.factors.forms import EEI, plain_form
from genlearn.mixture.factors.normal_learners import GaussianLearner, moments_of
from genlearn.mixture.joint import Joint, log_pool
from genlearn.mixture.kernels import search as kmeans, softmax
from genlearn.table.encoding import woven
from genlearn.table.kernels import SMALL, mark_small, recode_small


class Problem:
    """Rows with holes, some unlabelled, under classes of 1, 9 and 2 components."""

    bounds, k = np.array([0, 1, 10, 12]), 12

    def __init__(self, n, d):
        self.rng = rng = np.random.default_rng(n * d)
        self.n, self.d, self.columns = n, d, np.arange(d)
        self.x = np.where(rng.random((n, d)) < 0.2, np.nan, rng.normal(5, 1, (n, d)))
        self.labels = rng.integers(-1, 3, n)
        self.membership = by_label(self.labels, self.bounds)
        weights = rng.random(self.membership.shape) * (rng.random(self.membership.shape) < 0.8)
        self.shares, self.weights = Shares(self.membership, weights), self.dense(weights, 0.0)
        self.mean = rng.normal(5, 1, (self.k, d))
        root = rng.normal(size=(self.k, d, 2 * d + 2))
        self.covariance = root @ root.mT / d

    def dense(self, packed, outside=np.nan):
        """From the layout of a reach to plain (k, n)."""
        out = np.full((self.k, self.n), float(outside))
        for component, slot, stretch in self.membership.pairs():
            out[component, self.membership.rows[stretch]] = packed[slot, stretch]
        return out

    def assert_scores(self, factor, x, expected):
        out = np.ones(self.membership.shape)
        factor.add_log_prob(x, self.membership, out)
        allowed = self.dense(np.zeros(self.membership.shape))
        assert_allclose(self.dense(out) - 1, expected + allowed, atol=1e-10)

    def conditional(self, c, row):
        """The completed row, its covariance, and the log density of its observed cells."""
        seen, mean, cov = ~np.isnan(row), self.mean[c], self.covariance[c]
        inner, gap = cov[np.ix_(seen, seen)], (row - mean)[seen]
        slope = np.linalg.solve(inner, cov[seen]).T
        density = gap @ np.linalg.solve(inner, gap) + np.linalg.slogdet(2 * np.pi * inner)[1]
        return mean + slope @ gap, cov - slope @ cov[seen], -density / 2


@pytest.fixture(params=[(1, 1), (7, 3), (33, 8), (150, 9), (64, 33)], ids=str)
def p(request):
    return Problem(*request.param)


def test_grouping_and_mass(p):
    assert_array_equal(p.membership.rows, np.argsort(p.labels % 4, kind="stable"))
    owners = np.repeat([0, 1, 2], np.diff(p.bounds))[:, None]
    assert_array_equal(
        p.dense(np.ones(p.membership.shape), 0), (owners == p.labels) | (p.labels < 0)
    )
    assert_allclose(p.shares.mass(), p.weights.sum(axis=1))


def test_weaving(p):
    assert_array_equal(woven(list(p.x.T.copy())), p.x)


def test_moments(p):
    found, weights = moments_of(p.x, p.shares), p.weights[:, :, None] * ~np.isnan(p.x)
    mean = np.nansum(weights * p.x, axis=1) / np.maximum(weights.sum(axis=1), 1e-300)
    assert_allclose(found.count, weights.sum(axis=1))
    assert_allclose(found.mean, mean)
    assert_allclose(found.scatter, np.nansum(weights * (p.x - mean[:, None]) ** 2, 1), atol=1e-12)


def test_diagonal_density(p):
    variance = np.diagonal(p.covariance, axis1=1, axis2=2)
    expected = stats.norm.logpdf(p.x, p.mean[:, None], np.sqrt(variance)[:, None])
    p.assert_scores(DiagonalGaussian(p.columns, p.mean, variance), p.x, np.nansum(expected, 2))


@pytest.mark.parametrize("shared", [False, True])
def test_gaussian_marginals_and_expected_scatter(p, shared):
    if shared:
        p.covariance[:] = p.covariance[0]
    factor = Gaussian(p.columns, p.mean, p.covariance[: 1 if shared else None], plain_form(shared))
    parts = [zip(*(p.conditional(c, row) for row in p.x), strict=True) for c in range(p.k)]
    rows, spreads, densities = map(np.array, zip(*parts, strict=True))
    p.assert_scores(factor, p.x, densities)
    found = GaussianLearner(p.columns).summarize(p.x, p.shares, factor)
    weights = p.weights * ~np.isnan(p.x).all(axis=1)
    mean = np.einsum("kn,knd->kd", weights, rows) / np.maximum(weights.sum(1), 1e-300)[:, None]
    z = rows - mean[:, None]
    scatter = np.einsum("kn,knab->kab", weights, z[..., None] * z[..., None, :] + spreads)
    assert_allclose(found.count, weights.sum(axis=1))
    assert_allclose(found.mean, mean, atol=1e-10)
    assert_allclose(found.scatter, scatter, atol=1e-9)


def test_inverse_cholesky(p):
    p.covariance[-1] *= -1
    whitener, log_root = whiten(p.covariance)
    assert np.isnan(log_root[-1])
    expected = np.linalg.inv(np.linalg.cholesky(p.covariance[:-1]))
    assert_allclose(whitener[:-1, : p.d, : p.d], expected, atol=1e-12)
    assert_allclose(2 * log_root[:-1], np.linalg.slogdet(p.covariance[:-1])[1])


def test_counts_and_lookups(p):
    widths, codes = np.full(p.d, 3), np.floor(p.x) % 3
    one_hot = (codes[:, :, None] == np.arange(3)).reshape(p.n, -1)
    found = CategoricalLearner(p.columns, widths).summarize(codes, p.shares, None)
    assert_allclose(found.counts, p.weights @ one_hot)
    table = p.rng.random((p.k, 3 * p.d))
    p.assert_scores(Tabulated(p.columns, widths, table), codes, np.log(table) @ one_hot.T)


def test_marking_and_recoding():
    x = np.array([[0, 255, 1], [3, 256, 0.5], [3, np.nan, -1]])
    seen = np.zeros((3, SMALL + 1), bool)
    mark_small(x, seen)
    assert [np.flatnonzero(line).tolist() for line in seen] == [[0, 3], [255, 256], [1, 256]]
    codes, strays = np.tile(np.arange(256.0) * 2, (2, 1)), np.full(2, np.nan)
    recode_small(x, np.array([0, 1]), codes, strays)
    assert_array_equal(x, [[0, 510, 1], [6, np.nan, 0.5], [6, np.nan, -1]])
    assert_array_equal(strays, [np.nan, 256])


def test_softmax_and_pooling(p):
    scores, bias = p.rng.normal(size=(p.k, p.n)) * 150, p.rng.normal(size=p.k)
    scores[3], out = -np.inf, np.empty((p.n, p.k))
    total = scores + bias[:, None]
    assert softmax.softmax(scores, bias, out) == 0
    assert_allclose(out, special.softmax(total, axis=0).T, rtol=1e-14, atol=1e-300)
    pooled = [special.logsumexp(part, axis=0) for part in np.split(total, p.bounds[1:-1])]
    assert_allclose(log_pool(scores, p.bounds, bias), pooled, rtol=1e-14)


def test_sharing_out(p):
    factor = DiagonalGaussian(p.columns, p.mean, np.ones((1, p.d)), EEI)
    owners, weights = np.repeat([0, 1, 2], np.diff(p.bounds)), p.rng.random(p.n)
    joint = Joint(np.array([0.2, 0.3, 0.5]), owners, 1 / np.diff(p.bounds)[owners], (factor,))
    shares, likelihood = joint.assign(p.x, p.membership, weights[p.membership.rows])
    scores = np.nansum(stats.norm.logpdf(p.x, p.mean[:, None]), 2) + joint.log_weights[:, None]
    scores += p.dense(np.zeros(p.membership.shape), -np.inf)
    assert_allclose(p.dense(shares.weights, 0), special.softmax(scores, 0) * weights, atol=1e-13)
    assert_allclose(likelihood, special.logsumexp(scores, axis=0)[p.membership.rows])


def test_extents(p):
    out, empty = np.empty((3, p.d)), np.isnan(p.x)
    extents.measure(p.x, out)
    low, high = p.x.min(0, where=~empty, initial=np.inf), p.x.max(0, where=~empty, initial=-np.inf)
    assert_array_equal(out, [low, high, empty.sum(axis=0)])
    powers = np.empty((2, p.d))
    extents.sum_powers(p.x, out, powers)
    assert_allclose(powers, [np.nansum((p.x - low) ** k, axis=0) for k in (1, 2)])
    assert extents.count_unusual(np.vstack([p.x, np.full(p.d, -np.inf)])) == (empty.sum(), p.d)


def test_decimal_places():
    raw = np.random.default_rng(0).normal(size=100) * 30
    single = [values.astype(np.float32) for values in (raw.round(2), raw)]
    sums = [(raw.round(2) + 1000.1) - 1000, raw.round(2) * 100, raw * 1e-20, 1e9 + raw * 1e-6]
    x = np.column_stack([raw.round(), raw.round(1), raw.round(7), raw, *single, *sums])
    decimals, dusty, columns = np.zeros(10, np.int64), np.zeros(10, bool), np.arange(10)
    extents.find_decimals(x, columns, np.isin(columns, [4, 5]), np.ptp(x, axis=0), decimals, dusty)
    assert decimals[:9].tolist() == [0, 1, 7, 13, 2, 13, 2, 0, 13]
    assert decimals[9] >= 6
    assert dusty[[0, 1, 2, 4, 6, 7]].tolist() == [False] * 4 + [True] * 2


def test_k_means():
    rng = np.random.default_rng(0)
    points, weights = (
        rng.normal(size=(200, 16)) + 9 * np.eye(16)[np.arange(200) % 4],
        rng.random(200),
    )
    centres, nearest = np.empty((4, 16)), np.zeros(200, np.int64)
    kmeans.seed_centres(points, weights, rng.random((4, 6)), True, centres)
    assert sorted(centres.argmax(axis=1)) == [0, 1, 2, 3]
    kmeans.lloyd(points, weights, centres, 10, nearest)
    assert_array_equal(nearest, ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1))
    means = [np.average(points[nearest == c], 0, weights[nearest == c]) for c in range(4)]
    assert_allclose(centres, means)
