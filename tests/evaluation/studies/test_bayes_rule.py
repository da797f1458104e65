import functools
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.model_selection import cross_val_score

import genlearn as gl
from tests.cli.running import in_process
from tests.distributions.members import MEMBERS

NORMALS = {"a": gl.Normal(mean=0, variance=1), "b": gl.Normal(mean=2, variance=1)}
REFER = {"a": {"a": 0, "b": 1, "refer": 0.1}, "b": {"a": 4, "b": 0, "refer": 0.1}}
COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
PATIENTS = {
    "ill": {
        ("height", "weight"): gl.MultivariateNormal(mean=[1, 2], covariance=COVARIANCE),
        "stay": gl.Weibull(shape=2, scale=3),
        "visits": gl.NegativeBinomial(mean=4, size=2),
        "smoker": gl.Categorical(probabilities={"yes": 0.6, "no": 0.3, "once": 0.1}),
    },
    "well": {
        "smoker": gl.Categorical(probabilities={"no": 0.8, "yes": 0.2}),
        ("height", "weight"): gl.MultivariateNormal(mean=[0, 0], covariance=np.eye(2)),
        "stay": MEMBERS["gamma_mixture_2"],
        "visits": gl.Poisson(rate=2),
    },
}
DICE = {
    0: gl.Multinomial(trials=6, probabilities=[0.2, 0.3, 0.5]),
    1: gl.Multinomial(trials=6, probabilities=[0.5, 0.3, 0.2]),
}


def test_two_unit_normals_two_apart():
    rule = gl.bayes_rule(NORMALS)
    assert rule.bayes_risk_ == pytest.approx(stats.norm.cdf(-1), abs=1e-14)
    assert rule.bayes_risk_error_ == 0
    x = np.array([[-1.0], [0.999], [1.001], [np.nan]])
    assert_allclose(rule.predict_proba(x)[:, 1], [*stats.logistic.cdf(2 * x[:3, 0] - 2), 0.5])
    assert rule.predict(x[:3]).tolist() == ["a", "a", "b"]


def test_a_loss_with_a_referral():
    rule = gl.bayes_rule(NORMALS, priors=[0.7, 0.3], loss=REFER)
    # Refer while the chance of b lies between 0.1 / 4 and 0.9.
    cuts = 1 + (stats.logistic.ppf([0.025, 0.9]) + np.log(7 / 3)) / 2
    a, b = (np.diff(stats.norm.cdf([-np.inf, *cuts, np.inf], mean)) for mean in (0, 2))
    assert rule.bayes_risk_ == pytest.approx(0.7 * a @ [0, 0.1, 1] + 0.3 * b @ [4, 0.1, 0], 1e-12)
    assert rule.decide([[cuts[0] - 0.01], [1], [cuts[1] + 0.01]]).tolist() == ["a", "refer", "b"]


@pytest.mark.parametrize("name", MEMBERS)
def test_any_family_against_another(name):
    own = MEMBERS[name]
    other = gl.Poisson(rate=2) if own.support.whole else gl.Laplace(location=1.5, scale=1)
    rule = gl.bayes_rule({"own": own, "other": other}, priors={"own": 0.6, "other": 0.4})
    edges = np.arange(-0.5, 200) if own.support.whole else np.sinh(np.linspace(-4, 4, 40_001))
    ends = own.quantile([0, 1]).clip(-30, 30)
    edges = edges if own.support.whole else np.union1d(edges, ends)
    least = np.minimum(0.6 * np.diff(own.cdf(edges)), 0.4 * np.diff(other.cdf(edges))).sum()
    assert rule.bayes_risk_ == pytest.approx(least, abs=1e-6)
    X, y = rule.sample(4000, rng=0)
    assert 1 - rule.score(X, y) == pytest.approx(least, abs=0.03)


def test_jointly_normal_classes():
    shift = np.array([1.0, 2.0])
    classes = {c: gl.MultivariateNormal(mean=c * shift, covariance=COVARIANCE) for c in (0, 1)}
    distance = np.sqrt(shift @ np.linalg.solve(COVARIANCE, shift))
    assert gl.bayes_rule(classes).bayes_risk_ == pytest.approx(stats.norm.cdf(-distance / 2), 1e-12)
    # Within a circle the narrow class wins, and its squared radius is chi-squared.
    rule = gl.bayes_rule({v: gl.Normal(mean=[0, 0, 0], variance=v) for v in (1, 4)})
    edge = 3 * np.log(4) / (1 - 1 / 4)
    exact = (stats.chi2.sf(edge, 3) + stats.chi2.cdf(edge / 4, 3)) / 2
    assert abs(rule.bayes_risk_ - exact) < 4 * rule.bayes_risk_error_ < 4e-4


def test_counts_and_categories_are_summed():
    rows = [(a, b, 6 - a - b) for a in range(7) for b in range(7 - a)]
    masses = [stats.multinomial.pmf(rows, 6, own.probabilities) for own in DICE.values()]
    rule = gl.bayes_rule(DICE)
    assert rule.bayes_risk_ == pytest.approx(np.minimum(*masses).sum() / 2, 1e-12)
    X, _ = rule.sample(50, given={"x0": 2}, rng=0)
    assert (X.sum_horizontal() == 6).all() and (X["x0"] == 2).all()
    rule = gl.bayes_rule({label: own["smoker"] for label, own in PATIENTS.items()})
    assert rule.bayes_risk_ == pytest.approx((0.2 + 0.3) / 2)
    assert rule.predict([["once"], ["no"]]).tolist() == ["ill", "well"]


def test_a_table_of_mixed_columns(tmp_path):
    rule = gl.bayes_rule(PATIENTS, priors=[0.3, 0.7])
    X, y = rule.sample(20_000, rng=0)
    assert X.columns == ["height", "weight", "stay", "visits", "smoker"]
    assert X.filter(y == "ill")["visits"].var() == pytest.approx(12, rel=0.1)
    assert 1 - rule.score(X, y) == pytest.approx(rule.bayes_risk_, abs=0.005)
    row = dict(zip(X.columns, [0.5, None, 2.0, 3, "yes"], strict=True))
    ill = stats.norm.pdf(0.5, 1, 2**0.5) * stats.weibull_min.pdf(2, 2, scale=3)
    ill *= 0.3 * stats.nbinom.pmf(3, 2, 1 / 3) * 0.6
    stay = stats.gamma.pdf(2, [3, 20], scale=[1 / 2, 1 / 3]) @ [0.4, 0.6]
    well = 0.7 * stats.norm.pdf(0.5) * stay * stats.poisson.pmf(3, 2) * 0.2
    row, share = pl.DataFrame([row], schema=X.schema), ill / (ill + well)
    assert rule.predict_proba(row)[0, 0] == pytest.approx(share)
    assert rule.score_samples(row)[0] == pytest.approx(np.log(ill + well))
    assert rule.impute(row)["weight"][0] == pytest.approx(share * (2 + 0.3 * -0.5))
    assert rule.explain(row).sum_horizontal()[0] == pytest.approx(abs(np.log(ill / well)))
    assert rule.anomaly_scores(X[:2000]).mean() == pytest.approx(0.5, abs=0.03)
    table = rule.summary().filter(pl.col("class") == "ill", parameter="covariance[weight]")
    assert table["estimate"].to_list() == [0.6] and table["stderr"].is_null().all()

    gl.save(rule, tmp_path / "rule.json")
    for again in (gl.load(tmp_path / "rule.json"), pickle.loads(pickle.dumps(rule))):
        assert (again.predict_proba(X[:50]) == rule.predict_proba(X[:50])).all()
        assert again.sample(5, rng=1)[0].equals(rule.sample(5, rng=1)[0])
    gl.report(rule, tmp_path / "rule.html", X[:200], y[:200])
    assert f"Bayes risk {rule.bayes_risk_:.6g}" in (tmp_path / "rule.html").read_text("utf-8")


def test_draws_are_not_kept_to_one_side_of_zero():
    rule = gl.bayes_rule({c: gl.StudentT(df=1, location=400 + c, scale=1) for c in (0, 1)})
    x = rule.sample(100_000, rng=0)[0]["x0"]
    assert (x < 0).mean() == pytest.approx(stats.cauchy.cdf(-400), rel=0.4)


def test_positions_follow_the_order_of_writing():
    backward = dict(reversed(NORMALS.items()))
    rule = gl.bayes_rule(backward, priors=[0.9, 0.1], loss=[[0, 5], [1, 0]])
    assert rule.classes_.tolist() == ["a", "b"] and rule.priors_.tolist() == [0.1, 0.9]
    assert_allclose(rule.expected_loss([[np.nan]]), [[4.5, 0.1]])


def test_costs_by_row_decide_but_have_no_risk():
    loss = {"a": {"a": 0, "b": 1}, "b": {"a": "stake", "b": 0}}
    rule = gl.bayes_rule({label: {"x": own} for label, own in NORMALS.items()}, loss=loss)
    assert rule.decide(pl.DataFrame({"x": [1, 1], "stake": [0.5, 2]})).tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="varies by row"):
        _ = rule.bayes_risk_


def test_it_stands_among_fitted_rivals():
    rule = gl.bayes_rule(NORMALS)
    X, y = rule.sample(90, rng=0)
    assert cross_val_score(rule, X, y, cv=3).mean() == pytest.approx(rule.score(X, y), abs=0.01)
    assert rule.set_params(priors=[1, 0]).fit().bayes_risk_ == 0


@pytest.mark.parametrize(
    ("classes", "words"),
    [
        ({"a": NORMALS["a"]}, "two or more"),
        (NORMALS | {"c": gl.Normal}, "'c' needs a distribution with its parameters"),
        (NORMALS | {"c": gl.Poisson(rate=1)}, "'c' has a count.*density cannot be compared"),
        ({"a": {"x": NORMALS["a"]}, "b": {"y": NORMALS["b"]}}, "same columns"),
        ({c: {"x": own} for c, own in DICE.items()}, "3 columns"),
    ],
)
def test_refusals(classes, words):
    with pytest.raises(ValueError, match=words):
        gl.bayes_rule(classes)


def test_on_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, rule = functools.partial(in_process, capsys), gl.bayes_rule(NORMALS, loss=REFER)
    gl.save(rule, "rule.json")
    run("sample rule.json --rows 3000 --seed 0 --output rows.csv")
    assert run("show rule.json --json").json["bayes_risk"] == rule.bayes_risk_
    assert f"Bayes risk {rule.bayes_risk_:.6g}" in run("show rule.json").out
    cost = run("evaluate rule.json rows.csv --json").json["expected_cost"]
    assert cost == pytest.approx(rule.bayes_risk_, abs=0.02)
    pl.DataFrame({"level": [-3, 1, 4]}).write_csv("new.csv")
    assert run("predict rule.json new.csv").rows["decision"].tolist() == ["a", "refer", "b"]
    study = run("study rule.json --sizes 20,200 --repeats 50 --json --report study.html").json
    small, large = (row["excess_risk"] for row in study["table"])
    assert small > 3 * large > 0


def test_the_plug_in_rule_has_the_excess_risk_of_theory():
    # With known variances the threshold's error has the variance 2 / n: half from the means, and
    # half from the shares. The risk's curvature there is the density at 1.
    study = gl.study(gl.bayes_rule(NORMALS), sizes=[500], fixed={"variance": 1}, rng=0)
    sizes, excess, error = study.table["size", "excess_risk", "excess_risk_stderr"].to_numpy().T
    assert_allclose(excess, stats.norm.pdf(1) / sizes, rtol=3 * np.sqrt(2 / 1000))
    assert_allclose(error / excess, np.sqrt(2 / 1000), rtol=0.5)
    assert_allclose(study.plot().axes[0].lines[0].get_ydata(), excess)


def test_a_wrong_family_stalls():
    classes = {c: gl.Exponential(rate=rate) for c, rate in enumerate([1, 0.25])}
    rule = gl.bayes_rule(classes)
    table = gl.study(rule, sizes=20_000, repeats=25, family="normal", rng=0).table

    def wrong(x):
        chosen = int(stats.norm.pdf(x, 4, 4) > stats.norm.pdf(x, 1, 1))
        return stats.expon.pdf(x, scale=[4, 1][chosen]) / 2

    limit = integrate.quad(wrong, 0, 60, points=[2.8], limit=200)[0]
    assert table["risk"][0] == pytest.approx(limit, abs=1e-3)


@pytest.mark.parametrize("classes", [PATIENTS, DICE])
def test_the_excess_risk_falls(classes):
    table = gl.study(gl.bayes_rule(classes), sizes=[100, 3000], repeats=3, rng=0).table
    assert table["excess_risk"][0] > 5 * table["excess_risk"][1] >= 0


def test_classifiers_see_the_same_samples():
    classes = {c: gl.MultivariateNormal(mean=[c, 0], covariance=COVARIANCE + c) for c in (0, 1)}
    qda = gl.GaussianDiscriminant(shared=False, shrinkage=0)
    study = gl.study(
        gl.bayes_rule(classes), sizes=[1, 50], repeats=10, estimators=["mle", qda], rng=0
    )
    own, other = study.table.filter(size=50)["excess_risk"]
    assert own == pytest.approx(other, rel=1e-6)
    assert study.table.filter(size=1)["failed"].to_list() == [10, 10]
    assert "only one class" in study.notes[1]
    with pytest.raises(ValueError, match="not a fitted model"):
        gl.study(qda.fit([[0], [1], [3], [5]], [0, 0, 1, 1]))


def test_the_histogram_shades_the_band_of_epsilon():
    study = gl.study(gl.Normal(mean=3, variance=1), sizes=50, repeats=100, epsilon={"mean": 0.2})
    bands = [
        [
            own
            for own in study.plot(panel="histogram", parameter=name).axes[0].patches
            if "±" in own.get_label()
        ]
        for name in ("mean", "variance")
    ]
    assert_allclose(bands[0][0].get_bbox().intervalx, [2.8, 3.2])
    assert not bands[1]
