"""A Dask collection as a list of partitions, with the labels and weights that go with each."""

from typing import Any

import numpy as np

from genlearn.io.sources.dask_internals import require_same_order
from genlearn.table.frames import is_dask, is_label


def partitions(data: Any, optimize: bool = True) -> list[Any]:
    """The collection's stretches of rows, in order, as delayed values."""
    if not hasattr(type(data), "rechunk"):
        return list(data.to_delayed(optimize_graph=optimize))
    whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=optimize).ravel())


def has_client() -> bool:
    try:
        from distributed import default_client

        default_client()
    except (ImportError, ValueError):
        return False
    return True


def held(parts: list[Any]) -> list[Any]:
    """The same values, computed once and kept by the workers of the current cluster.

    With no cluster they stay lazy, since the table may not fit into this machine's memory.
    """
    import dask

    return list(dask.persist(*parts)) if has_client() else parts


def stretch(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def spliced(*pieces: Any) -> Any:
    """Arrays, series or frames of one kind, end to end."""
    first = pieces[0]
    if isinstance(first, np.ndarray | list | tuple):
        return np.concatenate(pieces)
    if not hasattr(first, "iloc"):
        import polars as pl

        return pl.concat(
            pieces, how="diagonal_relaxed" if hasattr(first, "columns") else "vertical"
        )
    import pandas as pd

    whole = pd.concat(pieces)
    # pandas makes text of categoricals whose levels differ.
    kinds = first.dtypes.items() if first.ndim == 2 else ()
    categorical = {name: "category" for name, dtype in kinds if dtype.name == "category"}
    return whole.astype(categorical) if categorical else whole


def _recut(parts: list[Any], lengths_now: list[int], wanted: list[int]) -> list[Any]:
    """Partitions of `lengths_now`, cut anew into the `wanted` lengths."""
    from dask import delayed

    edges, recut = np.cumsum([0, *lengths_now]), []
    for stop, length in zip(np.cumsum(wanted), wanted, strict=True):
        first = min(np.searchsorted(edges, stop - length, side="right") - 1, len(parts) - 1)
        last = max(np.searchsorted(edges, stop), first + 1)
        pieces = [
            delayed(stretch)(parts[p], max(int(stop - length - edges[p]), 0), int(stop - edges[p]))
            for p in range(first, last)
        ]
        recut.append(delayed(spliced)(*pieces))
    return recut


def _lengths(parts: list[Any]) -> list[int]:
    import dask

    return list(dask.compute(*map(dask.delayed(len), parts)))


def aligned(X: Any, **sides: Any) -> list[tuple[Any, ...]]:
    """Each partition of `X`, followed by its stretch of each of `sides`.

    A side is None, the name of a column, or a value for each row, in memory or in Dask. Rows are
    matched by position, as everywhere else, however the sides are partitioned.
    """
    from dask import delayed

    for option, values in sides.items():
        if values is not None and not is_label(values):
            require_same_order(X, values, option)
    lazy = {option: values for option, values in sides.items() if is_dask(values)}
    # Optimised apart, collections that come from one shuffle would each get their own row order.
    groups = [partitions(data, optimize=not lazy) for data in (X, *lazy.values())]
    kept = iter(held([part for group in groups for part in group]))
    tables, *others = ([next(kept) for _ in group] for group in groups)
    columns, lazy, lengths = [tables], dict(zip(lazy, others, strict=True)), None
    for option, values in sides.items():
        if values is None or is_label(values):
            columns.append([values] * len(tables))
            continue
        lengths = lengths or _lengths(tables)
        its_lengths = _lengths(lazy[option]) if option in lazy else [len(values)]
        if sum(its_lengths) != sum(lengths):
            raise ValueError(
                f"{option} has {sum(its_lengths)} values, but the table has {sum(lengths)} rows. "
                "Give one for each row."
            )
        if option in lazy:
            columns.append(
                lazy[option]
                if its_lengths == lengths
                else _recut(lazy[option], its_lengths, lengths)
            )
        else:
            stops = np.cumsum(lengths).tolist()
            cut = [stretch(values, stop - n, stop) for stop, n in zip(stops, lengths, strict=True)]
            columns.append([delayed(piece, traverse=False) for piece in cut])
    return list(zip(*columns, strict=True))
