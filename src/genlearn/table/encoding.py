"""From a table to cells: C-ordered float64 rows, made one block at a time."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.extents import count_unusual
from genlearn.core.kernels.tiles import weave
from genlearn.core.kernels.vectors import LANES
from genlearn.core.levels import positions
from genlearn.core.messages import BatchWarning, RowError, show, warn
from genlearn.table.frames import Table
from genlearn.table.kernels import SMALL, copy_codes, recode_small
from genlearn.table.meanings.base import MEANINGS
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw, as_labels
from genlearn.table.schema import Column, Schema, match_columns

# Until flags are set, this marks a level that the model never saw: it is unknown, but not empty.
_UNSEEN = -1.0
_FEW_STRAYS = 10


def _as_number(level: Any, column: Column) -> float:
    try:
        if column.dtype in ("date", "datetime") and level is not None:
            return float(Numbers(np.array([level], "datetime64[us]"), column.dtype).floats()[0])
        return np.nan if level is None else float(level)
    except (TypeError, ValueError):
        wanted = "dates, such as 2024-12-31" if column.dtype in ("date", "datetime") else "numbers"
        raise ValueError(
            f"Column {show(column.name)} must hold {wanted}, but holds {show(level)}. "
            "Correct that cell or leave it empty."
        ) from None


def _is_small(level: Any) -> bool:
    return type(level) in (int, float) and 0 <= level < SMALL and level == int(level)


class Encoder:
    """Reads one table by one schema. `strays` notes, by cell, a value that counted as empty."""

    __slots__ = ("_counted_from_zero", "_readers", "_small", "places", "schema", "strays", "table")

    def __init__(self, schema: Schema, table: Table, skip: tuple[int, ...] = ()) -> None:
        self.schema, self.table = schema, table
        self.places = match_columns(schema, table, skip)
        self.strays: dict[int, Any] = {}
        self._small: dict[int, Floats] = {}
        self._readers: list[Callable[[slice], Floats]] | None = None
        self._counted_from_zero = False
        matrix = table.matrix
        by_rows = matrix is not None and not skip and abs(matrix.strides[1]) <= matrix.strides[0]
        if by_rows and schema.all_numbers:
            return
        readers = [self._reader(j, column) for j, column in enumerate(schema.columns)]
        recoded = len(self._small) == len(schema.cells_of("category")) - len(readers) * schema.flags
        if not (by_rows and recoded and len(readers) == table.width):
            self._readers = readers
        elif matrix is not None and matrix.dtype.kind in "iu" and matrix.dtype.isnative:
            self._counted_from_zero = not schema.flags and all(
                column.kind == "category" and column.levels == tuple(range(len(column.levels)))
                for column in schema.columns
            )

    def _reader(self, j: int, column: Column) -> Callable[[slice], Floats]:
        raw = column.read(self.table.column(self.places[j]))
        if column.kind == "number" and raw.dtype == "text":
            raw = self._as_in_file(raw, column)
        if isinstance(raw, Numbers):
            if column.kind != "category":
                return self._in_units(raw, column).floats
            if raw.dtype not in TIME_UNITS and all(map(_is_small, column.levels)):
                self._small[j] = np.full(SMALL, np.nan)
                self._small[j][np.array(column.levels, int)] = np.arange(len(column.levels))
                return raw.floats
        labels = as_labels(raw)
        values = self._lookup(j, column, labels)
        return lambda rows: values.take(labels.codes[rows])

    def _as_in_file(self, raw: Raw, column: Column) -> Raw:
        """Text, read as the training file's was. What does not fit that is left as it is."""
        for kind in MEANINGS:
            if meaning := kind.of_file(column, dict(self.schema.file_options)):
                with contextlib.suppress(ValueError):
                    return meaning.read(raw, column.name)
        return raw

    @staticmethod
    def _in_units(raw: Numbers, column: Column) -> Numbers:
        """A date and a datetime are counted in the unit of the column that was trained on."""
        if raw.dtype not in TIME_UNITS:
            return raw
        if column.dtype not in TIME_UNITS or (raw.dtype == "duration") != (
            column.dtype == "duration"
        ):
            raise ValueError(
                f"Column {show(column.name)} is of type {raw.dtype}, but was {column.dtype} in "
                "training. Convert it to that type."
            )
        return Numbers(raw.values, column.dtype)

    def _lookup(self, j: int, column: Column, labels: Labels) -> Floats:
        """The cell for each of the table's own codes, and last for a missing one."""
        if column.kind != "category":
            return np.array([*(_as_number(level, column) for level in labels.levels), np.nan])
        values = np.append(positions(labels.levels, column.levels), np.nan)
        values[labels.empty_codes] = np.nan
        if column.rare is not None:
            unseen = values == _UNSEEN
            values[unseen] = column.n_named
            # So many more than in training are likelier a change of spelling than rare people.
            strays = np.flatnonzero(unseen[labels.codes])
            if len(strays) > _FEW_STRAYS + 4 * column.rare.share * len(labels):
                self.strays[j] = labels.levels[labels.codes[strays[0]]]
        elif (values == _UNSEEN).any():
            used = labels.used()[0]
            unseen = np.flatnonzero(positions(used, column.levels) < 0)
            if len(unseen):
                self.strays[j] = used[unseen[0]]
        return values

    def cells(self, rows: slice | Ints) -> Floats:
        """The encoded rows, which ascend. They may be the caller's own memory: do not write."""
        if not isinstance(rows, slice):
            return self._picked(rows)
        if self._readers is None:
            assert self.table.matrix is not None
            if self.schema.all_numbers:
                return np.ascontiguousarray(self.table.matrix[rows], dtype=np.float64)
            if self._counted_from_zero:
                # Such an array is nearly always its own encoding, which is quicker to test than do.
                codes = read_only(np.ascontiguousarray(self.table.matrix[rows]))
                if copy_codes(codes, self.schema.widths, cells := np.empty(codes.shape)):
                    return cells
            cells = np.array(self.table.matrix[rows], dtype=np.float64, order="C")
        else:
            cells = woven([read(rows) for read in self._readers])
        return cells if self.schema.all_numbers else self._finished(cells)

    def _picked(self, rows: Ints) -> Floats:
        # Scattered rows are read in stretches, so that few are converted at a time.
        step = max(1, 2**19 // len(self.schema.widths))
        stretches = np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1)
        return np.concatenate([self.cells(slice(s[0], s[-1] + 1))[s - s[0]] for s in stretches])

    def _finished(self, cells: Floats) -> Floats:
        flags = np.isnan(cells) if self.schema.flags else None
        if self._small:
            columns, strays = np.array(list(self._small)), np.full(len(self._small), np.nan)
            recode_small(cells, columns, np.array(list(self._small.values())), strays)
            for at in np.flatnonzero(~np.isnan(strays)):
                self.strays.setdefault(int(columns[at]), strays[at])
        for j in list(self.strays):
            if self.schema.columns[j].kind == "category":
                cells[cells[:, j] == _UNSEEN, j] = np.nan
        for j in self.schema.recoded:
            cells[:, j] = self.schema.columns[j].encoded(cells[:, j])
        if len(present := self.schema.cells_of("presence")):
            part = cells[:, present]
            cells[:, present] = np.where(np.isfinite(part), part > 0, part)
        return cells if flags is None else np.concatenate([cells, flags], axis=1)

    def checked_cells(self, rows: slice) -> Floats:
        """Like `cells`, but raises at an infinite value."""
        cells = read_only(self.cells(rows))
        if count_unusual(cells)[1]:
            raise infinite_value(self.schema, cells, range(rows.start, rows.stop))
        return cells

    def warn_of_strays(self) -> None:
        if self.strays:
            found = sorted(self.strays.items())
            listed = [
                f"{show(value)} in column {show(self.schema.cell_name(j))}" for j, value in found
            ]
            more = f" and more in {len(found) - 5} other columns" if len(found) > 5 else ""
            fact = "Unseen categories and values outside every class's support count as empty cells"
            if any(j < len(self.places) and self.schema.columns[j].rare for j, _ in found):
                fact += ", or as rare levels in a column that had some"
            warn(BatchWarning(f"{fact}: {', '.join(listed[:5])}{more}.", "strays"))


def woven(columns: list[Floats]) -> Floats:
    """The C-ordered matrix of contiguous float64 columns."""
    cells = np.empty((len(columns[0]), len(columns)))
    padded = [read_only(column) for column in columns]
    padded += padded[-1:] * (LANES - 1)
    for j in range(0, len(columns), LANES):
        weave(tuple(padded[j : j + LANES]), cells, j)
    return cells


def infinite_value(schema: Schema, cells: Floats, rows: range | Ints) -> ValueError:
    """The error for the first infinite cell; `rows` are the rows' numbers in their table."""
    i, j = np.argwhere(np.isinf(cells))[0]
    return RowError(
        f"Column {show(schema.cell_name(j))} holds an infinite value ({cells[i, j]}) in row "
        f"{rows[i]}, counting from 0. Replace it with a number, or leave the cell empty."
    )
