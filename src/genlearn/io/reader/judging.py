"""Choosing a column's form from its cells, or saying why they leave it open."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from genlearn.core.messages import show, warn
from genlearn.core.options import file_setting, option_name
from genlearn.io.options import ERROR_VALUES, ReadOptions
from genlearn.io.reader.forms import (
    Boolean,
    Cleaning,
    Date,
    Duration,
    Form,
    Number,
    Text,
    differ_only_in_style,
    look,
)
from genlearn.io.reader.notations import (
    CURRENCY,
    DATE,
    DIGIT_DATE,
    FULL_CLOCK,
    MEASURE,
    NUMERAL,
    OTHER_MARK,
    USUAL_UNIT,
    Notation,
    date_parts,
    grouped,
    shows_decimal,
    shows_thousands,
    thousands_mark,
)
from genlearn.io.reader.origins import Chunk, nameless
from genlearn.table.raw import has_huge
from genlearn.table.screening import (
    are_lettered_codes,
    is_identifier,
    is_key,
    is_top_coded,
    mostly_numbers,
)

_MOST_LEVELS = 10_000
# Decimal and thousands marks, in the order in which they are tried.
_MARKS = [(".", None), (",", None), (".", ","), (",", "."), *itertools.product(".,", " '")]
_SIGNS = rf"(?:{CURRENCY}|[-+()%\s\u2212\uff0b\uff0d])*"
_ONE_NUMBER = rf"^{_SIGNS}[0-9\uff10-\uff19][0-9.,'\u2019\uff0c-\uff19\s]*{_SIGNS}$"
# Addresses such as 10.0.0.1 and phone numbers such as 555.123.4567 are numbers in no notation.
_MOST_UNITS = 8
_DOTTED = r"\.\d\d?\.|,\d\d?,\d\d?\b|\.\d+\.\d{4}|^0\d+\.\d+\."
_ADDRESS = r"^(?:[12]?\d\d?\.){3}[012]?\d\d?$"
_PHONE = r"^(?:\+\d{9,15}|\+?\d{1,3}(?:\s\d{3}){3}|\d{3}\s\d{3}\s\d{3})$"


def _alike(levels: list[str], key: Callable[[str], str]) -> dict[str, str]:
    """For each level that shares its key with an earlier one, the first of those."""
    first: dict[str, str] = {}
    return {x: usual for x in levels if (usual := first.setdefault(key(x), x)) != x}


class Spellings:
    """Counts one column's levels, for as long as they are few enough to be a category's."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.counts: Counter[str] = Counter()

    def add(self, cells: pl.Series) -> None:
        if len(self.counts) <= _MOST_LEVELS:
            self.counts.update(dict(cells.alias("level").drop_nulls().value_counts().iter_rows()))

    def merged(self, case: str, label: str) -> dict[str, str]:
        """The commonest spelling for each of the others; or an error, as `case` says."""
        levels = sorted(self.counts, key=lambda level: (-self.counts[level], level))
        if len(levels) > _MOST_LEVELS or is_identifier(self.name, levels, self.counts.total()):
            return {}
        merged = _alike(levels, lambda level: look(level).casefold())
        cased = [pair for pair in merged.items() if look(pair[0]) != look(pair[1])]
        looks: dict[str, set[str]] = {}
        for other, usual in cased:
            looks.setdefault(usual, {look(usual)}).add(look(other))
        doubtful = [pair for pair in cased if not differ_only_in_style(looks[pair[1]])]
        for other, usual in {"auto": doubtful, "error": cased}.get(case, []):
            raise ValueError(
                f"Column {show(self.name)} of {label} holds both {show(usual)} and {show(other)}, "
                f"which differ only in case. Make them one level with "
                f"{file_setting('case', 'merge')}, "
                f"or two with {file_setting('case', 'keep')}."
            )
        if cased and case == "auto":
            warn(
                f"In column {show(self.name)} of {label}, words that differ only in case are one "
                f"level: {show(cased[0][0])} is read as {show(cased[0][1])}. To tell them apart, "
                f"use {file_setting('case', 'keep')}."
            )
        return merged


class UndecidedError(ValueError):
    """Cells that can be read in two ways, between which later rows may still decide."""


@dataclass(frozen=True)
class Context:
    """What the file as a whole shows. `head` is its first chunk, which may be its `whole`."""

    options: ReadOptions
    separator: str | None
    head: Chunk
    whole: bool
    for_model: bool = False

    @cached_property
    def cleaning(self) -> Cleaning:
        return Cleaning(tuple(self.options.empty), escaped=self.separator is not None)

    @cached_property
    def _first_cells(self) -> pl.Series:
        columns = [name for name in nameless(self.head.cells.head(1000)) if name.dtype == pl.String]
        return pl.concat([pl.Series(dtype=pl.String), *columns]).str.strip_chars(" \t\xa0$€£¥%()")

    @cached_property
    def decimals(self) -> set[str]:
        """The marks that are beyond doubt decimal in some column."""
        return {mark for mark in ".," if shows_decimal(self._first_cells, mark)}

    def takes_for_thousands(self, mark: str) -> bool:
        """Whether 1.234, or 1,234, is over a thousand."""
        return self.decimals == {OTHER_MARK[mark]} and shows_thousands(self._first_cells, mark)

    def takes_for_decimal(self, mark: str) -> bool:
        """Whether 1.234, or 1,234, is a little more than 1 in this file."""
        by_default = mark == "." and self.separator != ";" and "," not in self.decimals
        return by_default or self.decimals == {mark}


def _all_match(texts: pl.Series, pattern: str) -> bool:
    # The first cells rule out most columns, and Python is quicker than Polars for so few.
    first = filter(None, texts.head(32).to_list())
    return all(re.search(pattern, text) for text in first) and texts.str.contains(pattern).all()


def _are_phone_numbers(texts: pl.Series) -> bool:
    """With a country's code, or in groups of three as thousands are, but all equally long."""
    if not _all_match(texts, _PHONE):
        return False
    lengths = texts.str.len_chars().drop_nulls()
    return texts.str.starts_with("+").all() or (len(lengths) > 1 and lengths.n_unique() == 1)


def _are_codes(texts: pl.Series, name: str) -> bool:
    """Digits that would lose something as numbers: postcodes, or long account numbers."""
    if _are_phone_numbers(texts) or _all_match(texts, _ADDRESS):
        return True
    if not _all_match(texts, r"^\d+$"):
        return False
    if not texts.str.contains(r"^\d{19}").all():
        return texts.str.contains(r"^0\d").any()
    counts = texts.cast(pl.Int64, strict=False).count() == texts.count()
    return is_key(name) or not counts or texts.str.starts_with("0").any()


class Judge:
    """Looks at one column in some chunks. `kind` is what the user or a model says it is.

    `zone` is that of the times that give no offset, where a model knows one.
    """

    def __init__(
        self,
        name: str,
        chunks: Sequence[Chunk],
        kind: str | None,
        zone: str | None,
        context: Context,
    ) -> None:
        self.name, self.chunks, self.kind, self.zone = name, chunks, kind, zone
        self.context, self.options = context, context.options
        self.written = pl.concat([chunk.column(name).cast(pl.String) for chunk in chunks])
        self.texts = context.cleaning.blanked(self.written)
        self.count = self.texts.count()

    def form(self) -> Form:
        if self.kind == "category":
            return Text(category=True)
        if not self.count:
            forms = {"number": Number(), "date": Date(), "duration": Duration()}
            return forms.get(str(self.kind), Form())
        if self._are_durations():
            return Duration()
        form = (self.kind != "date" and self._number()) or (self.kind != "number" and self._date())
        if form:
            return form
        if self._fits(Boolean()):
            return Boolean()
        if self.kind == "date":
            raise self._stray("dates, such as 2024-12-31", self.texts.is_not_null())
        if self.kind or (not is_key(self.name) and self.texts.str.contains(r"\d").any()):
            self._refuse_near_numbers()
        return Text()

    def _fits(self, form: Form) -> bool:
        # In a long column, the first cells rule out most forms cheaply.
        parts = [self.texts.head(32), self.texts] if len(self.texts) > 1000 else [self.texts]
        return all(form.cast(part).count() == part.count() for part in parts)

    def _are_durations(self) -> bool:
        """A model may know them as such, and a workbook shows its own as clocks."""
        if self.kind is None and self.context.separator is None:
            return self._fits(Duration()) and self.texts.str.contains(FULL_CLOCK).all()
        return self.kind == "duration" and self._fits(Duration())

    def _whole(self, form: Number) -> Number | None:
        """The form for whole numbers, in the first type that holds every digit."""
        whole = dataclasses.replace(form, whole=True)
        if not has_huge(form.cast(self.texts)):
            return whole if self._fits(whole) else None
        wide = (
            dataclasses.replace(whole, huge=dtype) for dtype in (pl.Int64, pl.UInt64, pl.Int128)
        )
        return next(filter(self._fits, wide), None)

    def _number(self) -> Form | None:
        for notation in self._notations():
            form = Number(False, notation, self._marker())
            if not self._fits(form):
                continue
            if self.kind is None and self._are_codes(notation):
                return Text()
            whole = self._whole(form)
            if self._is_evident(notation, bool(whole)):
                return dataclasses.replace(whole or form, note=self._note(notation))
        return None

    def _are_codes(self, notation: Notation) -> bool:
        # A workbook's own numbers never start with a zero, so 008.45 was entered as text.
        if self.context.separator is None and self.texts.str.contains(r"^0\d+\.").any():
            return True
        texts = Notation(full_width=True).bare(self.texts) if notation.full_width else self.texts
        return _are_codes(texts, self.name)

    @cached_property
    def _given(self) -> list[Notation]:
        options = self.options
        return [
            Notation(m, options.thousands, tuple(options.units)) for m in options.decimal or ".,"
        ]

    def _notations(self) -> Iterator[Notation]:
        """Those of the options, and then those that the cells suggest."""
        yield from self._given
        texts, options = self.texts, self.options
        top = texts.drop_nulls().head(32)
        top = self._given[0].bare(top) if options.units else top
        if not re.search(r"\d", "".join(top.to_list())) or not top.str.contains(_ONE_NUMBER).any():
            return
        unit = self._unit()
        found = Notation(
            units=(*options.units, *filter(None, [unit])),
            unit_required=unit == "%",
            accounts=texts.str.contains(r"\)|-\D*$").any() and self._are_amounts(unit),
            full_width=texts.str.contains(r"[\uff0b-\uff19]").any(),
        )
        for decimal, thousands in _MARKS:
            if options.decimal in (None, decimal) and options.thousands in (None, thousands):
                notation = dataclasses.replace(found, decimal=decimal, thousands=thousands)
                if notation not in self._given:
                    yield notation

    def _unit(self) -> str | None:
        """The commonest currency, or a percent sign that every number has."""
        units = self.texts.str.extract(f"({CURRENCY}|%)").drop_nulls()
        unit = str(units.mode().min()) if len(units) else None
        if unit == "%":
            # A model that never saw percentages may know 12% as 12 or as 0.12.
            everywhere = self.texts.str.contains(r"%|^0$|^\D*$").all()
            return unit if everywhere and not self.context.for_model else None
        named = pl.Series(self.options.units, dtype=pl.String).str.contains(CURRENCY).any()
        return None if named else unit

    def _are_amounts(self, unit: str | None) -> bool:
        """Grades such as 2-, and the numbers of a list such as (2), are not negative."""
        varied = self.texts.n_unique() > 10 and self.texts.str.contains(r"^\d+$").any()
        return bool(self.kind or unit or varied or self.texts.str.contains(r"[.,]\d").any())

    def _is_evident(self, notation: Notation, whole: bool) -> bool:
        """Whether the cells, which fit `notation`, can have no other meaning. Raises if one has."""
        options, context, mark = self.options, self.context, notation.thousands
        if mark in OTHER_MARK and not options.thousands:
            bare = notation.bare(self.texts)
            if shows_thousands(bare, mark) or context.takes_for_thousands(mark):
                return True
            counts = bare.str.count_matches(mark, literal=True)
            # In a workbook, 1.234 may be a stored number among text such as 1.234.567.
            stored = context.separator is None and mark == "." and (counts == 1).any()
            return (counts > 1).any() and not stored
        mark = notation.decimal
        if whole or options.decimal or context.takes_for_decimal(mark):
            return True
        bare = notation.bare(self.texts)
        doubtful = bare.str.contains(grouped(mark)).arg_true()
        if not len(doubtful) or shows_decimal(bare, mark):
            return True
        if context.takes_for_thousands(mark):
            return False
        raise UndecidedError(
            f"{self._cell(doubtful[0])}, where {show(mark)} may be the decimal mark or stand "
            f"between thousands. Say which: {file_setting('decimal', mark)} or "
            f"{file_setting('thousands', mark)}."
        )

    def _note(self, notation: Notation) -> str:
        found = []
        if notation not in self._given:
            values = notation.floats(self.texts)
            differs = values.ne_missing(
                max((n.floats(self.texts) for n in self._given), key=pl.Series.count)
            )
            places = differs.arg_true()
            negative = places.filter(values[places] < 0)
            for i in (negative if notation.accounts and len(negative) else places)[:1]:
                found.append(f"{show(self.texts[i])} as {values[i]:.15g}")
        if self.written.count() > self.count:
            errors = self.written.filter(self.written.is_in(list(ERROR_VALUES)))
            found += [f"{show(error)} as empty" for error in errors[:1]]
        return " and ".join(found)

    def _marker(self) -> str | None:
        if self.written.count() == self.count:
            return None
        markers = self.written.filter(self.texts.is_null() & (self.written != ""))
        return markers[0] if len(markers) else None

    def _date(self) -> Form | None:
        pattern = f"{DATE}|{DIGIT_DATE}" if self.kind else DATE
        if not self.texts.drop_nulls().head(100).str.contains(pattern).any():
            return None
        parts = date_parts(self.texts)
        zone = "UTC" if parts["zone"].count() else None
        offsets = bool(zone) and not self.zone
        if offsets and (bare := parts["a"].is_not_null() & parts["zone"].is_null()).any():
            zoned = parts["zone"].is_not_null().arg_true()[0]
            chunk, at = self._place(zoned)
            raise ValueError(
                f"{self._cell(bare.arg_true()[0])}, with no time zone, but "
                f"{show(self.texts[zoned])} in {chunk.where(at)}. Give every time its offset."
            )
        given = Date(self.options.date_order, parts["hour"].count() > 0, zone, offsets)
        if self._fits(given):
            return given
        orders = [given.order] if given.order else ["dmy", "mdy"]
        forms = [dataclasses.replace(given, order=order) for order in orders]
        values = [form.cast(self.texts) for form in forms]
        counts = [value.count() for value in values]
        if counts == [self.count] * 2:
            raise UndecidedError(
                f"{self._cell((values[0] != values[1]).arg_true()[0])}, and no date shows whether "
                f"the day or the month comes first. Say which: "
                f"{file_setting('date_order', 'dmy')} or "
                f"{file_setting('date_order', 'mdy')}."
            )
        best = counts.index(max(counts))
        if counts[best] == self.count:
            return forms[best]
        if counts[best] < self.count / 2 and not (
            self.kind or (given.order and parts["a"].count())
        ):
            return None
        wrong = values[best].is_null() & self.texts.is_not_null()
        dated = parts["a"][wrong.arg_true()[0]] is not None
        order = f"{option_name('date_order')} {orders[best]!r}"
        raise self._stray(f"dates ({order})" if dated else "dates", wrong)

    def _refuse_near_numbers(self) -> None:
        """Raise if the column is one of numbers but for its notation, its units or a few words."""
        texts = self.texts
        readings = [notation.floats(texts) for notation in self._notations()]
        # A notation that all cells fit was turned down for want of evidence.
        partial = [values for values in readings if values.count() < self.count]
        wrong = max(partial, key=pl.Series.count).is_null() & texts.is_not_null()
        values = max(readings[: len(self._given)], key=pl.Series.count)
        measures = texts.str.extract_groups(MEASURE).struct.unnest()
        numeral = texts.str.contains(NUMERAL) & ~texts.str.contains(_DOTTED)
        units = measures["after"].fill_null(measures["before"])
        amounts = measures["number"].filter(units.is_not_null())
        # "2 doors" and "4 doors" are levels, as are "1st" and "2nd", or seats from 1A to 30F.
        fewest = 3 if units.str.contains(USUAL_UNIT).all() else 11
        varied = amounts.n_unique() >= fewest or amounts.str.contains(r"[.,]\d").any()
        one_unit = len(amounts) and (units == units.drop_nulls().mode()[0]).mean() > 0.4
        measured = (varied and one_unit) or (numeral | values.is_not_null()).any()
        numeric = numeral | values.is_not_null() | (units.is_not_null() & bool(measured))
        numbers, words = texts.filter(numeric), texts.filter(~numeric)
        counts = len(numbers), numbers.n_unique(), len(words), words.n_unique()
        if self.kind is None and (not mostly_numbers(*counts) or _are_codes(numbers, self.name)):
            return
        if self.kind is None and are_lettered_codes(Counter(words.to_list()), self.count):
            return
        unread = values.is_null()
        distinct = (texts.filter(at).drop_nulls().unique().to_list() for at in (~unread, unread))
        # Sizes of packages come in so many units that no conversion would make them one quantity.
        are_sizes = units.drop_nulls().n_unique() > _MOST_UNITS and values.count() < self.count / 2
        if self.kind is None and (are_sizes or is_top_coded(*distinct)):
            return
        odd = texts.set(~wrong, None)
        if found := thousands_mark(odd):
            raise ValueError(
                f"{self._cell(found[1])}, which seems to have a thousands separator. Confirm that "
                f"with {file_setting('thousands', found[0])}, or {self._as_category()}"
            )
        i = wrong.arg_true()[0]
        if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", texts[i]):
            raise ValueError(
                f"{self._cell(i)}, which may be a negative number as in accounts. Write it as "
                f"-{texts[i].strip('(-)')}, or {self._as_category()}"
            )
        if numeral[i]:
            raise ValueError(
                f"{self._cell(i)}, but its other numbers, or the option decimal, have another "
                f"decimal mark. Write them all alike, or {self._as_category()}"
            )
        currencies = texts.str.extract(f"({CURRENCY})")
        if currencies[i] and (currencies.drop_nulls().n_unique() > 1 or self._unit() is None):
            raise ValueError(
                f"{self._cell(i)}, but its other amounts, or those of an earlier file, are in "
                f"another currency. Convert them all to one, or {self._as_category()}"
            )
        if units[i] and units[i][0] not in "<>≤≥~()":
            raise ValueError(
                f"{self._cell(i)}, a number with a unit. If the whole column is in that unit, drop "
                f"it with {file_setting('units', [units[i]])}. Else correct the cell, or "
                f"{self._as_category()}"
            )
        raise self._stray("numbers", wrong)

    def _place(self, i: int) -> tuple[Chunk, int]:
        for chunk in self.chunks:
            if i < len(chunk.rows):
                break
            i -= len(chunk.rows)
        return chunk, i

    def _cell(self, i: int) -> str:
        chunk, at = self._place(i)
        return f"Column {show(self.name)} holds {show(self.texts[i])} in {chunk.where(at)}"

    def _as_category(self) -> str:
        if self.kind is not None:
            return "leave the cell empty."
        return f"read the column as levels with {file_setting('kinds', {self.name: 'category'})}."

    def _stray(self, wanted: str, wrong: pl.Series) -> ValueError:
        i = wrong.arg_true()[0]
        chunk, at = self._place(i)
        skip = file_setting("skip_rows", [int(chunk.rows[at])])
        row = "a row of units" if i == 0 else "a remark or a total"
        return ValueError(
            f"{self._cell(i)}, but {'must hold' if self.kind else 'otherwise'} {wanted}. If that "
            f"marks an empty cell, list it in "
            f"{file_setting('empty', [self.texts[i][:60]])}; if the row "
            f"is {row}, leave it out with {skip}. Else correct the cell, or {self._as_category()}"
        )
