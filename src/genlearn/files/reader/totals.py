"""The rows of totals that spreadsheets carry at the foot of a table."""

import re

import numpy as np
import polars as pl

from genlearn.core.messages import show
from genlearn.core.options import file_setting
from genlearn.files.options import ReadOptions
from genlearn.files.reader.chunks import Chunk, nameless

_LABEL = re.compile(
    r"(?i)((grand|sub|overall|column)[ -]?)?"
    r"(totals?|totale|totaal|sum|summe|somme|suma|gesamt|(?P<middle>average|mean|median))"
    r"\s*(:|\(.*\))?"
)
_FOOT = 3


def _label(cells: pl.DataFrame, i: int) -> str | None:
    """The word that announces row `i` as totals, unless it is an ordinary level of its column."""
    columns = nameless(cells)
    row = zip(columns, cells.row(i), strict=True)
    texts = [(column, cell) for column, cell in row if isinstance(cell, str) and cell.strip()]
    words = [(column, cell) for column, cell in texts if any(map(str.isalpha, cell))]
    matches = [_LABEL.fullmatch(cell.strip()) for _, cell in words]
    if not (matches and matches[0] and all(matches)):
        return None
    column, cell = words[0]
    # "average" is also a rating, so it must stand where a label would, under enough rows.
    if matches[0]["middle"] and (column is not columns[0] or cells.height < 10):
        return None
    return cell if (column == cell).sum() == 1 else None


def _adds_up(cells: pl.DataFrame) -> bool:
    """Whether the last row holds nothing but the sums of the rows above."""
    sums = 0
    for column in nameless(cells):
        if column[-1] is None or not str(column[-1]).strip():
            continue
        text = column.cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
        values = text.cast(pl.Float64, strict=False).to_numpy()
        above = values[:-1][np.isfinite(values[:-1])]
        if np.count_nonzero(above) < 5 or not np.isclose(above.sum(), values[-1], 1e-6, 0):
            return False
        sums += 1
    return sums > 0 and cells.width > 1


def without_totals(chunk: Chunk, options: ReadOptions, whole: bool) -> Chunk:
    """Deal with totals in a file's last chunk, which may be its `whole`."""
    cells = chunk.cells
    if options.totals == "keep" or not cells.height:
        return chunk
    foot = range(max(cells.height - _FOOT, 2 * whole), cells.height)
    found = {i: f"it says {show(label)}" for i in foot if (label := _label(cells, i))}
    if not found and whole and _adds_up(cells):
        found[cells.height - 1] = "it is the sum of the rows above"
    if found and options.totals == "error":
        i, reason = next(iter(found.items()))
        raise ValueError(
            f"Row {chunk.rows[i]} of {chunk.label} looks like a row of totals: {reason}. Leave it "
            f"out with {file_setting('totals', 'skip')}, or use it with "
            f"{file_setting('totals', 'keep')}."
        )
    return chunk.without(tuple(chunk.rows[list(found)]))
