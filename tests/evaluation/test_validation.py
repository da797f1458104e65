import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import genlearn as gl
from genlearn.evaluation.validation import cross_validate
from tests.support import gaussian_classes, mixed_table


@pytest.mark.parametrize("priors", [None, [0.7, 0.2, 0.1]])
def test_as_many_folds_as_rows_is_scikit_learns_leave_one_out(priors):
    X, y = gaussian_classes(n=30)
    rival = GaussianNB(var_smoothing=0, priors=priors)
    held_out = cross_val_predict(rival, X, y, cv=LeaveOneOut(), method="predict_proba")
    found = cross_validate(gl.NaiveBayes(priors=priors).fit(X, y), X, y, folds=50)
    assert found.folds == 30
    assert found.quality.log_loss == pytest.approx(metrics.log_loss(y, held_out), rel=1e-9)
    np.testing.assert_array_equal(
        found.quality.confusion, metrics.confusion_matrix(y, held_out.argmax(axis=1))
    )


def test_whole_weights_are_repeated_rows():
    X, y = gaussian_classes(n=12)
    counts = np.arange(12) % 4
    rows = np.repeat(np.arange(12), counts)
    model = gl.NaiveBayes().fit(X, y, counts)
    weighted = cross_validate(model, X, y, counts, folds=len(rows)).quality
    repeated = cross_validate(model, X[rows], y[rows], folds=len(rows)).quality
    np.testing.assert_array_equal(weighted.confusion, repeated.confusion)
    assert weighted.log_loss == pytest.approx(repeated.log_loss)


@pytest.mark.parametrize("convert", [lambda f: f, pl.from_pandas, pa.Table.from_pandas])
def test_named_labels_and_weights_are_not_learnt_from(convert):
    X, y = mixed_table(n=90)
    weights = np.where(y == "ash", 2.5, 0.5)
    table = convert(X.assign(tree=y, w=weights))
    named = cross_validate(gl.NaiveBayes().fit(table, "tree", "w"), table, "tree", "w").quality
    beside = cross_validate(gl.NaiveBayes().fit(X, y, weights), X, y, weights).quality
    assert named.log_loss == pytest.approx(beside.log_loss)
    np.testing.assert_allclose(named.confusion.sum(axis=1), [75, 15, 15])


def test_rare_classes_and_unlabelled_rows_stay_in_training():
    X, y = gaussian_classes(n=43, k=2)
    y = np.array([*"ab" * 19, "lone", "pair", "pair", None, None], dtype=object)
    loss = {label: {"act": label == "a", "wait": 0.4} for label in ("a", "b", "lone", "pair")}
    model = gl.GaussianDiscriminant(loss=loss, unlabeled="use").fit(X, y)
    with pytest.warns(UserWarning, match="no row of 'lone'"):
        quality = cross_validate(model, X, y).quality
    assert quality.confusion.sum(axis=1).tolist() == [19, 19, 0, 2]
    assert np.isfinite(quality.log_loss)


def test_a_sample_may_lack_a_class_that_the_priors_name():
    X, y = gaussian_classes(n=2000, k=2)
    y[0] = 2
    model = gl.NaiveBayes(priors=[0.5, 0.4, 0.1]).fit(X, y)
    with pytest.warns(UserWarning, match="no row of 2"):
        found = cross_validate(model, X, y, most_rows=100)
    assert (found.n_rows, found.quality.weight) == (100, 100)


def test_one_row_a_class_cannot_be_validated():
    X, y = [[0.0], [1.0]], ["a", "b"]
    with pytest.raises(ValueError, match="No class has two rows"):
        cross_validate(gl.NaiveBayes().fit(X, y), X, y)
