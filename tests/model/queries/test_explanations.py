"""Shares of the log-odds, against Shapley's formula written out."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import genlearn as gl
from genlearn.model.queries import explanations
from tests.model.queries.joints import OWNERS, component_densities, normal_mixture, warped
from tests.support import gaussian_classes, mixed_table

X, y = mixed_table(holes=0.15)


def log_odds(model, rows):
    ordered = np.sort(model.predict_log_proba(rows), axis=1)
    return ordered[:, -1] - ordered[:, -2]


def test_naive_bayes_shares_are_log_likelihood_ratios():
    rows, labels = gaussian_classes()
    model = gl.NaiveBayes(priors=[0.5, 0.3, 0.2]).fit(rows, labels)
    fits = [stats.norm(rows[labels == c].mean(0), rows[labels == c].std(0)) for c in range(3)]
    terms = np.array(
        [
            np.c_[f.logpdf(rows), np.full(300, np.log(p))]
            for f, p in zip(fits, model.priors, strict=True)
        ]
    )
    _, second, first = terms.sum(axis=2).argsort(axis=0)
    assert_allclose(
        model.explain(rows), terms[first, range(300)] - terms[second, range(300)], atol=1e-10
    )


@pytest.mark.parametrize("structure", ["full", "shared", "diagonal"])
def test_shares_average_the_gains_over_every_order(structure):
    model, means, covariances = normal_mixture(structure)
    for row in np.array([[0.3, -1.0, 2.0, 0.5], [1.0, np.nan, -0.4, 0.1]]):
        odds = {}
        for known in itertools.product([False, True], repeat=4):
            mass = np.bincount(
                OWNERS, component_densities(means, covariances, np.where(known, row, np.nan))
            )
            odds[known] = np.log(mass[1] / mass[0])
        gains = [
            [odds[tuple(ranks <= rank)] - odds[tuple(ranks < rank)] for rank in ranks]
            for ranks in np.array(list(itertools.permutations(range(4))))
        ]
        expected = np.append(np.mean(gains, axis=0), odds[(False,) * 4])
        assert_allclose(model.explain([row])[0], expected * np.sign(expected.sum()), atol=1e-10)


@pytest.mark.parametrize("missing", ["ignore", "evidence"])
@pytest.mark.parametrize("kind", ["NaiveBayes", "GaussianDiscriminant", "AutoClassifier"])
def test_shares_and_prior_add_up_to_the_log_odds(kind, missing):
    model, rows = getattr(gl, kind)(missing=missing, random_state=0).fit(X, y), X[40:80]
    table = model.explain(rows[rows.columns[::-1]].assign(extra=1))
    assert list(table) == [*X, "prior"]
    assert table.index.equals(rows.index)
    assert_allclose(table.sum(axis=1), log_odds(model, rows), atol=1e-9)
    unseen = table[X.columns].to_numpy()[rows.isna()]
    assert (abs(unseen) < 1e-12).all() == (missing == "ignore")


@pytest.mark.parametrize(
    "model",
    [
        gl.NaiveBayes(missing="evidence", families={"insured": "bernoulli"}),
        gl.GaussianDiscriminant(missing="evidence"),
        gl.GaussianDiscriminant(shared=False),
    ],
)
def test_shares_by_factor_equal_those_of_all_subsets(monkeypatch, model):
    quick = model.fit(X, y).explain(X)
    monkeypatch.setattr(explanations, "_adds_by_factor", lambda _: False)
    assert_allclose(model.explain(X), quick, atol=1e-10)


def test_sampled_shares_add_up_and_lie_near_the_exact_ones(monkeypatch):
    model, rows = warped(normal_mixture(d=12)[0]), gaussian_classes(n=10, d=12, holes=0.1)[0]
    sampled = model.explain(rows)
    assert_allclose(sampled.sum(axis=1), log_odds(model, rows), atol=1e-9)
    assert_allclose(model.explain(rows[3:4]), sampled[3:4], atol=1e-10)
    assert not np.allclose(model.explain(rows, rng=1), sampled)
    monkeypatch.setattr(explanations, "MOST_EXACT", 12)
    exact = model.explain(rows)
    assert np.linalg.norm(sampled - exact) < 0.15 * np.linalg.norm(exact)


def test_the_chosen_class_is_the_one_that_the_loss_picks():
    model = gl.NaiveBayes(loss=[[0, 1, 1], [30, 0, 30], [1, 1, 0]]).fit(X, y)
    table = model.explain(X, classes=True)
    assert_array_equal(table.chosen, model.predict(X))
    logs, rows = model.predict_log_proba(X), range(len(X))
    first, second = (
        model.classes_.searchsorted(table[name].tolist()) for name in ("chosen", "runner_up")
    )
    odds = table[[*X, "prior"]].sum(axis=1)
    assert_allclose(odds, logs[rows, first] - logs[rows, second], atol=1e-9)
    assert odds.min() < 0


@pytest.mark.parametrize("additive", [True, False])
def test_a_cell_that_rules_the_runner_up_out_has_an_infinite_share(monkeypatch, additive):
    monkeypatch.setattr(explanations, "_adds_by_factor", lambda _: additive)
    table = {"prior": ["a", "a", "a", "b"], "size": [1.0, 2.0, 1.5, 4.0]}
    shares = gl.NaiveBayes(smoothing=0).fit(table, [0, 0, 1, 1]).explain(table)
    assert shares.columns == ["prior", "size", "prior_"]
    assert shares["prior"][3] == np.inf
    assert shares["size"].is_finite().all()
