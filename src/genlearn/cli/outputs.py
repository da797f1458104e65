"""Where commands send rows and reports."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

import genlearn as gl
from genlearn.cli.terminal import printable
from genlearn.cli.values import column_names
from genlearn.core import progress
from genlearn.core.messages import show
from genlearn.tables.schema import find_column
from genlearn.tables.writing import write_table


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    return frame.with_columns(texts.map_elements(printable, pl.String)).rename(printable)


def _with_progress(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    with progress.task("Writing rows") as advance:
        for frame in frames:
            yield frame
            advance()


def goes_to_stdout(output: Path | None) -> bool:
    return output is None or str(output) == "-"


def write_rows(frames: pl.DataFrame | Iterable[pl.DataFrame], output: Path | None) -> None:
    """Write to `--output`, or else as CSV to standard output."""
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    path = None if goes_to_stdout(output) else output
    on_screen = path is None and sys.stdout.isatty()
    write_table(map(_for_terminal, frames) if on_screen else _with_progress(frames), path)


def after_kept(answers: pl.DataFrame, rows: pl.DataFrame, keep: list[str] | None) -> pl.DataFrame:
    """The columns of `rows` that `--keep` names, and then the answers for those rows."""
    names = column_names(keep, rows.columns)
    kept = [rows.to_series(find_column(name, rows.columns)) for name in names]
    for column in kept:
        if column.name in answers.columns:
            raise ValueError(
                f"The kept column {show(column.name)} has the name of one that this command "
                "writes. Rename it, or leave it out."
            )
    return pl.DataFrame([*kept, *answers.get_columns()])


def write_report(subject: Any, path: Path | None, X: Any = None, y: Any = None) -> None:
    """Write `--report`, if it was asked for."""
    if path is not None:
        gl.report(subject, path, X=X, y=y)
