"""What every kind of database does: transactions whose failure is one line, and typed batches."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from genlearn.table.keys import Keys

BATCH_CELLS = 2**18
# SQLite has no type for dates. Its functions, and most programs, write them in one of these ways.
DATE_FORMATS = (
    "%Y-%m-%d",
    *(
        f"%Y-%m-%d{between}%H:%M{seconds}{zone}"
        for between in " T"
        for seconds in (":%S", ":%S%.3f", ":%S%.6f", ":%S%.f", "")
        for zone in ("", "Z")
    ),
)

Batches = Iterable[tuple[str, pl.DataFrame]]


@dataclass(frozen=True)
class Field:
    """A column, whose cells are fetched as `dtype`. Those that are `binary` come as hexadecimal.

    A column of documents, arrays or bytes has a `blank`, which is its type's value with nothing
    in it. A `mixed` column holds both numbers and text. `formats` are those of dates that every
    cell so far is written in; None before the first cell. One of its `bounds` is ("<", 100).
    """

    name: str
    dtype: pl.DataType
    required: bool = False
    binary: bool = False
    blank: str | None = None
    mixed: bool = False
    formats: tuple[str, ...] | None = ()
    most_characters: int | None = None
    bounds: tuple[tuple[str, float], ...] = ()

    def narrowed(self, cells: pl.Series) -> "Field":
        if self.formats == () or cells.null_count() == len(cells):
            return self
        texts = cells.alias("").drop_nulls()

        def fits(some: pl.Series, form: str) -> bool:
            parsed = some.str.to_datetime(form, time_unit="us", strict=False)
            return parsed.dt.to_string(form).equals(some)

        if not texts.head(1).str.contains(r"^\d{4}-\d\d-\d\d").all():
            return dataclasses.replace(self, formats=())
        tried = self.formats or DATE_FORMATS
        kept = tuple(form for form in tried if fits(texts.head(1), form) and fits(texts, form))
        return dataclasses.replace(self, formats=kept)

    def typed(self, cells: pl.Series) -> pl.Series:
        if not self.formats:
            return cells
        form = self.formats[0]
        times = cells.alias("").str.to_datetime(form, time_unit="us").dt.replace_time_zone(None)
        return (times if "%H" in form else times.dt.date()).alias(self.name)

    @property
    def final_dtype(self) -> pl.DataType:
        return self.typed(pl.Series(dtype=self.dtype)).dtype


class Template(NamedTuple):
    """A database that was read. `definition` has its schema, for another of the same `kind`."""

    kind: type["Database"]
    identity: Hashable
    definition: Any
    has_checks: bool


@dataclass(frozen=True)
class Design:
    """The tables to write, and the database that they are modelled on, if any."""

    fields: Mapping[str, Sequence[Field]]
    keys: Keys
    template: Template | None = None


class Database(ABC):
    """`label` names it in messages, and has no password."""

    label: str
    driver_error: type[Exception]

    @abstractmethod
    def begin(self, writing: bool) -> contextlib.AbstractContextManager[sa.Connection]:
        """A transaction, which sees one state of the database, and may change it if `writing`."""

    @abstractmethod
    def identity(self, connection: sa.Connection) -> Hashable:
        """What the database is known by under all its addresses."""

    @abstractmethod
    def template(self, connection: sa.Connection) -> tuple[list[str], Keys, Template]:
        """Its tables' names, their declared keys and its definition."""

    @abstractmethod
    def fields(self, connection: sa.Connection, name: str) -> list[Field]: ...

    @abstractmethod
    def selected(self, field: Field) -> sa.ColumnElement[Any]:
        """The expression that fetches a column."""

    @abstractmethod
    def create(self, connection: sa.Connection, definition: Any) -> None:
        """Make the tables of a template's `definition` that are not there yet."""

    @abstractmethod
    def load(self, connection: sa.Connection, design: Design, batches: Batches) -> None:
        """Insert rows in any order, and check their foreign keys at the end."""

    def place(self, connection: sa.Connection, name: str) -> tuple[str, str | None]:
        """A table's own name, and its schema's unless that is the default."""
        return name, None

    def has_table(self, connection: sa.Connection, name: str) -> bool:
        return sa.inspect(connection).has_table(*self.place(connection, name))

    def table(self, connection: sa.Connection, name: str) -> sa.TableClause:
        bare, schema = self.place(connection, name)
        return sa.table(sa.quoted_name(bare, True), schema=schema)

    def columns(self, connection: sa.Connection, name: str) -> list[Any]:
        return list(sa.inspect(connection).get_columns(*self.place(connection, name)))

    def checks(self, connection: sa.Connection, name: str) -> list[str]:
        found = sa.inspect(connection).get_check_constraints(*self.place(connection, name))
        return [check["sqltext"] for check in found]

    def writable_columns(self, connection: sa.Connection, name: str) -> set[str]:
        return {c["name"] for c in self.columns(connection, name) if "computed" not in c}

    @contextlib.contextmanager
    def transaction(self, writing: bool = False) -> Iterator[sa.Connection]:
        opened = False
        try:
            with self.begin(writing) as connection:
                opened = True
                yield connection
        except (sa.exc.SQLAlchemyError, self.driver_error) as error:
            # The further lines have the statement and the cells of a row.
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            if not opened:
                message = f"Cannot open {self.label} ({cause}). Check the address and your rights."
            elif writing:
                message = f"{self.label} refused the new tables ({cause}). Nothing was written."
            else:
                message = f"Cannot read {self.label} ({cause})."
            raise ValueError(message) from None

    def batches(
        self, connection: sa.Connection, name: str, fields: Sequence[Field]
    ) -> Iterator[pl.DataFrame]:
        """At least one, in the order of the primary key, so that a seed gives the same result."""
        primary = sa.inspect(connection).get_pk_constraint(*self.place(connection, name))
        order = [quoted(column) for column in primary["constrained_columns"]]
        cells = (self.selected(field).label(None) for field in fields)
        query = sa.select(*cells).select_from(self.table(connection, name)).order_by(*order)
        size = max(256, BATCH_CELLS // len(fields))
        with connection.execute(query.execution_options(stream_results=True)) as result:
            rows = result.fetchmany(size)
            while True:
                columns = zip(*rows, strict=True) if rows else [()] * len(fields)
                yield pl.DataFrame(
                    pl.Series(field.name, column, dtype=field.dtype)
                    for field, column in zip(fields, columns, strict=True)
                )
                if not (rows := result.fetchmany(size)):
                    return


def quoted(name: str) -> sa.ColumnClause[Any]:
    return sa.column(sa.quoted_name(name, True))
