"""Reading a database: one table in batches, or all of them with their declared keys."""

import functools
import io
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl
import sqlalchemy as sa

from genlearn.core.messages import show, show_all, suggest, warn
from genlearn.core.options import option_name
from genlearn.io.databases.base import Database, Design, Field
from genlearn.io.databases.limits import checked
from genlearn.io.files import Spool
from genlearn.io.options import ReadOptions
from genlearn.io.reader.layout import distinct_names, tidy_name
from genlearn.io.reader.origins import Chunk, Hint, Origin


def _chosen(database: Database, connection: sa.Connection, wanted: str | None) -> str:
    if wanted is not None and database.has_table(connection, wanted):
        return wanted
    inspector = sa.inspect(connection)
    names = inspector.get_table_names()
    if not names:
        raise ValueError(f"There are no tables in {database.label}. Check the address.")
    if wanted is not None:
        hint = suggest(wanted, names + inspector.get_view_names())
        raise ValueError(f"There is no table {show(wanted)} in {database.label}. {hint}")
    if len(names) > 1:
        raise ValueError(
            f"{database.label} has the tables {show_all(names, most=24)}. Name one with "
            f"{option_name('table')}."
        )
    return names[0]


def _narrowed(fields: Sequence[Field], batch: pl.DataFrame) -> list[Field]:
    return [field.narrowed(cells) for field, cells in zip(fields, batch, strict=True)]


def _typed(fields: Sequence[Field], batch: pl.DataFrame) -> list[pl.Series]:
    return [field.typed(cells) for field, cells in zip(fields, batch, strict=True)]


class DatabaseTable:
    """A table or a view, fetched once into scratch space, so that every pass sees the same rows."""

    separator: str | None = None

    def __init__(self, database: Database, options: ReadOptions) -> None:
        self.options, self._spool = options, Spool()
        # Each batch's place in the spool, its bytes, and the rows before it.
        self._batches: list[tuple[int, int, int]] = []
        with database.transaction() as connection:
            self.name = _chosen(database, connection, options.table)
            fields, n_rows = database.fields(connection, self.name), 0
            for batch in database.batches(connection, self.name, fields):
                fields, stored = _narrowed(fields, batch), io.BytesIO()
                batch.write_ipc(stored, compression="lz4")
                self._batches.append(
                    (self._spool.append(stored.getbuffer()), stored.tell(), n_rows)
                )
                n_rows += batch.height
        self._fields, self.label = fields, f"table {show(self.name)} of {database.label}"
        self.origin = Origin(self.label, self._spool)
        tidied = distinct_names([tidy_name(field.name) for field in fields], options, self.label)
        self.names = list(map(str, tidied))
        # Numbers among text are judged as in a text file, where NA marks an empty cell.
        self.types: Mapping[str, pl.DataType] = {
            name: field.final_dtype
            for name, field in zip(self.names, fields, strict=True)
            if not field.mixed
        }

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        return (functools.partial(self._read, *batch) for batch in self._batches)

    def _read(self, start: int, size: int, before: int) -> Chunk:
        stored = bytearray(size)
        self._spool.read_into(stored, start)
        columns = _typed(self._fields, pl.read_ipc(io.BytesIO(stored)))
        cells = pl.DataFrame(map(pl.Series.alias, columns, self.names))
        chunk = Chunk(cells, np.arange(before + 1, before + 1 + cells.height), self.label)
        return chunk.without(tuple(self.options.skip_rows))


def read_database(database: Database) -> tuple[dict[str, pl.DataFrame], Design]:
    """Every table as of one moment, with nothing in its documents, arrays and bytes."""
    tables, described, blanked = {}, {}, []
    with database.transaction() as connection:
        names, keys, template = database.template(connection)
        keys = keys.completed()
        for name in names:
            fields, keyed = database.fields(connection, name), keys.columns_in(name)
            checks = database.checks(connection, name)
            fields = [checked(field, checks) for field in fields]
            opaque = [f for f in fields if f.blank is not None and f.name not in keyed]
            blanks = [
                pl.lit(field.blank if field.required else None, pl.String).alias(field.name)
                for field in opaque
            ]
            batches = database.batches(connection, name, fields)
            whole = pl.concat(batch.with_columns(blanks) for batch in batches)
            described[name] = _narrowed(fields, whole)
            tables[name] = pl.DataFrame(_typed(described[name], whole))
            blanked += [f"{name}.{field.name}" for field in opaque]
    if not any(table.height for table in tables.values()):
        raise ValueError(f"There are no rows in {database.label}. Check the address.")
    if blanked:
        warn(f"Documents, arrays and bytes are not learnt, and stay blank: {show_all(blanked)}.")
    return tables, Design(described, keys, template)
