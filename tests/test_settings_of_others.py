"""Settings and habits of other libraries that must change no result."""

import numpy as np
import polars as pl
import pytest
import sklearn

import genlearn as gl
from tests.support import mixed_table


def test_compare_keeps_its_rivals_when_transformers_give_frames():
    X, y = mixed_table(n=80)
    options = {"models": ["logistic_regression"], "sizes": [40], "repeats": 1, "rng": 0}
    expected = gl.compare(X, y, **options).table["log_loss"].to_list()
    with sklearn.config_context(transform_output="pandas"):
        assert gl.compare(X, y, **options).table["log_loss"].to_list() == expected


def test_covariates_of_unsure_order_are_refused():
    shuffled = pl.LazyFrame({"dose": np.arange(9.0)}).unique()
    with pytest.raises(ValueError, match="another order"):
        gl.fit(np.arange(9.0) ** 2, "normal", covariates=shuffled)
