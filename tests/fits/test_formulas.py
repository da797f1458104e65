"""Against R 4.5's lm, glm, survival and sandwich, in tests/reference/regressions.json."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl
from tests.support import case, reference

TABLE, R = case("regressions"), reference("regressions")
LIFE = {"data": TABLE, "observed": "status", "event": 2}


def assert_as_in_r(summary, name, *columns, rtol=1e-6):
    terms = summary.drop_nulls("term")
    for column in columns:
        assert_allclose(terms[column], R[f"{name}_{column}"], rtol=rtol)


def errors(fit):
    return fit.summary().drop_nulls("term")["stderr"]


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.from_pandas, pa.table])
def test_lm(wrap):
    fit = gl.fit("y ~ x * g", "normal", data=wrap(TABLE))
    summary = fit.summary()
    assert summary["term"].to_list() == ["intercept", "x", "g=b", "g=c", "x:g=b", "x:g=c", None]
    assert_as_in_r(summary, "lm", "estimate", "stderr", "p_value", "low", "high")
    squares = ((TABLE.y - fit.distribution.mean) ** 2).sum()
    assert fit.params["variance"] == pytest.approx(squares / 48)
    assert_allclose(fit.interval()["variance"], squares / stats.chi2.ppf([0.975, 0.025], 42))
    at = fit.at({"x": [1, 2.5], "g": ["a", "b"]})
    assert_allclose(np.ravel(at.mean_interval()), R["lm_mean"])
    assert_allclose(np.ravel(at.prediction_interval()), R["lm_new"])
    assert_allclose(
        fit.anova()["statistic", "p_value"].to_numpy().T,
        [R["lm_anova_f"], R["lm_anova_p"]],
        rtol=1e-6,
    )
    test = gl.likelihood_ratio(gl.fit("y ~ x + g", "normal", data=TABLE), fit)
    assert test.p_value == pytest.approx(R["lm_anova_p"][-1])


def test_longley_has_nists_certified_error():
    from statsmodels.datasets import longley

    fit = gl.fit("TOTEMP ~ .", "normal", data=longley.load_pandas().data)
    assert fit.stderr["mean[YEAR]"] == pytest.approx(455.478499142212, rel=1e-6)


def test_cell_means_offsets_and_splines():
    cells = gl.fit("y ~ 0 + g + offset(x)", "normal", data=TABLE)
    assert_as_in_r(cells.summary(), "cells", "estimate", "stderr", "p_value", "low")
    smooth = gl.fit("y ~ bs(x, df=5) + ns(z, df=3)", "normal", data=TABLE)
    assert_allclose(smooth.at({"x": [1, 2.5], "z": [1, 5]}).distribution.mean, R["splines"])
    assert smooth.anova()["df"].to_list() == [5, 3]


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ("cbind(k, n - k) ~ x + g", {"data": TABLE}),
        ("k ~ x + g", {"data": TABLE, "fixed": {"trials": "n"}}),
        ("k", {"data": TABLE, "exposure": "n", "fixed": {"trials": 1}, "covariates": ["x", "g"]}),
        (TABLE.k, {"fixed": {"trials": TABLE.n}, "covariates": TABLE[["x", "g"]]}),
    ],
)
def test_glm_with_trials_that_vary(x, options):
    fit = gl.fit(x, "binomial", **options)
    assert fit.log_likelihood == pytest.approx(R["binomial_loglik"][0])
    assert_as_in_r(fit.summary(method="wald"), "binomial", "estimate", "stderr", "p_value")
    # R interpolates its profile.
    odds = fit.summary(ratios=True)
    assert_allclose(
        np.log(odds["low", "high"]).T, [R["binomial_low"], R["binomial_high"]], atol=1e-4
    )
    assert_allclose(fit.anova()["p_value"], R["binomial_anova"], rtol=1e-6)
    assert odds["p_value"][1] == pytest.approx(R["binomial_anova"][0])
    assert fit.at(TABLE.iloc[0], exposure=TABLE.n[0]).distribution.mean == pytest.approx(
        fit.distribution.mean[0]
    )


def test_glm_with_an_offset_and_a_base_level():
    fit = gl.fit("k ~ x + C(g, base='c') + offset(log(n))", "poisson", data=TABLE)
    assert_as_in_r(fit.summary(method="wald"), "poisson", "estimate", "stderr", "p_value")
    exposed = gl.fit("k ~ x", "poisson", data=TABLE, exposure="n")
    assert gl.likelihood_ratio(exposed, fit).p_value == pytest.approx(fit.anova()["p_value"][1])


def test_survreg():
    fit = gl.fit("t ~ x * g", "weibull", **LIFE)
    assert_as_in_r(
        fit.summary(method="wald_link"), "survreg", "estimate", "stderr", "p_value", rtol=1e-5
    )
    assert fit.summary().row(0)[:3] == ("shape", None, fit.params["shape"])
    added = gl.fit("Surv(t, status == 2) ~ x + g", "weibull", data=TABLE)
    assert_allclose(added.anova()["p_value"], R["survreg_anova"], rtol=1e-5)
    # A limit reaches 0 at the level that the p-value names.
    p_value = fit.summary().filter(term="g=c")["p_value"].item()
    assert abs(np.array(fit.interval(1 - p_value)["scale[g=c]"])).min() < 1e-4


def test_robust_errors():
    assert_allclose(
        errors(gl.fit("y ~ x * g", "normal", data=TABLE, cluster="site")), R["lm_cluster"]
    )
    odds = gl.fit("cbind(k, n - k) ~ x + g", "binomial", data=TABLE, cluster="site")
    assert_allclose(errors(odds), R["binomial_cluster"], rtol=1e-6)
    life = gl.fit("t ~ x * g", "weibull", cluster="site", **LIFE)
    assert_allclose(errors(life), np.multiply(R["survreg_cluster"], (12 / 11) ** 0.5), rtol=1e-5)
    assert life.anova()["p_value"][2] > 0 and "12 clusters" in str(life)
    for weights in (
        {"weights": "w"},
        {"weights": TABLE.w / 1e4},
        {"sampling_weights": 2 * TABLE.w},
    ):
        fit = gl.fit("y ~ x * g", "normal", data=TABLE, **weights)
        assert_allclose(errors(fit), R["lm_weighted"], rtol=1e-6)
    limits = fit.interval(method="bootstrap", repeats=200, rng=0)["mean[x]"]
    assert np.ptp(limits) == pytest.approx(4 * fit.stderr["mean[x]"], rel=0.3)
    for refused in (fit.goodness_of_fit, lambda: fit.interval(method="profile")):
        with pytest.raises(ValueError, match="independent rows"):
            refused()


def test_families_of_vectors_take_sampling_weights():
    def error(values):
        mean = np.average(values, weights=TABLE.w)
        return np.linalg.norm(TABLE.w * (values - mean)) / TABLE.w.sum()

    both = gl.fit(TABLE[["y", "x"]], "multivariate_normal", weights=TABLE.w)
    assert both.stderr["mean"][0] == pytest.approx(error(TABLE.y))
    assert np.ptp(np.array(both.interval()["mean"])[:, 0]) == pytest.approx(
        3.92 * error(TABLE.y), rel=1e-3
    )
    for x, family in ((TABLE.g, "categorical"), (1 * pd.get_dummies(TABLE.g), "multinomial")):
        shares = gl.fit(x, family, sampling_weights=2 * TABLE.w)
        assert shares.stderr["probabilities"][0] == pytest.approx(error(TABLE.g == "a"))
        assert shares.parameter_covariance[0, 0] == pytest.approx(error(TABLE.g == "a") ** 2)


def test_kaplan_meier():
    curve = gl.kaplan_meier("t", groups="g", **LIFE)
    test = curve.log_rank()
    assert_allclose([test.statistic, test.p_value, *test.table["expected"]], R["survdiff"])
    for column in ("estimate", "low", "high"):
        assert_allclose(curve.quantile([0.25, 0.5])[column], np.array(R[f"km_{column}"], float))
    late = gl.kaplan_meier("t", sampling_weights="w", truncation=(TABLE.t / 4, None), **LIFE).table
    rows = late[np.searchsorted(late["time"], [2, 4, 6], side="right") - 1]
    assert_allclose([*rows["survival"], *rows["stderr"]], R["km_weighted"])


def test_exact_limits():
    for fit in (
        gl.fit([0] * 100, "bernoulli"),
        gl.fit([0, 0], "binomial", fixed={"trials": [40, 60]}),
    ):
        assert_allclose(fit.interval(side="upper")["p"], R["binom_0_100"])
    assert_allclose(gl.fit([7], "binomial", fixed={"trials": 20}).interval()["p"], R["binom_7_20"])
    shares = gl.fit(list("ab"), "categorical", weights=[7, 13]).interval()["probabilities"]
    assert_allclose(np.array(shares)[:, 0], R["binom_7_20"])
    for fit in (gl.fit([0] * 1000, "poisson"), gl.fit([0], "poisson", exposure=1000)):
        assert_allclose(fit.interval(side="upper")["rate"], R["poisson_0"])
    hours = gl.Censored.right([100, 200, 300, 400], [1, 1, 1, 0])
    for fit in (gl.fit([1, 2], "poisson", exposure=[400, 600]), gl.fit(hours, "exponential")):
        assert_allclose(fit.interval()["rate"], R["poisson_3"])
    assert_allclose(gl.fit(TABLE.y[:8], "normal").interval()["mean"], R["t_test"])
    both = gl.fit(TABLE[["y", "x"]][:8], "multivariate_normal").interval()["mean"]
    assert_allclose(np.array(both)[:, 0], R["t_test"])
    # Tables of one-sided tolerance factors have 2.355 for 90% of values, 95% sure, from ten.
    ten = TABLE.y[:10]
    high = gl.fit(ten, "normal").quantile_interval(0.9, side="upper")[1]
    assert (high - ten.mean()) / ten.std() == pytest.approx(2.355, abs=5e-4)


def test_a_small_weibull_sample_has_all_but_exact_limits():
    """Lawless's conditional method, by integration: exact given the standardised residuals."""
    x = gl.Weibull(shape=1.5, scale=100).sample(10, rng=0)
    fit, shapes = gl.fit(x, "weibull"), np.linspace(0.02, 12, 3000)
    totals = (x[:, None] ** shapes).sum(axis=0)
    weights = shapes**8 * np.exp(shapes * np.log(x).sum() - 10 * np.log(totals))
    weights /= weights.sum()
    for limit, tail in zip(fit.quantile_interval(0.1, 0.9), (0.05, 0.95), strict=True):
        below = stats.gamma.sf(-np.log(0.9) * totals / limit**shapes, 10)
        assert weights @ below == pytest.approx(tail, abs=0.003)
    for limit, tail in zip(fit.prediction_interval(0.9), (0.05, 0.95), strict=True):
        assert 1 - weights @ (1 + limit**shapes / totals) ** -10 == pytest.approx(tail, abs=0.001)


def test_large_samples_profile_only_what_rests_on_few_events():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=40_000), "rare": np.arange(40_000) < 20})
    table["k"] = np.r_[1, 1, np.zeros(18), rng.poisson(0.5, 39_980)]
    fit = gl.fit("k ~ x + rare", "poisson", data=table)
    found, profile = fit.interval(), fit.interval(method="profile")
    assert found["rate[rare=True]"] == pytest.approx(profile["rate[rare=True]"])
    assert found["rate[x]"] == pytest.approx(profile["rate[x]"], abs=fit.stderr["rate[x]"] / 100)


def test_survival_given_an_age():
    fit = gl.fit("t", "weibull", **LIFE)
    assert_allclose(fit.survival(8, given=[2, 5]), fit.survival(8) / fit.survival([2, 5]))
    assert fit.survival(fit.quantile(0.5, given=5), given=5) == pytest.approx(0.5)
    memoryless = gl.fit("t", "exponential", **LIFE)
    assert_allclose(memoryless.survival_interval(8, given=5), memoryless.survival_interval(3))


def test_indexes_in_another_order_are_refused():
    shuffled = TABLE.sample(frac=1, random_state=0)
    life = gl.Censored.right(TABLE.t, TABLE.status, event=2)
    for call in (
        lambda: gl.fit(TABLE.y, "normal", covariates=shuffled[["x"]]),
        lambda: gl.fit(life, "weibull", covariates={"shape": {"x": shuffled.x}}),
        lambda: gl.fit("y ~ x", "normal", data=TABLE, weights=shuffled.n),
        lambda: gl.rank(TABLE.t, truncation=(shuffled.t / 2, None)),
        lambda: gl.kaplan_meier(life, groups=shuffled.g),
        lambda: gl.Censored.right(TABLE.t, shuffled.status == 2),
        lambda: gl.Censored(TABLE.t, shuffled.t + 99),
    ):
        with pytest.raises(ValueError, match="same labels in another order"):
            call()
    assert gl.fit(shuffled.y, "normal", covariates=shuffled.x).params == pytest.approx(
        gl.fit("y ~ x", "normal", data=TABLE).params
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: gl.fit("t ~ bs(x, df=4) + C(site)", "weibull", covariates={"shape": "~ z"}, **LIFE),
        lambda: gl.fit(
            "cbind(k, n - k) ~ .", "binomial", data=TABLE[["k", "n", "x", "site"]], cluster="site"
        ),
        lambda: gl.fit("log(t) ~ 0 + g:x", "gumbel", data=TABLE, sampling_weights="w"),
        lambda: gl.fit("g", "categorical", data=TABLE, weights="w"),
        lambda: gl.fit("g ~ x", "bernoulli", data=TABLE, event="b"),
        lambda: gl.fit(
            "y ~ x", "zero_inflated_normal", data=TABLE.assign(y=TABLE.y * (TABLE.z > 1))
        ),
        lambda: gl.rank("k", data=TABLE.assign(k=TABLE.k + 50), families=["normal", "poisson"])[0],
    ],
)
def test_every_kind_of_fit_is_stored_and_reported(make, tmp_path):
    fit = make()
    gl.save(fit, tmp_path / "fit.json")
    for again in (gl.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert again.log_likelihood == pytest.approx(fit.log_likelihood, rel=1e-10)
        assert_allclose(
            again.coefficients["estimate", "stderr"], fit.coefficients["estimate", "stderr"]
        )
    assert fit.plot(panel=fit.panels[0]).axes and fit.family in str(fit)
    assert pickle.loads(pickle.dumps(fit)).params.keys() == fit.params.keys()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ("y ~ x", {"data": None}, "give their table as data"),
        ("y ~ sites", {}, "no column. Did you mean 'site'"),
        ("~ x", {}, "no response"),
        ("y ~ x + I(2 * x)", {}, "collinear"),
        ("y ~ C(site):g:C(n)", {}, "too many"),
        ("y ~ x", {"covariates": ["z"]}, "by parameter"),
        ("y ~ x", {"covariates": {"mean": ["z"]}}, "all in the formula"),
        ("t ~ x", {"observed": "status"}, "event=2"),
        ("t ~ x", {"observed": "status", "event": 3}, "No row has the event 3"),
        ("y", {"weights": "n", "sampling_weights": "w"}, "not both"),
        ("y", {"cluster": [1] * 48}, "two or more"),
    ],
)
def test_errors_name_the_cause(x, options, message):
    with pytest.raises(ValueError, match=message):
        gl.fit(x, "normal", **{"data": TABLE} | options)


def test_pooling_fits():
    import statsmodels.formula.api as smf

    draws = [
        TABLE.assign(x=TABLE.x + np.random.default_rng(m).normal(0, 0.2, 48)) for m in range(4)
    ]
    theirs = [smf.ols("y ~ x + z", draw).fit() for draw in draws]
    expected = gl.pool([fit.params for fit in theirs], [fit.bse**2 for fit in theirs], df=45)
    ours = gl.pool(gl.fit("y ~ x + z", "normal", data=draw) for draw in draws)
    assert ours["term"].to_list() == ["intercept", "x", "z", None]
    for pooled in (gl.pool(theirs), ours[:3]):
        for column in ("estimate", "stderr", "df", "low"):
            assert_allclose(pooled[column], expected[column], rtol=1e-6)
        assert_allclose(
            pooled["p_value"],
            2 * stats.t.sf(abs(expected.estimate / expected.stderr), expected.df),
            rtol=1e-5,
        )
    with pytest.raises(ValueError, match="Only one of the fits"):
        gl.pool([theirs[0], smf.ols("y ~ x", TABLE).fit()])
