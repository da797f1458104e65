"""Every family of scipy.stats, and those that need more than their declared facts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

import genlearn as gl

# These integrate numerically for each value.
SLOW = {"levy_stable", "studentized_range", "kstwo"}
EXAMPLES = {
    name: shapes
    for name, shapes in distcont + distdiscrete
    if isinstance(name, str) and name not in {*SLOW, "poisson_binom"}
}


def test_every_family_takes_a_negative_loc():
    for name, shapes in EXAMPLES.items():
        source, family = getattr(stats, name), gl.from_scipy(getattr(stats, name))
        frozen = source(*shapes, loc=-40)
        member = family(**dict(zip(family.domains(), [*shapes, -40], strict=False)))
        x = np.array([-39.9, -39.5, -39.0, -38.0, -31.0])
        with np.errstate(all="ignore"):
            expected = frozen.logpmf(x) if member.support.whole else frozen.logpdf(x)
        assert_allclose(member.log_prob(x), expected, err_msg=name)


def test_a_negative_loc_in_draws_and_fits():
    family = gl.from_scipy(stats.gamma)
    x = family(a=3, loc=-10).sample(400, rng=0)
    assert stats.kstest(x, stats.gamma(3, loc=-10).cdf).pvalue > 0.01
    for values, moved in [
        (x, x + 10),
        (gl.Censored.right(x, x < -6), gl.Censored.right(x + 10, x < -6)),
    ]:
        fit, own = gl.fit(values, family, fixed={"loc": -10}), gl.fit(moved, "gamma")
        assert fit.params["a"] == pytest.approx(own.params["shape"], rel=1e-6)
        assert_allclose(
            fit.quantile_interval(0.5), np.subtract(own.quantile_interval(0.5), 10), 1e-5
        )
    with pytest.raises(ValueError, match="from 0"):
        gl.fit(x, family)


@pytest.mark.parametrize(
    ("source", "shapes"),
    [
        (stats.triang, {"c": 0}),
        (stats.triang, {"c": 1}),
        (stats.trapezoid, {"c": 0, "d": 1}),
        (stats.rice, {"b": 0}),
        (stats.foldnorm, {"c": 0}),
        (stats.ncx2, {"df": 3, "nc": 0}),
        (stats.truncnorm, {"a": 0, "b": np.inf}),
        (stats.bernoulli, {"p": 1}),
        (stats.nbinom, {"n": 0.4, "p": 0.3}),
    ],
)
def test_ends_that_scipy_allows(source, shapes):
    assert_allclose(gl.from_scipy(source)(**shapes).cdf([0.3, 2]), source.cdf([0.3, 2], **shapes))


@pytest.mark.parametrize(
    ("source", "params"),
    [
        (stats.truncnorm, {"a": 2, "b": 1}),
        (stats.geom, {"p": 0}),
        (stats.poisson, {"mu": 1, "loc": 0.5}),
        (stats.boltzmann, {"lambda_": 1, "N": 0}),
    ],
)
def test_what_scipy_does_not_allow(source, params):
    with pytest.raises(ValueError, match=source.name):
        gl.from_scipy(source)(**params)


def test_the_size_of_nbinom_is_estimated():
    x = stats.nbinom.rvs(0.4, 0.1, size=500, random_state=0)
    fit, own = gl.fit(x, gl.from_scipy(stats.nbinom)), gl.fit(x, "negative_binomial")
    assert fit.params["n"] == pytest.approx(own.params["size"], rel=1e-6)


@pytest.mark.parametrize("loc", [0.5, 3.0])
def test_angles(loc):
    family = gl.from_scipy(stats.vonmises)
    x = stats.vonmises.rvs(2, loc, size=300, random_state=0)
    kappa, centre, _ = stats.vonmises.fit(x, fscale=1)
    fit = gl.fit(x, family)
    assert_allclose(list(fit.params.values()), [kappa, centre, 1], rtol=1e-9)
    length = np.cos(x - centre).mean()
    assert fit.stderr["loc"] == pytest.approx((300 * kappa * length) ** -0.5, rel=1e-5)
    assert stats.kstest(fit.distribution.cdf(x), "uniform").pvalue > 0.1
    assert_allclose(fit.distribution.quantile(0.8), stats.vonmises.ppf(0.8, kappa, centre))
    degrees = np.degrees(x) % 360
    turned = gl.fit(degrees, family, fixed={"scale": 180 / np.pi}).params
    assert_allclose([turned["kappa"], turned["loc"]], [kappa, np.degrees(centre)], rtol=1e-9)
    with pytest.raises(ValueError, match="more than one turn"):
        gl.fit(degrees, family)


def test_ends_that_are_shapes():
    x = stats.loguniform.rvs(2, 50, size=60, random_state=0)
    fit = gl.fit(x, gl.from_scipy(stats.loguniform))
    assert_allclose(list(fit.params.values()), [x.min(), x.max(), 0, 1], rtol=1e-6)


@pytest.mark.skipif(
    np.isnan(stats.truncpareto.pdf(2, -2, 5)), reason="this SciPy allows no negative power"
)
def test_an_end_that_is_the_scale():
    x = stats.truncpareto.rvs(-2, 5, size=60, random_state=0)
    fit, span = gl.fit(x, gl.from_scipy(stats.truncpareto)), x.max() / x.min()
    heights = stats.truncpareto.logpdf(x[:, None], np.r_[-4:-0.5:0.002], span + 1e-9, 0, x.min())
    assert fit.log_likelihood == pytest.approx(heights.sum(axis=0).max(), abs=1e-4)


@pytest.mark.parametrize(
    ("source", "regular", "irregular"),
    [(stats.genextreme, 0.4, 0.6), (stats.genpareto, -0.4, -0.6), (stats.tukeylambda, 0.3, 0.7)],
)
def test_an_abrupt_end_has_no_bound(source, regular, irregular):
    family = gl.from_scipy(source)
    members = (family(**{source.shapes: value}) for value in (regular, irregular))
    assert [member._irregularity() is None for member in members] == [True, False]
