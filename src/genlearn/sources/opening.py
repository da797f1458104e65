"""Choosing the source that suits what the user passed to `fit`."""

from typing import Any

from genlearn.sources.base import Source
from genlearn.sources.memory import from_memory
from genlearn.tables.libraries import is_dask, is_scan, is_sparse
from genlearn.tables.schema import Reading


def open_source(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`y` and `weights` are values, names of columns of `X`, or None."""
    # The other sources import libraries that a table in memory has no need of.
    if is_scan(X):
        from genlearn.sources.streaming import from_scan

        return from_scan(X, y, weights, reading, n_threads)
    if is_dask(X):
        from genlearn.sources.cluster import from_dask

        return from_dask(X, y, weights, reading, n_threads)
    if is_sparse(X):
        from genlearn.sources.sparse import from_sparse

        return from_sparse(X, y, weights, reading, n_threads)
    return from_memory(X, y, weights, reading, n_threads)
