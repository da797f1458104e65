"""Rare levels: how many people hold each level, and what is drawn in the place of a rare one."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.options import setting
from genlearn.core.records import Part, record
from genlearn.table.schema import Column, Schema

# With more of a column's cells than this, common levels in their place would distort it.
MOST_REPLACED = 0.2
# A table with fewer times `min_count` rows has no column with two common values.
FEWEST_TIMES = 2


@record("level_counts", mass="levels >=0", people="levels >=0")
@dataclass(frozen=True, eq=False)
class LevelCounts:
    """For each level of a `cell`, its weight and its people, who are counted up to `min_count`."""

    cell: int
    mass: Floats
    people: Ints


@record("protection", min_count=">0")
@dataclass(frozen=True, eq=False)
class Protection(Part):
    """New rows have no level of fewer than `min_count` people. If `masked`, nor has the model.

    A model of `too_few` people could not be protected. It answers questions, and is not given out.
    """

    min_count: int
    levels: tuple[LevelCounts, ...] = ()
    masked: bool = False
    too_few: bool = False

    does = "protect rare values"

    def check(self, widths: Ints, n_classes: int) -> None:
        for counts in self.levels:
            if not 0 <= counts.cell < len(widths) or widths[counts.cell] != len(counts.mass):
                raise ValueError("The counts of people are for other levels.")

    def require_enough_people(self, refused: str) -> None:
        if self.too_few:
            raise ValueError(
                f"This model {refused}, since it would give its few people away. To protect them "
                f"takes {FEWEST_TIMES * self.min_count} rows, of {self.min_count} groups if there "
                f"are any. Fit more, or if the rows are not personal, fit with "
                f"{setting('min_count', 1)}."
            )

    def require_common_levels(self, schema: Schema, size: float) -> None:
        """A classical model of so few rows, by weight, would draw little but invented levels."""
        named = (counts for counts in self.levels if not _is_flag(schema.columns[counts.cell]))
        if size < FEWEST_TIMES * self.min_count and any(self._rare(c).any() for c in named):
            dataclasses.replace(self, too_few=True).require_enough_people("draws no rows")

    def _rare(self, counts: LevelCounts) -> Bools:
        return counts.people < self.min_count

    def n_rare(self, counts: LevelCounts, column: Column) -> int:
        return column.rare.count if column.rare else int(self._rare(counts).sum())

    def share(self, counts: LevelCounts) -> float:
        """That of the filled cells which hold a rare level."""
        return float(counts.mass[self._rare(counts)].sum() / max(counts.mass.sum(), 1e-300))

    def invents(self, counts: LevelCounts, column: Column) -> bool:
        """Whether rare levels are drawn as invented codes, and not as common levels."""
        n_common = int((~self._rare(counts)).sum())
        is_text = column.dtype in ("text", "category", "object") and type(column.levels[0]) is str
        mostly = self.n_rare(counts, column) > n_common and self.share(counts) > MOST_REPLACED
        return not n_common or (is_text and mostly)

    def replace_rare(
        self,
        schema: Schema,
        cells: Floats,
        rng: np.random.Generator | None,
        allowed: Mapping[int, Any] | None = None,
    ) -> None:
        """In place: by a draw among the levels `allowed`, or without `rng` by the commonest."""
        for counts in self.levels:
            j, rare = counts.cell, self._rare(counts)
            if not rare.any():
                continue
            column, at = schema.columns[j], np.isin(cells[:, j], np.flatnonzero(rare))
            mass = counts.mass * ~rare * (allowed or {}).get(j, True)
            # Who asks for a level by name knows it, and yes and no give nothing away.
            if not mass.any() and not column.rare and (j in (allowed or {}) or _is_flag(column)):
                continue
            if rng is None:
                cells[at, j] = mass.argmax() if mass.any() else column.n_named
            elif self.invents(counts, column) or not mass.any():
                cells[at, j] = column.n_named + rng.integers(
                    self.n_rare(counts, column), size=at.sum()
                )
            else:
                cells[at, j] = rng.choice(len(mass), at.sum(), p=mass / mass.sum())

    def described(self, schema: Schema) -> dict[str, dict[str, Any]]:
        """By column, for those that have any rare levels."""
        return {
            column.name: {
                "levels": self.n_rare(counts, column),
                "share": self.share(counts),
                "invented": self.invents(counts, column),
            }
            for counts in self.levels
            for column in [schema.columns[counts.cell]]
            if self._rare(counts).any()
        }

    @classmethod
    def merged(cls, schema: Schema, parts: Sequence[tuple[Schema, Self]]) -> Self:
        """For the rows of all `parts`, whose people are taken to differ."""
        most, totals = parts[0][1].min_count, dict[int, Floats]()
        cells = {column.name: j for j, column in enumerate(schema.columns)}
        for theirs, part in parts:
            for counts in part.levels:
                column = theirs.columns[counts.cell]
                levels = schema.columns[j := cells[column.name]].levels
                total = totals.setdefault(j, np.zeros((2, len(levels))))
                total[:, positions(column.levels, levels)] += np.array([counts.mass, counts.people])
        counted = (
            LevelCounts(j, mass, np.minimum(people, most).astype(np.int64))
            for j, (mass, people) in sorted(totals.items())
        )
        return cls(most, tuple(counted))


def _is_flag(column: Column) -> bool:
    return column.dtype == "bool"
