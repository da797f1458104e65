"""Standard errors of a model's parameters, against formulas, numerical Hessians and simulation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, special, stats

import genlearn as gl
from genlearn.model.queries import parameters
from tests.support import gaussian_classes, mixed_table

COLUMNS = ["class", "column", "parameter", "estimate", "stderr", "note"]


def numerical_errors(log_likelihood, top):
    steps = np.diag(2e-4 * np.maximum(abs(top), 0.05))
    hessian = np.zeros_like(steps)
    for a, b in zip(*np.triu_indices(len(top)), strict=True):
        corners = [
            i * j * log_likelihood(top + i * steps[a] + j * steps[b])
            for i in (1, -1)
            for j in (1, -1)
        ]
        hessian[a, b] = hessian[b, a] = sum(corners) / (4 * steps[a, a] * steps[b, b])
    return np.sqrt(np.diagonal(np.linalg.inv(-hessian)))


def log_normal(X, mean_a, variance_a, covariance, mean_b, variance_b):
    """Of two columns with empty cells, as the first times the second given the first."""
    a, b = X.T
    slope = np.where(np.isnan(a), 0, covariance / variance_a)
    centre = mean_b + slope * np.nan_to_num(a - mean_a)
    terms = [
        stats.norm.logpdf(a, mean_a, np.sqrt(variance_a)),
        stats.norm.logpdf(b, centre, np.sqrt(variance_b - slope * covariance)),
    ]
    return np.where(np.isnan(X.T), 0, terms).sum(axis=0)


def columns_of(table):
    return table["estimate"].to_numpy(), table["stderr"].to_numpy()


def test_naive_bayes_has_the_textbook_errors():
    X, y = mixed_table(holes=0.1)
    table = gl.NaiveBayes(smoothing=0).fit(X, y).summary()
    assert list(table.columns) == COLUMNS
    assert table["stderr"][:3].tolist() == pytest.approx([np.sqrt(2 / 9 / 300)] * 3)
    own = table[table["class"] == "birch"].set_index(["column", "parameter"]).sort_index()
    length, colour = X.length[y == "birch"].dropna(), X.colour[y == "birch"].dropna()
    variance, n, blue = length.var(ddof=0), len(length), (colour == "blue").mean()
    for line, expected in {
        ("length", "mean"): [length.mean(), np.sqrt(variance / n)],
        ("length", "variance"): [variance, variance * np.sqrt(2 / n)],
        ("colour", "probability[blue]"): [blue, np.sqrt(blue * (1 - blue) / len(colour))],
    }.items():
        assert own.loc[line, ["estimate", "stderr"]].tolist() == pytest.approx(expected)
    never = own.loc[("colour", "probability[red]")]
    assert np.isnan(never.stderr) and "boundary" in never.note


@pytest.mark.parametrize("holes", [0.0, 0.25])
@pytest.mark.parametrize("shared", [True, False])
def test_discriminants_against_a_numerical_hessian(shared, holes):
    X, y = gaussian_classes(n=120, d=2, k=2, holes=holes)
    weights = np.arange(120) % 3
    model = gl.GaussianDiscriminant(shared=shared, shrinkage=0).fit(X, y, weights)
    top, stderr = (own[2:] for own in columns_of(model.summary(X, y, sample_weight=weights)))

    def log_likelihood(t):
        each = t[[[0, 4, 5, 1, 6], [2, 4, 5, 3, 6]]] if shared else t.reshape(2, 5)
        return weights @ log_normal(X, *each[y].T)

    assert stderr == pytest.approx(numerical_errors(log_likelihood, top), rel=1e-4)


def test_a_mixture_against_a_numerical_hessian():
    X, y = gaussian_classes(n=300, d=2, k=2, holes=0.1)
    X += 1.5 * y[:, None] * np.sign(np.nanmean(X[y == 1], 0) - np.nanmean(X[y == 0], 0))
    heads = np.random.default_rng(0).random(300) < 0.3 + 0.4 * y
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(heads=heads)
    options = {"n_components": 2, "shrinkage": 0, "n_init": 2, "tol": 1e-13, "random_state": 0}
    table = gl.MixtureModel(**options).fit(frame).summary(frame)
    assert table["component"].tolist() == [0] * 8 + [1] * 8
    free = [0, 1, 2, 3, 4, 5, 7, 9, 10, 11, 12, 13, 15]

    def log_likelihood(t):
        each = [
            np.log(weight * np.where(heads, own[5], 1 - own[5])) + log_normal(X, *own[:5])
            for weight, own in zip([t[0], 1 - t[0]], t[1:].reshape(2, 6), strict=True)
        ]
        return np.logaddexp(*each).sum()

    top, stderr = columns_of(table)
    assert stderr[free] == pytest.approx(numerical_errors(log_likelihood, top[free]), rel=1e-3)
    assert stderr[[8, 6, 14]] == pytest.approx(stderr[[0, 7, 15]])


def test_mixtures_of_classes_are_each_a_mixture_of_their_own():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(3 * rng.integers(2, size=400) + y)[:, None]
    options = {"n_components": 2, "covariance": "diagonal", "shrinkage": 0, "n_init": 2}
    model = gl.MixtureDiscriminant(**options, tol=1e-12, random_state=0).fit(X, y)
    top, stderr = columns_of(model.summary(X, y).filter(pl.col("class") == 1)[1:])

    def log_likelihood(t):
        each = stats.norm.pdf(X[y == 1], t[[1, 3]], np.sqrt(t[[2, 4]]))
        return np.log(each @ [t[0], 1 - t[0]]).sum()

    free = [0, 1, 2, 4, 5]
    assert stderr[free] == pytest.approx(numerical_errors(log_likelihood, top[free]), rel=1e-3)


@pytest.mark.parametrize("priors", [None, [0.9, 0.1]])
def test_unlabelled_rows_against_a_numerical_hessian(priors):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = np.c_[rng.normal(y), rng.poisson(2 + 2 * y), rng.gamma(2 + 2 * y)]
    X[rng.random(X.shape) < 0.1] = np.nan
    labels = np.where(np.arange(200) < 70, y, np.nan)
    model = gl.NaiveBayes(families={1: "poisson", 2: "gamma"}, unlabeled="use").fit(X, labels)
    top = columns_of(model.summary(X, labels))[0][1:]

    def log_likelihood(t):
        mean, variance, rate, shape, pace = t[1:].reshape(2, 5).T
        terms = [
            stats.norm.logpdf(X[:, :1], mean, np.sqrt(variance)),
            stats.poisson.logpmf(X[:, 1:2], rate),
            stats.gamma.logpdf(X[:, 2:], shape, scale=1 / pace),
        ]
        joint = np.nansum(terms, axis=0) + np.log([1 - t[0], t[0]])
        return joint[np.arange(70), y[:70]].sum() + special.logsumexp(joint[70:], axis=1).sum()

    expected = numerical_errors(log_likelihood, top)
    expected[0] = expected[0] if priors is None else np.nan
    model.set_params(priors=priors).fit(X, labels)
    assert columns_of(model.summary(X, labels))[1][1:] == pytest.approx(expected, 1e-3, nan_ok=True)
    with pytest.warns(UserWarning, match="unlabelled rows"):
        assert model.summary()["stderr"].is_null().all()


@pytest.mark.parametrize("holes", [0.0, 0.2])
def test_multinomial_columns_against_a_numerical_hessian(holes):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = np.where(rng.random((60, 3)) < holes, np.nan, rng.poisson([1, 2, 4], (60, 3)))
    model = gl.NaiveBayes(families="multinomial", smoothing=0).fit(X, y)
    top, stderr = (own[2:4] for own in columns_of(model.summary(X, y)))

    def log_likelihood(t):
        p, own = np.array([*t, 1 - t.sum()]), X[(y == 0) & ~np.isnan(X).all(axis=1)]
        return np.nansum(own * np.log(p / (~np.isnan(own) @ p)[:, None]))

    assert stderr == pytest.approx(numerical_errors(log_likelihood, top), rel=1e-4)


def test_sparse_presence_has_binomial_errors():
    X, y = sparse.csr_array([[1, 0], [0, 2], [3, 0], [1, 0], [0, 1], [1, 0.0]]), [0] * 4 + [1] * 2
    table = gl.NaiveBayes(families="bernoulli", smoothing=0).fit(X, y).summary(X, y)
    assert table["stderr"].to_list()[2:] == pytest.approx(np.sqrt([3 / 64, 3 / 64, 1 / 8, 1 / 8]))


def test_errors_match_the_spread_of_repeated_fits():
    rng, tables = np.random.default_rng(0), []
    for _ in range(150):
        y = rng.integers(2, size=200)
        X = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 200) + y[:, None]
        X[X[:, 0] > 1.5, 1] = np.nan
        tables.append(columns_of(gl.GaussianDiscriminant(shrinkage=0).fit(X, y).summary(X, y)))
    estimates, errors = np.swapaxes(tables, 0, 1)
    # The spread of 150 estimates is itself uncertain by 6%.
    assert errors.mean(axis=0) == pytest.approx(estimates.std(axis=0), rel=0.18)


def test_what_needs_the_rows_is_left_out_without_them():
    X, y = mixed_table(holes=0.1)
    model = gl.GaussianDiscriminant().fit(X, y)
    with pytest.warns(UserWarning, match=r"empty cells.*summary\(X, y\)"):
        table = model.summary()
    assert table["stderr"].isna().tolist() == (table["parameter"] != "prior").tolist()
    with pytest.warns(UserWarning, match="not those of the fit"):
        assert model.summary(X[:200], y[:200])["stderr"].equals(table["stderr"])
    with pytest.warns(UserWarning, match="not those of the fit"):
        model.summary(X.assign(length=X.length + 1), y)
    with pytest.raises(ValueError, match="labels"):
        model.summary(X)
    full = model.summary(X.assign(tree=y).iloc[:, ::-1], "tree")
    assert full["stderr"].notna().all()
    assert set(full["note"].dropna()) == {
        "approximate, because of shrinkage",
        "approximate, because of smoothing",
    }


def test_a_streamed_table_gives_the_same_errors(tmp_path):
    X, y = mixed_table(holes=0.1)
    X.assign(tree=y).to_csv(tmp_path / "rows.csv", index=False)
    scan = gl.scan_table(tmp_path / "rows.csv")
    found = gl.GaussianDiscriminant().fit(scan, "tree").summary(scan, "tree")
    expected = gl.GaussianDiscriminant().fit(X, y).summary(X, y)
    assert found["stderr"].to_list() == pytest.approx(expected["stderr"].tolist())


def test_units_scale_the_errors_and_nothing_else():
    X, y = gaussian_classes(d=2, holes=0.2)
    plain, scaled = (
        columns_of(gl.GaussianDiscriminant().fit(own, y).summary(own, y))
        for own in (X, X * [1e-9, 1e9])
    )
    assert scaled[1] / scaled[0] == pytest.approx(plain[1] / plain[0], rel=1e-6)


def test_notes_name_what_is_not_an_ordinary_estimate():
    X = {"size": [1, 2, 4, 5, None], "same": [3.0] * 5, "span": [1, 2, 3, 4, 5.0]}
    model = gl.NaiveBayes(families={"span": "uniform"}, priors=[0.5, 0.3, 0.2])
    table = model.fit(X, list("aaabc")).summary()
    notes = {line[:3]: line[-1] for line in table.filter(pl.col("stderr").is_null()).rows()}
    assert table["estimate"][:3].to_list() == [0.5, 0.3, 0.2]
    assert notes["a", None, "prior"] == "given, not estimated"
    assert "ignored" in notes["a", "same", "mean"]
    assert "regularity" in notes["a", "span", "high"]
    assert "floor" in notes["b", "size", "variance"]
    assert "borrows" in notes["c", "size", "mean"]
    assert len(notes) == len(table) - 2


def test_a_singular_covariance_has_no_errors():
    X, y = gaussian_classes(d=2)
    with pytest.warns(UserWarning, match="singular"):
        model = gl.GaussianDiscriminant(shrinkage=0).fit(np.c_[X, X.sum(axis=1)], y)
    assert model.summary()["note"][3:].str.contains("singular").all()


def test_beyond_the_limit_the_means_keep_their_errors(monkeypatch):
    X, y = gaussian_classes(n=900, holes=0.2)
    model = gl.GaussianDiscriminant(shared=False, shrinkage=0).fit(X, y)
    exact = model.summary(X, y).filter(parameter="mean")["stderr"].to_list()
    monkeypatch.setattr(parameters, "MOST_DEPENDENT", 5)
    with pytest.warns(UserWarning, match="30 standard errors were left out: too many"):
        table = model.summary(X, y)
    assert table.filter(parameter="mean")["stderr"].to_list() == pytest.approx(exact, rel=0.01)


def test_a_blend_says_what_it_chose():
    model = gl.AutoClassifier(random_state=0).fit(*mixed_table(n=60))
    table = model.summary().set_index("parameter")
    for name, weight in model.weights_.items():
        assert table["estimate"][f"weight[{name}]"] == weight
        assert table["estimate"][f"components[{name}]"] >= 3
    assert table["stderr"]["prior"].tolist() == pytest.approx([np.sqrt(2 / 9 / 60)] * 3)
    assert "samples" in table["note"]["components[density]"]
