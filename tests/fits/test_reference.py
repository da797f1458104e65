"""R's answers, NIST's, and the awkward cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from tests.support import case, public_table, reference


def each(name):
    return pytest.mark.parametrize("own", reference(name), ids=lambda own: own["name"])


@each("fits")
def test_fits(own):
    table = public_table(own["data"])
    x = gl.Censored(lower=table.lower, upper=table.upper) if own["censored"] else table.x
    fit = gl.fit(x, own["family"])
    assert fit.params == pytest.approx(own["params"], rel=1e-6)
    assert fit.stderr == pytest.approx(own["stderr"], rel=1e-4)
    assert_allclose([fit.log_likelihood, fit.aic], [own["loglik"], own["aic"]], rtol=1e-10)
    limits = fit.interval(method="profile")
    for name, expected in own["profile95"].items():
        assert_allclose(limits[name], expected, rtol=1e-4)


@each("missing")
def test_empty_cells(own):
    fit = gl.fit(public_table(own["data"]), "multivariate_normal")
    assert_allclose(fit.params["mean"], own["mean"], rtol=1e-6)
    assert_allclose(fit.params["covariance"], own["covariance"], rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(own["loglik"], abs=1e-6)


@each("nist")
def test_nist(own):
    fit = gl.fit(public_table(own["data"]).x, "normal")
    assert_allclose(fit.params["mean"], own["mean"], rtol=1e-14)
    # Rounding NumAcc4's decimals to floats already moves its variance by 1.2e-8.
    assert_allclose(fit.params["variance"], own["variance_mle"], rtol=2e-8)


@pytest.mark.parametrize(
    ("name", "params", "errors", "log_likelihood"),
    [
        ("large_units", [0.711649573, 2.380225852e-9], [0.0960255, 4.50183e-10], -1637.7734),
        ("huge_shape", [4.293603366e12, 429360.3578], [6.78878e11, 67887.8], -239.4368),
    ],
)
def test_gamma_cases(name, params, errors, log_likelihood):
    fit = gl.fit(case(f"gamma_{name}").x, "gamma")
    assert_allclose(list(fit.params.values()), params, rtol=1e-6)
    assert_allclose(list(fit.stderr.values()), errors, rtol=1e-3)
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)


def test_zero_weights_hide_impossible_values():
    table = case("gamma_weights")
    fit = gl.fit(table.x, "gamma", weights=table.w)
    assert_allclose(list(fit.params.values()), [5.430488642, 1.182756039], rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(-81.0900, abs=1e-3)


def test_beta_on_the_boundary():
    with pytest.raises(ValueError, match=r"'x'.*must lie strictly between 0 and 1, but 3 values"):
        gl.fit(case("beta_boundary").x, "beta")


def test_underdispersed_counts():
    fit = gl.fit(case("underdispersed").x, "negative_binomial")
    assert fit.params == pytest.approx({"mean": 4.84, "size": np.inf})
    assert fit.stderr == pytest.approx({"mean": 0.22, "size": np.nan}, nan_ok=True)
    assert fit.log_likelihood == pytest.approx(-192.3707, abs=1e-3)
    assert fit.converged and "size is at its limit" in str(fit)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
def test_large_counts(dtype):
    x = case("large_counts").x.astype(dtype)
    fit = gl.fit(x, "poisson")
    assert fit.params["rate"] == pytest.approx(2100010557.96667, rel=1e-10)
    assert fit.stderr["rate"] == pytest.approx(5916.095, rel=1e-3)
    assert fit.log_likelihood == pytest.approx(-726.6923, abs=1e-3)
    assert gl.fit(x, "normal").params["variance"] == pytest.approx(1931996769.53, rel=1e-6)


def test_skewed_values_are_not_normal():
    result = gl.fit(case("skewed").x, "normal").goodness_of_fit(rng=0)
    assert result.statistic == pytest.approx(1.90749, rel=1e-4)
    assert result.tests["kolmogorov_smirnov"][0] == pytest.approx(0.114969, rel=1e-4)
    assert max(p for _, p in result.tests.values()) < 0.02
