"""PostgreSQL servers: the schema by reflection, and rows by COPY with foreign keys deferred."""

import contextlib
import re
import warnings
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import polars as pl
import psycopg
import sqlalchemy as sa
from psycopg.sql import SQL, Identifier
from sqlalchemy.dialects import postgresql

from genlearn.io.databases.base import Batches, Database, Design, Field, Template, quoted
from genlearn.table.keys import ForeignKey, Keys, UniqueKey

_SECONDS_TO_CONNECT = 10
_WHOLE_DIGITS = 18
_LEARNT_AS_TEXT = sa.Uuid, sa.Time, postgresql.INET, postgresql.MONEY
_SEQUENCE = re.compile(r"nextval\('(.+)'::regclass\)")
_PARTITIONS = "SELECT relname FROM pg_class WHERE relispartition AND pg_table_is_visible(oid)"
_TYPE = """
    SELECT format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = %s::regclass AND attname = %s
"""
# Only its owner may alter a table. Anyone else must insert parents first.
_UNDEFERRABLE = """
    SELECT conname FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid
    WHERE conrelid = %s::regclass AND contype = 'f' AND NOT condeferrable AND conparentid = 0
    AND pg_has_role(relowner, 'USAGE')
"""


class _Named(sa.types.UserDefinedType[Any]):
    """A type that SQLAlchemy does not know, as the server writes it."""

    cache_ok = True

    def __init__(self, written: str) -> None:
        self.written = written

    def get_col_spec(self, **_: Any) -> str:
        return self.written


@contextlib.contextmanager
def _any_type() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Did not recognize type", sa.exc.SAWarning)
        yield


def _identifier(table: str, schema: str | None) -> Identifier:
    return Identifier(schema, table) if schema else Identifier(table)


def _parsed(address: str) -> sa.URL:
    """An address that is malformed is never shown, since any part of it may be the password."""
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        if address.count("@") <= 1 and not re.search(r"[?&]\w+=.*@", address):
            return sa.make_url(address).set(drivername="postgresql+psycopg")
    raise ValueError(
        "The database's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, with "
        "%40 for an @ within a part."
    )


def _field(column: Any) -> Field:
    """Any type that Polars lacks is fetched as the text that COPY takes back."""
    name, declared, required = column["name"], column["type"], not column["nullable"]
    while isinstance(declared, postgresql.DOMAIN):
        declared = declared.data_type
    if isinstance(declared, sa.LargeBinary):
        return Field(name, pl.String(), required, binary=True, blank="")
    if isinstance(declared, sa.JSON | sa.ARRAY):
        return Field(name, pl.String(), required, blank="{}")
    if isinstance(declared, sa.String):
        return Field(name, pl.String(), required, most_characters=declared.length)
    if isinstance(declared, sa.Numeric | sa.Float):
        scale, digits = getattr(declared, "scale", None), declared.precision
        if scale is None or digits is None:
            return Field(name, pl.Float64(), required)
        whole, largest = scale == 0 and digits <= _WHOLE_DIGITS, (10**digits - 1) / 10**scale
        bounds = ("<=", largest), (">=", -largest)
        return Field(name, pl.Int64() if whole else pl.Float64(), required, bounds=bounds)
    if isinstance(declared, sa.Integer) and not isinstance(declared, sa.BigInteger):
        end = 2**15 if isinstance(declared, sa.SmallInteger) else 2**31
        return Field(name, pl.Int64(), required, bounds=(("<", end), (">=", -end)))
    dtypes: dict[type, pl.DataType] = {
        sa.Integer: pl.Int64(),
        sa.Boolean: pl.Boolean(),
        sa.Date: pl.Date(),
        sa.DateTime: pl.Datetime("us", "UTC" if getattr(declared, "timezone", False) else None),
        postgresql.INTERVAL: pl.Duration("us"),
    }
    known = (dtype for kind, dtype in dtypes.items() if isinstance(declared, kind))
    if (dtype := next(known, None)) is not None:
        return Field(name, dtype, required)
    # Invented text would hardly be valid as a shape, a range or XML.
    learnt = required or isinstance(declared, _LEARNT_AS_TEXT)
    return Field(name, pl.String(), required, blank=None if learnt else "")


def _names(columns: Iterable[Any]) -> tuple[str, ...]:
    """As plain text, which SQLAlchemy's names are not."""
    return tuple(str(column.name) for column in columns)


def _unique_keys(table: sa.Table) -> Iterator[UniqueKey]:
    if table.primary_key:
        yield UniqueKey(str(table.key), _names(table.primary_key.columns), primary=True)
    found = [key.columns for key in table.constraints if isinstance(key, sa.UniqueConstraint)]
    found += [
        index.columns
        for index in table.indexes
        if index.unique
        and index.dialect_options["postgresql"]["where"] is None
        and len(index.columns) == len(index.expressions)
    ]
    yield from (UniqueKey(str(table.key), names) for names in sorted(map(_names, found)))


def _foreign_keys(table: sa.Table) -> Iterator[ForeignKey]:
    for key in sorted(table.foreign_key_constraints, key=lambda key: str(key.name)):
        columns = _names(part.parent for part in key.elements)
        parent_columns = _names(part.column for part in key.elements)
        yield ForeignKey(str(table.key), columns, str(key.referred_table.key), parent_columns)


def _sequence_in(default: object) -> str | None:
    """The name, as the server quotes it, of the sequence that a column's default draws from."""
    found = _SEQUENCE.fullmatch(str(default))
    return found[1].replace("''", "'") if found else None


def _cursor(connection: sa.Connection) -> Any:
    """The driver's own, within the same transaction."""
    return connection.connection.cursor()


class PostgreSQL(Database):
    driver_error = psycopg.Error

    def __init__(self, address: str) -> None:
        url = _parsed(address)
        shown = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        self.label = shown.render_as_string()
        options = {"connect_timeout": str(_SECONDS_TO_CONNECT), **url.query}
        self._engine = sa.create_engine(url.set(query=options), poolclass=sa.NullPool)

    @contextlib.contextmanager
    def begin(self, writing: bool) -> Iterator[sa.Connection]:
        snapshot = {"isolation_level": "REPEATABLE READ", "postgresql_readonly": True}
        engine = self._engine if writing else self._engine.execution_options(**snapshot)
        with engine.begin() as connection:
            yield connection

    def identity(self, connection: sa.Connection) -> Hashable:
        known_by = "SELECT pg_postmaster_start_time(), current_database(), current_schema()"
        return tuple(connection.exec_driver_sql(known_by).one())

    def place(self, connection: sa.Connection, name: str) -> tuple[str, str | None]:
        schema, dot, bare = name.partition(".")
        return (bare, schema) if dot and sa.inspect(connection).has_schema(schema) else (name, None)

    def template(self, connection: sa.Connection) -> tuple[list[str], Keys, Template]:
        # A partition's rows are read through the table that it is part of.
        partitions = set(connection.exec_driver_sql(_PARTITIONS).scalars())
        metadata = sa.MetaData()
        with _any_type():
            metadata.reflect(connection, only=lambda name, _: name not in partitions)
        tables = [metadata.tables[name] for name in sorted(metadata.tables)]
        for column in (column for table in tables for column in table.columns):
            if isinstance(column.type, sa.types.NullType):
                where = _identifier(column.table.name, column.table.schema).as_string(), column.name
                column.type = _Named(_cursor(connection).execute(_TYPE, where).fetchone()[0])
        unique = tuple(key for table in tables for key in _unique_keys(table))
        foreign = tuple(key for table in tables for key in _foreign_keys(table))
        checked = any(isinstance(c, sa.CheckConstraint) for t in tables for c in t.constraints)
        template = Template(PostgreSQL, self.identity(connection), metadata, checked)
        return [str(table.key) for table in tables], Keys(unique, foreign, enforced=True), template

    def columns(self, connection: sa.Connection, name: str) -> list[Any]:
        with _any_type():
            return super().columns(connection, name)

    def fields(self, connection: sa.Connection, name: str) -> list[Field]:
        return [_field(column) for column in self.columns(connection, name)]

    def selected(self, field: Field) -> sa.ColumnElement[Any]:
        cell = quoted(field.name)
        if field.binary:
            return sa.func.encode(cell, "hex")
        if field.dtype == pl.Float64:
            # By way of text, a single-precision 0.1 does not become 0.10000000149.
            return sa.cast(sa.cast(cell, sa.Text), sa.Double)
        if field.dtype == pl.Int64:
            return sa.cast(cell, sa.BigInteger)
        if field.dtype != pl.String:
            return cell
        # A cast drops the padding of CHAR(n), but would add a mask to every IP address.
        shown = sa.case((cell.is_not(None), sa.func.concat(cell)))
        return sa.cast(cell, sa.Text) if field.most_characters else shown

    def create(self, connection: sa.Connection, definition: Any) -> None:
        for table in definition.tables.values():
            if table.schema and not sa.inspect(connection).has_schema(table.schema):
                connection.execute(sa.schema.CreateSchema(table.schema))
            if self.has_table(connection, table.key):
                continue
            # SQLAlchemy makes a primary key's sequence, and no other.
            for column in table.columns:
                sequence = _sequence_in(getattr(column.server_default, "arg", None))
                if sequence and column is not table.autoincrement_column:
                    _cursor(connection).execute(f"CREATE SEQUENCE IF NOT EXISTS {sequence}")
        definition.create_all(connection)

    def load(self, connection: sa.Connection, design: Design, batches: Batches) -> None:
        cursor = _cursor(connection)
        tables = {name: _identifier(*self.place(connection, name)) for name in design.fields}
        alterations = [
            SQL("ALTER TABLE {} ALTER CONSTRAINT {} ").format(table, Identifier(key))
            for table in tables.values()
            for (key,) in cursor.execute(_UNDEFERRABLE, [table.as_string(cursor)]).fetchall()
        ]
        for alteration in alterations:
            cursor.execute(alteration + SQL("DEFERRABLE"))
        cursor.execute("SET CONSTRAINTS ALL DEFERRED")
        for name, frame in batches:
            binary = {field.name for field in design.fields[name] if field.binary}
            columns = [
                cells.alias("").cast(pl.String).str.decode("hex") if cells.name in binary else cells
                for cells in frame
            ]
            names = SQL(", ").join(map(Identifier, frame.columns))
            with cursor.copy(SQL("COPY {} ({}) FROM STDIN").format(tables[name], names)) as copy:
                for row in zip(*(cells.to_list() for cells in columns), strict=True):
                    copy.write_row(row)
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for alteration in alterations:
            cursor.execute(alteration + SQL("NOT DEFERRABLE"))
        for name, table in tables.items():
            self._advance_sequences(connection, name, table.as_string(cursor))

    def _advance_sequences(self, connection: sa.Connection, name: str, quoted_table: str) -> None:
        """So that the next row that a program inserts gets a key that is free."""
        table = self.table(connection, name)
        for column in self.columns(connection, name):
            sequence = _sequence_in(column["default"])
            if "identity" in column:
                owned = sa.func.pg_get_serial_sequence(quoted_table, column["name"])
                sequence = connection.scalar(sa.select(owned))
            if sequence:
                largest = sa.select(sa.func.max(quoted(column["name"]))).select_from(table)
                advance = "SELECT setval(%(s)s, greatest(%(n)s::bigint, nextval(%(s)s)))"
                _cursor(connection).execute(
                    advance, {"s": sequence, "n": connection.scalar(largest)}
                )
