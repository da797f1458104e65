"""Row-by-row methods on Dask collections, whose answers are lazy and stay on the workers."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from genlearn.tables.partitions import is_dask, partitions

_Method = TypeVar("_Method", bound=Callable[..., Any])


def rowwise(method: _Method) -> _Method:
    """Marks a method `(self, X, ...)` whose answer for a row depends on that row alone.

    The answer must be an array.
    """

    @functools.wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *args, **options)
        # A later fit must not change an answer that is still to be computed.
        estimator = copy.copy(self)
        estimator.n_threads = 1
        return _lazily(functools.partial(_call, estimator, method.__name__, args, options), X)

    return cast(_Method, wrapper)


def _call(estimator: Any, name: str, args: Any, options: Any, rows: Any) -> Any:
    return getattr(estimator, name)(rows, *args, **options)


def _answer(ask: Callable[[Any], Any], no_rows: Any, rows: Any) -> Any:
    return ask(rows) if len(rows) else no_rows


def _lazily(ask: Callable[[Any], Any], X: Any) -> Any:
    """A Dask array of the answers, with a chunk for each partition."""
    import dask
    import dask.array as da

    is_frame = hasattr(X, "columns")
    # One empty row shows the answer's shape and type, and raises now at a wrong option or column.
    blank = X._meta.reindex([0]) if is_frame else np.full((1, *X.shape[1:]), np.nan)
    no_rows = ask(blank)[:0]
    answer = functools.partial(_answer, ask, no_rows)
    parts = partitions(X)
    lengths, task = [np.nan] * len(parts) if is_frame else X.chunks[0], dask.delayed(answer)
    return da.concatenate(
        [
            da.from_delayed(task(part), (n, *no_rows.shape[1:]), meta=no_rows)
            for part, n in zip(parts, lengths, strict=True)
        ]
    )
