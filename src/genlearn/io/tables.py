"""Whatever a user passes for a table, files included, as one in memory."""

import os
from typing import Any

import genlearn.io.text_quantities  # noqa: F401 (it registers its meanings)
from genlearn.table.frames import Table, as_table, is_scan
from genlearn.table.row_order import require_order_for_answers
from genlearn.table.schema import Schema


def open_table(data: Any, schema: Schema | None = None) -> Table:
    """A path or a scan is read by `schema`, if a model has one and will answer for its rows."""
    if isinstance(data, str | os.PathLike):
        # The reader imports Polars, which an array has no need of.
        from genlearn.io.reading import read_table

        return as_table(read_table(data, schema=schema))
    if is_scan(data):
        return as_table(data.collect(schema))
    if schema is not None and not isinstance(data, Table):
        require_order_for_answers(data)
    return as_table(data)
