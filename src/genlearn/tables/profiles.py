"""One schema for rows that are read in parts: batches, partitions or separate sites."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import Floats, Ints, limits
from genlearn.core.levels import Level, in_order, positions
from genlearn.core.messages import show, show_all
from genlearn.tables.encoding import Encoder
from genlearn.tables.frames import as_table
from genlearn.tables.memory import _Encoded, as_weights, side_column
from genlearn.tables.raw import Labels, as_labels
from genlearn.tables.schema import Column, Reading, Schema, infer_schema, match_columns
from genlearn.tables.sources import Block


class Profile(NamedTuple):
    """What some rows show of their table. `filled` says which of `schema.columns` had a value."""

    schema: Schema
    target: Column | None
    filled: Sequence[bool]
    n_rows: int
    has_unlabeled: bool = False


class Part:
    """Rows in memory with their labels and weights, which are values, names of columns or None.

    Only rows of positive weight count, and there may be none.
    """

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.table = table = as_table(X)
        self.skip: tuple[int, ...] = ()
        self.weights: Floats | None = None
        self.kept: Ints | None = None
        self.labels: Labels | None = None
        if weights is not None:
            raw, _, self.skip = side_column(table, weights, "sample_weight")
            self.weights = as_weights(raw)
            self.kept = None if self.weights.all() else np.flatnonzero(self.weights)
        if y is not None:
            raw, self._name, place = side_column(table, y, "y")
            self.labels, self.skip = as_labels(raw), self.skip + place
        self.n_rows = table.n_rows if self.kept is None else len(self.kept)

    def classes(self) -> tuple[Column | None, bool]:
        """The target, and whether some row has no label."""
        if self.labels is None:
            return None, False
        found, unlabeled = self.labels.used(self.kept)
        return Column(self._name or "y", "category", self.labels.dtype, in_order(found)), unlabeled

    def profile(self, reading: Reading) -> Profile | None:
        """None if no row counts."""
        if not self.n_rows:
            return None
        schema = infer_schema(self.table, reading, self.kept, self.skip)
        pairs = zip(schema.columns, match_columns(schema, self.table, self.skip), strict=True)
        filled = [self._has_value(column, place) for column, place in pairs]
        target, unlabeled = self.classes()
        return Profile(schema, target, filled, self.n_rows, unlabeled)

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

    def blocks(self, schema: Schema, target: Column | None, start: int = 0) -> Iterable[Block]:
        """The rows, encoded by the whole table's schema and classes and numbered from `start`."""
        if not self.n_rows:
            return
        encoder = Encoder(schema, self.table, self.skip)
        for block in _Encoded(encoder, self.labels, target, self.weights, self.kept):
            own = block.rows
            yield block._replace(
                rows=range(own.start + start, own.stop + start)
                if isinstance(own, range)
                else own + start
            )


def with_levels(column: Column, levels: Sequence[Level]) -> Column:
    """The column with those of `levels` that it lacks."""
    places = positions(levels, column.levels)
    known = places[places >= 0]
    if len(np.unique(known)) < len(known):
        twice = np.bincount(known).argmax()
        alike = [level for level, at in zip(levels, places, strict=True) if at == twice]
        raise ValueError(
            f"Column {show(column.name)} has the levels {show_all(alike)} in one table, which "
            f"another reads as {show(column.levels[twice])}. Give it the same type in all."
        )
    new = [level for level, at in zip(levels, places, strict=True) if at < 0]
    if not new:
        return column
    limits.require_few_levels(column.name, len(column.levels) + len(new))
    union = in_order([*column.levels, *new])
    same_type = len({type(level) for level in union}) == 1
    return dataclasses.replace(column, levels=union, dtype=column.dtype if same_type else "object")


def _united(a: Column, b: Column) -> Column:
    if a is b or a == b:
        return a
    plain = all(column.dtype.startswith(("int", "uint", "float")) for column in (a, b))
    if a.kind != b.kind or (a.kind == "number" and not plain and a.dtype != b.dtype):
        raise ValueError(
            f"Column {show(a.name)} is a {a.kind} ({a.dtype}) in one table and a {b.kind} "
            f"({b.dtype}) in another. Give it the same type in all."
        )
    united = with_levels(a, b.levels)
    if plain:
        return dataclasses.replace(united, dtype=np.result_type(a.dtype, b.dtype).name)
    return united


def cell_places(own: Schema, common: Schema) -> Ints:
    """Where each of a schema's cells stands in the common one."""
    if own == common:
        return np.arange(len(own.widths))
    names, wanted = ([column.name for column in schema.columns] for schema in (own, common))
    if sorted(names) != sorted(wanted):
        odd = sorted(set(names) ^ set(wanted))
        raise ValueError(f"The tables differ in their columns: not all have {show_all(odd)}.")
    if own.flags != common.flags:
        raise ValueError('Only some of the tables were read with missing="evidence".')
    places = positions(names, wanted)
    return np.concatenate([places, places + len(places)]) if own.flags else places


def _both(a: Profile, b: Profile) -> Profile:
    inputs, filled = list(a.schema.inputs), list(a.filled)
    places = cell_places(b.schema, a.schema).tolist()
    for column, has_value, j in zip(b.schema.columns, b.filled, places, strict=False):
        # A column with no value says nothing of its type.
        if has_value:
            position = a.schema.positions[j]
            inputs[position] = _united(inputs[position], column) if filled[j] else column
            filled[j] = True
    schema = dataclasses.replace(a.schema, inputs=tuple(inputs))
    targets = [target for target in (a.target, b.target) if target and target.levels]
    return Profile(
        a.schema if schema == a.schema else schema,
        functools.reduce(_united, targets) if targets else a.target,
        filled,
        a.n_rows + b.n_rows,
        a.has_unlabeled or b.has_unlabeled,
    )


def unite(profiles: Iterable[Profile | None]) -> Profile:
    """The profile of all the parts' rows, with the columns in the order of the first."""
    found = filter(None, profiles)
    first = next(found, None)
    if first is None:
        raise ValueError(
            "The table has no rows (0 samples), or none with a weight above zero. At least one "
            "is needed."
        )
    return functools.reduce(_both, found, first)
