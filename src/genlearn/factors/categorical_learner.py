"""Learning categorical columns by counting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.core.reach import Shares
from genlearn.factors import Tabulated
from genlearn.factors.categorical import level_offsets
from genlearn.factors.learner import Learner
from genlearn.factors.statistics import Counts
from genlearn.kernels.categories import add_counts


@dataclass(frozen=True, eq=False)
class CategoricalLearner(Learner[Counts, Tabulated]):
    """Shares of levels, after adding `smoothing` to the count of each level seen in training.

    `smoothing` is one number, or one for each component and level.
    """

    widths: Ints
    smoothing: float | Floats = 1.0

    name = "categorical"

    @cached_property
    def _offsets(self) -> Ints:
        return level_offsets(self.widths)

    def summarize(self, x: Floats, shares: Shares, at: Tabulated | None) -> Counts:
        reach, weights = shares
        counts = np.zeros((reach.k, self._offsets[-1]))
        add_counts(x, reach.rows, reach.spans, weights, self._offsets, counts)
        return Counts(self.widths, counts)

    def _column_totals(self, counts: Floats) -> Floats:
        """For each level, the total of its column."""
        filled = self.widths > 0
        totals = np.add.reduceat(counts, self._offsets[:-1][filled], axis=1)
        return totals.repeat(self.widths[filled], axis=1)

    def estimate(self, statistics: Counts, at: Tabulated | None) -> Tabulated:
        counts = statistics.counts
        pooled = counts.sum(axis=0)
        if at is None or not np.any(self.smoothing):
            # Under EM the penalty alone must set such a component, or the objective could fall.
            counts = np.where(self._column_totals(counts) > 0, counts, pooled)
        smoothed = counts + self.smoothing * (pooled > 0)
        return Tabulated(self.columns, self.widths, ratio(smoothed, self._column_totals(smoothed)))

    def penalty(self, factor: Tabulated) -> float:
        probabilities = factor.probabilities
        return float(np.sum(self.smoothing * np.log(np.where(probabilities > 0, probabilities, 1))))
