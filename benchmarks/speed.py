"""Speed against scikit-learn and SciPy, through the public API with default settings.

python -m benchmarks.speed [main] [mixture] [weibull] [forms] [shapes] [scaling]
"""

import functools
import os
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, race

N, D, K = 1_000_000, 32, 8
OURS = {
    "naive Bayes": gl.NaiveBayes,
    "LDA": gl.GaussianDiscriminant,
    "QDA": functools.partial(gl.GaussianDiscriminant, shared=False),
}
PEERS = {
    "naive Bayes": GaussianNB,
    "LDA": functools.partial(LinearDiscriminantAnalysis, solver="lsqr"),
    "QDA": functools.partial(QuadraticDiscriminantAnalysis, solver="eigen"),
}
# The least multiply-adds a row, for fit and for predict_proba.
TRIANGLE = D * (D + 1) // 2
WORK = {
    "naive Bayes": (2 * D, 2 * D * K),
    "LDA": (TRIANGLE, D * K),
    "QDA": (TRIANGLE, TRIANGLE * K),
    "categorical": (D, D * K),
}


@functools.lru_cache(maxsize=2)
def table(n=N, d=D, k=K):
    """Overlapping classes of correlated normal columns."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(n) % k)
    mixing = np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d))
    X = rng.normal(size=(n, d)) @ mixing
    X *= rng.uniform(0.9, 1.1, (k, d))[y]
    X += rng.normal(size=(k, d))[y] * 2 / np.sqrt(d)
    return X, y


@functools.cache
def machine_limits():
    """Seconds for all cores to read the table, and their multiply-adds a second."""
    parts, square = np.array_split(table()[0].ravel(), os.cpu_count()), np.ones((2000, 2000))
    with ThreadPoolExecutor(len(parts)) as pool:
        read, product = race(lambda: list(pool.map(np.max, parts)), lambda: square @ square)
    return read, 2000**3 / product


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB"


def versus(ours, theirs, **options):
    own, peer = race(ours, theirs, **{"repeats": 3} | options)
    return own, [duration(own), duration(peer), f"{peer / own:.1f}x"]


def classifier_rows(name, ours, peer, X, y):
    read, rate = machine_limits()
    fits = [functools.partial(model.fit, X, y) for model in (ours, peer)]
    predictions = [functools.partial(model.predict_proba, X) for model in (ours, peer)]
    for step, calls, work in zip(
        ("fit", "predict_proba"), (fits, predictions), WORK[name], strict=True
    ):
        own, cells = versus(*calls, repeats=5 if step == "fit" or name == "LDA" else 3)
        gap = abs(ours.predict_proba(X[:20_000]) - peer.predict_proba(X[:20_000])).max()
        # Default shrinkage moves posteriors a little; with none they agree to rounding.
        assert gap < (0.02 if name.endswith("DA") else 1e-6), f"{name} is off by {gap}"
        share = max(read, work * N / rate) / own
        yield [f"{name} {step}", *cells, f"{share:.0%}", *map(peak_megabytes, calls), f"{gap:.0e}"]


def main():
    def rows():
        X, y = table()
        for name in OURS:
            yield from classifier_rows(name, OURS[name](), PEERS[name](), X, y)
        codes = np.clip(X * 2 + 5, 0, 9).astype(np.int64)
        ours = gl.NaiveBayes(families="categorical")
        yield from classifier_rows("categorical", ours, CategoricalNB(), codes, y)
        row, models = (
            X[:1],
            [kind().fit(X[:9999], y[:9999]) for kind in (gl.NaiveBayes, GaussianNB)],
        )
        calls = [functools.partial(model.predict_proba, row) for model in models]
        yield ["predict_proba of one row", *versus(*calls, loops=2000)[1], "", "", "", ""]

    read, rate = machine_limits()
    print(f"Reading the table: {duration(read)}. Matrix product: {2 * rate / 1e9:.0f} GFLOP/s.")
    header = [
        "work",
        "genlearn",
        "peer",
        "ratio",
        "of the limit",
        "memory",
        "peer's",
        "largest gap",
    ]
    print_table(header, rows())


def mixture():
    X = table(200_000, 16)[0]
    options = {"n_components": 8, "n_init": 1, "max_iter": 20, "tol": 0, "random_state": 0}
    ours, peer = (
        gl.MixtureModel(**options),
        GaussianMixture(init_params="random_from_data", **options),
    )
    cells = versus(lambda: ours.fit(X), lambda: peer.fit(X))[1]
    scores = ours.score_samples(X).mean(), peer.score(X)
    assert ours.n_iter_ == peer.n_iter_ == 20 and scores[0] > scores[1] - 0.05
    row = ["20 EM steps, 200,000 x 16, 8 full components", *cells, *(f"{s:.4f}" for s in scores)]
    print_table(["work", "genlearn", "peer", "ratio", "log likelihood a row", "peer's"], [row])


def weibull():
    x = 3 * np.random.default_rng(0).weibull(1.7, N)
    calls = (lambda: gl.fit(x, "weibull"), lambda: stats.weibull_min.fit(x, floc=0))
    assert abs(calls[0]().params["shape"] / calls[1]()[0] - 1) < 1e-3
    print_table(["work", "genlearn", "peer", "ratio"], [["Weibull fit", *versus(*calls)[1]]])


def relative_rows(variants):
    """Each model's time on some forms of the table, as a multiple of that on the plain one."""
    X, y = table()
    for name, kind in OURS.items():
        model, tables = kind().fit(X, y), [X, *variants]
        steps = {"fit": lambda form, kind=kind: kind().fit(form, y)}
        for step, call in (steps | {"predict_proba": model.predict_proba}).items():
            plain, *others = race(*(functools.partial(call, form) for form in tables), repeats=3)
            yield [f"{name} {step}", duration(plain), *(f"{t / plain:.1f}" for t in others)]


def forms():
    X, y = table()
    columns = np.asfortranarray(X)
    variants = {
        "10% empty": np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X),
        "float32": X.astype(np.float32),
        "pandas": pd.DataFrame(columns).add_prefix("x"),
        "Polars": pl.DataFrame(columns),
    }
    fits = (functools.partial(gl.NaiveBayes().fit, form, y) for form in (X, *variants.values()))
    rows = [
        *relative_rows(variants.values()),
        ["memory, naive Bayes fit", *map(peak_megabytes, fits)],
    ]
    print_table(["work", "C-ordered float64", *variants], rows)


def shapes():
    def rows():
        for n, d, k in [(1000, D, K), (20_000, 500, K), (100_000, D, 200), (N, 2, K)]:
            (X, y), ratios = table(n, d, k), []
            for name in OURS:
                models, loops = (OURS[name](), PEERS[name]()), 50 if n == 1000 else 1
                fits = [functools.partial(model.fit, X, y) for model in models]
                ratios.append(versus(*fits, loops=loops)[1][2])
                calls = [functools.partial(model.predict_proba, X) for model in models]
                ratios.append(versus(*calls, loops=loops)[1][2])
            yield [f"{n:,} x {d}, {k} classes", *ratios]

    print_table(["table", *(f"{name} {s}" for name in OURS for s in ("fit", "predict"))], rows())


def scaling():
    def rows():
        X, y = table()
        for name, kind in OURS.items():
            one, two = kind(n_threads=1).fit(X, y), kind(n_threads=2).fit(X, y)
            for step, rest in [("fit", (y,)), ("predict_proba", ())]:
                whole, tenth, single = race(
                    functools.partial(getattr(two, step), X, *rest),
                    functools.partial(getattr(two, step), *(a[: N // 10] for a in (X, *rest))),
                    functools.partial(getattr(one, step), X, *rest),
                    clock=time.perf_counter,
                )
                yield [f"{name} {step}", f"{whole / tenth:.1f}x", f"{single / whole:.2f}x"]

    print_table(["work", "time for ten times the rows", "gain from two threads"], rows())


if __name__ == "__main__":
    parts = {f.__name__: f for f in (main, mixture, weibull, forms, shapes, scaling)}
    warnings.simplefilter("ignore")
    print_machine("scikit-learn", "scipy")
    for name in sys.argv[1:] or parts:
        parts[name]()
