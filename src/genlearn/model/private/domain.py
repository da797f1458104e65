"""Each column's type and its levels or bins: as stated, or learnt from noisy counts."""

import contextlib
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.levels import Level, in_order, plain
from genlearn.core.messages import show
from genlearn.core.options import file_setting, option_name
from genlearn.model.private.cells import DECIMALS, SECONDS, Form
from genlearn.model.private.coding import Coding, Declared
from genlearn.model.private.mechanisms import Mechanisms, Noisy, Purpose
from genlearn.model.private.rows import Curator
from genlearn.table.raw import TIME_UNITS, is_empty
from genlearn.table.schema import Column, find_column
from genlearn.table.survey import UNROUNDED, as_range

# A list of levels, or the two ends of a range.
Stated = list[Any] | tuple[Any, Any]

MOST_LEVELS = 5000
# The share of the budget that learning the domain takes at most, and its steps' parts of that.
_SHARE, _FORMS, _LEVELS, _MAGNITUDES, _REFINING = 0.36, 0.5, 2.0, 1.0, 0.5
# Noise below this share of the rows is not worth paying for.
_FINE = 1e-4
# A quantity gets about so many bins of equal counts, or one for each of its values if no more.
_BINS, _FEW_VALUES, _MOST_REFINEMENTS = 24, 32, 5
# In standard deviations of the noise: counts that no empty bin reaches, few do, and many do.
_SURE, _LIKELY, FAINT = 5.0, 1.5, 0.9
_RUN = 4
_TINY = 2.0**-60
_DTYPES = {"number": "float64", "date": "datetime"}
_YEAR = 365.25 * 86400


def stated_domain(domain: Any, columns: Sequence[Declared]) -> dict[int, Stated]:
    """The option `domain`, by the columns' positions."""
    option, found = option_name("domain"), dict[int, Stated]()
    if not isinstance(domain, Mapping | None):
        raise ValueError(f"{option} must map columns to levels or ranges, not be {show(domain)}.")
    for key, values in (domain or {}).items():
        j = find_column(key, [column.name for column in columns])
        if isinstance(values, Mapping) and set(values) == {"low", "high"}:
            values = values["low"], values["high"]
        if isinstance(values, tuple) and len(values) == 2 and None not in values:
            found[j] = values
        elif isinstance(values, list | range | np.ndarray) and 0 < len(values) <= MOST_LEVELS:
            found[j] = [plain(level) for level in values]
        else:
            raise ValueError(
                f"{option}: {show(key)} needs a list of 1 to {MOST_LEVELS:,} levels, or a range as "
                f'(low, high) or {{"low": 0, "high": 99}}; not {show(values)}.'
            )
        _require_suitable(columns[j], found[j])
    return found


def _require_suitable(declared: Declared, stated: Stated) -> None:
    """Before any of the budget is spent."""
    what = f"{option_name('domain')}: {show(declared.name)}"
    if isinstance(stated, tuple):
        if not np.isfinite(_range(_ranged(declared, stated), stated)).all():
            raise ValueError(f"{what} needs a finite range, not {show(stated)}.")
    elif declared.dtype in TIME_UNITS:
        raise ValueError(f"{what} holds times, so it needs a range and not levels.")
    elif not all(isinstance(level, str | int | float | None) for level in stated):
        raise ValueError(f"{what} needs levels that are texts, numbers or truth values.")
    elif declared.is_quantity and any(isinstance(level, str) for level in stated):
        raise ValueError(f"{what} holds numbers, so its levels must be numbers too.")


def _ranged(declared: Declared, ends: tuple[Any, Any]) -> Column:
    """A column that has no type of quantities takes that of its stated range."""
    if declared.is_quantity:
        return Column(declared.name, "number", declared.dtype, zone=declared.zone)
    is_number = isinstance(plain(ends[0]), int | float)
    return Column(declared.name, "number", "float64" if is_number else "datetime")


def _range(column: Column, ends: tuple[Any, Any]) -> Floats:
    """In numbers or seconds."""
    cells = as_range(ends, column, option_name("domain"))
    return np.asarray(np.multiply(cells, 86400 if column.dtype == "date" else 1))


def may_need_levels(columns: Sequence[Declared], stated: Mapping[int, Stated]) -> list[int]:
    return [
        j
        for j, column in enumerate(columns)
        if j not in stated and (column.kind == "category" or not column.is_quantity)
    ]


def _of_levels(declared: Declared, levels: Sequence[Level], **options: bool) -> Coding:
    types = frozenset(map(type, levels))
    kinds = {str: "text", bool: "bool", int: "int64", float: "float64"}
    dtype = kinds[next(iter(types))] if len(types) == 1 else "object" if types else "text"
    if declared.dtype == "category" or (declared.is_quantity and dtype == "int64"):
        dtype = declared.dtype
    return Coding(Column(declared.name, "category", dtype, in_order(levels)), **options)  # type: ignore[arg-type]


def _finest(forms: Noisy, choices: Sequence[Form], otherwise: Form) -> Form:
    seen = [form for form in choices if forms.counts[form] > 3.5 * forms.sigma]
    return max(seen, default=otherwise)


def _kind(forms: Noisy, declared: Declared) -> str:
    """By the column's type, or else its cells. A few words do not make text of numbers."""
    if declared.is_quantity:
        return "date" if declared.dtype in TIME_UNITS else "number"
    if declared.dtype in ("text", "bool"):
        return "truth" if declared.dtype == "bool" else "category"
    counts = np.where(forms.counts > 4 * forms.sigma, forms.counts, 0)
    is_unordered = counts[Form.UNORDERED_DATE] > max(_SURE * forms.sigma, counts[Form.TEXT])
    if is_unordered and "category" not in (declared.kind, declared.dtype):
        raise ValueError(
            f"The dates of column {show(declared.name)} may have the day or the month first. Say "
            f"which, as in {file_setting('date_order', 'dmy')}, or give the column a date type."
        )
    totals = {
        "category": 10 * counts[Form.TEXT],
        "number": counts[: Form.DAY].sum(),
        "date": counts[list(SECONDS)].sum(),
        "truth": counts[Form.TRUTH],
    }
    return max(totals, key=totals.__getitem__)


def _grid(coding: Coding) -> Floats:
    """Cuts that are the same for every table: powers of two, or for dates spans of years."""
    if coding.column.dtype in ("date", "datetime"):
        years = np.r_[1, 1000, 1700:1900:100, 1900:1980:20, 1980:2060:8, 2060, 2100, 2200, 9999]
        return np.asarray(np.rint((years - 1970) * _YEAR / coding.unit))
    reach = 2.0 ** (33 if coding.is_time else 63 if "int" in coding.column.dtype else 127)
    powers = 2.0 ** np.arange(int(np.log2(reach / coding.unit)) + 1)
    return np.concatenate([1 - powers[::-1], powers])


def _reach(z: Floats, least: float) -> int:
    """How many bins of a tail hold rows: the likeliest change from over `least` to under it."""
    return int(np.append(0, np.cumsum(z - least)).argmax())


def held_bins(cuts: Floats, noisy: Noisy, least: float) -> slice | None:
    """The bins from the first to the last that surely has rows, and the tails beside them.

    A tail's bins have `least` standard deviations of the noise, on average. It never crosses zero.
    """
    if not len(z := noisy.counts[: len(cuts) - 1] / noisy.sigma):
        return None
    # Values that are spread thin stand out only over a run of bins.
    runs = np.convolve(np.where(z > _SURE, 0, z), np.ones(_RUN)) > _SURE * np.sqrt(_RUN)
    in_run = np.convolve(runs, np.ones(_RUN), "valid") > 0
    if not len(sure := np.flatnonzero((z > _SURE) | (in_run & (z > _LIKELY)))):
        return None
    first, last = sure[0], sure[-1]
    before = z[:first][(cuts[:first] >= 0) | (cuts[first] < 0)]
    after = z[last + 1 :][(cuts[last + 1 : -1] <= 0) | (cuts[last + 1] > 1)]
    return slice(first - _reach(before[::-1], least), last + 1 + _reach(after, least))


def _divided(cuts: Floats, counts: Floats, sigma: float) -> Floats:
    """Full bins in equal parts, and each run of empty ones as one. The ends are parted finer."""
    if cuts[-1] - cuts[0] <= min(_FEW_VALUES, max(counts.sum() / sigma / 2, 8)):
        return np.arange(cuts[0], cuts[-1] + 1)
    size = max(counts.sum() / _BINS, 4 * sigma)
    parts = np.ceil(counts / size)
    parts[[0, -1]] = np.maximum(parts[[0, -1]], np.minimum(counts[[0, -1]] // (2 * sigma), 4))
    pieces = [
        np.linspace(low, high, int(max(count, 1)) + 1)
        for (low, high), count in zip(itertools.pairwise(cuts), parts, strict=True)
    ]
    found = np.unique(np.rint(np.concatenate(pieces)))
    is_void = counts < _LIKELY * sigma
    return np.setdiff1d(found, cuts[1:-1][is_void[:-1] & is_void[1:]])


class DomainLearner:
    """Shares a part of the budget among the columns `wanted`, by what is not known of each."""

    def __init__(
        self,
        curator: Curator,
        mechanisms: Mechanisms,
        stated: Mapping[int, Stated],
        wanted: Sequence[int],
        n_rows: float,
    ) -> None:
        self.curator, self.mechanisms, self.stated = curator, mechanisms, stated
        parts = sum(self._parts(j) for j in wanted)
        self._part = min(
            _SHARE * mechanisms.left / max(parts, len(wanted), 1), mechanisms.price(_FINE * n_rows)
        )

    def _parts(self, j: int) -> float:
        dtype = self.curator.columns[j].dtype
        if isinstance(self.stated.get(j), list) or dtype == "bool":
            return 0
        return _LEVELS if dtype == "text" else _FORMS + _MAGNITUDES + 2 * _REFINING

    def _purpose(self, step: str, j: int, parts: float) -> Purpose:
        return Purpose(step, (self.curator.columns[j].name,), parts * self._part)

    def coding(self, j: int) -> Coding:
        declared, stated = self.curator.columns[j], self.stated.get(j)
        if isinstance(stated, list):
            levels = [level for level in stated if not is_empty(level)]
            return _of_levels(declared, levels, stated=True, listed_empty=len(levels) < len(stated))
        forms = Noisy(np.zeros(len(Form)), 1.0)
        is_plain = declared.dtype in ("bool", "date") or "int" in declared.dtype
        if not is_plain and (declared.dtype != "text" or stated or declared.kind):
            forms = self.curator.forms(j, self._purpose("types", j, _FORMS))
        if stated is not None:
            return self._binned(j, _ranged(declared, stated), forms)
        seen = _kind(forms, declared)
        if "truth" in (kind := declared.kind or seen, seen):
            return Coding(Column(declared.name, "category", "bool", (False, True)))
        if kind == "category" or declared.dtype == "category":
            whole = _finest(forms, [*DECIMALS, Form.UNROUNDED], Form.WHOLE) == Form.WHOLE
            numeric = seen == "number" and declared.dtype
            return self._learnt_levels(j, (int if whole else float) if numeric else str)
        dtype = declared.dtype if declared.is_quantity else _DTYPES[kind]
        return self._binned(j, Column(declared.name, "number", dtype, (), declared.zone), forms)

    def _learnt_levels(self, j: int, kind: type) -> Coding:
        texts = self.curator.levels(j, self._purpose("levels", j, _LEVELS))[:MOST_LEVELS]
        levels: Sequence[Level] = texts
        with contextlib.suppress(ValueError, ArithmeticError):
            levels = texts if kind is str else [kind(Decimal(text)) for text in texts]
        return _of_levels(self.curator.columns[j], levels)

    def _rounded(self, j: int, column: Column, forms: Noisy) -> Coding:
        """With the finest steps that the noisy counts show, which settle a type not declared."""
        is_open = not self.curator.columns[j].is_quantity
        if column.dtype in TIME_UNITS:
            form = _finest(
                forms, list(SECONDS), Form.DAY if column.dtype == "date" else Form.SECOND
            )
            dtype = "date" if is_open and form == Form.DAY else column.dtype
            return Coding(dataclasses.replace(column, dtype=dtype), None, SECONDS[form], 0)
        usual = Form.WHOLE if "int" in column.dtype else Form.UNROUNDED
        if (form := _finest(forms, [*DECIMALS, Form.UNROUNDED], usual)) == Form.UNROUNDED:
            return Coding(column, None, _TINY, UNROUNDED)
        dtype = "int64" if is_open and form == Form.WHOLE else column.dtype
        return Coding(
            dataclasses.replace(column, dtype=dtype), None, 10.0 ** -DECIMALS[form], DECIMALS[form]
        )

    def _binned(self, j: int, column: Column, forms: Noisy) -> Coding:
        """Bins that close in on the values, from the fixed grid. With no bins if none stand out."""
        coding, stated = self._rounded(j, column, forms), self.stated.get(j)
        cuts = _grid(coding)
        if isinstance(stated, tuple):
            ends = np.round(_range(column, stated) / coding.unit, 6)
            low, high = np.ceil(ends[0]), max(np.floor(ends[1]), np.ceil(ends[0]))
            high = max(high + 1, np.nextafter(high, np.inf))
            if high - low <= _FEW_VALUES:
                return dataclasses.replace(coding, cuts=np.arange(low, high + 1), stated=True)
            cuts = np.unique(np.clip(np.append(cuts, [low, high]), low, high))
        coding = dataclasses.replace(coding, cuts=cuts, stated=stated is not None)
        for parts in (_MAGNITUDES, *[_REFINING] * _MOST_REFINEMENTS):
            noisy = self.curator.histogram(j, coding, self._purpose("limits", j, parts))
            is_first = parts == _MAGNITUDES
            if (held := held_bins(cuts, noisy, _LIKELY if is_first else FAINT)) is None:
                return self._unlocated(coding) if is_first else coding
            cuts, counts = cuts[held.start : held.stop + 1], np.maximum(noisy.counts[held], 0)
            crowded = counts[np.diff(cuts) > 1].max(initial=0) > max(
                0.4 * counts.sum(), 8 * noisy.sigma
            )
            cuts = _divided(cuts, counts, noisy.sigma)
            coding = dataclasses.replace(coding, cuts=cuts)
            if not crowded or (np.diff(cuts) == 1).all():
                break
        return coding

    @staticmethod
    def _unlocated(coding: Coding) -> Coding:
        """Equal bins over a stated range, and else none."""
        assert coding.cuts is not None
        if not coding.stated:
            return dataclasses.replace(coding, cuts=np.zeros(1))
        return dataclasses.replace(
            coding, cuts=np.unique(np.rint(np.linspace(coding.cuts[0], coding.cuts[-1], 9)))
        )
