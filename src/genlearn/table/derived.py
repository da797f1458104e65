"""Inputs that are worked out from cells by their columns' meanings, such as a date's weekday."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_indices
from genlearn.core.records import record
from genlearn.table.meanings.base import ColumnPart, Meaning
from genlearn.table.schema import Column


@record("derived_inputs", cells="m", meanings="m")
@dataclass(frozen=True)
class DerivedInputs:
    """The parts of each of `meanings`, taken from each of `cells`. They follow a row's own."""

    cells: tuple[int, ...] = ()
    meanings: tuple[Meaning, ...] = ()

    @classmethod
    def _of_pairs(cls, pairs: Iterable[tuple[int, Meaning]]) -> Self:
        listed = list(pairs)
        return cls(tuple(j for j, _ in listed), tuple(meaning for _, meaning in listed))

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        return cls._of_pairs(
            (j, meaning)
            for j, column in enumerate(columns)
            for meaning in column.meanings
            if meaning.parts() or meaning.moves
        )

    def __bool__(self) -> bool:
        return bool(self.cells)

    @cached_property
    def pairs(self) -> list[tuple[int, Meaning]]:
        return list(zip(self.cells, self.meanings, strict=True))

    def among(self, cells: Iterable[int]) -> Self:
        """For rows of these `cells` alone. A negative one keeps its place, and has no parts."""
        places = {int(j): at for at, j in enumerate(cells)}
        return self._of_pairs((places[j], meaning) for j, meaning in self.pairs if j in places)

    def widths(self, of_cells: Ints) -> Ints:
        require_indices("the cells with parts", np.array(self.cells, np.int64), len(of_cells))
        added = [part.width for meaning in self.meanings for part in meaning.parts()]
        return np.array([*of_cells, *added], dtype=np.int64)

    def parts(self, cells: Floats, only_drawn: bool = False) -> list[Floats]:
        return [
            values
            for j, meaning in self.pairs
            for part, values in zip(meaning.parts(), meaning.split(cells[:, j]), strict=True)
            if part.drawn or not only_drawn
        ]

    @property
    def sources(self) -> list[int]:
        """The cell that each of `parts` is taken from."""
        return [j for j, meaning in self.pairs for _ in meaning.parts()]

    def widened(self, cells: Floats) -> Floats:
        return np.ascontiguousarray(np.column_stack([cells, *self.parts(cells)])) if self else cells

    @cached_property
    def drawn(self) -> list[tuple[int, ColumnPart]]:
        """The parts that are drawn, each with its cell."""
        return [(j, part) for j, meaning in self.pairs for part in meaning.parts() if part.drawn]

    def placed(self, cell: int, x: Floats, drawn: list[Floats], low: Any, high: Any) -> Floats:
        """The values `x` of that cell, made to agree with all of its `drawn` parts."""
        parts = iter(drawn)
        for meaning in (meaning for j, meaning in self.pairs if j == cell):
            moved = meaning.placed(x, [next(parts) for p in meaning.parts() if p.drawn], low, high)
            x = np.where(np.isnan(x), x, moved)
        return x

    def unusual(self, cell: int, x: Floats) -> Bools:
        found = [meaning.unusual(x) for j, meaning in self.pairs if j == cell]
        return np.asarray(np.any([np.zeros(len(x), bool), *found], axis=0))
