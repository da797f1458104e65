"""From chunks to typed frames, in as few passes as the cells allow."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import polars as pl

from genlearn.core.messages import warn
from genlearn.files.options import ReadOptions
from genlearn.files.reader.casters import Caster, model_caster, own_caster
from genlearn.files.reader.chunks import Chunk
from genlearn.files.reader.forms import Text
from genlearn.files.reader.judging import Context
from genlearn.files.reader.levels import Spellings
from genlearn.files.reader.parts import Parts
from genlearn.tables.names import locate
from genlearn.tables.schema import Column, Schema, find_column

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


class Reader:
    """The typed frames of some files; by a model's `schema` if there is one."""

    def __init__(self, parts: Parts, options: ReadOptions, schema: Schema | None = None) -> None:
        self.parts, self.options, self.schema = parts, options, schema
        self._context = context = Context(options, parts.first.separator, *parts.head())
        kinds = {parts.names[find_column(k, parts.names)]: v for k, v in options.kinds.items()}
        known = {} if schema is None else _columns_by_name(schema, parts.names)
        self.casters: dict[str, Caster] = {}
        for name in parts.names:
            kind, stored = kinds.get(name), parts.types.get(name)
            if name in known or (schema is not None and kind in (None, "ignored")):
                self.casters[name] = model_caster(name, known.get(name), stored, context)
            elif kind != "ignored":
                self.casters[name] = own_caster(name, kind, stored, context)
        if not self.casters:
            raise ValueError(f"Every column of {parts.label} is ignored. Take one out of kinds.")
        self.names, self._warned = list(self.casters), False
        self._settled = schema is not None and not any(c.undecided for c in self.casters.values())

    def types(self) -> dict[str, pl.DataType]:
        """Each column's type, as far as the rows read so far show it."""
        return {name: caster.dtype for name, caster in self.casters.items()}

    def count(self) -> int:
        # A column with no empty cell spares parsing the others to tell the empty rows.
        fullest = max(self.names, key=lambda name: self._context.head.cells[name].count())
        return sum(len(chunk.rows) for chunk in self._chunks([fullest]))

    def _chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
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
