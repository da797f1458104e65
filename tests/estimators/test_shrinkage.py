"""Regularisation and the choice of components must keep what the rows clearly show."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score, log_loss

import genlearn as gl
from tests.model.storage.test_pickles import ANSWERS, ROWS, released
from tests.support import gaussian_classes, public_table


def tight(n, d=5, shift=3.0, seed=0):
    """Columns that share one wide factor, of which the first is shifted in half of the rows."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    X = 10 * rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, d))
    X[:, 0] += shift * y
    return X, y


@pytest.mark.parametrize("seed", range(3))
def test_clusters_across_a_tight_correlation_are_found(seed):
    X, y = tight(1000, seed=seed)
    assert adjusted_rand_score(y, gl.MixtureModel(random_state=seed).fit_predict(X)) == 1


def test_the_two_clusters_of_200_correlated_rows_are_found():
    table = public_table("clusters/correlated200.csv")
    found = gl.MixtureModel(random_state=0).fit_predict(table.iloc[:, :-1])
    assert adjusted_rand_score(table["label"], found) == 1


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("holes", [0, 0.2])
def test_a_discriminant_is_no_worse_than_without_shrinkage(shared, holes):
    (X, y), (new, truth) = tight(300, 12, 1.0), tight(2000, 12, 1.0, seed=1)
    X[np.random.default_rng(0).random(X.shape) < holes] = np.nan
    auto, none = (
        log_loss(
            truth, gl.GaussianDiscriminant(shared=shared, shrinkage=s).fit(X, y).predict_proba(new)
        )
        for s in ("auto", 0)
    )
    assert auto < 1.02 * none


def test_a_tight_pair_among_many_loose_columns_is_kept():
    X = np.random.default_rng(0).normal(size=(150, 40))
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    covariance = gl.GaussianDiscriminant().fit(X, np.arange(150) % 2).covariances_[0]
    gap = np.array([1, -1])
    assert 0.5e-4 < gap @ covariance[:2, :2] @ gap < 5e-4
    # The loose ones, whose sample correlations are about 0.08 by chance, still shrink.
    assert np.std(covariance[2:, 2:][np.triu_indices(38, 1)]) < 0.04


def test_more_columns_than_rows():
    (X, y), (new, truth) = tight(40, 80, 2.0), tight(1000, 80, 2.0, seed=1)
    assert gl.GaussianDiscriminant().fit(X, y).score(new, truth) > 0.9


def test_batches_and_merging_stay_exact():
    X, y = tight(200)
    whole, steps = (gl.GaussianDiscriminant(shared=False) for _ in range(2))
    sites = [gl.GaussianDiscriminant(shared=False).fit(X[own], y[own]) for own in np.s_[:70, 70:]]
    steps.partial_fit(X[:70], y[:70]).partial_fit(X[70:], y[70:])
    for model in (steps, gl.merge(sites)):
        assert_allclose(model.covariances_, whole.fit(X, y).covariances_, rtol=1e-9)


def test_a_model_of_release_1_keeps_its_rule_when_merged_and_saved(tmp_path):
    more = ANSWERS["more"]
    gl.save(old := released("qda"), tmp_path / "old.json")
    new = gl.GaussianDiscriminant(**old.get_params()).fit(
        pd.DataFrame(more["rows"]), more["labels"]
    )
    for pair in ([old, new], [new, gl.load(tmp_path / "old.json")]):
        assert_allclose(gl.merge(pair).predict_proba(ROWS), more["predict_proba"], atol=1e-9)


def test_an_unrelated_column_of_many_levels_hides_no_cluster(tmp_path):
    rng, group = np.random.default_rng(0), np.arange(12_000) % 3
    table = pd.DataFrame(
        rng.normal(size=(12_000, 2)) + 20 * np.eye(3, 2)[group], columns=["a", "b"]
    )
    table["noise"] = pd.Categorical(rng.integers(3000, size=12_000))
    table["town"] = pd.Categorical(10 * group + rng.integers(10, size=12_000))
    model = gl.MixtureModel(random_state=0).fit(table)
    assert adjusted_rand_score(group, model.predict(table)) == 1
    # Two weights, three normals of five parameters, the noise once, and the towns three times.
    count = 2 + 15 + table["noise"].nunique() - 1 + 3 * 29
    expected = -2 * model.score_samples(table).sum() + count * np.log(12_000)
    gl.save(model, tmp_path / "model.json")
    assert gl.load(tmp_path / "model.json").bic(table) == pytest.approx(expected)


def test_latent_classes_of_columns_of_many_levels():
    rng, group = np.random.default_rng(0), np.arange(1500) % 2
    codes = np.where(rng.random((1500, 4)) < 0.9, group[:, None], 1 - group[:, None])
    table = pd.DataFrame(10 * codes + rng.integers(10, size=(1500, 4))).astype("category")
    assert adjusted_rand_score(group, gl.MixtureModel(random_state=0).fit_predict(table)) > 0.8


@pytest.mark.parametrize("seed", range(2))
def test_the_size_is_chosen_by_the_bic_of_all_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20_000, 4))
    X[:10_000, 0] += 1.8
    chosen, *others = (
        gl.MixtureModel(n_components=k, random_state=seed).fit(X) for k in ("auto", 1, 2)
    )
    assert others[1].bic(X) < others[0].bic(X) - 10
    assert chosen.n_components_ == 2
    assert chosen.bic_table_["VVV"].min() == pytest.approx(chosen.bic(X))


@pytest.mark.parametrize("seed", range(4))
def test_no_component_is_empty_and_one_is_never_better(seed):
    X = tight(60, 8, 0.0, seed)[0] * np.random.default_rng(seed).lognormal(0, 0.2, (60, 1))
    model, one = (gl.MixtureModel(n_components=k, random_state=0).fit(X) for k in ("auto", 1))
    assert model.weights_.min() * 60 > 1 and model.bic(X) < one.bic(X) + 1e-3


def test_the_log_posterior_of_a_far_row_is_finite():
    model = gl.MixtureModel(n_components=2, random_state=0).fit(gaussian_classes(d=2)[0])
    normals = map(stats.multivariate_normal, model.means_, model.covariances_)
    scores = np.log(model.weights_) + [normal.logpdf([900.0, -400.0]) for normal in normals]
    assert np.ptp(scores) > 1000
    assert_allclose(model.predict_log_proba([[900.0, -400.0]])[0], special.log_softmax(scores))


@pytest.mark.parametrize("priors", [None, [0.2, 0.3, 0.5]])
def test_the_summary_blames_unlabelled_rows_only_if_there_were_any(priors):
    X, y = gaussian_classes(holes=0.1)
    model = gl.GaussianDiscriminant(unlabeled="use", priors=priors)
    with pytest.warns(UserWarning, match="with empty cells"):
        model.fit(X, y, np.linspace(1, 2, 300)).summary()
    with pytest.warns(UserWarning, match="with unlabelled rows"):
        model.fit(X, np.where(np.arange(300) % 5, y, np.nan)).summary()
