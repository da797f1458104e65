"""What `synthesize` does where its source or its destination is a database."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from genlearn.cli import related
from genlearn.cli.options import FileOptions, column_names, refuse
from genlearn.core.messages import show, suggest
from genlearn.io.databases.addresses import database_at, is_database, names_database
from genlearn.io.databases.base import Design
from genlearn.io.databases.reading import read_database
from genlearn.io.databases.writing import design_of, rehearse, write_database
from genlearn.io.reading import Scan
from genlearn.model.related.key_search import keys_of
from genlearn.table.keys import Keys

_Tables = dict[str, pl.DataFrame]


def _with_undeclared(tables: _Tables, declared: Keys, stated: list[str] | None) -> Keys:
    """Stated keys add to the declared ones. Where no foreign key is either, they are sought."""
    if declared.foreign and not stated:
        return declared
    more = keys_of(tables, stated or "auto")
    keyed = {key.table for key in declared.unique if key.primary}
    unique = (*declared.unique, *(k for k in more.unique if not (k.primary and k.table in keyed)))
    return Keys(unique, (*declared.foreign, *more.foreign), enforced=True).completed()


def _without(tables: _Tables, keys: Keys, ignored: Sequence[str]) -> _Tables:
    """A column is named by itself or as "table.column". The new rows get its default."""
    columns = {
        f"{name}.{column}": (name, column) for name in tables for column in tables[name].columns
    }
    dropped = set()
    for word in ignored:
        named = [place for whole, place in columns.items() if word in (whole, place[1])]
        if not named:
            raise ValueError(f"No table has the column {show(word)}. {suggest(word, columns)}")
        if any(column in keys.columns_in(name) for name, column in named):
            raise ValueError(f"{show(word)} is part of a key. Take it out of --ignore.")
        dropped.update(named)
    return {
        name: pl.DataFrame(cells for cells in table if (name, cells.name) not in dropped)
        for name, table in tables.items()
    }


def _read(
    paths: Sequence[str], files: FileOptions, stated: list[str] | None
) -> tuple[_Tables, Design]:
    if not any(map(is_database, paths)):
        tables = related.read_tables(paths, files)
        keys = dataclasses.replace(keys_of(tables, stated or "auto"), enforced=True)
        return tables, design_of(tables, keys)
    if len(paths) > 1:
        raise ValueError("A database is synthesized by itself. Leave out the other DATA.")
    unfit = dataclasses.asdict(dataclasses.replace(files, ignore=None))
    refuse("{} is for one table, and not for a whole database.", **unfit)
    tables, design = read_database(database_at(paths[0]))
    keys = _with_undeclared(tables, design.keys, stated)
    tables = _without(tables, keys, column_names(files.ignore))
    return tables, dataclasses.replace(design, keys=keys)


def synthesize_database(
    paths: Sequence[str],
    files: FileOptions,
    stated: list[str] | None,
    output: str | None,
    options: related.RelatedOptions,
) -> None:
    """From a database or files, to a database or a folder."""
    if output in (None, "-") or (not names_database(output) and Path(str(output)).suffix):
        raise ValueError(
            "A whole database goes to another, such as --output new.sqlite, or to a folder. For "
            "one table of it, add --table."
        )
    tables, design = _read(paths, files, stated)
    if names_database(output):
        database = database_at(str(output))
        rehearse(database, design)
        write = functools.partial(write_database, database, design)
        related.synthesize_tables(tables, design.keys, write, database.label, options)
    else:
        to_files = related.folder_writer(Path(str(output)), {x: f"{x}.csv" for x in tables})
        related.synthesize_tables(tables, design.keys, to_files, str(output), options)


class TableWriter:
    """Writes the stand-in for one table into a database, under the real one's name."""

    def __init__(self, output: str, data: str, files: FileOptions, real: Scan) -> None:
        self.name = files.table or next(iter(related.file_names([data])))
        self.database = database_at(output)
        columns = [name for name in real.columns if real.kinds.get(name) != "ignored"]
        rehearse(
            self.database, self._design(pl.DataFrame(schema=dict.fromkeys(columns, pl.String)))
        )

    def _design(self, frame: pl.DataFrame) -> Design:
        return design_of({self.name: frame}, Keys())

    def write(self, frames: Iterable[pl.DataFrame]) -> None:
        first = next(rest := iter(frames))
        batches = ((self.name, frame) for frame in itertools.chain([first], rest))
        write_database(self.database, self._design(first), batches)
