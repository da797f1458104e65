"""Standard errors under constrained covariances, against a numerical Hessian."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special

import genlearn as gl
from tests.support import gaussian_classes

CONSTRAINED = ["EII", "VII", "VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV"]


def moved(model, code, t):
    """The weight, means and covariances of two components, at coordinates `t` from the fit's."""
    rest, own = t[7:], []
    for letter, size in zip(code, (1, 2, 3), strict=True):
        used = {"I": 0, "E": size, "V": 2 * size}[letter]
        own.append(np.resize(rest[:used], (2, size)) if used else np.zeros((2, size)))
        rest = rest[used:]
    matrices = []
    for covariance, volume, (a, b), turn in zip(model.covariances_, *own, strict=True):
        axes = np.linalg.eigh(model.covariances_[0] if code[2] == "E" else covariance)[1]
        axes = np.eye(3) if code[2] == "I" else axes
        values = np.diag(axes.T @ covariance @ axes) * np.exp(volume + np.array([a, b, -a - b]))
        axes = linalg.expm(np.cross(np.eye(3), turn)) @ axes
        matrices.append(axes * values @ axes.T)
    return model.weights_[0] + t[0], model.means_ + t[1:7].reshape(2, 3), np.array(matrices)


@pytest.mark.parametrize("code", CONSTRAINED)
def test_errors_follow_the_information_within_the_form(code):
    X, y = gaussian_classes(n=300, d=3, k=2)
    X = X * [1, 1.6, 2.5] + 3 * y[:, None]
    model = gl.MixtureModel(n_components=2, covariance=code, n_init=1, tol=1e-13).fit(X)

    def scores(t):
        weight, means, matrices = moved(model, code, t)
        gaps = X - means[:, None]
        squares = (gaps @ np.linalg.inv(matrices) * gaps).sum(axis=2)
        logs = np.log([weight, 1 - weight]) - np.linalg.slogdet(matrices)[1] / 2
        return special.logsumexp(logs[:, None] - squares / 2, axis=0).sum()

    def entries(t):
        weight, means, matrices = moved(model, code, t)
        return np.array([weight, means[1, 2], *matrices[1, 0]])

    steps = 1e-4 * np.eye(model._fitted.mixture.joint.n_parameters)
    second = np.zeros_like(steps)
    for a, b in zip(*np.triu_indices(len(steps)), strict=True):
        both = steps[a] + steps[b]
        second[a, b] = second[b, a] = (scores(both) + scores(-both) - 2 * scores(0 * both)) / 1e-8
    hessian = (second - (np.diag(second)[:, None] + np.diag(second)) / 4) / 2
    slopes = np.array([entries(step) - entries(-step) for step in steps]) / 2e-4
    expected = np.sqrt(np.diag(slopes.T @ np.linalg.solve(-hessian, slopes)))

    table = model.summary(X).to_pandas()
    assert table["note"].isna().all()
    own = table[table["component"] != 0]
    spread = own[(own["column"] == "x0") & (own["parameter"] != "mean")]["stderr"].tolist()
    found = [table["stderr"][0], own[own["parameter"] == "mean"]["stderr"].iloc[2], *spread]
    assert found == pytest.approx(expected[: len(found)], rel=2e-3)


def test_one_sphere_has_the_error_of_a_variance_of_all_cells():
    X = np.random.default_rng(0).normal(size=(200, 4))
    model = gl.MixtureModel(n_components=1, covariance="EII").fit(np.c_[X, np.ones(200)])
    with pytest.warns(UserWarning, match="this covariance form"):
        model.summary()
    table = model.summary(np.c_[X, np.ones(200)]).to_pandas()
    *variances, constant = table[table["parameter"] == "variance"]["stderr"]
    assert variances == pytest.approx([X.var(axis=0).mean() * np.sqrt(2 / 800)] * 4)
    assert np.isnan(constant)


def test_a_tied_column_has_the_errors_of_all_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400) + 20 * (np.arange(400) % 2)})
    table["day"] = pd.Categorical(rng.integers(15, size=400))
    model = gl.MixtureModel(n_components=2, random_state=0).fit(table)
    lines = model.summary(table).query("column == 'day'")
    first, second = (lines[lines["component"] == c] for c in (0, 1))
    shares = table["day"].value_counts(normalize=True, sort=False).to_numpy()
    assert first["stderr"].tolist() == pytest.approx(np.sqrt(shares * (1 - shares) / 400), rel=1e-3)
    assert second["note"].str.contains("the same as").all()
