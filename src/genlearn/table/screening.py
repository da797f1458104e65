"""Columns that are not what their type says: identifiers, free text, and numbers held as text."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import show, show_all, warn
from genlearn.core.options import file_setting
from genlearn.table.frames import Table
from genlearn.table.meanings.base import MEANINGS, Meaning
from genlearn.table.personal import stated_details
from genlearn.table.personal_screening import without_details
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw, as_labels
from genlearn.table.schema import Reading, find_column

# Only so many rows are looked at, so that a stream is judged exactly as a frame is.
SCREENED_ROWS = 100_000
_FEWEST_ROWS = 8
_MANY_QUANTITIES = 20
_LONGEST_SCALE = 12
# Amounts such as EUR12 or RM12.50 are none.
_LETTERED_CODE = re.compile(r"(?!RM)[A-Z]{1,2}\d[\dA-Z]*(\.[\dA-Z]+)?")
_FEWEST_CODES, _FEWEST_CODED_CELLS, _LEAST_CODED_SHARE = 3, 10, 0.005
_QUANTITIES = {
    "numbers": re.compile(r"\s*[-+$€£]?(?!0\d)\d[\d.,]*([eE][-+]?\d+)?( [^\W\d]{1,5}| ?%)?\s*"),
    "dates": re.compile(r"(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})([ T]\d.*)?"),
}

_KEY = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|mrn|identifier)|id[\W_].*|unnamed\W?[\W_]\d+|__index_level_\d+__"
    r"|index|row(id|names?)?|(row|record|case|patient|subject|participant|customer|serial|account"
    r"|order|sample|id)[\W_]?(id|no\.?|nr\.?|num|number)|patient|subject|participant|no\.|nr\.?|#)"
    r"|.*[a-z](Id|ID)"
)
_PERSONAL = re.compile(r"(?i)(.*[\W_])?((sur|first|last|full)?name|e-?mail|notes?|comments?)")


def is_key(name: str) -> bool:
    """Whether a column is named as identifiers are. Whole numbers count as such only then."""
    return _KEY.fullmatch(name.strip()) is not None


def mostly_numbers(numbers: int, distinct_numbers: int, words: int, distinct_words: int) -> bool:
    """Whether a column with these counts of cells is one of numbers, spoilt by a few words."""
    if not numbers:
        return False
    few_kinds = distinct_words <= 5 and numbers >= words
    return numbers >= 4 * words or few_kinds or distinct_numbers >= max(10, 3 * distinct_words)


def is_top_coded(numbers: Sequence[Any], words: Sequence[Any]) -> bool:
    """Whether these distinct cells are the levels of a short scale, such as 1, 2 and "3+"."""
    top = len(words) == 1 and re.fullmatch(r"(\d+) ?\+", str(words[0]))
    if not top or len(numbers) > _LONGEST_SCALE:
        return False
    return all(str(x).isdecimal() and int(x) < int(top[1]) for x in numbers)


def are_sentences(levels: Sequence[Any]) -> bool:
    return sum(str(level).count(" ") for level in levels[:100]) >= 3 * min(len(levels), 100)


def is_named_as_identifier(name: str) -> bool:
    return is_key(name) or _PERSONAL.fullmatch(name) is not None


def are_lettered_codes(words: Mapping[Any, float], cells: float) -> bool:
    """Whether many of the `cells` are codes such as V58, so that the numbers are codes too.

    `words` counts the cells that are no numbers.
    """
    counts = [count for word, count in words.items() if _LETTERED_CODE.fullmatch(str(word))]
    several = len(counts) >= _FEWEST_CODES or sum(counts) >= _FEWEST_CODED_CELLS
    return several and sum(counts) >= _LEAST_CODED_SHARE * cells


def is_identifier(name: str, levels: Sequence[Any], cells: float) -> bool:
    """Whether text whose `cells` hold these distinct `levels` repeats too little to learn from.

    The fewer the rows, the likelier that a true category shows no level twice, so the more it
    takes: a telling name, or sentences.
    """
    distinct = len(levels)
    if distinct < _FEWEST_ROWS or distinct < cells / 2:
        return False
    if are_sentences(levels):
        return True
    if is_named_as_identifier(name):
        return distinct >= 0.9 * cells or distinct >= 50
    return distinct >= 200 or (distinct >= 40 and distinct >= 0.98 * cells)


def _is_code(level: Any) -> bool:
    """Digits that no number is written with, as in the postcode 01002."""
    return isinstance(level, str) and re.fullmatch(r"0\d+", level) is not None


def _is_number(level: Any) -> bool:
    try:
        return not isinstance(level, bool) and math.isfinite(float(level))
    except (TypeError, ValueError, OverflowError):
        return False


def _warn_of_quantities(name: str, levels: list[Any]) -> None:
    """A frame's types are the user's to choose, but many such levels are seldom meant as levels."""
    if len(levels) < _MANY_QUANTITIES or any(map(_is_code, levels)):
        return
    for what, form in _QUANTITIES.items():
        if all(form.fullmatch(str(level)) for level in levels[:100]):
            warn(
                f"Column {show(name)} holds {what} as text, in the form "
                f"{show(re.sub('[0-9]', '#', str(levels[0])))}, which can be read in more than one "
                "way. Convert it, or if these are levels give it a categorical type."
            )


def _refuse_words(name: str, raw: Labels, counts: Floats, rows: slice | Ints) -> None:
    used = np.flatnonzero(counts)
    # Of many levels, a hundred without a number among them are enough to go by.
    if not any(_is_number(raw.levels[code]) for code in used[:: len(used) // 100 + 1]):
        return
    if any(_is_code(raw.levels[code]) for code in used):
        return
    numeric = np.array([_is_number(raw.levels[code]) for code in used])
    numbers, words = used[numeric], used[~numeric]
    if is_top_coded(*([raw.levels[code] for code in codes] for codes in (numbers, words))):
        return
    if are_lettered_codes({raw.levels[code]: counts[code] for code in words}, counts.sum()):
        return
    cells = int(counts[numbers].sum()), len(numbers), int(counts[words].sum()), len(words)
    if len(words) and len(numbers) > 2 and mostly_numbers(*cells):
        i = int(np.isin(raw.codes[rows], words).argmax())
        row = i if isinstance(rows, slice) else rows[i]
        raise ValueError(
            f"Column {show(name)} holds {show(raw.levels[raw.codes[row]])} in row {row}, counting "
            "from 0, but otherwise numbers. Correct such cells or leave them empty. If the values "
            "are levels, give the column a categorical type."
        )


def _says_nothing(
    table: Table, j: int, rows: slice | Ints, repeats: Floats | None, untyped: bool
) -> bool:
    raw, name = table.column(j), table.name(j)
    if isinstance(raw, Numbers):
        if "int" not in raw.dtype or not is_key(name):
            return False
        if raw.exact is not None:
            raw = Numbers(as_labels(raw).numbered(), raw.dtype)
        values = raw.values[rows]
        values = np.asarray(values if isinstance(values, np.ndarray) else values.to_numpy())
        filled = ~np.isnan(values)
        cells = filled.sum() if repeats is None else repeats[filled].sum()
        return is_identifier(name, np.unique(values[filled]).tolist(), cells)
    if raw.dtype not in ("text", "object"):
        return False
    if len(raw.levels) < _FEWEST_ROWS and not any(map(_is_number, raw.levels)):
        return False
    counts = np.bincount(raw.codes[rows] + 1, repeats, len(raw.levels) + 1)[1:].astype(np.float64)
    counts[[level is None for level in raw.levels]] = 0
    levels = [raw.levels[code] for code in np.flatnonzero(counts)]
    if untyped and not is_key(name):
        _refuse_words(name, raw, counts, rows)
        _warn_of_quantities(name, levels)
    return is_identifier(name, levels, counts.sum())


def written_meaning(table: Table, j: int, kind: str | None) -> Meaning | None:
    if kind == "ignored" or isinstance(raw := table.column(j), Numbers):
        return None
    return next(
        filter(None, (known.of_written(table.name(j), raw, kind) for known in MEANINGS)), None
    )


def with_times_read(table: Table, kinds: Mapping[str, str]) -> Table:
    """The table, with its text that is times as times. `kinds` are the user's, by name."""

    def read(j: int, _: str) -> Raw:
        raw, meaning = table.column(j), written_meaning(table, j, kinds.get(table.name(j)))
        times = meaning.read(raw, table.name(j)) if meaning else raw
        return times if times.dtype in TIME_UNITS else raw

    return Table(table.native, table.backend, table.names, read, table.matrix)


def screen(
    table: Table,
    reading: Reading,
    rows: Ints | None = None,
    weights: Floats | None = None,
    skip: tuple[int, ...] = (),
) -> Reading:
    """`reading`, with the meanings of text, and without identifiers, free text and details.

    It raises at a few words among numbers.
    Only `rows` count, and `weights` has one for every row of the table. Columns whose kind is
    given, by the user or by an earlier batch, are taken as they are.
    """
    stated = stated_details(reading.personal)
    if reading.like is not None or (table.matrix is not None and not (stated or table.names)):
        return reading
    places = [j for j in range(table.width) if j not in skip]
    first: slice | Ints = slice(SCREENED_ROWS) if rows is None else rows[:SCREENED_ROWS]
    if table.matrix is None:
        reading = _without_identifiers(table, reading, places, first, weights)
    return without_details(table, reading, places, first, table.n_rows >= SCREENED_ROWS)


def _without_identifiers(
    table: Table, reading: Reading, places: list[int], first: slice | Ints, weights: Floats | None
) -> Reading:
    names = [table.name(j) for j in places]
    given = {find_column(key, names): kind for key, kind in reading.kinds.items()}
    # The time of a group's rows is made a number, however it is written.
    kinds = {
        at: kind
        for at, kind in given.items()
        if not reading.grouping or names[at] != reading.grouping.time
    }
    meanings = {
        names[at]: (meaning,)
        for at, j in enumerate(places)
        if (meaning := written_meaning(table, j, kinds.get(at, reading.default)))
    }
    reading = dataclasses.replace(reading, meanings=meanings)
    # A row of weight 3 is three rows, so a table of counts has no identifier.
    repeats = None if weights is None else np.maximum(weights[first], 1)
    found = [
        names[at]
        for at, j in enumerate(places)
        if at not in given
        and names[at] not in meanings
        and _says_nothing(table, j, first, repeats, reading.default is None)
    ]
    ignored = sum(kind == "ignored" for kind in reading.kinds.values())
    if not found or len(found) + ignored == len(places):
        return reading
    warn(
        f"Left out as identifiers or free text, with nearly a value to a row: {show_all(found)}. "
        "To use such a column, give it a categorical or floating-point type, or read its file "
        f"with {file_setting('kinds', {found[0]: 'category'})}."
    )
    return reading.without(found)
