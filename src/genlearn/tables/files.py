"""Reading a table from a file."""

import os
from pathlib import Path

import polars as pl


def read_table(path: str | os.PathLike[str]) -> pl.DataFrame:
    """Read a CSV or Parquet file."""
    if Path(path).suffix.lower() == ".parquet":
        return pl.read_parquet(Path(path))
    return pl.read_csv(Path(path), infer_schema_length=None)
