"""Choosing the source that suits what the user passed to `fit`."""

import dataclasses
import functools
import os
from typing import Any

from genlearn.core.messages import held_warnings
from genlearn.io.sources.base import Source
from genlearn.io.sources.later_details import later_details, with_details
from genlearn.io.sources.memory import from_memory
from genlearn.table.frames import is_dask, is_loaded, is_scan, is_sparse
from genlearn.table.personal_screening import tell_of_details
from genlearn.table.schema import Reading
from genlearn.table.screening import SCREENED_ROWS


def _from_files(
    scan: Any, streamed: bool, y: Any, weights: Any, n_threads: int | None, reading: Reading
) -> Source:
    """A scan is streamed and a path read whole. Either way, the schema notes how."""
    from genlearn.io.sources.streaming import from_scan

    if reading.like is not None:
        scan = scan._recalling(reading.like.file_options)
    reader = scan._reader()
    if streamed:
        source = from_scan(scan, y, weights, reading, n_threads)
    else:
        source = from_memory(reader.collect(), y, weights, reading, n_threads)
    source.schema = dataclasses.replace(source.schema, file_options=reader.settings())
    source.kinds = scan.kinds
    source.cell_at = reader.cell_at if isinstance(y, str) else None
    return source


def open_source(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`y` and `weights` are values, names of columns of `X`, or None."""
    if isinstance(X, str | os.PathLike):
        from genlearn.io.reading import scan_table

        opened = functools.partial(_from_files, scan_table(X), False, y, weights, n_threads)
    else:
        opened = functools.partial(_from_table, X, y, weights, n_threads)
    source = opened(reading)
    is_screened = reading.personal is not None and reading.like is None and source.schema.named
    if is_screened and source.n_rows > SCREENED_ROWS and (late := later_details(source, reading)):
        source.close()
        tell_of_details(list(late))
        # The first reading has given all other warnings.
        with held_warnings():
            return opened(with_details(reading, late, source.schema.grouping))
    return source


def _from_table(X: Any, y: Any, weights: Any, n_threads: int | None, reading: Reading) -> Source:
    # The other sources import libraries that a table in memory has no need of.
    if is_scan(X):
        return _from_files(X, True, y, weights, n_threads, reading)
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
