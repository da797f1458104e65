"""A rising map that gives a column's draws the distribution of its real values."""

from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Floats, require_floats
from genlearn.models.links.rules import rounded
from genlearn.tables.possible import Limit


def spread(x: Floats, width: float, rng: np.random.Generator) -> Floats:
    """Over their step, so that a part of the equal ones can be moved."""
    return x + width * (rng.random(len(x)) - 0.5)


@dataclass(frozen=True, eq=False)
class Margin:
    """Straight lines from the points `drawn` to the points `real`, and a shift beyond them.

    It is flat at each value on which real rows heap up, such as a round sum. Draws are first
    spread over `width`, and afterwards rounded to multiples of `step / scale` unless they landed
    on such a value. Only a `share` of the draws is moved, and none of the `fixed` values.
    """

    drawn: Floats
    real: Floats
    fixed: Floats
    share: float
    width: float
    step: float
    scale: float

    def check(self) -> None:
        for own in (self.drawn, self.real):
            require_floats("a margin's points", own, max(len(self.drawn), 2))
        if not (0 <= self.step < np.inf and 0 < self.scale < np.inf and 0 <= self.width < np.inf):
            raise ValueError("A margin has no steps.")

    def apply(self, x: Floats, rng: np.random.Generator) -> Floats:
        at = spread(x, self.width, rng)
        moved = np.interp(at, self.drawn, self.real) + (at - np.clip(at, *self.drawn[[0, -1]]))
        heaped = np.isin(moved, self.real[1:][np.diff(self.real) == 0])
        moved = np.where(heaped, moved, rounded(moved, Limit(step=self.step, scale=self.scale)))
        return np.where(np.isin(x, self.fixed) | (rng.random(len(x)) >= self.share), x, moved)
