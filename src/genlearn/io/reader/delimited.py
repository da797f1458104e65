"""CSV and its kin, cut between rows into pieces that parse apart."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from genlearn.core.options import file_setting
from genlearn.io.options import ReadOptions
from genlearn.io.reader.layout import (
    HEAD_ROWS,
    Record,
    find_layout,
    find_separator,
    overlong,
    records,
    without_totals,
)
from genlearn.io.reader.origins import Chunk, Hint, Origin, blank_rows, nameless

# A quote that is still open so far beyond a piece's end is a slip.
_LONGEST_CELL = 2**26
# Quotes that come in pairs leave a cell as open or as closed as it was.
_ODD_QUOTES = re.compile(rb'"(?<!"")(?:"")*+(?!")')


def _encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _ends_open(lines: bytes, separator: bytes, starts_open: bool) -> bool:
    """Whether whole lines end within a quoted cell.

    A quote where a cell could start opens one or closes one. Any other closes one or stands for
    inches, so no cell is open after it: only the quotes since the last such need a look.
    """
    end, flips = len(lines), False
    while (last := lines.rfind(b'"', 0, end)) >= 0:
        start = lines.rfind(b"\n", 0, max(last - 4096, 0)) + 1
        for quote in reversed(list(_ODD_QUOTES.finditer(lines, start, last + 1))):
            before = quote.start()
            while before and lines[before - 1 : before] == b" " != separator:
                before -= 1
            if before and lines[before - 1 : before] not in (separator, b"\n", b"\r"):
                return flips
            flips = not flips
        end = start
    return flips != starts_open


def next_piece(stream: Any, size: int, separator: str) -> bytes:
    """Whole rows of about `size` bytes: the piece ends at a line's end, and outside any quotes."""
    parts = [_encoded(stream.read(size) + stream.readline())]
    is_open, beyond = False, 0
    while parts[-1] and beyond < _LONGEST_CELL:
        if not (is_open := _ends_open(parts[-1], separator.encode(), is_open)):
            break
        parts.append(_encoded(stream.readline()))
        beyond += len(parts[-1]) + 64
    return b"".join(parts)


PIECE_BYTES = 2**23


def _count(piece: bytes, character: str) -> int:
    # In stretches that stay in cache, this is several times quicker than bytes.count.
    data, step = np.frombuffer(piece, np.uint8), 2**19
    stretches = (data[start : start + step] for start in range(0, len(data), step))
    return sum(int(np.count_nonzero(stretch == ord(character))) for stretch in stretches)


class Delimited:
    """Polars parses the regular pieces. The rest go row by row, to be mended or refused."""

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        self.origin, self.options, self.label = origin, options, origin.label
        self.types: Mapping[str, pl.DataType] = {}
        with self._opened(as_text=True) as stream:
            lines = list(itertools.islice(stream, HEAD_ROWS + (options.header_row or 0)))
            lone_returns = "\r" in np.atleast_1d(stream.newlines)
        self._as_text = lone_returns or codecs.lookup(options.encoding).name != "utf-8"
        if any("\0" in line for line in lines):
            raise self._undecodable()
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        declared = re.fullmatch(r'"?sep=([^\w"])"?[,;\t ]*\n?', "".join(lines[:1]), re.IGNORECASE)
        if declared:
            lines[0] = "\n"
        mark = options.separator or (declared[1] if declared else find_separator(lines, options))
        self.separator: str | None = mark
        layout = find_layout(self._records(lines, 1), options, self.label, escaped=True)
        self.layout = layout._replace(header_end=max(layout.header_end, bool(declared)))
        self.names = layout.names
        # Names are stripped, so none can clash with these for the margins.
        self._keys = [name or f" {j}" for j, name in enumerate(layout.fields)]
        self._margins = [key for key in self._keys if key.startswith(" ")]

    @contextlib.contextmanager
    def _opened(self, as_text: bool) -> Iterator[Any]:
        try:
            with self.origin.open() as stream:
                yield io.TextIOWrapper(stream, self.options.encoding) if as_text else stream
        except UnicodeError:
            raise self._undecodable() from None

    def _undecodable(self) -> ValueError:
        row, line = 1, ""
        with self.origin.open() as stream, contextlib.suppress(UnicodeError):
            lines = enumerate(io.TextIOWrapper(stream, self.options.encoding, "replace"), 1)
            odd = (line for line in lines if "\ufffd" in line[1] or "\0" in line[1])
            row, line = next(odd, (row, line))
        if "\0" in line and "\ufffd" not in line:
            return ValueError(
                f"Row {row} of {self.label} holds a NUL character. If the file is Unicode text, "
                f"name its encoding, as in {file_setting('encoding', 'utf-16-le')}. Else remove "
                "such characters, which some exports pad their cells with."
            )
        return ValueError(
            f"Row {row} of {self.label} is not {self.options.encoding.upper()} text. Name the "
            f"file's encoding: Excel on Windows saves CSV with "
            f"{file_setting('encoding', 'cp1252')}, "
            "and Unicode text with 'utf-16'. Or save it again as CSV in UTF-8."
        )

    def _records(self, lines: Any, first: int) -> Iterator[Record]:
        row = first
        try:
            for record in records(lines, str(self.separator), first):
                yield record
                row = record.end + 1
        except csv.Error:
            raise self._unclosed(row) from None

    def _unclosed(self, row: int) -> ValueError:
        return ValueError(
            f"Row {row} of {self.label} opens a quote that is never closed. Close it, and double "
            'any quote within a cell ("").'
        )

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        with self._opened(self._as_text) as stream:
            for _ in range(self.layout.header_end):
                stream.readline()
            read = functools.partial(next_piece, stream, PIECE_BYTES, str(self.separator))
            row, piece = self.layout.header_end + 1, read()
            piece = piece.removeprefix(codecs.BOM_UTF8)
            while following := read():
                lines = _count(piece, "\n")
                yield functools.partial(self._parse, piece, row, lines, wanted)
                row, piece = row + lines, following
        yield functools.partial(self._parse_last, piece, row, wanted)

    def _parse_last(self, piece: bytes, row: int, wanted: Mapping[str, Hint]) -> Chunk:
        piece = piece.rstrip(b"\r\n") + b"\n"
        every = {name: wanted.get(name, Hint()) for name in self.names}
        chunk = self._parse(piece, row, _count(piece, "\n"), every)
        return without_totals(chunk, self.options, whole=row == self.layout.header_end + 1)

    def _parse(self, piece: bytes, row: int, lines: int, wanted: Mapping[str, Hint]) -> Chunk:
        as_text = dict.fromkeys(self.names, Hint())
        chunk = self._regular(piece, row, lines, wanted)
        # Only the text of all its cells tells an empty row from a row of empty cells.
        if wanted != as_text and (chunk is None or blank_rows(chunk.cells).any()):
            chunk = self._regular(piece, row, lines, as_text)
        chunk = chunk or self._irregular(piece, row)
        blank = blank_rows(chunk.cells)
        if len(self.names) == 1 and blank.any():
            # A lone column's empty cell is written "", to tell it from an empty row.
            blank &= chunk.column(self.names[0]).ne_missing("")
        return chunk.without_blank(blank).without(tuple(self.options.skip_rows))

    def _regular(
        self, piece: bytes, row: int, lines: int, wanted: Mapping[str, Hint]
    ) -> Chunk | None:
        """The piece as Polars reads it, provided that every row has all its cells."""
        separator, quoted = str(self.separator), b'"' in piece
        if quoted and (separator.encode() + b' "' in piece or b'\n "' in piece):
            return None
        hints = [wanted.get(key, Hint()) for key in self._keys]
        # Quoted cells may hold separators, which can be counted only if those cells are read.
        read = [quoted or key in wanted or key in self._margins for key in self._keys]
        # Polars takes a start such as x^ for the signature of zlib.
        shield = piece.startswith(b"x")
        try:
            cells = pl.read_csv(
                b"\n" + piece if shield else piece,
                has_header=False,
                skip_lines=int(shield),
                separator=separator,
                schema={str(j): hint.dtype for j, hint in enumerate(hints)},
                columns=None if all(read) else np.flatnonzero(read).tolist(),
                null_values={str(j): hint.marker for j, hint in enumerate(hints) if hint.marker}
                or None,
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        cells.columns = list(itertools.compress(self._keys, read))
        rows, separators = np.arange(row, row + cells.height), _count(piece, separator)
        expected = cells.height * (len(self._keys) - 1)
        if quoted and separators != expected:
            separators -= int(_within_cells(cells, separator).sum())
        if quoted and lines != cells.height:
            rows[1:] += _within_cells(cells, "\n").cumsum()[:-1]
        if separators != expected or any(cells[key].count() for key in self._margins):
            return None
        return Chunk(cells.drop(self._margins) if self._margins else cells, rows, self.label)

    def _irregular(self, piece: bytes, first: int) -> Chunk:
        try:
            lines = list(io.StringIO(piece.decode().rstrip("\x1a\r\n") + "\n", newline=None))
        except UnicodeError:
            raise self._undecodable() from None
        places = [j for j, name in enumerate(self.layout.fields) if name is not None]
        margins = [j for j in range(places[-1]) if self.layout.fields[j] is None]
        width, skipped, kept, rows = places[-1] + 1, set(self.options.skip_rows), [], []
        # An open quote swallows the extra line.
        *found, extra = self._records([*lines, "\n"], first)
        if extra.cells:
            raise self._unclosed(extra.row)
        for record in found:
            cells = record.cells
            if record.row in skipped or (not record.extent and len(cells) < max(width, 2)):
                continue
            if len(cells) < width and self.options.ragged == "error":
                raise self._too_short(record, width)
            cells += [""] * (width - len(cells))
            for cell in [*(cells[j] for j in margins), *cells[width:]]:
                if cell.strip():
                    raise overlong(record.row, cell, self.label, self.layout)
            kept.append(cells[:width])
            rows.append(record.row)
        columns = list(zip(*kept, strict=True)) or [()] * width
        frame = pl.DataFrame([pl.Series(self._keys[j], columns[j], pl.String) for j in places])
        return Chunk(frame, np.array(rows, dtype=np.int64), self.label)

    def _too_short(self, record: Record, width: int) -> ValueError:
        return ValueError(
            f"Row {record.row} of {self.label} is ragged: it ends after {len(record.cells)} of "
            f"{width} cells. Leave it out with "
            f"{file_setting('skip_rows', [record.row])}, or take the "
            f"last cells as empty with {file_setting('ragged', 'fill')}."
        )


def _within_cells(cells: pl.DataFrame, character: str) -> Any:
    """How often a character stands in each row's text."""
    counts = np.zeros(cells.height, dtype=np.int64)
    for column in nameless(cells):
        if column.dtype == pl.String:
            counts += column.str.count_matches(character, literal=True).fill_null(0).to_numpy()
    return counts
