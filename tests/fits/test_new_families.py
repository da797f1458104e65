"""The families of lifetimes and extremes, and mixtures: against R, and on values of their own."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import genlearn as gl
from genlearn.distributions.families import find_family
from tests.cli.running import in_process
from tests.distributions.members import MEMBERS, Rayleigh
from tests.support import public_table, reference

TWO_MODES = find_family("weibull_mixture_2").of([0.3, 0.7], [0.9, 4], [50, 1000])


@dataclass(frozen=True, kw_only=True, eq=False)
class OwnRayleigh(Rayleigh):
    """Mixtures go by name, and other tests define other families called "rayleigh"."""

    name = "own_rayleigh"


def entry(words):
    (found,) = (own for own in reference("lifetimes") if own["fit"].startswith(words))
    return found, public_table(found["data"])


def agrees(fit, expected):
    assert fit.log_likelihood == pytest.approx(expected["loglik"], rel=1e-6)
    assert fit.params == pytest.approx(expected["params"], rel=1e-3)


def test_extreme_sea_levels():
    expected, table = entry("generalized_extreme")
    agrees(fit := gl.fit(table.x, "generalized_extreme"), expected)
    assert fit.stderr == pytest.approx(expected["stderr"], rel=1e-3)
    assert_allclose(fit.quantile_interval(0.99), expected["quantile_99_profile"], rtol=1e-3)


def test_ball_bearings():
    expected, table = entry("shifted_weibull;")
    agrees(fit := gl.fit(table.mrev, "shifted_weibull"), expected)
    assert_allclose(fit.quantile_interval(0.1), expected["quantile_10_profile"], rtol=1e-3)


def test_fans_have_no_shifted_maximum():
    expected, table = entry("shifted_weibull, right")
    hours = gl.Censored.right(table.hours, table.status)
    with pytest.raises(ValueError, match=r"no .*maximum"):
        gl.fit(hours, "shifted_weibull")
    profile = [gl.fit(hours, "shifted_weibull", fixed={"shift": own}) for own in expected["shift"]]
    assert_allclose([own.log_likelihood for own in profile], expected["profile_loglik"], rtol=1e-6)


def test_ages_at_death():
    expected, table = entry("gompertz")
    ages = gl.Censored.right(table.exit, table.death)
    agrees(gl.fit(ages, "gompertz", truncation=(table.entry, None)), expected)


def test_fire_losses():
    expected, table = entry("burr")
    agrees(gl.fit(table.x, "burr", truncation=(1, None)), expected)
    expected, pareto = entry("pareto")[0], gl.fit(table.x, "pareto", fixed={"scale": 1})
    assert pareto.params["shape"] == pytest.approx(expected["params"]["shape"], rel=1e-9)
    assert pareto.stderr == pytest.approx(expected["stderr"], rel=1e-6)
    found = gl.fit(table.x, "lognormal_mixture_2").log_likelihood
    assert found == pytest.approx(entry("lognormal_mixture_2")[0]["loglik"], rel=1e-6)


def test_two_modes_of_failure():
    expected, table = entry("weibull_mixture_2")
    values = expected["first_weight"], *expected["shape_scale_shape_scale"]
    params = dict(
        zip(["weight_1", "shape_1", "scale_1", "shape_2", "scale_2"], values, strict=True)
    )
    fit = gl.fit(gl.Censored.right(table.time, table.status), "weibull_mixture_2")
    agrees(fit, expected | {"params": params})


def test_a_mixture_with_censoring_truncation_and_weights():
    x, rng = TWO_MODES.sample(400, rng=0), np.random.default_rng(0)
    entry, weights = rng.uniform(0, 20, 400), rng.uniform(0.5, 2, 400)
    x, entry, weights = (own[x > entry] for own in (x, entry, weights))
    times, failed = np.minimum(x, 1100), x < 1100
    values = gl.Censored.right(times, failed)
    fit = gl.fit(values, "weibull_mixture_2", weights=weights, truncation=(entry, None))

    def loss(logs):
        share, *rest = np.exp(logs)
        parts, shares = stats.weibull_min(rest[:2], scale=rest[2:]), [share, 1 - share]
        seen = np.where(
            failed, parts.pdf(times[:, None]) @ shares, parts.sf(times[:, None]) @ shares
        )
        return -weights @ np.log(seen / (parts.sf(entry[:, None]) @ shares))

    truth = np.log(list(TWO_MODES.params.values()))
    best = optimize.minimize(lambda logs: loss(logs) / 1000, truth, tol=1e-7)
    assert fit.log_likelihood == pytest.approx(-loss(best.x), rel=1e-8)
    assert_allclose(list(fit.params.values()), np.exp(best.x), rtol=1e-3)
    assert pickle.loads(pickle.dumps(fit)).stderr == fit.stderr


@pytest.mark.parametrize(
    ("name", "weights", "columns", "known"),
    [
        ("normal_mixture_2", [0.8, 0.2], [[0, 0.1], [1, 25]], {}),
        ("normal_mixture_3", [0.05, 0.9, 0.05], [[-8, 0, 6], [1, 1, 1]], {}),
        ("exponential_mixture_2", [0.5, 0.5], [[10, 0.1]], {}),
        ("binomial_mixture_2", [0.4, 0.6], [[0.1, 0.6]], {"trials": 20}),
        ("negative_binomial_mixture_2", [0.4, 0.6], [[3, 40], [np.inf, np.inf]], {}),
        ("poisson_mixture_2", [0.4, 0.6], [[0, 5]], {}),
        ("student_t_mixture_2", [0.4, 0.6], [[4, np.inf], [0, 9], [1, 1]], {}),
        ("beta_mixture_2", [0.4, 0.6], [[2, 12], [12, 3]], {}),
        ("laplace_mixture_2", [0.4, 0.6], [[0, 9], [1, 1]], {}),
        ("own_rayleigh_mixture_2", [0.4, 0.6], [[1, 9]], {}),
    ],
)
def test_a_mixture_is_found(name, weights, columns, known):
    truth = find_family(name).of(weights, *columns, **known)
    x = truth.sample(500 if truth.smooth else 200, rng=0)
    fit = gl.fit(x, name, fixed=known)
    assert 0 <= fit.log_likelihood - truth.log_prob(x).sum() < 10
    assert_allclose(np.sort(fit.distribution.weights), np.sort(weights), atol=0.08)
    assert name != "own_rayleigh_mixture_2" or fit.distribution.component is OwnRayleigh


def test_a_fixed_parameter_picks_its_component():
    x = TWO_MODES.sample(300, rng=0)
    assert gl.fit(x, "weibull_mixture_2", fixed={"shape_1": 4}).params["scale_1"] > 900


@pytest.mark.parametrize(
    ("x", "name", "words"),
    [
        ([2, 3, 2, 3, 2, 3], "poisson_mixture_2", "do not show 2 distinct components"),
        ([1.0] * 9, "normal_mixture_2", "no normal_mixture_2 estimate"),
        ([1, 2], "weibul_mixture_2", "'weibull'"),
        ([1, 2], "weibull_mixture", "weibull_mixture_2"),
        ([1, 2], "weibull_mixture_1", "2 to 12"),
        ([1, 2], "categorical_mixture_2", "one column"),
    ],
)
def test_refusals(x, name, words):
    with pytest.raises(ValueError, match=words):
        gl.fit(x, name)


def test_a_hazard_that_does_not_rise_is_the_exponential():
    x = stats.weibull_min.rvs(0.7, size=100, random_state=0)
    assert gl.fit(x, "gompertz").params == pytest.approx({"shape": 0, "rate": 1 / x.mean()})


def test_an_irregular_fit_wins_only_on_request():
    x = MEMBERS["uniform"].sample(100, rng=0)
    ranking = gl.rank(x)
    assert np.isfinite(list(ranking[0].stderr.values())).all()
    assert "not regular" in ranking.failed["uniform"] and "pareto" in ranking.failed
    named = gl.rank(x, families=["normal", "uniform"])
    assert named[0].family == "uniform" and "not regular" in named.notes[-1]


def test_a_pareto_is_ranked_once_its_scale_is_fixed():
    x = MEMBERS["pareto"].sample(300, rng=0)
    assert gl.rank(x, fixed={"scale": 2})[0].family == "pareto"
    study = gl.study(MEMBERS["pareto"], sizes=100, repeats=50, fixed={"scale": 2}, rng=0)
    assert study.table["cramer_rao"][0] == pytest.approx(3.5**2 / 100)


def test_modes_call_for_a_mixture_of_their_own_family():
    assert gl.rank(TWO_MODES.sample(400, rng=0))[0].family == "weibull_mixture_2"
    counts = MEMBERS["poisson_mixture_3"].sample(600, rng=0)
    assert gl.rank(counts)[0].family == "poisson_mixture_3"


def test_a_mixture_on_the_command_line_and_in_a_model(tmp_path, capsys):
    x = TWO_MODES.sample(300, rng=0)
    np.savetxt(tmp_path / "x.csv", x, header="hours", comments="")
    shown = in_process(capsys, "fit -f weibull_mixture_2 --json", str(tmp_path / "x.csv")).json
    assert shown["params"] == pytest.approx(gl.fit(x, "weibull_mixture_2").params)
    model = gl.NaiveBayes(families="weibull_mixture_2").fit(x[:, None], np.arange(300) % 2)
    gl.save(model, tmp_path / "m.json")
    assert gl.load(tmp_path / "m.json").score_samples([[70.0]]) == model.score_samples([[70.0]])


def test_a_ranking_with_covariates_or_exposure():
    rng = np.random.default_rng(0)
    heat, years = rng.normal(size=300), rng.uniform(0.1, 5, 300)
    hours = np.exp(2 * heat) * rng.weibull(4, 300)
    ranking = gl.rank(hours, covariates={"heat": heat}, families=["lognormal", "weibull"])
    assert ranking[0].params == gl.fit(hours, "weibull", covariates={"heat": heat}).params
    assert "scale[heat]" in str(ranking) and len(ranking.plot().axes) == 1
    claims = rng.poisson(3 * years)
    ranking = gl.rank(claims, exposure=years)
    expected = stats.poisson.logpmf(claims, years * claims.sum() / years.sum()).sum()
    assert ranking[0].family == "poisson" and ranking[0].log_likelihood == pytest.approx(expected)
