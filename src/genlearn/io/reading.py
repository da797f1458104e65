"""Reading a table from files: whole, as a scan that takes a stretch at a time, or as a loss."""

import copy
import dataclasses
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from genlearn.core.loss import loss_of_rows
from genlearn.io.options import ReadOptions
from genlearn.io.reader.casting import Reader, settings_of
from genlearn.io.reader.notations import MEASURE, NUMERAL, Notation, shows_decimal
from genlearn.io.reader.origins import nameless
from genlearn.io.reader.parts import Parts
from genlearn.io.sources.base import uniform
from genlearn.table.frames import as_table
from genlearn.table.grouping import Grouping
from genlearn.table.schema import Schema, Settings, find_column


def read_table(path: Any, *, schema: Schema | None = None, **options: Any) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet or xlsx file, gzipped or not, or a database's table, as a frame.

    The separator, the header, the decimal mark and each column's type are found from the file.
    What it leaves ambiguous raises a ValueError that names the option that settles it.

    Parameters
    ----------
    path : path, glob, "-" for standard input, open file, or PostgreSQL URL
    schema : optional
        The columns of a fitted model, which then decide the types. Other columns stay text.
    **options
        separator, decimal, thousands, encoding, header_row, skip_rows, sheet, table, empty,
        units, date_order, kinds, totals, ragged, duplicates and case: see docs/files.md.

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("Ward 3\\n\\ndose;sex\\n1,5;f\\nNA;m\\n")).rows()
    [(1.5, 'f'), (None, 'm')]
    """
    chosen = ReadOptions.of(options)
    return Reader(Parts(path, chosen), chosen, schema).collect()


class Scan:
    """A table that stays on disk. Pass it to a model's `fit`, `predict` and the like."""

    def __init__(self, path: Any, options: ReadOptions) -> None:
        self._parts, self.options = Parts(path, options), options
        self._recalled: Settings = ()

    def __repr__(self) -> str:
        return f"<scan of {self._parts.label}: {len(self._parts.names)} columns>"

    @property
    def columns(self) -> list[str]:
        return list(self._parts.names)

    @property
    def kinds(self) -> dict[str, str]:
        """That option, by the columns' own names."""
        names = self.columns
        return {names[find_column(key, names)]: kind for key, kind in self.options.kinds.items()}

    @property
    def paths(self) -> list[Path]:
        """The files on disk; none if any rows come from a stream."""
        places = [origin.place for origin in self._parts.origins]
        paths = [place for place in places if isinstance(place, Path)]
        return paths if paths == places else []

    @cached_property
    def _own_reader(self) -> Reader:
        # Kept, because settling the columns' types may have taken a pass.
        return Reader(self._parts, self.options, recalled=self._recalled)

    def _recalling(self, settings: Settings) -> "Scan":
        """The same files, to be read as earlier ones were."""
        return self._reread(self.options, settings) if settings else self

    def _reread(self, options: ReadOptions, recalled: Settings | None = None) -> "Scan":
        """The same files, with other options for their cells."""
        scan = copy.copy(self)
        scan.options, scan._recalled = options, self._recalled if recalled is None else recalled
        vars(scan).pop("_own_reader", None)
        return scan

    def _reader(self, schema: Schema | None = None) -> Reader:
        return self._own_reader if schema is None else Reader(self._parts, self.options, schema)

    def frames(self, schema: Schema | None = None) -> Iterator[pl.DataFrame]:
        """The rows in order, as frames of a few megabytes, typed by a model's `schema` if given."""
        return self._reader(schema).frames()

    def collect(self, schema: Schema | None = None) -> pl.DataFrame:
        """The whole table, as `read_table` gives it."""
        return self._reader(schema).collect()

    def sample(self, n: int, seed: Any = None) -> pl.DataFrame:
        """`n` rows drawn without replacement, in their order; all rows if there are no more."""
        return self._sample(n, seed, None)

    def _sample(self, n: int, seed: Any, grouping: Grouping | None) -> pl.DataFrame:
        """The rows of a group draw one key, and so are taken together."""
        if n < 1:
            raise ValueError(f"A sample must have at least one row, not {n}.")
        rng, keys, bar = np.random.default_rng(seed), np.empty(0), 1.0
        held: list[pl.DataFrame] = []
        start, salt = 0, int(rng.integers(2**63)) if grouping else 0
        # Each row draws a key, and the n smallest keys win.
        for frame in self.frames():
            codes = grouping.codes(as_table(frame), start) if grouping else None
            drawn = rng.random(frame.height) if codes is None else uniform(codes, salt)
            start += frame.height
            held.append(frame.filter(drawn <= bar))
            keys = np.append(keys, drawn[drawn <= bar])
            if len(keys) > 2 * n:
                bar = np.partition(keys, n - 1)[n - 1]
                held, keys = [pl.concat(held).filter(keys <= bar).rechunk()], keys[keys <= bar]
        return pl.concat(held)[np.sort(np.argsort(keys)[:n])]


def scan_table(path: Any, **options: Any) -> Scan:
    """Open files as one table, which models then read in bounded memory.

    Parameters
    ----------
    path : path, glob, folder, list of those, "-" for standard input, or PostgreSQL URL
        The files must have the same columns, in any order.
    **options
        Those of `read_table`.

    Examples
    --------
    >>> import io
    >>> table = scan_table(io.StringIO("dose,outcome\\n1.5,well\\n0.5,sick\\n"))
    >>> [frame.shape for frame in table.frames()]
    [(2, 2)]
    """
    return Scan(path, ReadOptions.of(options))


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


def _with_points(formula: str, marks: dict[str, Any]) -> str:
    """A formula whose numbers have the file's `marks`, as a program would write it.

    Arithmetic has no other use for a comma, so only one as in 1,234 needs a known mark.
    """

    def plain(found: re.Match[str]) -> str:
        if not found["number"]:
            return found[0]
        text = pl.Series([found[0]])
        notation = Notation(marks.get("decimal", "."), marks.get("thousands"))
        if shows_decimal(text, ","):
            notation = Notation(",", ".")
        return found[0] if notation.floats(text)[0] is None else str(notation.plain(text)[0])

    return re.sub(r"`[^`]*`|(?P<number>(?<![\w.,])\d[\d.,]*\d)", plain, formula)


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
    reader = Reader(parts, options, recalled=settings_of(like))
    numbers, marks = reader.collect(), dict(reader.settings())

    def cost(text: Any, number: float | None) -> Any:
        if number is not None:
            return number
        return _with_points(text, marks) if isinstance(text, str) else text

    rows = [
        [pair[0] if j < labelled else cost(*pair) for j, pair in enumerate(row)]
        for row in map(zip, texts.iter_rows(), numbers.iter_rows())
    ]
    return loss_of_rows(parts.names, rows, str(path)) if labelled else rows
