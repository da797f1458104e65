"""Awkward tables, each standing for a kind of fault, with default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from tests.support import case, gaussian_classes

MODELS = {
    "naive": gl.NaiveBayes,
    "lda": gl.GaussianDiscriminant,
    "qda": lambda: gl.GaussianDiscriminant(shared=False),
}
every_model = pytest.mark.parametrize("kind", MODELS)


def fitted(kind, name, change=lambda table: table):
    model = MODELS[kind]().fit(change(case(f"{name}_train")), "y")
    test = change(case(f"{name}_test"))
    probabilities = model.predict_proba(test)
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-12)
    return model.predict(test).tolist(), probabilities


@every_model
def test_columns_on_very_different_scales(kind):
    labels, probabilities = fitted(kind, "mixed_scales")
    assert labels == ["ok", "ok", "worn", "worn", "worn"]
    rescaled = lambda t: t.assign(traffic=t.traffic * 1e-9, gap=t.gap * 1e6)  # noqa: E731
    assert_allclose(fitted(kind, "mixed_scales", rescaled)[1], probabilities, atol=1e-10)
    if kind == "naive":
        assert_allclose(probabilities[:, 1], [0.0074, 0.2484, 0.9072, 0.9988, 1], atol=1e-4)


@every_model
def test_a_constant_column_is_ignored(kind):
    labels, probabilities = fitted(kind, "constant_column")
    assert labels == ["no", "yes", "no", "yes", "yes"]
    without = fitted(kind, "constant_column", lambda table: table.drop(columns="setting"))[1]
    assert_allclose(probabilities, without, atol=1e-12)
    if kind == "naive":
        assert_allclose(probabilities[:, 1], [0.004, 0.9938, 0.004, 0.9938, 0.9938], atol=1e-4)


@every_model
@pytest.mark.parametrize("filler", [0.1, np.nan])
def test_constant_and_empty_columns_are_ignored_among_empty_cells(kind, filler):
    X, y = gaussian_classes(holes=0.2)
    extra = np.where(np.arange(len(X)) % 3, filler, np.nan)
    wide = MODELS[kind]().fit(np.column_stack([X, extra]), y)
    narrow, rows = MODELS[kind]().fit(X, y), np.column_stack([X, extra * 7])
    assert_allclose(wide.predict_proba(rows), narrow.predict_proba(X), atol=1e-6)
    assert_allclose(wide.score_samples(rows), narrow.score_samples(X), atol=1e-6)


@every_model
def test_a_class_of_one_row(kind):
    assert fitted(kind, "one_row_class")[0] == ["left", "right", "rare"]


@every_model
def test_a_class_that_never_shows_a_column(kind):
    X, y = gaussian_classes(n=3000)
    X[y == 0, 1] = np.nan
    model = MODELS[kind]().fit(X, y)
    assert model.converged_
    mean = model._fitted.mixture.joint.factors[0].mean[0, 1]
    assert mean == pytest.approx(np.nanmean(X[:, 1]), abs=1e-6)


@every_model
def test_a_column_that_separates_the_classes_exactly(kind):
    X, y = gaussian_classes()
    X[:, 0] = y
    assert MODELS[kind]().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_collinear_columns(kind):
    assert fitted(kind, "collinear")[0] == ["p", "p", "q", "q"]


@pytest.mark.parametrize("shared", [True, False])
def test_pure_maximum_likelihood_says_when_there_is_none(shared):
    train, test = case("collinear_train"), case("collinear_test")
    model = gl.GaussianDiscriminant(shared=shared, shrinkage=0)
    expected = model.fit(train[["a", "b", "y"]], "y").predict_proba(test)
    with pytest.warns(UserWarning, match="singular"):
        model.fit(train, "y")
    assert_allclose(model.predict_proba(test), expected, atol=1e-5)


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("classes", [None, list("abcd")])
def test_batches_that_lack_classes(size, classes):
    train, test, model = case("stream_train"), case("stream_test"), gl.NaiveBayes()
    for start in range(0, len(train), size):
        model.partial_fit(train.iloc[start : start + size], "y", classes=classes)
    assert_allclose(model.predict_proba(test), fitted("naive", "stream")[1], atol=1e-12)
    assert model.predict(test).tolist() == list("abcd")
    assert_allclose(model.predict_proba(test)[:, 0], [0.8010, 0.1579, 0.0012, 0], atol=1e-4)


def test_a_zero_prior_and_priors_that_sum_to_one_up_to_rounding():
    model = gl.NaiveBayes(priors=[0.7, 0.2, 0.1, 0]).fit(case("stream_train"), "y")
    probabilities = model.predict_proba(case("stream_test"))
    assert (probabilities[:, 3] == 0).all()
    assert_allclose(probabilities[:, 0], [0.9358, 0.4515, 0.0120, 0], atol=1e-4)


def test_unseen_categories_and_another_column_order():
    model = gl.NaiveBayes().fit(case("categories_train"), "y")
    with pytest.warns(UserWarning, match="'violet' in column 'colour'") as caught:
        probabilities = model.predict_proba(case("categories_test"))
    assert len(caught) == 1
    keep = model.classes_.tolist().index("keep")
    assert_allclose(probabilities[:, keep], [63 / 71, 3 / 31, 9 / 13, 1 / 2], atol=1e-12)


@pytest.mark.parametrize("kind", [gl.AutoClassifier, gl.MixtureDiscriminant])
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("mixed_scales", ["ok", "ok", "worn", "worn", "worn"]),
        ("constant_column", ["no", "yes", "no", "yes", "yes"]),
        ("one_row_class", ["left", "right", "rare"]),
        ("collinear", ["p", "p", "q", "q"]),
    ],
)
def test_the_richer_models_on_the_same_tables(kind, name, labels):
    # To know a class of one row is to keep that row, which the default protection does not.
    model = kind(min_count=1 if name == "one_row_class" else 5, random_state=0)
    model.fit(case(f"{name}_train"), "y")
    assert model.predict(case(f"{name}_test")).tolist() == labels
