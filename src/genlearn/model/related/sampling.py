"""New related tables as frames with fresh keys, in batches of a bounded size."""

import math
import numbers
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from genlearn.core import progress
from genlearn.core.messages import show, show_all, suggest
from genlearn.core.options import seed_of
from genlearn.core.threads import serial_blas
from genlearn.model.queries.sampling import fresh_values, read_given
from genlearn.model.related.choices import depths_of, ranks_within
from genlearn.model.related.drawing import Batch, Root
from genlearn.model.related.frames import gathered_rows
from genlearn.model.related.tables import (
    DrawnTable,
    KeptTable,
    RelatedTables,
    WrittenColumn,
    added,
)
from genlearn.model.synthesis.identifiers import Identifiers
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.table.decoding import decode
from genlearn.table.frames import POLARS

# A batch has about so many rows, or as many as the real tables if those have more.
_BATCH_ROWS = 100_000
_MOST_ROWS = 10**10
_NUMBERS = {
    str(dtype): dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.Float32, pl.Float64),
    )
}


def given_columns(model: RelatedTables) -> dict[str, tuple[DrawnTable, str]]:
    """By "table.column", and by its bare name where that is clear, each column of a drawn table."""
    pairs = [(table, column.name) for table in model.drawn for column in table.columns]
    roots = Counter(name for table, name in pairs if not table.main)
    bare = {x[1]: x for x in pairs[::-1] if roots[x[1]] == (not x[0].main)}
    return bare | {f"{table.name}.{name}": (table, name) for table, name in pairs}


def _conditions(model: RelatedTables, given: Any) -> dict[str, dict[str, Any]]:
    """By table and by the name of its model's column."""
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"given must map columns to values, not be {show(given)}.")
    flat = {
        key if inner is None else f"{key}.{inner}": item
        for key, value in (given or {}).items()
        for inner, item in (value.items() if isinstance(value, Mapping) else [(None, value)])
    }
    known, found = given_columns(model), dict[str, dict[str, Any]]()
    for key, value in flat.items():
        if key not in known:
            whole = [name for name, (table, _) in known.items() if not table.main and "." in name]
            raise ValueError(
                f'given: {show(key)} is no column of a root table, as in "table.column". '
                + suggest(key, whole)
            )
        table, name = known[key]
        if table.main:
            roots = show_all(table.name for table in model.drawn if not table.main)
            raise ValueError(
                f"given: {show(key)} is in a table that has parents. Name a column of {roots}, or "
                "filter the new rows afterwards."
            )
        for aggregate in model.aggregates:
            if aggregate.key.parent == table.name and aggregate.cell in table.schema.cells_named(
                [name]
            ):
                raise ValueError(
                    f"given: {aggregate.text}, so it cannot be set. Name another column."
                )
        for choice in table.choices:
            if choice.key.columns == (name,):
                values = value if isinstance(value, list | set | tuple) else [value]
                name, value = added("choice", choice.key), [str(each) for each in values]
        if name not in (column.name for column in table.schema.columns):
            raise ValueError(f"given: {show(key)} gets fresh values. Leave that column out.")
        found.setdefault(table.name, {})[name] = value
    return found


def _root(table: DrawnTable, given: dict[str, Any] | None) -> Root:
    asked = read_given(table.model, given)
    asked = asked._replace(limits=table.bounded(asked.limits))
    return Root(table.model.part(Synthesizer).sampler(asked), asked)


def _typed(series: pl.Series, column: WrittenColumn) -> pl.Series:
    """In the real column's type of number, if that holds every value."""
    if (dtype := _NUMBERS.get(column.dtype)) is not None and series.dtype.is_numeric():
        cast = series.cast(dtype, strict=False)
        series = cast if cast.null_count() == series.null_count() else series
    return series.alias(column.name)


def _numbered(texts: pl.Series, rows: range) -> pl.Series:
    """With each row's number, before any @, so that no two are equal."""
    parts = (text.partition("@") for text in texts.cast(pl.String))
    return pl.Series([f"{a}.{row + 1}{at}{b}" for (a, at, b), row in zip(parts, rows, strict=True)])


@dataclass(frozen=True, eq=False)
class NewTables:
    """`n_batches` of the size `scale` each. `done` counts each table's rows so far."""

    model: RelatedTables
    roots: dict[str, Root]
    n_batches: int
    scale: float
    seed: int
    done: Counter[str] = field(default_factory=Counter)

    def _fresh(
        self, table: DrawnTable, column: WrittenColumn, values: pl.Series, rows: range, total: int
    ) -> pl.Series:
        """The `values` that were invented for a column, or where there are none a placeholder."""
        unique = any(column.name in columns for columns in self.model.keys.unique_in(table.name))
        if values.null_count() == len(values):
            if (column.empty and not unique) or column.dtype in _NUMBERS:
                return values
            values = pl.Series([f"{column.name[:1]}{row + 1}" for row in rows], dtype=pl.String)
        elif unique:
            spelt = any(x.name == column.name for x in table.model.part(Identifiers).columns)
            distinct = self.n_batches == 1 and values.n_unique() == len(values)
            if not distinct and not (spelt and rows.stop <= total):
                values = _numbered(values, rows)
        return values

    def _own(self, table: DrawnTable, batch: Batch) -> dict[str, pl.Series]:
        """The columns that are no foreign keys."""
        cells, start = batch.shown[table.name], self.done[table.name]
        rows = range(start, start + len(cells))
        # Fresh texts need their number in advance. Beyond it, they are numbered.
        total = (
            len(rows)
            if self.n_batches == 1
            else int(2 * table.n_rows * self.scale * self.n_batches)
        )
        fresh = fresh_values(table.model, rows, total, self.seed)
        frame = decode(table.schema, cells, POLARS, fresh)
        ignored = {column.name for column in table.schema.inputs if column.kind == "ignored"}
        targets = {x for key in self.model.keys.children_of(table.name) for x in key.parent_columns}
        found = {}
        for column in table.columns:
            if column.by_parent:
                assert table.main is not None and column.start is not None
                siblings = ranks_within(batch.rows[table.name].parents[table.main.key])
                values = pl.Series(column.start + siblings)
            elif column.start is not None:
                values = pl.Series(column.start + np.asarray(rows, np.int64))
            elif column.name in ignored:
                values = self._fresh(table, column, frame[column.name], rows, total)
            elif column.name in frame.columns:
                values = frame[column.name]
            else:
                continue
            if (column.start is not None or column.name in ignored) and column.name not in targets:
                values = values.scatter(
                    np.flatnonzero(batch.rng.random(len(rows)) < column.empty), None
                )
            # Of a column that too few people fill, nothing was learnt.
            if not column.empty and values.has_nulls():
                values = values.fill_null(strategy="forward").fill_null(strategy="backward")
                if values.has_nulls() and values.dtype != pl.String:
                    values = pl.Series(np.zeros(len(rows), np.int64)).cast(values.dtype)
            found[column.name] = _typed(values, column)
        return found

    def _frames(
        self, batch: Batch, kept: dict[str, pl.DataFrame]
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        drawn = self.model.drawn
        columns = {name: {series.name: series for series in frame} for name, frame in kept.items()}
        columns |= {table.name: self._own(table, batch) for table in drawn}
        late = [(table, reference) for table in drawn for reference in table.late]
        early = [(table, reference) for table in drawn for reference in table.early]
        for table, reference in (*early, *late):
            key, written = reference.key, {column.name: column for column in table.columns}
            rows = batch.rows[table.name].parents[key]
            copies = [
                (x.name, x.copied[1]) for x in table.columns if x.copied and x.copied[0] == key
            ]
            for name, target in (*zip(key.columns, key.parent_columns, strict=True), *copies):
                if name not in columns[table.name] and target in columns[key.parent]:
                    values = gathered_rows(columns[key.parent][target], rows)
                    columns[table.name][name] = _typed(values, written[name])
        for table in drawn:
            n, made = len(batch.shown[table.name]), columns[table.name]
            frame = pl.DataFrame(
                made[x.name]
                if x.name in made
                else pl.Series(x.name, dtype=_NUMBERS.get(x.dtype, pl.String)).clear(n)
                for x in table.columns
            )
            for key in [x.key for x in table.late if x.key.parent == table.name][:1]:
                depths = depths_of(batch.rows[table.name].parents[key])
                frame = frame[np.argsort(depths, kind="stable")]
            self.done[table.name] += n
            yield table.name, frame

    def __iter__(self) -> Iterator[tuple[str, pl.DataFrame]]:
        kept = {x.name: _kept_frame(x) for x in self.model.tables if isinstance(x, KeptTable)}
        yield from kept.items()
        seen: dict[Any, Any] = {}
        self.done.clear()
        with progress.task("Drawing tables", self.n_batches) as advance:
            for number in range(self.n_batches):
                rng = np.random.default_rng([self.seed, number])
                with serial_blas():
                    batch = Batch(self.model, self.roots, seen, rng).drawn(self.scale)
                yield from self._frames(batch, kept)
                advance()


def _kept_frame(table: KeptTable) -> pl.DataFrame:
    frame = decode(table.schema, table.cells, POLARS)
    return pl.DataFrame([_typed(frame[column.name], column) for column in table.columns])


def require_scale(scale: Any) -> None:
    if (
        isinstance(scale, bool)
        or not isinstance(scale, numbers.Real)
        or not 0 < float(scale) < math.inf
    ):
        raise ValueError(f"scale must be a number above 0, such as 0.1 or 10, not {show(scale)}.")


def new_tables(
    model: RelatedTables, scale: float = 1.0, given: Any = None, rng: Any = None
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Parts of tables by name. A row follows its parents, except along a cycle of tables."""
    n_rows = sum(table.n_rows for table in model.drawn)
    require_scale(scale)
    if scale * n_rows > _MOST_ROWS:
        raise ValueError(f"A scale of {scale:g} would give over {_MOST_ROWS:,} rows. Lower it.")
    conditions = _conditions(model, given)
    with serial_blas():
        roots = {x.name: _root(x, conditions.get(x.name)) for x in model.drawn if not x.main}
    n_batches = max(round(scale * n_rows / max(n_rows, _BATCH_ROWS)), 1)
    return iter(NewTables(model, roots, n_batches, float(scale) / n_batches, seed_of(rng, "rng")))


def gathered(
    model: RelatedTables, parts: Iterator[tuple[str, pl.DataFrame]]
) -> dict[str, pl.DataFrame]:
    """Whole tables, in the user's order."""
    found: dict[str, list[pl.DataFrame]] = {name: [] for name in model.names}
    for name, frame in parts:
        found[name].append(frame)
    return {name: pl.concat(frames, how="vertical_relaxed") for name, frames in found.items()}
