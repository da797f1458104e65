"""Reading one column, by what its cells show or by what a model knows of it.

The first chunk suggests the column's form. Any later one that does not fit is judged together
with those that shaped the form, so a late 1.5 or a late word counts as much as an early one.
"""

import contextlib
import dataclasses

import polars as pl

from genlearn.core.messages import show
from genlearn.files.options import EMPTY
from genlearn.files.reader.chunks import Chunk
from genlearn.files.reader.forms import Boolean, Cleaning, Date, Form, Levels, Number, Stored, Text
from genlearn.files.reader.judging import Context, Judge, UndecidedError
from genlearn.tables.schema import Column


class Caster:
    """While its cells are `undecided`, a column has the form of an empty one."""

    zone: str | None = None

    def __init__(self, name: str, kind: str | None, context: Context) -> None:
        self.name, self.kind, self.context = name, kind, context
        self.form, self.cleaning = Form(), context.cleaning
        self.undecided: UndecidedError | None = None
        self._witnesses: list[Chunk] = []
        self._untouched = True

    @property
    def dtype(self) -> pl.DataType:
        values = self.form.read(self.context.head.column(self.name).clear(), self.cleaning)
        assert values is not None
        return values.dtype

    @property
    def is_final(self) -> bool:
        """Whether no further cell can change the column's type, though one may be refused."""
        form = self.form
        return isinstance(form, Stored) or (isinstance(form, Number) and not form.whole)

    def _adapted(self, form: Form) -> Form:
        """The form that the cells suggest, made to yield the type that is asked for."""
        if isinstance(form, Number) and form.whole and not form.huge and self.kind is not None:
            return dataclasses.replace(form, as_floats=True)
        return form

    def judge(self, chunk: Chunk) -> None:
        witnesses = [*self._witnesses, chunk._replace(cells=chunk.cells[self.name].to_frame())]
        try:
            form = Judge(self.name, witnesses, self.kind, self.zone, self.context).form()
        except UndecidedError as error:
            if self.undecided is None:
                self.form, self.undecided, self._witnesses = Form(), error, witnesses
        else:
            self.form, self.undecided, self._witnesses = self._adapted(form), None, witnesses

    def read(self, chunk: Chunk) -> pl.Series | None:
        """The typed column, or None if some cell does not fit its form."""
        cells = chunk.column(self.name)
        values = self.form.read(cells, self.cleaning)
        self._untouched &= values is cells
        return None if values is None else values.alias(self.name)

    def settle(self) -> None:
        """After a pass over all rows: text that never needed cleaning is not looked at again."""
        if self._untouched and self.form == Text():
            self.form = Stored(pl.String())

    def revise(self, chunk: Chunk) -> pl.Series | None:
        """Read a chunk that did not fit, by a wider form. None if it is undecided."""
        self.judge(chunk)
        values = self.read(chunk)
        if values is None and not self.undecided:
            raise ValueError(
                f"Column {show(self.name)} of {chunk.label} holds a time that its time zone skips. "
                "Correct it, or give times with their offsets."
            )
        return values

    def read_finally(self, chunk: Chunk) -> pl.Series:
        """Once its type is promised, a column's notation may still be revised, but not its kind."""
        values = self.read(chunk)
        if values is None:
            self.kind = self.kind or "number"
            values = self.revise(chunk)
        if values is None:
            raise ValueError(str(self.undecided))
        return values


class _ModelCaster(Caster):
    """Gives a model's numbers or dates their type, however few the cells."""

    def __init__(self, name: str, column: Column, context: Context) -> None:
        kinds = {"date": "date", "datetime": "date", "duration": "duration"}
        super().__init__(name, kinds.get(column.dtype, "number"), context)
        self.column, self.zone = column, column.zone
        self.judge(context.head)

    def _adapted(self, form: Form) -> Form:
        column, context = self.column, self.context
        if isinstance(form, Date):
            timed = form.timed or column.dtype == "datetime"
            return Date(form.order, timed, column.zone or form.zone, form.offsets)
        if column.dtype == "bool" and form == Number():
            return Boolean()
        # Only if no other chunk follows can whole numbers be known to stay whole.
        return form if context.whole and "int" in column.dtype else super()._adapted(form)


def own_caster(name: str, kind: str | None, stored: pl.DataType | None, context: Context) -> Caster:
    """By the column's cells, or by the type `stored` in its file, unless the user gave a `kind`."""
    caster = Caster(name, kind, context)
    if stored is None or kind is not None:
        caster.judge(context.head)
    elif stored == pl.String and context.options.empty != EMPTY:
        caster.form = Text()
    else:
        caster.form = Stored(stored)
    return caster


def model_caster(
    name: str, column: Column | None, stored: pl.DataType | None, context: Context
) -> Caster:
    """By a model's `column`. Any other column stays text, so that "007" is carried as it is."""
    if stored is not None and (stored != pl.String or column is None or column.kind == "category"):
        return own_caster(name, None, stored, context)
    if column is None:
        caster = Caster(name, None, context)
        caster.form = Text()
        return caster
    caster = Caster(name, None, context)
    if column.kind != "category":
        return _ModelCaster(name, column, context)
    if column.levels and column.dtype not in ("text", "category", "object"):
        # A word among numbered levels is only one more that the model never saw.
        with contextlib.suppress(ValueError):
            return _ModelCaster(name, column, context)
    levels = [level for level in column.levels if isinstance(level, str)]
    tidy = Cleaning((), escaped=False).worded(pl.Series(levels, dtype=pl.String))
    spellings = {x: level for x, level in zip(tidy, levels, strict=True) if x is not None}
    spellings |= {level: level for level in levels if level in spellings}
    changing = {spelling: level for spelling, level in spellings.items() if spelling != level}
    merging = context.options.case == "merge"
    caster.form = Levels(spellings=spellings) if merging else Text(spellings=changing)
    markers = tuple(marker for marker in context.options.empty if marker not in spellings)
    caster.cleaning = dataclasses.replace(context.cleaning, markers=markers)
    return caster
