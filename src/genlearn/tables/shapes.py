"""One schema for rows that are read in parts: batches, partitions or separate sites."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import Ints, limits
from genlearn.core.levels import Level, in_order, positions
from genlearn.core.messages import show, show_all
from genlearn.tables.schema import Column, Schema, Settings


class TableShape(NamedTuple):
    """What some rows show of their table. `filled` says which of `schema.columns` had a value."""

    schema: Schema
    target: Column | None
    filled: Sequence[bool]
    n_rows: int
    has_unlabeled: bool = False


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
    if (a.zone is None) != (b.zone is None):
        raise ValueError(
            f"Column {show(a.name)} has the time zone {a.zone or b.zone} in one table and none in "
            "another, so their times cannot be compared. Give it a zone in all, or in none."
        )
    united = with_levels(a, b.levels)
    if not plain:
        return united
    dtype = np.result_type(a.dtype, b.dtype)
    kept = np.array(united.levels, dtype).tolist() == list(united.levels)
    return dataclasses.replace(united, dtype=dtype.name if kept else "object")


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


def _united_options(parts: Iterable[Settings]) -> Settings:
    """All markers and units. A setting on which any two parts differ is forgotten."""
    options: dict[str, Any] = {}
    disputed = set()
    for name, value in itertools.chain(*parts):
        own = options.setdefault(name, value)
        if isinstance(own, tuple):
            options[name] = tuple(dict.fromkeys([*own, *value]))
        elif own != value:
            disputed.add(name)
    return tuple((name, value) for name, value in options.items() if name not in disputed)


def _both(a: TableShape, b: TableShape) -> TableShape:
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
    return TableShape(
        a.schema if schema == a.schema else schema,
        functools.reduce(_united, targets) if targets else a.target,
        filled,
        a.n_rows + b.n_rows,
        a.has_unlabeled or b.has_unlabeled,
    )


def unite(shapes: Iterable[TableShape | None]) -> TableShape:
    """The shape of all the parts' rows, with the columns in the order of the first."""
    found = filter(None, shapes)
    whole = next(found, None)
    if whole is None:
        raise ValueError(
            "The table has no rows (0 samples), or none with a weight above zero. At least one "
            "is needed."
        )
    written = [whole.schema.file_options]
    for shape in found:
        whole = _both(whole, shape)
        written.append(shape.schema.file_options)
    if (options := _united_options(written)) == written[0]:
        return whole
    return whole._replace(schema=dataclasses.replace(whole.schema, file_options=options))
