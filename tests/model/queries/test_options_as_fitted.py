"""A saved model shows the options by which it decides."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import genlearn as gl
from genlearn.core.migration import options_of
from genlearn.estimators.saving import as_saved, from_saved
from tests.support import gaussian_classes

X, codes = gaussian_classes(k=2)
y = np.array(["sick", "well"])[codes]
LOSS = {"sick": {"sick": 0, "well": 9}, "well": {"sick": 1, "well": 0}}
COLUMNS = {"true": ["well", "sick"], "sick": [1, 0], "well": [0, 9]}
LOSSES = [
    pl.DataFrame(COLUMNS),
    pd.DataFrame(COLUMNS),
    pd.DataFrame(COLUMNS).set_index("true"),
    pd.DataFrame([[0, 9], [1, 0]]),
    pl.DataFrame([[0, 9], [1, 0]], orient="row"),
]


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(model):
        gl.save(model, tmp_path / "model.json")
        return gl.load(tmp_path / "model.json")

    return through_a_file


@pytest.mark.parametrize("kind", ["NaiveBayes", "ThresholdClassifier"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_frame_is_saved_as_the_loss_that_it_means(reloaded, kind, loss):
    model = getattr(gl, kind)(loss=loss).fit(X, y)
    loaded = reloaded(model)
    assert loaded.loss == LOSS
    assert_array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "priors", [pd.Series([0.2, 0.8]), pl.Series([0.2, 0.8]), pd.Series({"well": 0.8, "sick": 0.2})]
)
def test_a_series_is_saved_as_the_priors_that_it_means(reloaded, priors):
    assert reloaded(gl.NaiveBayes(priors=priors).fit(X, y)).priors == {"sick": 0.2, "well": 0.8}


def test_options_that_are_set_after_the_fit_are_not_the_models(reloaded):
    options = {"loss": [[0, 9], [1, 0]], "priors": [0.3, 0.7], "smoothing": 2.0}
    model = gl.NaiveBayes(**options).fit(X, y)
    expected = clone(model).get_params()
    options["loss"][0][1] = 5
    model.set_params(priors=None, smoothing=7.0, missing="evidence")
    assert reloaded(model).get_params() == expected
    assert reloaded(pickle.loads(pickle.dumps(model))).get_params() == expected
    assert gl.merge([model, reloaded(model)]).get_params() == expected


def test_a_file_of_format_1_whose_options_disagree_shows_those_that_decide():
    saved = as_saved(gl.NaiveBayes(loss=LOSS, priors=[0.3, 0.7]).fit(X, y))
    options = saved.options | {"loss": [[0, 1], [4, 0]], "priors": None}
    loaded = from_saved(saved._replace(options=options_of(1, options, saved.model)))
    assert loaded.loss == LOSS
    assert_allclose(list(loaded.priors.values()), [0.3, 0.7])
