"""Personal details that only the later rows of a long table show, as in a sorted file.

A schema has every level of all rows, and one pass finds the numbers that may be details.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.io.sources.base import Block, Source
from genlearn.table.grouping import Grouping
from genlearn.table.personal import (
    LEAST_CARD,
    SHARED_KINDS,
    kind_of,
    names_a_number,
    stated_details,
)
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw
from genlearn.table.schema import Column, Reading, find_column
from genlearn.table.screening import are_sentences, is_identifier, is_named_as_identifier

_JUDGED_VALUES = 200


def _greatest(values: Floats) -> Floats:
    return np.unique(values[np.isfinite(values)])[-_JUDGED_VALUES:]


@dataclass(frozen=True, eq=False)
class _Seen:
    """How many rows fill each cell, and by cell the greatest values of the suspect numbers."""

    filled: Ints
    greatest: dict[int, Floats]

    @classmethod
    def of(cls, named: dict[int, bool], block: Block) -> Self:
        """`named` says for each number whether its name makes it suspect."""
        cells, highest = block.cells, np.fmax.reduce(block.cells, initial=0)
        suspect = (j for j, is_named in named.items() if is_named or highest[j] >= LEAST_CARD)
        return cls((~np.isnan(cells)).sum(axis=0), {j: _greatest(cells[:, j]) for j in suspect})

    def __add__(self, other: Self) -> Self:
        greatest = self.greatest | other.greatest
        for j in self.greatest.keys() & other.greatest.keys():
            greatest[j] = _greatest(np.append(self.greatest[j], other.greatest[j]))
        return type(self)(self.filled + other.filled, greatest)


def _codes(n_levels: int) -> Ints:
    return np.arange(max(n_levels, _JUDGED_VALUES)) % n_levels


def _is_text(column: Column) -> bool:
    return column.kind == "category" and column.dtype in ("text", "object")


def _is_suspect(column: Column) -> bool:
    if column.kind == "number":
        return names_a_number(column.name)
    return _is_text(column) and (
        is_named_as_identifier(column.name) or are_sentences(column.levels)
    )


def later_details(source: Source, reading: Reading) -> dict[str, str]:
    """By name, the kind of each detail among the inputs, those with the most values first."""
    names = [column.name for column in source.schema.inputs]
    given = {names[find_column(key, names)] for key in reading.kinds}
    columns = {
        j: column
        for j, column in enumerate(source.schema.columns)
        if column.name not in given and not column.meanings and column.dtype not in TIME_UNITS
    }
    # A few levels in as few rows could be names, but not in so many rows.
    values: dict[int, Raw] = {
        j: Labels(_codes(len(column.levels)), list(column.levels), column.dtype)
        for j, column in columns.items()
        if column.levels
    }
    found: dict[int, str | None] = {}
    # A classical model may need only one pass in all, so it makes another only on a suspicion.
    if not reading.keyed_by_details or any(map(_is_suspect, columns.values())):
        named = {j: names_a_number(c.name) for j, c in columns.items() if c.kind == "number"}
        seen = source.reduce(functools.partial(_Seen.of, named))
        values |= {j: Numbers(x, columns[j].dtype) for j, x in seen.greatest.items()}
        for j, column in columns.items():
            if _is_text(column) and is_identifier(column.name, column.levels, seen.filled[j]):
                found[j] = "text" if are_sentences(column.levels) else "identifier"
    grouping = source.schema.grouping
    for j, raw in values.items():
        kind = kind_of(columns[j].name, raw, slice(None))
        is_doubtful = grouping and columns[j].name in grouping.columns and kind == "identifier"
        found[j] = None if is_doubtful else kind or found.get(j)
    order = sorted(found, key=lambda j: -len(values[j]))
    return {columns[j].name: kind for j in order if (kind := found[j])}


def with_details(reading: Reading, details: dict[str, str], found: Grouping | None) -> Reading:
    """`reading` with these stated. Unless groups were `found`, one of them tells people apart."""
    stated = (stated_details(reading.personal) or {}) | dict(details.items())
    reading = dataclasses.replace(reading, personal=stated)
    keys = [name for name, kind in details.items() if kind not in SHARED_KINDS]
    if not keys or (found and found.columns):
        return reading
    return dataclasses.replace(reading, people=Grouping("key", (keys[0],)))
