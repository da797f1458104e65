"""What a column of text is read as. A form casts cells, and leaves null those that do not fit."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import polars as pl

from genlearn.io.reader.notations import WITH_OFFSET, Notation, read_dates, read_durations
from genlearn.io.reader.origins import ESCAPED, Hint
from genlearn.table.raw import HUGE, has_huge

# Full-width letters become plain ones, and what has no width at all is dropped.
_PLAIN = {0xFF01 + k: 0x21 + k for k in range(94)} | dict.fromkeys([0xAD, 0x200B, 0x2060, 0xFEFF])


def look(level: str) -> str:
    """What a reader sees, to whom a no-break space is a space, and a last full stop nothing."""
    return " ".join(level.translate(_PLAIN).split()).removesuffix(".")


@dataclass(frozen=True)
class Cleaning:
    """`markers` stand for empty cells. Only CSV is `escaped` against being run as formulas."""

    markers: tuple[str, ...]
    escaped: bool

    def blanked(self, texts: pl.Series) -> pl.Series:
        """Without the spaces around cells, and null for empty ones."""
        texts = texts.str.strip_chars()
        missing = texts.is_in(["", *self.markers])
        return texts.set(missing, None) if missing.any() else texts

    def worded(self, texts: pl.Series) -> pl.Series:
        """Also with one spelling for accents and line ends, and unescaped."""
        texts = self.blanked(texts).str.normalize("NFC").str.replace_all("\r\n", "\n", literal=True)
        return texts.str.replace(ESCAPED, "$1") if self.escaped else texts


@dataclass(frozen=True)
class Form:
    """The form of a column that has had no value so far. Subclasses say what else fits."""

    @property
    def hint(self) -> Hint:
        return Hint()

    def cast(self, texts: pl.Series) -> pl.Series:
        """From cells that are `Cleaning.blanked`."""
        return texts.clear(len(texts)).cast(pl.Float64)

    def read(self, cells: pl.Series, cleaning: Cleaning) -> pl.Series | None:
        """The typed column, or None if some cell does not fit."""
        texts = cleaning.blanked(cells.cast(pl.String))
        values = self.cast(texts)
        return values if values.null_count() == texts.null_count() else None


@dataclass(frozen=True)
class Stored(Form):
    """A column that its file has typed."""

    dtype: pl.DataType

    def read(self, cells: pl.Series, cleaning: Cleaning) -> pl.Series:
        cells = cells if cells.dtype == self.dtype else cells.cast(self.dtype)
        return _unmarked(cells, cleaning) if self.dtype.is_numeric() else cells


def _unmarked(values: pl.Series, cleaning: Cleaning) -> pl.Series:
    """A marker such as -999 also stands for -999.0."""
    for marker in cleaning.markers:
        if marker.lstrip("+-").replace(".", "", 1).isdecimal():
            number = float(marker)
            found = values == number
            if abs(number) >= HUGE and values.dtype.is_integer():
                found = values.cast(pl.String) == marker.partition(".")[0]
            values = values.set(found, None)
    return values


@dataclass(frozen=True)
class Number(Form):
    """`marker` is the one that stands for this column's empty cells, if any does.

    `huge` is the type of whole numbers that floats would change. Others can be given `as_floats`.
    A `note` tells the user of anything that the cells were taken for without being asked.
    """

    whole: bool = False
    notation: Notation = Notation()
    marker: str | None = None
    huge: type[pl.DataType] | None = None
    as_floats: bool = False
    note: str = field(default="", compare=False)

    @property
    def dtype(self) -> type[pl.DataType]:
        return (self.huge or pl.Int64) if self.whole else pl.Float64

    @property
    def hint(self) -> Hint:
        direct = self.whole or self.notation.decimal == "."
        return Hint(self.dtype, self.marker) if direct and not self.notation.units else Hint()

    def cast(self, texts: pl.Series) -> pl.Series:
        if self.notation == Notation():
            values = texts.cast(self.dtype, strict=False)
            if values.count() == texts.count():
                return values
        return self.notation.plain(texts).cast(self.dtype, strict=False)

    def read(self, cells: pl.Series, cleaning: Cleaning) -> pl.Series | None:
        values: pl.Series | None = cells
        if cells.dtype == pl.String and self.hint.dtype != pl.String:
            values = cells.cast(self.dtype, strict=False)
        if values is None or values.dtype != self.dtype or values.count() < cells.count():
            values = super().read(cells, cleaning)
        if values is None:
            return None
        if not self.whole and values.is_nan().any():
            values = values.fill_nan(None)
        values = _unmarked(values, cleaning)
        if self.as_floats:
            return None if has_huge(values) else values.cast(pl.Float64)
        return values


@dataclass(frozen=True)
class Duration(Form):
    def cast(self, texts: pl.Series) -> pl.Series:
        return read_durations(texts)


@dataclass(frozen=True)
class Boolean(Form):
    def cast(self, texts: pl.Series) -> pl.Series:
        truths = {"true": True, "false": False}
        return texts.str.to_lowercase().replace_strict(
            truths, default=None, return_dtype=pl.Boolean
        )


@dataclass(frozen=True)
class Date(Form):
    """`order` is None while every cell has shown its own. With `offsets`, each must have one."""

    order: str | None = None
    timed: bool = False
    zone: str | None = None
    offsets: bool = False

    def cast(self, texts: pl.Series) -> pl.Series:
        values = read_dates(texts, self.order or "dmy", self.timed, self.zone)
        if self.offsets:
            values = values.set(~texts.str.contains(WITH_OFFSET).fill_null(True), None)
        if self.order is None and texts.str.contains(r"^\d\d?\D").any():
            other = read_dates(texts, "mdy", self.timed, self.zone)
            return values.set(values.ne_missing(other), None)
        return values


@functools.lru_cache(maxsize=256)
def _are_clean(levels: frozenset[str], cleaning: Cleaning) -> bool:
    """Remembered, because chunk after chunk has the same levels."""
    written = pl.Series(list(levels), dtype=pl.String)
    return written.equals(cleaning.worded(written))


@dataclass(frozen=True)
class Text(Form):
    """`spellings` replaces some levels by others. A `category` is one by the user's own word."""

    category: bool = False
    spellings: Mapping[str, str] = field(default_factory=dict)

    def read(self, cells: pl.Series, cleaning: Cleaning) -> pl.Series:
        cells = cells if cells.dtype == pl.String else cells.cast(pl.String)
        # Levels are few, and mostly clean as they are.
        written = cells.unique().drop_nulls()
        if not self.spellings and len(written) < 1000 and _are_clean(frozenset(written), cleaning):
            return cells.cast(pl.Categorical) if self.category else cells
        meant = cleaning.worded(written)
        meant = meant.replace(self.spellings) if self.spellings else meant
        if (changed := written.ne_missing(meant)).any():
            cells = cells.replace(written.filter(changed), meant.filter(changed))
        return cells.cast(pl.Categorical) if self.category else cells


def differ_only_in_style(spellings: Collection[str]) -> bool:
    """Whether texts that are the same but for case are one word, as LEEDS and Leeds are.

    Case has a meaning in short codes, in genotypes such as Aabb, and in symbols such as mHz.
    """
    folded = next(iter(spellings)).casefold()
    is_word = re.search(r"[^\W\d_]{3}|^no$", folded) and not re.fullmatch(r"(?:(.)\1)+", folded)
    odd = [x for x in spellings if x not in (x.upper(), x.lower(), x.title(), x.capitalize())]
    return bool(is_word) and len(odd) <= 1


@dataclass(frozen=True)
class Levels(Text):
    """Text that takes on `spellings` in any letter case; with `only_words`, if it is a word."""

    only_words: bool = False

    @functools.cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for level in self.spellings:
            found.setdefault(look(level).casefold(), []).append(level)
        return found

    def _meant(self, text: str) -> str:
        if text in self.spellings:
            return self.spellings[text]
        alike = self._by_fold.get(look(text).casefold(), [])
        looks = set(map(look, [text, *alike]))
        sure = len(alike) == 1 and (len(looks) == 1 or differ_only_in_style(looks))
        return self.spellings[alike[-1]] if sure or (alike and not self.only_words) else text

    def read(self, cells: pl.Series, cleaning: Cleaning) -> pl.Series:
        texts = Text().read(cells, cleaning)
        found = texts.unique().drop_nulls().to_list()
        changed = {text: meant for text in found if (meant := self._meant(text)) != text}
        return texts.replace(changed) if changed else texts
