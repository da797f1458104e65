"""Answers of classical models and Bayes rules, against SciPy and against the models' own draws."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, sparse, stats

import genlearn as gl
from tests.support import gaussian_classes, mixed_table

COVARIANCE = np.array([[1, 0.8, 0.3], [0.8, 2, -0.2], [0.3, -0.2, 1]])
MEANS = {"a": np.zeros(3), "b": np.array([1.0, 0.5, -1.0])}


@pytest.fixture(scope="module")
def normal():
    classes = {
        label: {("x", "y", "z"): gl.MultivariateNormal(mean=mean, covariance=COVARIANCE)}
        for label, mean in MEANS.items()
    }
    return gl.bayes_rule(classes, priors=[0.7, 0.3])


@pytest.fixture(scope="module")
def families():
    def columns(shape, rate, red):
        colour = gl.Categorical(probabilities=[red, 1 - red], levels=["red", "tan"])
        return {"stay": gl.Gamma(shape=shape, rate=1), "calls": gl.Poisson(rate=rate), "c": colour}

    return gl.bayes_rule({"a": columns(2, 1, 0.2), "b": columns(5, 4, 0.9)}, priors=[0.6, 0.4])


def test_orthants_have_their_closed_forms(normal):
    r = COVARIANCE / np.sqrt(np.outer(*[np.diag(COVARIANCE)] * 2))
    two = normal.probability({"x": (0, None), "y": (0, None)}, {"class": "a"})
    assert (two, two.stderr) == (approx(1 / 4 + np.arcsin(r[0, 1]) / 2 / np.pi, abs=1e-9), 0)
    three = normal.probability(dict.fromkeys("xyz", (0, None)), {"class": "a"})
    assert three == approx(1 / 8 + np.arcsin(r[np.triu_indices(3, 1)]).sum() / 4 / np.pi, abs=1e-9)


def test_a_class_given_values_is_the_posterior(normal):
    expected = normal.predict_proba({"x": [0.4], "y": [None], "z": [-2.0]})[0]
    given = {"x": 0.4, "z": -2.0}
    assert normal.probability({"class": "b"}, given) == approx(expected[1], rel=1e-10)
    assert normal.distribution("class", given).prob(["a", "b"]) == approx(expected, rel=1e-10)


def test_a_normal_given_a_value_is_its_regression(normal):
    found = normal.distribution("y", {"x": 1.5, "class": "a"})
    expected = stats.norm(1.2, np.sqrt(2 - 0.64))
    assert found.mean == approx(1.2, rel=1e-12)
    assert found.quantile([0.01, 0.9]) == approx(expected.ppf([0.01, 0.9]), rel=1e-10)
    assert found.cdf(0.3) == approx(expected.cdf(0.3), rel=1e-12)
    assert (found.n_draws, found.quantile(0.5).stderr, found.prob(1.2)) == (None, 0, 0)


@pytest.mark.parametrize("cut", [1, 9])
def test_a_range_however_rare(normal, cut):
    given, cut_off = {"x": (cut, None), "class": "a"}, stats.truncnorm(cut, np.inf)
    itself, other = normal.distribution("x", given), normal.distribution("y", given)
    assert itself.mean == approx(cut_off.mean(), rel=1e-8)
    assert itself.quantile(0.5) == approx(cut_off.median(), rel=1e-8)
    assert other.mean == approx(0.8 * cut_off.mean(), rel=1e-8)
    below = integrate.quad(
        lambda x: cut_off.pdf(x) * stats.norm.cdf(cut, 0.8 * x, np.sqrt(1.36)), cut, cut + 9
    )[0]
    assert other.cdf(cut) == approx(below, rel=1e-7)
    assert normal.probability({"y": (None, cut)}, given) == approx(below, rel=1e-7)


def test_families_counts_and_categories(families):
    joint = np.array([0.6 * 0.2, 0.4 * 0.9]) * stats.poisson.sf(2, [1, 4])
    shares, given = joint / joint.sum(), {"calls": (3, None), "c": "red"}
    found = families.distribution("stay", given)
    assert found.mean == approx(shares @ [2, 5], rel=1e-10)
    assert found.cdf(3) == approx(shares @ stats.gamma.cdf(3, [2, 5]), rel=1e-10)
    assert families.probability({"stay": (3, None)}, given) == approx(1 - found.cdf(3), rel=1e-10)
    calls = families.distribution("calls", {"class": "b"})
    assert calls.prob([2, 2.5]) == approx([stats.poisson.pmf(2, 4), 0], rel=1e-10)
    assert calls.quantile([0, 0.1, 0.9]).tolist() == [0, *stats.poisson.ppf([0.1, 0.9], 4)]
    assert calls.mean == approx(4, rel=1e-10)
    assert families.distribution("c").probabilities == approx({"tan": 0.52, "red": 0.48})
    assert families.probability({"stay": (None, -1)}) == 0


def test_multinomial_counts():
    shares = {"a": [0.2, 0.3, 0.5], "b": [0.6, 0.3, 0.1]}
    rule = gl.bayes_rule({c: gl.Multinomial(trials=6, probabilities=p) for c, p in shares.items()})
    assert rule.probability({"x0": 2}) == approx(stats.binom.pmf(2, 6, [0.2, 0.6]).mean())
    found = rule.probability({"x0": 2, "x1": 1}, {"class": "a"})
    assert abs(found - stats.multinomial.pmf([2, 1, 3], 6, shares["a"])) < 4 * found.stderr < 0.01


def test_a_mean_that_does_not_exist():
    rule = gl.bayes_rule({c: gl.Pareto(shape=a, scale=1) for c, a in (("a", 0.9), ("b", 3))})
    assert rule.distribution("x0").mean == np.inf
    assert rule.distribution("x0", {"class": "b"}).mean == approx(1.5)


@pytest.mark.parametrize(
    "model", [gl.NaiveBayes(), gl.GaussianDiscriminant(), gl.MixtureModel(n_components=2)]
)
@pytest.mark.parametrize(
    "given", [None, {"colour": ["red", "grey"], "length": (2, None)}, {"visits": 9}]
)
def test_rounded_and_bounded_columns_agree_with_draws(model, given):
    table, y = mixed_table(holes=0.05)
    table["grade"] = np.clip(np.round(table["length"].fillna(0) + np.arange(300) % 3), 0, 3)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300) * 7 % 90, "D")
    new = model.fit(table, y).sample(n := 40_000, given=given, rng=1)[0]
    event = {"width": (None, 0.4), "grade": (0, 1), "insured": False}
    met = (new["width"] <= 0.4) & (new["grade"] <= 1) & ~new["insured"].astype(bool)
    found = model.probability(event, given)
    assert abs(found - met.mean()) <= 4 * (np.sqrt(found / n) + found.stderr)
    for name in ("width", "grade", "visits"):
        found = model.distribution(name, given)
        assert abs(found.mean - new[name].mean()) <= 4 * new[name].std() / np.sqrt(n) + 1e-9
        assert found.cdf(1) == approx((new[name] <= 1).mean(), abs=0.01)
        assert found.prob(1) == approx((new[name] == 1).mean(), abs=0.01)
    days = model.distribution("day", given)
    assert abs(days.quantile(0.3) - new["day"].quantile(0.3)) <= datetime.timedelta(1)
    assert days.cdf("2020-02-01") == approx((new["day"] <= "2020-02-01").mean(), abs=0.01)


@pytest.mark.parametrize(
    ("event", "given", "message"),
    [
        ({"stays": 1}, None, "no column 'stays'. Did you mean 'stay'"),
        ({"c": "redd"}, None, "event: 'c' has no level 'redd'. Did you mean 'red'"),
        ({"c": "red"}, {"class": "z"}, "given: 'class' has no level 'z'"),
        ({"c": "red"}, {"stay": -1}, "probability zero"),
        ({"c": "red"}, {"calls": 1.5}, "probability zero"),
        ({"stay": (3, 1)}, None, "lower end first"),
        ({"stay": None}, None, "does not learn"),
        ({}, None, "event is empty"),
        ("stay", None, "must map columns"),
    ],
)
def test_bad_questions_are_named(families, event, given, message):
    with pytest.raises(ValueError, match=message):
        families.probability(event, given)


def test_categories_have_no_mean(families):
    with pytest.raises(ValueError, match="holds categories"):
        _ = families.distribution("c").mean
    with pytest.raises(ValueError, match="from 0 to 1"):
        families.distribution("stay").quantile(50)


def test_dependence_of_normal_columns_is_their_correlation():
    member = gl.MultivariateNormal(mean=np.zeros(3), covariance=COVARIANCE)
    table = gl.bayes_rule({"a": member, "b": member}).dependence()
    assert table.select("column", "other").rows()[:3] == [("x0", "x1"), ("x0", "x2"), ("x1", "x2")]
    expected = [0.8 / 2**0.5, 0.3, 0.2 / 2**0.5, 0, 0, 0]
    assert table["strength"].to_list() == approx(expected, abs=0.015)


def test_answers_print_plot_and_pickle(families):
    for name, word in (("stay", "95% quantile"), ("calls", "mean"), ("c", "tan")):
        found = families.distribution(name, {"class": "a"})
        assert word in repr(found)
        assert found.plot().axes[0].get_title() == f"{name} given class = a"
    assert families.plot(panel="dependence").axes[0].get_title() == "Dependence between columns"
    assert pickle.loads(pickle.dumps(families.probability({"c": "red"}))).stderr == 0


def test_log_joint(normal):
    X = pd.DataFrame(gaussian_classes(n=3, d=3)[0], columns=[*"xyz"])
    a, b = (stats.multivariate_normal(mean, COVARIANCE).pdf(X) for mean in MEANS.values())
    expected = np.log([0.7 * a[0], 0.3 * b[1], 0.7 * a[2] + 0.3 * b[2]])
    assert normal.score_samples(X, ["a", "b", None]) == approx(expected, rel=1e-12)
    assert normal.score_samples(X.assign(k=["a", "b", None]), "k") == approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="no class 'c'"):
        normal.score_samples(X, ["a", "b", "c"])


def test_log_joint_of_sparse_counts():
    X, y = np.random.default_rng(0).poisson(1, (20, 4)), np.arange(20) % 2
    model = gl.NaiveBayes(families="multinomial").fit(X, y)
    assert model.score_samples(sparse.csr_array(X), y) == approx(model.score_samples(X, y))
    with pytest.raises(ValueError, match="only given their total"):
        model.distribution(0)
