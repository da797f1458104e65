"""Which library a user's table belongs to, so that new rows can be given back in kind."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Backend:
    """A `library`: "numpy", "pandas", "pyarrow", or for all else and for files "polars".

    `types` has those of one frame's columns, under that frame's own labels. A schema knows a
    category or a time, but not an order of levels, a unit or a nullable type.
    """

    library: str = "polars"
    types: dict[Any, Any] | None = None

    def by_position(self, option: Any) -> Any:
        """An option that goes by column, with labels that are not names as positions."""
        labels = list(self.types or ())
        if not isinstance(option, Mapping) or any(isinstance(label, str) for label in labels):
            return option
        return {labels.index(key) if key in labels else key: own for key, own in option.items()}


POLARS = Backend()


def is_loaded(library: str, name: str, value: object) -> bool:
    """Whether `value` is a `library.name`, without importing a library that is not in use."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "to_delayed")


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def is_scan(data: Any) -> bool:
    """Whether `data` comes from `scan_table`."""
    return is_loaded("genlearn.files.scanning", "Scan", data)


def backend_of(data: Any) -> Backend:
    if isinstance(data, list | tuple):
        return Backend("polars" if data and isinstance(data[0], dict) else "numpy")
    if isinstance(data, np.ndarray) or (is_dask(data) and hasattr(data, "rechunk")):
        return Backend("polars" if data.dtype.names else "numpy")
    if is_loaded("pandas", "DataFrame", data) or (is_dask(data) and hasattr(data, "dtypes")):
        return Backend("pandas", data.dtypes.to_dict())
    if is_loaded("pyarrow", "Table", data) or is_loaded("pyarrow", "RecordBatch", data):
        return Backend("pyarrow", {field.name: field.type for field in data.schema})
    return Backend("polars", dict(data.schema) if hasattr(data, "to_series") else None)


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
        return pl.Series(series.name, dtype=dtype).clear(len(series))
    if dtype in (pl.Int128, pl.UInt128) and series.dtype.is_numeric():
        return series.cast(dtype, strict=False)
    if dtype in (pl.Enum, pl.Datetime, pl.Duration, pl.Decimal):
        with contextlib.suppress(pl.exceptions.PolarsError):
            return series.cast(dtype)
    return series


def _as_arrow(column: Any, dtype: Any) -> Any:
    with contextlib.suppress(ValueError, NotImplementedError):
        return column.cast(dtype)
    return column


def in_own_types(table: Any, backend: Backend, named: bool) -> Any:
    """New rows under the labels and types of the frame that `backend` came from, if any.

    A column stays as it is where that type cannot hold it, as after batches of several types.
    """
    if backend.types is None:
        return table
    labels = {str(label): label for label in backend.types}
    if backend.library == "pandas":
        own = [labels.get(name, name) for name in table] if named else list(backend.types)
        if len(own) != table.shape[1]:
            return table
        table.columns = own
        for j, label in enumerate(own):
            if (dtype := backend.types.get(label)) is not None:
                table.isetitem(j, _as_pandas(table.iloc[:, j], dtype))
        return table
    if backend.library == "polars":
        return table.with_columns(
            _as_polars(series, backend.types[series.name])
            for series in table
            if series.name in labels
        )
    for j, name in enumerate(table.column_names):
        if name in labels:
            table = table.set_column(j, name, _as_arrow(table[name], backend.types[name]))
    return table
