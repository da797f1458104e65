"""A table in memory, with its labels and weights, as a source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import in_order, positions
from genlearn.core.messages import RowError, show, show_all, warn
from genlearn.io.sources.base import Block, Blocks, reduced_rows
from genlearn.io.tables import open_table
from genlearn.table.encoding import Encoder
from genlearn.table.frames import Table, as_column, is_label
from genlearn.table.group_search import find_grouping
from genlearn.table.grouping import mixed
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw, as_labels
from genlearn.table.row_order import unordered
from genlearn.table.schema import (
    Column,
    Reading,
    Schema,
    TableShape,
    find_column,
    infer_schema,
    match_columns,
)
from genlearn.table.screening import screen, with_times_read

# Up to this many cells are kept encoded between folds; more are encoded again in each.
_KEPT_CELLS = 2**20
# A sample takes a long group's rows from stretches of so many rows of the table.
_STRETCH = 64


def side_column(table: Table, values: Any, option: str) -> tuple[Raw, str | None, tuple[int, ...]]:
    """Values given beside a table or as the name of one of its columns.

    Returns them with their name, and with their position if they are in the table.
    """
    names = list(table.names or ())
    # A single number for the weights is more likely meant as the weight of every row.
    if option == "y" and is_label(values) and not isinstance(values, str):
        if table.backend == "pandas" and table.names is None:
            labels = table.native.columns.tolist()
            if labels.count(values) != 1:
                raise ValueError(
                    f"y must name one of the columns {show_all(labels)}, not {values}."
                )
            return table.column(position := labels.index(values)), str(values), (position,)
        values = str(values)
    if isinstance(values, str):
        if table.names is None:
            raise ValueError(
                f"{option} names the column {show(values)}, but the table's columns have no "
                "names. Pass the values themselves."
            )
        position = find_column(values, names)
        return table.column(position), names[position], (position,)
    if not table.ordered:
        remedy = f"Keep {option} as a column of the frame, and pass that column's name."
        raise unordered(f"the values of {option}", remedy)
    raw, name = as_column(values, option)
    if len(raw) != table.n_rows:
        raise ValueError(
            f"{option} has {len(raw)} values, but the table has {table.n_rows} rows: inconsistent "
            "numbers of samples. Give one for each row."
        )
    return raw, name, ()


def as_weights(raw: Raw) -> Floats:
    if isinstance(raw, Labels):
        # Booleans count, and so does text, which is how a file read for a model holds them.
        try:
            values = np.array([np.nan if x is None else float(x) for x in [*raw.levels, None]])
        except (TypeError, ValueError) as error:
            raise ValueError(f"Weights must be numbers: {error}.") from None
        raw = Numbers(values[raw.codes], "float64")
    weights = raw.floats()
    wrong = ~(np.isfinite(weights) & (weights >= 0))
    if wrong.any():
        raise RowError(
            f"Weights must be finite and not negative, but row {wrong.argmax()}, counting from 0, "
            f"has {show(weights[wrong][0])}."
        )
    return weights


@dataclass(frozen=True)
class NumericReading(Reading):
    """Reads the target as a number. Blocks then have it as a last cell, and have no labels."""


def as_target(raw: Raw, name: str) -> Floats:
    """The numbers of a target. Text counts if it spells numbers, as in a file read for a model."""
    if isinstance(raw, Numbers):
        if raw.dtype in TIME_UNITS:
            raise ValueError(
                f"The target {show(name)} holds times ({raw.dtype}). Convert it to numbers, such "
                "as the days since some start."
            )
        return raw.floats()
    values, used = np.full(len(raw.levels) + 1, np.nan), raw.used()[0]
    for code, level in zip(positions(used, raw.levels), used, strict=True):
        try:
            values[code] = float(level)
        except (TypeError, ValueError):
            raise ValueError(
                f"The target {show(name)} holds text, such as {show(level)}, where numbers are "
                "needed. Correct or empty such cells. If they are classes, fit a classifier."
            ) from None
    return values.take(raw.codes)


class LabelledRows:
    """Rows in memory with their labels and weights, which are values, names of columns or None.

    Only rows of positive weight count, and there may be none.
    """

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.table = table = open_table(X)
        self.skip: tuple[int, ...] = ()
        self.weights: Floats | None = None
        self.kept: Ints | None = None
        self._y: Raw | None = None
        if weights is not None:
            raw, _, self.skip = side_column(table, weights, "sample_weight")
            self.weights = as_weights(raw)
            self.kept = None if self.weights.all() else np.flatnonzero(self.weights)
        if y is not None:
            self._y, self._name, place = side_column(table, y, "y")
            self.skip += place
        self.n_rows = table.n_rows if self.kept is None else len(self.kept)

    @cached_property
    def labels(self) -> Labels | None:
        return None if self._y is None else as_labels(self._y)

    @cached_property
    def numbers(self) -> Floats:
        assert self._y is not None
        return as_target(self._y, self._name or "y")

    def target(self, reading: Reading) -> tuple[Column | None, bool]:
        """`classes`, unless the target is to be read as a number."""
        if not isinstance(reading, NumericReading):
            return self.classes()
        return Column(self._name or "y", "number", "float64"), bool(np.isnan(self.numbers).any())

    def classes(self) -> tuple[Column | None, bool]:
        """The target, and whether some row has no label."""
        if self.labels is None:
            return None, False
        found, unlabeled = self.labels.used(self.kept)
        return Column(self._name or "y", "category", self.labels.dtype, in_order(found)), unlabeled

    def skip_copy_of_target(self) -> None:
        """Labels that were taken from the table, and left in it, would predict themselves."""
        names = self.table.names or ()
        if self._y is None or self._name not in names or names.index(self._name) in self.skip:
            return
        leaked = as_labels(self.table.column(names.index(self._name)))
        labels = self.labels
        if labels and leaked.levels == labels.levels and np.array_equal(leaked.codes, labels.codes):
            self.skip += (names.index(self._name),)
            warn(
                f"The target {show(self._name)} is also a column of X, and is not used as an input."
            )

    def screened(self, reading: Reading) -> Reading:
        """`reading`, with the groups that the first rows show, and without key or identifiers."""
        if not reading.seeks_groups:
            return screen(self.table, reading, self.kept, self.weights, self.skip)
        names = [self.table.name(j) for j in range(self.table.width) if j not in self.skip]
        stated = {names[find_column(key, names)]: kind for key, kind in reading.kinds.items()}
        options = reading.group, reading.time, self.kept, self.skip, self._y, stated
        if grouping := find_grouping(with_times_read(self.table, stated), *options):
            kinds: dict[Any, str] = dict(stated)
            if grouping.kind == "key":
                kinds[grouping.columns[0]] = "ignored"
            if grouping.time:
                kinds.setdefault(grouping.time, "number")
            reading = replace(reading, kinds=kinds, grouping=grouping)
        return screen(self.table, reading, self.kept, self.weights, self.skip)

    def shape(self, reading: Reading) -> TableShape | None:
        """None if no row counts."""
        if not self.n_rows:
            return None
        schema = infer_schema(self.table, reading, self.kept, self.skip)
        pairs = zip(schema.columns, match_columns(schema, self.table, self.skip), strict=True)
        filled = [self._has_value(column, place) for column, place in pairs]
        target, unlabeled = self.target(reading)
        return TableShape(schema, target, filled, self.n_rows, unlabeled)

    def _has_value(self, column: Column, place: int) -> bool:
        if column.kind == "category":
            return bool(column.levels)
        raw = self.table.column(place)
        if isinstance(raw, Labels):
            return bool(raw.used(self.kept)[0])
        if self.kept is not None:
            return not np.isnan(raw.floats()[self.kept]).all()
        # The first rows nearly always settle it, which saves converting the column.
        return not (np.isnan(raw.floats(slice(64))).all() and np.isnan(raw.floats()).all())

    def blocks(
        self, schema: Schema, target: Column | None, start: int | Ints = 0, size: int | None = None
    ) -> Sequence[Block]:
        """The rows, encoded by the whole table's schema and classes.

        They are numbered from `start`, unless that has a number for each.
        """
        size = size or reduced_rows(len(schema.widths), self.n_rows)
        return _Encoded(self, schema, target, start, size) if self.n_rows else ()


class _Encoded(Sequence[Block]):
    """Blocks made on demand, so that no copy of the whole table is ever held."""

    def __init__(
        self,
        part: LabelledRows,
        schema: Schema,
        target: Column | None,
        start: int | Ints,
        size: int,
    ) -> None:
        self.part, self.start, self.size = part, start, size
        self.encoder = Encoder(schema, part.table, part.skip)
        self.groups = schema.grouping.codes(part.table, start) if schema.grouping else None
        self.people = schema.people.codes(part.table, start) if schema.people else None
        self.long = schema.grouping is not None and schema.grouping.long
        self.numeric = target is not None and target.kind == "number"
        self.labels = None if self.numeric else part.labels
        if self.labels is not None and target is not None:
            self.classes = np.append(positions(self.labels.levels, target.levels), -1)

    def __len__(self) -> int:
        return -(-self.part.n_rows // self.size)

    def __getitem__(self, index: Any) -> Any:
        part, first = self.part, range(0, self.part.n_rows, self.size)[index]
        stop = min(first + self.size, part.n_rows)
        rows = slice(first, stop) if part.kept is None else part.kept[first:stop]
        cells, groups = self.encoder.cells(rows), None if self.groups is None else self.groups[rows]
        numbers, stretches = self._numbers(rows), None
        if groups is not None and self.long:
            stretches = mixed(groups + np.asarray(numbers) // _STRETCH)
        return Block(
            np.column_stack([cells, part.numbers[rows]]) if self.numeric else cells,
            None if self.labels is None else self.classes.take(self.labels.codes[rows]),
            None if part.weights is None else part.weights[rows],
            numbers,
            groups,
            stretches,
            None if self.people is None else self.people[rows],
        )

    def _numbers(self, rows: slice | Ints) -> range | Ints:
        if not isinstance(self.start, int):
            return self.start[rows]
        if isinstance(rows, slice):
            return range(self.start + rows.start, self.start + rows.stop)
        return self.start + rows


def from_memory(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Blocks:
    """`y` and `weights` are values, names of columns of `X`, or None."""
    table = open_table(X)
    if table.n_rows == 0:
        raise ValueError(
            f"The table has no rows (0 samples, shape=(0, {table.width})). At least one is needed."
        )
    part = LabelledRows(table, y, weights)
    if not part.n_rows:
        raise ValueError("All sample weights are zero, which leaves no rows to learn from.")
    part.skip_copy_of_target()
    target, unlabeled = part.target(reading)
    reading = part.screened(reading)
    schema = infer_schema(table, reading, part.kept, part.skip)
    blocks = part.blocks(schema, target)
    if part.n_rows * len(schema.widths) <= _KEPT_CELLS:
        blocks = list(blocks)
    return Blocks(blocks, schema, target, part.n_rows, unlabeled, n_threads)
