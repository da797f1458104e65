import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import genlearn as gl
from genlearn.mixture import em
from genlearn.model.classical import mixtures
from tests.support import case, gaussian_classes, mixed_table, public_table, reference

STRUCTURES = [
    {"covariance": covariance, "shared": shared}
    for covariance in ("full", "diagonal")
    for shared in (False, True)
]


def blobs(seed=0, n=600, k=3, d=3):
    X, y = gaussian_classes(seed, n, d, k)
    return X + 10 * np.random.default_rng(seed).permutation(np.eye(k, d) * 1.5)[y], y


@pytest.mark.parametrize("entry", reference("mixtures"), ids=lambda entry: entry["name"])
def test_default_starts_reach_the_best_known_optimum(entry):
    table = public_table(entry["data"])
    model = gl.MixtureModel(
        n_components=entry["k"],
        covariance="diagonal" if entry["covariance"] == "diagonal" else "full",
        shared=entry["covariance"] == "shared",
        shrinkage=0,
        random_state=0,
    ).fit(table)
    assert model.score_samples(table).sum() == pytest.approx(entry["loglik"], abs=0.005)
    assert model.log_likelihood_ == pytest.approx(entry["loglik"], abs=0.005)


@pytest.mark.parametrize(
    ("options", "peer"), list(zip(STRUCTURES, ["full", "tied", "diag"], strict=False))
)
def test_maximum_and_bic_match_scikit_learn(options, peer):
    X, _ = blobs()
    ours = gl.MixtureModel(n_components=3, shrinkage=0, random_state=0, **options).fit(X)
    theirs = GaussianMixture(3, covariance_type=peer, reg_covar=0, tol=1e-10, random_state=0).fit(X)
    assert ours.bic(X) == pytest.approx(theirs.bic(X), abs=1e-4)


@pytest.mark.parametrize("options", STRUCTURES, ids=str)
@pytest.mark.parametrize("shrinkage", [0, "auto"])
@pytest.mark.parametrize("labelled", [False, True])
def test_the_objective_never_falls(options, shrinkage, labelled, monkeypatch):
    X, y = mixed_table(seed=int(labelled), holes=0.15)
    weights, paths = np.random.default_rng(0).uniform(0.5, 2, len(y)), []

    def watched(source, plan, joint, **rest):
        paths.append([s.objective for s in itertools.islice(em.steps(source, plan, joint), 25)])
        return em.climb(source, plan, joint, **rest)

    monkeypatch.setattr(mixtures, "climb", watched)
    options = options | {"shrinkage": shrinkage, "n_init": 1, "max_iter": 1, "tol": 0}
    if labelled:
        model = gl.MixtureDiscriminant(n_components=2, unlabeled="use", random_state=0, **options)
    else:
        model = gl.MixtureModel(n_components=3, random_state=0, **options)
    model.fit(X.drop(columns="visits"), np.where(np.arange(300) % 4, y, None), weights)
    (path,) = paths
    assert np.diff(path).min() > -1e-9
    assert path[-1] > path[0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float32_under_a_large_offset(dtype):
    table = case("float32_offset").astype(dtype)
    model = gl.MixtureModel(n_components=2, covariance="diagonal", random_state=0).fit(table)
    order, (factor,) = np.argsort(-model.weights_), model._fitted.mixture.joint.factors
    assert_allclose(model.weights_[order], [0.6, 0.4], atol=1e-6)
    assert_allclose(factor.mean[order], [[101299.9764, -0.0109], [101340.7777, 19.833]], atol=1e-3)
    assert_allclose(factor.variance[order], [[0.25592, 0.062026], [8.3591, 4.616]], rtol=1e-4)
    assert model.score_samples(table).sum() == pytest.approx(-599.7072, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_identical_rows_form_one_component_of_some_width(seed):
    table = case("repeated_rows")
    model = gl.MixtureModel(n_components=2, random_state=seed).fit(table)
    order, (factor,) = np.argsort(-model.weights_), model._fitted.mixture.joint.factors
    assert np.isfinite(model.score_samples(table)).all()
    assert_allclose(model.weights_[order], [0.6, 0.4], atol=1e-3)
    assert_allclose(factor.mean[order], [[415146.757, 137.1186], [199999.99, 35.5]], rtol=1e-4)
    assert (factor.variance > 0).all()


def test_pure_maximum_likelihood_says_when_every_start_collapses():
    with pytest.warns(UserWarning, match="collapsed"):
        gl.MixtureModel(n_components=2, shrinkage=0).fit([[0.0]] * 20 + [[1.0]] * 20)


@pytest.mark.parametrize(("k", "n"), [(1, 300), (3, 600), (5, 20_000)])
def test_bic_finds_the_number_of_components(k, n):
    X, y = blobs(n=n, k=k, d=5)
    X[np.random.default_rng(0).random(X.shape) < 0.01] = np.nan
    model = gl.MixtureModel(random_state=0).fit(X)
    assert model.n_components_ == k
    assert adjusted_rand_score(y, model.predict(X)) > 0.98


def test_counts_do_not_become_a_component_for_each_value():
    counts = np.random.default_rng(0).binomial(8, 0.5, size=(1000, 2))
    assert gl.MixtureModel(random_state=0).fit(counts).n_components_ == 1


def test_latent_classes_of_categories_alone():
    rng = np.random.default_rng(0)
    group = rng.random(800) < 0.3
    votes = pd.DataFrame(np.where(rng.random((800, 8)) < 0.1, ~group[:, None], group[:, None]))
    model = gl.MixtureModel(random_state=0).fit(votes)
    assert_allclose(np.sort(model.weights_), [group.mean(), 1 - group.mean()], atol=0.01)


def test_weights_units_and_threads():
    (X, _), options = blobs(), {"n_components": 3, "random_state": 0}
    weights = np.random.default_rng(0).integers(4, size=len(X))
    repeated = gl.MixtureModel(**options).fit(X.repeat(weights, axis=0)).score_samples(X)
    weighted = gl.MixtureModel(**options).fit(X, sample_weight=weights).score_samples(X)
    assert_allclose(weighted, repeated, atol=1e-5)
    moved = (X + 1000) * [1e-8, 1, 1e8]
    plain = gl.MixtureModel(**options).fit(X)
    assert_allclose(
        gl.MixtureModel(**options).fit(moved).score_samples(moved), plain.score_samples(X)
    )
    big = blobs(n=140_000)[0]
    one, two = (gl.MixtureModel(**options, n_threads=n).fit(big) for n in (1, 2))
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_steps_are_counted_and_stopping_early_is_reported():
    X, _ = gaussian_classes()
    assert gl.MixtureModel(n_components=3, max_iter=7, tol=0, n_init=1).fit(X).n_iter_ == 7
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not gl.MixtureModel(n_components=3, max_iter=2, random_state=0).fit(X).converged_


def test_a_mixture_a_class_solves_exclusive_or_also_from_few_labels():
    rng = np.random.default_rng(0)
    corners = rng.integers(2, size=(800, 2))
    X, y = 4 * corners + rng.normal(size=(800, 2)) * 0.7, corners.sum(axis=1) % 2
    model = gl.MixtureDiscriminant(random_state=0).fit(X, y)
    assert model.n_components_.tolist() == [2, 2]
    assert model.score(X, y) > 0.98
    few = np.where(np.arange(800) < 24, y, np.nan)
    helped = gl.MixtureDiscriminant(n_components=2, unlabeled="use", random_state=0).fit(X, few)
    assert helped.score(X, y) > 0.98


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_components": 0}, "n_components must be"),
        ({"n_components": 301}, "at least as many rows"),
        ({"covariance": "diag"}, "covariance cannot be 'diag'"),
        ({"tol": -1}, "tol"),
        ({"random_state": "seed"}, "random_state"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        gl.MixtureModel(**options).fit(gaussian_classes()[0])
