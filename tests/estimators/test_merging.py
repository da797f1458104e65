"""Sites that merge their models get the model of all their rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import genlearn as gl
from tests.support import gaussian_classes, mixed_table

X, y = mixed_table()
NUMBERS, LABELS = gaussian_classes()


def sites_of(model, frame, folder):
    """Three sites that differ in levels, classes and column order. The last has one class."""
    last = (y == "cedar") & (np.arange(len(y)) > 150)
    first = (y != "cedar") & (frame.colour != "blue").to_numpy()
    second = ~first & ~last
    fitted = [
        clone(model).fit(frame[first], y[first]),
        clone(model).fit(frame[second].iloc[:, ::-1], y[second]),
        clone(model).partial_fit(frame[last], y[last]),
    ]
    for number, site in enumerate(fitted):
        gl.save(site, folder / f"{number}.json")
    return [gl.load(folder / f"{number}.json") for number in range(3)]


@pytest.mark.parametrize(
    ("model", "holes"),
    [
        (gl.NaiveBayes(), 0.2),
        (gl.NaiveBayes(missing="evidence", families={"visits": "categorical"}), 0.2),
        (gl.NaiveBayes(families={"length": "bernoulli"}, smoothing=0.5), 0.2),
        (gl.GaussianDiscriminant(), 0),
        (gl.GaussianDiscriminant(shared=False), 0),
    ],
)
def test_merged_sites_equal_one_fit(model, holes, tmp_path):
    frame = mixed_table(holes=holes)[0]
    sites, whole = sites_of(model, frame, tmp_path), clone(model).fit(frame, y)
    for merged in (gl.merge(sites), gl.merge([sites[2], gl.merge(sites[1::-1])])):
        assert_array_equal(merged.classes_, whole.classes_)
        assert_allclose(merged.predict_proba(frame), whole.predict_proba(frame), atol=1e-12)
        assert_allclose(merged.score_samples(frame), whole.score_samples(frame), atol=1e-11)
    assert sites[0].classes_.tolist() == ["ash", "birch"]


def test_merged_halves_equal_scikit_learn_on_all_rows():
    halves = [slice(100), slice(100, None)]
    sites = [gl.GaussianDiscriminant(shrinkage=0).fit(NUMBERS[h], LABELS[h]) for h in halves]
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(NUMBERS, LABELS)
    assert_allclose(gl.merge(sites).predict_proba(NUMBERS), peer.predict_proba(NUMBERS))


@pytest.mark.parametrize("column", ["colour", "width", "insured"])
def test_a_site_may_leave_a_column_empty(column):
    parts = [X[:100].assign(**{column: np.nan}), X[100:]]
    merged = gl.merge(gl.NaiveBayes().fit(part, y[part.index]) for part in parts)
    whole = gl.NaiveBayes().fit(X.assign(**{column: X[column].mask(X.index < 100)}), y)
    assert_allclose(merged.predict_proba(X), whole.predict_proba(X), atol=1e-12)


def test_priors_and_loss_carry_over_however_they_are_written():
    loss, priors = 2 - 2 * np.eye(3), [0.2, 0.3, 0.5]
    named = dict(zip(["ash", "birch", "cedar"], priors, strict=True))
    first = gl.NaiveBayes(priors=np.array(priors), loss=loss).fit(X[:99], y[:99])
    second = gl.NaiveBayes(priors=named, loss=loss.tolist(), n_threads=1).fit(X[99:], y[99:])
    whole = clone(first).fit(X, y)
    assert_allclose(gl.merge([first, second]).expected_loss(X), whole.expected_loss(X), atol=1e-12)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: gl.GaussianDiscriminant().fit(X, y), "model 2 is a GaussianDiscriminant"),
        (lambda: gl.NaiveBayes(smoothing=2).fit(X, y), "model 2 has smoothing=2"),
        (lambda: gl.NaiveBayes(missing="evidence").fit(X, y), "missing='evidence'"),
        (lambda: gl.NaiveBayes(priors=[0.2, 0.3, 0.5]).fit(X, y), "Model 1 has priors=None"),
        (lambda: gl.NaiveBayes().fit(X.drop(columns="width"), y), "not all have 'width'"),
        (lambda: gl.NaiveBayes().fit(X.astype({"visits": "category"}), y), "'visits' is a number"),
        (lambda: gl.NaiveBayes().fit(X, pd.Series(y, name="wood")), "targets, 'tree' and 'wood'"),
        (lambda: gl.NaiveBayes(unlabeled="use").fit(X, [None, *y[1:]]), "unlabelled rows"),
        (lambda: gl.GaussianDiscriminant().fit(*mixed_table(holes=0.1)), "Empty cells under"),
        (lambda: gl.MixtureModel(n_components=1).fit(X), "MixtureModel. cannot be merged"),
        (lambda: gl.MixtureDiscriminant(n_components=1).fit(X, y), "cannot be merged exactly"),
        (lambda: gl.AutoClassifier().fit(X[["colour"]], y), "AutoClassifier. cannot"),
        (lambda: gl.NaiveBayes(), "not fitted"),
        (lambda: "site.json", "gl.load"),
    ],
)
def test_what_cannot_be_exact_is_refused(other, cause):
    with pytest.raises(ValueError, match=cause):
        gl.merge([gl.NaiveBayes().fit(X.assign(tree=y), "tree"), other()])


def test_a_family_by_position_must_mean_one_column():
    model = gl.NaiveBayes(families={0: "multinomial"})
    sites = [clone(model).fit(X[names], y) for names in (["width", "visits"], ["visits", "width"])]
    with pytest.raises(ValueError, match="another family in one table"):
        gl.merge(sites)


def test_two_texts_are_not_taken_for_one_number():
    model = gl.NaiveBayes(families="categorical")
    sites = [clone(model).fit({"code": codes}, [0, 1]) for codes in ([1, 2], ["1", "01"])]
    with pytest.raises(ValueError, match="levels '01', '1' in one table"):
        gl.merge(sites)


def test_nothing_to_merge():
    with pytest.raises(ValueError, match="one or more"):
        gl.merge([])
