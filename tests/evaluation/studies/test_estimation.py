"""Studies, against the exact distributions of textbook estimators."""

import io
import json
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import genlearn as gl
from genlearn.distributions.likelihood.maximum import estimate_columns
from genlearn.evaluation.studies import estimation
from genlearn.evaluation.studies.experiments import experiment_on
from genlearn.evaluation.studies.results import measured

NORMAL = gl.Normal(mean=0, variance=1)


def agrees(rows, column, expected):
    """Within four Monte Carlo errors."""
    return (
        abs(rows[column].to_numpy() - expected) <= 4 * rows[f"{column}_stderr"].to_numpy()
    ).all()


def test_the_normal_estimates_have_their_exact_distributions():
    m = np.array([10, 100, 500])
    table = gl.study(NORMAL, sizes=m, repeats=10_000, epsilon=0.1, rng=0).table
    mean, variance = table.filter(parameter="mean"), table.filter(parameter="variance")
    assert set(table["estimator"]) == {"mle"} and table["failed"].sum() == 0
    assert_allclose(mean["cramer_rao"], 1 / m)
    assert agrees(mean, "variance", 1 / m) and agrees(mean, "efficiency", 1)
    assert agrees(mean, "miss_rate", 2 * stats.norm.sf(0.1 * m**0.5))
    assert agrees(mean, "coverage", 1 - 2 * stats.t.sf(1.959964 * (1 - 1 / m) ** 0.5, m - 1))
    assert agrees(variance, "bias", -1 / m) and agrees(variance, "mse", (2 * m - 1) / m**2)
    assert_allclose(mean["variance_stderr"], (2 / 10_000) ** 0.5 / m, rtol=0.1)


def test_merged_batches_equal_the_figures_of_all_estimates(monkeypatch):
    monkeypatch.setattr(estimation, "_BATCH_CELLS", 40)
    seen = []

    def record(x):
        seen.append(np.nan if len(seen) % 20 < 9 else 1e6 + x.max())
        return seen[-1]

    row = gl.study(gl.Exponential(rate=2), sizes=5, repeats=500, estimators=record, rng=0).table
    found = np.array(seen)[~np.isnan(seen)]
    terms = {"bias": found - 2, "variance": (found - found.mean()) ** 2, "mse": (found - 2) ** 2}
    assert row["failed"][0] == 225
    for name, own in terms.items():
        assert_allclose(
            row.select(name, f"{name}_stderr").row(0), (own.mean(), stats.sem(own)), 1e-6
        )


def test_the_bound_is_the_inverse_matrix_unless_a_parameter_is_fixed():
    truth, curvature = gl.Gamma(shape=2, rate=0.5), special.polygamma(1, 2)
    both = gl.study(truth, sizes=50, repeats=10).table["cramer_rao"]
    assert_allclose(both, np.array([2, curvature / 4]) / (2 * curvature - 1) / 50)
    one = gl.study(truth, sizes=50, repeats=10, fixed={"rate": 0.5}).table
    assert one.select("parameter", "cramer_rao").rows() == [
        ("shape", pytest.approx(0.02 / curvature))
    ]


@pytest.mark.parametrize(
    "truth",
    [
        gl.Gamma(shape=2, rate=3),
        gl.Laplace(location=0, scale=1),
        gl.ZeroInflatedPoisson(zero=0.05, rate=1),
        gl.Weibull(shape=2, scale=1),
    ],
)
def test_a_replicate_has_the_errors_of_a_fit(truth):
    samples = truth.sample((30, 20), rng=0)
    _, *errors = experiment_on(truth).maximize(samples)
    top = estimate_columns(samples, type(truth))
    for own, sandwich in zip(errors, (False, True), strict=True):
        assert_allclose(own, list(top.stderr(sandwich=sandwich).values()), rtol=1e-7)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rayleigh(gl.Univariate):
    support = gl.POSITIVE
    sigma: float = gl.parameter(gl.POSITIVE)

    def _log_prob(self, x):
        return np.log(x / self.sigma**2) - (x / self.sigma) ** 2 / 2


@pytest.mark.parametrize(
    ("truth", "bound"),
    [
        (Rayleigh(sigma=2), [1]),
        (gl.from_scipy(stats.rayleigh)(scale=2), [1]),
        (gl.Binomial(trials=8, p=0.25), [3 / 128]),
        (gl.Categorical(probabilities={"a": 0.2, "b": 0.8}), [0.16, 0.16]),
        (gl.Multinomial(trials=4, probabilities=[0.5, 0.25, 0.25]), [1 / 16, 3 / 64, 3 / 64]),
        (gl.MultivariateNormal(mean=[0, 1], covariance=[[1, 1], [1, 3]]), [1, 3, 2, 4, 18]),
    ],
)
def test_any_family_reaches_its_bound(truth, bound):
    table = gl.study(truth, sizes=200, repeats=600, rng=0).table
    assert_allclose(table["cramer_rao"], np.array(bound) / 200, rtol=1e-5)
    assert agrees(table, "efficiency", 1)
    assert agrees(table, "coverage", 0.95) and agrees(table, "sandwich_coverage", 0.95)


@pytest.mark.parametrize(
    "truth", [gl.Uniform(low=0, high=1), gl.Bernoulli(p=0), gl.ZeroInflatedPoisson(zero=0, rate=2)]
)
def test_without_regularity_there_is_no_bound(truth):
    result = gl.study(truth, sizes=20, repeats=50, rng=0)
    for column in ("cramer_rao", "efficiency", "coverage"):
        assert result.table[column].is_null().all()
    assert "bound" in str(result) and "not apply" in str(result)
    result.plot().savefig(io.BytesIO(), dpi=20)


def test_the_uniform_ends_are_biased_by_a_spacing():
    table = gl.study(gl.Uniform(low=0, high=1), sizes=9, rng=0).table
    assert agrees(table, "bias", [0.1, -0.1])


def test_an_estimate_exactly_epsilon_away_is_no_miss():
    table = gl.study(gl.Bernoulli(p=0.3), sizes=10, epsilon=0.1, rng=0).table
    assert agrees(table, "miss_rate", 1 - stats.binom.pmf([2, 3, 4], 10, 0.3).sum())


def test_failures_are_counted_and_reported():
    result = gl.study(gl.Bernoulli(p=0.5), family="normal", sizes=[1, 3], repeats=4000, rng=0)
    first, second = result.table.filter(parameter="mean").to_dicts()
    assert first["failed"] == 4000 and first["bias"] is None
    assert second["failed"] == pytest.approx(1000, abs=110)
    assert f"4,000 at size 1, {second['failed']:,} at size 3" in str(result)
    with pytest.warns(UserWarning, match="every replicate.*ZeroDivisionError"):
        broken = gl.study(NORMAL, sizes=5, repeats=10, estimators=lambda x: 1 / 0)
    assert broken.table["failed"].to_list() == [10, 10]
    broken.plot().savefig(io.BytesIO(), dpi=20)


def test_own_estimators_see_the_same_samples_in_any_form():
    def spoiling(x):
        answer = gl.Normal(mean=x.mean(), variance=x.var())
        x[:] = 0
        return answer

    forms = [spoiling, "mle", lambda x: (x.mean(), x.var()), lambda x: gl.fit(x, "normal")]
    table = gl.study(NORMAL, sizes=8, repeats=100, estimators=forms, rng=0).table
    first, mle, pair, fitted = table.partition_by("estimator")
    for own in first, pair, fitted:
        assert_allclose(own["mse"], mle["mse"])
    assert fitted["coverage"].equals(mle["coverage"]) and pair["coverage"].is_null().all()


def test_the_median_and_the_unbiased_variance():
    rules = {"median": np.median, "unbiased": lambda x: {"variance": x.var(ddof=1)}}
    result = gl.study(NORMAL, sizes=201, repeats=2000, estimators=rules, rng=0)
    table = result.table
    assert table["parameter"].to_list() == ["mean", "variance"] and "taken for mean" in str(result)
    assert agrees(table, "efficiency", [2 / np.pi, 200 / 201]) and agrees(table, "bias", 0)


@pytest.mark.parametrize(
    ("truth", "options", "limits"),
    [
        (gl.Gamma(shape=3, rate=2), {"family": "normal"}, [1.5, 0.75]),
        (gl.Exponential(rate=1), {"family": "laplace"}, [np.log(2), np.log(2)]),
        (gl.Exponential(rate=1), {"family": "lognormal"}, [-np.euler_gamma, np.pi**2 / 6]),
        (gl.NegativeBinomial(mean=3, size=1), {"family": gl.Poisson}, [3]),
        (NORMAL, {"fixed": {"mean": 2}}, [5]),
        (NORMAL, {"family": "uniform"}, [np.nan, np.nan]),
        (gl.StudentT(df=2, location=1, scale=1), {"family": "normal"}, [1, np.nan]),
    ],
)
def test_a_wrong_family_converges_to_its_nearest_member_if_any(truth, options, limits):
    table = gl.study(truth, sizes=20, repeats=10, rng=0, **options).table
    assert_allclose(table["truth"].to_numpy(), limits, rtol=1e-3)
    assert table["cramer_rao"].is_null().all()


def test_only_the_sandwich_covers_under_a_wrong_family():
    truth = gl.NegativeBinomial(mean=3, size=1)
    table = gl.study(truth, family="poisson", sizes=500, repeats=2000, rng=0).table
    assert table["asymptotic_variance"][0] == pytest.approx(12 / 500)
    assert agrees(table, "sandwich_coverage", 0.95)
    assert agrees(table, "coverage", 1 - 2 * stats.norm.sf(1.96 / 2))


def test_a_seed_fixes_each_size_whatever_the_threads_and_the_other_sizes(monkeypatch):
    both = gl.study(NORMAL, sizes=[10, 100], repeats=5000, rng=3).table
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert both.filter(size=100).equals(gl.study(NORMAL, sizes=100, repeats=5000, rng=3).table)


def test_memory_does_not_grow_with_the_repeats(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    peaks = []
    for repeats in 50_000, 500_000:
        tracemalloc.start()
        gl.study(gl.Poisson(rate=1), sizes=10, repeats=repeats, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_study_prints_plots_and_becomes_json_with_names_as_text():
    name = "<b>$a^^$\x1b"
    rules = {name: np.mean, "mle": "mle"}
    result = gl.study(NORMAL, sizes=[5, 20], repeats=50, estimators=rules, epsilon={"mean": 1})
    assert "\x1b" not in str(result) and "&lt;b&gt;$a" in result._repr_html_()
    record = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert record["table"] == result.table.to_dicts() and record["sample_sizes"] == {"mean": 4}
    assert len(result.plot().axes) == 2 * len(result.panels)
    (axes,) = result.plot(panel="variance", parameter="mean").axes
    assert_allclose(axes.lines[-1].get_ydata(), [0.2, 0.05])
    with pytest.raises(ValueError, match="has the sizes 5, 20, not 7"):
        result.plot(size=7)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(0.95, 0.00996, "0.950(10)"), (123456.0, 2300.0, "1.235(23)e+05"), (0.0, 0.0, "0")],
)
def test_a_figure_is_printed_to_its_error(value, error, text):
    assert measured({"a": value, "a_stderr": error}, "a") == text


@pytest.mark.parametrize(
    ("truth", "options", "cause"),
    [
        ("normal", {}, "distribution with its parameters"),
        (gl.Normal(mean=[0, 1], variance=1), {}, "one distribution at a time"),
        (NORMAL, {"sizes": [10, 2.5]}, "whole number from 1, not 2.5"),
        (NORMAL, {"sizes": []}, "sizes is empty"),
        (NORMAL, {"repeats": 1}, "repeats must be"),
        (NORMAL, {"epsilon": 0}, "above 0"),
        (NORMAL, {"epsilon": {"men": 1}}, "Did you mean 'mean'"),
        (NORMAL, {"level": 95}, "level must lie"),
        (NORMAL, {"family": "poisson"}, "must be whole numbers"),
        (NORMAL, {"family": "categorical"}, "families of one number"),
        (NORMAL, {"fixed": {"mean": 0, "variance": 1}}, "nothing to estimate"),
        (NORMAL, {"estimators": "median"}, "function of a sample, not 'median'"),
        (NORMAL, {"estimators": np.sort}, "returned 10 numbers"),
        (NORMAL, {"estimators": lambda x: {"sd": 1}}, "'sd', which is not a parameter"),
        (NORMAL, {"estimators": lambda x: "high"}, "must return a number"),
    ],
)
def test_a_bad_study_names_its_cause(truth, options, cause):
    with pytest.raises(ValueError, match=cause):
        gl.study(truth, **options)
