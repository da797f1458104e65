"""The 14 covariance forms and the choice among them, against mclust 6.0."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import genlearn as gl
from genlearn.mixture import em
from genlearn.model.classical import mixtures
from tests.support import gaussian_classes, mixed_table, public_table, reference

IRIS, SPECIES = load_iris(return_X_y=True)
# From mclust on IRIS: the parameters of three components, the log likelihood of rows and species
# after its M step, and the BIC of one component. For VVE its M step stops at -221.45459, and the
# figure is the maximum that scipy.optimize finds over the six angles of the common axes.
MCLUST = {
    "EII": (15, -444.66778, 1804.08544),
    "VII": (17, -417.96502, 1804.08544),
    "EEI": (18, -384.08830, 1522.12015),
    "VEI": (20, -355.45883, 1522.12015),
    "EVI": (24, -364.22567, 1522.12015),
    "VVI": (26, -326.05008, 1522.12015),
    "EEE": (24, -263.20374, 829.97815),
    "VEE": (26, -245.68160, 829.97815),
    "EVE": (30, -241.54269, 829.97815),
    "VVE": (32, -220.98267, 829.97815),
    "EEV": (36, -220.80046, 829.97815),
    "VEV": (38, -194.04751, 829.97815),
    "EVV": (42, -214.35753, 829.97815),
    "VVV": (44, -188.37555, 829.97815),
}


def joint(model):
    return model._fitted.mixture.joint


@pytest.mark.parametrize("code", MCLUST)
def test_the_maximum_and_the_count_of_parameters_equal_mclusts(code):
    count, labelled, one = MCLUST[code]
    model = gl.MixtureDiscriminant(n_components=1, covariance=code, tol=1e-12).fit(IRIS, SPECIES)
    assert (model.covariance_form_, joint(model).n_parameters) == (code, count)
    own = model.score_samples(IRIS) + model.predict_log_proba(IRIS)[np.arange(150), SPECIES]
    assert own.sum() == pytest.approx(labelled, abs=1e-4)
    single = gl.MixtureModel(n_components=1, covariance=code).fit(IRIS)
    assert single.covariance_form_ == code
    assert single.bic(IRIS) == pytest.approx(one, abs=1e-4)


@pytest.mark.parametrize("code", MCLUST)
@pytest.mark.parametrize("holes", [0, 0.2])
def test_em_never_lowers_the_likelihood_and_keeps_the_form(code, holes, monkeypatch):
    X, _ = mixed_table(holes=holes)
    X, paths = X.assign(length=X["length"] * 300, same=4.0), []

    def watched(source, plan, joint, **rest):
        path = itertools.islice(em.steps(source, plan, joint), 15)
        paths.append([step.summary.log_likelihood for step in path])
        return em.climb(source, plan, joint, **rest)

    monkeypatch.setattr(mixtures, "climb", watched)
    options = {"n_components": 3, "n_init": 1, "max_iter": 1, "tol": 0, "random_state": 0}
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = gl.MixtureModel(covariance=code, **options).fit(X, sample_weight=weights)
    assert np.diff(paths[0]).min() > -1e-7 and paths[0][-1] > paths[0][0]
    assert not model.covariances_[:, 3].any()
    first, second, _ = matrices = model.covariances_[:, :3, :3]
    logs = np.log(np.linalg.eigvalsh(matrices) if code[2] != "I" else matrices.diagonal(0, 1, 2))
    volumes, shapes = logs.mean(axis=1), logs - logs.mean(axis=1, keepdims=True)
    assert (np.ptp(volumes) < 1e-8) == (code[0] == "E")
    assert (np.ptp(shapes, axis=0).max() < 1e-8) == (code[1] != "V")
    assert np.allclose(first @ second, second @ first, rtol=1e-7, atol=0) == (code[2] != "V")


@pytest.mark.parametrize("name", reference("clusters"))
def test_the_choice_is_at_least_as_good_as_mclusts(name):
    table, theirs = public_table(f"clusters/{name}.csv").iloc[:, :-1], reference("clusters")[name]
    model = gl.MixtureModel(covariance="auto", random_state=len(name)).fit(table)
    assert model.bic(table) < theirs["bic"] + 2
    assert np.bincount(model.predict(table)).min() > table.shape[1]
    units = np.outer(table.std(), table.std())
    assert np.linalg.eigvalsh(model.covariances_ / units).min() > 1e-4
    bics = model.bic_table_.set_index("components")
    assert bics.loc[1].to_dict() == pytest.approx(theirs["one_component"], abs=1e-5)
    chosen = bics.loc[model.n_components_, model.covariance_form_]
    assert chosen == pytest.approx(model.bic(table)) == bics.min(axis=None)


def test_the_choice_on_iris_survives_saving_and_threads(tmp_path):
    model = gl.MixtureModel(covariance="auto", random_state=0, n_threads=1).fit(IRIS)
    assert (model.covariance_form_, model.n_components_) == ("VEV", 2)
    assert model.bic(IRIS) == pytest.approx(561.7285, abs=1e-3)
    assert model.bic_table_.columns == ["components", *MCLUST]
    gl.save(model, tmp_path / "model.json")
    threaded = gl.MixtureModel(covariance="auto", random_state=0, n_threads=2).fit(IRIS)
    for other in (gl.load(tmp_path / "model.json"), threaded):
        assert other.bic_table_.equals(model.bic_table_)
        assert_array_equal(other.covariances_, model.covariances_)


def test_a_discriminant_chooses_one_form_and_each_classs_size():
    rng = np.random.default_rng(0)
    group = np.arange(450) % 3
    X = rng.normal(size=(450, 2)) * np.array([[1], [2], [0.5]])[group] + 12 * np.eye(3, 2)[group]
    model = gl.MixtureDiscriminant(covariance="auto", n_init=1, random_state=0).fit(X, group > 0)
    assert (model.covariance_form_, model.n_components_.tolist()) == ("VII", [1, 2])
    assert_allclose(model.means_[0], [12, 0], atol=0.3)


def test_a_stream_gives_the_fit_of_memory(tmp_path):
    X, _ = mixed_table(holes=0.1)
    X.to_parquet(path := tmp_path / "rows.parquet")
    options = {"n_components": 2, "covariance": "VVE", "n_init": 2, "random_state": 0}
    ours, theirs = (gl.MixtureModel(**options).fit(rows) for rows in (gl.scan_table(path), X))
    assert_allclose(ours.covariances_, theirs.covariances_, rtol=1e-7)


def test_a_number_as_shrinkage_applies_to_a_code():
    X, y = gaussian_classes()
    options = {"n_components": 1, "tol": 1e-12}
    pure, shrunk = (
        gl.MixtureDiscriminant(covariance="EEE", shrinkage=own, **options).fit(X, y).covariances_[0]
        for own in ("auto", 0.25)
    )
    pooled = np.mean([np.cov(X[y == g].T, bias=True) for g in range(3)], axis=0)
    assert_allclose(pure, pooled)
    assert_allclose(shrunk, 0.75 * pooled + 0.25 * np.diag(pooled.diagonal()))


def test_tables_of_one_column_of_none_and_of_more_than_rows():
    rng = np.random.default_rng(0)
    side, options = np.arange(60) % 2, {"covariance": "auto", "n_init": 1, "random_state": 0}
    line = gl.MixtureModel(**options).fit(rng.normal(size=(60, 1)) + 9 * side[:, None])
    assert line.bic_table_.columns == ["components", "EII", "VII"] and line.n_components_ == 2
    words = gl.MixtureModel(**options).fit(pd.DataFrame(dict.fromkeys("abc", side == 1)))
    assert (words.covariance_form_, words.means_.shape) == (None, (2, 0))
    wide = rng.normal(size=(60, 80)) + 2 * side[:, None]
    assert adjusted_rand_score(side, gl.MixtureModel(**options).fit_predict(wide)) == 1


def test_counts_do_not_become_a_spike_for_each_value():
    counts = np.random.default_rng(0).poisson(2, size=(200, 2))
    model = gl.MixtureModel(covariance="auto", n_init=1, random_state=0).fit(counts)
    assert np.linalg.eigvalsh(model.covariances_).min() > 0.03


@pytest.mark.parametrize("covariance", ["auto", "EEE", "VVI"])
def test_shared_does_not_go_with_a_code(covariance):
    with pytest.raises(ValueError, match="shared=True does not go with"):
        gl.MixtureModel(covariance=covariance, shared=True).fit(IRIS)
