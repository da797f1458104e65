"""Scratch space on disk that cannot outlive the process."""

import io
import tempfile
import threading
import weakref
from typing import Any

from genlearn.files.atomic import blaming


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
