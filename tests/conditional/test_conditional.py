"""A conditional is one distribution, however it is asked."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from genlearn.conditional import logistic
from genlearn.conditional.boosting import TreeSettings
from genlearn.conditional.fitting import fit_conditional
from genlearn.conditional.recipe import ConditionalRecipe

WIDTHS = np.zeros(2, dtype=np.int64)
COLUMNS = {
    "normal": lambda x, rng: 2 * x + rng.normal(size=len(x)),
    "skewed": lambda x, rng: np.exp(x + rng.normal(size=len(x))),
    "negative": lambda x, rng: -np.round(np.exp(x + rng.normal(size=len(x))) + 0.1, 1),
    "counts": lambda x, rng: rng.poisson(np.exp(1 + x / 2)).astype(float),
    "zeros": lambda x, rng: np.maximum(x + rng.normal(size=len(x)), 0),
    "spike": lambda x, rng: np.where(rng.random(len(x)) < 0.3, 0.5, x + rng.normal(size=len(x))),
    "claims": lambda x, rng: (x > rng.normal(1, 1, len(x))) * rng.lognormal(size=len(x)),
    "refunds": lambda x, rng: (x > rng.normal(size=len(x))) * -rng.lognormal(size=len(x)),
    "hundreds": lambda x, rng: 100 * np.rint(20 * x + 10 * rng.normal(size=len(x))),
}


def table(name, n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return np.column_stack([x, COLUMNS[name](x, rng)])


def test_logistic_intervals_are_exact_in_the_far_tails():
    low, high = np.array([[-np.inf, -3, 0.5, 60, -900, 2], [1, 2, 0.6, 61, -899, np.inf]])
    far = np.log1p(-np.exp(-1))
    expected = np.log(stats.logistic.cdf(high[:3]) - stats.logistic.cdf(low[:3])).tolist()
    expected += [-60 + far, -899 + far, stats.logistic.logsf(2)]
    assert_allclose(logistic.log_mass(low, high), expected, rtol=1e-12)
    point = logistic.quantile_within(low, high, 0.3)
    assert_allclose(logistic.log_mass(low, point), np.add(expected, np.log(0.3)), rtol=1e-9)


@pytest.mark.parametrize("name", COLUMNS)
def test_draws_quantiles_means_and_probabilities_agree(name):
    conditional = fit_conditional(table(name, 800), WIDTHS, 1).conditional
    conditional.check(WIDTHS)
    rows, levels = np.tile([0.7, np.nan], (6000, 1)), np.linspace(0.01, 0.99, 15)
    draws, one = conditional.draw(rows, np.random.default_rng(0)), conditional.forecast(rows[:1])
    quantiles, forecast = one.quantiles(levels)[0], conditional.forecast(rows[:15])
    assert (forecast.cdf(quantiles) >= levels - 1e-9).all()
    assert (forecast.cdf(quantiles, strict=True) <= levels + 1e-9).all()
    assert_allclose(forecast.cdf(quantiles), (draws[:, None] <= quantiles).mean(axis=0), atol=0.025)
    assert one.mean()[0] == pytest.approx(draws.mean(), abs=4 * stats.sem(draws))
    assert_allclose(forecast.cdf([-np.inf] * 14 + [np.inf]), [0] * 14 + [1])
    # The likelihood is the slope of the cdf, or its step at a single value.
    bins, half = conditional.bins, conditional.bins.unit / 2 or 1e-7
    mass = forecast.mass(quantiles - 0.99999 * half, quantiles + 0.99999 * half)
    density = np.where(bins.points[bins.locate(quantiles)], mass, mass / (2 * half))
    found = conditional.log_prob(np.column_stack([rows[:15, 0], quantiles]))
    assert_allclose(np.exp(found), density, rtol=1e-3, atol=1e-6)
    between = forecast.draw(np.random.default_rng(1), quantiles[3], quantiles[9])
    assert ((between >= quantiles[3]) & (between <= quantiles[9])).all()


def test_the_likelihood_is_near_the_true_one_on_new_and_on_held_out_rows():
    rows, new = table("normal", 1500), table("normal", 4000, seed=1)
    learnt = fit_conditional(rows, WIDTHS, 1, recipe=ConditionalRecipe(trees=TreeSettings(folds=5)))
    assert sorted(learnt.held) == list(range(1500))
    for some, found in (new, learnt.conditional.log_prob(new)), (rows, learnt.log_prob()):
        truth = stats.norm.logpdf(some[:, 1], 2 * some[:, 0]).mean()
        assert (
            truth - 0.05 < found.mean() < truth + len(learnt.conditional.bins.shares) / (2 * 1500)
        )


def test_a_tight_sum_stays_tight_and_no_value_is_repeated():
    rng = np.random.default_rng(0)
    parts = rng.lognormal(size=(1200, 2))
    cells = np.column_stack([parts, parts.sum(axis=1) + rng.normal(0, 0.01, 1200)])
    conditional = fit_conditional(cells[:1000], np.zeros(3, np.int64), 2).conditional
    draws = conditional.draw(cells[1000:], rng)
    assert np.quantile(abs(draws - parts[1000:].sum(axis=1)), 0.9) < 0.04
    assert not np.isin(draws, cells).any()


def test_many_levels_and_being_empty_are_learnt():
    rng = np.random.default_rng(0)
    county = rng.integers(30, size=4000)
    town = np.where(
        county < 3, np.nan, rng.permutation(300)[10 * county + rng.integers(10, size=4000)]
    )
    cells, widths = np.column_stack([county, town]), np.array([30, 300])
    conditional = fit_conditional(
        cells[:3500], widths, 1, recipe=ConditionalRecipe(empty=True)
    ).conditional
    new, forecast = cells[3500:], conditional.forecast(cells[3500:])
    assert_allclose(forecast.by_level().sum(axis=1), 1)
    assert abs(forecast.empty - (new[:, 0] < 3)).mean() < 0.01
    # The truth is one of ten towns, and knowing nothing would be one of 270.
    assert conditional.log_prob(new)[new[:, 0] >= 3].mean() > -np.log(20)


@pytest.mark.parametrize("n", [1, 2, 5, 12, 45])
@pytest.mark.parametrize("name", ["normal", "counts", "zeros"])
def test_any_few_rows_give_a_valid_distribution(name, n):
    recipe = ConditionalRecipe(copies=1, mean=TreeSettings(), spread=TreeSettings())
    conditional = fit_conditional(table(name, n), WIDTHS, 1, recipe=recipe).conditional
    conditional.check(WIDTHS)
    new = table(name, 20, seed=1)
    assert np.isfinite([conditional.log_prob(new), conditional.forecast(new).mean()]).all()


@pytest.mark.parametrize("sizes", [(1, 9), (-9, -1), (-4, 6)])
def test_a_dominant_value_and_being_empty_have_chances_of_their_own(sizes):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=3000)
    y = (rng.random(3000) < np.where(x, 0.6, 0.1)) * rng.uniform(*sizes, 3000)
    cells = np.column_stack([x, np.where(rng.random(3000) < 0.3 * x, np.nan, y)])
    learnt = fit_conditional(cells, WIDTHS, 1, recipe=ConditionalRecipe(empty=True))
    conditional, forecast = learnt.conditional, learnt.conditional.forecast(np.eye(2)[::-1])
    conditional.check(WIDTHS)
    assert_allclose(forecast.empty, [0, 0.3], atol=0.04)
    assert_allclose(forecast.mass(0, 0), [0.9, 0.4], atol=0.04)
    assert_allclose(forecast.mean(), np.mean(sizes) * np.array([0.1, 0.6]), atol=0.25)
    zero, held = cells[learnt.held, 1] == 0, learnt.forecast()
    assert_allclose(np.exp(learnt.log_prob())[zero], ((1 - held.empty) * held.mass(0, 0))[zero])
    with pytest.raises(ValueError, match="hurdle"):
        dataclasses.replace(conditional, hurdle=len(conditional.bins.shares)).check(WIDTHS)


def test_the_ridge_sees_both_kinds_of_rows_that_take_turns():
    rng = np.random.default_rng(0)
    later = np.arange(1000) % 2
    cells = np.column_stack([later, 5 * later + rng.normal(size=1000)])
    recipe = ConditionalRecipe(trees=None, ridge_rows=500)
    conditional = fit_conditional(cells, np.array([2, 0]), 1, recipe=recipe).conditional
    assert_allclose(conditional.forecast(cells[:2]).mean(), [0, 5], atol=0.3)


def test_a_few_long_groups_all_count_although_the_mean_asks_for_two_folds():
    cells, groups = table("normal", 400), np.arange(400) // 40
    cells[groups == 3, 1] = np.nan
    recipe = ConditionalRecipe(empty=True, mean=TreeSettings(folds=2), trees=None)
    conditional = fit_conditional(cells, WIDTHS, 1, recipe=recipe, groups=groups).conditional
    assert conditional.empty == pytest.approx(0.1)


@pytest.mark.parametrize(("name", "share"), [("counts", 1.0), ("normal", 0.4)])
def test_the_corrections_of_a_discrete_number_learn_from_every_fold(name, share):
    few, every = (TreeSettings(num_iterations=5, folds=folds) for folds in (2, 5))
    fit = fit_conditional(
        table(name, 500), WIDTHS, 1, recipe=ConditionalRecipe(mean=few, trees=every)
    )
    assert len(fit.forecast().centre) == 500 * share
