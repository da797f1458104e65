"""Any table in memory behind one small interface, and the library to give new rows back in."""

import contextlib
import numbers
import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Ints
from genlearn.core.forks import require_polars_threads
from genlearn.core.levels import plain
from genlearn.core.messages import show, show_all
from genlearn.table.raw import (
    Raw,
    from_array,
    from_arrow,
    from_pandas,
    from_polars,
    has_huge,
    is_empty,
)
from genlearn.table.row_order import has_fixed_order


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
        return {labels.index(key) if key in labels else key: value for key, value in option.items()}

    def showing(self, levels: Mapping[str, Collection[Any]]) -> "Backend":
        """With only these levels, by column's name, in the types that list theirs."""
        types = dict(self.types or {})
        for label, dtype in types.items():
            if (shown := levels.get(str(label))) is None or not len(_categories(dtype)):
                continue
            kept = [level for level in _categories(dtype) if level in shown]
            is_pandas = self.library == "pandas"
            types[label] = type(dtype)(kept, dtype.ordered) if is_pandas else type(dtype)(kept)
        return Backend(self.library, self.types and types)


def _categories(dtype: Any) -> list[Any]:
    listed = is_loaded("pandas", "CategoricalDtype", dtype) or is_loaded("polars", "Enum", dtype)
    return dtype.categories.to_list() if listed else []


POLARS = Backend()


def is_loaded(library: str, name: str, value: object) -> bool:
    """Whether `value` is a `library.name`, without importing a library that is not in use."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "to_delayed")


def refuse_dask(data: object, subject: str, name: str) -> None:
    """`subject` needs all rows at once, and `name` is what its caller knows them by."""
    if is_dask(data):
        raise ValueError(
            f"{subject} needs its rows in one place, and would gather them from the cluster. If "
            f"they fit into memory, pass {name}.compute(), or else a sample of them."
        )


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def is_scan(data: Any) -> bool:
    """Whether `data` comes from `scan_table`."""
    return is_loaded("genlearn.io.reading", "Scan", data)


def is_label(value: object) -> bool:
    """Whether `value` names a column, and is not a value for each row."""
    return isinstance(value, str | numbers.Integral) and not isinstance(value, bool)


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


def in_users_types(table: Any, backend: Backend, named: bool) -> Any:
    """New rows under the labels and types of the frame that `backend` came from, if any.

    A column stays as it is where that type cannot hold it, as after batches of several types.
    """
    if backend.types is None:
        return table
    labels = {str(label): label for label in backend.types}
    if backend.library == "pandas":
        ordered = [labels.get(name, name) for name in table] if named else list(backend.types)
        if len(ordered) != table.shape[1]:
            return table
        table.columns = ordered
        for j, label in enumerate(ordered):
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


class Table:
    """Rows and columns of a user's array or frame.

    `names` is None where the columns have none. `matrix` is set for a numeric array, whose rows
    can be read without going through its columns. `backend` names the library that `native`
    belongs to: "numpy", "pandas", "polars" or "pyarrow". Rows are not `ordered` if they come from
    a lazy frame that may give them in another order next time.
    """

    ordered = True

    def __init__(
        self,
        native: Any,
        backend: str,
        names: tuple[str, ...] | None,
        read: Callable[[int, str], Raw],
        matrix: NDArray[Any] | None = None,
    ) -> None:
        self.native, self.backend, self.names, self.matrix = native, backend, names, matrix
        self.n_rows, self.width = native.shape
        self._read = read
        self._columns: dict[int, Raw] = {}

    def name(self, position: int) -> str:
        return f"x{position}" if self.names is None else self.names[position]

    def column(self, position: int) -> Raw:
        if position not in self._columns:
            self._columns[position] = self._read(position, f"Column {show(self.name(position))}")
        return self._columns[position]


def _as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ndarray) and not isinstance(values, np.matrix):
        return values
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError("The rows differ in length. Give each the same number of cells.") from None
    # NumPy turns a list that mixes text with numbers or NaN into text alone, and rounds huge whole
    # numbers that stand beside a float.
    rounded = array.dtype.kind == "f" and isinstance(values, list | tuple) and has_huge(array)
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" or rounded else array


def _from_matrix(array: NDArray[Any]) -> Table:
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table of rows and columns, got a {array.ndim}D array instead. Reshape "
            "your data with reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    numeric = array.dtype.kind in "iuf" and not isinstance(array, np.ma.MaskedArray)
    return Table(
        array,
        "numpy",
        None,
        lambda j, name: from_array(array[:, j], name),
        array if numeric else None,
    )


def _names(columns: Any) -> tuple[str, ...] | None:
    """As in scikit-learn, a frame with no text among its names is read by position."""
    if not any(isinstance(name, str) for name in columns):
        return None
    names = tuple(map(str, columns))
    if len(set(names)) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"More than one column is named {show_all(twice)}. Rename them.")
    return names


def _from_pandas(frame: Any) -> Table:
    columns = frame.columns.tolist()
    unique = frame.columns.is_unique

    def read(j: int, name: str) -> Raw:
        return from_pandas(frame[columns[j]] if unique else frame.iloc[:, j], name)

    return Table(frame, "pandas", _names(columns), read)


def _from_narwhals(frame: Any) -> Table:
    names, backend = _names(frame.columns), frame.implementation.value

    def read(j: int, name: str) -> Raw:
        column = frame.get_column(frame.columns[j])
        if backend == "pyarrow":
            return from_arrow(column.to_native(), name)
        return from_polars(column.to_polars(), name)

    return Table(frame.to_native(), backend, names, read)


def _from_mapping(columns: Mapping[Any, Any]) -> Table:
    """A Polars frame of these columns, in which a single value stands for itself in every row."""
    import polars as pl

    require_polars_threads()

    def cells(values: Any) -> Any:
        if isinstance(values, pl.Series) or getattr(values, "dtype", None) in (float, int, bool):
            return np.atleast_1d(values) if np.ndim(values) == 0 else values
        listed = list(values) if np.ndim(values) else [values]
        # Beside text, NaN would become the level "NaN".
        return [None if is_empty(value) else plain(value) for value in listed]

    series = [pl.Series(str(name), cells(values), strict=False) for name, values in columns.items()]
    lengths = {len(sery) for sery in series}
    if len(lengths - {1}) > 1:
        raise ValueError(
            f"The columns have {show_all(sorted(lengths))} values. Give each the same number."
        )
    n = max(lengths, default=0)
    return as_table(pl.DataFrame([s.new_from_index(0, n) if len(s) == 1 else s for s in series]))


def as_table(data: Any) -> Table:
    """Wrap an array, a frame, a list of rows or a mapping of columns."""
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return _from_mapping({name: data[name] for name in data.dtype.names})
        return _from_matrix(_as_array(data))
    if isinstance(data, Table):
        return data
    if is_loaded("pandas", "DataFrame", data):
        return _from_pandas(data)
    if is_loaded("polars", "DataFrame", data):
        read = lambda j, name: from_polars(data.to_series(j), name)  # noqa: E731
        return Table(data, "polars", _names(data.columns), read)
    if is_sparse(data):
        raise ValueError("This model does not take sparse input. Make it dense with X.toarray().")
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for record in data for name in record)
        return _from_mapping({name: [record.get(name) for record in data] for name in names})
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if is_loaded("pyarrow", "RecordBatch", data):
        data = sys.modules["pyarrow"].Table.from_batches([data])
    if not isinstance(data, list | tuple):
        import narwhals as nw

        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            require_polars_threads()
            table = as_table(frame.collect().to_native())
            table.ordered = has_fixed_order(data)
            return table
        if isinstance(frame, nw.DataFrame):
            return _from_narwhals(frame)
    return _from_matrix(_as_array(data))


def as_column(values: Any, name: str) -> tuple[Raw, str | None]:
    """A series, array or list, and its own name if it has one. `name` is for errors."""
    label = getattr(values, "name", None)
    label = label if isinstance(label, str) and label else None
    if is_loaded("pandas", "Series", values):
        return from_pandas(values, name), label
    if is_loaded("polars", "Series", values):
        return from_polars(values, name), label
    if is_loaded("pyarrow", "Array", values) or is_loaded("pyarrow", "ChunkedArray", values):
        return from_arrow(values, name), None
    if is_loaded("polars", "LazyFrame", values):
        raise ValueError(
            f"{name} is a lazy frame. Collect it together with the rows that it is for."
        )
    if hasattr(values, "columns") and values.shape[1] == 1:
        table = as_table(values)
        return table.column(0), (table.names and table.names[0]) or None
    array = _as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, but has the shape {array.shape}.")
    return from_array(array, name), label


def take_rows(table: Table, rows: Ints, columns: list[int] | None = None) -> Any:
    """Some rows, in the table's own library. Only a frame's `columns` can be chosen."""
    if table.backend in ("numpy", "sparse"):
        return table.native[rows]
    import narwhals as nw

    if table.backend == "polars":
        require_polars_threads()
    frame = nw.from_native(table.native, eager_only=True)
    return (frame if columns is None else frame[:, columns])[rows].to_native()
