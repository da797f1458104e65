import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import genlearn as gl
from genlearn.distributions.families import FAMILIES
from tests.distributions.members import MEMBERS, known, scipy_log_prob

DROP = stats.chi2.ppf(0.95, 1) / 2


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "bernoulli"])
def test_censored_and_truncated_likelihoods(name):
    member = MEMBERS[name]
    low, limit, end = member.quantile([0.05, 0.3, 0.85])
    x = member.sample(300, rng=0)
    x = x[x >= low]
    lower = np.where(x <= limit, -np.inf, np.minimum(x, end))
    upper = np.where(x > end, np.inf, np.maximum(x, limit))
    # Truncation would leave a uniform's lower end undetermined.
    floor = low - member.support.whole if member.regular else -np.inf
    window = (low, None) if member.regular else None
    fit = gl.fit(gl.Censored(lower, upper), type(member), truncation=window, fixed=known(member))

    def log_likelihood(values):
        at = type(member)(**fit.params | dict(zip(fit.free, values, strict=True)))
        between = at.cdf(upper) - at.cdf(np.maximum(lower, floor))
        terms = np.where(lower == upper, np.exp(at.log_prob(x)), between) / (1 - at.cdf(floor))
        return np.log(terms + 1e-300).sum()

    best = np.array([fit.params[name] for name in fit.free])
    assert fit.log_likelihood == pytest.approx(log_likelihood(best))
    for step in 1e-4 * np.r_[np.eye(len(best)), -np.eye(len(best))]:
        assert log_likelihood(best * (1 + step)) <= fit.log_likelihood + 1e-7


def test_censoring_agrees_with_scipy():
    x = stats.weibull_min.rvs(1.5, scale=100, size=80, random_state=0)
    times, failed = np.minimum(x, 120), x < 120
    shape, _, scale = stats.weibull_min.fit(
        stats.CensoredData.right_censored(times, ~failed), floc=0
    )
    fit = gl.fit(gl.Censored.right(times, observed=failed), "weibull")
    assert fit.params == pytest.approx({"shape": shape, "scale": scale}, rel=1e-4)
    mirrored = gl.fit(gl.Censored.left(-times, failed), "normal").params
    assert -mirrored["mean"] == pytest.approx(
        gl.fit(gl.Censored.right(times, failed), "normal").params["mean"]
    )


def test_late_entry_is_time_at_risk():
    entry, end, died = np.array([0, 2, 5, 1.0]), np.array([3, 9, 6, 8.0]), [1, 0, 1, 1]
    fit = gl.fit(gl.Censored.right(end, died), "exponential", truncation=(entry, None))
    assert_allclose([fit.params["rate"], fit.stderr["rate"]], [3 / 18, 3**0.5 / 18], rtol=1e-7)


def test_zero_truncated_counts():
    x = np.array([1, 1, 2, 3, 1, 4, 2])
    rate = optimize.brentq(lambda r: r / -np.expm1(-r) - x.mean(), 0.1, 5)
    assert gl.fit(x, "poisson", truncation=(1, None)).params["rate"] == pytest.approx(rate)


def test_fixed_parameters():
    x = np.array([1.0, 2.0, 6.0])
    fit = gl.fit(x, "gamma", fixed={"shape": 2})
    assert fit.params == pytest.approx({"shape": 2, "rate": 2 / 3})
    assert fit.stderr == pytest.approx({"rate": 2 / 3 / 6**0.5})
    assert fit.aic == pytest.approx(2 - 2 * fit.log_likelihood)
    given = gl.fit(x, "normal", fixed={"mean": 0, "variance": 4})
    assert given.log_likelihood == pytest.approx(stats.norm.logpdf(x, 0, 2).sum())
    assert given.interval() == given.stderr == {} and "fixed" in str(given)


@pytest.mark.parametrize(("family", "outlier"), [("gumbel", -1e4), ("weibull", 1e30)])
def test_a_long_sample_with_an_outlier(family, outlier):
    x = np.append(MEMBERS[family].sample(140_000, rng=0), outlier)
    fit = gl.fit(x, family)
    top = scipy_log_prob(fit.distribution, x).sum()
    assert fit.log_likelihood == pytest.approx(top, rel=1e-10)
    for name, value in fit.params.items():
        for other in (value * (1 - 1e-5), value * (1 + 1e-5)):
            assert scipy_log_prob(FAMILIES[family](**fit.params | {name: other}), x).sum() < top


@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, lambda x: pl.DataFrame({"a": x})])
def test_empty_cells_are_counted(wrap):
    fit = gl.fit(wrap([1.0, None, 3.0]), "normal")
    assert fit.params == {"mean": 2, "variance": 1} and "1 empty cell" in str(fit)


@pytest.mark.parametrize(
    ("x", "family", "options", "message"),
    [
        ([0.1] * 7, "gamma", {}, "constant"),
        ([0.1] * 7, "normal", {}, "constant"),
        ([0.1] * 7, "uniform", {}, "constant"),
        ([1, -2, 3], "weibull", {}, "above 0.*-2.0 in row 1"),
        ([1, np.inf], "normal", {}, "finite.*inf"),
        ([1, 2.5], "poisson", {}, "whole numbers.*2.5"),
        ([1, 12], "binomial", {"fixed": {"trials": 10}}, "from 0 to 10.*12"),
        ([1, 2], "binomial", {}, "trials is never estimated"),
        (["1", "n/a"], "normal", {}, "'n/a'"),
        ([], "normal", {}, "no values"),
        ([1, 2], "gama", {}, "Did you mean 'gamma'"),
        ([1, 2], "gamma", {"fixed": {"scale": 1}}, "no parameter 'scale'"),
        ([1, 2], "gamma", {"fixed": {"rate": -1}}, "rate must be above 0"),
        ([1, 2], "gamma", {"weights": [1, -1]}, "not negative"),
        ([1, 2], "gamma", {"weights": [1]}, "one for each row"),
        ([1, 2, 5], "gamma", {"truncation": (2, None)}, "within the truncation"),
        ([1, 2, 5], "uniform", {"fixed": {"high": 4}}, "5.0.*impossible"),
        (gl.Censored.right([1, 2], [0, 0]), "weibull", {}, "censored on the same side"),
        (gl.Censored([1, 2, 0], [4, 5, 3]), "normal", {}, "could all be 3"),
        ([0] * 30 + [1, 2, -5, 9], "student_t", {}, "scale goes to 0"),
        (np.linspace(1, 2, 30), "generalized_pareto", {}, "below -1"),
    ],
)
def test_errors_name_the_cause(x, family, options, message):
    with pytest.raises(ValueError, match=message):
        gl.fit(x, family, **options)


def test_bad_censoring():
    with pytest.raises(ValueError, match="row 1"):
        gl.Censored(lower=[1, 5], upper=[2, 4])
    with pytest.raises(ValueError, match=r"row 1.*2\.0"):
        gl.Censored.right([1, 5], observed=[1, 2])


def test_intervals_of_a_normal_mean():
    x = stats.expon.rvs(size=200, random_state=0)
    fit, sides = gl.fit(x, "normal"), np.array([-1, 1])
    profile = x.mean() + sides * x.std() * np.sqrt(np.expm1(2 * DROP / 200))
    assert_allclose(fit.interval(method="profile")["mean"], profile, rtol=1e-8)
    assert_allclose(fit.quantile_interval(0.5, method="profile"), profile, rtol=1e-6)
    wald = stats.norm.interval(0.9, x.mean(), x.std() / 200**0.5)
    assert_allclose(fit.interval(level=0.9, method="wald")["mean"], wald)
    assert_allclose(fit.quantile_interval(0.5, level=0.9, method="wald"), wald)
    assert_allclose(fit.interval(level=0.9, method="bootstrap", rng=0)["mean"], wald, atol=0.015)
    assert_allclose(fit.quantile_interval(0.5, 0.9, method="bootstrap", rng=0), wald, atol=0.015)
    robust = stats.norm.interval(0.95, x.var(), np.std((x - x.mean()) ** 2) / 200**0.5)
    assert_allclose(fit.interval(method="sandwich")["variance"], robust)


@pytest.mark.parametrize("n", [2, 40])
def test_quantile_limits_are_where_the_profile_has_fallen(n):
    x = MEMBERS["weibull"].sample(n, rng=0)
    fit = gl.fit(x, "weibull")
    for limit in fit.quantile_interval(0.995, method="profile"):

        def loss(shape, limit=limit):
            scale = limit / (-np.log(0.005)) ** (1 / shape)
            return fit.log_likelihood - stats.weibull_min.logpdf(x, shape, scale=scale).sum()

        assert optimize.minimize_scalar(loss, bounds=(0.1, 50)).fun == pytest.approx(DROP, abs=1e-4)


def test_a_boundary_has_a_profile_but_no_wald_interval():
    fit = gl.fit([0] * 20, "bernoulli")
    assert_allclose(fit.interval(method="profile")["p"], [0, -np.expm1(-DROP / 20)], rtol=1e-7)
    with pytest.warns(UserWarning, match="at its limit"):
        assert np.isnan(fit.interval(method="wald")["p"]).all()
    x = np.linspace(0, 1, 50)
    light = gl.fit(x, "student_t")
    assert light.params["df"] == light.interval()["df"][1] == np.inf
    normal = gl.fit(x, "normal").quantile_interval(0.99, method="profile")
    assert light.quantile_interval(0.99)[1] >= normal[1] - 1e-3


def test_the_uniform_is_not_regular():
    fit = gl.fit([0.2, 1.0, 0.7, 0.4], "uniform", fixed={"low": 0})
    assert np.isnan(fit.stderr["high"]) and "do not apply" in str(fit)
    # The maximum of n values is below t times the end with probability t ** n.
    assert_allclose(fit.interval()["high"], [1, 0.05**-0.25], rtol=1e-7)
    with pytest.raises(ValueError, match="no Fisher information"):
        fit.distribution.fisher_information()


def test_names_stay_text():
    fit = gl.fit(pd.Series([3, 4, 3, 4], name="<b>$\\x$\x1b"), "negative_binomial")
    assert "<b>$" not in fit._repr_html_() and "\x1b" not in str(fit)
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["params"]["size"] == "inf"
    assert fit.plot(panel="cdf")._repr_png_().startswith(b"\x89PNG")
