"""A column's meaning: how it is recognised, encoded and decoded, and which parts it has.

A column has one cell whatever it means. Every step here does nothing unless a meaning replaces it.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.core.levels import Level, in_order
from genlearn.table.raw import Raw

if TYPE_CHECKING:
    from genlearn.table.decoding import Values
    from genlearn.table.schema import Column

_Kind = TypeVar("_Kind", bound="type[Meaning]")

MEANINGS: "list[type[Meaning]]" = []


def kind_of_meaning(kind: _Kind) -> _Kind:
    MEANINGS.append(kind)
    MEANINGS.sort(key=lambda known: known.stage)
    return kind


class Profile(NamedTuple):
    """Ascending `values` of a numeric column: a sample, and the extremes of all rows.

    `kind` is what the user says that the column is, if anything.
    """

    values: Floats
    has_missing: bool
    kind: str | None = None


class ColumnPart(NamedTuple):
    """An input that is worked out from a cell: a category of `width` levels, or a number if 0.

    One that is `drawn` is drawn for new rows too, and the value is then `placed` to agree with it.
    """

    name: str
    width: int = 0
    drawn: bool = False


class Meaning:
    """A frozen record. A column's meanings apply in the order of `stage`, and decode in reverse."""

    stage: ClassVar[int] = 0
    # Whether `read` takes a file's text as it is, in place of the reader.
    reads_text: ClassVar[bool] = False

    @classmethod
    def of_written(cls, name: str, raw: Raw, kind: str | None) -> Self | None:
        """For every model, from a column that does not hold numbers."""
        return None

    @classmethod
    def of_cells(cls, column: "Column", profile: Profile) -> Self | None:
        """For the automatic models, from a column that holds numbers or times."""
        return None

    @classmethod
    def of_file(cls, column: "Column", options: Mapping[str, Any]) -> Self | None:
        """For a frame's text, in a column that a model first read from a file of these options."""
        return None

    def typed(self, column: "Column") -> "Column":
        """The column, with the type of the cells that `encode` gives."""
        return column

    def read(self, raw: Raw, name: str) -> Raw:
        return raw

    def encode(self, cells: Floats, name: str) -> Floats:
        return cells

    def write(self, values: "Values", cells: Floats) -> "Values":
        """`values`, which were decoded from `cells`, in the column's own form."""
        return values

    def in_order(self, levels: Iterable[Level]) -> tuple[Level, ...]:
        return in_order(levels)

    def precision(self, step: int) -> int:
        """In seconds, for a column of times whose least and greatest value suggest `step`."""
        return step

    def parts(self) -> tuple[ColumnPart, ...]:
        return ()

    @property
    def moves(self) -> bool:
        """Whether `placed` may change a cell."""
        return any(part.drawn for part in self.parts())

    def split(self, cells: Floats) -> list[Floats]:
        """The values of each of `parts`."""
        return []

    def placed(self, cells: Floats, drawn: list[Floats], low: Any, high: Any) -> Floats:
        """The nearest cells, from `low` to `high`, whose drawn parts are `drawn`."""
        return cells

    def nearest(self, cells: Floats) -> Floats:
        """The values that stand in a table for these best guesses."""
        return cells

    def unusual(self, cells: Floats) -> Bools:
        """Which cells are of a sort that training rows all but never had."""
        return np.zeros(len(cells), bool)

    def facts(self) -> dict[str, Any]:
        """What it adds to its column's description, or replaces there."""
        return {}

    def note(self) -> str:
        """What the user must be told that a column was taken for, if anything."""
        return ""
