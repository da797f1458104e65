"""SQLite files, whose cells may have any type, and whose schema is kept as its statements."""

import contextlib
import itertools
import os
import re
import sqlite3
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from genlearn.core.messages import show, show_all, warn
from genlearn.io.databases.base import Batches, Database, Design, Field, Template, quoted
from genlearn.io.files import require_writable
from genlearn.table.keys import ForeignKey, Keys, UniqueKey


def _rows(connection: sa.Connection, query: str, *values: str) -> list[Any]:
    return list(connection.exec_driver_sql(query, values))


def _unique_keys(connection: sa.Connection, table: str) -> Iterator[UniqueKey]:
    primary = _rows(connection, "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table)
    if primary:
        yield UniqueKey(table, tuple(row.name for row in primary), primary=True)
    indexes = 'SELECT name FROM pragma_index_list(?) WHERE "unique" AND NOT partial'
    for index in _rows(connection, indexes, table):
        parts = _rows(connection, "SELECT name FROM pragma_index_info(?)", index.name)
        # An expression has no name.
        if all(part.name for part in parts):
            yield UniqueKey(table, tuple(part.name for part in parts))


def _foreign_keys(connection: sa.Connection, table: str, tables: list[str]) -> Iterator[ForeignKey]:
    """A reference may spell names in another case, and may leave the primary key unnamed."""
    query = """
        SELECT reference.id, reference."from", reference."table", parent.name
        FROM pragma_foreign_key_list(?) AS reference
        LEFT JOIN pragma_table_xinfo(reference."table") AS parent
        ON coalesce(parent.name = reference."to" COLLATE NOCASE, parent.pk = reference.seq + 1)
        ORDER BY reference.id DESC, reference.seq
    """
    spelled = {name.lower(): name for name in tables}
    for _, rows in itertools.groupby(_rows(connection, query, table), lambda row: row.id):
        _, columns, (parent, *_), parent_columns = zip(*rows, strict=True)
        if None in parent_columns or parent.lower() not in spelled:
            raise ValueError(
                f"Table {show(table)} refers to a key of {show(parent)} that does not exist. "
                "Mend or drop that foreign key."
            )
        yield ForeignKey(table, columns, spelled[parent.lower()], parent_columns)


def _field(column: Any, stored: set[str], zero_or_one: bool) -> Field:
    """By the storage classes of its cells, since a declared type binds none of them."""
    name, declared, required = column["name"], column["type"], not column["nullable"]
    if "blob" in stored:
        return Field(name, pl.String(), required, binary=True, blank="")
    if isinstance(declared, sa.JSON):
        return Field(name, pl.String(), required, blank="{}")
    if stored == {"text"}:
        return Field(name, pl.String(), required, formats=None)
    if "text" in stored:
        return Field(name, pl.String(), required, mixed=True)
    if "real" in stored or (not stored and isinstance(declared, sa.Numeric | sa.Float)):
        return Field(name, pl.Float64(), required)
    if isinstance(declared, sa.Boolean) and zero_or_one:
        return Field(name, pl.Boolean(), required)
    whole = stored or isinstance(declared, sa.Integer)
    return Field(name, pl.Int64() if whole else pl.String(), required)


def _stored(cells: pl.Series, field: Field) -> list[Any]:
    """As the source had them."""
    cells = cells.alias("")
    if field.binary:
        cells = cells.cast(pl.String).str.decode("hex")
    elif cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    elif cells.dtype.is_temporal():
        cells = cells.dt.to_string(field.formats[0] if field.formats else "iso")
    elif cells.dtype.is_decimal():
        cells = cells.cast(pl.Float64)
    return cells.to_list()


class SQLite(Database):
    driver_error = sqlite3.Error

    def __init__(self, path: Path) -> None:
        self.label, self.path = repr(str(path)), path.expanduser().resolve()

    @contextlib.contextmanager
    def begin(self, writing: bool) -> Iterator[sa.Connection]:
        if writing:
            require_writable(self.path)
        # A new file gets its name only when it is whole.
        new = writing and not self.path.exists()
        path = self.path.with_name(f".genlearn-{os.urandom(6).hex()}.tmp") if new else self.path
        address = f"{path.as_uri()}?mode={'rwc' if writing else 'ro'}"
        # Left to itself, the driver would create tables outside the transaction.
        engine = sa.create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(address, uri=True, isolation_level=None),
            poolclass=sa.NullPool,
        )
        try:
            with engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
            if new:
                path.replace(self.path)
        finally:
            if new:
                path.unlink(missing_ok=True)

    def identity(self, connection: sa.Connection) -> Hashable:
        return self.path.exists() and (self.path.stat().st_dev, self.path.stat().st_ino)

    def template(self, connection: sa.Connection) -> tuple[list[str], Keys, Template]:
        listed = "SELECT name, type FROM pragma_table_list WHERE schema = 'main'"
        kinds = dict(map(tuple, _rows(connection, listed)))
        # SQLite makes its own tables, and those that lie behind a virtual one.
        statements = [
            row
            for row in _rows(connection, "SELECT * FROM sqlite_master ORDER BY rowid")
            if row.sql and not row.name.startswith("sqlite_") and kinds[row.tbl_name] != "shadow"
        ]
        names = [row.name for row in statements if row.type == kinds[row.tbl_name] == "table"]
        if virtual := [name for name, kind in kinds.items() if kind == "virtual"]:
            warn(f"Virtual tables get no new rows: {show_all(virtual)}.")
        unique = tuple(key for name in names for key in _unique_keys(connection, name))
        foreign = tuple(key for name in names for key in _foreign_keys(connection, name, names))
        checked = any(re.search(r"(?i)\bcheck\s*\(", row.sql) for row in statements)
        template = Template(SQLite, self.identity(connection), statements, checked)
        return names, Keys(unique, foreign, enforced=True), template

    def fields(self, connection: sa.Connection, name: str) -> list[Field]:
        columns, table = self.columns(connection, name), self.table(connection, name)
        cells = [quoted(column["name"]) for column in columns]
        classes = (sa.func.group_concat(sa.func.typeof(cell).distinct()) for cell in cells)
        others = (sa.func.max(cell.not_in([0, 1])) for cell in cells)
        found = (
            connection.execute(sa.select(*asked).select_from(table)).one()
            for asked in (classes, others)
        )
        return [
            _field(column, set((stored or "null").split(",")) - {"null"}, not other)
            for column, stored, other in zip(columns, *found, strict=True)
        ]

    def selected(self, field: Field) -> sa.ColumnElement[Any]:
        cell = quoted(field.name)
        if field.binary:
            return sa.case((cell.is_not(None), sa.func.lower(sa.func.hex(cell))))
        if field.dtype == pl.Boolean:
            return sa.type_coerce(cell, sa.Boolean)
        if field.dtype == pl.Int64:
            return cell
        return sa.cast(cell, sa.Text if field.dtype == pl.String else sa.REAL)

    def create(self, connection: sa.Connection, definition: Any, triggers: bool = False) -> None:
        there = {row.name.lower() for row in _rows(connection, "SELECT name FROM sqlite_master")}
        for row in definition:
            if row.name.lower() not in there and (row.type == "trigger") == triggers:
                connection.exec_driver_sql(row.sql)

    def load(self, connection: sa.Connection, design: Design, batches: Batches) -> None:
        quote = connection.dialect.identifier_preparer.quote_identifier
        for name, frame in batches:
            fields = {field.name: field for field in design.fields[name]}
            columns = [_stored(cells, fields[cells.name]) for cells in frame]
            names, marks = ", ".join(map(quote, frame.columns)), ", ".join("?" * frame.width)
            # A table's own ON CONFLICT clause could drop rows without a word.
            insert = f"INSERT OR ABORT INTO {quote(name)} ({names}) VALUES ({marks})"
            connection.exec_driver_sql(insert, list(zip(*columns, strict=True)))
        for name in design.fields:
            check = "SELECT parent FROM pragma_foreign_key_check(?) LIMIT 1"
            for row in _rows(connection, check, name):
                raise sqlite3.IntegrityError(
                    f"a row of {show(name)} has no parent in {show(row.parent)}"
                )
        # Triggers come last, or they would add to rows that are complete.
        if design.template and design.template.kind is SQLite:
            self.create(connection, design.template.definition, triggers=True)
