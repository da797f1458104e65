"""The costs by row of a loss, read from the rows that are to be decided."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from genlearn.core import Floats, formulas
from genlearn.core.loss import Loss, cell_name
from genlearn.core.messages import RowError, show
from genlearn.tables.encoding import Encoder
from genlearn.tables.frames import Table, as_table
from genlearn.tables.libraries import is_scan, is_sparse
from genlearn.tables.raw import TIME_UNITS, Numbers
from genlearn.tables.schema import Column, Schema, find_column


def _evaluated(loss: Loss, names: Sequence[str], column: Any) -> Loss:
    def cost(g: int, a: int, written: str | Floats) -> Any:
        if not isinstance(written, str):
            return written
        try:
            return formulas.evaluate(written, names, lambda own: column(find_column(own, names)))
        except ValueError as error:
            subject = cell_name(loss.classes[g], loss.actions[a])
            raise ValueError(f"{subject} is {show(written)}. {error}") from None

    return dataclasses.replace(loss, by_row=tuple((*own[:2], cost(*own)) for own in loss.by_row))


def cost_columns(loss: Loss | None, names: Sequence[str]) -> list[str]:
    """Those of a table's columns that the loss reads. It is an error if it needs any other."""
    used: list[str] = []

    def note(j: int) -> Floats:
        used.append(names[j])
        return np.ones(1)

    if loss is not None:
        _evaluated(loss, names, note)
    return list(dict.fromkeys(used))


def _numbers(names: Sequence[str]) -> tuple[Column, ...]:
    return tuple(Column(name, "number", "float64") for name in names)


def schema_with_costs(schema: Schema, loss: Loss | None, names: Sequence[str]) -> Schema:
    """The schema by which to read a file, so that costs are numbers even if they are no input."""
    if not schema.named:
        return schema
    inputs = {find_column(column.name, names) for column in schema.columns if loss and loss.by_row}
    extra = [name for name in cost_columns(loss, names) if names.index(name) not in inputs]
    return dataclasses.replace(schema, inputs=schema.inputs + _numbers(extra)) if extra else schema


def _column(table: Table, j: int) -> Floats:
    if isinstance(raw := table.column(j), Numbers) and raw.dtype not in TIME_UNITS:
        return raw.floats()
    # The encoder reads text that spells numbers, and names any cell that does not.
    alone = Table(np.empty((table.n_rows, 1)), "numpy", None, lambda *_: raw)
    return Encoder(Schema(_numbers([table.name(j)]), False), alone).cells(slice(None))[:, 0]


def opened_once(X: Any) -> Any:
    """A table that gives the same rows to the posteriors and to the costs. Files stay on disk."""
    if isinstance(X, str | os.PathLike):
        from genlearn.files.scanning import scan_table

        return scan_table(X)
    return X if is_scan(X) or is_sparse(X) else as_table(X)


def _read_costs(loss: Loss, scan: Any, schema: Schema) -> Any:
    """Only the columns that the loss needs, or else any one, which has the number of rows."""
    import polars as pl

    used = cost_columns(loss, scan.columns)
    only = dataclasses.replace(schema, inputs=_numbers(used), named=True, flags=False)
    parts = (map(frame.get_column, used or scan.columns[:1]) for frame in scan.frames(only))
    return pl.concat(pl.DataFrame(list(columns)) for columns in parts)


def priced(loss: Loss, X: Any, schema: Schema) -> Loss:
    """The loss with a finite number for each row of `X`, wherever it goes by row."""
    if not loss.by_row:
        return loss
    X = opened_once(X)
    if is_sparse(getattr(X, "native", X)):
        found, n = _evaluated(loss, [], None), getattr(X, "native", X).shape[0]
    else:
        table = as_table(_read_costs(loss, X, schema) if is_scan(X) else X)
        names = table.names or [table.name(j) for j in range(table.width * (not schema.named))]
        column = functools.cache(functools.partial(_column, table))
        found, n = _evaluated(loss, names, column), table.n_rows
    for (g, a, costs), (_, _, written) in zip(found.by_row, loss.by_row, strict=True):
        subject = cell_name(loss.classes[g], loss.actions[a])
        if len(costs) != n:
            raise ValueError(
                f"{subject} has {len(costs):,} costs, but there are {n:,} rows at hand. An array "
                "suits only its own table, whole and in memory. For any other, name a column."
            )
        if not np.isfinite(costs).all():
            row = int(np.isfinite(costs).argmin())
            source = f", {show(written)}," if isinstance(written, str) else ""
            raise RowError(
                f"{subject}{source} is {'empty' if np.isnan(costs[row]) else 'infinite'} in row "
                f"{row}, counting from 0. Give that row a finite cost, or leave it out."
            )
    return found
