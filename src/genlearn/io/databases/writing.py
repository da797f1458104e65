"""Writing tables into a database in one transaction, where no rows are in the way."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import sqlalchemy as sa

from genlearn.core.messages import show, show_all, warn
from genlearn.io.databases.base import Batches, Database, Design, Field
from genlearn.io.databases.limits import within_limits
from genlearn.table.keys import Keys


def design_of(tables: Mapping[str, pl.DataFrame], keys: Keys) -> Design:
    """That of tables from files."""
    fields = {
        name: [Field(column, dtype) for column, dtype in table.schema.items()]
        for name, table in tables.items()
    }
    return Design(fields, keys)


def _sql_type(field: Field) -> sa.types.TypeEngine[Any]:
    dtype = field.final_dtype
    if field.binary:
        return sa.LargeBinary()
    if dtype.is_numeric():
        return sa.BigInteger() if dtype.is_integer() else sa.Double()
    if isinstance(dtype, pl.Datetime):
        return sa.DateTime(timezone=dtype.time_zone is not None)
    others: dict[Any, sa.types.TypeEngine[Any]] = {
        pl.Boolean: sa.Boolean(),
        pl.Date: sa.Date(),
        pl.Time: sa.Time(),
        pl.Duration: sa.Interval().with_variant(sa.Double(), "sqlite"),
    }
    return others.get(dtype.base_type(), sa.Text())


def _portable(database: Database, connection: sa.Connection, design: Design) -> sa.MetaData:
    """Types, keys and NOT NULL, which mean the same in every kind of database."""
    metadata, tables = sa.MetaData(), {}
    for name, fields in design.fields.items():
        bare, schema = database.place(connection, name)
        tables[name] = sa.Table(bare, metadata, *map(_column, fields), schema=schema, quote=True)
    for unique in design.keys.unique:
        kind = sa.PrimaryKeyConstraint if unique.primary else sa.UniqueConstraint
        tables[unique.table].append_constraint(kind(*unique.columns))
    for key in design.keys.foreign:
        referred = [tables[key.parent].columns[name] for name in key.parent_columns]
        tables[key.table].append_constraint(sa.ForeignKeyConstraint(key.columns, referred))
    return metadata


def _column(field: Field) -> sa.Column[Any]:
    nullable = not field.required
    return sa.Column(
        field.name, _sql_type(field), nullable=nullable, autoincrement=False, quote=True
    )


def _prepare(database: Database, connection: sa.Connection, design: Design) -> None:
    """Make the tables that are missing, once those that exist prove to be empty and to fit."""
    template = design.template
    if template and template.identity == database.identity(connection):
        raise ValueError(f"{database.label} is the source. Write to another database.")
    for name, fields in design.fields.items():
        if not database.has_table(connection, name):
            continue
        where = f"Table {show(name)} of {database.label}"
        any_row = sa.select(sa.literal(1)).select_from(database.table(connection, name)).limit(1)
        if connection.scalar(any_row):
            raise ValueError(f"{where} already holds rows. Write to a new or empty database.")
        there = {column["name"] for column in database.columns(connection, name)}
        if lacking := [field.name for field in fields if field.name not in there]:
            raise ValueError(f"{where} lacks {show_all(lacking)}. Write to a new database.")
    if template and isinstance(database, template.kind):
        database.create(connection, template.definition)
    else:
        _portable(database, connection, design).create_all(connection)


class _RehearsedError(Exception):
    """Rolls a transaction back."""


def rehearse(database: Database, design: Design) -> None:
    """Raise now, and not after a long fit, if the tables cannot be made. It changes nothing."""
    try:
        with database.transaction(writing=True) as connection:
            _prepare(database, connection, design)
            raise _RehearsedError
    except _RehearsedError:
        pass


def write_database(database: Database, design: Design, batches: Batches) -> None:
    """All the tables of a design with all their rows, or else nothing."""
    with database.transaction(writing=True) as connection:
        _prepare(database, connection, design)
        writable = {name: database.writable_columns(connection, name) for name in design.fields}

        def inserted() -> Iterator[tuple[str, pl.DataFrame]]:
            n_rows = Counter[str]()
            for name, frame in batches:
                if frame.height:
                    columns = [
                        within_limits(frame[field.name], field, design.keys, name, n_rows[name])
                        for field in design.fields[name]
                        if field.name in frame and field.name in writable[name]
                    ]
                    yield name, pl.DataFrame(columns)
                    n_rows[name] += frame.height

        database.load(connection, design, inserted())
    if (
        design.template
        and design.template.has_checks
        and not isinstance(database, design.template.kind)
    ):
        warn("CHECK constraints are in the source's own dialect of SQL, and were not copied.")
