import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve

import genlearn as gl
from genlearn.estimators.shown_rows import ShownRows
from genlearn.model.queries.intervals import ClusterSums, share_limits, wilson
from tests.support import gaussian_classes


def predictions(k=2, loss=None, weights=None, rows=slice(None)):
    X, y = gaussian_classes(n=200, d=1, k=k)
    model = gl.NaiveBayes(loss=loss).fit(X, y)
    return ShownRows(model, X[rows], y[rows], weights).predictions(), model.predict_proba(X), y


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_wilson_limits_are_scipys(hits):
    expected = stats.binomtest(hits, 20).proportion_ci(method="wilson")
    assert_allclose(wilson(hits / 20, 20), expected, atol=1e-12)


@pytest.mark.parametrize("k", [2, 3])
def test_reliability_is_scikit_learns(k):
    found, p, y = predictions(k)
    events, claims = (y, p[:, 1]) if k == 2 else (p.argmax(axis=1) == y, p.max(axis=1))
    observed, claimed = calibration_curve(events, claims, n_bins=10)
    assert_allclose(found.quality.reliability[:2], [claimed, observed])


def test_unpriced_referrals_leave_the_error_of_the_surest_rows():
    found, p, y = predictions(3)
    curve, wrong = found.referral(), (p.argmax(axis=1) != y)[np.argsort(p.max(axis=1))]
    assert curve.decided is None
    assert_allclose(curve.costs, [wrong[round(200 * rate) :].mean() for rate in curve.rates])


def test_a_priced_curve_runs_through_the_rules_own_cost():
    loss = {0: {"treat": 1, "release": 0, "ask": 0.4}, 1: {"treat": 0, "release": 2, "ask": 0.4}}
    found, p, y = predictions(loss=loss)
    table, curve = np.array([[1, 0, 0.4], [0, 2, 0.4]]), found.referral()
    taken, forced = (p @ table).argmin(axis=1), (p @ table[:, :2]).argmin(axis=1)
    assert 0 < curve.decided[0] < 1
    assert_allclose(curve.decided, [np.mean(taken == 2), table[y, taken].mean()])
    costs = np.interp([0, curve.decided[0], 1], curve.rates, curve.costs)
    assert_allclose(costs, [table[y, forced].mean(), curve.decided[1], 0.4])


def test_weights_are_repeated_rows():
    counts = np.arange(200) % 3
    weighted, repeated = (
        predictions(weights=counts),
        predictions(rows=np.arange(200).repeat(counts)),
    )
    assert_allclose(weighted[0].quality.reliability, repeated[0].quality.reliability)
    assert_allclose(weighted[0].referral().costs, repeated[0].referral().costs, atol=1e-12)


def test_sums_by_group_add_up_and_give_the_interval_of_the_groups_means():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 1)) + rng.normal(size=(30, 8))
    x, groups, ones = values.reshape(1, -1), rng.integers(2**62, size=30).repeat(8), np.ones(240)
    parts = [
        ClusterSums.of(x[:, at], ones[at], groups[at]) for at in np.split(rng.permutation(240), 2)
    ]
    low, high = stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()
    assert (parts[0] + parts[1]).margins == pytest.approx([(high - low) / 2])
    # Many groups are merged, which keeps the standard error of 1 / 100.
    x, groups = rng.normal(size=(1, 10_000)).repeat(3, 1), rng.integers(2**62, size=10_000)
    many = ClusterSums.of(x, np.ones(30_000), groups.repeat(3))
    assert len(many.codes) <= 1024 and many.margins == pytest.approx([0.0196], rel=0.07)


def test_a_shares_limits_hold_where_groups_differ():
    rng = np.random.default_rng(0)
    groups = np.arange(30).repeat(rng.integers(1, 40, 30))
    hits = rng.random((1000, len(groups))) < rng.beta(1, 3, (1000, 30))[:, groups]
    low, high = share_limits(hits, np.ones(len(groups)), groups)
    assert np.mean((low < 0.25) & (high > 0.25)) == pytest.approx(0.95, abs=0.02)
    # With no hit at all, each of ten groups counts once.
    none = share_limits(np.zeros((1, 200), bool), np.ones(200), np.arange(200) % 10)[:, 0]
    assert_allclose(none, stats.binomtest(0, 10).proportion_ci(method="wilson"), atol=1e-12)
