"""Where a table lies in a file: its separator, its header, and the rows of totals at its foot."""

import csv
import itertools
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from genlearn.core.messages import show, show_all
from genlearn.core.options import file_setting, option_name
from genlearn.io.options import ReadOptions
from genlearn.io.reader.origins import (
    ESCAPED,
    Chunk,
    nameless,
)
from genlearn.table.personal import has_personal_form

HEAD_ROWS = 200
# On a tie the comma comes last, because it also stands in numbers and in names.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")


class Record(NamedTuple):
    """A row's cells, and the first and last line that it stands on."""

    row: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def extent(self) -> int:
        """The number of cells, less the empty ones at the end."""
        count = len(self.cells)
        while count and not self.cells[count - 1].strip():
            count -= 1
        return count


class Layout(NamedTuple):
    """`fields` has a name for each cell of a row, or None for a margin, which must stay empty.

    The rows start after line `header_end`.
    """

    fields: list[str | None]
    header_end: int

    @property
    def names(self) -> list[str]:
        return [name for name in self.fields if name is not None]


def records(lines: Iterable[str], separator: str, first: int = 1) -> Iterator[Record]:
    """The rows of some lines, of which the first has the number `first`."""
    # The module's own limit is 131,072 characters, and it has no way to lift that for one reader.
    csv.field_size_limit(2**31 - 1)
    reader, row = csv.reader(lines, delimiter=separator, skipinitialspace=True), first
    for cells in reader:
        yield Record(row, first + reader.line_num - 1, cells)
        row = first + reader.line_num


def _candidates(rows: Iterable[Record], options: ReadOptions) -> list[Record]:
    first, skipped = options.header_row or 1, set(options.skip_rows)
    return [row for row in rows if row.extent and row.row >= first and row.row not in skipped]


def find_separator(lines: Sequence[str], options: ReadOptions) -> str:
    """The separator that cuts the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        try:
            rows = _candidates(records(lines, separator), options)
        except csv.Error:
            return 0
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if not widths:
            return 0
        if len(rows[0].cells) == 1:
            decimals = all(_NUMBER.fullmatch(separator.join(row.cells).strip()) for row in rows[1:])
            # Under a lone name, these are decimal commas or stray marks in a single column.
            if decimals or widths.total() < min(len(rows) / 4, 10):
                return 0
        return max(widths.values())

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    text = "".join(lines)
    return next((separator for separator in "\t|;" if separator not in text), ",")


def _is_title(row: Record, below: Record, width: int) -> bool:
    """Whether a row at the top is a title, a remark or a line of groups above the names."""
    filled, set_apart = row.filled, below.row > row.end + 1
    if len(filled) == 1:
        return row.extent < width or width > 2
    remark = filled[0].startswith("#") or filled[0].endswith(":") or set_apart
    return len(filled) <= width / 2 or (remark and row.extent < width)


def _looks_like_data(row: Record, under_titles: bool) -> bool:
    values = [float(cell.replace(",", ".")) for cell in row.filled if _NUMBER.fullmatch(cell)]
    # Positions, years and wavelengths serve as names, and they ascend.
    ascending = all(a < b for a, b in itertools.pairwise(values))
    whole = all(value.is_integer() for value in values)
    steps = {b - a for a, b in itertools.pairwise(values)}
    if values == [0] or (ascending and (len(values) > 5 or (whole and len(steps) == 1))):
        return False
    return len(values) >= (1 if under_titles else len(row.filled) / 2)


def _has_digit_first(cell: str) -> bool:
    return cell.lstrip("+-.")[:1].isdigit()


def _reads_like_body(row: Record, body: list[Record]) -> bool:
    """Whether a row of mostly words is a person's: by a detail, or by levels of its columns."""
    body, votes = [line for line in body if line.cells != row.cells], 0
    for j, cell in enumerate(map(str.strip, row.cells)):
        column = [text for line in body for text in map(str.strip, line.cells[j : j + 1]) if text]
        if not (cell and column):
            continue
        if has_personal_form(cell) and any(map(has_personal_form, column)):
            return True
        levels = set(column)
        if sum(map(_has_digit_first, column)) > len(column) / 2:
            votes += 0 if _has_digit_first(cell) else -2
        elif 1 < len(levels) <= len(column) / 2:
            votes += 1 if cell in levels else -1
    return votes > 0


def is_value(name: str) -> bool:
    """Whether a column's name could as well be a cell: a figure, or a personal detail."""
    is_figure = _has_digit_first(name) and not re.search(r"[^\W\d]{2}", name)
    return is_figure or has_personal_form(name) or name.lower() in ("true", "false")


class HeaderError(ValueError):
    """The row that should name the columns holds data."""


def _is_sparse_header(row: Record, below: Record, body: list[Record]) -> bool:
    """Whether what passed for the last title is the header, with most of its names left out.

    It is if the row `below` reads like the rows after it, and not like their names.
    """
    if len(row.cells) < len(below.cells) or below.row > row.end + 1 or not body:
        return False
    votes = 0
    for j, cell in enumerate(map(str.strip, below.cells)):
        column = [text for line in body for text in map(str.strip, line.cells[j : j + 1]) if text]
        if not (cell and column):
            continue
        figures = sum(map(_has_digit_first, column)) > len(column) / 2
        if figures and (not _has_digit_first(cell) or _NUMBER.fullmatch(cell)):
            return False
        if figures or cell in column:
            votes += 1
        elif len(set(column)) <= len(column) / 2:
            votes -= 1
    if votes or len(body) > 5:
        return votes > 0
    # Where the rows are too few to tell, single words are names and anything longer is a title.
    return all(re.fullmatch(r"[^\W\d]\w*", cell) for cell in row.filled)


def _find_header(rows: list[Record], label: str) -> Record:
    width = sorted(row.extent for row in rows)[len(rows) * 4 // 5]
    pairs = itertools.pairwise(rows)
    header = next((row for row, below in pairs if not _is_title(row, below, width)), rows[-1])
    at = rows.index(header)
    if at and _is_sparse_header(rows[at - 1], header, rows[at + 1 :]):
        header = rows[at - 1]
    if width == 1:
        # Above a single column of numbers, the name is the last line of text.
        top = list(itertools.takewhile(lambda row: not _NUMBER.fullmatch(row.filled[0]), rows))
        apart = [below for row, below in itertools.pairwise(top) if below.row > row.end + 1]
        header = apart[-1] if apart and len(top) < len(rows) else rows[0]
    body = rows[rows.index(header) + 1 :]
    if _looks_like_data(header, header is not rows[0]) or _reads_like_body(header, body):
        raise HeaderError(
            f"Row {header.row} of {label} should name the columns, but holds "
            f"{show_all(header.filled, 4)}. Give the row of names, as in "
            f"{file_setting('header_row', rows[0].row)}, or "
            f"{file_setting('header_row', 0)} if there is none."
        )
    return header


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def distinct_names(fields: list[str | None], options: ReadOptions, label: str) -> list[str | None]:
    taken = set(fields)
    seen: dict[str, int] = {}
    for j, name in enumerate(fields):
        if name is not None and seen.setdefault(name, j) != j:
            if options.duplicates == "error":
                raise ValueError(
                    f"Columns {seen[name] + 1} and {j + 1} of {label} are both named {show(name)}. "
                    f"Rename one, or number the duplicates with "
                    f"{file_setting('duplicates', 'rename')}."
                )
            fields[j] = next(new for k in itertools.count(2) if (new := f"{name}_{k}") not in taken)
            taken.add(fields[j])
    return fields


def find_layout(head: Iterable[Record], options: ReadOptions, label: str, escaped: bool) -> Layout:
    """The names and the start of the rows. With `escaped`, names may be guarded as formulas."""
    rows = _candidates(head, options)
    if not rows or (options.header_row and rows[0].row != options.header_row):
        row = options.header_row
        at = f" in row {row}, the {option_name('header_row')}" if row else ""
        raise ValueError(f"There is nothing to read{at and at + ','} in {label}: it is empty.")
    if options.header_row == 0:
        width = max(statistics.multimode(len(row.cells) for row in rows))
        header = Record(0, 0, [f"x{j}" for j in range(min(width, max(r.extent for r in rows)))])
    else:
        header = rows[0] if options.header_row else _find_header(rows, label)
    body = [row for row in rows if row.row > header.end]
    fields: list[str | None] = []
    for j, cell in enumerate(header.cells):
        name = tidy_name(cell)
        if name:
            fields.append(re.sub(ESCAPED, r"\1", name) if escaped else name)
        else:
            used = any(row.cells[j].strip() for row in body if j < len(row.cells))
            fields.append(f"unnamed_{j + 1}" if used else None)
    while fields[-1] is None:
        fields.pop()
    usual = statistics.mode(len(row.cells) for row in body or [header])
    fields += [None] * (usual - len(fields))
    return Layout(distinct_names(fields, options, label), header.end)


def overlong(row: int, value: str, label: str, layout: Layout) -> ValueError:
    return ValueError(
        f"Row {row} of {label} is ragged: it has the cell {show(value)} beyond the "
        f"{len(layout.names)} columns that row {layout.header_end} names. Quote any cell that "
        f"holds the separator, or leave the row out with "
        f"{file_setting('skip_rows', [int(row)])}. If "
        f"the columns were misjudged, set separator or {option_name('header_row')}."
    )


_LABEL = re.compile(
    r"(?i)((grand|sub|overall|column)[ -]?)?"
    r"(totals?|totale|totaal|sum|summe|somme|suma|gesamt|(?P<middle>average|mean|median))"
    r"\s*(:|\(.*\))?"
)
_FOOT = 3


def _label(cells: pl.DataFrame, i: int) -> str | None:
    """The word that announces row `i` as totals, unless it is an ordinary level of its column."""
    columns = nameless(cells)
    row = zip(columns, cells.row(i), strict=True)
    texts = [(column, cell) for column, cell in row if isinstance(cell, str) and cell.strip()]
    words = [(column, cell) for column, cell in texts if any(map(str.isalpha, cell))]
    matches = [_LABEL.fullmatch(cell.strip()) for _, cell in words]
    if not (matches and matches[0] and all(matches)):
        return None
    column, cell = words[0]
    # "average" is also a rating, so it must stand where a label would, under enough rows.
    if matches[0]["middle"] and (column is not columns[0] or cells.height < 10):
        return None
    return cell if (column == cell).sum() == 1 else None


def _adds_up(cells: pl.DataFrame) -> bool:
    """Whether the last row holds nothing but the sums of the rows above."""
    sums = 0
    for column in nameless(cells):
        if column[-1] is None or not str(column[-1]).strip():
            continue
        text = column.cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
        values = text.cast(pl.Float64, strict=False).to_numpy()
        above = values[:-1][np.isfinite(values[:-1])]
        if np.count_nonzero(above) < 5 or not np.isclose(above.sum(), values[-1], 1e-6, 0):
            return False
        sums += 1
    return sums > 0 and cells.width > 1


def without_totals(chunk: Chunk, options: ReadOptions, whole: bool) -> Chunk:
    """Deal with totals in a file's last chunk, which may be its `whole`."""
    cells = chunk.cells
    if options.totals == "keep" or not cells.height:
        return chunk
    foot = range(max(cells.height - _FOOT, 2 * whole), cells.height)
    found = {i: f"it says {show(label)}" for i in foot if (label := _label(cells, i))}
    if not found and whole and _adds_up(cells):
        found[cells.height - 1] = "it is the sum of the rows above"
    if found and options.totals == "error":
        i, reason = next(iter(found.items()))
        raise ValueError(
            f"Row {chunk.rows[i]} of {chunk.label} looks like a row of totals: {reason}. Leave it "
            f"out with {file_setting('totals', 'skip')}, or use it with "
            f"{file_setting('totals', 'keep')}."
        )
    return chunk.without(tuple(chunk.rows[list(found)]))
