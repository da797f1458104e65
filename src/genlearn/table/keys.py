"""The keys of related tables: primary, unique and foreign ones, and how users write them."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from genlearn.core.messages import show, suggest
from genlearn.core.records import record
from genlearn.table.schema import locate

Names = tuple[str, ...]


def _written(table: str, columns: Names) -> str:
    return f"{table}.{columns[0]}" if len(columns) == 1 else f"{table}.({', '.join(columns)})"


@record("unique_key")
@dataclass(frozen=True)
class UniqueKey:
    """No two rows of `table` agree in all these `columns`, unless one of them is empty."""

    table: str
    columns: Names
    primary: bool = False

    def __str__(self) -> str:
        return f"{'primary' if self.primary else 'unique'} {_written(self.table, self.columns)}"


@record("foreign_key")
@dataclass(frozen=True)
class ForeignKey:
    """The `columns` of `table` are empty, or hold the `parent_columns` of a row of `parent`.

    It is `optional` if a database declares that it may be empty.
    """

    table: str
    columns: Names
    parent: str
    parent_columns: Names
    optional: bool = dataclasses.field(default=False, compare=False)

    def __str__(self) -> str:
        ends = _written(self.table, self.columns), _written(self.parent, self.parent_columns)
        return " -> ".join(ends)


@record("keys")
@dataclass(frozen=True)
class Keys:
    """Those of some tables. If they are `enforced`, as by a database, no row lacks its parent."""

    unique: tuple[UniqueKey, ...] = ()
    foreign: tuple[ForeignKey, ...] = ()
    enforced: bool = False

    @property
    def every(self) -> list[UniqueKey | ForeignKey]:
        return [*self.unique, *self.foreign]

    @property
    def texts(self) -> list[str]:
        return [str(key) for key in self.every]

    def unique_in(self, table: str) -> list[Names]:
        """The primary key comes first."""
        keys = sorted(self.unique, key=lambda key: not key.primary)
        return [key.columns for key in keys if key.table == table]

    def parents_of(self, table: str) -> list[ForeignKey]:
        return [key for key in self.foreign if key.table == table]

    def children_of(self, table: str) -> list[ForeignKey]:
        return [key for key in self.foreign if key.parent == table]

    def columns_in(self, table: str) -> set[str]:
        """Those that are part of any key."""
        return {name for key in self.every if key.table == table for name in key.columns}

    def completed(self) -> Self:
        """With each key once, and with a unique one wherever a foreign one points."""
        implied = (UniqueKey(key.parent, key.parent_columns) for key in self.foreign)
        unique: dict[tuple[str, frozenset[str]], UniqueKey] = {}
        for key in (*sorted(self.unique, key=lambda key: not key.primary), *implied):
            unique.setdefault((key.table, frozenset(key.columns)), key)
        foreign = tuple(dict.fromkeys(self.foreign))
        return dataclasses.replace(self, unique=tuple(unique.values()), foreign=foreign)


_FORMS = (
    'Write "orders.customer_id -> customers.id", "lines.(shop, order) -> orders.(shop, number)", '
    '"primary orders.id" or "unique customers.email".'
)


def _end(text: str, whole: str, tables: Mapping[str, Sequence[str]]) -> tuple[str, Names]:
    """A table and some of its columns. The names of both may hold dots."""
    text = text.strip()
    if "." not in text:
        raise ValueError(f"The key {show(whole)} cannot be read. {_FORMS}")
    table = max((name for name in tables if text.startswith(f"{name}.")), key=len, default=None)
    if table is None:
        unknown = text.partition(".")[0]
        raise ValueError(
            f"The key {show(whole)} names the unknown table {show(unknown)}. "
            + suggest(unknown, list(tables))
        )
    rest, names = text[len(table) + 1 :], tables[table]
    listed = rest not in names and re.fullmatch(r"\((.*)\)", rest)
    wanted = [name.strip() for name in listed[1].split(",")] if listed else [rest]
    places = locate(wanted, names)
    if None in places:
        unknown = wanted[places.index(None)]
        raise ValueError(
            f"The key {show(whole)} names the column {show(unknown)}, which {show(table)} lacks. "
            + suggest(unknown, names)
        )
    return table, tuple(names[place] for place in places if place is not None)


def parse_keys(texts: Iterable[str], tables: Mapping[str, Sequence[str]]) -> Keys:
    """`tables` has the names of each table's columns."""
    unique, foreign = [], []
    for text in texts:
        if not isinstance(text, str):
            raise ValueError(f"A key must be text, and {show(text)} is not. {_FORMS}")
        child, arrow, parent = text.partition("->")
        word, _, rest = text.strip().partition(" ")
        if arrow:
            key = ForeignKey(*_end(child, text, tables), *_end(parent, text, tables))
            if len(key.columns) != len(key.parent_columns):
                raise ValueError(f"The key {show(text)} needs as many columns on both sides.")
            if (key.table, key.columns) == (key.parent, key.parent_columns):
                raise ValueError(f"The key {show(text)} refers to itself. {_FORMS}")
            foreign.append(key)
        elif word in ("primary", "unique"):
            unique.append(UniqueKey(*_end(rest, text, tables), word == "primary"))
        else:
            raise ValueError(f"The key {show(text)} cannot be read. {_FORMS}")
    return Keys(tuple(unique), tuple(foreign)).completed()
