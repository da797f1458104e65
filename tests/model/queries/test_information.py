"""The value of information, against quadrature and enumeration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl
from genlearn.model.queries.sampling import sample
from genlearn.model.synthesis.synthesizer import Synthesizer
from tests.model.queries.joints import (
    OWNERS,
    component_densities,
    conditional_normal,
    normal_mixture,
)
from tests.support import mixed_table, public_table

X, y = mixed_table(holes=0.3)
COSTS = np.array([[0, 3, 0.6], [2, 0, 0.6], [4, 4, 0.6]])


def labelled(classes, costs=COSTS):
    return {g: dict(zip("abc", own, strict=True)) for g, own in zip(classes, costs, strict=False)}


def fall(masses):
    """From the joint probabilities of outcomes and classes."""
    risks = masses / masses.sum() @ COSTS[: masses.shape[1]]
    return risks.sum(axis=0).min() - risks.min(axis=1).sum()


def by_public_methods(model, row, column, values, widths=1.0):
    rows = pd.concat([row] * len(values)).assign(**{column: values})
    density = np.exp(model.score_samples(rows)) * widths
    return fall(density[:, None] * model.predict_proba(rows))


@pytest.mark.parametrize("structure", ["full", "shared", "diagonal"])
def test_normal_classes_match_quadrature(structure):
    model, means, covariances = normal_mixture(structure)
    rows = np.array([[np.nan] * 4, [0.3, np.nan, np.nan, 0.5], [-1, 0.2, 0.1, np.nan]])
    expected, grid = np.zeros(rows.shape), np.linspace(-15, 15, 60_001)[:, None]
    for i, row in enumerate(rows):
        shares = component_densities(means, covariances, row)
        parts = [conditional_normal(*own, row) for own in zip(means, covariances, strict=True)]
        for at, j in enumerate(np.flatnonzero(np.isnan(row))):
            centre, variance = np.array([(m[at], v[at, at]) for m, v in parts]).T
            density = shares * stats.norm.pdf(grid, centre, np.sqrt(variance))
            expected[i, j] = fall(density @ np.eye(2)[OWNERS])
    assert expected.max() > 0.1
    assert_allclose(model.value_of_information(rows, labelled([0, 1])), expected, atol=1e-7)


def test_two_normal_classes_match_the_closed_form():
    model = gl.NaiveBayes().fit([[-1.0], [1.0], [1.0], [3.0]], [0, 0, 1, 1])
    assert model.value_of_information([[np.nan]])[0, 0] == pytest.approx(
        0.5 - stats.norm.cdf(-1), abs=1e-8
    )


def test_categories_counts_and_skewed_numbers_match_enumeration():
    model = gl.NaiveBayes(families={"visits": "poisson", "width": "lognormal"}).fit(X, y)
    row = X[:1].assign(length=0.1, width=np.nan, visits=np.nan, colour=None, insured=None)
    found = model.value_of_information(row, labelled(model.classes_)).iloc[0]
    outcomes = {"colour": X.colour.dropna().unique(), "insured": [False, True], "visits": range(21)}
    grid = np.exp(np.linspace(-2.8, 2.5, 8000))
    with pytest.warns(UserWarning, match="far outside"):
        visits = by_public_methods(model, row, "visits", np.arange(60))
    assert found.visits == pytest.approx(visits, abs=1e-10)
    assert found.width == pytest.approx(
        by_public_methods(model, row, "width", grid, grid), abs=1e-4
    )
    for column in ("colour", "insured"):
        assert found[column] == pytest.approx(
            by_public_methods(model, row, column, outcomes[column]), abs=1e-12
        )
    assert found.colour > 0 and found.length == 0


def test_costs_by_row_scale_the_value_and_an_unseen_level_is_observed():
    model = gl.GaussianDiscriminant(missing="evidence").fit(X, y)
    rows = X[:40].assign(stake=np.arange(1, 41))
    plain = model.value_of_information(rows, labelled(model.classes_))
    scaled = labelled(model.classes_, [[f"{own} * stake" for own in line] for line in COSTS])
    assert_allclose(
        model.value_of_information(rows, scaled), plain.mul(rows.stake, axis=0), atol=1e-7
    )
    assert list(plain) == list(X) and (plain.to_numpy()[X[:40].notna()] == 0).all()
    with pytest.warns(UserWarning, match="Unseen"):
        assert not model.value_of_information(rows.assign(colour="mauve")).colour.any()


def test_a_blend_is_valued_by_its_own_decisions():
    model = gl.AutoClassifier(random_state=0).fit(X, y)
    loss = labelled(model.classes_)
    found = model.value_of_information(X[:30], loss)
    assert (found >= 0).all(axis=None) and (found.to_numpy()[X[:30].notna()] == 0).all()
    assert_allclose(model.value_of_information(X[7:8], loss), found[7:8], atol=1e-12)
    blank = X[:1].mask(X[:1].notna())
    # What a cell may turn out to be is the density's to say, and not the chain's.
    drawn = sample(model._model.without(Synthesizer), 8000, rng=0)[0]
    present = model.expected_loss(blank, loss).argmin()
    for column in ("length", "colour"):
        rows = pd.concat([blank] * 8000).assign(**{column: drawn[column].to_numpy()})
        risks = model.expected_loss(rows, loss)
        savings = risks[:, present] - risks.min(axis=1)
        value = model.value_of_information(blank, loss)[column].item()
        assert abs(value - savings.mean()) < 4 * stats.sem(savings) + 1e-3


def test_on_pima_two_chosen_questions_beat_two_at_random():
    from benchmarks.decisions import interview

    table = public_table("classification/pima.csv")
    costs = interview(gl.GaussianDiscriminant(), table, repeats=5)
    assert costs["most valuable"] < 0.9 * costs["at random"]


def test_a_rule_of_known_distributions_has_values_too():
    rule = gl.bayes_rule({"a": gl.Exponential(rate=1), "b": gl.Exponential(rate=2)})
    # The densities cross at log 2, where the distribution functions are 1/2 and 3/4.
    assert rule.value_of_information([[np.nan]])[0, 0] == pytest.approx(1 / 8, abs=1e-7)
    with pytest.raises(ValueError, match="varies by row has no Bayes risk"):
        _ = rule.set_params(loss=[[0, "x0"], [1, 0]]).fit().bayes_risk_
