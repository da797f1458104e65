"""From chunks to typed frames.

The first chunk suggests each column's form. Any later one that does not fit is judged together
with those that shaped the form, so a late 1.5 or a late word counts as much as an early one.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import polars as pl

from genlearn.core.messages import show
from genlearn.tables.names import locate
from genlearn.tables.options import EMPTY, ReadOptions
from genlearn.tables.reader.chunks import Chunk
from genlearn.tables.reader.forms import Cleaning, Date, Form, Number, Stored, Text
from genlearn.tables.reader.judging import Context, Judge, UndecidedError
from genlearn.tables.reader.levels import Spellings
from genlearn.tables.reader.parts import Parts
from genlearn.tables.schema import Column, Schema, find_column

_Result = TypeVar("_Result")


class Caster:
    """Reads one column. While its cells are `undecided`, it has the form of an empty column."""

    def __init__(self, name: str, kind: str | None, cleaning: Cleaning, context: Context) -> None:
        self.name, self.kind, self.cleaning, self.context = name, kind, cleaning, context
        self.form = Form()
        self.undecided: UndecidedError | None = None
        self._witnesses: list[Chunk] = []

    def adapted(self, form: Form) -> Form:
        """The form that the cells suggest, made to yield the type that is asked for."""
        if isinstance(form, Number) and self.kind == "number":
            return dataclasses.replace(form, whole=False)
        return form

    def revise(self, chunk: Chunk) -> None:
        witnesses = [*self._witnesses, chunk._replace(cells=chunk.cells[self.name].to_frame())]
        try:
            form = Judge(self.name, witnesses, self.kind, self.cleaning, self.context).form()
        except UndecidedError as error:
            if self.undecided is None:
                self.form, self.undecided, self._witnesses = Form(), error, witnesses
        else:
            self.form, self.undecided = self.adapted(form), None
            self._witnesses = witnesses if type(form) is not Form else []

    def read(self, chunk: Chunk) -> pl.Series | None:
        return self.form.read(chunk.cells[self.name], self.cleaning)

    def require_fit(self, chunk: Chunk) -> None:
        if not self.undecided and self.read(chunk) is None:
            raise ValueError(
                f"Column {show(self.name)} of {chunk.label} holds a time that its time zone skips, "
                "or a value beyond its type. Correct it, or give times with their offsets."
            )

    @property
    def is_final(self) -> bool:
        """Whether no further cell can change the column's type, though one may be refused."""
        return isinstance(self.form, Stored) or (
            isinstance(self.form, Number) and not self.form.whole
        )


class ModelCaster(Caster):
    """Reads a column as a model knows it, however few its cells."""

    def __init__(self, name: str, column: Column, whole: bool, plain: Caster) -> None:
        dated = column.dtype in ("date", "datetime")
        super().__init__(name, "date" if dated else "number", plain.cleaning, plain.context)
        self.column, self.whole = column, whole

    def adapted(self, form: Form) -> Form:
        if isinstance(form, Date):
            timed = form.timed or self.column.dtype == "datetime"
            return Date(form.order, timed, self.column.zone or form.zone)
        # Only if no other chunk follows can whole numbers be known to stay whole.
        return form if self.whole and "int" in self.column.dtype else super().adapted(form)


class _Levels(Text):
    """Text in which a level may be spelled in another case than the model's."""

    def read(self, cells: pl.Series, cleaning: Cleaning) -> pl.Series:
        texts = Text().read(cells, cleaning)
        found = texts.unique().drop_nulls().to_list()
        known = {level.casefold(): meant for level, meant in self.spellings.items()}
        meant = {x: self.spellings.get(x) or known.get(x.casefold(), x) for x in found}
        return texts.replace(meant) if meant else texts


class Reader:
    """The typed frames of some files; by a model's `schema` if there is one."""

    def __init__(self, parts: Parts, options: ReadOptions, schema: Schema | None = None) -> None:
        self.parts, self.options, self.schema = parts, options, schema
        self._head, self._whole = parts.head()
        self._context = Context(options, parts.first.separator, self._head)
        self._cleaning = Cleaning(tuple(options.empty), parts.first.separator is not None)
        names = parts.names
        kinds = {names[find_column(key, names)]: kind for key, kind in options.kinds.items()}
        if schema is None:
            used = [name for name in names if kinds.get(name) != "ignored"]
            self.casters = {name: self._caster(name, kinds.get(name)) for name in used}
        else:
            known = _columns_by_name(schema, names)
            self.casters = {
                name: self._model_caster(name, known.get(name), kinds.get(name)) for name in names
            }
        if not self.casters:
            raise ValueError(f"Every column of {parts.label} is ignored. Take one out of kinds.")
        self.names = list(self.casters)
        self._settled = schema is not None and not any(c.undecided for c in self.casters.values())

    def _caster(self, name: str, kind: str | None) -> Caster:
        caster = Caster(name, kind, self._cleaning, self._context)
        stored = self.parts.types.get(name)
        if stored is None or kind is not None:
            caster.revise(self._head)
        elif stored == pl.String and self.options.empty != EMPTY:
            caster.form = Text()
        else:
            caster.form = Stored(stored)
        return caster

    def _model_caster(self, name: str, column: Column | None, kind: str | None) -> Caster:
        caster = Caster(name, None, self._cleaning, self._context)
        stored = self.parts.types.get(name)
        if column is None and kind not in (None, "ignored"):
            return self._caster(name, kind)
        if stored is not None and (stored != pl.String or column is None or column.levels):
            return self._caster(name, None)
        if column is None:
            # Such a column is only carried along, so "NA" and "007" stay as they are.
            caster.form = Text()
            caster.cleaning = dataclasses.replace(self._cleaning, markers=())
        elif column.dtype == "bool" or (column.kind == "category" and _is_text(column)):
            levels = pl.Series([x for x in column.levels if isinstance(x, str)], dtype=pl.String)
            tidy = Cleaning((), escaped=False).worded(levels)
            spellings = {x: level for x, level in zip(tidy, levels, strict=True) if x is not None}
            spellings |= {level: level for level in levels if level in spellings}
            merging = self.options.case == "merge"
            caster.form = (_Levels if merging else Text)(spellings=spellings)
            markers = tuple(marker for marker in self.options.empty if marker not in spellings)
            caster.cleaning = dataclasses.replace(self._cleaning, markers=markers)
        else:
            caster = ModelCaster(name, column, self._whole, caster)
            caster.revise(self._head)
        return caster

    def types(self) -> dict[str, pl.DataType]:
        """Each column's type, as far as the rows read so far show it."""
        nothing = self._head.cells.clear()
        return {name: _typed(caster, nothing[name]).dtype for name, caster in self.casters.items()}

    def count(self) -> int:
        # A column with no empty cell spares parsing the others to tell the empty rows.
        fullest = max(self.names, key=lambda name: self._head.cells[name].count())
        return sum(len(chunk.rows) for chunk in self._chunks([fullest]))

    def _chunks(self, names: Sequence[str]) -> Iterable[Chunk]:
        if self._whole:
            return [self._head]
        return self.parts.chunks({name: self.casters[name].form.hint for name in names})

    def survey(
        self, names: Sequence[str], fold: Callable[[Iterator[pl.DataFrame]], _Result]
    ) -> _Result:
        """Settle the columns' types, and on the way `fold` the frames, which hold at least `names`.

        That takes one pass, unless a type changes: then `fold` starts afresh.
        """
        unsure = [] if self._settled else [n for n, c in self.casters.items() if not c.is_final]
        wanted = {*names, *unsure}
        names = [name for name in self.names if name in wanted] or self.names[:1]
        while True:
            frames = self._trial(names)
            try:
                result = fold(frames)
                for _ in frames:
                    pass
            except _RevisedError:
                continue
            self._settled = True
            return result

    def _trial(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Frames, for as long as the forms hold. If any had to change, ends by raising."""
        casters = [self.casters[name] for name in names]
        watched = self.schema is None and not self._settled and self.options.case != "keep"
        spellings = {c.name: Spellings(c.name) for c in casters if watched and c.form == Text()}
        revised = False
        for chunk in self._chunks(names):
            columns = [caster.read(chunk) for caster in casters]
            for caster, column in zip(casters, columns, strict=True):
                if column is None:
                    caster.revise(chunk)
                    caster.require_fit(chunk)
                    revised = True
                elif caster.name in spellings:
                    spellings[caster.name].add(column)
            if not revised:
                yield pl.DataFrame(columns)
        for caster in casters:
            if caster.undecided:
                raise ValueError(str(caster.undecided))
            counted = spellings.get(caster.name)
            if counted and (merged := counted.merged(self.options.case, self.parts.label)):
                caster.form, revised = Text(spellings=merged), True
        if revised:
            raise _RevisedError

    def frames(self) -> Iterator[pl.DataFrame]:
        """All columns, in frames of the same types."""
        if not self._settled:
            self.survey([], lambda frames: None)
        for chunk in self._chunks(self.names):
            yield pl.DataFrame([_final(caster, chunk) for caster in self.casters.values()])

    def collect(self) -> pl.DataFrame:
        return self.survey(self.names, lambda frames: pl.concat(list(frames)))


class _RevisedError(Exception):
    """The frames so far were cast by forms that have since changed."""


def _typed(caster: Caster, nothing: pl.Series) -> pl.Series:
    values = caster.form.read(nothing, caster.cleaning)
    assert values is not None
    return values


def _final(caster: Caster, chunk: Chunk) -> pl.Series:
    """A column whose type is promised: its notation may still be revised, but not its kind."""
    values = caster.read(chunk)
    if values is None:
        caster.kind = caster.kind or "number"
        caster.revise(chunk)
        caster.require_fit(chunk)
        values = caster.read(chunk)
    if values is None:
        raise ValueError(str(caster.undecided))
    return values


def _is_text(column: Column) -> bool:
    return not column.levels or column.dtype in ("text", "category", "object")


def _columns_by_name(schema: Schema, names: Sequence[str]) -> dict[str, Column]:
    if schema.named:
        places = locate([column.name for column in schema.columns], names)
    else:
        places = [j if j < len(names) else None for j in schema.positions]
    return {
        names[j]: column for j, column in zip(places, schema.columns, strict=True) if j is not None
    }
