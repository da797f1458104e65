"""The range, precision and missing cells of each training column, and its possible values."""

import dataclasses
import datetime
import math
import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.extents import MOST_DECIMALS
from genlearn.core.messages import show
from genlearn.core.options import setting
from genlearn.core.records import record
from genlearn.table.raw import TIME_UNITS, Labels, Numbers
from genlearn.table.schema import Column, Schema, find_column

UNROUNDED = MOST_DECIMALS + 1


@record(
    "survey",
    n_rows=">=0",
    low="d inf",
    high="d inf",
    empty="d >=0",
    decimals="d",
    dusty="d",
    mean="d nan inf",
    scatter="d nan inf",
)
@dataclass(frozen=True, eq=False)
class Survey:
    """By encoded cell: the least and greatest value, and how many of the rows were empty.

    `decimals` is the fewest decimal places that hold every value, or `UNROUNDED`. A column with
    no value has `low` inf and `high` -inf. A `dusty` one has its decimals only up to the errors of
    floating point. `mean` and `scatter` are unweighted, and NaN unless the cells are whole numbers.
    The last three are None where they were not surveyed.
    """

    n_rows: int
    low: Floats
    high: Floats
    empty: Floats
    decimals: Ints
    dusty: Bools | None = None
    mean: Floats | None = None
    scatter: Floats | None = None

    def _arrays(self) -> dict[str, Any]:
        arrays = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)[1:]}
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def whole(self) -> Bools:
        """Whether every value is exactly a whole number."""
        return np.asarray((self.decimals == 0) & (True if self.dusty is None else ~self.dusty))

    def reordered(self, order: Ints) -> Self:
        return dataclasses.replace(self, **{k: v[order] for k, v in self._arrays().items()})

    def _moments_with(self, other: Self) -> tuple[Floats | None, Floats | None]:
        if self.mean is None or self.scatter is None or other.mean is None or other.scatter is None:
            return None, None
        count, added = self.n_rows - self.empty, other.n_rows - other.empty
        share, gap = added / np.maximum(count + added, 1), other.mean - self.mean
        return self.mean + share * gap, self.scatter + other.scatter + count * share * gap**2

    def __add__(self, other: Self) -> Self:
        dusty = [survey.dusty for survey in (self, other) if survey.dusty is not None]
        return type(self)(
            self.n_rows + other.n_rows,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.empty + other.empty,
            np.maximum(self.decimals, other.decimals),
            np.any(dusty, axis=0) if dusty else None,
            *self._moments_with(other),
        )


# Whole numbers that span no more than this are a scale, such as a grade, and have no beyond.
_SCALE_SPAN = 20
# The first day of the year 1 and of the year 10000. Python and files hold only the days between.
_CALENDAR = -719_162, 2_932_897


class Limit(NamedTuple):
    """The multiples of `step / scale` from `low` to `high`, or all numbers there if `step` is 0.

    The unit is a quotient because 3 / 10 is the number that is written 0.3, and 3 * 0.1 is not.
    Values from `far[0]` up stand for the one value `far[1]`.
    """

    low: float = -np.inf
    high: float = np.inf
    step: float = 0.0
    scale: float = 1.0
    far: tuple[float, float] | None = None

    @property
    def unit(self) -> float:
        return self.step / self.scale

    @property
    def edges(self) -> tuple[float, float]:
        """The ends of the interval that rounds to these values."""
        return self.low - self.unit / 2, self.high + self.unit / 2

    def within(self, low: float, high: float) -> "Limit":
        """The values from `low` to `high`. If there are none, the ends are the wrong way round."""
        if self.step:
            low = np.ceil(np.round(low / self.unit, 6)) * self.step / self.scale
            high = np.floor(np.round(high / self.unit, 6)) * self.step / self.scale
        return self._replace(low=max(low, self.low), high=min(high, self.high))

    def apply(self, x: Floats) -> None:
        """Make `x` possible, in place."""
        low, high = self.edges
        if self.far and self.low <= self.far[1] <= self.high:
            x[x >= self.far[0]] = self.far[1]
        if not self.low < self.high:
            x[:] = self.low
        elif low > -np.inf or high < np.inf:
            # Clipping would pile values on the limit. Reflection spreads them inside it, moves
            # the mean less than drawing them again would, and leaves the other cells alone.
            outside = np.flatnonzero((x < low) | (x > high))
            edge, inward = (low, 1) if low > -np.inf else (high, -1)
            depth = abs(x[outside] - edge) % (2 * (high - low))
            x[outside] = edge + inward * np.minimum(depth, 2 * (high - low) - depth)
        if self.step:
            x *= self.scale / self.step
            np.rint(x, out=x)
            # Adding zero turns -0.0 into 0.0.
            x[:] = x * self.step / self.scale + 0.0
        np.clip(x, self.low, self.high, out=x)


def as_number(value: Any, column: Column, option: str, is_end: bool = False) -> float:
    """The cell for a value of a numeric column, which may come as text. A code only ends ranges."""
    wanted = {"date": "a date", "datetime": "a date or time"}.get(column.dtype, "a number")
    try:
        if column.reads_text and isinstance(value, str | datetime.time):
            raw = column.read(Labels(np.zeros(1, np.int64), [value], "text"))
            value = raw.floats()[0] if isinstance(raw, Numbers) else value
        if column.dtype in ("date", "datetime") and isinstance(value, str):
            value = np.datetime64(value, "us")
        elif getattr(value, "tzinfo", None):
            value = value.timestamp() / (86400 if column.dtype == "date" else 1)
        if column.dtype in TIME_UNITS and not isinstance(value, numbers.Real | str):
            moment = np.array([value], "m8[us]" if column.dtype == "duration" else "M8[us]")
            value = Numbers(moment, column.dtype).floats()[0]
        number = float(value)
    except (TypeError, ValueError):
        number = np.nan
    if np.isnan(number):
        raise ValueError(f"{option}: {show(column.name)} needs {wanted}, not {show(value)}.")
    cell = float(column.encoded(np.array([number]))[0])
    if np.isnan(cell) and not is_end:
        raise ValueError(
            f"{option}: {show(value)} is a code in column {show(column.name)}, and no value. To "
            f"ask about it, fit with {setting('kinds', {column.name: 'number'})}."
        )
    return number if np.isnan(cell) else cell


def as_range(ends: Any, column: Column, option: str) -> tuple[float, float]:
    """The cells for `(low, high)`, in which None leaves an end open."""
    if not isinstance(ends, tuple | list | np.ndarray) or len(ends) != 2:
        raise ValueError(
            f"{option}: a range for {show(column.name)} is (low, high), with None for an open "
            f"end, not {show(ends)}."
        )
    low = -np.inf if ends[0] is None else as_number(ends[0], column, option, is_end=True)
    high = np.inf if ends[1] is None else as_number(ends[1], column, option, is_end=True)
    if low > high:
        raise ValueError(
            f"{option}: the range {show(tuple(ends))} for {show(column.name)} is empty. Put its "
            "lower end first."
        )
    return low, high


def by_cell(schema: Schema, values: Any, option: str) -> dict[int, Any]:
    """An option that goes by the names or positions of columns, by encoded cell instead."""
    if values is not None and not isinstance(values, Mapping):
        raise ValueError(f"{option} must map columns to values, not be {show(values)}.")
    found, names = {}, [column.name for column in schema.inputs]
    for key, value in (values or {}).items():
        position = find_column(key, names)
        if position not in schema.positions:
            raise ValueError(f"{option}: the model ignores {show(key)}. Leave that column out.")
        found[schema.positions.index(position)] = value
    return found


def _precision(column: Column, low: float, high: float, decimals: int) -> Limit:
    """All that the column's type and decimal places can hold."""
    if "int" in column.dtype:
        extremes = np.iinfo(column.dtype)
        # The float nearest to the largest 64-bit integer lies beyond it.
        return Limit(float(extremes.min), float(np.ceil(np.nextafter(float(extremes.max), 0))), 1)
    if column.dtype in ("datetime", "duration") and decimals == 0:
        # pandas holds dates as midnights, and many clocks show no seconds.
        step = next(s for s in (86400, 3600, 60, 1) if low % s == high % s == 0)
        for meaning in column.meanings:
            step = meaning.precision(step)
        return Limit(step=step)
    return Limit() if decimals >= UNROUNDED else Limit(step=1, scale=10.0**decimals)


def _in_calendar(limit: Limit, column: Column, low: float, high: float) -> Limit:
    """Exports often write 9999-12-31 for "not yet", and a later date could not be read back."""
    day = 1 if column.dtype == "date" else 86400
    first, end = (day * days for days in _CALENDAR)
    limit = limit.within(min(first, low), end - 1 if high <= end else np.inf)
    # No real date is anywhere near such a placeholder, so a draw that comes near can only mean it.
    near = end - 1000 * 365 * day
    is_placeholder = low < near and end - 365 * day <= high <= end
    return limit._replace(far=(near, min(high, limit.high))) if is_placeholder else limit


def _filled_range(survey: Survey, j: int) -> tuple[float, float]:
    """The ends at which whole numbers stop short, as days of the month do, and do not tail off."""
    low, high, n = survey.low[j], survey.high[j], survey.n_rows - survey.empty[j]
    if survey.mean is None or survey.scatter is None or n < 2 * (high - low + 1):
        return -np.inf, np.inf
    mean, spread = survey.mean[j], np.sqrt(survey.scatter[j] / n)

    def stops_short(end: float) -> bool:
        # Evenly spread values end 1.73 deviations from their mean, which normal ones soon pass.
        z = abs(end - mean) / spread
        return bool(z <= 2 and (math.erfc(-z / math.sqrt(2)) / 2) ** n < 0.1)

    return float(low) if stops_short(low) else -np.inf, float(high) if stops_short(high) else np.inf


def _inferred(limit: Limit, low: float, high: float, open_ended: bool) -> Limit:
    """What the training range, `low` to `high`, says can never occur."""
    if not open_ended and limit.unit == 1 and high - low <= _SCALE_SPAN:
        return limit.within(low, high)
    # An explicit zero is taken at its word, even where the table had none.
    least = 0.0 if open_ended else limit.unit
    if low >= 0:
        return limit.within(min(low, least), 1 if high <= 1 and not open_ended else np.inf)
    return limit.within(-np.inf, max(high, -least)) if high <= 0 else limit


def limits_of(
    schema: Schema, survey: Survey, bounds: Any = None, open_ended: Collection[int] = ()
) -> dict[int, Limit]:
    """The limit of each cell that is no category. `bounds` replace those that are inferred.

    Of the training range, the cells `open_ended` keep only its sign.
    """
    stated, limits = by_cell(schema, bounds, "bounds"), {}
    for j, column in enumerate(schema.columns):
        low, high = float(survey.low[j]), float(survey.high[j])
        if column.kind == "category":
            if j in stated:
                raise ValueError(
                    f"bounds: {show(column.name)} holds categories. Choose among them with given."
                )
            continue
        if low > high:
            limits[j] = Limit(np.nan, np.nan)
            continue
        decimals = int(survey.decimals[j])
        if survey.dusty is not None and survey.dusty[j] and decimals < UNROUNDED:
            low, high = round(low, decimals), round(high, decimals)
        limit = _precision(column, low, high, decimals)
        if low == high:
            limit = limit._replace(low=low, high=high)
        elif column.kind == "presence" or column.dtype == "bool":
            limit = limit.within(0, 1)
        elif column.dtype in ("date", "datetime"):
            limit = _in_calendar(limit, column, low, high)
        elif j not in stated:
            limit = _inferred(limit, low, high, j in open_ended)
            if j not in open_ended and survey.scatter is not None and survey.scatter[j] > 0:
                limit = limit.within(*_filled_range(survey, j))
        if j in stated:
            limit = limit.within(*as_range(stated[j], column, "bounds"))
            if limit.low > limit.high:
                raise ValueError(
                    f"bounds: {show(column.name)} can hold no value in {show(stated[j])}. "
                    "Widen them."
                )
        limits[j] = limit
    return limits


def make_possible(cells: Floats, limits: Mapping[int, Limit]) -> None:
    """Apply each limit to its column in place, which is fastest for Fortran-ordered `cells`."""
    for j, limit in limits.items():
        limit.apply(cells[:, j])


def impossible_cells(
    schema: Schema, limits: Mapping[int, Limit], cells: Floats, fractions: bool
) -> Bools:
    """Values outside their `limits`, and with `fractions` those too in a column of whole numbers.

    So is what a meaning finds unusual. More decimal places than usual are no fault.
    """
    found = np.zeros(cells.shape, bool)
    for j, limit in limits.items():
        x, (low, high) = cells[:, j], limit.edges
        # A limit that was met in single precision may be just missed in double.
        found[:, j] = (x < low - 1e-6 * abs(low)) | (x > high + 1e-6 * abs(high))
        if schema.columns[j].meanings:
            found[:, j] |= schema.columns[j].unusual(x)
        if fractions and limit.unit == 1 and schema.columns[j].dtype not in TIME_UNITS:
            found[:, j] |= abs(x - np.rint(x)) > 1e-6
    return found
