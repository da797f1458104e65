"""Best guesses and draws for empty cells, against the textbook conditionals."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import genlearn as gl
from genlearn.mixture.factors import Independent
from tests.model.queries.joints import (
    SHARES,
    STRUCTURES,
    assert_moments,
    conditional_mixture,
    conditional_normal,
    normal_mixture,
    warped,
    with_factors,
)
from tests.support import gaussian_classes, mixed_table, public_table, reference

NAN = np.nan
HOLED = np.vstack([gaussian_classes(n=40, holes=0.4)[0], [NAN] * 4])


@pytest.mark.parametrize("structure", STRUCTURES)
def test_means_equal_the_closed_form_with_the_class_where_it_is_known(structure):
    model, means, covariances = normal_mixture(structure)
    labels, expected = [[0, 1, None][i % 3] for i in range(len(HOLED))], HOLED.copy()
    for row, label in zip(expected, labels, strict=True):
        if np.isnan(row).any():
            row[np.isnan(row)] = conditional_mixture(means, covariances, row, label)[1]
    filled = model.impute(HOLED, labels)
    assert_allclose(filled, expected, rtol=1e-9, atol=1e-12)
    assert_array_equal(filled[~np.isnan(HOLED)], HOLED[~np.isnan(HOLED)])


def certain(estimator):
    """As if it had been fitted to so many rows that its parameters were known."""
    model = estimator._model
    training = dataclasses.replace(model.training, mass=model.training.mass * 1e9)
    return estimator._adopt(dataclasses.replace(model, training=training))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_draws_follow_the_closed_form(structure):
    model, means, covariances = normal_mixture(structure)
    rows, labels = np.array([[NAN, 0.5, NAN, 1.0], [-1.0, NAN, NAN, NAN]]), [None, 0]
    tables = certain(model).impute(np.tile(rows, (10_000, 1)), labels * 10_000, draws=3, rng=0)
    assert len(tables) == 3
    for at, (row, label) in enumerate(zip(rows, labels, strict=True)):
        draws, empty = np.concatenate(tables)[at::2], np.isnan(row)
        assert (draws[:, ~empty] == row[~empty]).all()
        assert_moments(draws[:, empty], *conditional_mixture(means, covariances, row, label)[1:])


@pytest.mark.parametrize("structure", STRUCTURES)
def test_under_a_warp_the_mean_is_that_of_the_values(structure):
    model, means, covariances = normal_mixture(structure)
    curves, z = warped(model)._model.mixture.warp.curves, np.linspace(-15, 15, 30_001)
    for row in np.array([[NAN, NAN, 0.3, NAN], [NAN, NAN, -1.0, 2.0]]):
        shares = conditional_mixture(means, covariances, row)[0]
        parts = [conditional_normal(*pair, row) for pair in zip(means, covariances, strict=True)]
        draws = certain(model).impute(np.tile(row, (20_000, 1)), draws=1, rng=0)[0]
        for j, curve in enumerate(curves):
            density = shares @ [stats.norm.pdf(z, m[j], np.sqrt(c[j, j])) for m, c in parts]
            expected = np.trapezoid(curve.inverse(z) * density, z)
            assert_allclose(model.impute([row])[0, j], expected, atol=1e-3)
            assert abs(draws[:, j].mean() - expected) < 5 * stats.sem(draws[:, j])


def test_one_normal_imputes_by_the_reference_estimate():
    entry = reference("missing")[0]
    table = public_table(entry["data"])[entry["columns"]]
    filled = gl.MixtureModel(n_components=1, shrinkage=0, tol=1e-13).fit(table).impute(table)
    expected = table.to_numpy(float, copy=True)
    for row in expected:
        row[np.isnan(row)] = conditional_normal(
            *map(np.array, (entry["mean"], entry["covariance"])), row
        )[0]
    assert_allclose(filled, expected, atol=1e-3)


def test_a_family_gives_its_mean_or_else_its_median():
    rates, freedom = np.array([[1.0], [4.0], [9.0]]), np.full((3, 1), 0.5)
    model = with_factors(
        gl.NaiveBayes().fit([[0, 1.5], [1, -2.0], [5, 3.0], [7, 0.1]], [0, 0, 1, 1]),
        Independent(np.array([0]), gl.Poisson(rate=rates)),
        Independent(np.array([1]), gl.StudentT(df=freedom, location=-rates, scale=freedom)),
    )
    by_count = SHARES * stats.poisson.pmf(3, rates[:, 0])
    by_size = SHARES * stats.t.pdf(-2.0, 0.5, -rates[:, 0], 0.5)
    expected = [
        [3, -by_count @ rates[:, 0] / by_count.sum()],
        [by_size @ rates[:, 0] / by_size.sum(), -2],
    ]
    assert_allclose(model.impute([[3, NAN], [NAN, -2.0]]), expected)


def test_a_category_takes_its_mode_and_draws_follow_its_shares():
    table = {"colour": ["red"] * 6 + ["blue"] * 4, "sweet": [True] * 5 + [False] * 5}
    model = gl.NaiveBayes(smoothing=0, families={"sweet": "bernoulli"}).fit(
        table, [0] * 5 + [1] * 5
    )
    rows = {"colour": [None, None, "red"], "sweet": [True, False, None]}
    assert model.impute(rows).rows() == [("red", True), ("blue", False), ("red", True)]
    assert model.impute(rows, [1, 1, 1])["colour"].to_list()[1:] == ["blue", "red"]
    drawn = model.impute({"colour": [None] * 5000, "sweet": [False] * 5000}, draws=1, rng=0)[0]
    assert_allclose((drawn["colour"] == "blue").mean(), 0.8, atol=0.025)


@pytest.mark.parametrize("missing", ["ignore", "evidence"])
def test_draws_are_possible_and_repeat_whatever_the_threads(missing):
    X, y = mixed_table(n=40_000, holes=0.2)
    model = gl.GaussianDiscriminant(missing=missing).fit(X[:500], y[:500])
    first, second = (model.set_params(n_threads=n).impute(X, draws=2, rng=1) for n in (1, 3))
    assert first[1].equals(second[1])
    assert not first[0].equals(first[1])
    assert not first[0].isna().any().any()
    assert (first[0].visits % 1 == 0).all()
    assert first[0].width.min() > 0


@pytest.mark.parametrize("draws", [None, 1])
def test_a_constant_column_is_filled_and_one_never_seen_is_not(draws):
    X, y = gaussian_classes()
    X[:, 1], X[:, 2] = 0.1, NAN
    with pytest.warns(UserWarning, match="empty in every training row.*'x2'"):
        filled = gl.GaussianDiscriminant().fit(X, y).impute([[1.0, NAN, NAN, NAN]], draws=draws)
    assert_array_equal(np.ravel(filled)[:3], [1.0, 0.1, NAN])


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"y": [7] * 41}, "no class 7"), ({"y": [0]}, "1 values"), ({"draws": 0}, "from 1, not 0")],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        normal_mixture()[0].impute(HOLED, **options)
