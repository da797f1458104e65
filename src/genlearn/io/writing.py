"""Writing a stream of frames as one table, whole or not at all, where text is never a formula."""

import contextlib
import datetime
import decimal
import functools
import gzip
import io
import itertools
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from genlearn.core.messages import show
from genlearn.io.files import blaming, replacing

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
}


def _too_large(what: str) -> ValueError:
    return ValueError(f"An xlsx sheet holds at most {what}. Write .csv or .parquet instead.")


def _require_sheet_rows(n_rows: int) -> None:
    if n_rows >= MOST_ROWS:
        raise _too_large(f"{MOST_ROWS - 1:,} rows")


def _fits_a_number(value: Any) -> bool:
    """A sheet has no infinity, no day before 1900, and only 15 digits for an identifier."""
    if isinstance(value, int | decimal.Decimal):
        return -(10**15) < value < 10**15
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
        _require_sheet_rows(sheet.n_rows - 1 + frame.height)
        for row in frame.iter_rows():
            sheet.append(row)


Frames = Iterator[pl.DataFrame]

# Text that already looks escaped is escaped again, so that the reader can always undo one step.
_FORMULA = r"^'*[=+\-@\t\r]"
_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def _escaped(text: pl.Expr) -> pl.Expr:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(runs).then("'" + text).otherwise(text)


def _plain(column: pl.Series) -> pl.Series:
    """The column in a type that text and spreadsheets hold, with NaN as a missing cell."""
    dtype = column.dtype
    if dtype.is_float():
        return column.fill_nan(None)
    if dtype == pl.Duration or getattr(dtype, "time_zone", None):
        return column.dt.to_string("iso")
    if dtype == pl.Binary:
        with contextlib.suppress(pl.exceptions.PolarsError):
            return column.cast(pl.String)
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else column


def _plain_frames(frames: Frames) -> Frames:
    # A series' methods take a name such as ^a$ for a pattern.
    return (pl.DataFrame({c.name: _plain(c.alias("")) for c in frame}) for frame in frames)


def _write_text(frames: Frames, file: BinaryIO | gzip.GzipFile, separator: str = ",") -> None:
    for index, frame in enumerate(_plain_frames(frames)):
        names = pl.DataFrame({"name": frame.columns}).select(_escaped(pl.col("name"))).to_series()
        frame.columns = list(map(str, range(frame.width)))
        frame = frame.with_columns(_escaped(pl.col(pl.String)).name.keep())
        frame.columns = names.to_list()
        # Python does the writing, so that a closed pipe or a full disk raises its usual error.
        text = io.BytesIO()
        frame.write_csv(
            text,
            include_header=index == 0,
            separator=separator,
            datetime_format="%Y-%m-%dT%H:%M:%S%.f",
            # A row of one missing cell would be a blank line, which readers skip.
            null_value='""' if frame.width == 1 else "",
        )
        file.write(text.getbuffer())


def _write_gzip(frames: Frames, file: BinaryIO, separator: str = ",") -> None:
    # With no name or time inside, the same rows give the same bytes.
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
        _write_text(frames, packed, separator)


class _Sink(io.BytesIO):
    """Passes bytes on to a file, and keeps the error that Polars would turn into one of its own."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return self.file.write(data)
        except OSError as error:
            self.error = error
            raise


def _write_parquet(frames: Frames, file: BinaryIO) -> None:
    # Polars cannot append to Parquet, but it can stream from files into it.
    with tempfile.TemporaryDirectory(prefix="genlearn-") as folder:
        parts = []
        for index, frame in enumerate(frames):
            part = Path(folder, f"{index}.arrow")
            with blaming(tempfile.gettempdir()):
                frame.write_ipc(part, compression="lz4")
            parts.append(pl.scan_ipc(part, glob=False))
        sink = _Sink(file)
        try:
            pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(sink)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise sink.error or error from None


def _write_workbook(frames: Frames, file: BinaryIO) -> None:
    write_workbook(_plain_frames(frames), file)


_WRITERS: dict[str, Callable[[Frames, BinaryIO], None]] = {
    ".csv": _write_text,
    ".txt": _write_text,
    ".tsv": functools.partial(_write_text, separator="\t"),
    ".tsv.gz": functools.partial(_write_gzip, separator="\t"),
    ".csv.gz": _write_gzip,
    ".gz": _write_gzip,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}


def writer_for(path: str | os.PathLike[str]) -> Callable[[Frames, BinaryIO], None]:
    """The writer that a path's extension asks for; CSV where it has none."""
    name, suffix = Path(path).name.lower(), Path(path).suffix
    found = next((write for end, write in _WRITERS.items() if name.endswith(end)), None)
    if found is None and suffix:
        raise ValueError(
            f"Cannot write a table as {show(suffix)}. End the file's name in .csv, .tsv, .csv.gz, "
            ".tsv.gz, .parquet or .xlsx."
        )
    return found or _write_text


def require_room(path: str | os.PathLike[str], n_rows: int) -> None:
    """Raise unless the format of `path` holds so many rows."""
    if writer_for(path) is _write_workbook:
        _require_sheet_rows(n_rows)


def write_table(
    frames: pl.DataFrame | Iterable[pl.DataFrame], path: str | os.PathLike[str] | None = None
) -> None:
    """Write frames with the same columns to `path`, or as CSV to standard output."""
    write = _write_text if path is None else writer_for(path)
    rest = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    first = next(rest, None)
    if first is None:
        raise ValueError("The table has no rows, so there is nothing to write.")
    stream = itertools.chain([first], rest)
    if path is None:
        sys.stdout.flush()
        write(stream, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        with replacing(path) as file:
            write(stream, file)
