"""From chunks to typed frames, in as few passes as the cells allow."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import polars as pl

from genlearn.core.messages import warn
from genlearn.files.forks import require_own_threads
from genlearn.files.options import ReadOptions
from genlearn.files.reader.casters import Caster, model_caster, own_caster
from genlearn.files.reader.chunks import Chunk, Hint
from genlearn.files.reader.forms import Date, Text
from genlearn.files.reader.judging import Context
from genlearn.files.reader.levels import Spellings
from genlearn.files.reader.parts import Parts
from genlearn.files.reader.recalling import readings, settings_of
from genlearn.tables.names import locate
from genlearn.tables.schema import Column, Schema, Settings, find_column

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
            own = lenient if stored is None else context
            casters[name] = model_caster(name, known[name], stored, own)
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
        require_own_threads()
        self.parts, self.schema, refusals = parts, schema, []
        own = Context(options, parts.first.separator, *parts.head())
        for context in readings(own, recalled if schema is None else schema.file_options):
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
        """How the cells are written, with the order of day and month if they showed one."""
        forms = [caster.form for caster in self.casters.values()]
        orders = {form.order for form in forms if isinstance(form, Date)} - {None}
        order = orders.pop() if len(orders) == 1 else self.options.date_order
        return settings_of(dataclasses.replace(self.options, date_order=order))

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
        require_own_threads()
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
            for name in names:
                self.casters[name].settle()
            self._settled = True
            return result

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
