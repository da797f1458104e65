"""Telling a database from a file of rows, and showing its address without a password."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genlearn.io.databases.base import Database

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db")


def is_server(address: Any) -> bool:
    """One slash is enough, because that is all that a `Path` leaves of a URL's two."""
    if not isinstance(address, str | os.PathLike):
        return False
    return re.match(r"postgres(ql)?(\+\w+)?:/", str(address), re.IGNORECASE) is not None


def is_database(address: Any) -> bool:
    """Whether there is a server's URL or a SQLite file to read."""
    if is_server(address):
        return True
    if not isinstance(address, str | os.PathLike):
        return False
    path = os.path.expanduser(address)  # noqa: PTH111 - Path's own raises at an unknown user.
    if not os.path.isfile(path):  # noqa: PTH113 - Path's own raises at a name that is too long.
        return False
    with Path(path).open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def names_database(output: str | os.PathLike[str] | None) -> bool:
    """Whether a destination is a database, or would be one by its name."""
    return is_database(output) or Path(output or "").suffix.lower() in _SQLITE_SUFFIXES


def without_passwords(text: str) -> str:
    """Any text, less the passwords of the URLs in it.

    >>> without_passwords("No answer from postgresql://ann:p@ss/word@host:5432/shop.")
    'No answer from postgresql://ann@host:5432/shop.'
    >>> without_passwords("postgresql://host/shop?password=secret&sslmode=require")
    'postgresql://host/shop?password=***&sslmode=require'
    """
    text = re.sub(r"(?i)([?&]\w*password=)[^&\s]*", r"\1***", text)
    return re.sub(r"(\w\w:/{1,2}[^\s:/]*):\S*@", r"\1@", text)


def database_at(address: str | os.PathLike[str]) -> "Database":
    try:
        if is_server(address):
            from genlearn.io.databases.postgresql import PostgreSQL

            return PostgreSQL(str(address))
        from genlearn.io.databases.sqlite import SQLite

        return SQLite(Path(address))
    except ModuleNotFoundError as error:
        advice = 'A database needs the sql extra: in a clone, pip install ".[sql]"'
        raise ModuleNotFoundError(advice, name=error.name) from None
