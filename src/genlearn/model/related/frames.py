"""Related tables as Polars frames, and the rows that their keys refer to."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Ints
from genlearn.core.messages import show
from genlearn.io.tables import open_table
from genlearn.table.decoding import Values, table_of, values_of
from genlearn.table.frames import Backend, Table, as_table, in_users_types, is_scan
from genlearn.table.keys import ForeignKey, Names, UniqueKey
from genlearn.table.raw import Numbers, Raw
from genlearn.table.schema import Column

Frames = Mapping[str, pl.DataFrame]
# In place of a parent's row number: the key is empty, or no parent has it.
EMPTY, BROKEN = -1, -2


def _values(raw: Raw) -> Values:
    if isinstance(raw, Numbers) and raw.exact is None:
        if isinstance(raw.values, np.ndarray) and raw.values.dtype.kind in "iu":
            return Values(raw.values, dtype=raw.dtype)
        return values_of(Column("", "number", raw.dtype, zone=raw.zone), raw.floats())
    labels = raw.exact() if isinstance(raw, Numbers) and raw.exact else raw
    assert not isinstance(labels, Numbers)
    levels = [level for level in labels.levels if level is not None]
    codes = np.maximum(np.cumsum(~labels.empty_codes) - 1, 0)[labels.codes]
    empty = labels.missing
    missing = empty if empty.any() else None
    return Values(codes, tuple(levels) or (None,), missing, labels.dtype, order=labels.order)


def _converted(table: Table, library: str) -> Any:
    if table.backend == library:
        return table.native
    return table_of({table.name(j): _values(table.column(j)) for j in range(table.width)}, library)


def are_related(data: Any) -> bool:
    """Whether it maps names to tables, and not to the columns of one."""

    def is_table(value: Any) -> bool:
        named = isinstance(value, Mapping | str | os.PathLike)
        return named or is_scan(value) or len(getattr(value, "shape", ())) == 2

    return isinstance(data, Mapping) and bool(data) and all(map(is_table, data.values()))


def as_frames(tables: Any) -> dict[str, pl.DataFrame]:
    """Of a mapping from names to tables of any kind."""
    if not isinstance(tables, Mapping) or not tables:
        raise ValueError(
            'Related tables come as a mapping, such as {"customers": a, "orders": b}, not as '
            f"{'an empty one' if isinstance(tables, Mapping) else f'a {type(tables).__name__}'}."
        )
    frames = {}
    for name, data in tables.items():
        try:
            table = open_table(data)
        except ValueError as error:
            raise ValueError(f"Table {show(name)}: {error}") from None
        if not isinstance(name, str) or table.names is None:
            raise ValueError(f"Table {show(name)} and its columns need names. Give them some.")
        frames[name] = _converted(table, "polars")
    return frames


def in_library(frame: pl.DataFrame, backend: Backend) -> Any:
    return in_users_types(_converted(as_table(frame), backend.library), backend, True)


def comparable(series: pl.Series) -> pl.Series:
    """As text, in which 7.0 is 7: pandas makes floats of a key with an empty cell."""
    if series.dtype.is_float() or series.dtype == pl.Decimal:
        series = series.cast(pl.Float64).fill_nan(None)
        whole = series.cast(pl.Int64, strict=False)
        series = whole if whole.cast(pl.Float64).eq_missing(series).all() else series
    return series.cast(pl.String).replace("", None)


def key_texts(frame: pl.DataFrame, columns: Names) -> pl.Series:
    """One text a row, or none if any of the columns is empty."""
    parts = {str(at): comparable(frame[name]) for at, name in enumerate(columns)}
    return pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator="\x1f")).to_series()


def repeated_rows(frame: pl.DataFrame, columns: Names) -> int:
    """How many rows have the same key as an earlier one."""
    texts = key_texts(frame, columns).drop_nulls()
    return len(texts) - texts.n_unique()


def require_unique(frames: Frames, key: UniqueKey) -> None:
    if count := repeated_rows(frames[key.table], key.columns):
        texts = key_texts(frames[key.table], key.columns).drop_nulls()
        example = texts.filter(texts.is_duplicated())[0].replace("\x1f", ", ")
        raise ValueError(
            f"The key {str(key).partition(' ')[2]} is not unique: {show(example)} occurs again, "
            f"and {count:,} rows in all repeat an earlier one. Remove those, or state other keys."
        )


def parent_rows(frames: Frames, key: ForeignKey) -> Ints:
    """For each row of the key's table, the number of its parent's row, or EMPTY or BROKEN."""
    wanted = key_texts(frames[key.table], key.columns)
    offered = key_texts(frames[key.parent], key.parent_columns).to_frame("key")
    offered = offered.with_row_index("parent").drop_nulls().unique("key")
    pairs = wanted.to_frame("key").with_row_index("row").join(offered, on="key")
    rows = np.where(wanted.is_null().to_numpy(), EMPTY, BROKEN)
    rows[pairs["row"].to_numpy()] = pairs["parent"].to_numpy()
    return rows


def gathered_rows(series: pl.Series, rows: Ints) -> pl.Series:
    """With an empty cell where there is no row."""
    return series.gather(pl.Series(np.maximum(rows, 0)).scatter(np.flatnonzero(rows < 0), None))


def children_of(rows: Ints, n_parents: int) -> Ints:
    """The number of children of each parent."""
    return np.bincount(rows[rows >= 0], minlength=n_parents)
