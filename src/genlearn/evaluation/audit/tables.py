"""Two or three tables read by one schema, with the people whose rows they hold."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.levels import Level, positions
from genlearn.core.messages import held_warnings, show, show_all
from genlearn.io.sources.base import Block
from genlearn.io.tables import open_table
from genlearn.rules.finding import find_links
from genlearn.rules.links import Links
from genlearn.table.encoding import Encoder
from genlearn.table.frames import Table, is_scan, refuse_dask, take_rows
from genlearn.table.group_search import find_grouping
from genlearn.table.grouping import Grouping
from genlearn.table.raw import Raw, as_labels
from genlearn.table.schema import Column, Reading, Schema, infer_schema, locate
from genlearn.table.screening import screen

# A larger table is sampled, and a smaller one leaves trees nothing to learn from.
MOST_ROWS, FEWEST_ROWS = 1_000_000, 10
# A smaller table has too few people to spare any for a holdout.
HELD_SHARE, FEWEST_TO_HOLD_OUT = 0.2, 50
# Links are sought in so many rows.
_LINKED_ROWS = 20_000


class AuditedTables(NamedTuple):
    """Cells by one `schema`, whose levels are those of all the tables.

    `groups` has, by a table's name, a code for each row's group. It is empty unless the real
    table's `grouping` has a key that all tables have. `people` has such codes under any grouping,
    and else the rows' numbers. The other table is `lacking` some columns, which are not compared.
    """

    schema: Schema
    real: Floats
    other: Floats
    holdout: Floats | None
    notes: list[str]
    grouping: Grouping | None
    groups: dict[str, Ints]
    people: dict[str, Ints]
    opened: dict[str, Table]
    lacking: list[str]

    @property
    def cells(self) -> dict[str, Floats]:
        held = {} if self.holdout is None else {"holdout": self.holdout}
        return {"real": self.real, "other": self.other} | held

    def keyed(self, name: str) -> bool:
        """Whether a table's people are known by a key, and some have several rows."""
        has_key = self.grouping is not None and self.grouping.key is not None
        return has_key and len(np.unique(self.people[name])) < len(self.people[name])

    def identifiers(self) -> Iterator[tuple[str, Raw, Raw]]:
        """Each column that has no cells: its name, and it in the real and the other table."""
        real, other = self.opened["real"], self.opened["other"]
        places = _places(self.schema, other, "other")
        for j, (column, place) in enumerate(zip(self.schema.inputs, places, strict=True)):
            if column.kind == "ignored" and place is not None:
                yield column.name, real.column(j), other.column(place)

    def known_in_holdout(self) -> Bools:
        """Which held-out rows have the key of a real person."""
        if "holdout" not in self.groups:
            return np.zeros(len(self.people.get("holdout", ())), bool)
        return np.isin(self.groups["holdout"], self.groups["real"])

    @property
    def baseline(self) -> Floats:
        """The rows that `other` should resemble, and cannot have been made from if held out."""
        return self.real if self.holdout is None else self.holdout

    @property
    def compared_groups(self) -> tuple[Ints, Ints] | None:
        """Those of the rows of `baseline` and of `other`."""
        groups = self.groups
        return (groups.get("holdout", groups["real"]), groups["other"]) if groups else None


def sample_of(cells: Floats, most: int, rng: np.random.Generator) -> Floats:
    """At most so many of the rows, in a random order."""
    return cells[rng.choice(len(cells), min(most, len(cells)), replace=False)]


def whole_groups(codes: Ints, most: int, rng: np.random.Generator) -> Ints:
    """The rows of random groups, up to the one that reaches so many rows."""
    _, group, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    return np.flatnonzero(np.isin(group, order[: np.cumsum(sizes[order]).searchsorted(most) + 1]))


def links_in(tables: AuditedTables, rng: np.random.Generator) -> Links:
    """Those of a sample of the real rows."""
    rows = sample_of(tables.real, _LINKED_ROWS, rng)
    return find_links(Block(rows, None, None, range(len(rows))), tables.schema)


def _opened(name: str, data: Any, like: Schema | None, rng: np.random.Generator) -> Table:
    refuse_dask(data, "A comparison", name)
    if is_scan(data) and data._reader(like).count() > MOST_ROWS:
        data = data.sample(MOST_ROWS, rng)
    # Only a file needs the schema, and no answer here goes by row.
    table = open_table(data, like if is_scan(data) or isinstance(data, str | os.PathLike) else None)
    if table.n_rows < FEWEST_ROWS:
        raise ValueError(f"{name} has {table.n_rows} rows. A comparison needs {FEWEST_ROWS}.")
    if table.n_rows > MOST_ROWS:
        rows = np.sort(rng.choice(table.n_rows, MOST_ROWS, replace=False))
        table = open_table(take_rows(table, rows))
    return table


def _levels(table: Table, j: int) -> list[Level]:
    return list(as_labels(table.column(j)).used()[0])


def _places(schema: Schema, table: Table, name: str, first: str = "real") -> list[int | None]:
    """Where each input stands in the table."""
    if schema.named and table.names is not None:
        return list(locate([column.name for column in schema.inputs], table.names))
    if table.width != len(schema.inputs):
        raise ValueError(
            f"{first} has {len(schema.inputs)} columns and {name} has {table.width}. Without names "
            "they are matched by position, so give both the same columns."
        )
    return list(range(table.width))


def _widened(column: Column, levels: list[Level]) -> Column:
    places = positions(levels, column.levels)
    new = [level for level, place in zip(levels, places, strict=True) if place < 0]
    return dataclasses.replace(column, levels=(*column.levels, *new))


def _shared(
    schema: Schema, real: Table, table: Table, name: str, first: str, notes: list[str]
) -> Schema:
    """The schema without the columns that the table lacks, and with its levels."""
    places, inputs, lacking = _places(schema, table, name, first), list(schema.inputs), []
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


def _schema_of(table: Table, grouping: Grouping | None) -> Schema:
    keys = grouping.columns if grouping and grouping.kind == "key" else ()
    kinds: dict[str | int, str] = dict.fromkeys(keys, "ignored")
    return infer_schema(table, screen(table, Reading(kinds, grouping=grouping, personal="auto")))


def _unpooled(column: Column) -> Column:
    """Without the level that stands for a model's rare ones, so that those count as new."""
    return dataclasses.replace(column, levels=column.levels[: column.n_named], rare=None)


def read_alike(
    real: Any,
    other: Any,
    holdout: Any,
    rng: np.random.Generator,
    group: Any = "auto",
    time: Any = "auto",
    fitted: Schema | None = None,
    called: tuple[str, str] = ("real", "other"),
) -> AuditedTables:
    """`real` may be draws of a model with the schema `fitted`. Messages use the names `called`."""
    words = {"real": called[0], "other": called[1], "holdout": "holdout"}
    tables, notes = {"real": _opened(called[0], real, None, rng)}, list[str]()
    if fitted is None:
        with held_warnings():
            grouping = find_grouping(tables["real"], group, time)
            like = _schema_of(tables["real"], grouping)
    else:
        like = dataclasses.replace(fitted, inputs=tuple(map(_unpooled, fitted.inputs)), flags=False)
    if ignored := [column.name for column in like.inputs if column.kind == "ignored"]:
        notes.append(f"Not compared, as identifiers or free text: {show_all(ignored)}.")
    schema = like
    for name, data in (("other", other), ("holdout", holdout)):
        if name == "other" or data is not None:
            tables[name] = _opened(words[name], data, like, rng)
            schema = _shared(schema, tables["real"], tables[name], words[name], called[0], notes)
    if not schema.columns:
        raise ValueError("The tables have no column in common. Give them the same names.")
    if fitted is not None:
        with held_warnings():
            grouping = find_grouping(tables["other"], group, time)
    if any(table.n_rows == MOST_ROWS for table in tables.values()):
        notes.append(
            f"At most {MOST_ROWS:,} rows of a table are compared, so copies may be missed."
        )
    cells = {name: _cells(schema, table, words[name]) for name, table in tables.items()}
    people, groups = {}, {}
    for at, (name, table) in enumerate(tables.items()):
        # No two tables share a row's number, which stands in for a key that is missing.
        rows = at * MOST_ROWS + np.arange(table.n_rows)
        owners = grouping or (like.people if fitted is None and group is not None else None)
        codes = None if owners is None else owners.codes(table, rows)
        people[name] = rows if codes is None else codes
        if codes is not None and grouping is not None and grouping.kind == "key":
            groups[name] = codes
    compared = {column.name for column in schema.columns}
    return AuditedTables(
        schema,
        cells["real"],
        cells["other"],
        cells.get("holdout"),
        notes,
        grouping,
        groups if len(groups) == len(tables) else {},
        people,
        tables,
        [column.name for column in like.columns if column.name not in compared],
    )
