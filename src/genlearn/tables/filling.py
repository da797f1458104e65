"""Writing values into a table's empty cells, while all else stays as the user had it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.tables.decoding import Values, fits_floats, to_pandas, to_polars, values_of
from genlearn.tables.frames import Table
from genlearn.tables.raw import TIME_UNITS, Numbers, Raw, arrow_as_polars, has_huge
from genlearn.tables.schema import Column

_Fill = tuple[Ints, Values]


def _is_empty(raw: Raw) -> Bools:
    if isinstance(raw, Numbers):
        return np.isnan(raw.floats())
    return np.array([level is None for level in raw.levels] + [True]).take(raw.codes)


def _typed(column: Column, raw: Raw, cells: Floats) -> Values:
    """The cells in the type of the table at hand, which need not be that of the training one."""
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


def fill(table: Table, places: Sequence[int], columns: Sequence[Column], cells: Floats) -> Any:
    """A copy of the table that has `cells[:, j]` in the empty cells of its column `places[j]`.

    A cell that is not empty stays, even if it is a level that the model never saw.
    """
    fills: dict[int, _Fill] = {}
    for j in np.flatnonzero(~np.isnan(cells).all(axis=0)).tolist():
        raw, wanted = table.column(places[j]), ~np.isnan(cells[:, j])
        rows = np.flatnonzero(wanted & _is_empty(raw) if columns[j].kind == "category" else wanted)
        if len(rows):
            fills[places[j]] = rows, _typed(columns[j], raw, cells[rows, j])
    out = table.native
    if table.backend == "numpy":
        return _in_numpy(out, fills)
    if table.backend == "pyarrow":
        for place, own in fills.items():
            out = _in_arrow(out, place, *own)
    elif table.backend == "polars":
        out = out.with_columns(
            _in_polars(out.to_series(at), *own).alias(table.name(at)) for at, own in fills.items()
        )
    else:
        out = out.copy()
        for place, own in fills.items():
            out.isetitem(place, _in_pandas(out.iloc[:, place], *own).array)
    return out
