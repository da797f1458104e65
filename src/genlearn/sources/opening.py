"""Choosing the source that suits what the user passed to `fit`."""

import sys
from typing import Any

from genlearn.sources.base import Source
from genlearn.sources.memory import from_memory
from genlearn.tables.frames import is_scan
from genlearn.tables.schema import Reading


def open_source(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`y` and `weights` are values, names of columns of `X`, or None."""
    # The other sources import libraries that a table in memory has no need of.
    if is_scan(X):
        from genlearn.sources.streaming import from_scan

        return from_scan(X, y, weights, reading, n_threads)
    if hasattr(type(X), "__dask_graph__"):
        from genlearn.sources.cluster import from_dask

        return from_dask(X, y, weights, reading, n_threads)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        from genlearn.sources.sparse import from_sparse

        return from_sparse(X, y, weights, reading, n_threads)
    return from_memory(X, y, weights, reading, n_threads)
