"""AutoRegressor's defaults on the kinds of table where they are hardest to get right."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import genlearn as gl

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
