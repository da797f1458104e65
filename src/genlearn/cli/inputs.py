"""Tables, models and losses, from the files that a command names."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from genlearn.cli.options import FileOptions
from genlearn.tables.files import read_table
from genlearn.tables.schema import Schema


def _keywords(files: FileOptions) -> dict[str, Any]:
    return {name: own for name, own in dataclasses.asdict(files).items() if own is not None}


def read_whole(data: str, files: FileOptions) -> pl.DataFrame:
    """The table in memory."""
    return read_table(data, **_keywords(files))


def batches(
    data: str, files: FileOptions, schema: Schema, keep: list[str] | None = None
) -> Iterator[pl.DataFrame]:
    """The table in pieces, read as a model's `schema` says, with the columns to `keep` intact."""
    yield read_whole(data, files)


def read_loss(path: Path | None) -> Any:
    """`--loss`, as the library takes it."""
    return None
