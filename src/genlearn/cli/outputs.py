"""Where commands send rows and reports."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

import genlearn as gl
from genlearn.cli.terminal import say, say_json
from genlearn.cli.values import column_names
from genlearn.core import progress
from genlearn.core.messages import show, warn
from genlearn.files.writing import write_table
from genlearn.plain import printable
from genlearn.tables.decoding import free_name
from genlearn.tables.schema import find_column

_Part = TypeVar("_Part")

# A report on a larger table draws on a random sample of this many rows.
REPORTED_ROWS = 20_000


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    return frame.with_columns(texts.map_elements(printable, pl.String)).rename(printable)


def with_progress(description: str, parts: Iterable[_Part]) -> Iterator[_Part]:
    with progress.task(description) as advance:
        for part in parts:
            yield part
            advance()


def goes_to_stdout(output: Path | None) -> bool:
    return output is None or str(output) == "-"


def write_rows(frames: pl.DataFrame | Iterable[pl.DataFrame], output: Path | None) -> None:
    """Write to `--output`, or else as CSV to standard output."""
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    path = None if goes_to_stdout(output) else output
    if path is None and sys.stdout.isatty():
        write_table(map(_for_terminal, frames))
    else:
        write_table(with_progress("Writing rows", frames), path)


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
