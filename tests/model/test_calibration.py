"""Calibration, against tables whose law is known and draws that miss it in a known way."""

import dataclasses

import numpy as np
import pytest
from pytest import approx

import genlearn as gl
from genlearn.estimators.base import model_of
from genlearn.io.sources.base import Block
from genlearn.model.synthesis.calibration import SURPLUS, fit_calibration
from genlearn.model.synthesis.synthesizer import Synthesizer


def normal_rows(n, correlation, seed, n_classes=1):
    """Two numbers, and a class that is mostly the first and rarely the last."""
    rng = np.random.default_rng(seed)
    cells = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n)
    return np.column_stack([cells, np.minimum(rng.geometric(0.9, n), n_classes) - 1])


def fitted(real, drawn, widths=(0, 0, 1), weights=None, groups=None):
    rows = Block(real, None, weights, range(len(real)), groups)
    return fit_calibration(rows, drawn, np.array(widths), len(widths) - 1, 5)


def kept(calibration, rows):
    labels = rows[: int(len(rows) / SURPLUS), -1]
    return rows[calibration.chosen(rows, labels, np.random.default_rng(0))]


def correlation(rows):
    return np.corrcoef(rows[:, :2].T)[0, 1]


def test_restores_a_correlation_that_the_draws_understate():
    calibration = fitted(normal_rows(3000, 0.5, 0), normal_rows(12_000, 0.35, 1))
    new = kept(calibration, normal_rows(30_000, 0.35, 2))
    assert correlation(new) == approx(0.5, abs=0.04)
    assert new[:, :2].std(axis=0) == approx(1, abs=0.04)
    assert len(np.unique(new[:, 0])) == len(new)


def test_weights_count():
    real = np.vstack([normal_rows(3000, 0.5, 0), normal_rows(3000, -0.5, 3)])
    calibration = fitted(real, normal_rows(12_000, 0.35, 1), weights=np.repeat([1, 1e-6], 3000))
    assert correlation(kept(calibration, normal_rows(30_000, 0.35, 2))) == approx(0.5, abs=0.04)


def test_each_row_keeps_its_class():
    real, drawn = normal_rows(3000, 0.5, 0, 4), normal_rows(12_000, 0.35, 1, 4)
    labels = drawn[:8000, -1]
    chosen = fitted(real, drawn, (0, 0, 4)).chosen(drawn, labels, np.random.default_rng(0))
    assert (drawn[chosen, -1] == labels).all()


@pytest.mark.parametrize(("holders", "stored"), [(0, False), (4, False), (5, True)])
def test_a_pair_of_levels_that_few_people_hold_gets_no_coefficient(holders, stored):
    real, drawn = np.zeros((1000, 3)), np.zeros((8000, 3))
    real[:100, 0], real[100 - holders : 200 - holders, 1] = 1, 1
    drawn[:800, 0], drawn[700:1500, 1] = 1, 1
    rng = np.random.default_rng(0)
    assert bool(fitted(rng.permutation(real), drawn, (2, 2, 1)).coefficients[1, 2]) == stored
    # Twice the rows are no more people.
    groups = np.arange(1000).repeat(2)
    assert bool(fitted(real[groups], drawn, (2, 2, 1), groups=groups).coefficients[1, 2]) == stored


def test_few_people_are_not_followed():
    real, drawn = normal_rows(3000, 0.5, 0), normal_rows(8000, 0.35, 1)
    assert fitted(real[:150], drawn) is None
    assert fitted(real, drawn, groups=np.arange(3000) // 100) is None


def test_values_that_only_real_rows_lack_are_not_imitated():
    real, drawn = normal_rows(3000, 0.5, 0, 2), normal_rows(12_000, 0.5, 1, 2)
    real[real[:, 0] > 0, 1] = np.nan
    assert kept(fitted(real, drawn, (0, 0, 2)), drawn)[:, 1].mean() == approx(0, abs=0.05)


def test_a_model_draws_through_it_and_saves_it(tmp_path):
    cells = normal_rows(400, 0.5, 0)[:, :2]
    density = gl.AutoDensity(trees=True, random_state=0, n_threads=1).fit(cells)
    gl.save(density, tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json").sample(3, rng=0)
    np.testing.assert_array_equal(loaded, density.sample(3, rng=0))
    calibration = model_of(density).part(Synthesizer).calibration
    with pytest.raises(ValueError, match="other features"):
        dataclasses.replace(calibration, coefficients=np.eye(2)).check(3)
