"""Digit analysis: what a number's last digits say of where it came from.

A column's values lie on a grid, such as whole years. A slip moves them to another grid, which
leaves zeros at the end of a value or more decimals than the others have.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.model.cleaning.margins import on_grid

_MOST_DECIMALS, _NEIGHBOURS = 4, 5
# The chance that a slip's result was rounded to the column's grid, and the least of a coincidence.
_ROUNDED, _COINCIDENCE = 0.1, 1e-3


@dataclass(frozen=True, eq=False)
class Digits:
    """Of a column's ascending trusted `values`. Nearly all are multiples of `step`, unless 0."""

    step: float
    values: Floats
    finer: Bools
    _habits: dict[tuple[float, float], float] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Floats, step: float) -> Self:
        return cls(step, values := np.sort(values), ~on_grid(values, step))

    def fineness(self, x: Floats) -> Floats:
        """The place of each value's last digit, in steps: 1 on the grid, and 0.1 just below it."""
        places = np.ones(len(x))
        off = np.flatnonzero(~on_grid(x, self.step) & ~np.isnan(x))
        for decimals in range(1, _MOST_DECIMALS + 1):
            places[off] = 10.0**-decimals
            off = off[~on_grid(x[off], self.step * 10.0**-decimals)]
        return places

    def chance(self, x: Floats) -> Floats:
        """What the density of a right value shrinks by where it is off the grid."""
        chances, n = self.fineness(x), len(self.values)
        off = np.flatnonzero(chances < 1)
        first, last = (np.searchsorted(self.values, x[off], side) for side in ("left", "right"))
        itself, so_far = last > first, np.append(0, np.cumsum(self.finer))
        # Decimals may be usual in one part of the range, as in the ages of infants.
        near = (
            so_far[np.minimum(last + _NEIGHBOURS, n)] - so_far[np.maximum(first - _NEIGHBOURS, 0)]
        )
        local = np.minimum((near - itself) / (2 * _NEIGHBOURS), 1) ** 2
        chances[off] *= np.maximum((so_far[-1] - itself + 0.5) / (n + 1), local)
        return chances

    def _reached(self, x: Floats, places: Floats | float, factor: float, shift: float) -> Bools:
        """Which values are, to their last digit, one on the grid times `factor` plus `shift`."""
        steps = (x - shift) / (factor * self.step)
        return np.asarray(
            abs(steps - np.rint(steps)) * factor <= 0.501 * places + 2e-7 * abs(steps)
        )

    def evidence(self, x: Floats, places: Floats, factor: float, shift: float) -> Floats:
        """What these digits multiply the density of such a slip by. `places` are by `fineness`."""
        if not self.step or factor < 0:
            return places
        # Where round values are the habit, zeros at the end say little.
        if (factor, shift) not in self._habits:
            reached = self._reached(self.values, 1.0, factor, shift)
            self._habits[factor, shift] = reached.sum() / max(len(reached), 1)
        habit = self._habits[factor, shift]
        by_chance = np.where(places < 1, places / factor, max(habit, 1 / factor, 0.01))
        found = self._reached(x, places, factor, shift) / np.clip(by_chance, _COINCIDENCE, 1) + 0.01
        # Digits that a division moved below the grid are gone only if the result was rounded.
        return np.asarray(found * np.where(places < 1, places, _ROUNDED if factor < 1 else 1.0))

    def count(self, x: Floats) -> Floats:
        """How many of the trusted values equal each of these."""
        last, first = (np.searchsorted(self.values, x, side) for side in ("right", "left"))
        return np.asarray(last - first, np.float64)
