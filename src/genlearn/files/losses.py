"""A table of losses, whose header may be numbers and whose cells may be formulas."""

import dataclasses
from typing import Any

import polars as pl

from genlearn.core.loss import loss_of_rows
from genlearn.files.options import ReadOptions
from genlearn.files.reader.casting import Reader
from genlearn.files.reader.chunks import nameless
from genlearn.files.reader.numerals import MEASURE, NUMERAL
from genlearn.files.reader.parts import Parts
from genlearn.files.reader.recalling import settings_of
from genlearn.tables.schema import Schema


def _header(path: Any, options: ReadOptions) -> dict[str, Any]:
    """The options that pass over any titles, which leave the last column empty."""
    chunk = Parts(path, dataclasses.replace(options, header_row=0, ragged="fill")).head()[0]
    columns = [column.str.strip_chars().fill_null("") for column in nameless(chunk.cells)]
    columns = [column for column in columns if (column != "").any()]
    if not columns:
        return {}
    top = (columns[-1] != "").arg_true()[0]
    # A labelled table has a word or nothing in its corner.
    numbers = all(column.str.contains(NUMERAL)[top] for column in columns)
    if numbers and len(columns) == chunk.cells.height - top:
        return {"header_row": 0, "skip_rows": chunk.rows[:top].tolist()}
    return {"header_row": int(chunk.rows[top])}


def read_losses(path: Any, like: ReadOptions) -> Any:
    """A mapping from class and action, or a square list if the table has no labels.

    `like` are the options of the data. Their notation of numbers holds unless this file's differs.
    """
    # No class's name may be taken for an empty cell or a row of totals.
    options = ReadOptions(encoding=like.encoding, empty=(), totals="keep", case="keep")
    if not Parts(path, dataclasses.replace(options, header_row=0)).types:
        options = dataclasses.replace(options, **_header(path, options))
    parts, labelled = Parts(path, options), options.header_row != 0
    texts = Reader(parts, options, Schema((), named=True)).collect()
    cells = pl.concat([column.cast(pl.String) for column in nameless(texts)]).drop_nulls()
    # Formulas pass for empty cells while the numbers are read, and then take their places again.
    formulas = cells.filter(~cells.str.contains(MEASURE)).to_list()
    kinds = {name: "number" if j >= labelled else "category" for j, name in enumerate(parts.names)}
    options = dataclasses.replace(options, empty=formulas, kinds=kinds)
    numbers = Reader(parts, options, recalled=settings_of(like)).collect()
    rows = [
        [text if j < labelled or number is None else number for j, (text, number) in enumerate(row)]
        for row in map(zip, texts.iter_rows(), numbers.iter_rows())
    ]
    return loss_of_rows(parts.names, rows, str(path)) if labelled else rows
