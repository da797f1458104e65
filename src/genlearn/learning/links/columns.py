"""The rows in which links are sought, and how their columns and values are written in rules."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.models.links.rules import LABEL, Limits
from genlearn.tables.raw import TIME_UNITS
from genlearn.tables.schema import Column, Schema

# The chance that a table of independent columns is given any link of one kind.
_FALSE_ALARM = 1e-4
_BARE = re.compile(r"[^\W\d][\w.]*")


def beyond_chance(log_chance: float, tests: float) -> bool:
    """Whether a rule that shuffled columns keep with this chance stands out among so many."""
    return bool(log_chance + np.log(max(tests, 1)) < np.log(_FALSE_ALARM))


@dataclass(frozen=True, eq=False)
class Columns:
    """`rows` are cells and then the class, as links see them."""

    schema: Schema
    target: Column | None
    limits: Limits
    rows: Floats

    @cached_property
    def by_cell(self) -> dict[int, Column]:
        target = {} if self.target is None else {LABEL: self.target}
        return dict(enumerate(self.schema.columns)) | target

    @cached_property
    def _distinct(self) -> dict[int, tuple[Floats, Ints, Ints]]:
        return {j: np.unique(self.rows[:, j], False, True, True) for j in self.by_cell}

    def distinct(self, j: int) -> tuple[Floats, Ints, Ints]:
        """A column's values with NaN last, each row's place among them, and their counts."""
        return self._distinct[j]

    def n_values(self, j: int) -> int:
        return int((~np.isnan(self.distinct(j)[0])).sum())

    @cached_property
    def numbers(self) -> list[int]:
        """The numeric cells that vary."""
        own = (j for j, column in self.by_cell.items() if column.kind == "number")
        return [j for j in own if self.n_values(j) > 1]

    def is_time(self, j: int) -> bool:
        return self.by_cell[j].dtype in TIME_UNITS

    def is_date(self, j: int) -> bool:
        return self.by_cell[j].dtype in ("date", "datetime")

    def per_unit(self, j: int) -> float:
        """What a cell holds for one unit of a rule, in which all times count in days."""
        return 86400.0 if TIME_UNITS.get(self.by_cell[j].dtype) == "s" else 1.0

    def name(self, j: int) -> str:
        name = self.by_cell[j].name
        return name if _BARE.fullmatch(name) else "`" + name.replace("`", "``") + "`"

    def plain(self, j: int, cell: float) -> str:
        """A value as a user would type it."""
        column = self.by_cell[j]
        if column.kind == "category":
            return str(column.levels[int(cell)])
        if self.is_date(j):
            return str(np.datetime64(round(cell), TIME_UNITS[column.dtype]))  # type: ignore[call-overload]
        return f"{cell / self.per_unit(j):.15g}"

    def value(self, j: int, cell: float) -> str:
        """A value as a rule has it."""
        if np.isnan(cell):
            return "empty"
        text, column = self.plain(j, cell), self.by_cell[j]
        is_text = column.kind == "category" and isinstance(column.levels[int(cell)], str)
        return "'" + text.replace("'", "''") + "'" if is_text else text
