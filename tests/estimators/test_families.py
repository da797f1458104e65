"""Naive Bayes with a family for each column."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import genlearn as gl
from genlearn.distributions import POSITIVE, parameter
from genlearn.io.sources import memory
from genlearn.mixture.factors import family_learners

MEMBERS = {
    "poisson": gl.Poisson(rate=[2, 6]),
    "geometric": gl.Geometric(p=[0.2, 0.5]),
    "negative_binomial": gl.NegativeBinomial(mean=[3, 8], size=[1, 2]),
    "zero_inflated_poisson": gl.ZeroInflatedPoisson(zero=[0.3, 0.5], rate=[6, 4]),
    "laplace": gl.Laplace(location=[0, 2], scale=[1, 2]),
    "student_t": gl.StudentT(df=[2, 3], location=[0, 2], scale=[1, 2]),
    "exponential": gl.Exponential(rate=[1, 0.2]),
    "gamma": gl.Gamma(shape=[0.6, 4], rate=[1e-6, 2e-6]),
    "weibull": gl.Weibull(shape=[0.8, 5], scale=[1, 2]),
    "lognormal": gl.LogNormal(log_mean=[0, 1], log_variance=[1, 2]),
    "log_logistic": gl.LogLogistic(shape=[2, 4], scale=[1, 2]),
    "gumbel": gl.Gumbel(location=[0, 2], scale=[1, 2]),
    "generalized_pareto": gl.GeneralizedPareto(shape=[0.3, -0.1], scale=[1, 2]),
    "beta": gl.Beta(a=[0.5, 5], b=[0.7, 2]),
    "uniform": gl.Uniform(low=[0, 1], high=[2, 5]),
}
CLINIC = {"visits": "poisson", "cost": "gamma"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Rayleigh(gl.Univariate):
    name = "rayleigh"
    support = POSITIVE

    sigma: float = parameter(POSITIVE)

    def _log_prob(self, x):
        return np.log(x / self.sigma**2) - x**2 / (2 * self.sigma**2)


def drawn(names, n=400, holes=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = pd.DataFrame({name: MEMBERS[name].sample(n, rng=rng)[np.arange(n), y] for name in names})
    return X.mask(rng.random(X.shape) < holes), y


def clinic(n=300, holes=0.0):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 2
    X = pd.DataFrame(
        {
            "visits": rng.poisson(2 + 3 * y),
            "cost": rng.gamma(2 + 2 * y, 50),
            "age": rng.normal(40 + 5 * y, 10),
            "ward": np.array(["east", "west"])[(rng.random(n) < 0.3 + 0.4 * y) * 1],
        }
    )
    return (X.mask(rng.random(X.shape) < holes) if holes else X), y


def lines(model, label, column):
    table = model.summary()
    table = table.to_pandas() if hasattr(table, "to_pandas") else table
    return table[(table["class"] == label) & (table["column"] == column)].set_index("parameter")


def estimates(model, label, column):
    return lines(model, label, column)["estimate"].to_dict()


@pytest.mark.parametrize("folded", [False, True])
def test_each_class_gets_the_fit_of_its_own_rows(folded, monkeypatch):
    if folded:
        monkeypatch.setattr(family_learners, "SAMPLE_ROWS", 100)
        monkeypatch.setattr(memory, "reduced_rows", lambda *_: 150)
    X, y = drawn(MEMBERS, holes=0.1)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    model = gl.NaiveBayes(families={name: name for name in X}).fit(X, y, sample_weight=weights)
    assert model.families_ == {name: name for name in X}
    table = model.summary()
    for (label, name), own in table.groupby(["class", "column"]):
        rows = (y == label) & X[name].notna()
        fit = gl.fit(X[name][rows], name, weights=weights[rows])
        assert own["estimate"].tolist() == pytest.approx(list(fit.params.values()), rel=1e-7)
        errors = list(fit.stderr.values())
        assert own["stderr"].tolist() == pytest.approx(errors, rel=1e-5, nan_ok=True)


def test_posteriors_are_those_of_scipy():
    X, y = clinic()
    X, joint = X[["visits", "cost"]], []
    for own in (X[y == 0], X[y == 1]):
        gamma = stats.gamma(*stats.gamma.fit(own.cost, floc=0))
        joint.append(stats.poisson.logpmf(X.visits, own.visits.mean()) + gamma.logpdf(X.cost))
    model = gl.NaiveBayes(families=CLINIC).fit(X, y)
    assert model.predict_proba(X) == pytest.approx(special.softmax(joint, axis=0).T, abs=1e-8)
    assert model.score_samples(X) == pytest.approx(special.logsumexp(joint, axis=0, b=0.5))


@pytest.mark.parametrize("family", ["poisson", gl.Poisson])
def test_one_family_serves_all_columns(family):
    X, y = np.array([[1, 4], [3, 0], [5, 1], [7, 1]]), [0, 0, 1, 1]
    model = gl.NaiveBayes(families=family).fit(X, y)
    assert model.families_ == {0: "poisson", 1: "poisson"}
    assert model.summary()["estimate"].to_list() == [0.5, 0.5, 2, 2, 6, 1]


@pytest.mark.parametrize("folded", [False, True])
def test_unlabelled_rows_reach_the_maximum(folded, monkeypatch):
    if folded:
        monkeypatch.setattr(family_learners, "SAMPLE_ROWS", 100)
    X, y = clinic(200)
    X, known = X[["visits", "cost"]], np.arange(200) < 60
    model = gl.NaiveBayes(families=CLINIC, unlabeled="use").fit(X, np.where(known, y, np.nan))

    def loss(t):
        share, (rate, shape, pace) = special.expit([t[0], -t[0]]), np.exp(t[1:]).reshape(2, 3).T
        joint = stats.poisson.logpmf(X[["visits"]], rate) + np.log(share)
        joint += stats.gamma.logpdf(X[["cost"]], shape, scale=1 / pace)
        return -np.where(known, joint[np.arange(200), y], special.logsumexp(joint, axis=1)).sum()

    top = optimize.minimize(loss, [0, *np.log([2, 2, 0.02, 5, 4, 0.02])], tol=1e-9).x
    found = model.summary(X, np.where(known, y, np.nan))["estimate"]
    assert found.tolist()[2:] == pytest.approx(np.exp(top[1:]), rel=1e-4)


def test_em_ends_alike_for_a_lognormal_and_for_its_logarithm():
    X, y = drawn(["lognormal"], n=200, holes=0.1)
    X["z"], labels = np.random.default_rng(0).normal(2 * y), np.where(X.index < 80, y, np.nan)
    logs = X.assign(lognormal=np.log(X.lognormal))
    model = gl.NaiveBayes(families={"lognormal": "lognormal"}, unlabeled="use").fit(X, labels)
    expected = gl.NaiveBayes(unlabeled="use").fit(logs, labels).predict_proba(logs)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-8)


def test_trials_and_other_fixed_parameters():
    X, y = pd.DataFrame({"hits": [1, 3, 8, 6], "wait": [1.0, 3, 4, 12]}), [0, 0, 1, 1]
    families = {"hits": ("binomial", {"trials": 10}), "wait": (gl.Gamma, {"shape": 2})}
    model = gl.NaiveBayes(families=families).fit(X, y)
    assert estimates(model, 1, "hits") == pytest.approx({"trials": 10, "p": 0.7})
    assert lines(model, 1, "hits")["stderr"]["p"] == pytest.approx(np.sqrt(0.21 / 20))
    assert estimates(model, 1, "wait") == pytest.approx({"shape": 2, "rate": 0.25})
    assert lines(model, 1, "wait")["note"]["shape"] == "given, not estimated"


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ({"a": "gamma"}, r"Column 'a' holds 0\.0.*above 0"),
        ({"b": "poisson"}, r"Column 'b' holds 2\.5.*whole numbers"),
        ({"a": ("binomial", {"trials": 5})}, r"Column 'a' holds 7\.0.*from 0 to 5"),
        ({"a": "binomial"}, "never estimates trials"),
        ({"a": "poison"}, "Did you mean 'poisson'"),
        ({"c": "poisson"}, "no column 'c'"),
        ({"c": "auto"}, "no column 'c'"),
        ("multivariate_normal", "GaussianDiscriminant"),
        (["poisson", "gamma"], "A family is a name"),
    ],
)
def test_mistakes_are_named(families, message):
    with pytest.raises(ValueError, match=message):
        gl.NaiveBayes(families=families).fit({"a": [0, 1, 7], "b": [1, 2.5, 3]}, [0, 1, 1])


def test_a_value_outside_every_support_is_integrated_out():
    model = gl.NaiveBayes(families=CLINIC).fit(*clinic())
    odd = clinic(4)[0].assign(visits=[-1, 2.5, 3, 3], cost=[90, 90, 0, 90.0])
    with pytest.warns(UserWarning, match="visits") as caught:
        found = model.predict_proba(odd)
    assert len(caught) == 1
    empty = odd.assign(visits=[None, None, 3, 3], cost=[90, 90, None, 90.0])
    assert found == pytest.approx(model.predict_proba(empty))


@pytest.mark.parametrize("name", MEMBERS)
def test_thin_classes_and_columns_still_give_a_model(name):
    X, y = drawn([name], n=200)
    value = X[name].max()
    X = pd.concat([X, pd.DataFrame({name: [value, value, value, value, None]})], ignore_index=True)
    X, y = X.assign(same=value, nothing=np.nan).astype(float), [*y, 2, 3, 3, 3, 4]
    model = gl.NaiveBayes(families=name).fit(X, y)
    pooled = gl.fit(X[name].dropna(), name).params
    assert estimates(model, 4, name) == pytest.approx(pooled, rel=1e-6)
    assert lines(model, 4, name)["stderr"].isna().all()
    alone = gl.NaiveBayes(families=name).fit(X[[name]], y).predict_proba(X)
    assert model.predict_proba(X.assign(nothing=value)) == pytest.approx(alone)
    assert alone.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "zero_inflated_poisson"])
def test_a_class_of_zeros_does_not_rule_out_a_count(name):
    X, y = {"n": [0, 0, 0, 1, 2, 9]}, [0, 0, 0, 1, 1, 1]
    model = gl.NaiveBayes(families=name).fit(X, y)
    assert 0 < model.predict_proba({"n": [1]})[0, 0] < 1
    assert "borrows" in lines(model, 0, "n")["note"].iloc[0]


def test_the_borrowed_row_has_the_columns_mean():
    X, y = {"n": [0, 0, 0, 1, 2, 9]}, [0, 0, 0, 1, 1, 1]
    assert estimates(gl.NaiveBayes(families="poisson").fit(X, y), 0, "n") == {"rate": 2 / 4}
    exact = gl.NaiveBayes(families="poisson", smoothing=0).fit(X, y)
    assert exact.predict_proba({"n": [1]}).tolist() == [[0, 1]]
    assert "boundary" in lines(exact, 0, "n")["note"]["rate"]


@pytest.mark.parametrize("folded", [False, True])
def test_negative_binomial_at_its_poisson_limit(folded, monkeypatch, tmp_path):
    if folded:
        monkeypatch.setattr(family_learners, "SAMPLE_ROWS", 40)
    X, y = {"n": [2, 3, 4, 0, 1, 20] * 20}, [0, 0, 0, 1, 1, 1] * 20
    gl.save(gl.NaiveBayes(families="negative_binomial").fit(X, y), tmp_path / "model.json")
    found = lines(gl.load(tmp_path / "model.json"), 0, "n")
    assert found["estimate"].tolist() == pytest.approx([3, np.inf])
    assert found["stderr"].tolist() == pytest.approx([np.sqrt(3 / 60), np.nan], nan_ok=True)
    assert "boundary" in found["note"]["size"]


def test_a_class_without_a_maximum_is_named():
    X, y = drawn(["generalized_pareto"], n=200)
    X, y = np.append(X, [0.9, 1.0, 1.0, 1.01])[:, None], [*y, 2, 2, 2, 2]
    with pytest.warns(UserWarning, match="no generalized_pareto estimate in class 2"):
        gl.NaiveBayes(families="generalized_pareto").fit(X, y)


def test_ranges_that_rule_out_every_class_still_give_probabilities():
    X, y = np.array([[0, 0], [1, 1], [2, 2], [3, 3.0]]), [0, 0, 1, 1]
    with pytest.warns(UserWarning, match="They get the priors"):
        found = gl.NaiveBayes(families="uniform").fit(X, y).predict_proba([[0.5, 2.5], [0.5, 0.5]])
    assert found.tolist() == [[0.5, 0.5], [1, 0]]


@pytest.mark.parametrize("family", [Rayleigh, gl.from_scipy(stats.rayleigh)])
def test_a_users_family_is_fitted_saved_and_pickled(family, tmp_path):
    X, y = clinic()
    model = clone(gl.NaiveBayes(families={"cost": family})).fit(X, y)
    sigma = np.sqrt((X.cost[y == 1] ** 2).mean() / 2)
    found = lines(model, 1, "cost").iloc[-1]
    assert [found.estimate, found.stderr] == pytest.approx([sigma, sigma / np.sqrt(600)], rel=1e-5)
    gl.save(model, path := tmp_path / "model.json")
    with pytest.raises(ValueError, match="families="):
        gl.load(path)
    for copy in (gl.load(path, families=[family]), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()
        assert copy.families == {"cost": family}


def test_auto_finds_the_family_that_made_each_column():
    names = [name for name in MEMBERS if name not in ("uniform", "generalized_pareto")]
    X, y = drawn(names, n=3000, holes=0.05)
    rng = np.random.default_rng(1)
    X = X.assign(normal=rng.normal(y), bernoulli=rng.integers(2, size=3000), categorical="a")
    model = gl.NaiveBayes(families="auto").fit(X, y)
    assert model.families_ == {name: name for name in X}


def test_auto_weighs_masses_against_masses():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    X = pd.DataFrame({"height": rng.normal(170, 6, 600).round(), "rare": rng.poisson(0.2, 600)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.geometric(0.01, 600), "D")
    found = gl.NaiveBayes(families="auto").fit(X, y).families_
    assert found == {"height": "normal", "rare": "poisson", "day": "normal"}


def test_closed_forms_add_up_exactly(tmp_path):
    X, y = clinic(holes=0.1)
    blank = gl.NaiveBayes(families={"visits": "poisson", "cost": "lognormal"})
    whole, stream = clone(blank).fit(X, y), clone(blank)
    for rows in (slice(1), slice(1, 100), slice(100, None)):
        stream.partial_fit(X[rows], y[rows])
    gl.save(clone(blank).fit(X[:100].iloc[:, ::-1], y[:100]), tmp_path / "site.json")
    merged = gl.merge([clone(blank).fit(X[100:], y[100:]), gl.load(tmp_path / "site.json")])
    for model in (stream, merged):
        assert model.predict_proba(X) == pytest.approx(whole.predict_proba(X), abs=1e-12)
        pd.testing.assert_frame_equal(model.summary(), whole.summary())


def test_statistics_of_other_families_are_not_added():
    X, y = clinic()
    model = gl.NaiveBayes(families={"visits": "poisson"}).fit(X, y)
    with pytest.raises(ValueError, match="families have changed"):
        model.set_params(families=None).partial_fit(X, y)


@pytest.mark.parametrize("families", [CLINIC, "auto"])
def test_other_fits_refuse_to_add_up(families):
    X, y = clinic()
    model = gl.NaiveBayes(families=families).fit(X, y)
    for attempt in (model, clone(model)):
        with pytest.raises(ValueError, match="add up"):
            attempt.partial_fit(X, y)
    with pytest.raises(ValueError, match="add up"):
        gl.merge([model, model])


@pytest.mark.parametrize("families", [CLINIC | {"age": "laplace"}, "auto"])
@pytest.mark.parametrize("kind", ["scan", "dask"])
def test_files_and_clusters_give_the_same_model(kind, families, tmp_path, monkeypatch):
    monkeypatch.setattr(family_learners, "SAMPLE_ROWS", 150)
    X, y = clinic(holes=0.1)
    table = X.assign(outcome=y)
    if kind == "scan":
        table.to_csv(tmp_path / "rows.csv", index=False)
        table = gl.scan_table(tmp_path / "rows.csv")
    else:
        table = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
    found = gl.NaiveBayes(families=families).fit(table, "outcome").predict_proba(X)
    assert found == pytest.approx(gl.NaiveBayes(families=families).fit(X, y).predict_proba(X))


@parametrize_with_checks([gl.NaiveBayes(families="laplace")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_query_works_on_every_family():
    X, y = drawn(MEMBERS, holes=0.05)
    model = gl.NaiveBayes(families={name: name for name in X}).fit(X, y)
    rows, labels = model.sample(3000, given={"gumbel": (0, 1)}, rng=0)
    assert rows.gumbel.between(0, 1).all()
    assert rows.poisson[labels == 1].mean() == pytest.approx(X.poisson[y == 1].mean(), abs=0.3)
    assert model.impute(X[:40]).notna().all(axis=None)
    assert model.impute(X[:40], draws=1, rng=0)[0].notna().all(axis=None)
    assert model.anomaly_scores(X.dropna()).mean() == pytest.approx(0.5, abs=0.06)
    overlap = X[X.uniform.between(1.1, 1.9)][:20]
    odds = abs(np.diff(model.predict_log_proba(overlap))[:, 0])
    assert model.explain(overlap).sum(axis=1).to_numpy() == pytest.approx(odds)
