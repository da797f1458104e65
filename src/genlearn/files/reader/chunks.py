"""What every format of file yields: stretches of rows that know where they came from."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from genlearn.core import Ints

# Matches the apostrophe that keeps a spreadsheet from running a cell, and captures what follows.
ESCAPED = r"^'('*[=+\-@\t\r])"


class Chunk(NamedTuple):
    """Cells, as text unless the file or a `Hint` gave their type, and each row's number.

    `passed_over` numbers the rows that had nothing but separators.
    """

    cells: pl.DataFrame
    rows: Ints
    label: str
    passed_over: tuple[int, ...] = ()

    def where(self, i: int) -> str:
        return f"row {self.rows[i]} of {self.label}"

    def column(self, name: str) -> pl.Series:
        """Without its name, as in `nameless`."""
        return self.cells[name].alias("")

    def only(self, kept: pl.Series) -> "Chunk":
        if kept.all():
            return self
        return self._replace(cells=self.cells.filter(kept), rows=self.rows[kept.to_numpy()])

    def without_blank(self, blank: pl.Series) -> "Chunk":
        # With one column there is no separator, so such a row is just an empty line.
        rows = self.rows[blank.to_numpy()].tolist() if self.cells.width > 1 else []
        return self.only(~blank)._replace(passed_over=(*self.passed_over, *rows))

    def without(self, rows: tuple[int, ...]) -> "Chunk":
        return self.only(pl.Series(~np.isin(self.rows, rows))) if rows else self


class Hint(NamedTuple):
    """The type that a column will probably parse as, and the marker of its empty cells."""

    dtype: type[pl.DataType] = pl.String
    marker: str | None = None


class TableFile(Protocol):
    """One file. `types` has the columns that are typed in the file itself."""

    label: str
    names: list[str]
    types: Mapping[str, pl.DataType]
    separator: str | None

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        """At least one chunk with at least the wanted columns, each as a job for any thread."""


def nameless(cells: pl.DataFrame) -> list[pl.Series]:
    """The columns without their names. A series' methods take one such as ^a$ for a pattern."""
    return [column.alias("") for column in cells]


def blank_rows(cells: pl.DataFrame) -> pl.Series:
    """Whether each row has nothing in it but spaces."""
    blank = pl.repeat(True, cells.height, eager=True)
    # Numbers are the quickest to rule a row out, and a comparison is quicker than stripping.
    for column in sorted(nameless(cells), key=lambda column: column.dtype == pl.String):
        if column.dtype == pl.String:
            blank &= (column < "!").fill_null(True)
            if blank.any():
                blank &= (column.str.strip_chars() == "").fill_null(True)
        else:
            blank &= column.is_null()
        if not blank.any():
            break
    return blank
