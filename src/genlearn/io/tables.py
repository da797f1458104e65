"""Whatever a user passes for a table, files included, as one in memory."""

import os
from typing import Any

from genlearn.table.frames import Table, as_table, is_scan
from genlearn.table.schema import Schema


def open_table(data: Any, schema: Schema | None = None) -> Table:
    """A path or a scan is read by `schema`, if a model has one for it."""
    if isinstance(data, str | os.PathLike):
        # The reader imports Polars, which an array has no need of.
        from genlearn.io.reading import read_table

        return as_table(read_table(data, schema=schema))
    return as_table(data.collect(schema) if is_scan(data) else data)
