"""One column as the user's library holds it, reduced to numbers, times or coded labels."""

import datetime
import decimal
import numbers
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.forks import require_polars_threads
from genlearn.core.kernels.compiling import read_only
from genlearn.core.levels import plain
from genlearn.core.messages import show
from genlearn.table.kernels import mark_codes

_OFFSET = re.compile(r"(?:UTC)?([+-])(\d\d):?(\d\d)")


def offset_of(zone: str | None) -> datetime.timedelta | None:
    """How far a fixed zone is ahead of UTC; None for one that has a name."""
    if not (match := _OFFSET.fullmatch(zone or "")):
        return None
    offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3]))
    return -offset if match[1] == "-" else offset


def _in_database(zone: str) -> str:
    """dateutil prints a zone as a call, with its name at the end of a path if it has one."""
    path = re.search(r"zoneinfo/([\w/+-]+)", zone)
    return path[1] if path else zone if re.fullmatch(r"[\w/+-]+", zone) else "UTC"


def zone_name(zone: Any) -> str:
    """Of a zone from zoneinfo, pytz or dateutil. One with no name or fixed offset becomes UTC."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if offset := zone.utcoffset(None):
        minutes = round(offset.total_seconds() / 60)
        return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    return _in_database(repr(zone))


def polars_zone(zone: str) -> str:
    """Polars has no zone for an offset of part of an hour, and shows those moments in UTC."""
    if (offset := offset_of(zone)) is None:
        return _in_database(zone)
    hours = offset / datetime.timedelta(hours=1)
    return f"Etc/GMT{-int(hours):+}" if hours and hours in range(-12, 15) else "UTC"


def python_zone(zone: str) -> datetime.tzinfo:
    import zoneinfo

    offset = offset_of(zone)
    return zoneinfo.ZoneInfo(_in_database(zone)) if offset is None else datetime.timezone(offset)


# Times become numbers: days for a date, and otherwise seconds, counted from 1970 in UTC.
TIME_UNITS = {"date": "D", "datetime": "s", "duration": "s"}
# From here on, float64 does not hold every whole number.
HUGE = 2**53


class CellTypeError(ValueError, TypeError):
    """A cell that is no number, text, boolean or date."""


@dataclass(frozen=True, eq=False)
class Numbers:
    """`values` is a NumPy array, or a Polars series, which is converted a slice at a time.

    `dtype` is a NumPy name such as "float32" or "int64", or a key of `TIME_UNITS`. A
    "datetime" may carry the time zone that it was shown in. `exact` gives the cells themselves
    where `values` only stand for them: for huge whole numbers, and some of Python's times.
    """

    values: Any
    dtype: str
    zone: str | None = None
    exact: "Callable[[], Labels] | None" = None

    def __len__(self) -> int:
        return len(self.values)

    def floats(self, rows: slice = slice(None)) -> Floats:
        """Contiguous float64, with NaN for missing cells."""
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
    Some levels may be unused. `order` has the levels of a type that declares their order.
    """

    codes: NDArray[np.integer]
    levels: list[Any]
    dtype: str
    order: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def empty_codes(self) -> Bools:
        """Whether each code stands for a missing cell. The last entry is for the code -1."""
        return np.array([level is None for level in self.levels] + [True])

    @property
    def missing(self) -> Bools:
        return self.empty_codes.take(self.codes)

    def numbered(self, rows: slice | Ints = slice(None)) -> Floats:
        """The codes of these rows, with NaN for a missing cell."""
        codes = self.codes[rows]
        return np.where(self.empty_codes[codes], np.nan, codes)

    def used(self, rows: Ints | None = None) -> tuple[list[Any], bool]:
        """The levels that occur in `rows`, and whether a missing cell does."""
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


def has_huge(values: Any) -> bool:
    """Whether a NumPy array, or a series of either library, has numbers that floats may change."""
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "iuf" and bool(((values >= HUGE) | (values <= -HUGE)).any())
    return any(not is_empty(end) and not -HUGE < end < HUGE for end in (values.min(), values.max()))


def _exact_numbers(codes: NDArray[np.integer], levels: list[Any]) -> Labels:
    """Numbers as labels, in the first type that holds them all."""
    whole = [int(x) if isinstance(x, decimal.Decimal) and x == int(x) else x for x in levels]
    levels = [float(x) if isinstance(x, decimal.Decimal) else x for x in whole]
    found = [level for level in levels if level is not None]
    for limits in (np.iinfo("int64"), np.iinfo("uint64")):
        if all(isinstance(x, int) and limits.min <= x <= limits.max for x in found):
            return Labels(codes, levels, limits.dtype.name)
    return Labels(codes, levels, "object")


def _from_numbers(codes: NDArray[np.integer], levels: list[Any], whole: bool) -> Numbers:
    distinct = np.array([*levels, None], dtype=np.float64)
    if not has_huge(distinct[np.isfinite(distinct)]) or np.isinf(distinct).any():
        return Numbers(distinct[codes], "int64" if whole else "float64")
    labels = _exact_numbers(codes, levels)
    dtype = labels.dtype if labels.dtype != "object" else "float64"
    return Numbers(distinct[codes], dtype, exact=lambda: labels)


def _from_zoned(codes: NDArray[np.integer], levels: list[Any]) -> Numbers:
    """Times that each carry a zone. If the zones differ, as over a summer, UTC serves for all."""
    zones = {zone_name(level.tzinfo) for level in levels if level is not None}
    moments = [x and x.replace(tzinfo=None) - x.utcoffset() for x in levels]
    values = np.array([*moments, None], dtype="datetime64[us]")[codes]
    zone = zones.pop() if len(zones) == 1 else "UTC"
    return Numbers(values, "datetime", zone, lambda: Labels(codes, levels, "object"))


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
        return _from_numbers(codes, levels, whole=bool(found) and all_are(int))
    if all_are(datetime.datetime) and all(level.tzinfo for level in found):
        return _from_zoned(codes, levels)
    if all_are(datetime.timedelta):
        lengths = np.array([*levels, None], dtype="timedelta64[us]")[codes]
        return Numbers(lengths, "duration", exact=lambda: Labels(codes, levels, "object"))
    if all_are(datetime.date) and not any(getattr(level, "tzinfo", None) for level in found):
        unit = "us" if any(isinstance(level, datetime.datetime) for level in found) else "D"
        return from_array(np.array([*levels, None], dtype=f"datetime64[{unit}]")[codes], name)
    return Labels(codes, levels, "object")


def _from_objects(values: list[Any], name: str) -> Raw:
    index: dict[Any, int] = {}
    try:
        codes = [index.setdefault(value, len(index)) for value in values]
    except TypeError:
        value = next(value for value in values if type(value).__hash__ is None)
        raise CellTypeError(
            f"{name} holds {show(value)}. Each cell of this argument must be a string, a number, "
            "a boolean, a date or empty."
        ) from None
    return _from_levels(np.array(codes, dtype=np.int64), list(index), name)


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


def _with_exact(values: Any, dtype: str, series: Any) -> Numbers:
    """`values` stand for the cells of `series`, if there is one that is wider than a float."""
    if series is None or not has_huge(series):
        return Numbers(values, dtype)

    def exact() -> Labels:
        index: dict[Any, int] = {}
        codes = [index.setdefault(None if is_empty(x) else x, len(index)) for x in series.to_list()]
        labels = _exact_numbers(np.array(codes, dtype=np.int64), list(index))
        return Labels(labels.codes, labels.levels, dtype) if "int" in dtype else labels

    return Numbers(values, dtype, exact=exact)


def _ordered(codes: NDArray[np.integer], levels: list[Any], name: str) -> Labels:
    labels = as_labels(_from_levels(codes, levels, name, "category"))
    return Labels(codes, labels.levels, "category", tuple(map(plain, levels)))


def from_pandas(series: Any, name: str) -> Raw:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy(), name)
    if hasattr(series, "sparse"):
        return from_pandas(series.sparse.to_dense(), name)
    if dtype.kind in "mM" and hasattr(dtype, "pyarrow_dtype"):
        import pyarrow as pa

        return from_arrow(pa.array(series), name)
    if dtype.kind in "iuf":
        values, numpy_name = series.to_numpy(np.float64, na_value=np.nan), dtype.numpy_dtype.name
        return _with_exact(values, numpy_name, series if dtype.kind != "f" else None)
    if dtype.kind == "M" and getattr(dtype, "tz", None) is not None:
        return Numbers(series.dt.tz_convert(None).to_numpy(), "datetime", zone_name(dtype.tz))
    if getattr(dtype, "ordered", False):
        return _ordered(series.cat.codes.to_numpy(np.int64), dtype.categories.tolist(), name)
    codes, levels = series.factorize()
    return _from_levels(
        codes, levels.tolist(), name, "category" if dtype.name == "category" else ""
    )


def _from_text(series: Any, name: str, dtype: str) -> Raw:
    import polars as pl

    if not (ordered := isinstance(series.dtype, pl.Enum)):
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    codes, levels = series.to_physical(), series.dtype.categories.to_list()
    if codes.has_nulls():
        codes = codes.cast(pl.Int64).fill_null(-1)
    codes = codes.to_numpy().astype(np.int64, copy=False)
    return _ordered(codes, levels, name) if ordered else _from_levels(codes, levels, name, dtype)


def from_polars(series: Any, name: str) -> Raw:
    import polars as pl

    # A series' methods take a name such as ^a$ for a pattern.
    dtype, series = series.dtype, series.alias("")
    wide = isinstance(dtype, pl.Decimal | pl.Null | pl.Int128 | pl.UInt128)
    if dtype.is_numeric() and not wide and series.null_count() == 0 and series.n_chunks() == 1:
        return Numbers(series.to_numpy(), str(dtype).lower())
    require_polars_threads()
    if wide:
        return _with_exact(series.cast(pl.Float64), "float64", series)
    if dtype.is_numeric():
        lossy = dtype.is_integer() and series.has_nulls()
        return _with_exact(series, str(dtype).lower(), series if lossy else None)
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return Numbers(series, str(dtype.base_type()).lower(), getattr(dtype, "time_zone", None))
    if dtype == pl.Boolean:
        return Labels(series.cast(pl.Int64).fill_null(-1).to_numpy(), [False, True], "bool")
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return _from_text(series, name, "text" if dtype == pl.String else "category")
    return _from_objects(series.to_list(), name)


def arrow_as_polars(column: Any) -> Any:
    """An Arrow column as a series. Polars refuses a zone such as +05:30, which becomes UTC."""
    import polars as pl
    import pyarrow as pa

    require_polars_threads()
    if offset_of(getattr(column.type, "tz", None)) is not None:
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    return pl.from_arrow(column, rechunk=False)


def from_arrow(column: Any, name: str) -> Raw:
    raw, zone = from_polars(arrow_as_polars(column), name), getattr(column.type, "tz", None)
    return Numbers(raw.values, raw.dtype, zone) if zone and isinstance(raw, Numbers) else raw


def as_labels(raw: Raw) -> Labels:
    """Read a column of numbers as labels, with each distinct number a level."""
    if isinstance(raw, Labels):
        return raw
    if raw.exact is not None:
        return raw.exact()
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
