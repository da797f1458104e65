"""How `genlearn train` cross-validates: at random, by group or forward in time."""

import contextlib
import dataclasses
from typing import Any

import polars as pl

from genlearn.core.loss import as_loss
from genlearn.evaluation.splits import Forward, group_values
from genlearn.files.scanning import Scan
from genlearn.queries.costs import cost_columns, priced
from genlearn.tables.frames import as_table
from genlearn.tables.schema import Schema, find_column


def _with_kinds(table: Scan, kinds: dict[str, str | None]) -> Scan:
    """The same files with other kinds for some columns; None leaves one to its cells."""
    names = table.columns
    given = {names[find_column(key, names)]: kind for key, kind in table.options.kinds.items()}
    kept = {name: kind for name, kind in (given | kinds).items() if kind}
    return table._reread(dataclasses.replace(table.options, kinds=kept))


def _formulas_of(loss: Any) -> Any:
    """A loss as the library takes it, read by its own classes since no model has any yet."""
    classes = tuple(loss) if isinstance(loss, dict) else tuple(range(len(loss or ())))
    return as_loss(loss, classes, by_row=True)


class Validator:
    """Made before the fit, so that a wrong column is refused at once.

    `inputs` is the table to fit. The column of groups or times is not among them: a new row's
    group is unknown to the model, and its time is beyond all that the model has seen.
    """

    def __init__(
        self, table: Scan, loss: Any, folds: int, group: str | None, time: str | None
    ) -> None:
        if group and time:
            raise ValueError("Folds go by --group or by --time. Give only one of them.")
        self.by = (by := group or time) and table.columns[find_column(by, table.columns)]
        self.folds = folds and (Forward(folds) if time else folds)
        self.inputs = _with_kinds(table, {self.by: "ignored"}) if self.by else table
        # Even a column that --ignore keeps from the model may hold costs or groups.
        self._sides: dict[str, str | None] = {}
        prices = _formulas_of(loss)
        # Without folds, only the rows that are decided later need to have their costs.
        with contextlib.nullcontext() if folds else contextlib.suppress(ValueError):
            self._sides = dict.fromkeys(cost_columns(prices, table.columns), "number")
        if folds:
            priced(prices, table, Schema((), named=True))
        if folds and self.by:
            self._sides[self.by] = "category" if group else None
            others = dict.fromkeys(table.columns, "ignored") | {self.by: self._sides[self.by]}
            group_values(as_table(_with_kinds(table, others).collect()), self.by, times=bool(time))

    def sample(self, n: int, seed: int | None) -> pl.DataFrame:
        """Rows with the model's inputs, and with whatever else the folds and the costs need."""
        names, kinds = self.inputs.columns, self.inputs.options.kinds.items()
        ignored = {names[find_column(key, names)] for key, kind in kinds if kind == "ignored"}
        back = {name: kind for name, kind in self._sides.items() if name in ignored}
        return (_with_kinds(self.inputs, back) if back else self.inputs).sample(n, seed)
