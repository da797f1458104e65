"""What is stored of related tables, and their rows as cells while they are learnt or drawn."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_indices
from genlearn.core.records import Part, record
from genlearn.model.histories.sequences import Sequences
from genlearn.model.model import Model, Training
from genlearn.model.related.aggregates import FUNCTIONS, Aggregate
from genlearn.model.related.choices import class_widths
from genlearn.model.related.frames import EMPTY
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.rules.links import Links
from genlearn.table.keys import ForeignKey, Keys
from genlearn.table.schema import Schema
from genlearn.table.survey import Limit, Survey, limits_of


def added(what: str, key: ForeignKey) -> str:
    """The name of a column that a model has beside the table's own."""
    return f"[{what}: {key}]"


_ADDED = re.compile(r"\[(rows|first|choice|depth): ")
# A column of ones, so that a table of nothing but keys and personal details has a cell.
FILLER = "[one]"


@record("reference", options="levels >=0", repeats="2 inf >0", usual=">=0")
@dataclass(frozen=True, eq=False)
class Reference:
    """How a foreign key is drawn. A parent has `usual` children, and at most one if `unique`.

    `options` are the rows of a kept parent that the levels of the added column "choice" stand for.
    Of a drawn parent, the cells `wanted` are drawn first, and `repeats` has the concentrations
    with which a choice is made again. With a `scope`, parent and child have the same row of that
    table. The parent `differs` from those of some other keys. A share `unparented` of the real rows
    had no parent.
    """

    key: ForeignKey
    usual: float
    unique: bool
    unparented: float
    options: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    wanted: tuple[int, ...] = ()
    repeats: Floats = field(default_factory=lambda: np.full(2, np.inf))
    scope: str | None = None
    differs: tuple[ForeignKey, ...] = ()


@record("written_column", empty=">=0 <=1")
@dataclass(frozen=True)
class WrittenColumn:
    """A column of the real table, the name of its Polars type, and its share of `empty` cells.

    Where it has a `start`, it counts from there: within each parent if `by_parent`. It may
    instead be `copied` from a column of a key's parent.
    """

    name: str
    dtype: str
    empty: float
    start: int | None = None
    by_parent: bool = False
    copied: tuple[ForeignKey, str] | None = None


@record("kept_table", cells="n d nan inf")
@dataclass(frozen=True, eq=False)
class KeptTable:
    """A table of codes, or one without rows."""

    name: str
    columns: tuple[WrittenColumn, ...]
    schema: Schema
    cells: Floats


@record("drawn_table", n_rows=">0")
@dataclass(frozen=True, eq=False)
class DrawnTable:
    """`model` has the table's columns other than foreign keys, and the added ones.

    A root's model draws its rows, of which those that break the `crossing` links are dropped.
    Otherwise, `choosing` draws what the choices should be, and `rows` all else. Both see the
    inherited cells `inputs` first, and `choosing` only those of the `main` parent.
    """

    name: str
    columns: tuple[WrittenColumn, ...]
    n_rows: int
    model: Model
    main: Reference | None
    choices: tuple[Reference, ...]
    late: tuple[Reference, ...]
    inputs: tuple[int, ...] = ()
    crossing: Links = field(default_factory=Links)
    choosing: Sequences | None = None
    rows: Sequences | None = None

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def rows_learnt_from(self) -> int:
        """By its trees, if it has any."""
        fitted = self.rows or self.choosing or self.model.find(Synthesizer)
        return fitted.n_rows if fitted else 0

    @property
    def early(self) -> tuple[Reference, ...]:
        return (self.main, *self.choices) if self.main else self.choices

    def cell(self, what: str, key: ForeignKey) -> int | None:
        return next(iter(self.schema.cells_named([added(what, key)]).tolist()), None)

    @cached_property
    def markers(self) -> list[int]:
        """The cells that say which kept row is chosen, or whether any drawn one is."""
        cells = (self.cell("choice", choice.key) for choice in self.choices)
        return [j for j in cells if j is not None]

    @cached_property
    def limits(self) -> dict[int, Limit]:
        """Those of `bounded`, and the usual ones for the table's own columns."""
        return self.bounded(limits_of(self.schema, self.model.survey))

    def bounded(self, limits: Mapping[int, Limit]) -> dict[int, Limit]:
        """Added numbers stay within their range, so that a parent which needs a child has one."""
        survey, written = self.model.survey, {column.name for column in self.columns}
        return {
            j: limit
            if self.schema.columns[j].name in written or not survey.low[j] <= survey.high[j]
            else limit.within(survey.low[j], survey.high[j])
            for j, limit in limits.items()
        }

    def limits_after(self, widths: Ints) -> dict[int, Limit]:
        """For rows that begin with inputs of these widths."""
        given = {int(j): Limit() for j in np.flatnonzero(widths == 0)}
        return given | {len(widths) + j: limit for j, limit in self.limits.items()}


def taken(values: Any, rows: Ints, otherwise: float = np.nan) -> Any:
    """The `values` of those rows, and `otherwise` where there is no row."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), otherwise, values.dtype)])[rows]


@dataclass(frozen=True, eq=False)
class TableRows:
    """A table's `cells`, with rare levels pooled, and those `inherited` from its parents.

    `parents` has by key the parent's row, and `lineage` by table the row of each ancestor.
    """

    cells: Floats
    inherited: Floats
    widths: Ints
    parents: dict[ForeignKey, Ints]
    lineage: dict[str, Ints]
    people: Ints

    @property
    def own_widths(self) -> Ints:
        return self.widths[self.inherited.shape[1] :]

    def only(self, kept: Bools, name: str) -> "TableRows":
        parents = {key: rows[kept] for key, rows in self.parents.items()}
        lineage = {table: rows[kept] for table, rows in self.lineage.items()}
        lineage[name] = np.arange(kept.sum())
        cells = self.cells[kept], self.inherited[kept]
        return TableRows(*cells, self.widths, parents, lineage, self.people[kept])


def lineage_of(
    parents: Mapping[ForeignKey, Ints], tables: Mapping[str, TableRows]
) -> dict[str, Ints]:
    """Where two keys lead to one table, the first counts."""
    return {
        name: taken(above, rows, EMPTY)
        for key, rows in reversed(list(parents.items()))
        for name, above in tables[key.parent].lineage.items()
    }


def rows_of(
    table: KeptTable | DrawnTable,
    cells: Floats,
    parents: dict[ForeignKey, Ints],
    people: Ints,
    tables: Mapping[str, TableRows],
) -> TableRows:
    """A main parent passes on all that it has, and a chosen one its own cells."""
    parts, widths = [np.empty((len(cells), 0))], []
    for reference in table.early if isinstance(table, DrawnTable) else ():
        above, rows = tables[reference.key.parent], parents[reference.key]
        if isinstance(table, DrawnTable) and reference is table.main:
            parts.append(taken(above.inherited, rows))
            widths.append(above.widths[: above.inherited.shape[1]])
        parts.append(taken(above.cells, rows))
        widths.append(above.own_widths)
    lineage = lineage_of(parents, tables) | {table.name: np.arange(len(cells))}
    every = np.concatenate([*widths, table.schema.widths])
    return TableRows(cells, np.hstack(parts), every, dict(parents), lineage, people)


def kept_rows(table: KeptTable) -> TableRows:
    return rows_of(table, table.cells, {}, np.arange(len(table.cells)), {})


@record("related_tables")
@dataclass(frozen=True, eq=False)
class RelatedTables(Part):
    """`tables` has parents first, and `names` the user's order."""

    names: tuple[str, ...]
    keys: Keys
    tables: tuple[KeptTable | DrawnTable, ...]
    aggregates: tuple[Aggregate, ...]

    does = "draw related tables"

    @cached_property
    def by_name(self) -> dict[str, KeptTable | DrawnTable]:
        return {table.name: table for table in self.tables}

    @property
    def drawn(self) -> list[DrawnTable]:
        return [table for table in self.tables if isinstance(table, DrawnTable)]

    @property
    def kept(self) -> list[str]:
        return [x.name for x in self.tables if isinstance(x, KeptTable) and len(x.cells)]

    @property
    def link_texts(self) -> list[str]:
        written = {column.name for table in self.tables for column in table.columns}
        found = [
            f"{table.name}: {rule.text}"
            for table in self.drawn
            for rule in table.model.links.listed
            if all(table.schema.columns[j].name in written for j in rule.cells)
        ]
        crossing = (x for table in self.drawn for x in table.crossing.texts if not _ADDED.search(x))
        return [*found, *crossing, *(aggregate.text for aggregate in self.aggregates)]

    @property
    def details(self) -> dict[str, str]:
        return {f"{x.name}.{name}": kind for x in self.drawn for name, kind in x.schema.details}

    def shown_levels(self, name: str) -> dict[str, set[Any]]:
        """By column, the levels that a type which lists them may keep."""
        table = self.by_name[name]
        levels = {column.name: set(column.levels) for column in table.schema.inputs}
        return {column.name: levels.get(column.name, set()) for column in table.columns}

    def check(self, widths: Ints, n_classes: int) -> None:
        if sorted(self.names) != sorted(self.by_name):
            raise ValueError("The names are those of other tables.")
        seen: dict[str, TableRows] = {}
        none = np.empty(0, np.int64)
        for table in self.tables:
            cells = np.empty((0, len(table.schema.widths)))
            if isinstance(table, KeptTable):
                known = table.cells[:, table.schema.widths > 0]
                if ((known < 0) | (known >= table.schema.widths[table.schema.widths > 0])).any():
                    raise ValueError("A kept table has a level that its column lacks.")
                seen[table.name] = rows_of(table, cells, {}, none, seen)
                continue
            table.model.check()
            parents = {reference.key: none for reference in table.early}
            seen[table.name] = rows = rows_of(table, cells, parents, none, seen)
            inputs = np.array(table.inputs, np.int64)
            require_indices("a table's inputs", inputs, rows.inherited.shape[1])
            wide = np.append(rows.widths[inputs], table.schema.widths)
            table.crossing.check(wide, 1)
            if table.rows is not None:
                table.rows.check(wide)
            if table.choosing is not None:
                table.choosing.check(choosing_widths(table, seen))
        if not all(aggregate.function in FUNCTIONS for aggregate in self.aggregates):
            raise ValueError("A sum over children is of no known kind.")

    def as_model(self) -> Model:
        """Of no columns, so that it is stored like any other."""
        nothing, n_rows = np.empty(0), sum(table.n_rows for table in self.drawn)
        survey = Survey(n_rows, nothing, nothing, nothing, np.empty(0, np.int64))
        return Model(Schema((), True), None, survey, Training(np.ones(1)), (self,))


def main_inputs(table: DrawnTable, tables: Mapping[str, TableRows]) -> list[int]:
    """Those of a child's inputs that come from its main parent. They are the first."""
    assert table.main is not None
    return [j for j in table.inputs if j < len(tables[table.main.key.parent].widths)]


def choosing_widths(table: DrawnTable, tables: Mapping[str, TableRows]) -> Ints:
    """Those of the main inputs, the markers, and the classes that each choice wants."""
    assert table.main is not None
    inputs = tables[table.main.key.parent].widths[main_inputs(table, tables)]
    wanted = (class_widths(tables[x.key.parent].own_widths[list(x.wanted)]) for x in table.choices)
    return np.concatenate([inputs, table.schema.widths[table.markers], *wanted])


def moved(links: Links, places: Mapping[int, int]) -> Links:
    """The links, with each cell in its new place."""
    rules = (dataclasses.replace(x, cells=tuple(places[j] for j in x.cells)) for x in links.rules)
    return Links(tuple(rules))
