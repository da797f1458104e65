"""Choosing the source that suits what the user passed to `fit`."""

import dataclasses
import os
from typing import Any

from genlearn.io.sources.base import Source
from genlearn.io.sources.memory import from_memory
from genlearn.table.frames import is_dask, is_loaded, is_scan, is_sparse
from genlearn.table.schema import Reading


def _from_files(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """A scan is streamed and a path read whole. Either way, the schema notes how."""
    from genlearn.io.reading import scan_table
    from genlearn.io.sources.streaming import from_scan

    scan = X if is_scan(X) else scan_table(X)
    if reading.like is not None:
        scan = scan._recalling(reading.like.file_options)
    reader = scan._reader()
    if is_scan(X):
        source = from_scan(scan, y, weights, reading, n_threads)
    else:
        source = from_memory(reader.collect(), y, weights, reading, n_threads)
    source.schema = dataclasses.replace(source.schema, file_options=reader.settings())
    source.kinds = scan.kinds
    source.cell_at = reader.cell_at if isinstance(y, str) else None
    return source


def open_source(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`y` and `weights` are values, names of columns of `X`, or None."""
    # The other sources import libraries that a table in memory has no need of.
    if is_scan(X) or isinstance(X, str | os.PathLike):
        return _from_files(X, y, weights, reading, n_threads)
    if is_dask(X):
        from genlearn.io.sources.cluster import from_dask

        source = from_dask(X, y, weights, reading, n_threads)
        if is_loaded("genlearn.io.sources.cluster", "Partitioned", X):
            source.schema = dataclasses.replace(source.schema, file_options=X.file_options)
            source.kinds = X.kinds
        return source
    if is_sparse(X):
        from genlearn.io.sources.sparse import from_sparse

        return from_sparse(X, y, weights, reading, n_threads)
    return from_memory(X, y, weights, reading, n_threads)
