import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl
from genlearn.distributions.likelihood.maximum import estimate_columns
from tests.distributions.members import Failures, Logistic, Rayleigh, Waiting


@pytest.mark.parametrize(
    ("member", "frozen"),
    [
        (Rayleigh(scale=3e8), stats.rayleigh(scale=3e8)),
        (Logistic(centre=1e4, width=0.01), stats.logistic(1e4, 0.01)),
        (Failures(p=0.05), stats.geom(0.05, loc=-1)),
        (Waiting(rate=1e-6), stats.expon(scale=1e6)),
    ],
)
def test_a_density_gives_everything_else(member, frozen):
    p = np.array([1e-5, 0.2, 0.5, 0.9999])
    x = frozen.ppf(p)
    assert_allclose(member.cdf(x), frozen.cdf(x), rtol=1e-7)
    assert_allclose(member.log_survival(x), frozen.logsf(x), rtol=1e-6, atol=1e-12)
    assert_allclose(member.quantile(p), x, rtol=1e-8)
    assert_allclose([member.mean, member.variance], frozen.stats(), rtol=1e-7)
    assert member.to_scipy().cdf(x[1]) == pytest.approx(frozen.cdf(x[1]))
    assert (member.sample(4000, rng=0) <= x[2]).mean() == pytest.approx(frozen.cdf(x[2]), abs=0.03)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_density_gives_errors_and_intervals(unit):
    x = stats.rayleigh.rvs(scale=unit, size=200, random_state=0)
    fit, scale = gl.fit(x, Rayleigh), np.sqrt((x**2).mean() / 2)
    assert_allclose([fit.params["scale"], fit.stderr["scale"]], [scale, scale / 800**0.5], 1e-7)
    assert_allclose(fit.distribution.fisher_information(), [[4 / scale**2]], rtol=1e-6)
    # The Rayleigh is a Weibull of shape 2.
    limits = gl.fit(x, "weibull", fixed={"shape": 2}).interval(method="profile")["scale"]
    assert_allclose(fit.interval()["scale"], np.divide(limits, 2**0.5), rtol=1e-7)

    y = stats.logistic.rvs(500, 2, size=200, random_state=0)
    expected = np.multiply(stats.logistic.fit(y), unit)
    assert_allclose(list(gl.fit(y * unit, Logistic).params.values()), expected, rtol=1e-6)


def test_a_density_is_enough_for_censoring_and_tests():
    x = stats.rayleigh.rvs(size=100, random_state=1)
    fit = gl.fit(gl.Censored.right(np.minimum(x, 1.5), x < 1.5), Rayleigh)
    expected = np.sqrt((np.minimum(x, 1.5) ** 2).sum() / (2 * (x < 1.5).sum()))
    assert fit.params["scale"] == pytest.approx(expected, rel=1e-7)
    assert gl.fit(x**3, Rayleigh).goodness_of_fit(repeats=39, rng=0).p_value == 1 / 40


def test_one_column_without_an_estimate_spares_the_rest():
    found = estimate_columns(np.array([[0.0, 1.0], [0.0, 3.0]]), Waiting)
    assert_allclose(found.params["rate"], [np.nan, 0.5])


def test_a_singular_information_matrix_is_reported():
    @dataclass(frozen=True, kw_only=True, eq=False)
    class Redundant(gl.Univariate):
        a: float = gl.parameter(gl.REAL)
        b: float = gl.parameter(gl.REAL)

        def _log_prob(self, x):
            return stats.norm.logpdf(x, self.a + self.b)

    with pytest.warns(UserWarning, match="singular"):
        fit = gl.fit([0.3, 1.2, 2.4, 0.9], Redundant)
    assert not fit.converged and np.isnan(fit.stderr["a"])


@pytest.mark.parametrize(
    ("source", "truth"), [(stats.burr, (3, 2, 0, 1e6)), (stats.genextreme, (-0.1, 1e5, 300))]
)
def test_from_scipy(source, truth):
    x = source.rvs(*truth, size=500, random_state=1)
    fit = pickle.loads(pickle.dumps(gl.fit(x, gl.from_scipy(source))))
    held = {"floc": 0} if source is stats.burr else {"loc": truth[-2]}
    expected = source.fit(x, *truth[:-2], scale=truth[-1], **held)
    assert_allclose(list(fit.params.values()), expected, rtol=1e-3)
    assert fit.log_likelihood >= source.logpdf(x, *expected).sum() - 1e-9


def test_from_scipy_has_the_errors_of_the_built_in_family():
    x = stats.gamma.rvs(3, size=100, random_state=0)
    adapted, own = gl.fit(x, gl.from_scipy(stats.gamma)), gl.fit(x, "gamma")
    assert adapted.stderr["a"] == pytest.approx(own.stderr["shape"], rel=1e-6)
    with pytest.raises(ValueError, match="without its parameters"):
        gl.from_scipy(stats.gamma(3))


def test_errors_are_not_differences_across_a_kink():
    x = stats.laplace.rvs(3, 2, size=1001, random_state=0)
    fit, scale = gl.fit(x, gl.from_scipy(stats.laplace)), abs(x - np.median(x)).mean()
    assert_allclose(list(fit.params.values()), [np.median(x), scale], rtol=1e-6)
    assert_allclose(list(fit.stderr.values()), scale / 1001**0.5, rtol=0.1)


def test_a_shape_that_ends_the_support_is_not_regular():
    x = stats.truncexpon.rvs(2, size=100, random_state=0)
    fit = gl.fit(x, gl.from_scipy(stats.truncexpon), fixed={"scale": 1})
    assert fit.params["b"] == pytest.approx(x.max()) and np.isnan(fit.stderr["b"])
