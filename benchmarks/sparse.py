"""Naive Bayes on 200,000 texts of 100,000 words, beside scikit-learn."""

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race

ROWS, WORDS, LENGTH = 200_000, 100_000, 60


def texts(n_classes):
    """Words follow Zipf's law, in an order that each class shifts."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=ROWS)
    ranks = (WORDS ** rng.random((ROWS, LENGTH))).astype(np.int32)
    columns = rng.permutation(WORDS).astype(np.int32)[(ranks + 3 * y[:, None]) % WORDS]
    starts = np.arange(ROWS + 1, dtype=np.int32) * LENGTH
    X = sparse.csr_array((np.ones(columns.size, np.int64), columns.ravel(), starts), (ROWS, WORDS))
    X.sum_duplicates()
    return X, y


def lines(family, peer, X, y):
    ours = gl.NaiveBayes(families=family)
    fits = race(lambda: ours.fit(X, y), lambda: peer.fit(X, y), repeats=3)
    answers = race(lambda: ours.predict_proba(X), lambda: peer.predict_proba(X), repeats=3)
    gap = abs(ours.predict_proba(X) - peer.predict_proba(X)).max()
    for task, (own, other) in {"fit": fits, "predict_proba": answers}.items():
        times = duration(own), duration(other), f"{other / own:.1f}x"
        yield family, len(peer.classes_), task, *times, f"{gap:.0e}"


def rows():
    for n_classes in (2, 20):
        X, y = texts(n_classes)
        yield from lines("multinomial", MultinomialNB(), X, y)
        yield from lines("bernoulli", BernoulliNB(), X, y)


if __name__ == "__main__":
    print_machine("scipy", "scikit-learn")
    header = ["family", "classes", "task", "genlearn", "scikit-learn", "speed-up", "posterior gap"]
    print_table(header, rows())
