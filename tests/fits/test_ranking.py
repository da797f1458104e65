import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl
from tests.distributions.members import MEMBERS, Rayleigh
from tests.support import gaussian_classes, public_table


@pytest.mark.parametrize("name", ["lognormal", "beta", "gumbel", "zero_inflated_poisson"])
def test_the_true_family_wins(name):
    ranking = gl.rank(MEMBERS[name].sample(2000, rng=0))
    aic = np.array([fit.aic for fit in ranking])
    assert ranking[0].family == name and (np.diff(aic) >= 0).all()
    assert len({fit.distribution.support.whole for fit in ranking}) == 1
    assert_allclose(np.log(ranking.weights[1] / ranking.weights[0]), (aic[0] - aic[1]) / 2)
    assert ranking.table["weight"].sum() == pytest.approx(1)


def test_failures_are_listed_with_their_reasons():
    ranking = gl.rank(np.linspace(0, 3, 40))
    assert "above 0" in ranking.failed["gamma"]
    assert "no finite maximum" in ranking.failed["generalized_pareto"]
    assert "generalized_pareto" in str(ranking) and "<table>" in ranking._repr_html_()
    with pytest.raises(ValueError, match="constant"):
        gl.rank([-0.5] * 5)


def test_choosing_the_families():
    x = np.ceil(100 * Rayleigh(scale=2).sample(200, rng=0))
    assert gl.rank(x, families=["lognormal", Rayleigh])[0].family == "rayleigh"
    assert not gl.rank(x, kind="continuous")[0].distribution.support.whole
    normal, _ = gl.rank(x, families=["normal", "poisson"])
    cells = np.diff(stats.norm.cdf([x - 0.5, x + 0.5], x.mean(), x.std()), axis=0)
    assert normal.log_likelihood == pytest.approx(np.log(cells).sum())


@pytest.mark.parametrize("convert", [lambda x: x * 1e-9, lambda x: np.round(50 + 5 * x)])
def test_several_modes_get_a_mixture(convert):
    best = gl.rank(convert(MEMBERS["normal_mixture_2"].sample(400, rng=0)))[0]
    assert best.family == "normal_mixture_2"
    assert abs(best.params["weight_1"] - 0.4) < 3 * best.stderr["weight_1"] < 0.09


@pytest.mark.parametrize(
    ("name", "best"), [("groundbeef", "gamma"), ("acidity", "normal_mixture_2")]
)
def test_popular_values_are_not_modes(name, best):
    assert gl.rank(public_table(f"samples/{name}.csv").x)[0].family == best


def test_plots():
    x = MEMBERS["weibull"].sample(60, rng=0)
    fit = gl.fit(x, "weibull")
    density, _, qq, shape, _ = fit.plot().axes
    assert_allclose(
        np.log(density.lines[0].get_ydata()),
        fit.distribution.log_prob(density.lines[0].get_xdata()),
    )
    assert_allclose(qq.lines[0].get_ydata(), np.sort(x))
    assert_allclose(shape.lines[0].get_ydata()[[0, -1]], -stats.chi2.ppf(0.995, 1) / 2, rtol=1e-5)
    for values, name in [
        (gl.Censored.right(np.minimum(x, 4), x < 4), "Kaplan-Meier"),
        (gl.Censored(np.floor(x), np.ceil(x)), "Turnbull"),
    ]:
        (axes,) = gl.fit(values, "weibull").plot(panel="cdf").axes
        assert axes.lines[0].get_label() == name
    assert len(gl.rank(np.ceil(x)).plot().axes) == 3
    assert len(gl.fit(gaussian_classes(holes=0.1)[0], "multivariate_normal").plot().axes) == 5
    assert len(gl.fit(list("abca"), "categorical").plot().axes[0].patches) == 3


def test_whole_amounts_and_measurements_are_not_counts():
    rng = np.random.default_rng(0)
    claims = gl.rank(rng.lognormal(7, 1.3, 2000).round())
    assert claims[0].quantile(0.995) == pytest.approx(31_200, rel=0.15)
    assert "negative_binomial" in claims.table["family"] and len(claims.plot().axes) == 3
    assert not gl.rank(rng.normal(170, 7, 300).round())[0].distribution.support.whole
    assert gl.rank(rng.negative_binomial(2, 0.2, 300))[0].family == "negative_binomial"


@pytest.mark.parametrize("decimals", [0, 2, 15])
def test_exact_zeros_are_a_point_mass(decimals):
    rng = np.random.default_rng(0)
    amounts = (rng.lognormal(4, 1, 1500) * (rng.random(1500) > 0.4)).round(decimals)
    best = gl.rank(amounts)[0]
    assert best.params["zero"] == pytest.approx(np.mean(amounts == 0))
    assert best.quantile(0.99) == pytest.approx(
        stats.lognorm.isf(1 / 60, 1, 0, np.exp(4)), rel=0.15
    )
    assert best.goodness_of_fit(repeats=39, rng=0).p_value > 0.05
    assert gl.fit(amounts, "zero_inflated_gamma").goodness_of_fit(repeats=39, rng=0).p_value < 0.05


def test_zeros_that_rounding_explains_are_no_point_mass():
    x = np.random.default_rng(0).exponential(size=500).round(1)
    assert not gl.rank(x)[0].distribution.has_atom


def _envelope(x, p, cut):
    """The least and greatest quantile of a Weibull or log-logistic within `cut` of the best."""
    shapes = np.geomspace(0.8, 8, 250)[:, None, None]
    quantiles = np.geomspace(x.mean(), 10 * x.max(), 800)[:, None]
    deviances = [
        -2 * family.logpdf(x, shapes, scale=quantiles / family.ppf(p, shapes)).sum(2).max(0)
        for family in (stats.weibull_min, stats.fisk)
    ]
    # A rival is forgiven the first unit by which it trails.
    least = np.min(deviances, axis=1, keepdims=True)
    deviance = np.min(deviances - np.minimum(least - least.min(), 1), axis=0)
    return quantiles[deviance <= deviance.min() + cut][[0, -1], 0]


def test_the_best_fits_limits_span_the_families_that_are_not_ruled_out(monkeypatch, tmp_path):
    # Without the correction for small samples, each family's limits are its profile's.
    monkeypatch.setattr("genlearn.fits.inference.MANY", 0)
    x = np.random.default_rng(3).gamma(3, size=12)
    best = gl.rank(x, families=["weibull", "log_logistic"])[0]
    limits, alone = best.quantile_interval(0.99), gl.fit(x, best.family)
    assert_allclose(limits, _envelope(x, 0.99, stats.chi2.ppf(0.95, 1)), rtol=0.01)
    assert np.ptp(limits) > 1.1 * np.ptp(alone.quantile_interval(0.99))
    assert best.quantile_interval(0.99, 0.975, side="upper") == pytest.approx((0, limits[1]))
    assert best.survival_interval(limits[1])[1] == pytest.approx(0.01, rel=1e-3)
    named = [fit.quantile_interval(0.99, method="profile") for fit in (best, alone)]
    assert named[0] == pytest.approx(named[1])
    gl.save(best, tmp_path / "best.json")
    assert gl.load(tmp_path / "best.json").quantile_interval(0.99) == pytest.approx(limits)


def test_rivals_count_at_given_covariates_and_under_clusters():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=40)
    x, at = np.exp(dose) * rng.gamma(3, size=40), {"dose": [0, 1]}
    best = gl.rank(x, families=["weibull", "lognormal"], covariates={"dose": dose})[0]
    alone = gl.fit(x, best.family, covariates={"dose": dose})
    widths = [np.ptp(fit.at(at).quantile_interval(0.999), axis=0) for fit in (best, alone)]
    assert (widths[0] > 1.1 * widths[1]).all()
    # Copies of a row are no more evidence against a family than the row.
    x, families = np.random.default_rng(3).gamma(3, size=12), ["weibull", "lognormal"]
    once, copied = (
        gl.rank(x.repeat(k), families=families, cluster=np.arange(12).repeat(k))[0] for k in (1, 50)
    )
    assert_allclose(copied.quantile_interval(0.99), once.quantile_interval(0.99), rtol=0.05)
