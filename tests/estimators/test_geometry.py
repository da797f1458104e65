"""Means, covariances, the linear rule and projections, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import genlearn as gl
from tests.support import gaussian_classes, mixed_table

WINE, CULTIVAR = load_wine(return_X_y=True)


@pytest.mark.parametrize("classes", [2, 3])
def test_lda_equals_scikit_learns(classes):
    X, y = WINE[classes > CULTIVAR], CULTIVAR[classes > CULTIVAR]
    ours = gl.GaussianDiscriminant(shrinkage=0).fit(X, y)
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    for name in ("means_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7)
    assert_allclose(ours.covariances_, [theirs.covariance_] * classes, rtol=1e-9)
    found, expected = ours.transform(X), theirs.transform(X)
    assert_allclose(found * np.sign(found[0] * expected[0]), expected, rtol=1e-6)


def test_the_rule_follows_the_priors_and_skips_categories_and_constants():
    X, y = mixed_table()
    X = X.assign(same=2.0)
    model = gl.GaussianDiscriminant(priors=[0.7, 0.2, 0.1]).fit(X, y)
    numbers = X[["length", "width", "visits", "same"]]
    assert_allclose(model.means_, numbers.groupby(y).mean())
    scores = numbers.to_numpy() @ model.coef_.T + model.intercept_
    logs = model.predict_log_proba(X.assign(colour=None, insured=None))
    assert_allclose(scores - scores[:, :1], logs - logs[:, :1], atol=1e-9)


def test_an_empty_cell_is_projected_as_its_mean():
    X, y = gaussian_classes(holes=0.2)
    model = gl.GaussianDiscriminant().fit(X, y)
    assert_allclose(model.transform(X), model.transform(model.impute(X)), atol=1e-9)


def test_qda_has_covariances_but_no_linear_rule():
    model = gl.GaussianDiscriminant(shared=False, shrinkage=0).fit(WINE, CULTIVAR)
    assert_allclose(model.covariances_[1], np.cov(WINE[CULTIVAR == 1].T, bias=True))
    with pytest.raises(AttributeError, match="not linear"):
        _ = model.coef_


def test_it_is_a_step_of_a_pipeline():
    steps = make_pipeline(gl.GaussianDiscriminant()).set_output(transform="pandas")
    frame = steps.fit_transform(pd.DataFrame(WINE).add_prefix("x"), CULTIVAR)
    assert list(frame) == ["gaussiandiscriminant0", "gaussiandiscriminant1"]


def test_the_projection_draws_the_transformed_rows():
    model = gl.GaussianDiscriminant().fit(WINE, CULTIVAR)
    points = model.plot(WINE, CULTIVAR, panel="projection").axes[0].lines[0].get_xydata()
    assert_allclose(np.sort(points, axis=0), np.sort(model.transform(WINE)[CULTIVAR == 0], axis=0))
    with pytest.raises(ValueError, match="two normal columns"):
        model.fit(WINE[:, :1], CULTIVAR).plot(panel="projection")
    with pytest.raises(ValueError, match="no BICs"):
        model.plot(panel="bic")


def test_the_second_direction_of_two_classes_is_where_their_spreads_differ():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcd"))
    X = X.assign(b=X["b"] + 3 * y, d=X["d"] * (1 + 3 * y))
    axes = gl.GaussianDiscriminant(shared=False).fit(X, y).plot(panel="projection").axes[0]
    assert "(+b" in axes.get_xlabel() and "(+d" in axes.get_ylabel()


def test_a_report_shows_the_plane_and_the_choice(tmp_path):
    X = gaussian_classes(d=3)[0] + 9 * (np.arange(300) % 2)[:, None]
    model = gl.MixtureModel(covariance="VEV", random_state=0).fit(X)
    line = model.plot(panel="bic").axes[0].lines[0]
    assert_allclose(line.get_ydata(), model.bic_table_["VEV"])
    gl.report(model, tmp_path / "page.html", X)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "The clusters in two directions" in page and "varying volume, equal shape" in page
