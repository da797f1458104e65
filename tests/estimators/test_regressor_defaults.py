"""AutoRegressor's defaults on the kinds of table where they are hardest to get right."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import genlearn as gl
from genlearn.conditional.boosting import TreeSettings
from genlearn.conditional.fitting import fit_conditional
from genlearn.conditional.recipe import ConditionalRecipe
from genlearn.conditional.variogram import wandering

CASES = Path(__file__).parents[1] / "cases"


def fit(X, y, seed=0):
    return gl.AutoRegressor(random_state=seed, n_threads=1).fit(X, y)


def test_inputs_that_move_the_chance_of_a_claim_leave_its_size_alone(tmp_path):
    table = pd.read_csv(CASES / "zero_heavy_mean.csv")
    x, claimed = pd.get_dummies(table[["age", "zone"]]).astype(float), table.paid > 0
    chance = LogisticRegression(C=100, max_iter=1000).fit(x, claimed).predict_proba(x)[:, 1]
    model = fit(table, "paid")
    errors = np.log(model.predict(table) / (chance * table.paid[claimed].mean()))
    # A Tweedie regression has 0.18.
    assert np.sqrt(np.mean(errors**2)) < 0.18
    gl.save(model, tmp_path / "model.json")
    assert_array_equal(gl.load(tmp_path / "model.json").predict(table), model.predict(table))


@pytest.mark.parametrize("seed", range(3))
def test_the_means_of_groups_with_rare_claims(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=20_000)
    paid = (rng.random(20_000) < np.where(group, 0.17, 0.05)) * rng.lognormal(7, 1.3, 20_000)
    expected = [np.mean(paid[group == g] > 0) * paid[paid > 0].mean() for g in (0, 1)]
    assert_allclose(fit(group[:, None], paid, seed).predict([[0], [1]]), expected, rtol=0.07)


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return (low <= y) & (y <= high)


def forecasts(cells, n, seed):
    """Whether the 90% intervals of the later rows hold them, by a fit to the first `n`."""
    recipe = ConditionalRecipe(spread=TreeSettings(min_data_in_leaf=40), trees=None)
    widths = np.zeros(cells.shape[1], dtype=np.int64)
    learnt = fit_conditional(cells[:n], widths, len(widths) - 1, recipe=recipe, seed=seed)
    low, high = learnt.conditional.forecast(cells[n:]).quantiles([0.05, 0.95]).T
    return (low <= cells[n:, -1]) & (cells[n:, -1] <= high)


@pytest.mark.parametrize(("n", "slope"), [(8, 1), (20, 1), (20, 6)])
def test_intervals_keep_their_level_on_few_rows(n, slope):
    rates = []
    for seed in range(40):
        x = np.random.default_rng(seed).normal(size=(n + 200, 5))
        x[:, -1] += slope * (x[:, 0] + x[:, 1])
        rates.append(forecasts(x, n, seed).mean())
    assert np.mean(rates) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("kind", ["level", "extreme"])
def test_intervals_widen_for_a_noisy_twentieth(kind):
    rates = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(3500, 3)), columns=["a", "b", "c"])
        table["site"] = rng.choice(list("ABCDEFGHIJKLMNOPQRST"), 3500)
        noisy = (table.site == "G" if kind == "level" else table.c > 1.645).to_numpy()
        y = 2 * table.a.to_numpy() + rng.normal(size=3500) * np.where(noisy, 4, 1)
        inside = covered(fit(table[:500], y[:500], seed), table[500:], y[500:])
        rates.append([inside[noisy[500:]].mean(), inside[~noisy[500:]].mean()])
    # Four sets of 25 rows give the noise to 7%, and so the coverage to 2.5 points.
    assert (abs(np.mean(rates, axis=0) - 0.9) < [0.075, 0.025]).all()


def test_intervals_widen_for_a_noisy_group_that_two_columns_mark():
    rates = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(4500, 3)), columns=["a", "b", "c"])
        table["site"] = rng.choice(list("ABCDE"), 4500)
        noisy = ((table.site == "A") & (table.c > 0.67)).to_numpy()
        y = 2 * table.a.to_numpy() + rng.normal(size=4500) * np.where(noisy, 4, 1)
        inside = covered(fit(table[:500], y[:500], seed), table[500:], y[500:])
        rates.append([inside[noisy[500:]].mean(), inside[~noisy[500:]].mean()])
    assert (abs(np.mean(rates, axis=0) - 0.9) < [0.075, 0.025]).all()


def test_doubt_past_the_end_of_a_random_walk_grows_with_the_root_of_the_distance():
    rng, x, distances = np.random.default_rng(0), np.linspace(0, 1, 1000), np.array([0.03, 0.1, 1])
    walks = rng.normal(size=(100, 1000)).cumsum(axis=1) + rng.normal(0, 3, (100, 1000))
    variances = np.mean([wandering(x, walk, distances) ** 2 for walk in walks], axis=0)
    # The fit at the end lags by 20 rows.
    assert_allclose(variances, 1000 * distances + 20, rtol=0.2)
    assert wandering(x, rng.normal(size=1000), distances).max() < 0.2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_intervals_cover_the_next_steps_of_a_random_walk():
    rates, steps = [], np.arange(160.0)[:, None]
    for seed in range(8):
        y = np.random.default_rng(seed).normal(size=160).cumsum()
        rates.append(covered(fit(steps[:150], y[:150]), steps[150:], y[150:]).mean())
    assert np.mean(rates) > 0.82


def test_a_trend_goes_on_past_the_last_date():
    table = gl.read_table(CASES / "trend.csv")
    model, later, sales = fit(table[:720], "sales"), table[720:], table["sales"].to_numpy()
    design = np.column_stack([np.ones(900), np.arange(900), table["promo"]])
    line = design[720:] @ np.linalg.lstsq(design[:720], sales[:720], rcond=None)[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        errors, inside = model.predict(later) - sales[720:], covered(model, later, sales[720:])
    assert np.linalg.norm(errors) < 1.15 * np.linalg.norm(line - sales[720:])
    assert inside.mean() >= 0.8


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("way", [1, -1])
def test_a_trend_that_has_ended_does_not_go_on_and_intervals_widen(way):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(600, 1))
    model = fit(way * x, 10 * np.minimum(x[:, 0], 0.5) + rng.normal(size=600))
    beyond = way * np.array([[0.99], [1.2], [1.5], [2], [3]])
    assert_allclose(model.predict_quantiles(beyond[:3], 0.5), 5, atol=1)
    assert (np.diff(np.diff(model.predict_interval(beyond))[:, 0]) > 0).all()


def test_no_answer_depends_on_the_unit_of_an_input():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    y = x[:, 0] * x[:, 1] + 0.1 * rng.normal(size=400)
    x[::9, 0] = 0
    model = fit(x, y)
    assert model.score(x, y) > 0.6
    for unit in 2.0**-130, 2.0**-580, 2.0**400:
        scaled = x * [unit, 1]
        assert_allclose(fit(scaled, y).predict(scaled), model.predict(x), atol=1e-6)
