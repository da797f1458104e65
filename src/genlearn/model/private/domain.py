"""Each column's type and its levels or bins: as stated, or learnt from noisy counts."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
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
# In standard deviations of the noise: a count that no empty bin reaches, and one that few do.
_SURE, _LIKELY = 5.0, 1.5
_TINY = 2.0**-60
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
    cells = np.array(as_range(ends, column, option_name("domain")))
    return cells * (86400 if column.dtype == "date" else 1)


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
    """Of a column without a type. A few words do not make text of numbers or dates."""
    counts = np.where(forms.counts > 2 * forms.sigma, forms.counts, 0)
    if counts[Form.UNORDERED_DATE] > max(_SURE * forms.sigma, counts[Form.TEXT]):
        raise ValueError(
            f"The dates of column {show(declared.name)} may have the day or the month first. Say "
            f"which, as in {file_setting('date_order', 'dmy')}, or give the column a date type."
        )
    totals = {
        "category": 10 * counts[Form.TEXT] * (counts[Form.TEXT] > 4 * forms.sigma),
        "number": counts[: Form.DAY].sum(),
        "date": counts[list(SECONDS)].sum(),
        "truth": counts[Form.TRUTH],
    }
    totals["category"] += counts[Form.TEXT]
    return declared.kind or max(totals, key=totals.__getitem__)


def _grid(coding: Coding) -> Floats:
    """Cuts that are the same for every table: powers of two, or for dates spans of years."""
    if coding.column.dtype in ("date", "datetime"):
        years = np.r_[1, 1000, 1700:1900:100, 1900:1980:20, 1980:2060:8, 2060, 2100, 2200, 9999]
        return np.rint((years - 1970) * _YEAR / coding.unit)
    powers = 2.0 ** np.arange(round(np.log2(2.0**63 / coding.unit)) if not coding.is_time else 34)
    return np.concatenate([1 - powers[::-1], powers])


def _held(cuts: Floats, noisy: Noisy) -> slice | None:
    """The bins from the first to the last that surely has rows, and the likely ones beside them."""
    z = noisy.counts[: len(cuts) - 1] / noisy.sigma
    together = np.convolve(z, np.ones(3))[1:-1] / np.sqrt(3)
    if not len(sure := np.flatnonzero((z > _SURE) | ((together > _SURE) & (z > 2 * _LIKELY)))):
        return None
    first, last = sure[0], sure[-1]
    while first > 0 and z[first - 1] > _LIKELY:
        first -= 1
    while last + 1 < len(z) and z[last + 1] > _LIKELY:
        last += 1
    return slice(first, last + 1)


def _divided(cuts: Floats, counts: Floats, sigma: float) -> Floats:
    """Full bins in equal parts, and each run of empty ones as one. The ends are parted finer."""
    size = max(counts.sum() / _BINS, 3 * sigma)
    parts = np.ceil(counts / size)
    parts[[0, -1]] = np.maximum(parts[[0, -1]], np.minimum(counts[[0, -1]] // (2 * sigma), 4))
    if cuts[-1] - cuts[0] <= _FEW_VALUES:
        return np.arange(cuts[0], cuts[-1] + 1)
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
            return _of_levels(declared, levels, stated=True, listed_empty=levels != stated)
        if declared.dtype == "text" and not (stated or declared.kind):
            return self._learnt_levels(j, str)
        forms = Noisy(np.zeros(len(Form)), 1.0)
        if declared.dtype not in ("bool", "date") and "int" not in declared.dtype:
            forms = self.curator.forms(j, self._purpose("types", j, _FORMS))
        if stated:
            return self._binned(j, _ranged(declared, stated), forms)
        if declared.is_quantity and declared.kind != "category":
            return self._binned(j, Column(declared.name, "number", declared.dtype, (), declared.zone), forms)
        kind = "truth" if declared.dtype == "bool" else _kind(forms, declared._replace(kind=None))
        if declared.kind == "category" or declared.dtype == "category":
            whole = "int" in declared.dtype or _finest(forms, [*DECIMALS, Form.UNROUNDED], Form.WHOLE) == Form.WHOLE
            numeric = declared.is_quantity or (kind == "number" and declared.dtype == "category")
            if kind != "truth":
                return self._learnt_levels(j, (int if whole else float) if numeric else str)
        kind = kind if declared.kind in (None, "category") else declared.kind
        if kind == "truth":
            return Coding(Column(declared.name, "category", "bool", (False, True)))
        if kind == "category":
            return self._learnt_levels(j, str)
        dtype = "float64" if kind == "number" else "datetime"
        return self._binned(j, Column(declared.name, "number", dtype), forms)

    def _learnt_levels(self, j: int, kind: type) -> Coding:
        texts = self.curator.levels(j, self._purpose("levels", j, _LEVELS))[:MOST_LEVELS]
        try:
            levels = [text if kind is str else kind(float(text)) for text in texts]
        except (ValueError, OverflowError):
            levels = list(texts)
        return _of_levels(self.curator.columns[j], levels)

    def _rounded(self, j: int, column: Column, forms: Noisy) -> Coding:
        """With the finest steps that the noisy counts show, which settle a type not declared."""
        is_open = not self.curator.columns[j].is_quantity
        if column.dtype in TIME_UNITS:
            form = _finest(forms, list(SECONDS), Form.DAY if column.dtype == "date" else Form.SECOND)
            dtype = "date" if is_open and form == Form.DAY else column.dtype
            return Coding(dataclasses.replace(column, dtype=dtype), None, SECONDS[form], 0)
        usual = Form.WHOLE if "int" in column.dtype else Form.UNROUNDED
        if (form := _finest(forms, [*DECIMALS, Form.UNROUNDED], usual)) == Form.UNROUNDED:
            return Coding(column, None, _TINY, UNROUNDED)
        dtype = "int64" if is_open and form == Form.WHOLE else column.dtype
        return Coding(dataclasses.replace(column, dtype=dtype), None, 10.0 ** -DECIMALS[form], DECIMALS[form])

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
            if (held := _held(cuts, noisy)) is None:
                return coding if parts != _MAGNITUDES else self._unlocated(coding)
            cuts, counts = cuts[held.start : held.stop + 1], np.maximum(noisy.counts[held], 0)
            crowded = counts[np.diff(cuts) > 1].max(initial=0) > max(0.4 * counts.sum(), 8 * noisy.sigma)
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
        return dataclasses.replace(coding, cuts=np.unique(np.rint(np.linspace(*coding.cuts[[0, -1]], 9))))
