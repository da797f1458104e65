"""Row-by-row methods on Dask collections, whose answers are lazy and stay on the workers."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from genlearn.core.messages import held_warnings
from genlearn.io.sources.dask_internals import require_fixed_order
from genlearn.io.sources.partitions import aligned, partitions
from genlearn.model.queries.quality import Truth
from genlearn.table.frames import as_table, is_dask
from genlearn.table.row_order import require_order_for_answers

_Method = TypeVar("_Method", bound=Callable[..., Any])


def rowwise(method: _Method) -> _Method:
    """Marks a method `(self, X, ...)` whose answer for a row depends on that row alone.

    The answer must be an array.
    """

    @functools.wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if not is_dask(X):
            require_order_for_answers(X)
            return method(self, X, *args, **options)
        return _lazily(functools.partial(_call, _sent(self), method.__name__, args, options), X)

    return cast(_Method, wrapper)


def averaged(score: _Method) -> _Method:
    """Marks a classifier's `score`, a weighted mean over labelled rows that partitions share."""

    @functools.wraps(score)
    def wrapper(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        if not is_dask(X):
            return score(self, X, y, sample_weight)
        scores, masses = zip(*by_partition(_score_and_mass, self, X, y, sample_weight), strict=True)
        if not any(masses):
            raise ValueError("No partition has a row with both a label and a weight to score.")
        return float(np.average(scores, weights=masses))

    return cast(_Method, wrapper)


def by_partition(score: Callable[..., Any], estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    """`score(estimator, X, y, weights)` of each partition, worked out where it lies."""
    import dask

    task = dask.delayed(functools.partial(score, _sent(estimator)))
    return dask.compute(*[task(*part) for part in aligned(X, y=y, sample_weight=weights)])


def _sent(estimator: Any) -> Any:
    """A copy for tasks, which start no threads, and whose answers a later fit must not change."""
    sent = copy.copy(estimator)
    sent.n_threads = 1
    return sent


def _score_and_mass(estimator: Any, X: Any, y: Any, weights: Any) -> tuple[float, float]:
    mass = float(Truth.beside(as_table(X), y, weights).labelled.sum())
    return estimator.score(X, y, weights) if mass else 0.0, mass


def _call(estimator: Any, name: str, args: Any, options: Any, rows: Any) -> Any:
    return getattr(estimator, name)(rows, *args, **options)


def _answer(ask: Callable[[Any], Any], no_rows: Any, rows: Any) -> Any:
    return ask(rows) if len(rows) else no_rows


def _stand_in(frame: Any) -> Any:
    """A row that is empty but for its numbers, since those may be costs."""
    from dask.dataframe.utils import make_meta

    row = make_meta(frame).reset_index(drop=True).reindex([0])
    row[row.select_dtypes(["number", "bool"], exclude="timedelta").columns] = np.pi
    return row


def _lazily(ask: Callable[[Any], Any], X: Any) -> Any:
    """A Dask array of the answers, with a chunk for each partition."""
    import dask
    import dask.array as da

    is_frame = hasattr(X, "columns")
    # One row shows the answer's shape and type, and raises now at a wrong option or column.
    blank = _stand_in(X) if is_frame else np.full((1, *X.shape[1:]), np.nan)
    with held_warnings():
        no_rows = ask(blank)[:0]
    require_fixed_order(X)
    answer = functools.partial(_answer, ask, no_rows)
    parts = partitions(X)
    lengths, task = [np.nan] * len(parts) if is_frame else X.chunks[0], dask.delayed(answer)
    return da.concatenate(
        [
            da.from_delayed(task(part), (n, *no_rows.shape[1:]), meta=no_rows)
            for part, n in zip(parts, lengths, strict=True)
        ]
    )
