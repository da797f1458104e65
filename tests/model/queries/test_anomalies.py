"""Anomaly scores are uniform on the model's own rows, and blame finds the odd cell."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import genlearn as gl
from tests.model.queries.joints import conditional_normal, normal_mixture, warped
from tests.support import gaussian_classes, mixed_table


def assert_uniform(scores):
    assert 0.006 < (scores > 0.99).mean() < 0.014
    assert_allclose(np.quantile(scores, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.03)


def one_normal(d):
    X = gaussian_classes(n=2000, d=d, k=1)[0]
    model = gl.MixtureModel(n_components=1, shrinkage=0).fit(X)
    return model, X.mean(axis=0), np.cov(X.T, bias=True)


@pytest.mark.parametrize("d", [3, 14])
def test_one_normal_scores_by_chi_squared(d):
    (model, mean, covariance), expected = one_normal(d), []
    rows = gaussian_classes(n=200, d=d, k=1, holes=0.25)[0]
    for row in rows:
        seen = ~np.isnan(row)
        gap = (row - mean)[seen]
        distance = gap @ np.linalg.solve(covariance[np.ix_(seen, seen)], gap)
        expected.append(stats.chi2.cdf(distance, seen.sum()) if seen.any() else 0)
    assert_allclose(model.anomaly_scores(rows), expected, atol=0.015)


@pytest.mark.parametrize(
    ("structure", "d", "warp"), [("full", 3, True), ("full", 12, False), ("diagonal", 30, True)]
)
def test_one_percent_is_flagged_whichever_cells_are_empty(structure, d, warp):
    model = normal_mixture(structure, d)[0]
    rows = (warped(model) if warp else model).sample(12_000, rng=5)[0]
    at_random = np.random.default_rng(0).random(rows.shape) < 0.3
    at_random[:, -1] = False
    for empty in (False, np.arange(d) < d // 2, np.arange(d) < d - 1, at_random):
        assert_uniform(model.anomaly_scores(np.where(empty, np.nan, rows)))


@pytest.mark.parametrize("missing", ["ignore", "evidence"])
def test_a_mixed_table_is_calibrated_in_any_units(missing):
    X, y = mixed_table(holes=0.1)
    X = X.assign(**{f"more{j}": X.colour.sample(frac=1, random_state=j).array for j in range(5)})
    model = gl.NaiveBayes(missing=missing).fit(X.assign(length=X.length * 1e6), y)
    rows = model.sample(12_000, rng=1)[0]
    assert_uniform(
        model.anomaly_scores(rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3))
    )


def test_scores_rank_like_the_density_far_into_the_tail():
    model = normal_mixture()[0]
    rows = np.random.default_rng(0).normal(size=(300, 4)) * np.geomspace(1, 100, 300)[:, None]
    scores = model.anomaly_scores(rows)[np.argsort(-model.score_samples(rows))]
    assert (np.diff(scores) > 0).all()
    assert 0 <= scores[0] < scores[-1] < 1
    assert_array_equal(model.anomaly_scores([[1e200] * 4, [np.nan] * 4]), [1, 0])


@pytest.mark.parametrize("d", [7, 12])
def test_a_row_alone_scores_as_it_does_among_many_patterns(d):
    model, rows = normal_mixture(d=d)[0], gaussian_classes(n=30, d=d, holes=0.2)[0]
    alone = [model.anomaly_scores([row])[0] for row in rows]
    assert_allclose(model.anomaly_scores(rows), alone, atol=1e-9)


def test_blame_under_one_normal_is_half_the_squared_residual_less_a_half():
    model, mean, covariance = one_normal(5)
    rows = gaussian_classes(seed=1, n=20, d=5, holes=0.2)[0]
    expected = np.zeros(rows.shape)
    for i, j in np.argwhere(~np.isnan(rows)):
        rest = np.where(np.arange(5) == j, np.nan, rows[i])
        centre, spread = conditional_normal(mean, covariance, rest)
        at = np.isnan(rest[:j]).sum()
        expected[i, j] = ((rows[i, j] - centre[at]) ** 2 / spread[at, at] - 1) / 2
    assert_allclose(model.anomaly_blame(rows), expected, atol=1e-7)


def test_the_spoiled_cell_is_blamed():
    X, y = mixed_table(n=3000)
    X["mark"] = np.where(X.index == 0, "rare", "usual")
    model, rows = gl.GaussianDiscriminant(shared=False).fit(X, y), X[:3].copy()
    rows.loc[1, "length"], rows.loc[2, "visits"] = 15.0, 60
    assert model.anomaly_blame(rows).idxmax(axis=1).tolist() == ["mark", "length", "visits"]
    assert (model.anomaly_scores(rows) > 0.98).all()


def invoices(n, seed):
    """Heavy tails in many columns, which a mixture's own draws understate, and a link."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_t(4, (n, 10)) + rng.normal(size=(n, 1))).add_prefix("x")
    parts, labour = rng.gamma(4, 20, (2, n)).round(2)
    total = (parts + labour).round(2)
    return table.assign(visits=rng.poisson(4, n), parts=parts, labour=labour, total=total)


@pytest.fixture(scope="module", params=["AutoClassifier", "AutoDensity"])
def automatic(request):
    table, model = invoices(1500, 0), getattr(gl, request.param)(trees=False, random_state=0)
    return model.fit(table, table.x0 > 0) if request.param == "AutoClassifier" else model.fit(table)


@pytest.mark.parametrize("share", [0, 0.15, 0.5])
def test_an_automatic_model_flags_one_percent_of_new_rows(automatic, share):
    rows = invoices(4000, 1)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < share)
    scores = automatic.anomaly_scores(rows)
    assert 0.005 < (scores > 0.99).mean() < 0.02
    assert_allclose(np.quantile(scores, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.07)
    assert_allclose(automatic.anomaly_scores(rows[:3]), scores[:3], atol=1e-9)


def test_a_broken_link_or_an_impossible_value_scores_high_and_is_named(automatic, tmp_path):
    rows = invoices(3, 2).astype(float)
    rows.loc[0, "visits"], rows.loc[1, "visits"] = -1, 3.5
    rows.loc[2, "total"] += 1
    gl.save(automatic, tmp_path / "model.json")
    scores = gl.load(tmp_path / "model.json").anomaly_scores(rows)
    assert_array_equal(scores, automatic.anomaly_scores(rows))
    assert (scores > 0.995).all()
    blame = automatic.anomaly_blame(rows)
    assert blame.idxmax(axis=1)[:2].tolist() == ["visits", "visits"]
    assert set(blame.loc[2].nlargest(3).index) == {"parts", "labour", "total"}


def test_a_value_outside_a_familys_support_is_blamed():
    X, y = mixed_table()
    model = gl.NaiveBayes(families={"visits": gl.Poisson}).fit(X, y)
    with pytest.warns(UserWarning, match="outside every class's support"):
        assert model.anomaly_scores(X[:1].assign(visits=-1)) > 0.99
        assert model.anomaly_blame(X[:1].assign(visits=-1)).idxmax(axis=1).item() == "visits"


def test_a_regressors_scores_are_uniform_although_new_rows_lack_the_target():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    X["kind"] = rng.choice(["x", "y", "z"], len(X))
    y = X.a + np.sin(3 * X.b) + rng.standard_t(2, len(X)) / 20
    scores = gl.AutoRegressor(random_state=0).fit(X[:1000], y[:1000]).anomaly_scores(X[1000:])
    assert_allclose(np.quantile(scores, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.04)
