"""What holds for every family of one number."""

import dataclasses
import json
import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import genlearn as gl
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families import FAMILIES, find_family
from genlearn.distributions.likelihood.maximum import estimate_columns
from genlearn.distributions.newton import Expansion
from genlearn.io.codec import decode, encode
from tests.distributions.members import MEMBERS, known, scipy_log_prob

every = pytest.mark.parametrize("member", MEMBERS.values(), ids=MEMBERS)
smooth = pytest.mark.parametrize("member", [m for m in MEMBERS.values() if m.smooth], ids=repr)


def test_no_family_escapes():
    assert FAMILIES.keys() <= MEMBERS.keys()


@every
def test_agrees_with_scipy(member):
    frozen, x, p = member.to_scipy(), member.sample(50, rng=0), [1e-6, 0.1, 0.55, 0.999]
    assert_allclose(member.log_prob(x), scipy_log_prob(member, x), atol=1e-12)
    assert_allclose(member.cdf(x), frozen.cdf(x), rtol=1e-11)
    assert_allclose(np.exp(member.log_survival(x)), frozen.sf(x), atol=1e-13)
    assert_allclose(member.quantile(p), frozen.ppf(p), rtol=1e-9)
    moments = frozen.stats()
    if member.name == "gompertz":
        # SciPy has no formula for these, and by default integrates less exactly.
        mean = frozen.expect(lambda x: x, ub=50, epsabs=0, epsrel=1e-13)
        moments = mean, frozen.expect(lambda x: (x - mean) ** 2, ub=50, epsabs=0, epsrel=1e-13)
    assert_allclose([member.mean, member.variance], moments, rtol=1e-11)


@every
def test_the_density_adds_up_to_the_cdf(member):
    low, high = member.quantile([0.01, 0.9])
    if member.support.whole:
        total = np.exp(member.log_prob(np.arange(low + 1, high + 1))).sum()
    else:
        total = integrate.quad(lambda x: np.exp(member.log_prob(x)), low, high)[0]
    assert total == pytest.approx(member.cdf(high) - member.cdf(low), abs=1e-7)


@every
def test_samples_follow_the_cdf(member):
    x, points = member.sample(20_000, rng=1), member.quantile([0.1, 0.3, 0.5, 0.7, 0.9])
    assert_allclose((x[:, None] <= points).mean(axis=0), member.cdf(points), atol=0.014)
    assert (x == member.sample(20_000, rng=1)).all()


@every
def test_edges(member):
    assert member.log_prob([np.nan, -np.inf, np.inf]).tolist() == [0, -np.inf, -np.inf]
    assert member.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="from 0 to 1"):
        member.quantile(1.5)
    name = member.estimable()[0]
    with pytest.raises(ValueError, match=name):
        dataclasses.replace(member, **{name: np.nan})


@smooth
def test_derivatives_equal_finite_differences(member):
    x, coordinates = member.sample(200, rng=2), Coordinates(type(member))
    own = coordinates.expand(member, x)
    differences = coordinates.differentiate(member, lambda at: at.log_prob(x))
    plain = Expansion.of(member.log_prob(x), differences, None)
    assert_allclose(own.score, plain.score, atol=1e-5)
    assert_allclose(own.hessian, plain.hessian, atol=1e-4)


@pytest.mark.parametrize("member", [m for m in MEMBERS.values() if m.regular], ids=repr)
def test_information_is_the_variance_of_the_score(member):
    if member.support.whole:
        x = np.arange(member.quantile(0), member.quantile(1 - 1e-12) + 1)
        weights = np.exp(member.log_prob(x))
    else:
        t = (np.arange(2000) + 0.5) / 2000
        x, weights = member.quantile(stats.beta.cdf(t, 4, 4)), stats.beta.pdf(t, 4, 4) / 2000

    def score(name):
        value = member.params[name]
        up, down = (dataclasses.replace(member, **{name: value + h}) for h in (1e-6, -1e-6))
        return (up.log_prob(x) - down.log_prob(x)) / 2e-6

    scores = np.array([score(name) for name in member.estimable()])
    assert_allclose(member.fisher_information(), scores * weights @ scores.T, rtol=1e-4, atol=1e-7)
    assert_allclose(member.score(x[:1900]), scores.T[:1900], rtol=1e-4, atol=1e-5)


@every
def test_the_estimate_is_a_maximum(member):
    x = member.sample(300, rng=3)
    fit = gl.fit(x, type(member), fixed=known(member))
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(scipy_log_prob(fit.distribution, x).sum())
    for name in fit.free:
        for factor in (1 - 1e-5, 1 + 1e-5):
            other = dataclasses.replace(fit.distribution, **{name: fit.params[name] * factor})
            assert other.log_prob(x).sum() <= fit.log_likelihood + 1e-10


@every
def test_weights_equal_repeated_rows(member):
    x, counts = member.sample(120, rng=4), np.arange(120) % 4
    weighted = gl.fit(x, type(member), weights=counts, fixed=known(member))
    repeated = gl.fit(x.repeat(counts), type(member), fixed=known(member))
    assert weighted.params == pytest.approx(repeated.params, rel=1e-8)
    assert weighted.stderr == pytest.approx(repeated.stderr, rel=1e-7, nan_ok=True)
    assert weighted.bic == pytest.approx(repeated.bic)


@every
def test_columns_together_equal_each_alone(member):
    x = member.sample((150, 4), rng=5)
    x[0, 2] = np.inf
    together = estimate_columns(x, type(member), fixed=known(member))
    assert together.converged.tolist() == [True, True, False, True]
    alone = gl.fit(x[:, 3], type(member), fixed=known(member))
    for name in alone.free:
        assert together.params[name][3] == pytest.approx(alone.params[name], rel=1e-8)


@every
def test_saving_round_trips(member):
    families = {member.name: type(member)}
    assert decode(json.loads(json.dumps(encode(member))), families).params == member.params
    assert pickle.loads(pickle.dumps(member)).params == member.params


_WITH_UNITS = [m for m in MEMBERS.values() if not m.support.whole and m.name != "beta"]


@pytest.mark.parametrize("member", _WITH_UNITS, ids=repr)
@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_units_do_not_matter(member, unit):
    x = member.sample(100, rng=6)
    plain, scaled = (gl.fit(x * u, type(member)) for u in (1, unit))
    assert scaled.log_likelihood + 100 * np.log(unit) == pytest.approx(plain.log_likelihood)
    assert scaled.distribution.quantile(0.9) / unit == pytest.approx(
        plain.distribution.quantile(0.9)
    )
    assert np.isfinite(scaled.parameter_covariance).all() == member.regular


@pytest.mark.parametrize(
    "member",
    [
        *(gl.Gamma(shape=shape, rate=1) for shape in (0.02, 1e13)),
        *(gl.Weibull(shape=shape, scale=1) for shape in (0.02, 1e9)),
        *(gl.LogLogistic(shape=shape, scale=1) for shape in (0.03, 1e9)),
        *(gl.Beta(a=a, b=b) for a, b in [(0.01, 50), (1e12, 3e12), (0.5, 1e12), (1e8, 2)]),
        *(gl.GeneralizedPareto(shape=shape, scale=1) for shape in (-0.3, 0, 8)),
        *(gl.NegativeBinomial(mean=m, size=s) for m, s in [(1e9, 0.02), (1e9, 1e8), (1e13, 3)]),
        gl.StudentT(df=0.2, location=1e6, scale=1),
        gl.ZeroInflatedPoisson(zero=0.9, rate=1e9),
        gl.Gumbel(location=1e9, scale=1e-3),
    ],
    ids=repr,
)
def test_extreme_shapes(member):
    x = member.sample(400, rng=0)
    fit = gl.fit(x, type(member))
    assert 0 <= fit.log_likelihood - member.log_prob(x).sum() < 8
    for name, error in fit.stderr.items():
        assert abs(fit.params[name] - member.params[name]) < 5 * error


def test_large_arguments_lose_no_digits():
    with mpmath.workdps(60):
        lg, log, big = mpmath.loggamma, mpmath.log, mpmath.mpf(2**40)
        x, share = big + 2**20, mpmath.mpf(0.25) + mpmath.mpf(2) ** -22
        beta = (big - 1) * log(share) + (3 * big - 1) * log(1 - share)
        pairs = [
            (gl.Poisson(rate=2**40), x, x * log(big) - big - lg(x + 1)),
            (gl.Gamma(shape=2**40, rate=1), x, (big - 1) * log(x) - x - lg(big)),
            (gl.Beta(a=2**40, b=3 * 2**40), share, beta + lg(4 * big) - lg(big) - lg(3 * big)),
            (
                gl.NegativeBinomial(mean=2**40, size=2**40),
                x,
                lg(x + big) - lg(big) - lg(x + 1) - (x + big) * log(2),
            ),
        ]
    for member, value, expected in pairs:
        assert member.log_prob(float(value)) == pytest.approx(float(expected), abs=1e-10)


@pytest.mark.parametrize(
    "member",
    [
        gl.Categorical(probabilities=[0.2, 0.3, 0.5], levels=list("abc")),
        gl.Multinomial(trials=5, probabilities=[0.2, 0.3, 0.5]),
        gl.MultivariateNormal(mean=[1, 2], covariance=[[2, 0.5], [0.5, 1]]),
        find_family("zero_inflated_gamma")(zero=0.4, shape=2, rate=3),
    ],
    ids=repr,
)
def test_scores_of_draws_vary_as_the_information_says(member):
    scores = member.score(member.sample(40_000, rng=0))
    spread = np.sqrt(np.diagonal(information := member.fisher_information()))
    assert_allclose(scores.mean(axis=0) / spread, 0, atol=0.02)
    assert_allclose((np.cov(scores.T) - information) / np.outer(spread, spread), 0, atol=0.07)


def test_parameters_go_by_keyword():
    with pytest.raises(TypeError, match=r"by keyword, as in Poisson\(rate=3\)"):
        gl.Poisson(3)


@pytest.mark.parametrize(
    ("shape", "simpler"),
    [
        (0, gl.LogNormal(log_mean=np.log(3), log_variance=0.25)),
        (1, gl.Weibull(shape=2, scale=3)),
        (0.5, gl.Gamma(shape=4, rate=4 / 3)),
        (-1, gl.from_scipy(stats.invweibull)(c=2, scale=3)),
    ],
)
def test_the_generalized_gamma_holds_simpler_families(shape, simpler):
    member, x = gl.GeneralizedGamma(scale=3, sigma=0.5, shape=shape), [0.8, 2, 9]
    for method in ("log_prob", "cdf", "log_survival"):
        assert_allclose(getattr(member, method)(x), getattr(simpler, method)(x), rtol=1e-10)
    assert_allclose(member.quantile(member.cdf(x)), x)
    assert member.mean == pytest.approx(simpler.mean)


@pytest.mark.parametrize("name", ["lognormal", "weibull", "normal", "student_t", "beta"])
def test_zeros_beside_a_density(name):
    rest, family = MEMBERS[name], find_family(f"zero_inflated_{name}")
    others = rest.sample(150, rng=0)
    fit, alone = gl.fit(np.r_[others, np.zeros(100)], family), gl.fit(others, name)
    assert list(fit.params.values()) == pytest.approx([0.4, *alone.params.values()], rel=1e-6)
    errors = [(0.24 / 250) ** 0.5, *alone.stderr.values()]
    assert list(fit.stderr.values()) == pytest.approx(errors, rel=1e-4)
    member = pickle.loads(pickle.dumps(fit.distribution))
    assert decode(json.loads(json.dumps(encode(member))), {}).params == member.params
    assert member.cdf(0) - member.cdf(-1e-300) == pytest.approx(0.4) == member.prob(0)
    assert member.quantile(0.97) == pytest.approx(alone.quantile(0.95))
    assert member.quantile(0.3) == 0
    draws = member.sample(50_000, rng=0)
    found = draws.mean(), draws.var(), draws[draws > member.quantile(0.3)].mean()
    assert found == pytest.approx((member.mean, member.variance, member.tail_mean(0.3)), rel=0.05)
