import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import genlearn as gl
from genlearn.distributions.families import FAMILIES
from tests.distributions.members import MEMBERS, known

DROP = stats.chi2.ppf(0.95, 1) / 2


def lives(n=120, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"heat": rng.normal(150, 20, n), "maker": rng.choice(list("abc"), n)})
    scale = np.exp(9 - 0.02 * table.heat + 0.5 * (table.maker == "b"))
    age, end = scale * rng.weibull(2, n), rng.uniform(0, 1500, n)
    return table.assign(time=np.minimum(age, end), failed=age <= end)


TABLE = lives()
LIFE, COLUMNS = gl.Censored.right(TABLE.time, TABLE.failed), TABLE[["heat", "maker"]]
DESIGN = np.c_[np.ones(120), TABLE.heat - 150, TABLE.maker == "b", TABLE.maker == "c"]


@pytest.fixture(scope="module")
def fit():
    return gl.fit(LIFE, "weibull", covariates=COLUMNS)


def log_likelihood(log_shape, coefficients):
    z = np.exp(log_shape) * (np.log(TABLE.time.to_numpy()) - DESIGN @ coefficients)
    return (
        TABLE.failed.to_numpy() @ (log_shape + z - np.log(TABLE.time.to_numpy())) - np.exp(z).sum()
    )


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "uniform"])
def test_a_category_on_every_parameter_is_a_fit_to_each_group(name):
    member, rng = MEMBERS[name], np.random.default_rng(1)
    fixed = known(member) | ({"scale": member.scale} if name == "pareto" else {})
    x, group, weights = member.sample(600, rng=2), np.arange(600) % 2 == 0, rng.integers(1, 3, 600)
    end = member.quantile(0.9) if name != "bernoulli" else 1

    def fitted(rows, **options):
        values = gl.Censored.right(np.minimum(x, end)[rows], (x <= end)[rows])
        return gl.fit(values, name, weights=weights[rows], fixed=fixed, **options)

    parts = fitted(~group), fitted(group)
    whole = fitted(slice(None), covariates={own: {"g": group} for own in parts[0].free})
    assert whole.log_likelihood == pytest.approx(sum(own.log_likelihood for own in parts), abs=1e-5)
    if member.smooth:
        assert whole.at({"g": True}).distribution.params == pytest.approx(parts[1].params, rel=1e-5)
        base = whole.coefficients.filter(term="intercept")["stderr"]
        assert_allclose(base, parts[0].coefficients["stderr"], rtol=1e-4)


def test_a_normal_is_least_squares():
    X = np.random.default_rng(0).normal(size=(50, 2))
    y = 1e6 + X @ [2e3, -1e3] + np.random.default_rng(1).normal(size=50)
    fit, design = gl.fit(y, "normal", covariates=X), np.c_[np.ones(50), X]
    best, (squares,), *_ = np.linalg.lstsq(design, y)
    assert_allclose(list(fit.params.values()), [*best, squares / 50], rtol=1e-8)
    inverse = np.linalg.inv(design.T @ design)
    assert_allclose(fit.parameter_covariance[:3, :3], inverse * squares / 47, rtol=1e-6)
    meat = design.T * (y - design @ best) ** 2 @ design
    robust = stats.norm.interval(0.95, best[1], (inverse @ meat @ inverse)[1, 1] ** 0.5)
    assert_allclose(fit.interval(method="sandwich")["mean[x0]"], robust, rtol=1e-9)
    assert_allclose(
        fit.interval(method="bootstrap", repeats=400, rng=0)["mean[x0]"], robust, atol=0.07
    )
    assert_allclose(fit.distribution.mean, design @ best)


def test_a_laplace_is_least_absolute_deviations():
    rng = np.random.default_rng(0)
    design = np.c_[np.ones(80), rng.normal(size=(80, 4))]
    y = design @ np.arange(5) + rng.laplace(size=80)
    least = -optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(5), bounds=(-1, 1)).fun
    fit = gl.fit(y, "laplace", covariates=design[:, 1:])
    assert fit.log_likelihood == pytest.approx(-80 * (np.log(2 * least / 80) + 1), abs=1e-6)
    for limit in fit.at(np.zeros((1, 4))).quantile_interval(0.5):
        held = optimize.linprog(limit - y, A_eq=design.T[1:], b_eq=np.zeros(4), bounds=(-1, 1))
        assert 80 * np.log(-held.fun / least) == pytest.approx(DROP, abs=1e-3)


def test_limits_are_where_the_profile_has_fallen(fit):
    def fall(coefficients):
        found = optimize.minimize(
            lambda t: -log_likelihood(t[0], coefficients(t)), [0.7, -0.02, 0.4, 0]
        )
        return fit.log_likelihood + found.fun

    for limit in fit.interval(method="profile")["scale[maker=b]"]:
        assert fall(lambda t, b=limit: [6 + t[2], t[1], b, t[3]]) == pytest.approx(DROP, abs=1e-5)
    at = fit.at({"heat": 150, "maker": "a"})
    points = [(age, 0.9) for age in at.quantile_interval(0.1, method="profile")]
    for age, share in points + [
        (300, share) for share in at.survival_interval(300, method="profile")
    ]:

        def through(t, age=age, share=share):
            return [np.log(age) - np.log(-np.log(share)) / np.exp(t[0]), *t[1:]]

        assert fall(through) == pytest.approx(DROP, abs=1e-5)


def test_units_offsets_and_libraries_make_no_difference(fit):
    other = pl.DataFrame({"heat": TABLE.heat.to_numpy() * 1e-9 + 1e-3, "maker": list(TABLE.maker)})
    again = gl.fit(gl.Censored.right(TABLE.time * 1e12, TABLE.failed), "weibull", covariates=other)
    assert_allclose(
        again.interval()["scale[heat]"], np.multiply(fit.interval()["scale[heat]"], 1e9), rtol=1e-6
    )
    days = np.datetime64("2020-01-01") + (TABLE.heat.to_numpy() * 864e8).astype("timedelta64[us]")
    dated = gl.fit(LIFE, "weibull", covariates={"made": days, "maker": TABLE.maker})
    assert dated.params["scale[made]"] == pytest.approx(fit.params["scale[heat]"])
    median = dated.at({"made": "2020-01-31", "maker": "c"}).quantile(0.5)
    assert median == pytest.approx(fit.at({"heat": 30, "maker": "c"}).quantile(0.5))


def test_late_entry_is_exposure():
    entry = TABLE.time / 3
    timed = gl.fit(LIFE, "exponential", covariates=COLUMNS, truncation=(entry, None))
    counted = gl.fit(1 * TABLE.failed, "poisson", covariates=COLUMNS, exposure=TABLE.time - entry)
    assert timed.params == pytest.approx(counted.params, rel=1e-6)
    assert timed.stderr == pytest.approx(counted.stderr, rel=1e-6)
    rate = counted.at(COLUMNS.iloc[0], exposure=100).distribution.rate
    assert rate == pytest.approx(100 * timed.distribution.rate[0])


def test_a_long_sample_is_fitted_on_all_its_rows():
    rng = np.random.default_rng(0)
    group, years = rng.integers(2, size=110_000), rng.uniform(1, 2, 110_000)
    counts = rng.poisson(years * (1 + group))
    rates = np.bincount(group, counts) / np.bincount(group, years)
    fit = gl.fit(counts, "poisson", covariates=group, exposure=years)
    assert_allclose(fit.at([0, 1]).distribution.rate, rates, rtol=1e-7)
    error = np.sqrt((1 / np.bincount(group, counts)).sum())
    assert fit.stderr["rate[x0]"] == pytest.approx(error, rel=1e-5)


def test_a_parameter_on_its_boundary():
    counts, dose = np.array([3, 4, 4, 5, 6, 6, 8, 8]), np.arange(8.0)
    fit, poisson = (gl.fit(counts, f, covariates=dose) for f in ("negative_binomial", "poisson"))
    assert fit.params["size"] == np.inf and "at its limit" in str(fit)
    assert fit.stderr["mean[x0]"] == pytest.approx(poisson.stderr["rate[x0]"])
    low, high = fit.interval()["size"]
    held = gl.fit(counts, "negative_binomial", covariates=dose, fixed={"size": low})
    assert (fit.log_likelihood - held.log_likelihood, high) == pytest.approx((DROP, np.inf))
    assert gl.likelihood_ratio(poisson, fit).p_value == 1


def test_several_rows_at_once(fit):
    at, second = fit.at(COLUMNS[:3]), fit.at(COLUMNS.iloc[1])
    assert_allclose(at.distribution.scale, fit.distribution.scale[:3])
    assert_allclose(np.array(at.mean_interval())[:, 1], second.mean_interval())
    assert "maker" in str(at)


def test_empty_cells_are_counted():
    gaps = COLUMNS.mask(np.eye(120, 2, dtype=bool))
    fit, rest = (
        gl.fit(TABLE.time, "gamma", covariates=gaps),
        gl.fit(TABLE.time[2:], "gamma", covariates=COLUMNS[2:]),
    )
    assert fit.params == pytest.approx(rest.params)
    assert "2 rows with an empty cell in 'heat', 'maker'" in fit.notes[0]
    assert_allclose(fit.distribution.rate, [np.nan, np.nan, *rest.distribution.rate])
    with pytest.raises(ValueError, match="same rows"):
        gl.likelihood_ratio(gl.fit(TABLE.time, "gamma"), fit)


@pytest.mark.parametrize(
    ("x", "family", "options", "message"),
    [
        (
            LIFE,
            "weibull",
            {"covariates": COLUMNS.assign(f=TABLE.heat * 1.8 + 32)},
            "collinear: 'f' follows from 'heat',",
        ),
        (LIFE, "weibull", {"covariates": COLUMNS.assign(k=0.1)}, "'k' is constant"),
        (
            LIFE,
            "lognormal",
            {"covariates": TABLE.maker.where(TABLE.failed, "d")},
            "'d' of 'maker' has no failures",
        ),
        (
            LIFE,
            "lognormal",
            {"covariates": TABLE.heat * ~TABLE.failed},
            r"ran off in 'log_mean\[x0\]'",
        ),
        (
            LIFE,
            "weibull",
            {"covariates": TABLE.time.astype(str)[::-1].reset_index(drop=True)[:5]},
            "5 values for 120",
        ),
        (LIFE, "weibull", {"covariates": ["heat"]}, "not their names"),
        (LIFE, "weibull", {"covariates": {"scal": COLUMNS}}, "Did you mean 'scale'"),
        (LIFE, "weibull", {"covariates": {"shape": COLUMNS}, "fixed": {"shape": 2}}, "is fixed"),
        (LIFE, "weibull", {"exposure": TABLE.heat}, "counts"),
        (LIFE, "uniform", {"covariates": COLUMNS}, "ends of its support"),
        ([0, 0, 1, 2], "poisson", {"covariates": list("aabb")}, "'a' of 'x0' has only the value 0"),
        ([0, 0, 1, 1], "bernoulli", {"covariates": [1, 2, 3, 4]}, "separate"),
        ([1, 2, 3, 4], "normal", {"covariates": [1, 2, 3, 4]}, "exactly"),
        ([1, 2], "poisson", {"exposure": [0, 1]}, "exposure of 0 in row 0"),
        ([1, 2], "poisson", {"exposure": [1, -1]}, "row 1"),
        ([1, 2], "poisson", {"covariates": [1, np.inf]}, "inf in row 1"),
        (list("ab"), "categorical", {"covariates": [1, 2]}, "neither covariates"),
    ],
)
def test_errors_name_the_cause(x, family, options, message):
    with pytest.raises(ValueError, match=message):
        gl.fit(x, family, **options)


def test_answers_need_the_covariates(fit):
    with pytest.raises(ValueError, match=r"fit\.at"):
        fit.quantile_interval(0.1)
    for given, message in [
        ({"heat": 1}, "No value is given for 'maker'"),
        ({"heat": 1, "maker": "d"}, "no level 'd'"),
        ({"heat": "hot", "maker": "a"}, "a number, not 'hot'"),
        ({"heat": None, "maker": "a"}, "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.at(given)


def test_likelihood_ratio(fit):
    pooled = gl.fit(TABLE.time, "normal")
    parts = [part.time for _, part in TABLE.groupby("maker")]
    ratio = stats.f_oneway(*parts).statistic
    test = gl.likelihood_ratio(pooled, gl.fit(TABLE.time, "normal", covariates=TABLE.maker))
    assert (test.statistic, test.df) == pytest.approx((120 * np.log1p(ratio * 2 / 117), 2))
    apart = gl.likelihood_ratio(pooled, [gl.fit(part, "normal") for part in parts])
    gain = sum(len(part) * np.log(TABLE.time.var(ddof=0) / part.var(ddof=0)) for part in parts)
    assert apart.p_value == pytest.approx(stats.chi2.sf(gain, 4))
    edge = gl.likelihood_ratio(pooled, gl.fit(TABLE.time, "student_t"))
    assert edge.p_value == pytest.approx(stats.norm.sf(edge.statistic**0.5))
    assert gl.likelihood_ratio(gl.fit(LIFE, "exponential", covariates=TABLE.heat), fit).df == 3
    for smaller, message in [
        (gl.fit(LIFE, "lognormal"), "no special case"),
        (gl.fit(LIFE, "weibull", covariates=np.arange(120)), "cannot do all"),
        (fit, "more parameters"),
        (gl.fit(TABLE.time, "weibull"), "same values"),
    ]:
        with pytest.raises(ValueError, match=message):
            gl.likelihood_ratio(smaller, fit)


def test_residuals_tell_a_wrong_family(fit):
    wrong = gl.fit(LIFE, "exponential", covariates=COLUMNS)
    assert wrong.goodness_of_fit(repeats=39, rng=0).p_value < 0.05
    assert fit.goodness_of_fit(repeats=39, rng=0).p_value > 0.05


def test_plots(fit):
    by_heat, _, residuals, _ = fit.plot().axes
    (median,) = (line for line in by_heat.lines if line.get_label() == "50%")
    at = fit.at({"heat": median.get_xdata(), "maker": TABLE.maker.mode()[0]})
    assert_allclose(median.get_ydata(), at.distribution.quantile(0.5))
    scores = stats.norm.ppf(fit.distribution.cdf(TABLE.time))
    assert_allclose(residuals.lines[0].get_ydata(), scores[TABLE.failed])
