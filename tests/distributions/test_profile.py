import numpy as np
import pytest
from genlearn.distributions.families.normal_mixture import NormalMixture2
from numpy.testing import assert_allclose
from scipy import optimize, stats

import genlearn as gl
from genlearn.distributions.likelihood.sample import Sample

DROP = stats.chi2.ppf(0.95, 1) / 2


def test_the_limits_of_a_mixture_take_few_rounds(monkeypatch):
    x = NormalMixture2.of([0.4, 0.6], [0, 4], [1, 2]).sample(200, rng=0)
    fit, rounds, expand = gl.fit(x, NormalMixture2), [], Sample.expand
    monkeypatch.setattr(Sample, "expand", lambda *given: rounds.append(1) or expand(*given))
    limits, best = fit.interval(), np.array(list(fit.params.values()))
    assert len(rounds) < 20

    def loss(others, j, value):
        weight, *rest = np.insert(others, j, value)
        parts = stats.norm.pdf(x[:, None], rest[:2], np.sqrt(rest[2:]))
        return fit.log_likelihood - np.log(parts @ [weight, 1 - weight]).sum()

    ranges = [(0.05, 0.95), (-2, 2), (2, 6), (0.2, 6), (0.2, 6)]
    for j, pair in enumerate(limits.values()):
        for limit in pair:
            bounds = np.delete(ranges, j, axis=0)
            found = optimize.minimize(loss, np.delete(best, j), (j, limit), bounds=bounds)
            assert found.fun == pytest.approx(DROP, abs=1e-5)


def test_only_an_end_of_the_support_takes_two_degrees_of_freedom():
    x = stats.expon.rvs(5, 2, size=30, random_state=0)
    limits = gl.fit(x, gl.from_scipy(stats.expon, shifted=True)).interval()
    scale = x.mean() - x.min()
    ratios = scale / np.array(limits["scale"])
    assert_allclose(30 * (ratios - 1 - np.log(ratios)), DROP, rtol=1e-5)
    fall = 30 * np.log((x.mean() - limits["loc"][0]) / scale)
    assert fall == pytest.approx(stats.chi2.ppf(0.95, 2) / 2, rel=1e-5)


def above_a_deductible(seed):
    x = gl.LogNormal(log_mean=1, log_variance=0.5).sample(60, rng=seed)
    return x[x > 3]


def test_a_ridge_that_never_ends_has_no_limit():
    # As its variance grows, a truncated normal becomes an exponential, which here fits as well.
    x = above_a_deductible(0)
    fit = gl.fit(x, "normal", truncation=(3, None))
    assert fit.log_likelihood - stats.expon.logpdf(x, 3, x.mean() - 3).sum() < DROP
    limits = fit.interval()
    assert (limits["mean"][0], limits["variance"][1]) == (-np.inf, np.inf)
    assert fit.quantile_interval(0.99)[0] == -np.inf


def test_quantile_limits_follow_a_curved_ridge():
    x, z = above_a_deductible(0), stats.norm.ppf(0.99)
    fit = gl.fit(x, "lognormal", truncation=(3, None))

    def loss(spread, quantile):
        member = stats.lognorm(spread, scale=quantile / np.exp(z * spread))
        return fit.log_likelihood - (member.logpdf(x) - member.logsf(3)).sum()

    low, high = fit.quantile_interval(0.99)
    assert low < 1e-6
    for limit in (low, high):
        found = optimize.minimize_scalar(loss, bounds=(0.2, 8), args=(limit,))
        assert found.fun == pytest.approx(DROP, abs=1e-5)


def test_underflow_is_no_limit():
    # As its shape goes to 0, a truncated Weibull becomes a Pareto, with a scale below all floats.
    x = above_a_deductible(1)
    fit = gl.fit(x, "weibull", truncation=(3, None))
    assert fit.log_likelihood - stats.pareto.logpdf(x, 1 / np.log(x / 3).mean(), 0, 3).sum() < DROP
    assert fit._likelihood.limit("shape", -1, DROP).value == 0
