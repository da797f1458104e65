"""Target encodings: their effects, what they store, and what trees gain by them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss

import genlearn as gl
from genlearn.conditional import boosting, fitting
from genlearn.conditional.encoding import fit_encodings, random_effects
from genlearn.conditional.recipe import ConditionalRecipe


def encodings(x, widths, y, people=None, min_count=5):
    rest = np.ones(len(y)), np.arange(len(y)) % 5, people, min_count
    return fit_encodings(x * 1.0, np.array(widths), np.ones(len(widths), bool), y[None], *rest)


def test_effects_are_the_best_linear_unbiased_predictions_of_a_balanced_design():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(400, 1)) + 2 * rng.normal(size=(400, 6))
    y -= y.mean()
    within, between = y.var(axis=1, ddof=1).mean(), 6 * y.mean(axis=1).var(ddof=1)
    found = random_effects(np.arange(400).repeat(6), y.ravel(), np.ones(y.size), 400)
    assert_allclose(found.effects, (1 - within / between) * y.mean(axis=1), rtol=0.01)


def test_levels_that_say_nothing_are_not_encoded():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.integers(300, size=3000), rng.integers(2, size=3000)])
    # The noise is far greater in one half, which misleads a test that takes it for even.
    y = x[:, 1] + (1 + 3 * x[:, 1]) * rng.normal(size=3000)
    assert encodings(x, [300, 2], y) == []


def test_a_row_is_encoded_without_its_own_outcome():
    rng = np.random.default_rng(0)
    x = rng.integers(100, size=(2000, 1))
    y = rng.normal(size=100)[x[:, 0]] + rng.normal(size=2000)
    changed = y + 0.3 * rng.normal(size=2000) * (np.arange(2000) % 5 == 2)
    before, after = (encodings(x, [100], outcome) for outcome in (y, changed))
    assert_array_equal(before[2](x), after[2](x))
    assert (before[1](x) != after[1](x)).any()


def test_so_is_a_row_that_is_never_held_out(monkeypatch):
    seen = []

    def spy(examples, *rest):
        seen.append(examples)
        return boosting.boost(examples, *rest)

    monkeypatch.setattr(fitting, "boost", spy)
    rng = np.random.default_rng(0)
    x = rng.integers(300, size=3000)
    y = rng.random(3000) < expit(2 * rng.normal(size=300))[x]
    folds = np.append(np.full(1000, -1), np.arange(2000) % 5)
    recipe = ConditionalRecipe(trees=boosting.TreeSettings(num_iterations=5))
    for y[0] in (False, True):
        table = np.column_stack([x, y]) * 1.0, np.array([300, 2]), 1
        fitting.fit_conditional(*table, None, None, recipe, 0, folds=folds)
    before, after = (examples.features[:, 1] for examples in seen)
    assert before[0] == after[0] and (before != after).any()


def test_a_combination_that_few_people_hold_is_not_stored():
    rng = np.random.default_rng(0)
    people = np.arange(3000).repeat(4)
    x = rng.integers(30, size=(3000, 2)).repeat(4, axis=0)
    keys = 30 * x[:, 0] + x[:, 1]
    y = rng.normal(size=900)[keys] + rng.normal(size=len(x))
    [pair] = (t for t in encodings(x, [30, 30], y, people, 3)[-1].terms if len(t.inputs) == 2)
    holders = pd.Series(people).groupby(keys).nunique()
    assert pair.keys.tolist() == holders.index[holders >= 3].tolist()


@pytest.fixture(scope="module")
def sales():
    """Whether a product is on sale, by its own leaning and by its aisle's in that week."""
    rng = np.random.default_rng(0)
    product, week = rng.integers(600, size=24_000), rng.integers(20, size=24_000)
    odds = 1.5 * rng.normal(size=600)[product] + rng.normal(size=(30, 20))[product % 30, week]
    columns = {"product": product, "aisle": product % 30, "week": week}
    table = pd.DataFrame(columns).astype("category")
    sale = rng.random(len(odds)) < expit(odds)
    model = gl.AutoClassifier(random_state=0, n_threads=1, group=None)
    return table, sale, model.fit(table[4000:], sale[4000:])


def test_many_levels_and_their_combinations_are_learnt_nearly_as_by_the_true_form(sales):
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import OneHotEncoder

    table, sale, model = sales
    codes = table.astype(int)
    design = OneHotEncoder().fit_transform(np.c_[codes["product"], 20 * codes.aisle + codes.week])
    knowing = LogisticRegression(C=1.5).fit(design[4000:], sale[4000:])
    least = log_loss(sale[:4000], knowing.predict_proba(design[:4000]))
    assert log_loss(sale[:4000], model.predict_proba(table[:4000])) < 1.03 * least


def test_files_and_the_threads_of_one_booster_change_nothing(sales, tmp_path, monkeypatch):
    table, sale, _ = sales
    monkeypatch.setattr(boosting, "_MANY_EXAMPLES", 100)
    one, many = (
        gl.AutoRegressor(random_state=0, n_threads=count, group=None).fit(
            table[:2500].iloc[:, 1:], table.aisle[:2500].astype(int) % 7 + sale[:2500] * 0.5
        )
        for count in (1, 16)
    )
    gl.save(many, tmp_path / "model.json")
    assert "level_effects" in (tmp_path / "model.json").read_text()
    assert_array_equal(
        gl.load(tmp_path / "model.json").predict(table[:50]), one.predict(table[:50])
    )


def test_a_few_levels_of_many_rows_are_left_to_the_trees():
    rng = np.random.default_rng(0)
    x = rng.integers(30, size=(40_000, 1))
    y = rng.normal(size=30)[x[:, 0]] + rng.normal(size=len(x))
    assert encodings(x, [30], y) == [] and encodings(x[:4000], [30], y[:4000])
