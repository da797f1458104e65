"""Fits on a local cluster of one and of two worker processes, and the bytes that a pass sends."""

import argparse
import contextlib
import time

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait
from sklearn.base import clone

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table
from genlearn.core import progress

COLUMNS, CLASSES, PARTITIONS = 20, 5, 8
MODELS = {
    "NaiveBayes": gl.NaiveBayes(),
    "QDA": gl.GaussianDiscriminant(shared=False),
    "MixtureModel, 10 components, 20 steps": gl.MixtureModel(
        n_components=10, n_init=1, tol=0, max_iter=20, random_state=0
    ),
}


def table(n):
    rng, size = da.random.default_rng(0), n // PARTITIONS
    y = rng.integers(CLASSES, size=n, chunks=size)
    return rng.normal(size=(n, COLUMNS), chunks=(size, COLUMNS)) + y[:, None], y


def sent():
    """All bytes on the loopback interface, so Dask's own messages count too."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(own.bytes_sent for name, own in counters.items() if name.startswith("lo"))


def measured(model, X, y):
    """The fit's seconds, and the seconds and bytes of its median pass."""
    passes = []

    @contextlib.contextmanager
    def meter(description, steps):
        before = np.array([time.perf_counter(), sent()])
        yield lambda: None
        if description == "Summarising partitions":
            passes.append([time.perf_counter(), sent()] - before)

    start = time.perf_counter()
    with progress.shown_by(meter):
        model.fit(X, y)
    return [time.perf_counter() - start, *np.median(passes, axis=0)]


def on_workers(n_workers, n):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        X, y = client.persist(list(table(n)))
        wait([X, y])
        for name, model in MODELS.items():
            # The first of the runs also loads the kernels, which the median leaves out.
            fit, each, size = np.median([measured(model, X, y) for _ in range(3)], axis=0)
            yield (
                name,
                f"{n_workers} worker(s)",
                duration(fit),
                duration(each),
                f"{size / 1e3:,.0f}",
            )


def rows(n):
    X, y = da.compute(*table(n))
    for name, model in MODELS.items():
        alone, times = clone(model).set_params(n_threads=1), []
        for _ in range(3):
            start = time.perf_counter()
            alone.fit(X, y)
            times.append(time.perf_counter() - start)
        yield name, "memory, 1 thread", duration(np.median(times)), "", ""
    del X, y
    for n_workers in (1, 2):
        yield from on_workers(n_workers, n)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    n = parser.parse_args().rows
    print_machine("dask")
    print(f"{n:,} x {COLUMNS} in {PARTITIONS} partitions: {n * COLUMNS * 8 / 1e6:,.0f} MB of rows")
    print_table(["model", "where", "fit", "one pass", "kB sent a pass"], rows(n))
