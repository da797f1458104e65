import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import genlearn as gl
from tests.support import case

DROP = stats.chi2.ppf(0.95, 1) / 2
HOURS = gl.Weibull(shape=1.5, scale=1000).sample(40, rng=0)


def test_a_limiting_family_does_not_hide_a_higher_maximum():
    table = case("decade_intervals")
    fit = gl.fit(gl.Censored(table.last_ok, table.first_failed), "student_t")
    assert fit.log_likelihood == pytest.approx(-118.795, abs=0.01)
    assert fit.params == pytest.approx({"df": 0.527, "location": 98.8, "scale": 62.5}, rel=1e-3)


def test_few_failures_among_many():
    table = case("few_failures")
    fit = gl.fit(gl.Censored.right(table.weeks, table.failed), "gumbel", weights=table.units)
    assert fit.log_likelihood == pytest.approx(-62.730, abs=0.001)
    assert fit.params == pytest.approx({"location": 623.1, "scale": 272.9}, abs=0.05)


def test_an_infinite_density_is_no_estimate():
    x = stats.gamma.rvs(0.4, 10, size=30, random_state=0)
    for covariates in (None, np.arange(30)):
        with pytest.raises(ValueError, match="grows without bound"):
            gl.fit(x, "shifted_weibull", covariates=covariates)


@pytest.mark.parametrize("family", ["uniform", "pareto", "shifted_weibull"])
def test_an_irregular_fit_has_its_quantiles_within_their_limits(family):
    fit, shares = gl.fit(HOURS + 500, family), [0.1, 0.9]
    low, high = fit.quantile_interval(shares)
    assert (low < fit.quantile(shares)).all() and (fit.quantile(shares) < high).all()


def test_an_exponential_has_one_set_of_limits_for_everything():
    fit, mean = gl.fit(HOURS, "exponential"), HOURS.mean()

    def excess(ratio):
        return 40 * (ratio - 1 - np.log(ratio)) - DROP

    means = mean / np.array([optimize.brentq(excess, 1, 9), optimize.brentq(excess, 0.1, 1)])
    assert_allclose(fit.mean_interval(method="profile"), means)
    assert_allclose(
        fit.survival_interval([100, 2000], method="profile"),
        np.exp(-np.outer(1 / means, [100, 2000])),
    )
    assert_allclose(
        fit.quantile_interval([0.5, 0.9], method="profile"), np.outer(means, np.log([2, 10]))
    )
    logs = np.exp(stats.norm.interval(0.95, np.log(mean), 40**-0.5))
    assert_allclose(fit.mean_interval(method="wald_link"), logs)
    assert_allclose(fit.interval(method="wald_link")["rate"], 1 / logs[::-1])
    assert fit.coefficients.row(0)[2:] == pytest.approx((-np.log(mean), 40**-0.5))
    exact = stats.chi2.interval(0.95, 80, scale=1 / (80 * mean))
    assert_allclose(fit.interval()["rate"], exact)
    assert all(f"{limit:.6g}" in str(fit) for limit in exact)


@pytest.mark.parametrize(
    "method", ["auto", "profile", "wald", "wald_link", "sandwich", "bootstrap"]
)
def test_one_sided_limits(method):
    fit, how = gl.fit(HOURS, "weibull"), {"method": method, "repeats": 40, "rng": 0}
    low, high = fit.interval(0.8, **how)["shape"]
    assert fit.interval(0.9, side="lower", **how)["shape"] == pytest.approx((low, np.inf))
    assert fit.interval(0.9, side="upper", **how)["shape"] == pytest.approx((0, high))
    low = fit.survival_interval(500, 0.8, **how)[0]
    assert fit.survival_interval(500, 0.9, side="lower", **how) == pytest.approx((low, 1))


def test_the_limit_of_an_end_is_one_sided_already():
    fit = gl.fit([0.2, 1.0, 0.7, 0.4], "uniform", fixed={"low": 0})
    assert fit.interval(side="upper")["high"][1] == pytest.approx(0.05**-0.25)


def test_a_mean_that_may_not_exist():
    fit = gl.fit(gl.LogLogistic(shape=1.2, scale=1).sample(25, rng=1), "log_logistic")
    assert fit.interval()["shape"][0] < 1 < fit.params["shape"]
    low, high = fit.mean_interval()
    assert 0 < low < fit.distribution.mean < high == np.inf


def test_a_truncated_fit_answers_for_all_values_or_for_the_recorded():
    x = HOURS[HOURS > 300]
    fit, excesses = gl.fit(x, "exponential", truncation=(300, None)), gl.fit(x - 300, "exponential")
    assert fit.quantile(0.9) == pytest.approx(excesses.quantile(0.9))
    assert fit.quantile(0.9, truncated=True) == pytest.approx(300 + excesses.quantile(0.9))
    limits = fit.quantile_interval(0.9, truncated=True)
    assert_allclose(limits, np.add(300, excesses.quantile_interval(0.9)))
    assert_allclose(fit.survival_interval(800, truncated=True), excesses.survival_interval(500))
    assert "truncation" in str(fit)


def test_scipys_censored_data():
    low, high = [1, 2, -np.inf, 4, 3, 7], [1, 3, 2, np.inf, 3, 9]
    theirs = stats.CensoredData.interval_censored(low, high)
    expected = gl.fit(gl.Censored(low, high), "gamma").params
    assert gl.fit(theirs, "gamma").params == pytest.approx(expected)
    with pytest.raises(ValueError, match="forgets the order"):
        gl.fit(theirs, "gamma", weights=np.arange(6))


def test_kaplan_meier():
    times, failed, groups = HOURS.round(-2), np.arange(40) % 3 > 0, np.arange(40) % 2 == 0
    curve = gl.kaplan_meier(gl.Censored.right(times, failed), groups=groups, level=0.9)
    theirs = stats.ecdf(stats.CensoredData.right_censored(times[groups], ~failed[groups])).sf
    table = curve.table.filter(group=True)
    assert_allclose(table["survival"], theirs.probabilities)
    with pytest.warns(RuntimeWarning):
        low = theirs.confidence_interval(0.9, method="log-log").low.probabilities
    assert_allclose(table["low"].to_numpy()[low > 0], low[low > 0])
    assert "at_risk" in str(curve) and len(curve.plot().axes[0].get_legend().texts) == 2
    late = gl.kaplan_meier([2, 4, 5], weights=[1, 2, 1], truncation=([0, 0, 2], None))
    assert late.table["at_risk"].to_list() == [3, 3, 1]
    with pytest.raises(ValueError, match="right-censored"):
        gl.kaplan_meier(gl.Censored([1, 2], [3, 4]))


def test_the_probability_plot_is_on_the_familys_paper():
    fit, middles = gl.fit(HOURS, "weibull"), (np.arange(40) + 0.5) / 40
    (axes,) = fit.plot(panel="probability").axes
    x, heights = axes.lines[0].get_data()
    assert axes.get_xscale() == "log" and len(axes.collections) == 1
    assert_allclose(x, np.sort(HOURS))
    assert np.corrcoef(heights, np.log(-np.log1p(-middles)))[0, 1] == pytest.approx(1)
    (axes,) = fit.plot(panel="tail").axes
    x, shares = axes.lines[1].get_data()
    assert_allclose(shares, fit.survival(x))
    assert axes.get_xscale() == axes.get_yscale() == "log"
