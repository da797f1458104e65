"""Writing a file so that it is either whole or untouched."""

import contextlib
import errno
import io
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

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
