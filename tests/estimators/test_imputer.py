"""The imputing step of a pipeline."""

import io
import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import genlearn as gl
from tests.support import gaussian_classes, mixed_table


@parametrize_with_checks([gl.Imputer(gl.MixtureModel(n_components=2, n_init=1, tol=1e-3))])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_search_reaches_the_mixtures_options():
    X, y = gaussian_classes(holes=0.2)
    pipeline = make_pipeline(
        gl.Imputer(gl.MixtureModel(n_init=1), random_state=0), LogisticRegression()
    )
    search = GridSearchCV(pipeline, {"imputer__model__n_components": [1, 2]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.6


def test_the_fitted_columns_come_out_in_their_order():
    X, _ = mixed_table(holes=0.1)
    imputer = gl.Imputer(trees=False, min_count=1, random_state=0)
    imputer.set_output(transform="pandas").fit(X)
    filled = imputer.transform(X[X.columns[::-1]].assign(extra=np.nan))
    assert filled.equals(gl.MixtureModel(random_state=0).fit(X).impute(X))
    assert list(imputer.get_feature_names_out()) == list(X)


def test_it_fits_a_stream_that_can_be_read_only_once(monkeypatch):
    table = mixed_table(n=100, holes=0.1)[0]
    stream = io.TextIOWrapper(io.BytesIO(table.to_csv(index=False).encode()))
    monkeypatch.setattr(sys, "stdin", stream)
    filled = gl.Imputer(random_state=0).fit("-").transform(table)
    assert filled.notna().all().all()
