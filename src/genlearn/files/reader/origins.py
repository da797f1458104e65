"""Where a table's bytes come from: local files, or a stream that can be read only once."""

import contextlib
import glob
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genlearn.core.messages import show, suggest
from genlearn.files.spool import Spool

_GZIP = b"\x1f\x8b"


class NoSuchTableError(FileNotFoundError, ValueError):
    """A path that leads to no file."""


@dataclass(frozen=True)
class Origin:
    """Bytes that can be read again and again. `label` names them in messages."""

    label: str
    place: Path | Spool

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


def _from_path(path: Path) -> Origin:
    if path.is_file():
        return Origin(repr(str(path)), path.absolute())
    with path.open("rb") as pipe:
        return _spooled(repr(str(path)), pipe)


def _matches(text: str) -> list[Path]:
    path = Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own raises at an unknown user.
    if path.is_dir():
        # Spark and Dask leave files such as _SUCCESS and .crc beside the parts.
        found = [part for part in path.iterdir() if not part.name.startswith((".", "_"))]
    elif path.exists():
        return [path]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = [part for part in found if part.is_file()]
    if not files:
        beside = [part.name for part in path.parent.iterdir()] if path.parent.is_dir() else []
        near = suggest(path.name, beside)
        hint = near if near.startswith("Did") and not path.is_dir() else "Check the path."
        raise NoSuchTableError(f"There is no file at {text!r}. {hint}")
    # TableFile 2 comes before part 10.
    return sorted(files, key=lambda part: re.sub(r"\d+", lambda m: m[0].zfill(20), str(part)))


def find_origins(source: Any) -> list[Origin]:
    """From a path, a glob, a folder, "-" for standard input, an open file, or a list of those."""
    if isinstance(source, list | tuple) and source:
        return [origin for each in source for origin in find_origins(each)]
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
    return [_from_path(path) for path in _matches(text)]
