import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl
from genlearn.distributions.likelihood.maximum import maximize
from genlearn.distributions.likelihood.sample import Sample
from genlearn.fits.goodness import _kaplan_meier_distance


def censored_at(limit, x):
    return Sample(np.minimum(x, limit), upper=np.where(x <= limit, x, np.inf))


def test_censored_counts_are_tallied():
    member = gl.Poisson(rate=np.full(50, 4.0))
    x = member.sample(20, rng=0)
    sample = censored_at(8, x)
    tally = sample.tallied()
    assert len(tally.x) == 10
    terms = np.where(x <= 8, stats.poisson.logpmf(x, 4), stats.poisson.logsf(8, 4))
    assert_allclose(tally.log_likelihood(member), terms.sum(axis=0))
    counts = np.arange(9)[:, None]
    gaps = abs((x[:, None] > counts).mean(axis=0) - stats.poisson.sf(counts, 4))
    greatest = (gaps * (counts <= x.max(axis=0))).max(axis=0)
    for own in (sample, tally):
        assert_allclose(_kaplan_meier_distance(own, member)[:, 0], greatest)


def test_kinked_likelihoods_are_climbed_together():
    x = stats.laplace.rvs(size=(41, 30), random_state=0) * np.geomspace(1e-9, 1e9, 30)
    limit = np.sort(x, axis=0)[35]
    top, median = maximize(censored_at(limit, x), gl.Laplace, {}), np.median(x, axis=0)
    # Beyond the median the tail is exponential, which gives the scale in closed form.
    scale = abs(np.minimum(x, limit) - median).sum(axis=0) / 36
    assert_allclose(top.params["scale"], scale, rtol=1e-6)
    assert_allclose((top.params["location"] - median) / scale, 0, atol=1e-6)


@pytest.mark.parametrize("width", [1e-13, 1e-9, 1e-6])
def test_narrow_intervals_are_exact_values(width):
    x = stats.gamma.rvs(2, size=60, random_state=0)
    lower, upper = x * (1 - width), x * (1 + width)
    exact, fit = gl.fit(x, "gamma"), gl.fit(gl.Censored(lower, upper), "gamma")
    assert fit.params == pytest.approx(exact.params, rel=1e-6)
    assert fit.stderr == pytest.approx(exact.stderr, rel=1e-4)
    assert fit.log_likelihood == pytest.approx(exact.log_likelihood + np.log(upper - lower).sum())


def test_truncation_far_in_the_tail():
    # An exponential has no memory, so the threshold changes nothing.
    x = stats.expon.rvs(size=40, random_state=0)
    near, far = (
        gl.fit(x + low, "exponential", truncation=(low, None)).goodness_of_fit(repeats=99, rng=0)
        for low in (1, 50)
    )
    assert (far.statistic, far.p_value) == pytest.approx((near.statistic, near.p_value))


def test_one_bound_for_all_rows():
    assert gl.Censored(lower=0, upper=[1, 2]).lower.tolist() == [0, 0]
    assert gl.Censored(lower=[1, 2], upper=None).upper.tolist() == [np.inf, np.inf]
