"""Refusing before the work, and not after it, a file that cannot or must not be written."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from genlearn.files.atomic import descriptor_of, require_writable
from genlearn.files.paths import find_files

_OUTPUTS = ("output", "save", "report")
_TABLES = ("data", "other", "holdout")
_FILES = ("model_file", "loss")


def _identity(file: Any) -> tuple[int, int] | None:
    """What a regular file is known by under all its names. `file` is a path or a stream."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        found = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
        return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
    return None


def _inputs(given: Mapping[str, Any]) -> Iterator[Any]:
    for name in filter(given.get, _TABLES + _FILES):
        if str(given[name]) == "-":
            yield sys.stdin
            continue
        # The reader has the better message for a file that is not there.
        with contextlib.suppress(OSError):
            yield from find_files(str(given[name]))[1]


def check_destinations(given: Mapping[str, Any]) -> None:
    """`given` has a command's arguments by name."""
    inputs = set(map(_identity, _inputs(given))) - {None}
    taken: dict[Any, str] = {}
    if str(given.get("output") or "-") == "-" and (shown := _identity(sys.stdout)):
        if shown in inputs:
            raise ValueError("Standard output goes to one of the inputs. Choose another file.")
        taken[shown] = "standard output"
    for option in filter(given.get, _OUTPUTS):
        path = Path(given[option])
        if option == "output" and str(path) == "-":
            continue
        if path.is_dir():
            raise ValueError(f"--{option} needs a file's name, but {path} is a folder.")
        if _identity(path) in inputs:
            raise ValueError(f"--{option} would overwrite the input {path}. Choose another name.")
        require_writable(path)
        if descriptor_of(path) is None and (path.is_file() or not path.exists()):
            key = _identity(path) or path.resolve()
            if key in taken:
                raise ValueError(f"Both {taken[key]} and --{option} go to {path}. Name two files.")
            taken[key] = f"--{option}"
