"""The density, the hazard, the mean of a tail and the plot of every family."""

import dataclasses

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import genlearn as gl
from tests.distributions.members import MEMBERS, Rayleigh, scipy_log_prob

every = pytest.mark.parametrize("member", MEMBERS.values(), ids=MEMBERS)


@every
def test_density_and_hazard(member):
    x = member.quantile([0.05, 0.5, 0.95])
    density = np.exp(scipy_log_prob(member, x))
    assert_allclose(member.prob(x), density, rtol=1e-11)
    reached = member.to_scipy().sf(x - member.support.whole)
    assert_allclose(member.hazard(x), density / reached, rtol=1e-9)
    assert member.hazard(-np.inf) == 0 and np.isnan(member.hazard(np.nan))


@every
def test_the_mean_of_a_tail(member):
    shares = np.array([0.1, 0.5, 0.99])
    for start, found in zip(member.quantile(shares), member.tail_mean(shares), strict=True):
        if member.support.whole:
            x = start + 1 + np.arange(500)
            mass, total = member.prob(x).sum(), member.prob(x) @ x
        else:
            end = member.quantile(1)
            mass = 1 - member.cdf(start)
            total = integrate.quad(lambda x: x * member.prob(x), start, end, epsrel=1e-10)[0]
        assert found == pytest.approx(total / mass if mass else start, rel=1e-7)


def test_heavy_and_far_tails():
    shapes, p = np.array([0.9, 1.0, 1.05, 3.0]), np.array([[0.0], [0.5], [1 - 1e-9]])
    pareto = gl.Pareto(shape=shapes, scale=1e6)
    factors = [np.inf, np.inf, 21, 1.5]
    assert_allclose(pareto.tail_mean(p), pareto.quantile(p) * factors, rtol=1e-8)
    normal = gl.Normal(mean=5, variance=4)
    assert_allclose(normal.tail_mean([0, 0.5, 1]), [5, 5 + 4 * stats.norm.pdf(0), np.inf])
    assert gl.StudentT(df=1, location=0, scale=1).tail_mean(0.9) == np.inf
    assert Rayleigh(scale=2).tail_mean(0) == pytest.approx(stats.rayleigh.mean(scale=2))
    excess = gl.Poisson(rate=1e10).tail_mean(0.5) - 1e10
    assert excess == pytest.approx(2e5 * stats.norm.pdf(0), rel=1e-4)


def test_a_hazard_whose_survival_underflows():
    x = 2000
    assert gl.Gamma(shape=2, rate=1).hazard(x) == pytest.approx(x / (1 + x), rel=1e-10)
    mass = mpmath.exp(-3) * mpmath.mpf(3) ** 400 / mpmath.factorial(400)
    expected = float(mass / mpmath.gammainc(400, 0, 3, regularized=True))
    assert gl.Poisson(rate=3).hazard(400) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("name", ["weibull", "poisson", "pareto", "gamma_mixture_2"])
def test_plots(name):
    member = MEMBERS[name]
    for axes, method in zip(member.plot().axes, ("prob", "cdf", "hazard"), strict=True):
        x, y = axes.lines[0].get_data()
        assert_allclose(y, getattr(member, method)(x))
    assert member.cdf(x[0] - member.support.whole) < 0.05 and member.cdf(x[-1]) > 0.98


def test_plots_of_arrays_levels_and_pairs():
    several = dataclasses.replace(MEMBERS["weibull"], shape=[0.5, 1, 3])
    (axes,) = several.plot(panel="hazard").axes
    assert [line.get_label() for line in axes.lines] == ["shape = 0.5", "shape = 1", "shape = 3"]
    coin = gl.Categorical(probabilities={"$a$": 0.3, "b": 0.7})
    assert [bar.get_width() for bar in coin.plot().axes[0].patches] == [0.3, 0.7]
    assert_allclose(coin.prob(["b", "c"]), [0.7, 0])
    pair = gl.MultivariateNormal(mean=[1, 2], covariance=[[2, 1], [1, 3]])
    half = pair.plot().axes[0].lines[0].get_xydata()
    assert_allclose(pair.prob(half), pair.prob(pair.mean) / 2)
