"""Where commands send rows and reports. A wrong destination is refused before the work."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

import genlearn as gl
from genlearn.cli.options import column_names
from genlearn.cli.terminal import say, say_json
from genlearn.core import progress
from genlearn.core.messages import show, warn
from genlearn.core.plain import printable
from genlearn.io.databases.addresses import is_database, is_server, names_database
from genlearn.io.files import descriptor_of, find_files, require_writable
from genlearn.io.writing import require_room, write_table
from genlearn.table.decoding import free_name
from genlearn.table.schema import find_column

_OUTPUTS = ("output", "save", "report", "changes", "doubtful")
_TABLES = ("data", "other", "holdout")
_FILES = ("model_file", "loss", "domain")


def _identity(file: Any) -> tuple[int, int] | None:
    """What a regular file is known by under all its names. `file` is a path or a stream."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        found = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
        return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
    return None


def _inputs(given: Mapping[str, Any]) -> Iterator[Any]:
    for path in (*filter(None, map(given.get, _TABLES + _FILES)), *(given.get("more") or ())):
        if str(path) == "-":
            yield sys.stdin
            continue
        # The reader has the better message for a file that is not there.
        with contextlib.suppress(OSError):
            yield from find_files(str(path))[1]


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
        # Only synthesize takes its output as text, which may name a database. That checks itself.
        if isinstance(given[option], str) and option == "output":
            if names_database(given[option]):
                taken[_identity(path) or path.resolve()] = "--output"
                continue
            if is_database(given["data"]) and not given["table"]:
                continue
        # Related tables go to a folder, which their writer checks.
        if option == "output" and (str(path) == "-" or given.get("more") or given.get("scale")):
            continue
        if is_server(path) or (is_database(path) and _identity(path) not in inputs):
            raise ValueError(f"--{option} names a database, and needs a file. Choose another name.")
        if path.is_dir():
            raise ValueError(f"--{option} needs a file's name, but {path} is a folder.")
        if _identity(path) in inputs:
            raise ValueError(f"--{option} would overwrite the input {path}. Choose another name.")
        require_writable(path)
        if option == "output" and given.get("rows"):
            require_room(path, given["rows"])
        if descriptor_of(path) is None and (path.is_file() or not path.exists()):
            key = _identity(path) or path.resolve()
            if key in taken:
                raise ValueError(f"Both {taken[key]} and --{option} go to {path}. Name two files.")
            taken[key] = f"--{option}"


# A report on a larger table draws on a random sample of this many rows.
REPORTED_ROWS = 20_000


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    return frame.with_columns(texts.map_elements(printable, pl.String)).rename(printable)


def goes_to_stdout(output: Path | None) -> bool:
    return output is None or str(output) == "-"


def beside_rows(output: Path | None) -> contextlib.AbstractContextManager[Any]:
    """What is said here goes to standard error if the rows have gone to standard output."""
    return contextlib.redirect_stdout(sys.stderr if goes_to_stdout(output) else sys.stdout)


def write_rows(frames: pl.DataFrame | Iterable[pl.DataFrame], output: Path | None) -> None:
    """Write to `--output`, or else as CSV to standard output."""
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    path = None if goes_to_stdout(output) else output
    if path is None and sys.stdout.isatty():
        write_table(map(_for_terminal, frames))
    else:
        write_table(progress.tracked("Writing rows", frames), path)


def after_kept(answers: pl.DataFrame, rows: pl.DataFrame, keep: list[str] | None) -> pl.DataFrame:
    """The columns of `rows` that `--keep` names, and then the answers for those rows."""
    places = [find_column(name, rows.columns) for name in column_names(keep, rows.columns)]
    kept = []
    for column in map(rows.to_series, dict.fromkeys(places)):
        name = column.name
        if name in answers.columns:
            name = free_name(f"{name}_input", [*rows.columns, *answers.columns])
            warn(f"The table's own column {show(column.name)} is written as {show(name)}.")
        kept.append(column.alias(name))
    return pl.DataFrame([*kept, *answers.get_columns()])


def write_report(
    subject: Any, path: Path | None, X: Any = None, y: Any = None, **options: Any
) -> None:
    """Write `--report`, if it was asked for."""
    if path is not None:
        gl.report(subject, path, X=X, y=y, **options)


def give_result(result: Any, report: Path | None, json: bool) -> None:
    """A study or a comparison, as `--report` and `--json` ask."""
    write_report(result, report)
    if json:
        say_json(result.to_dict())
    else:
        say(result)
