"""The kernel against LightGBM's own predictions, and the checks of what it follows."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from genlearn.conditional.fitting import fit_conditional
from genlearn.conditional.forest import forest_of, trees_of
from genlearn.core.records import built, fields_of

NOMINAL = np.array([False, False, True, True, False])


def rows(rng, n, holes):
    x = rng.normal(size=(n, 5)) * [1, 1e6, 1, 1, 1]
    x[:, 2], x[:, 3], x[:, 4] = rng.integers(3, size=n), rng.integers(90, size=n), rng.poisson(1, n)
    return np.where(rng.random(x.shape) < holes, np.nan, x)


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    x = rows(rng, 3000, np.array([0.2, 0, 0, 0.1, 0]))
    seen = np.nan_to_num(x, nan=2)
    y = np.sin(seen[:, [0, 2, 3, 4]]).sum(axis=1) + (seen[:, 1] > -5e5) * seen[:, 0]
    options = {"verbosity": -1, "num_threads": 1, "min_data_per_group": 5}
    booster = lightgbm.train(options, lightgbm.Dataset(x, y, categorical_feature=[2, 3]), 40)
    return booster, forest_of(trees_of(booster, 40), NOMINAL)


@pytest.mark.parametrize("n", [1, 15, 513, 2000])
def test_the_kernel_agrees_with_lightgbm(trained, n):
    booster, forest = trained
    rng = np.random.default_rng(n)
    x = rows(rng, n, 0.2)
    # Levels that training never saw, and values that lie exactly on a threshold.
    x[::7, 3], x[::5, 0] = 200, rng.choice(forest.marks[0], len(x[::5]))
    forest.check(5)
    assert len(forest.set_sizes) and forest.set_sizes.max() > 1
    assert_allclose(forest(x), booster.predict(x, num_threads=1), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["sizes", "leaves", "features", "rules", "set_sizes", "members"])
@pytest.mark.parametrize("damage", ["negative", "large", "short", "fraction"])
def test_every_index_is_checked(trained, name, damage):
    indices = getattr(trained[1], name)
    wrong = {
        "negative": np.append(indices[:-1], -1),
        "large": np.append(indices[:-1], 10_000),
        "short": indices[:-1],
        "fraction": indices + 0.5,
    }[damage]
    with pytest.raises(ValueError, match=r"trees'|forest"):
        built("forest", fields_of(trained[1]) | {name: wrong}).check(5)


def test_other_damage_is_found(trained):
    forest = trained[1]
    for change in (
        {"values": forest.values[:-1]},
        {"values": forest.values * np.nan},
        {"marks": forest.marks[:-1]},
        {"marks": tuple(marks[::-1] for marks in forest.marks)},
        {"nominal": NOMINAL[:-1]},
    ):
        with pytest.raises(ValueError, match=r"trees|forest"):
            built("forest", fields_of(forest) | change).check(5)


def test_fitting_leaves_the_users_own_lightgbm_warnings_on(capsys):
    x = np.random.default_rng(0).normal(size=(200, 2))
    fit_conditional(x, np.zeros(2, dtype=np.int64), 1)
    assert not capsys.readouterr().out
    lightgbm.Dataset(np.zeros((50, 1)), params={"num_threads": 1}).construct()
    assert "[LightGBM] [Warning]" in capsys.readouterr().out
