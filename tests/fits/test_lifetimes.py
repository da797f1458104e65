"""Against R's survreg, glm, glm.nb and survfit, in tests/reference/lifetimes.json."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl
from tests.support import public_table, reference


def entry(table, words):
    (found,) = (
        own for own in reference("lifetimes") if table in str(own["data"]) and words in own["fit"]
    )
    return found, found["data"] and public_table(found["data"])


def as_in_r(fit, parameter, column):
    table = fit.coefficients.filter(parameter=parameter)
    names = [term.replace("=", "").replace("intercept", "(Intercept)") for term in table["term"]]
    return dict(zip(names, table[column], strict=True))


@pytest.mark.parametrize(
    ("name", "family", "parameter"),
    [
        ("imotor", "lognormal", "log_mean"),
        ("capacitor", "weibull", "scale"),
        ("veteran", "log_logistic", "scale"),
    ],
)
def test_survreg(name, family, parameter):
    expected, table = entry(name, "; covariate")
    table["inverse_kt"] = 11604.5 / (table.get("temp", 0) + 273.15)
    life = gl.Censored.right(table.time, table.status)
    fit, constant = gl.fit(life, family, covariates=table[[*expected["at"]]]), gl.fit(life, family)
    assert fit.log_likelihood == pytest.approx(expected["loglik"], rel=1e-9)
    assert as_in_r(fit, parameter, "estimate") == pytest.approx(expected["coefficients"], rel=1e-6)
    assert as_in_r(fit, parameter, "stderr") == pytest.approx(expected["stderr"], rel=1e-6)
    at = fit.at(expected["at"])
    assert at.distribution.quantile(0.1) == pytest.approx(expected["quantile_10"], rel=1e-6)
    limits = at.quantile_interval(0.1, method="wald_link")
    assert_allclose(limits, expected["quantile_10_wald_on_logs"], rtol=1e-6)
    gain = expected["loglik"] - expected["loglik_without"]
    assert gl.likelihood_ratio(constant, fit).statistic == pytest.approx(2 * gain)


def test_groups():
    expected, table = entry("capacitor", "category")
    life, group = gl.Censored.right(table.time, table.status), table.temperature.astype("category")
    on_scale = gl.fit(life, "weibull", covariates=group)
    on_both = gl.fit(life, "weibull", covariates={"scale": group, "shape": group})
    assert on_scale.log_likelihood == pytest.approx(expected["loglik_on_scale"], rel=1e-9)
    assert on_both.log_likelihood == pytest.approx(expected["loglik_on_scale_and_shape"], rel=1e-9)
    test = gl.likelihood_ratio(gl.fit(life, "weibull"), on_scale)
    assert (test.p_value, test.df) == pytest.approx((expected["p_value_against_none"], 1))


def test_glm():
    expected, table = entry("car_claims", "poisson")
    columns = table[["District", "Age"]].astype("category")
    fit = gl.fit(table.Claims, "poisson", exposure=table.Holders, covariates=columns)
    assert fit.log_likelihood == pytest.approx(expected["loglik"], rel=1e-9)
    # R takes another level of Age as the base.
    terms, rate = expected["coefficients"], fit.at({"District": 4, "Age": ">35"}).distribution.rate
    assert np.log(rate) == pytest.approx(
        terms["(Intercept)"] + terms["District4"] + terms["Age>35"]
    )
    expected, _ = entry("car_claims", "negative_binomial")
    fit = gl.fit(table.Claims, "negative_binomial", exposure=table.Holders)
    assert fit.log_likelihood == pytest.approx(expected["loglik"], rel=1e-9)
    assert as_in_r(fit, "mean", "estimate") == pytest.approx(expected["coefficients"], rel=1e-6)
    assert fit.params["size"] == pytest.approx(expected["size"], rel=1e-5)


def test_limits_of_quantiles_and_survival():
    expected, table = entry("genfan", "shifted_weibull")
    life = gl.Censored.right(table.hours, table.status)
    with pytest.raises(ValueError, match="grows without bound"):
        gl.fit(life, gl.from_scipy(stats.weibull_min, shifted=True))
    for shift, height in zip(expected["shift"][:5], expected["profile_loglik"], strict=False):
        fit = gl.fit(life, "shifted_weibull", fixed={"shift": shift})
        assert fit.log_likelihood == pytest.approx(height, rel=1e-6) and fit.stderr["shape"] > 0
    (expected,) = (own for own in reference("lifetimes") if "survival_8000" in own)
    fit = gl.fit(life, "weibull")
    assert fit.quantile(0.1) == pytest.approx(expected["quantile_10"])
    assert_allclose(
        fit.quantile_interval(0.1, method="profile"), expected["quantile_10_profile"], rtol=1e-5
    )
    wald = fit.quantile_interval(0.1, method="wald_link")
    assert_allclose(wald, expected["quantile_10_wald_on_logs"], rtol=1e-5)
    assert fit.survival(8000) == pytest.approx(expected["survival_8000"])
    assert_allclose(
        fit.survival_interval(8000, method="profile"), expected["survival_8000_profile"], rtol=1e-5
    )
    curve = gl.kaplan_meier(life).table.select("time", "survival", "low", "high")
    assert_allclose(curve, pd.DataFrame(expected["kaplan_meier_log_log"]), rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "family", "share"),
    [
        ("bearings", "shifted_weibull", 10),
        ("bearings", gl.from_scipy(stats.weibull_min, shifted=True), 10),
        ("portpirie", "generalized_extreme", 99),
    ],
)
def test_quantiles_near_a_moving_end(name, family, share):
    expected, table = entry(name, "")
    limits = gl.fit(table, family).quantile_interval(share / 100)
    assert_allclose(limits, expected[f"quantile_{share}_profile"], rtol=1e-4)


def test_a_pareto_of_known_scale_is_regular():
    expected, table = entry("danish", "pareto")
    fit = gl.fit(table.iloc[:, -1], "pareto", fixed={"scale": 1})
    assert fit.stderr == pytest.approx(expected["stderr"]) and not fit.notes


def test_no_failures():
    limit, running = entry("None", "")[0]["scale_above"], gl.Censored.right([8064] * 10, [0] * 10)
    fit = gl.fit(running, "weibull", fixed={"shape": 2})
    assert fit.params == {"shape": 2, "scale": np.inf} and "Nothing has failed" in str(fit)
    assert fit.interval(side="lower")["scale"] == pytest.approx((limit, np.inf))
    life = stats.weibull_min(2, scale=limit)
    assert fit.quantile_interval(0.1, side="lower") == pytest.approx((life.ppf(0.1), np.inf))
    assert fit.survival_interval(8064, side="lower") == pytest.approx((0.05**0.1, 1))
    # The handbooks' limit is twice the time on test over a chi-square of two degrees of freedom.
    fit = gl.fit(running, "exponential", weights=[3] * 10, truncation=(64, None))
    for level in (0.5, 0.9):
        least = 2 * 30 * 8000 / stats.chi2.ppf(level, 2)
        assert fit.mean_interval(level, side="lower") == pytest.approx((least, np.inf))
        assert fit.interval(level, side="upper")["rate"] == pytest.approx((0, 1 / least))
    assert fit.interval(0.8) == fit.interval(0.9, side="upper")
    with pytest.warns(UserWarning, match="no wald interval"):
        fit.interval(method="wald")
    with pytest.raises(ValueError, match="Weibull of fixed shape"):
        gl.fit(running, "weibull")
