"""One column as the user's library holds it, reduced to numbers or to coded labels."""

import datetime
import decimal
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Floats, Ints
from genlearn.core.levels import plain
from genlearn.core.messages import show
from genlearn.kernels.categories import mark_codes
from genlearn.kernels.compiling import read_only

# Times become numbers: days for a date, and otherwise seconds, counted from 1970 in UTC.
TIME_UNITS = {"date": "D", "datetime": "s", "duration": "s"}


class CellTypeError(ValueError, TypeError):
    """A cell that is no number, text, boolean or date."""


@dataclass(frozen=True, eq=False)
class Numbers:
    """`values` is a NumPy array, or a Polars series, which is converted a slice at a time.

    `dtype` is a NumPy name such as "float32" or "int64", or a key of `TIME_UNITS`. A
    "datetime" may carry the time zone that it was shown in.
    """

    values: Any
    dtype: str
    zone: str | None = None

    def __len__(self) -> int:
        return len(self.values)

    def floats(self, rows: slice = slice(None)) -> Floats:
        """Contiguous float64, with NaN for empty cells."""
        part = self.values[rows]
        part = part if isinstance(part, np.ndarray) else part.to_numpy()
        if part.dtype.kind in "mM":
            elapsed = part - np.datetime64(0, "D") if part.dtype.kind == "M" else part
            part = elapsed / np.timedelta64(1, TIME_UNITS[self.dtype])  # type: ignore[call-overload]
        return np.ascontiguousarray(part, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Labels:
    """Cell `i` is `levels[codes[i]]`. It is empty at code -1 or where that level is None.

    `dtype` is "text", "category", "bool", "object", or that of the numbers used as labels.
    Some levels may be unused.
    """

    codes: NDArray[np.integer]
    levels: list[Any]
    dtype: str

    def __len__(self) -> int:
        return len(self.codes)

    def used(self, rows: Ints | None = None) -> tuple[list[Any], bool]:
        """The levels that occur in `rows`, and whether an empty cell does."""
        seen = np.zeros(len(self.levels) + 1, dtype=bool)
        codes = self.codes if rows is None else self.codes[rows]
        mark_codes(read_only(np.ascontiguousarray(codes)), seen)
        found = [level for level, occurs in zip([*self.levels, None], seen, strict=True) if occurs]
        levels = [level for level in found if level is not None]
        return levels, len(levels) < len(found)


Raw = Numbers | Labels


def is_empty(value: Any) -> bool:
    # pandas' NA has no truth value, and is known here by name so that pandas stays optional.
    return value is None or type(value).__name__ == "NAType" or value != value or value == ""


def _from_levels(codes: NDArray[np.integer], levels: list[Any], name: str, dtype: str = "") -> Raw:
    """Decide from a column's distinct Python values what kind of column it is."""
    levels = [None if is_empty(level) else plain(level) for level in levels]
    found = [level for level in levels if level is not None]

    def all_are(*types: Any) -> bool:
        return all(isinstance(level, types) for level in found)

    if dtype or (found and all_are(str)):
        return Labels(codes, levels, dtype or "text")
    if found and all_are(bool):
        return Labels(codes, levels, "bool")
    if all_are(numbers.Real, decimal.Decimal):
        values = np.array([*levels, None], dtype=np.float64)[codes]
        return Numbers(values, "int64" if found and all_are(int) else "float64")
    if all_are(datetime.date) and not any(getattr(level, "tzinfo", None) for level in found):
        unit = "us" if any(isinstance(level, datetime.datetime) for level in found) else "D"
        return from_array(np.array([*levels, None], dtype=f"datetime64[{unit}]")[codes], name)
    return Labels(codes, levels, "object")


def _from_objects(values: list[Any], name: str, dtype: str = "") -> Raw:
    index: dict[Any, int] = {}
    try:
        codes = [index.setdefault(value, len(index)) for value in values]
    except TypeError:
        value = next(value for value in values if type(value).__hash__ is None)
        raise CellTypeError(
            f"{name} holds {show(value)}. Each cell of this argument must be a string, a number, "
            "a boolean, a date or empty."
        ) from None
    return _from_levels(np.array(codes, dtype=np.int64), list(index), name, dtype)


def from_array(values: NDArray[Any], name: str) -> Raw:
    """`name` says in errors which column this is."""
    if np.ma.isMaskedArray(values):
        return _from_objects(values.tolist(), name)
    kind = values.dtype.kind
    if kind in "iuf":
        return Numbers(values, values.dtype.name)
    if kind == "b":
        return Labels(values.astype(np.int64), [False, True], "bool")
    if kind in "mM":
        date = "date" if values.dtype == "datetime64[D]" else "datetime"
        return Numbers(values, date if kind == "M" else "duration")
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name}. Pass its parts as two columns.")
    return _from_objects((values.astype(str) if kind == "S" else values).tolist(), name)


def from_pandas(series: Any, name: str) -> Raw:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy(), name)
    if hasattr(series, "sparse"):
        return from_pandas(series.sparse.to_dense(), name)
    if dtype.kind in "mM" and hasattr(dtype, "pyarrow_dtype"):
        import polars as pl

        return from_polars(pl.from_pandas(series), name)
    if dtype.kind in "iuf":
        return Numbers(series.to_numpy(np.float64, na_value=np.nan), dtype.numpy_dtype.name)
    if dtype.kind == "M" and getattr(dtype, "tz", None) is not None:
        return Numbers(series.dt.tz_convert(None).to_numpy(), "datetime", str(dtype.tz))
    codes, levels = series.factorize()
    return _from_levels(
        codes, levels.tolist(), name, "category" if dtype.name == "category" else ""
    )


def _from_text(series: Any, name: str, dtype: str) -> Raw:
    import polars as pl

    if not isinstance(series.dtype, pl.Enum):
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    codes, levels = series.to_physical(), series.dtype.categories.to_list()
    if codes.has_nulls():
        codes = codes.cast(pl.Int64).fill_null(-1)
    return _from_levels(codes.to_numpy().astype(np.int64, copy=False), levels, name, dtype)


def from_polars(series: Any, name: str) -> Raw:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.Decimal | pl.Null | pl.Int128):
        return from_polars(series.cast(pl.Float64), name)
    if dtype.is_numeric():
        in_place = series.null_count() == 0 and series.n_chunks() == 1
        return Numbers(series.to_numpy() if in_place else series, str(dtype).lower())
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return Numbers(series, str(dtype.base_type()).lower(), getattr(dtype, "time_zone", None))
    if dtype == pl.Boolean:
        return Labels(series.cast(pl.Int64).fill_null(-1).to_numpy(), [False, True], "bool")
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return _from_text(series, name, "text" if dtype == pl.String else "category")
    return _from_objects(series.to_list(), name)


def as_labels(raw: Raw) -> Labels:
    """Read a column of numbers as labels, with each distinct number a level."""
    if isinstance(raw, Labels):
        return raw
    values = raw.values if isinstance(raw.values, np.ndarray) else raw.values.to_numpy()
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 4096 and high < 2**62:
            # Small whole numbers are their own codes, which saves sorting them.
            codes = values.astype(np.int64, copy=False)
            return Labels(codes - low if low else codes, list(range(low, high + 1)), raw.dtype)
    distinct, codes = np.unique(values, return_inverse=True)
    convert = int if "int" in raw.dtype else plain
    return Labels(codes, [None if np.isnan(x) else convert(x) for x in distinct], raw.dtype)
