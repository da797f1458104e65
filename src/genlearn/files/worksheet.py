"""Writing rows to an xlsx workbook, where text is never a formula."""

import datetime
import math
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from genlearn.core.messages import show
from genlearn.files.atomic import blaming

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
}


def _too_large(what: str) -> ValueError:
    return ValueError(f"An xlsx sheet holds at most {what}. Write .csv or .parquet instead.")


def _fits_a_number(value: Any) -> bool:
    """A sheet has no infinity, no day before 1900, and only 15 digits for an identifier."""
    if isinstance(value, int):
        return abs(value) < 10**15
    if isinstance(value, datetime.date):
        return value.year > 1900
    return isinstance(value, datetime.time) or math.isfinite(value)


class _Sheet:
    def __init__(self, workbook: Any) -> None:
        self.cells, self.n_rows = workbook.add_worksheet(), 0
        self.formats = {
            kind: workbook.add_format({"num_format": f}) for kind, f in _FORMATS.items()
        }
        self.unformatted = workbook.add_format()

    def start(self, names: list[str]) -> None:
        if len(names) > MOST_COLUMNS:
            raise _too_large(f"{MOST_COLUMNS:,} columns")
        for j, name in enumerate(names):
            self.cells.set_column(j, j, min(max(len(name) + 2, 19), 60))
        self.cells.freeze_panes(1, 0)
        self.append(names)

    def append(self, row: Iterable[Any]) -> None:
        for j, value in enumerate(row):
            if value is not None:
                self._write(self.n_rows, j, value)
        self.n_rows += 1

    def _write(self, i: int, j: int, value: Any) -> None:
        if isinstance(value, str) or not _fits_a_number(value):
            self._write_text(i, j, str(value))
        else:
            self.cells.write(i, j, value, self.formats.get(type(value)))

    def _write_text(self, i: int, j: int, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise _too_large(f"{MOST_CHARACTERS:,} characters in a cell, unlike {show(text)}")
        if text.startswith("<r>"):
            # XlsxWriter would take this for its own markup, unless it comes in two pieces.
            self.cells.write_rich_string(i, j, text[0], self.unformatted, text[1:])
        else:
            self.cells.write_string(i, j, text)


def write_workbook(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    try:
        import xlsxwriter
    except ImportError:
        raise ValueError(
            'Writing xlsx needs the excel extra: in a clone, pip install ".[excel]"'
        ) from None
    with tempfile.TemporaryDirectory(prefix="genlearn-") as folder:
        path = Path(folder, "table.xlsx")
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(path, options) as workbook:
                _fill(_Sheet(workbook), frames)
        except xlsxwriter.exceptions.FileCreateError as error:
            with blaming(tempfile.gettempdir()):
                raise error.args[0] from None
        with path.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _fill(sheet: _Sheet, frames: Iterable[pl.DataFrame]) -> None:
    for frame in frames:
        if not sheet.n_rows:
            sheet.start(frame.columns)
        if sheet.n_rows + frame.height > MOST_ROWS:
            raise _too_large(f"{MOST_ROWS - 1:,} rows")
        for row in frame.iter_rows():
            sheet.append(row)
