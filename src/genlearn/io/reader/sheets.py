"""A sheet of a workbook, as the text of its cells."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from genlearn.core.messages import show, suggest
from genlearn.io.options import ReadOptions
from genlearn.io.reader.layout import HEAD_ROWS, Record, find_layout, overlong, without_totals
from genlearn.io.reader.notations import as_clock
from genlearn.io.reader.origins import Chunk, Hint, Origin, blank_rows
from genlearn.table.schema import locate


def _load(book: Any, name: str, dtype: str) -> pl.DataFrame:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
    return pl.DataFrame(sheet.to_polars())


def _sheet_name(book: Any, wanted: str | int | None, label: str) -> str:
    """By default the first sheet that holds a table, which a cover with a line of text is not."""
    names: list[str] = book.sheet_names
    if wanted is None:
        if len(names) == 1:
            return names[0]
        sheets = (book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS) for name in names)
        sizes = [
            (sheet.visible == "visible", min(sheet.width, sheet.height, 2)) for sheet in sheets
        ]
        return names[sizes.index(max(sizes))]
    place = locate([wanted], names)[0] if isinstance(wanted, str) else None
    if place is None and str(wanted).isdecimal() and 0 < int(wanted) <= len(names):
        place = int(wanted) - 1
    if place is None:
        raise ValueError(f"There is no sheet {show(wanted)} in {label}. {suggest(wanted, names)}")
    return names[place]


def _exact(text: pl.Series, numbers: pl.Series, truths: pl.Series, decimal: str) -> pl.Series:
    """The text of a column, but with all the digits of its numbers, which the library rounds.

    Its `numbers` include text that it could parse, such as the code 008.45. Its `truths` do not.
    """
    stored = text.cast(pl.Float64, strict=False).is_not_null() & truths.is_not_null()
    fractional = (stored & (numbers != numbers.round())).fill_null(False)
    digits = numbers.cast(pl.String).str.replace(".", decimal, literal=True)
    text = digits.zip_with(fractional, text)
    # A workbook has one type for dates and times.
    timed = text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:") & ~text.str.ends_with(" 00:00:00")
    return text if timed.any() else text.str.strip_suffix(" 00:00:00")


def _with_clocks(book: Any, name: str, j: int, text: pl.Series) -> pl.Series:
    """Times of day and durations count from a workbook's first day, and come as dates near it."""
    dated = text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:").fill_null(False)
    if not dated.any() or (text.filter(dated) >= "1930").any():
        return text
    lengths = _load(book, name, "duration").to_series(j)
    below = book.load_sheet(name, header_row=None, skip_rows=dated.arg_true()[0], n_rows=1)
    # Under the format of a time of day, a sum of hours may run into the first weeks of 1900.
    hours = lengths.filter(dated).dt.total_hours()
    undated = hours.is_between(0, 24 * 31).all() and (hours < 24).any()
    if undated or below.to_polars().dtypes[j] == pl.Duration:
        return as_clock(lengths).zip_with(dated & lengths.is_not_null(), text).alias(text.name)
    return text


def _cells(origin: Origin, options: ReadOptions) -> pl.DataFrame:
    try:
        import fastexcel
    except ImportError:
        raise ValueError(
            f"Reading the workbook {origin.label} needs the excel extra: "
            "in a clone, pip install '.[excel]'. Or save the sheet as CSV."
        ) from None
    try:
        book = fastexcel.read_excel(origin.read())
        name = _sheet_name(book, options.sheet, origin.label)
        texts = [
            _with_clocks(book, name, *column) for column in enumerate(_load(book, name, "string"))
        ]
        loads = zip(texts, _load(book, name, "float"), _load(book, name, "boolean"), strict=True)
    except fastexcel.FastExcelError as error:
        raise origin.damaged("a workbook", error) from None
    # Stored numbers are shown as the sheet's text writes its own, as in 1.250,5.
    commas = any(text.str.contains(r"\d\.\d{3},\d").any() for text in texts)
    decimal = options.decimal or ("," if commas else ".")
    return pl.DataFrame([_exact(*column, decimal) for column in loads])


class Sheet:
    """A sheet has at most a million rows, and is held whole."""

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        self.label = origin.label
        self.types: Mapping[str, pl.DataType] = {}
        self.separator: str | None = None
        cells = _cells(origin, options)
        top = cells.head(HEAD_ROWS + (options.header_row or 0)).fill_null("").rows()
        head = [Record(row, row, list(texts)) for row, texts in enumerate(top, 1)]
        layout = find_layout(head, options, self.label, escaped=False)
        self.names, start = layout.names, layout.header_end
        chunk = Chunk(cells[start:], np.arange(start, cells.height) + 1, self.label)
        chunk = chunk.without_blank(blank_rows(chunk.cells)).without(tuple(options.skip_rows))
        columns = []
        for name, column in zip(layout.fields, chunk.cells, strict=True):
            if name is not None:
                columns.append(column.alias(name))
            elif len(used := (column.str.strip_chars() != "").arg_true()):
                raise overlong(chunk.rows[used[0]], column[used[0]], self.label, layout)
        self._chunk = without_totals(chunk._replace(cells=pl.DataFrame(columns)), options, True)

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        yield lambda: self._chunk
