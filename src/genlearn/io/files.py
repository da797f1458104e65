"""Files on disk: those that a path stands for, atomic writes, and scratch space."""

import contextlib
import errno
import glob
import io
import os
import re
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from genlearn.core.messages import suggest

_PARTITION = re.compile(r"([^=._][^=]*)=(.*)")
_BOOKKEEPING = ("_SUCCESS", "_metadata", "_common_metadata")


class NoSuchTableError(FileNotFoundError, ValueError):
    """A path that leads to no file."""


def _within(folder: Path) -> Iterator[Path]:
    for part in folder.iterdir():
        if part.is_dir():
            yield from _within(part) if _PARTITION.fullmatch(part.name) else ()
        elif not part.name.startswith((".", "_")):
            # Spark and Dask leave files such as _SUCCESS and .crc beside the parts.
            yield part


def _globbed(root: Path, pattern: Path) -> Iterator[Path]:
    for name in glob.glob(str(pattern), root_dir=root, recursive=True):  # noqa: PTH207
        part = root / name
        if part.is_dir() and _PARTITION.fullmatch(part.name):
            yield from _within(part)
        elif part.name not in _BOOKKEEPING:
            yield part


def find_files(text: str) -> tuple[Path, list[Path]]:
    """The deepest folder that `text` names outright, and the files there that it stands for."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own raises at an unknown user.
    if path.exists() and not path.is_dir():
        return path.parent, [path]
    # A folder that exists is no pattern, though its name may have brackets.
    root = next((folder for folder in (path, *path.parents) if folder.is_dir()), path.parent)
    found = _within(root) if root == path else _globbed(root, path.relative_to(root))
    files = {part for part in found if part.is_file()}
    if not files:
        misspelt = path.parent.is_dir() and not path.is_dir()
        beside = [part.name for part in path.parent.iterdir()] if misspelt else []
        hint = suggest(path.name, beside, otherwise="Check the path.")
        raise NoSuchTableError(f"There is no file at {text!r}. {hint}")
    # Part 2 comes before part 10.
    return root, sorted(files, key=lambda f: (re.sub(r"\d+", lambda m: m[0].zfill(20), str(f)), f))


def partition_of(path: Path, root: Path) -> dict[str, str | None]:
    """The cells that Hive, Spark and Arrow keep in the folders below `root`, as in year=2024."""
    from urllib.parse import unquote

    folders = Path(os.path.relpath(path, root)).parts[:-1]
    pairs = [match.groups() for match in map(_PARTITION.fullmatch, folders) if match]
    return {unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


_Path = str | os.PathLike[str]


@contextlib.contextmanager
def blaming(name: _Path) -> Iterator[None]:
    """Have the system's errors name the file that the user knows."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(name)) from None


class _Named(io.RawIOBase):
    """Writes to a descriptor, which it keeps from libraries so that every error passes here."""

    def __init__(self, descriptor: int, name: _Path) -> None:
        self._file, self._name = io.FileIO(descriptor, "w"), name

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with blaming(self._name):
            return self._file.write(data)

    def close(self) -> None:
        super().close()
        with blaming(self._name):
            self._file.close()


def descriptor_of(path: _Path) -> int | None:
    """The number of the open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path)
    for _ in range(40):
        place = os.path.realpath(link.parent) + "/" + link.name
        if found := re.fullmatch(rf"/(?:dev|proc/{os.getpid()})/fd/(\d+)", place):
            return int(found[1])
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def require_writable(path: _Path) -> None:
    """Raise unless a file may be put at `path`."""
    target = Path(path)
    if descriptor_of(path) is not None or (target.exists() and not target.is_file()):
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    # Renaming asks only the folder's leave, and an administrator's writing asks none at all.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        reason = "The file is write-protected. Make it writable, or choose another name"
        raise PermissionError(errno.EACCES, reason, os.fspath(path))
    if not os.access(folder, os.W_OK):
        reason = "Its folder is write-protected. Choose another"
        raise PermissionError(errno.EACCES, reason, os.fspath(path))


def _inherit(temporary: Path, old: os.stat_result) -> None:
    """Give the new file the old one's readers, as far as this user may."""
    mode = stat.S_IMODE(old.st_mode)
    if hasattr(os, "chown"):
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(temporary, *owner)
        if temporary.stat().st_gid != old.st_gid:
            # Another group gets no more than everyone had.
            mode &= ~0o070 | (mode & 0o007) << 3
    temporary.chmod(mode)


@contextlib.contextmanager
def replacing(path: _Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well, and vanishes if not."""
    target, flags = Path(path), os.O_WRONLY | getattr(os, "O_BINARY", 0)
    require_writable(path)
    inherited = descriptor_of(path)
    if inherited is not None or (target.exists() and not target.is_file()):
        # A pipe or a device cannot be replaced, and a file that the shell opened is written from
        # where the shell stands in it. A folder gets the system's own error.
        with blaming(path):
            descriptor = os.open(target, flags) if inherited is None else os.dup(inherited)
        with io.BufferedWriter(_Named(descriptor, path)) as file:
            yield file
        return
    target = target.resolve()
    old = target.stat() if target.exists() else None
    temporary = target.with_name(f".genlearn-{os.urandom(6).hex()}.tmp")
    try:
        with blaming(path):
            descriptor = os.open(temporary, flags | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
        with io.BufferedWriter(_Named(descriptor, path)) as file:
            yield file
            file.flush()
            with blaming(path):
                os.fsync(descriptor)
        with blaming(path):
            if old:
                _inherit(temporary, old)
            temporary.replace(target)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


class Spool:
    """Bytes in a temporary file that has no name, so that not even a kill leaves it behind."""

    def __init__(self) -> None:
        # Unbuffered, so that a full disk shows in `append` and not again in `close`.
        self._file = tempfile.TemporaryFile(prefix="genlearn-", buffering=0)  # noqa: SIM115
        self._lock, self._size = threading.Lock(), 0
        self.close = weakref.finalize(self, self._file.close)

    def append(self, data: Any) -> int:
        """Write a contiguous buffer, and return where it starts."""
        view = memoryview(data).cast("B")
        with self._lock, blaming(tempfile.gettempdir()):
            start = self._file.seek(self._size)
            while view:
                view = view[self._file.write(view) :]
            self._size = self._file.tell()
        return start

    def read_into(self, buffer: Any, start: int) -> int:
        with self._lock:
            self._file.seek(start)
            return self._file.readinto(buffer)

    def open(self) -> io.BufferedReader:
        """A stream over the bytes, with a position of its own."""
        return io.BufferedReader(_Cursor(self))


class _Cursor(io.RawIOBase):
    def __init__(self, spool: Spool) -> None:
        self.spool, self.position = spool, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.spool.read_into(buffer, self.position)
        self.position += count
        return count
