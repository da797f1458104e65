"""The only module that holds the rows. Whatever it gives out is public, or a mechanism's answer.

The guarantee rests on three things here:

- Column names, declared types and a file's layout are public. No cell has a say in them.
- A row's code in a column depends on that cell and on earlier answers alone (`cells.py`).
- A person adds at most `max_rows` rows, chosen without regard to anyone else's.

No public method returns, raises or warns of anything else. Keep it so.
"""

import copy
import dataclasses
import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.messages import show_all
from genlearn.core.options import file_setting, option_name
from genlearn.io.databases.addresses import is_database
from genlearn.io.options import ReadOptions
from genlearn.io.reader.casting import settings_of
from genlearn.io.reader.delimited import Delimited
from genlearn.io.reader.forms import Cleaning, Stored
from genlearn.io.reader.layout import HeaderError, is_value
from genlearn.io.reader.origins import Chunk, Hint, Origin, TableFile
from genlearn.io.reader.parquet import Parquet
from genlearn.io.reader.parts import Parts
from genlearn.io.reading import Scan
from genlearn.model.private import cells
from genlearn.model.private.cells import Cells, Form
from genlearn.model.private.coding import Coding, Declared
from genlearn.model.private.mechanisms import Mechanisms, Noisy, Purpose
from genlearn.table.frames import Table, as_table
from genlearn.table.raw import Numbers, as_labels, from_polars

_Result = TypeVar("_Result")
# A column as its source holds it: typed quantities, texts, or Python's objects.
_Raw = Numbers | pl.Series | list[Any]
Columns = tuple[int, ...]


def doubtful_header() -> ValueError:
    return ValueError(
        "The file's first row may be a person's, and a private fit would publish it as the names "
        f"of the columns. If there is no header, pass {file_setting('header_row', 0)}, and else "
        f"the row of names, as in {file_setting('header_row', 1)}."
    )


def _unquoted(read: Callable[[], _Result]) -> _Result:
    """`read`, whose errors may quote a cell or number a row, with one that does neither."""
    try:
        return read()
    except HeaderError:
        error = doubtful_header()
    except (ValueError, pl.exceptions.PolarsError):
        error = ValueError(
            "The file cannot be read as a table. The reason may quote a row, so a private fit does "
            "not give it. To see it, read the file with read_table, or with a command without "
            "--epsilon."
        )
    raise error


def _untested(options: ReadOptions) -> ReadOptions:
    """So that no row is tested for being a total, or for ending early."""
    if options.totals == "skip":
        raise ValueError(
            f"A private fit seeks no totals. Leave them out with {option_name('skip_rows')}."
        )
    return dataclasses.replace(options, totals="keep", ragged="fill")


def _unsupported_format() -> ValueError:
    return ValueError(
        "A private fit takes no workbook or database, since one cell there can change how a whole "
        "column is read. Save the table as CSV."
    )


def scan_of(path: Any, options: ReadOptions) -> Scan:
    if is_database(path):
        raise _unsupported_format()
    return _unquoted(functools.partial(Scan, path, _untested(options)))


def _declared(table: Table, j: int) -> Declared:
    """By the frame's own type for the column. One of objects declares nothing."""
    name, native = table.name(j), table.native
    if table.backend == "numpy":
        dtype = native.dtype
    elif table.backend == "pandas":
        dtype = native.dtypes.iloc[j]
    else:
        dtype = nw.from_native(native).schema.dtypes()[j]
    word = str(dtype).lower()
    if re.match(r"u?int\d|float|double|decimal|date|timestamp|timedelta|duration", word):
        empty = as_table(native[:0] if table.backend != "pandas" else native.iloc[:0]).column(j)
        if isinstance(empty, Numbers):
            return Declared(name, empty.dtype, empty.zone)
    if word.startswith("complex"):
        raise ValueError("Complex data not supported. Pass its parts as two columns.")
    words = {"bool": "bool", "str": "text", "<u": "text", "cat": "category", "enum": "category"}
    return Declared(name, next((words[start] for start in words if word.startswith(start)), ""))


def _from_frame(table: Table, declared: Declared, j: int) -> _Raw:
    if declared.is_quantity:
        return table.column(j)  # type: ignore[return-value]
    if table.backend == "numpy":
        return list(table.native[:, j].tolist())
    if table.backend == "pandas":
        return list(table.native.iloc[:, j].tolist())
    series = nw.from_native(table.native)[:, j]
    return series.to_polars().cast(pl.String) if declared.dtype else list(series.to_list())


def _from_file(parts: Parts, options: ReadOptions, declared: Declared, j: int) -> _Raw:
    name = declared.name
    chunks = _unquoted(lambda: [chunk.column(name) for chunk in parts.chunks({name: Hint()})])
    if (stored := parts.types.get(name)) is None:
        return Cleaning((), escaped=True).worded(pl.concat(chunks).cast(pl.String))
    cleaning = Cleaning(tuple(options.empty), escaped=False)
    series = pl.concat([Stored(stored).read(chunk, cleaning) for chunk in chunks])
    return from_polars(series, name) if declared.is_quantity else series.to_list()  # type: ignore[return-value]


class _Uniform(Delimited):
    """Polars and the row-by-row parser read stray quotes and lone returns differently.

    One ragged row sends its whole piece to the second, so such cells must always go there.
    """

    def _regular(
        self, piece: bytes, row: int, lines: int, wanted: Mapping[str, Hint]
    ) -> Chunk | None:
        plain, mark = r'[^"\r]++|\r\n', re.escape(str(self.separator))
        quoted = rf'(?<![^{mark}\n])"(?:{plain}|"")*+"(?![^{mark}\r\n])'
        is_standard = re.fullmatch(f"(?:{plain}|{quoted})*+".encode(), piece)
        return super()._regular(piece, row, lines, wanted) if is_standard else None


def _plain_parts(scan: Scan) -> Parts:
    """A scan's files, opened anew."""
    parts, options = copy.copy(scan._parts), _untested(scan.options)
    if not all(isinstance(part, Delimited | Parquet) for part in parts.parts):
        raise _unsupported_format()
    binary = {name for part in parts.parts if isinstance(part, Parquet) for name in part.binary}
    if binary := {name for name in binary if scan.kinds.get(name) != "ignored"}:
        raise ValueError(
            f"A private fit takes no column of bytes, since one cell there can change how all are "
            f"read. Store {show_all(sorted(binary))} as text, or give it the kind 'ignored'."
        )
    # The names of folders are cells, so a type that was judged from them is not public.
    in_folders = {name for partition in parts._partitions for name in partition}
    parts.types = {name: dtype for name, dtype in parts.types.items() if name not in in_folders}

    def opened(origin: Origin, part: TableFile) -> TableFile:
        kind = Parquet if isinstance(part, Parquet) else _Uniform
        return kind(origin, dataclasses.replace(options, separator=part.separator))

    parts.parts = _unquoted(lambda: list(map(opened, parts.origins, parts.parts)))
    return parts


def _declared_in_file(scan: Scan, parts: Parts) -> list[Declared]:
    names, types, kinds = scan.columns, parts.types, scan.kinds
    empty = as_table(pl.DataFrame(schema={name: types.get(name, pl.Null) for name in names}))
    columns = [_declared(empty, j)._replace(kind=kinds.get(name)) for j, name in enumerate(names)]
    return [column for column in columns if column.kind != "ignored"]


def _distinct(raw: _Raw) -> tuple[Ints, Floats | pl.Series]:
    """Each row's place among the column's distinct values, and those. An empty cell is one."""
    if isinstance(raw, Numbers):
        # Adding zero turns -0.0 into 0.0, or one row could choose how all zeros are spelt.
        values, places = np.unique(raw.floats() + 0.0, return_inverse=True)
        return places, values
    texts = (
        raw if isinstance(raw, pl.Series) else pl.Series(map(cells.as_text, raw), dtype=pl.String)
    )
    texts = texts.alias("").fill_null("")
    return texts.rank("dense").to_numpy().astype(np.int64) - 1, texts.unique().sort()


def _bounded(people: Ints, max_rows: int) -> Ints:
    """Evenly spaced rows of each person's own. A row whose person is -1 is left out."""
    order = np.argsort(people, kind="stable")
    _, starts, sizes = np.unique(people[order], return_index=True, return_counts=True)
    rank, size = np.arange(len(order)) - starts.repeat(sizes), sizes.repeat(sizes)
    return np.sort(order[(rank * max_rows % size < max_rows) & (people[order] >= 0)])


class Curator:
    """Answers noisy questions about a table. Its attributes without an underscore are public."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, str | os.PathLike):
            data = scan_of(data, ReadOptions())
        self._read: Callable[[Declared, int], _Raw]
        self.guessed_header = False
        if isinstance(data, Scan):
            self._options, self._markers = data.options, tuple(data.options.empty)
            parts = _plain_parts(data)
            is_text = any(isinstance(part, Delimited) for part in parts.parts)
            self.guessed_header = is_text and data.options.header_row is None
            if self.guessed_header and any(map(is_value, data.columns)):
                raise doubtful_header()
            self.columns, self.named = _declared_in_file(data, parts), True
            self._read = functools.partial(_from_file, parts, data.options)
        else:
            table, self._options, self._markers = as_table(data), ReadOptions(), ()
            self.columns = [_declared(table, j) for j in range(table.width)]
            self.named = table.names is not None
            self._read = functools.partial(_from_frame, table)
        self.settings = settings_of(self._options)
        self._kept: Ints | slice = slice(None)
        self._loaded: dict[int, tuple[Ints, Cells]] = {}
        self._codes: dict[int, tuple[NDArray[np.int8], int]] = {}
        self._tables: dict[Columns, Ints] = {}

    def begin(self, mechanisms: Mechanisms, group: int | None) -> None:
        self._mechanisms = mechanisms
        if group is not None:
            places, found = self._column(group)
            # Floats would take two long keys for one.
            raw = self._read(self.columns[group], group)
            people = as_labels(raw).codes.astype(np.int64) if isinstance(raw, Numbers) else places
            people = np.where(found.forms[places] == Form.EMPTY, -1, people)
            self._kept, self._loaded = _bounded(people, mechanisms.max_rows), {}

    @np.errstate(all="ignore")
    def _column(self, j: int) -> tuple[Ints, Cells]:
        if j not in self._loaded:
            column = self.columns[j]
            raw = self._read(column, j)
            places, values = _distinct(raw)
            if isinstance(values, pl.Series):
                found = cells.of_texts(values, self._options, () if column.dtype else self._markers)
            else:
                found = cells.of_quantities(values, column.dtype)
            self._loaded[j] = places[self._kept].astype(np.int32), found
        return self._loaded[j]

    @np.errstate(all="ignore")
    def _coded(self, j: int, coding: Coding) -> Ints:
        places, found = self._column(j)
        if coding.cuts is None:
            labels = found.labels.str.to_lowercase() if coding.is_truth else found.labels
            codes = positions(labels.to_list(), coding.column.levels)
            unlisted = np.where(found.forms == Form.EMPTY, coding.empty, coding.other)
            return np.where(codes < 0, unlisted, codes)[places]
        return coding.bins_of(found.seconds if coding.is_time else found.numbers)[places]

    def size(self, purpose: Purpose) -> Noisy:
        return self._mechanisms.counts(np.array([len(self._column(0)[0])]), purpose)

    def repeats(self, j: int, purpose: Purpose) -> Noisy:
        """How many filled cells are the first of their value, and how many are not."""
        places, found = self._column(j)
        filled = places[found.forms[places] != Form.EMPTY]
        first = len(np.unique(filled))
        return self._mechanisms.counts(np.array([first, len(filled) - first]), purpose)

    def forms(self, j: int, purpose: Purpose) -> Noisy:
        """How many cells have each `Form`. Python's strings are text, however they read."""
        places, found = self._column(j)
        forms = found.forms[places]
        if not self.columns[j].dtype and isinstance(raw := self._read(self.columns[j], j), list):
            is_text = np.array([isinstance(value, str) for value in raw], bool)[self._kept]
            forms = np.where(is_text & (forms != Form.EMPTY), Form.TEXT, forms)
        return self._mechanisms.counts(np.bincount(forms, minlength=len(Form)), purpose)

    def levels(self, j: int, purpose: Purpose) -> list[str]:
        """The common values, as text."""
        places, found = self._column(j)
        labels = found.labels.cast(pl.String).gather(places[found.forms[places] != Form.EMPTY])
        # OpenDP takes C strings, which end at a NUL.
        counts = Counter(labels.filter(~labels.str.contains("\0", literal=True)).to_list())
        return self._mechanisms.common(counts, purpose)

    def histogram(self, j: int, coding: Coding, purpose: Purpose) -> Noisy:
        counts = np.bincount(self._coded(j, coding), minlength=coding.width)
        return self._mechanisms.counts(counts, purpose)

    def fix(self, j: int, coding: Coding, merged: Ints) -> None:
        """From now on, the column's code `c` counts in its cell `merged[c]` of any table."""
        self._codes[j] = merged.astype(np.int8)[self._coded(j, coding)], int(merged.max()) + 1
        del self._loaded[j]

    def _table(self, columns: Columns) -> Ints:
        if columns not in self._tables:
            codes, shape = zip(*(self._codes[j] for j in columns), strict=True)
            places = np.ravel_multi_index(codes, shape)
            self._tables[columns] = np.bincount(places, minlength=int(np.prod(shape)))
        return self._tables[columns]

    def marginal(self, columns: Columns, purpose: Purpose) -> Noisy:
        return self._mechanisms.counts(self._table(columns), purpose)

    def worst(
        self, guesses: Sequence[tuple[Columns, Ints, int]], slack: int, purpose: Purpose
    ) -> Columns:
        """Of some columns, their expected counts and a weight: those with the most weighted error.

        A cell's error counts beyond `slack`. Whole numbers keep the sensitivity exact.
        """
        scores = [
            weight * np.maximum(abs(self._table(columns) - expected) - slack, 0).sum()
            for columns, expected, weight in guesses
        ]
        sensitivity = max(weight for *_, weight in guesses)
        return guesses[self._mechanisms.largest(np.array(scores), sensitivity, purpose)][0]
