"""From chunks to typed frames, by what the cells show or by how an earlier file was read.

The first chunk suggests the column's form. Any later one that does not fit is judged together
with those that shaped the form, so a late 1.5 or a late word counts as much as an early one.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import polars as pl

from genlearn.core.forks import require_polars_threads
from genlearn.core.messages import show, warn
from genlearn.io.options import EMPTY, ReadOptions
from genlearn.io.reader.forms import Boolean, Cleaning, Date, Form, Levels, Number, Stored, Text
from genlearn.io.reader.judging import Context, Judge, Spellings, UndecidedError
from genlearn.io.reader.origins import Chunk, Hint
from genlearn.io.reader.parts import Parts
from genlearn.table.schema import Column, Schema, Settings, find_column, locate

# These say how cells are written. The other options are about one file's bytes and layout.
_MEANINGS, _MARKS, _ORDER = ("empty", "units", "case"), ("decimal", "thousands"), ("date_order",)
_DEFAULTS = ReadOptions()


def settings_of(options: ReadOptions) -> Settings:
    """What is worth recalling of `options`."""
    values = {name: getattr(options, name) for name in _MEANINGS + _MARKS + _ORDER}
    return tuple(
        (name, value) for name, value in values.items() if value != getattr(_DEFAULTS, name)
    )


def _marks_of(numbers: Sequence[Number]) -> dict[str, Any]:
    """The decimal and thousands marks of some columns, if they agree and are not the usual."""
    thousands = {form.notation.thousands for form in numbers} - {None}
    decimals = {
        form.notation.decimal
        for form in numbers
        if not form.whole or form.notation.thousands in (".", ",")
    }
    if len(decimals) > 1 or len(thousands) > 1 or not (thousands or "," in decimals):
        return {}
    found: dict[str, set[Any]] = {"decimal": decimals, "thousands": thousands}
    return {name: marks.pop() for name, marks in found.items() if marks}


def _has_other_mark(context: Context, mark: str) -> bool:
    if context.options.decimal:
        return context.options.decimal != mark
    # Workbooks and Parquet store numbers, which are shown with a point.
    shown = {"."} if context.separator is None else context.decimals
    return bool(shown) and mark not in shown


def readings(context: Context, recalled: Settings) -> list[Context]:
    """Ways to read a file, best first. Its own options, and its cells, overrule the `recalled`."""
    given = dict(settings_of(context.options))
    usual = {name: value for name, value in recalled if name not in given}
    mark = dict(recalled).get("decimal")
    marks = () if mark and _has_other_mark(context, mark) else _MARKS
    found: list[ReadOptions] = []
    for names in (marks + _ORDER, marks, _ORDER, ()):
        kept = {name: usual[name] for name in _MEANINGS + names if name in usual}
        if (options := dataclasses.replace(context.options, **kept)) not in found:
            found.append(options)
    return [dataclasses.replace(context, options=options) for options in found]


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
    is_text = column is not None and column.reads_text and stored in (None, pl.String)
    is_typed = stored != pl.String or column is None or column.kind == "category"
    if stored is not None and is_typed and not is_text:
        return own_caster(name, None, stored, context)
    caster = Caster(name, None, context)
    if column is None or is_text:
        caster.form = Text()
        return caster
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
    if (case := context.options.case) in ("auto", "merge"):
        caster.form = Levels(spellings=spellings, only_words=case == "auto")
    else:
        caster.form = Text(spellings={x: level for x, level in spellings.items() if x != level})
    markers = tuple(marker for marker in context.options.empty if marker not in spellings)
    caster.cleaning = dataclasses.replace(context.cleaning, markers=markers)
    return caster


_Result = TypeVar("_Result")


class _RevisedError(Exception):
    """The frames so far were cast by forms that have since changed."""


def _columns_by_name(schema: Schema, names: Sequence[str]) -> dict[str, Column]:
    if schema.named:
        places = locate([column.name for column in schema.columns], names)
    else:
        places = [j if j < len(names) else None for j in schema.positions]
    pairs = zip(places, schema.columns, strict=True)
    return {names[j]: column for j, column in pairs if j is not None}


def _casters(
    parts: Parts, schema: Schema | None, context: Context, markers: Sequence[str]
) -> dict[str, Caster]:
    """`markers` are the file's own. A model's columns have both those and any that it recalls."""
    options, casters = context.options, {}
    kinds = {parts.names[find_column(k, parts.names)]: v for k, v in options.kinds.items()}
    known = {} if schema is None else _columns_by_name(schema, parts.names)
    both = dataclasses.replace(options, empty=tuple(dict.fromkeys([*options.empty, *markers])))
    lenient = context if both == options else dataclasses.replace(context, options=both)
    for name in parts.names:
        kind, stored = kinds.get(name), parts.types.get(name)
        if name in known:
            applied = lenient if stored is None else context
            casters[name] = model_caster(name, known[name], stored, applied)
        elif schema is not None and kind in (None, "ignored"):
            casters[name] = model_caster(name, None, stored, context)
        elif kind != "ignored":
            casters[name] = own_caster(name, kind, stored, context)
    if not casters:
        raise ValueError(f"Every column of {parts.label} is ignored. Take one out of kinds.")
    return casters


class Reader:
    """The typed frames of some files; by a model's `schema` if there is one.

    The settings of an earlier file, `recalled` or in the schema, hold where `options` are silent.
    """

    def __init__(
        self,
        parts: Parts,
        options: ReadOptions,
        schema: Schema | None = None,
        recalled: Settings = (),
    ) -> None:
        require_polars_threads()
        self.parts, self.schema, refusals = parts, schema, []
        file_context = Context(options, parts.first.separator, *parts.head(), schema is not None)
        for context in readings(file_context, recalled if schema is None else schema.file_options):
            try:
                self.casters = _casters(parts, schema, context, options.empty)
                break
            except ValueError as error:
                refusals.append(error)
        else:
            raise refusals[0]
        self._context, self.options = context, context.options
        self.names, self._warned = list(self.casters), False
        self._settled = schema is not None and not any(c.undecided for c in self.casters.values())

    def types(self) -> dict[str, pl.DataType]:
        """Each column's type, as far as the rows read so far show it."""
        return {name: caster.dtype for name, caster in self.casters.items()}

    def settings(self) -> Settings:
        """How the cells are written, with whatever the columns showed and agree on."""
        forms = [caster.form for caster in self.casters.values()]
        orders = {form.order for form in forms if isinstance(form, Date)} - {None}
        order = orders.pop() if len(orders) == 1 else self.options.date_order
        numbers = [form for form in forms if isinstance(form, Number)]
        units = [*self.options.units, *(unit for form in numbers for unit in form.notation.units)]
        found = {"date_order": order, "units": tuple(dict.fromkeys(units)), **_marks_of(numbers)}
        return settings_of(dataclasses.replace(self.options, **found))

    def cell_at(self, name: str, position: int) -> tuple[str, str] | None:
        """Where the row at a `position` stands in its file, and what it has written in a column."""
        for chunk in self.parts.chunks({name: Hint()}):
            if position < len(chunk.rows):
                return chunk.where(position), str(chunk.column(name)[position] or "").strip()
            position -= len(chunk.rows)
        return None

    def count(self) -> int:
        # A column with no empty cell spares parsing the others to tell the empty rows.
        fullest = max(self.names, key=lambda name: self._context.head.cells[name].count())
        return sum(len(chunk.rows) for chunk in self._chunks([fullest]))

    def _chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        require_polars_threads()
        wanted = {name: self.casters[name].form.hint for name in names}
        for chunk in [self._context.head] if self._context.whole else self.parts.chunks(wanted):
            # In training such a row says nothing, but a model's answers would be a row short.
            if chunk.passed_over and self.schema is not None and not self._warned:
                self._warned = True
                warn(
                    f"Row {chunk.passed_over[0]} of {chunk.label} has no cell filled in, so it and "
                    "any like it get no answer. Write NA in a cell to have such a row count."
                )
            yield chunk

    def survey(
        self, names: Sequence[str], fold: Callable[[Iterator[pl.DataFrame]], _Result]
    ) -> _Result:
        """Settle the columns' types, and meanwhile `reduce` frames that hold at least `names`.

        That takes one pass, unless a type changes: then `reduce` starts afresh.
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
            for name in names:
                self.casters[name].settle()
            if not self._settled and self.schema is None:
                self._note_numbers()
            self._settled = True
            return result

    def _note_numbers(self) -> None:
        notes = [
            f"in column {show(name)}, {caster.form.note}"
            for name, caster in self.casters.items()
            if isinstance(caster.form, Number) and caster.form.note
        ]
        if notes:
            more = f"; and likewise in {len(notes) - 3:,} more" if notes[3:] else ""
            warn(f"Read as numbers from {self.parts.label}: {'; '.join(notes[:3])}{more}.")

    def _trial(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Frames, for as long as the forms hold. If any had to change, ends by raising."""
        casters = [self.casters[name] for name in names]
        watched = self.schema is None and not self._settled and self.options.case != "keep"
        unmerged = [c.name for c in casters if c.form in (Text(), Text(category=True))]
        spellings = {name: Spellings(name) for name in unmerged if watched}
        revised = False
        for chunk in self._chunks(names):
            columns = [caster.read(chunk) for caster in casters]
            for caster, column in zip(casters, columns, strict=True):
                if column is None:
                    caster.revise(chunk)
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
                caster.form, revised = Text(caster.kind == "category", merged), True
        if revised:
            raise _RevisedError

    def frames(self) -> Iterator[pl.DataFrame]:
        """All columns, in frames of the same types."""
        if not self._settled:
            self.survey([], lambda frames: None)
        for chunk in self._chunks(self.names):
            yield pl.DataFrame([caster.read_finally(chunk) for caster in self.casters.values()])

    def collect(self) -> pl.DataFrame:
        return self.survey(self.names, lambda frames: pl.concat(list(frames)))
