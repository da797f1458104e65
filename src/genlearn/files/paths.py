"""The files that a path, a folder or a glob stands for, and what their folders say of them."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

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
