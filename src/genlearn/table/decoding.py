"""From cells back to a table in the user's own types: new rows, or values for missing cells."""

import dataclasses
import datetime
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.forks import require_polars_threads
from genlearn.table.frames import Backend, Table, in_users_types
from genlearn.table.raw import (
    TIME_UNITS,
    Labels,
    Numbers,
    Raw,
    arrow_as_polars,
    has_huge,
    polars_zone,
    python_zone,
)
from genlearn.table.schema import Column, Schema


class Values(NamedTuple):
    """One column, in no library's form yet. With `levels`, `array` holds positions in them.

    `empty` is None where no cell is. `order` has the levels of an ordered category.
    """

    array: NDArray[Any]
    levels: tuple[Any, ...] | None = None
    empty: Bools | None = None
    dtype: str = ""
    zone: str | None = None
    order: tuple[Any, ...] = ()

    def plain(self) -> NDArray[Any]:
        """The values themselves; as objects, with None, if their type has no empty value."""
        array = self.array
        if self.levels is not None:
            levels = np.fromiter([*self.levels, None], dtype=object)
            simple = self.dtype.startswith(("int", "uint", "float", "bool"))
            array = (levels[:-1].astype(self.dtype) if simple else levels)[array]
        elif self.zone:
            zone = python_zone(self.zone)
            moments = (x.replace(tzinfo=datetime.UTC).astimezone(zone) for x in array.tolist())
            array = np.fromiter(moments, dtype=object)
        if self.empty is None:
            return array
        if fits_floats(array):
            return np.where(self.empty, np.nan, array)
        return np.where(self.empty, None, array.astype(object))  # type: ignore[call-overload,no-any-return]


def fits_floats(array: NDArray[Any]) -> bool:
    """Whether an array holds numbers that would all stay the same as floats."""
    if array.dtype.kind not in "iu" or not has_huge(array):
        return array.dtype.kind in "iuf"
    return all(float(x) == x for x in np.unique(array).tolist())


def _with_invented(column: Column, count: int) -> tuple[Any, ...]:
    """The named levels, and so many codes that are none of the column's."""
    is_number = column.dtype.startswith(("int", "uint", "float"))
    codes = (at if is_number else f"{column.name}_{at}" for at in itertools.count(1))
    taken = set(column.levels)
    invented = itertools.islice((code for code in codes if code not in taken), count)
    return *column.levels[: column.n_named], *invented


def values_of(column: Column, cells: Floats) -> Values:
    """One column's cells in its own type, to whose precision they are rounded."""
    dtype = column.dtype
    if column.kind != "category" and dtype.startswith("float"):
        return Values(cells.astype(dtype, copy=False))
    missing = np.isnan(cells)
    empty = missing if missing.any() else None
    cells = cells if empty is None else np.where(missing, 0.0, cells)
    if column.kind == "category":
        codes, levels = cells.astype(np.int64), column.levels
        invented = int(codes.max(initial=0)) + 1 - column.n_named if levels else 0
        levels = _with_invented(column, max(invented, 0)) if column.rare or invented > 0 else levels
        return Values(codes, levels or (None,), empty, dtype)
    if dtype not in TIME_UNITS:
        return Values(np.rint(cells).astype(dtype), None, empty, dtype)
    ticks = np.rint(cells if dtype == "date" else cells * 1e6).astype(np.int64)
    unit = {"date": "M8[D]", "datetime": "M8[us]", "duration": "m8[us]"}[dtype]
    return Values(ticks.view(unit), None, empty, dtype, column.zone)


def written_values(column: Column, cells: Floats) -> Values:
    """`values_of`, in the form in which the column's own values were written."""
    values = values_of(column, column.nearest(cells))
    for meaning in reversed(column.meanings):
        values = meaning.write(values, cells)
    return values


def to_polars(values: Values) -> Any:
    import polars as pl

    require_polars_threads()
    if values.levels is None:
        series = pl.Series(values.array, nan_to_null=True)
    else:
        series = pl.Series(values.levels, strict=False)
        series = series.cast(pl.String) if series.dtype == pl.Null else series
        if values.dtype.startswith(("int", "uint", "float")):
            series = series.cast(pl.Series(np.empty(0, values.dtype)).dtype)
        elif values.dtype == "category" and series.dtype == pl.String:
            series = series.cast(pl.Enum(values.order) if values.order else pl.Categorical)
        series = series.gather(values.array)
    if values.zone:
        series = series.dt.convert_time_zone(polars_zone(values.zone))
    return series if values.empty is None else series.scatter(np.flatnonzero(values.empty), None)


def to_pandas(values: Values) -> Any:
    import pandas as pd

    if values.dtype == "category" and values.levels != (None,):
        series = pd.Series(pd.Categorical.from_codes(values.array, values.levels))
        series = series.cat.set_categories(values.order, ordered=True) if values.order else series
        return series if values.empty is None else series.mask(values.empty)
    array = values._replace(zone=None).plain()
    if array.dtype == object and "int" in values.dtype:
        # pandas would make floats of whole numbers that stand beside None.
        return pd.Series(array, dtype=values.dtype.capitalize().replace("Ui", "UI"))
    # pandas has no type for a date but Python's own.
    series = pd.Series(array.astype(object) if values.dtype == "date" else array, copy=False)
    if not values.zone:
        return series
    return pd.to_datetime(series, utc=True).dt.tz_convert(python_zone(values.zone))


def to_numpy(columns: list[NDArray[Any]]) -> NDArray[Any]:
    """A matrix of the columns: of objects, unless all are numbers or all of one type."""
    if len({column.dtype for column in columns}) > 1 and not all(map(fits_floats, columns)):
        columns = [column.astype(object) for column in columns]
    return np.ascontiguousarray(np.array(columns).T)


def table_of(columns: Mapping[Any, Values], backend: str, index: Any = None) -> Any:
    """A table of the library `backend`. Only pandas has a use for `index`."""
    if backend == "numpy":
        return to_numpy([values.plain() for values in columns.values()])
    if backend == "pandas":
        import pandas as pd

        series = {name: to_pandas(values) for name, values in columns.items()}
        table = pd.DataFrame(series, copy=False)
        return table if index is None else table.set_axis(index)
    import polars as pl

    frame = pl.DataFrame({str(name): to_polars(values) for name, values in columns.items()})
    return frame.to_arrow() if backend == "pyarrow" else frame


def names_of(schema: Schema, backend: str) -> list[Any]:
    """The input columns' names. A pandas frame is matched by position if they are numbers."""
    numbered = backend == "pandas" and not schema.named
    return [j if numbered else column.name for j, column in enumerate(schema.inputs)]


def free_name(name: str, taken: Any) -> str:
    """A name for an added column, with underscores after it until no column has it."""
    return free_name(name + "_", taken) if name in taken else name


def numbers_by_column(schema: Schema, numbers: Floats, table: Table) -> dict[Any, Values]:
    """A figure for each encoded column, under the names of all inputs; 0 for an ignored one."""
    lines = np.zeros((len(schema.inputs), len(numbers)))
    lines[list(schema.positions)] = numbers.T
    names = names_of(schema, table.backend)
    if table.backend == "pandas" and not schema.named and table.native.columns.is_unique:
        names = table.native.columns.tolist()
    return dict(zip(names, map(Values, lines), strict=True))


def named_table(columns: Mapping[Any, Values], backend: str) -> Any:
    """`table_of`, except that Polars stands in for an array, which has no names for its columns."""
    return table_of(columns, "polars" if backend == "numpy" else backend)


def table_like(table: Table, columns: Mapping[Any, Values]) -> Any:
    """A table of the same kind as `table`, with a row for each of its rows."""
    return table_of(
        columns, table.backend, table.native.index if table.backend == "pandas" else None
    )


def decode(
    schema: Schema, cells: Floats, backend: Backend, others: Mapping[int, Values] | None = None
) -> Any:
    """The table that would be encoded as `cells`. Ignored columns are `others`, or else empty."""
    found = dict(others or {}) | {
        position: written_values(column, cells[:, j])
        for j, (position, column) in enumerate(zip(schema.positions, schema.columns, strict=True))
    }
    columns = {
        name: found[position] if position in found else Values(np.full(len(cells), np.nan))
        for position, name in enumerate(names_of(schema, backend.library))
    }
    return in_users_types(table_of(columns, backend.library), backend, schema.named)


_Fill = tuple[Ints, Values]


def _is_empty(raw: Raw) -> Bools:
    return np.isnan(raw.floats()) if isinstance(raw, Numbers) else raw.missing


def _typed(column: Column, raw: Raw, cells: Floats) -> Values:
    """The cells in the type of the table at hand, which need not be that of the training one."""
    if column.reads_text and (
        isinstance(raw, Labels) or (column.dtype in TIME_UNITS and raw.dtype not in TIME_UNITS)
    ):
        return written_values(column, cells)
    in_numbers = isinstance(raw, Numbers) and raw.dtype not in TIME_UNITS and len(cells) < len(raw)
    if column.kind == "category" or (column.dtype in (*TIME_UNITS, "bool") and not in_numbers):
        return values_of(column, cells)
    dtype = raw.dtype if isinstance(raw, Numbers) else column.dtype
    if "int" in dtype:
        limits = np.iinfo(dtype)
        fits = (cells == np.rint(cells)) & (cells >= limits.min) & (cells <= limits.max)
        # Whole numbers become floats to hold a mean, unless that would change one of them.
        if not fits.all() and not (isinstance(raw, Numbers) and has_huge(raw.floats())):
            dtype = "float64"
        else:
            cells = np.clip(cells, limits.min, np.ceil(np.nextafter(float(limits.max), 0)))
    return values_of(dataclasses.replace(column, dtype=dtype), cells)


def _in_numpy(array: Any, fills: dict[int, _Fill]) -> Any:
    plain = {place: values.plain() for place, (_, values) in fills.items()}
    kinds = {values.dtype.kind for values in plain.values()} | {array.dtype.kind}
    if not all(map(fits_floats, [array, *plain.values()])) and kinds & set("iu") and "f" in kinds:
        out = array.astype(object)
    elif len(kinds) == 1 or (array.dtype.kind == "f" and kinds <= set("biuf")):
        out = array.copy()
    else:
        out = array.astype(float if kinds <= set("iuf") else object)
    for place, (rows, _) in fills.items():
        out[rows, place] = plain[place].astype(object) if out.dtype == object else plain[place]
    return out


def _in_pandas(series: Any, rows: Ints, values: Values) -> Any:
    import pandas as pd

    new = to_pandas(values._replace(dtype="") if values.dtype == "category" else values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.add_categories(pd.Index(new.unique()).difference(series.cat.categories))
    elif series.dtype.kind in "iu" and new.dtype.kind == "f":
        series = series.astype("Float64")
    elif isinstance(series.dtype, pd.StringDtype):
        new = new.astype(str)
    elif series.dtype.kind in "mM" and new.notna().all():
        new = new.astype(series.dtype) if new.dtype.kind == series.dtype.kind else new
    series = series.copy()
    try:
        series.iloc[rows] = new.array
    except (TypeError, ValueError):
        # The column's type cannot hold them, as when nothing but NaN made it one of floats.
        series = series.astype(object)
        series.iloc[rows] = new.astype(object).array
        return series.infer_objects()
    return series


def _in_polars(series: Any, rows: Ints, values: Values) -> Any:
    import polars as pl

    # A series' methods take a name such as ^a$ for a pattern.
    new, dtype, series = to_polars(values), series.dtype, series.alias("")
    if dtype == pl.Enum and not new.cast(pl.String).is_in(dtype.categories.to_list()).all():
        dtype = pl.Categorical
    if dtype in (pl.Enum, pl.Categorical):
        new = new.cast(pl.String)
    elif len(rows) == len(series) and not (dtype.is_float() and new.dtype.is_numeric()):
        return new
    elif dtype.is_integer() and new.dtype.is_float() and values.levels is None:
        if has_huge(series):
            new = new.round().clip(0 if dtype.is_unsigned_integer() else None)
        else:
            dtype = new.dtype
    elif new.cast(dtype, strict=False).has_nulls():
        dtype = pl.String
    order = np.arange(len(series))
    order[rows] = len(series) + np.arange(len(rows))
    return pl.concat([series.cast(dtype), new.cast(dtype)]).gather(order)


def _in_arrow(table: Any, place: int, rows: Ints, values: Values) -> Any:
    field, old = table.schema.field(place), arrow_as_polars(table.column(place))
    new = _in_polars(old, rows, values)
    column = new.to_arrow().cast(field.type) if new.dtype == old.dtype else new.to_arrow()
    return table.set_column(place, field.with_type(column.type), column)


def fill(
    table: Table,
    places: Sequence[int],
    columns: Sequence[Column],
    cells: Floats,
    *,
    overwrite: bool = False,
) -> Any:
    """A copy of the table that has `cells[:, j]` in the missing cells of its column `places[j]`.

    Unless `overwrite`, a cell that is not empty stays, even a code or a level that is new.
    """
    fills: dict[int, _Fill] = {}
    for j in np.flatnonzero(~np.isnan(cells).all(axis=0)).tolist():
        raw, wanted = table.column(places[j]), ~np.isnan(cells[:, j])
        if not overwrite and (columns[j].kind == "category" or columns[j].recodes):
            wanted &= _is_empty(columns[j].read(raw))
        if len(rows := np.flatnonzero(wanted)):
            fills[places[j]] = rows, _typed(columns[j], raw, cells[rows, j])
    out = table.native
    if table.backend == "numpy":
        return _in_numpy(out, fills)
    if table.backend == "pyarrow":
        for place, fill_of in fills.items():
            out = _in_arrow(out, place, *fill_of)
    elif table.backend == "polars":
        require_polars_threads()
        out = out.with_columns(
            _in_polars(out.to_series(at), *fill_of).alias(table.name(at))
            for at, fill_of in fills.items()
        )
    else:
        out = out.copy()
        for place, fill_of in fills.items():
            out.isetitem(place, _in_pandas(out.iloc[:, place], *fill_of).array)
    return out
