"""Where a table's bytes come from: local files, or a stream that can be read only once."""

import contextlib
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from genlearn.core.messages import show
from genlearn.files.paths import find_files, partition_of
from genlearn.files.spool import Spool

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
            f"{show(text)} is a URL, and only local files are read. Download it first."
        )
    root, paths = find_files(text)
    return [(path, root) for path in paths]


def find_origins(source: Any) -> list[Origin]:
    """From a path, a glob, a folder, "-" for standard input, an open file, or a list of those."""
    found = _found(source)
    roots = [each[1].absolute() for each in found if isinstance(each, tuple)]
    root = Path(os.path.commonpath(roots or [Path()]))
    return [_from_path(each[0], root) if isinstance(each, tuple) else each for each in found]
