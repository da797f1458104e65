import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl
from genlearn.fits.nonparametric import product_limit, turnbull


def lifetimes(rng, member, n):
    x, end = member.sample(n, rng=rng), rng.uniform(0, 4, n)
    return gl.Censored.right(np.minimum(x, end), x <= end)


@pytest.mark.parametrize(
    "fit_one",
    [
        lambda rng: gl.fit(rng.gamma(2, size=40), "gamma"),
        lambda rng: gl.fit(rng.poisson(4, 80), "poisson"),
        lambda rng: gl.fit(lifetimes(rng, gl.Exponential(rate=1), 40), "exponential"),
        lambda rng: gl.fit(1 + rng.exponential(size=40), "exponential", truncation=(1, None)),
    ],
    ids=["continuous", "counts", "censored", "truncated"],
)
def test_p_values_are_uniform_under_the_family(fit_one):
    rng = np.random.default_rng(0)
    p = [fit_one(rng).goodness_of_fit(repeats=49, rng=rng).p_value for _ in range(40)]
    # Without refitting, the mean would be above 0.7.
    assert 0.37 < np.mean(p) < 0.65


def test_wrong_families_are_rejected():
    rng = np.random.default_rng(1)
    for fit, test in [
        (gl.fit(rng.negative_binomial(2, 0.3, 200), "poisson"), "chi_square"),
        (gl.fit(lifetimes(rng, gl.Weibull(shape=3, scale=1), 100), "exponential"), "kaplan_meier"),
        (gl.fit(rng.normal(size=200), "uniform"), "kolmogorov_smirnov"),
    ]:
        result = fit.goodness_of_fit(repeats=99, rng=0)
        assert (result.test, result.p_value) == (test, 0.01)


def test_weights_are_frequencies():
    x, counts = np.random.default_rng(2).normal(size=30), np.arange(30) % 3
    weighted = gl.fit(x, "normal", weights=counts).goodness_of_fit(rng=0)
    repeated = gl.fit(x.repeat(counts), "normal").goodness_of_fit(rng=0)
    assert_allclose(list(weighted.tests.values()), list(repeated.tests.values()))


def test_interval_censoring_is_refused():
    with pytest.raises(ValueError, match="right-censored"):
        gl.fit(gl.Censored([1, 2, 5], [2, 4, 6]), "normal").goodness_of_fit()


def test_empirical_estimates_agree_with_scipy():
    rng = np.random.default_rng(3)
    times, events = rng.integers(1, 12, 60).astype(float), rng.random(60) < 0.7
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~events)).sf
    ordered, survival = product_limit(times[:, None], events[:, None], np.ones((60, 1)))
    last = np.append(np.diff(ordered[:, 0]) > 0, True)
    assert_allclose(survival[last, 0], expected.probabilities)
    points, cdf = turnbull(times, np.where(events, times, np.inf), np.ones(60))
    assert_allclose(1 - cdf[:-1], expected.evaluate(points[:-1]), atol=1e-4)


@pytest.mark.parametrize("step", [1, 2.54, 7])
def test_rounding_is_no_misfit(step):
    rng = np.random.default_rng(0)
    heights, skewed = (
        np.round(x / step) * step for x in (rng.normal(170, 7, 2000), rng.gamma(8, 3, 2000))
    )
    assert gl.fit(heights, "normal").goodness_of_fit(repeats=99, rng=0).p_value > 0.05
    assert gl.fit(skewed, "normal").goodness_of_fit(repeats=99, rng=0).p_value < 0.05
