"""Naive Bayes on counts, sparse and dense, against scikit-learn and SciPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.utils.estimator_checks import parametrize_with_checks

import genlearn as gl

PEERS = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB}
each_family = pytest.mark.parametrize("family", PEERS)


def texts(n=400, d=30, k=11):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(n) % k)
    return rng.poisson(rng.gamma(0.5, 0.8, (k, d))[y]), y, rng.choice([0, 0.5, 1, 3], n)


DENSE, y, WEIGHTS = texts()
X = sparse.csr_array(DENSE)


@each_family
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "matrix", "dense"])
def test_every_format_gives_scikit_learns_posteriors(family, layout):
    special_layouts = {"matrix": sparse.csr_matrix(DENSE), "dense": DENSE}
    rows = special_layouts[layout] if layout in special_layouts else X.asformat(layout)
    model = gl.NaiveBayes(families=family, smoothing=0.3).fit(rows, y, WEIGHTS)
    peer = PEERS[family](alpha=0.3).fit(X, y, WEIGHTS)
    for table in (rows, X, DENSE):
        assert_allclose(model.predict_log_proba(table), peer.predict_log_proba(X), atol=1e-11)
    assert_allclose(model.predict_proba(rows), peer.predict_proba(X), atol=1e-12)
    assert model.score(rows, y) == peer.score(X, y)
    assert_allclose(model.estimate_priors(rows), model.estimate_priors(DENSE), atol=1e-7)


@each_family
def test_fractions_stored_zeros_and_repeated_cells(family):
    # Each cell is stored as two halves, and the first is then set to an explicit zero.
    halves = X.data.repeat(2) / 6
    halves[:2] = 0
    rows = sparse.csr_array((halves, X.indices.repeat(2), 2 * X.indptr), shape=X.shape)
    model, dense = gl.NaiveBayes(families=family).fit(rows, y), rows.toarray()
    assert_allclose(model.predict_proba(rows), PEERS[family]().fit(dense, y).predict_proba(dense))
    assert_array_equal(rows.data, halves)
    assert rows.nnz == 2 * X.nnz


def test_the_density_has_every_constant():
    peer = MultinomialNB().fit(X, y)
    terms = [
        stats.multinomial.logpmf(DENSE, X.sum(axis=1), np.exp(p)) for p in peer.feature_log_prob_
    ]
    expected = special.logsumexp(np.transpose(terms) + peer.class_log_prior_, axis=1)
    model = gl.NaiveBayes(families="multinomial").fit(X, y)
    assert_allclose([model.score_samples(X), model.score_samples(DENSE)], [expected] * 2)
    expected = special.logsumexp(BernoulliNB().fit(X, y).predict_joint_log_proba(X), axis=1)
    assert_allclose(gl.NaiveBayes(families="bernoulli").fit(X, y).score_samples(X), expected)


@each_family
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.filterwarnings("ignore:.*probability zero")
def test_without_smoothing_a_zero_rules_a_class_out(family, convert):
    train = [[1, 1, 0, 0], [1, 1, 0, 0], [0, 1, 1, 0], [0, 1, 1, 0]]
    model = gl.NaiveBayes(families=family, smoothing=0).fit(convert(train), [0, 0, 1, 1])
    with pytest.warns(UserWarning, match="count as empty"):
        found = model.predict_proba(convert([[2, 1, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0] * 4]))
    assert_allclose(found, [[1, 0], [0.5, 0.5], [0, 1], [0.5, 0.5]])


@each_family
def test_batches_sites_and_files_add_up(family, tmp_path):
    expected = PEERS[family]().fit(X, y, WEIGHTS).predict_proba(X)
    batches, sites = gl.NaiveBayes(families=family), []
    for rows, table in [(y == 3, X), (y > 3, DENSE), (y < 3, X.astype(float))]:
        part = table[np.flatnonzero(rows)], y[rows], None, WEIGHTS[rows]
        batches.partial_fit(*part)
        gl.save(gl.NaiveBayes(families=family).partial_fit(*part), tmp_path / "site.json")
        sites.append(gl.load(tmp_path / "site.json"))
    assert_allclose(batches.predict_proba(X), expected, atol=1e-12)
    assert_allclose(gl.merge(sites).predict_proba(X), expected, atol=1e-12)


@each_family
def test_unlabelled_rows_help_as_they_do_when_dense(family):
    labels = np.where(np.arange(len(y)) % 3, y, np.nan)
    fits = [gl.NaiveBayes(families=family, unlabeled="use").fit(x, labels) for x in (X, DENSE)]
    assert fits[0].n_iter_ > 1
    assert_allclose(fits[0].predict_proba(X), fits[1].predict_proba(X), atol=1e-7)


def test_empty_counts_are_integrated_out():
    rng = np.random.default_rng(1)
    counts = rng.poisson([1, 2, 4], (60, 3)).astype(float)
    counts[rng.random(counts.shape) < 0.2] = np.nan
    labels = np.arange(60) % 2

    def log_likelihood(free, rows):
        p = np.exp([0, *free]) * ~np.isnan(rows)
        return special.xlogy(np.nan_to_num(rows), p / np.maximum(p.sum(1)[:, None], 1e-99)).sum(1)

    scores = []
    for rows in (counts[labels == 0], counts[labels == 1]):
        best = optimize.minimize(lambda f, r: -log_likelihood(f, r).sum(), [0, 0], args=(rows,))
        scores.append(log_likelihood(best.x, counts))
    model = gl.NaiveBayes(families="multinomial", smoothing=0).fit(counts, labels)
    assert_allclose(model.predict_proba(counts), special.softmax(scores, axis=0).T, atol=1e-5)


def test_some_columns_of_a_frame_may_be_the_counts():
    frame = pd.DataFrame(DENSE[:, :3], columns=list("abc")).assign(size=np.sin(np.arange(400)) + y)
    model = gl.NaiveBayes(families=dict.fromkeys("abc", "multinomial")).fit(frame, y)
    words, size = MultinomialNB(fit_prior=False), GaussianNB(var_smoothing=0)
    scores = words.fit(DENSE[:, :3], y).predict_log_proba(DENSE[:, :3])
    scores += size.fit(frame[["size"]], y).predict_log_proba(frame[["size"]])
    assert_allclose(model.predict_proba(frame), special.softmax(scores, axis=1), atol=1e-12)


@each_family
def test_a_large_matrix_is_never_dense_and_threads_change_no_bit(family):
    rng, (n, d) = np.random.default_rng(0), (90_000, 20_000)
    columns = (rng.integers(d // 50, size=(n, 50)) + np.arange(0, d, d // 50)).ravel()
    rows = sparse.csr_array((rng.random(50 * n), columns, np.arange(n + 1) * 50), shape=(n, d))
    labels = rng.integers(3, size=n)
    alone = gl.NaiveBayes(families=family, n_threads=1).fit(rows, labels).predict_proba(rows)
    tracemalloc.start()
    found = gl.NaiveBayes(families=family, n_threads=2).fit(rows, labels).predict_proba(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.data.nbytes
    assert_array_equal(found, alone)
    assert_allclose(found, PEERS[family]().fit(rows, labels).predict_proba(rows), atol=1e-10)


def spoilt(value):
    rows = X.astype(float).tolil()
    rows[2, 7] = value
    return rows


@pytest.mark.parametrize(
    ("model", "rows", "cause"),
    [
        (gl.NaiveBayes(), X, 'Sparse input needs NaiveBayes\\(families="multinomial"'),
        (gl.NaiveBayes(families="normal"), X, "Sparse input needs"),
        (gl.NaiveBayes(families="bernoulli", missing="evidence"), X, "Sparse input needs"),
        (gl.GaussianDiscriminant(), X, "Sparse input needs"),
        (gl.MixtureModel(), X, "Sparse input needs"),
        (gl.NaiveBayes(families="multinomial"), spoilt(-1), "column 7, .* holds -1.0"),
        (gl.NaiveBayes(families="multinomial"), spoilt(-1).toarray(), "'x7' holds -1.0"),
        (gl.NaiveBayes(families="multinomial"), spoilt(np.nan), "Column 7 .* NaN"),
        (gl.NaiveBayes(families="bernoulli"), spoilt(-np.inf), "Column 7 .* infinite"),
        (gl.NaiveBayes(families="bernoulli"), X[:5], "400 values, but the table has 5 rows"),
    ],
)
def test_a_bad_fit_names_its_cause(model, rows, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(rows, y)


def test_a_bad_query_names_its_cause():
    with pytest.raises(ValueError, match="X has 4 features, but NaiveBayes is expecting 30"):
        gl.NaiveBayes(families="multinomial").fit(X, y).predict(X[:, :4])
    with pytest.raises(ValueError, match="Sparse input needs"):
        gl.NaiveBayes().fit(DENSE, y).predict(X)
    with pytest.raises(ValueError, match="does not take sparse input"):
        gl.GaussianDiscriminant().fit(DENSE, y).predict(X)
    model = gl.NaiveBayes(families="multinomial").fit(X, y)
    for query in (model.impute, model.explain, model.anomaly_scores):
        with pytest.raises(ValueError, match="does not take sparse input"):
            query(X)
    for query in (model.sample, lambda: model.explain(DENSE), lambda: model.impute(DENSE)):
        with pytest.raises(ValueError, match="cannot sample, impute"):
            query()


@parametrize_with_checks([gl.NaiveBayes(families=family) for family in PEERS])
def test_estimator_checks(estimator, check):
    check(estimator)
