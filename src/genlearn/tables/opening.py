"""Choosing the source that suits what the user passed to `fit`."""

from typing import Any

from genlearn.tables.memory import from_memory
from genlearn.tables.schema import Reading
from genlearn.tables.sources import Source


def open_source(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`y` and `weights` are values, names of columns of `X`, or None."""
    return from_memory(X, y, weights, reading, n_threads)
