import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve

import genlearn as gl
from genlearn.estimators.shown_rows import ShownRows
from genlearn.model.queries.quality import wilson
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
    assert_allclose(found.reliability()[:2], [claimed, observed])


def test_unpriced_referrals_leave_the_error_of_the_surest_rows():
    found, p, y = predictions(3)
    curve, wrong = found.referral(), (p.argmax(axis=1) != y)[np.argsort(p.max(axis=1))]
    assert curve.own is None
    assert_allclose(curve.costs, [wrong[round(200 * rate) :].mean() for rate in curve.rates])


def test_a_priced_curve_runs_through_the_rules_own_cost():
    loss = {0: {"treat": 1, "release": 0, "ask": 0.4}, 1: {"treat": 0, "release": 2, "ask": 0.4}}
    found, p, y = predictions(loss=loss)
    table, curve = np.array([[1, 0, 0.4], [0, 2, 0.4]]), found.referral()
    taken, forced = (p @ table).argmin(axis=1), (p @ table[:, :2]).argmin(axis=1)
    assert 0 < curve.own[0] < 1
    assert_allclose(curve.own, [np.mean(taken == 2), table[y, taken].mean()])
    costs = np.interp([0, curve.own[0], 1], curve.rates, curve.costs)
    assert_allclose(costs, [table[y, forced].mean(), curve.own[1], 0.4])


def test_weights_are_repeated_rows():
    counts = np.arange(200) % 3
    weighted, repeated = (
        predictions(weights=counts),
        predictions(rows=np.arange(200).repeat(counts)),
    )
    assert_allclose(weighted[0].reliability(), repeated[0].reliability())
    assert_allclose(weighted[0].referral().costs, repeated[0].referral().costs, atol=1e-12)
