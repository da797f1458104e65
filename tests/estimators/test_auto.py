import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.metrics import log_loss

import genlearn as gl
from genlearn.mixture import candidates
from genlearn.model.automatic import selection
from tests.support import gaussian_classes, mixed_table


def crossed(seed, n):
    """Exclusive or, seen through a skewed column and three copies of another, and its posterior."""
    rng = np.random.default_rng(seed)
    corners = rng.choice([-1, 1], size=(n, 2))
    z = corners + rng.normal(size=(n, 2)) * 0.8
    same = special.expit(2 * z / 0.8**2)
    truth = same.prod(axis=1) + (1 - same).prod(axis=1)
    X = np.column_stack([np.exp(2 * z[:, 0]), z[:, 1], z[:, 1] * 2, z[:, 1] + 1])
    return X, corners.prod(axis=1) > 0, truth


def test_posteriors_are_close_to_the_true_ones_and_calibrated():
    model = gl.AutoClassifier(random_state=0).fit(*crossed(0, 1500)[:2])
    X, y, truth = crossed(1, 10_000)
    found = model.predict_proba(X)[:, 1]
    assert log_loss(y, found) < log_loss(y, truth) + 0.02
    for low in np.arange(0, 1, 0.2):
        band = (found >= low) & (found < low + 0.2)
        assert found[band].mean() == pytest.approx(y[band].mean(), abs=0.05)
    assert not next(iter(model.weights_)).startswith(("LDA", "naive"))


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table(holes=0.1)
    return gl.AutoClassifier(random_state=0).fit(X, y), X, y


def test_an_empty_row_gets_the_priors_which_can_be_replaced(fitted):
    model, X, _ = fitted
    blank = pd.DataFrame({name: [None] for name in X})
    assert_allclose(model.predict_proba(blank), [[1 / 3] * 3], atol=1e-9)
    assert_allclose(model.score_samples(blank), 0, atol=1e-9)
    tilted = model.predict_proba(X) * [0.7, 0.3, 0]
    assert_allclose(model.predict_proba(X, [0.7, 0.3, 0]), tilted / tilted.sum(1, keepdims=True))


def test_its_density_integrates_to_one(fitted):
    model, X, _ = fitted
    grid = pd.DataFrame(dict.fromkeys(X, np.nan) | {"length": np.linspace(-15, 15, 20_001)})
    assert np.trapezoid(np.exp(model.score_samples(grid)), grid.length) == pytest.approx(
        1, abs=1e-3
    )


def test_it_saves_and_loads(fitted, tmp_path):
    model, X, _ = fitted
    gl.save(model, tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    assert loaded.weights_ == model.weights_
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.score_samples(X), model.score_samples(X))


def test_units_change_no_posterior():
    X, y = gaussian_classes(holes=0.05)
    moved = (X + 100) * [1e-9, 1, 1e9, 3]
    expected = gl.AutoClassifier(random_state=0).fit(X, y).predict_proba(X)
    found = gl.AutoClassifier(random_state=0).fit(moved, y).predict_proba(moved)
    assert_allclose(found, expected, atol=1e-5)


def test_a_large_table_is_sampled_and_then_read_whole_on_any_threads(monkeypatch):
    monkeypatch.setattr(selection, "SELECTION_ROWS", 300)
    monkeypatch.setattr(selection, "SHAPING_ROWS", 600)
    monkeypatch.setattr(selection, "_THREADED_CELLS", 0)
    X, y = mixed_table(n=20_000)
    X.loc[7, "colour"], X["rare"] = "mauve", (X.index == 9) * 5.0
    one, two = (gl.AutoClassifier(random_state=0, n_threads=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.predict_proba(X[:500]), two.predict_proba(X[:500]))
    assert one.score(X, y) > gl.GaussianDiscriminant().fit(X, y).score(X, y) - 0.01
    mauve = pd.DataFrame(dict.fromkeys(X, np.nan) | {"colour": ["mauve"]})
    assert np.exp(one.score_samples(mauve)) < 5 / 20_000


def test_unlabelled_rows_help():
    rng, gains = np.random.default_rng(0), []
    for seed in range(3):
        y = np.arange(1000) % 2
        X = rng.normal(size=(1000, 12)) + 0.9 * y[:, None]
        few = np.where(np.arange(1000) < 16, y, np.nan)
        alone = gl.AutoClassifier(random_state=seed).fit(X[:16], y[:16]).score(X, y)
        gains.append(
            gl.AutoClassifier(random_state=seed, unlabeled="use").fit(X, few).score(X, y) - alone
        )
    assert np.mean(gains) > 0.01


def test_a_table_too_wide_for_full_covariances(monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_CORRELATED", 3)
    X, y = gaussian_classes()
    model = gl.AutoClassifier(random_state=0).fit(X, y)
    assert not any("DA" in name or "full" in name for name in model.weights_)
    assert model.score(X, y) > gl.NaiveBayes().fit(X, y).score(X, y) - 0.02


@pytest.mark.parametrize(
    "table",
    [
        {"a": [1.0, 2.0]},
        {"a": ["x", "y"], "empty": [None, None], "constant": [0.1, 0.1]},
        {"a": [0.0, 9.0, 0.1, 9.1, None], "b": [True, False, True, False, True]},
    ],
)
def test_the_smallest_tables(table):
    y = np.arange(len(table["a"])) % 2
    assert_array_equal(gl.AutoClassifier(random_state=0).fit(table, y).predict(table), y)


def test_weights_count_as_frequencies():
    x = stats.norm.ppf(np.linspace(0.005, 0.995, 200))
    X, y = np.concatenate([x, x + 1])[:, None], np.repeat([0, 1], 200)
    model = gl.AutoClassifier(random_state=0).fit(X, y, sample_weight=1 + 3 * y)
    assert model.predict_proba([[0.5]])[0, 1] == pytest.approx(0.8, abs=0.03)
