"""A target that is a quantity is not taken for classes in silence."""

import numpy as np
import pytest

import genlearn as gl

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 1))
REMEDY = r"gl\.AutoRegressor, or --model regression"


@pytest.mark.parametrize(
    "y",
    [
        500 * rng.integers(100, 160, 6000),
        rng.integers(50, size=6000) / 4,
        900 + np.arange(6000) % 300,
    ],
)
def test_prices_are_refused_with_a_message_that_names_regression(y):
    with pytest.raises(ValueError, match=rf"{len(set(y)):,} different numbers.*{REMEDY}"):
        gl.NaiveBayes().fit(X, y)


@pytest.mark.parametrize("y", [X[:, 0], X[:900, 0], np.arange(6000)])
def test_a_refusal_names_regression_too(y):
    with pytest.raises(ValueError, match=REMEDY):
        gl.NaiveBayes().fit(X[: len(y)], y)


def test_codes_and_text_are_classes():
    codes = np.arange(6000) % 100
    for y in (codes, 1000 + codes, (500 * codes).astype(str)):
        assert len(gl.NaiveBayes().fit(X, y).classes_) == 100
