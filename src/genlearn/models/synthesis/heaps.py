"""Values on which a column heaps up, such as round sums, though each is too rare for a bin."""

from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.models.trees.forest import require_floats


@dataclass(frozen=True, eq=False)
class Heaps:
    """A draw between `low[i]` and `high[i]` becomes `values[i]`, which keeps its rank in the row.

    Draws come in steps of `unit`, and are first spread over their step. The `fixed` ones have a
    bin of their own, and stay.
    """

    values: Floats
    low: Floats
    high: Floats
    fixed: Floats
    unit: float

    def check(self) -> None:
        for own in (self.values, self.low, self.high):
            require_floats("the heaps", own, max(len(self.values), 1))

    def apply(self, x: Floats, rng: np.random.Generator) -> Floats:
        spread = x + self.unit * (rng.random(len(x)) - 0.5)
        at = np.searchsorted(self.low, spread) - 1
        heaped = (at >= 0) & (spread <= self.high[at]) & ~np.isin(x, self.fixed)
        return np.where(heaped, self.values[at], x)
