"""Where a table's bytes come from, and the chunks of rows that every format of file yields."""

import contextlib
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from genlearn.core.arrays import Ints
from genlearn.core.messages import show
from genlearn.io.databases.addresses import without_passwords
from genlearn.io.files import Spool, find_files, partition_of

_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Origin:
    """Bytes that can be read again and again. `label` names them in messages.

    `partition` has the cells that the file's folders give to all its rows.
    """

    label: str
    place: Path | Spool
    partition: Mapping[str, str | None] = field(default_factory=dict)

    def _stored(self) -> io.BufferedReader:
        return self.place.open("rb") if isinstance(self.place, Path) else self.place.open()

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """A binary stream, decompressed if need be."""
        with self._stored() as stream:
            try:
                yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == _GZIP else stream
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise self.damaged("gzip", error) from None

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(size))

    def path_or_bytes(self) -> Path | bytes:
        """What a library that needs to seek can open."""
        with self._stored() as stream:
            compressed = stream.read(2) == _GZIP
        return self.place if isinstance(self.place, Path) and not compressed else self.read()

    def damaged(self, form: str, error: BaseException) -> ValueError:
        reason = str(error).partition("\n")[0]
        return ValueError(f"Cannot read {self.label} as {form} ({reason}). Save or copy it again.")


def _spooled(label: str, stream: Any) -> Origin:
    spool = Spool()
    while piece := stream.read(2**20):
        spool.append(piece.encode() if isinstance(piece, str) else piece)
    return Origin(label, spool)


def _from_path(path: Path, root: Path) -> Origin:
    if path.is_file():
        return Origin(repr(str(path)), path.absolute(), partition_of(path, root))
    with path.open("rb") as pipe:
        return _spooled(repr(str(path)), pipe)


def _found(source: Any) -> list[Origin | tuple[Path, Path]]:
    """Each file with the folder that it was sought in, and each stream as it is."""
    if isinstance(source, Origin):
        return [source]
    if isinstance(source, list | tuple) and source:
        return [found for each in source for found in _found(each)]
    if hasattr(source, "read"):
        return [_spooled("the stream", source)]
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if not text:
        raise ValueError(f"Expected the path of a table, not {show(source)}.")
    if text == "-":
        return [_spooled("standard input", getattr(sys.stdin, "buffer", sys.stdin))]
    if re.match(r"[A-Za-z][\w+.-]+://", text):
        raise ValueError(
            f"{show(without_passwords(text))} is a URL, and only local files and one PostgreSQL "
            "database are read. Download it first, or give a SQLite file's path."
        )
    root, paths = find_files(text)
    return [(path, root) for path in paths]


def find_origins(source: Any) -> list[Origin]:
    """From a path, a glob, a folder, "-" for standard input, an open file, or a list of those."""
    found = _found(source)
    roots = [each[1].absolute() for each in found if isinstance(each, tuple)]
    root = Path(os.path.commonpath(roots or [Path()]))
    return [_from_path(each[0], root) if isinstance(each, tuple) else each for each in found]


# Matches the apostrophe that keeps a spreadsheet from running a cell, and captures what follows.
ESCAPED = r"^'('*[=+\-@\t\r])"


class Chunk(NamedTuple):
    """Cells, as text unless the file or a `Hint` gave their type, and each row's number.

    `passed_over` numbers the rows that had nothing but separators.
    """

    cells: pl.DataFrame
    rows: Ints
    label: str
    passed_over: tuple[int, ...] = ()

    def where(self, i: int) -> str:
        return f"row {self.rows[i]} of {self.label}"

    def column(self, name: str) -> pl.Series:
        """Without its name, as in `nameless`."""
        return self.cells[name].alias("")

    def only(self, kept: pl.Series) -> "Chunk":
        if kept.all():
            return self
        return self._replace(cells=self.cells.filter(kept), rows=self.rows[kept.to_numpy()])

    def without_blank(self, blank: pl.Series) -> "Chunk":
        # With one column there is no separator, so such a row is just an empty line.
        rows = self.rows[blank.to_numpy()].tolist() if self.cells.width > 1 else []
        return self.only(~blank)._replace(passed_over=(*self.passed_over, *rows))

    def without(self, rows: tuple[int, ...]) -> "Chunk":
        return self.only(pl.Series(~np.isin(self.rows, rows))) if rows else self


class Hint(NamedTuple):
    """The type that a column will probably parse as, and the marker of its empty cells."""

    dtype: type[pl.DataType] = pl.String
    marker: str | None = None


class TableFile(Protocol):
    """One file. `types` has the columns that are typed in the file itself."""

    label: str
    names: list[str]
    types: Mapping[str, pl.DataType]
    separator: str | None

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        """At least one chunk with at least the wanted columns, each as a job for any thread."""


def nameless(cells: pl.DataFrame) -> list[pl.Series]:
    """The columns without their names. A series' methods take one such as ^a$ for a pattern."""
    return [column.alias("") for column in cells]


def blank_rows(cells: pl.DataFrame) -> pl.Series:
    """Whether each row has nothing in it but spaces."""
    blank = pl.repeat(True, cells.height, eager=True)
    # Numbers are the quickest to rule a row out, and a comparison is quicker than stripping.
    for column in sorted(nameless(cells), key=lambda column: column.dtype == pl.String):
        if column.dtype == pl.String:
            blank &= (column < "!").fill_null(True)
            if blank.any():
                blank &= (column.str.strip_chars() == "").fill_null(True)
        else:
            blank &= column.is_null()
        if not blank.any():
            break
    return blank
