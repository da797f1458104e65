"""The tables of an audit, encoded alike."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import Floats
from genlearn.core.levels import Level, positions
from genlearn.core.messages import held_warnings, show, show_all
from genlearn.files.tables import open_table
from genlearn.tables.encoding import Encoder
from genlearn.tables.frames import Table, take_rows
from genlearn.tables.libraries import is_dask, is_scan
from genlearn.tables.names import locate
from genlearn.tables.raw import as_labels
from genlearn.tables.schema import Column, Reading, Schema, infer_schema
from genlearn.tables.screening import screen

# A larger table is sampled, and a smaller one leaves trees nothing to learn from.
MOST_ROWS, FEWEST_ROWS = 1_000_000, 10


class AuditedTables(NamedTuple):
    """Cells by one `schema`, whose levels are those of all the tables."""

    schema: Schema
    real: Floats
    other: Floats
    holdout: Floats | None
    notes: list[str]

    @property
    def baseline(self) -> Floats:
        """The rows that `other` should resemble, and cannot have been made from if held out."""
        return self.real if self.holdout is None else self.holdout


def sample_of(cells: Floats, most: int, rng: np.random.Generator) -> Floats:
    """At most so many of the rows, in a random order."""
    return cells[rng.choice(len(cells), min(most, len(cells)), replace=False)]


def _opened(name: str, data: Any, like: Schema | None, rng: np.random.Generator) -> Table:
    if is_dask(data):
        raise ValueError(
            f"An audit needs its rows in one place. Pass {name}.compute(), or a sample."
        )
    if is_scan(data) and data._reader(like).count() > MOST_ROWS:
        data = data.sample(MOST_ROWS, rng)
    table = open_table(data, like)
    if table.n_rows < FEWEST_ROWS:
        raise ValueError(f"{name} has {table.n_rows} rows. An audit needs {FEWEST_ROWS} or more.")
    if table.n_rows > MOST_ROWS:
        rows = np.sort(rng.choice(table.n_rows, MOST_ROWS, replace=False))
        table = open_table(take_rows(table, rows))
    return table


def _levels(table: Table, j: int) -> list[Level]:
    return list(as_labels(table.column(j)).used()[0])


def _places(schema: Schema, table: Table, name: str) -> list[int | None]:
    """Where each input stands in the table."""
    if schema.named and table.names is not None:
        return list(locate([column.name for column in schema.inputs], table.names))
    if table.width != len(schema.inputs):
        raise ValueError(
            f"real has {len(schema.inputs)} columns and {name} has {table.width}. Without names "
            "they are matched by position, so give both the same columns."
        )
    return list(range(table.width))


def _widened(column: Column, levels: list[Level]) -> Column:
    places = positions(levels, column.levels)
    new = [level for level, place in zip(levels, places, strict=True) if place < 0]
    return dataclasses.replace(column, levels=(*column.levels, *new))


def _shared(schema: Schema, real: Table, table: Table, name: str, notes: list[str]) -> Schema:
    """The schema without the columns that the table lacks, and with its levels."""
    places, inputs, lacking = _places(schema, table, name), list(schema.inputs), []
    for j, (column, place) in enumerate(zip(schema.inputs, places, strict=True)):
        if place is None:
            lacking += [column.name] if column.kind != "ignored" else []
            inputs[j] = Column(column.name, "ignored", "object")
        elif column.kind == "category":
            inputs[j] = _widened(column, _levels(table, place))
        elif column.kind == "ignored" and name == "other":
            found = positions(_levels(table, place), _levels(real, j)) >= 0
            if found.any():
                notes.append(
                    f"Column {show(column.name)} is an identifier or free text, and "
                    f"{found.sum():,} of its values in the other table are real ones."
                )
    extra = [table.name(j) for j in range(table.width) if j not in places]
    for what, names in (("lacks", lacking), ("alone has", extra)):
        if names:
            notes.append(f"Not compared, since the {name} table {what} them: {show_all(names)}.")
    return dataclasses.replace(schema, inputs=tuple(inputs))


def _cells(schema: Schema, table: Table, name: str) -> Floats:
    try:
        return Encoder(schema, table).checked_cells(slice(0, table.n_rows))
    except ValueError as error:
        raise ValueError(f"In the {name} table: {error}") from None


def read_alike(real: Any, other: Any, holdout: Any, rng: np.random.Generator) -> AuditedTables:
    first, notes = _opened("real", real, None, rng), list[str]()
    with held_warnings():
        schema = infer_schema(first, screen(first, Reading()))
    if ignored := [column.name for column in schema.inputs if column.kind == "ignored"]:
        notes.append(f"Not compared, as identifiers or free text: {show_all(ignored)}.")
    tables, like = {"real": first}, schema
    for name, data in (("other", other), ("holdout", holdout)):
        if name == "other" or data is not None:
            tables[name] = _opened(name, data, like, rng)
            schema = _shared(schema, first, tables[name], name, notes)
    if not schema.columns:
        raise ValueError("The tables have no column in common. Give them the same names.")
    if any(table.n_rows == MOST_ROWS for table in tables.values()):
        notes.append(
            f"At most {MOST_ROWS:,} rows of a table are compared, so copies may be missed."
        )
    cells = {name: _cells(schema, table, name) for name, table in tables.items()}
    return AuditedTables(schema, cells["real"], cells["other"], cells.get("holdout"), notes)
