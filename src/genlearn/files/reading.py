"""Reading a table from a file."""

from typing import Any

import polars as pl

from genlearn.files.options import ReadOptions
from genlearn.files.reader.casting import Reader
from genlearn.files.reader.parts import Parts
from genlearn.tables.schema import Schema


def read_table(path: Any, *, schema: Schema | None = None, **options: Any) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet or xlsx file, gzipped or not, into a Polars frame.

    The separator, the header, the decimal mark and each column's type are found from the file.
    What it leaves ambiguous raises a ValueError that names the option that settles it.

    Parameters
    ----------
    path : path, glob, "-" for standard input, or open file
    schema : optional
        The columns of a fitted model, which then decide the types. Other columns stay text.
    **options
        separator, decimal, thousands, encoding, header_row, skip_rows, sheet, empty, units,
        date_order, kinds, totals, ragged, duplicates and case: see docs/files.md.

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("Ward 3\\n\\ndose;sex\\n1,5;f\\nNA;m\\n")).rows()
    [(1.5, 'f'), (None, 'm')]
    """
    chosen = ReadOptions.of(options)
    return Reader(Parts(path, chosen), chosen, schema).collect()
