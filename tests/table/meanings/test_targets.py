"""Which targets are quantities."""

import numpy as np
import pytest

import genlearn as gl
from genlearn.table.targets import is_quantity

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("price", RNG.integers(100, 900, 1000) * 100, True),
        ("price", RNG.lognormal(size=15).round(2), True),
        ("age", RNG.integers(18, 90, 1000), True),
        ("visits", RNG.negative_binomial(4, 0.3, 4000), True),
        ("stars", RNG.integers(1, 21, 1000), False),
        ("dose", RNG.choice([0.5, 1.5], 100), False),
        ("letter", RNG.integers(0, 26, 5000), False),
        ("diagnosis", RNG.choice(RNG.integers(1000, 99_999, 40), 2000), False),
        ("zip_code", RNG.integers(10_000, 99_999, 300), False),
    ],
)
def test_quantities_are_told_from_classes_and_codes(name, values, expected):
    assert is_quantity(name, values.astype(float)) == expected


@pytest.mark.parametrize("model", [gl.AutoClassifier(), gl.NaiveBayes()])
@pytest.mark.parametrize("unit", [100, 0.01])
def test_a_classifier_refuses_prices(model, unit):
    prices = np.random.default_rng(0).integers(1000, 1400, 1000) * unit
    with pytest.raises(ValueError, match=r"'price' is a quantity.*AutoRegressor"):
        model.fit({"area": np.arange(1000), "price": prices}, "price")
