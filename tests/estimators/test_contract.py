"""scikit-learn's contract, and the errors that bad input gets."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import genlearn as gl
from tests.support import gaussian_classes, mixed_table


def quickened(estimator):
    """The contract does not depend on how many trees or starts a fit has."""
    known, least = estimator.get_params(), {"effort": 0.1, "n_init": 1}
    return estimator.set_params(**{name: value for name, value in least.items() if name in known})


def discovered():
    """Every public estimator. The GAN's checks run with its other tests, which need PyTorch.

    Related tables are no array, so the checks cannot fit their model.
    """
    names = [name for name in gl.__all__ if name not in ("TabularGAN", "RelatedDensity")]
    found = (getattr(gl, name) for name in names)
    kinds = (kind for kind in found if isinstance(kind, type) and issubclass(kind, BaseEstimator))
    return [quickened(kind()) for kind in kinds]


def expected_failures(estimator):
    if isinstance(estimator, gl.PrivateDensity):
        return {
            "check_estimators_empty_data_messages": "an error would reveal that there is no row"
        }
    drawn = (gl.AutoClassifier, gl.AutoDensity, gl.MixtureModel, gl.MixtureDiscriminant)
    reason = "folds and starts are drawn from the rows"
    check = "check_sample_weight_equivalence_on_dense_data"
    return {check: reason} if isinstance(estimator, drawn) else {}


@pytest.mark.filterwarnings("ignore:The budget is too small")
@parametrize_with_checks(
    [*discovered(), gl.GaussianDiscriminant(shared=False)], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_search_clone_and_pickle():
    X, y = gaussian_classes(holes=0.1)
    pipeline = make_pipeline(StandardScaler(), gl.GaussianDiscriminant())
    search = GridSearchCV(pipeline, {"gaussiandiscriminant__shared": [True, False]}, cv=3).fit(X, y)
    expected = search.predict_proba(X)
    assert search.best_score_ > 0.6
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), expected)
    assert_array_equal(clone(search.best_estimator_).fit(X, y).predict_proba(X), expected)


X, y = mixed_table()
INFINITE = X.assign(width=X.width.mask(X.index == 7, -np.inf))


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({}, (INFINITE, y), r"'width' holds an infinite value \(-inf\) in row 7"),
        ({}, (X.assign(width=1e200), y), "'width'.*Rescale"),
        ({}, (X[:0], y[:0]), "no rows"),
        ({}, (X, ["ash"] * 300), "only one class, 'ash'"),
        ({}, (X, y[:5]), "5 values, but the table has 300 rows"),
        ({}, (X, "colur"), "no column 'colur'. Did you mean 'colour'"),
        ({}, (X, "length"), "'length' is continuous"),
        ({}, (X, [None, *y[1:]]), 'unlabeled="use"'),
        ({}, (X, y, -np.ones(300)), "not negative, but row 0"),
        ({}, (X, y, np.zeros(300)), "weights are zero"),
        ({}, (X.rename(columns={"width": "length"}), y), "More than one column is named 'length'"),
        ({"loss": np.ones((3, 2))}, (X, y), r"loss has the shape \(3, 2\)"),
        ({"loss": {"ash": {"fell": 1}}}, (X, y), "no entry for the class 'birch', 'cedar'"),
        ({"priors": [0.5, 0.5]}, (X, y), "each of the 3 classes"),
        ({"priors": [0.5, 0.5, 0.5]}, (X, y), "sum to 1, not 1.5"),
        ({"priors": [1.5, -0.5, 0]}, (X, y), "negative"),
        ({"priors": {"ash": 1, "brich": 0, "cedar": 0}}, (X, y), "Did you mean 'birch'"),
        ({"missing": "evidenc"}, (X, y), "Did you mean 'evidence'"),
        ({"smoothing": -1}, (X, y), "smoothing must be a number of at least 0"),
        ({"families": {"colour": "normal"}}, (X, y), "'colour' must hold numbers, but holds"),
        ({"families": {"colour": "bernoulli"}}, (X, y), "'colour' has 4 levels"),
        ({"n_threads": 0}, (X, y), "n_threads"),
    ],
)
def test_a_bad_fit_names_its_cause_and_leaves_the_model_as_it_was(options, arguments, cause):
    model = gl.NaiveBayes().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=cause):
        model.set_params(**options).fit(*arguments)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (INFINITE, "'width' holds an infinite value"),
        (X.drop(columns="visits"), "no column 'visits'"),
        (X.assign(length="long"), "'length' must hold numbers, but holds 'long'"),
        (X[:0], "no rows"),
        (np.ones((2, 3)), "X has 3 features, but NaiveBayes is expecting 5"),
    ],
)
def test_a_bad_prediction_names_its_cause(rows, cause):
    with pytest.raises(ValueError, match=cause):
        gl.NaiveBayes().fit(X, y).predict(rows)


def test_partial_fit_refuses_what_it_cannot_do_exactly():
    holed, labels = gaussian_classes(holes=0.1)
    with pytest.raises(ValueError, match="Empty cells under a full covariance"):
        gl.GaussianDiscriminant().partial_fit(holed, labels)
    with pytest.raises(ValueError, match="cannot take more rows"):
        gl.GaussianDiscriminant().fit(holed, labels).partial_fit(*gaussian_classes())
    with pytest.raises(ValueError, match="'cedar', which classes does not list"):
        gl.NaiveBayes().partial_fit(X, y, classes=["ash", "birch"])
