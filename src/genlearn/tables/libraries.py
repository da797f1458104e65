"""Which library a user's table belongs to, so that new rows can be given back in kind."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np


class Backend(str):
    """A library's name. `types` has those of one frame's columns, under that frame's own labels.

    A schema knows a category or a time, but not an order of levels, a unit or a nullable type.
    """

    types: dict[Any, Any]


def _library(data: object) -> str:
    if isinstance(data, list | tuple):
        return "polars" if data and isinstance(data[0], dict) else "numpy"
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if isinstance(data, np.ndarray) or ("dask" in libraries and not hasattr(data, "columns")):
        return "polars" if getattr(data, "dtype", np.dtype(float)).names else "numpy"
    if libraries & {"pandas", "dask"}:
        return "pandas"
    return "pyarrow" if "pyarrow" in libraries else "polars"


def backend_of(data: Any) -> str:
    """The library by name: "numpy", "pandas", "pyarrow", or for all else and files "polars"."""
    backend = Backend(_library(data))
    if backend == "pandas":
        backend.types = data.dtypes.to_dict()
    elif backend == "pyarrow":
        backend.types = {field.name: field.type for field in data.schema}
    elif backend == "polars" and hasattr(data, "to_series"):
        backend.types = dict(data.schema)
    else:
        return str(backend)
    return backend


def by_position(option: Any, backend: str) -> Any:
    """An option that goes by column, with the labels of a frame that has no names as positions."""
    labels = list(getattr(backend, "types", ()))
    if not isinstance(option, Mapping) or any(isinstance(label, str) for label in labels):
        return option
    return {labels.index(key) if key in labels else key: own for key, own in option.items()}


def _as_pandas(series: Any, dtype: Any) -> Any:
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        return series
    if dtype.name == "category":
        if not series.dropna().isin(dtype.categories).all():
            return series
        return series.astype("category").cat.set_categories(dtype.categories, ordered=dtype.ordered)
    with contextlib.suppress(TypeError, ValueError):
        return series.astype(dtype)
    return series


def _as_polars(series: Any, dtype: Any) -> Any:
    import polars as pl

    if series.null_count() == len(series):
        return pl.Series(series.name, dtype=dtype).extend_constant(None, len(series))
    if dtype in (pl.Enum, pl.Datetime, pl.Duration, pl.Decimal):
        with contextlib.suppress(pl.exceptions.PolarsError):
            return series.cast(dtype)
    return series


def _as_arrow(column: Any, dtype: Any) -> Any:
    with contextlib.suppress(ValueError, NotImplementedError):
        return column.cast(dtype)
    return column


def in_own_types(table: Any, backend: str, named: bool) -> Any:
    """New rows under the labels and types of the frame that `backend` came from, if any.

    A column stays as it is where that type cannot hold it, as after batches of several types.
    """
    if not isinstance(backend, Backend):
        return table
    labels = {str(label): label for label in backend.types}
    if backend == "pandas":
        own = [labels.get(name, name) for name in table] if named else list(backend.types)
        if len(own) != table.shape[1]:
            return table
        table.columns = own
        for j, label in enumerate(own):
            if (dtype := backend.types.get(label)) is not None:
                table.isetitem(j, _as_pandas(table.iloc[:, j], dtype))
        return table
    if backend == "polars":
        return table.with_columns(
            _as_polars(series, backend.types[series.name])
            for series in table
            if series.name in labels
        )
    for j, name in enumerate(table.column_names):
        if name in labels:
            table = table.set_column(j, name, _as_arrow(table[name], backend.types[name]))
    return table
