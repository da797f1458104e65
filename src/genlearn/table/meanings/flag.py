"""A column of two numbers, which is a category: nothing between them is a value."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.records import record
from genlearn.table.meanings.base import Meaning, Profile, kind_of_meaning
from genlearn.table.raw import TIME_UNITS

if TYPE_CHECKING:
    from genlearn.table.schema import Column

# Any quantity may have only two values in fewer rows, so there only 0 and 1 count.
_FEWEST_ROWS = 10


@kind_of_meaning
@record("flag")
@dataclass(frozen=True)
class Flag(Meaning):
    """Its cell stays a number, so that links can add it up, and a mean is a probability."""

    levels: tuple[float, float]

    stage = 3

    @classmethod
    def of_cells(cls, column: "Column", profile: Profile) -> Self | None:
        values = profile.values
        low, high = float(values[0]), float(values[-1])
        if profile.kind or column.dtype in (*TIME_UNITS, "bool") or low == high:
            return None
        evident = len(values) >= _FEWEST_ROWS or (low, high) == (0, 1)
        if not evident or ((values > low) & (values < high)).any():
            return None
        return cls((int(low), int(high)) if "int" in column.dtype else (low, high))

    def nearest(self, cells: Floats) -> Floats:
        low, high = self.levels
        return np.where(np.isnan(cells), cells, np.where(cells > low / 2 + high / 2, high, low))

    def facts(self) -> dict[str, Any]:
        return {"kind": "category", "levels": list(self.levels)}
