"""Learning the proportions of columns of counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core import Floats
from genlearn.core.arrays import ratio, require_shape
from genlearn.core.messages import show
from genlearn.core.reach import Shares
from genlearn.factors.learner import Learner
from genlearn.factors.multinomial import Proportions
from genlearn.factors.statistics import Move, Statistics
from genlearn.sources.sparse import negative_count
from genlearn.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Totals(Statistics):
    """Each component's sum of each column. `partial` if empty cells were passed over."""

    totals: Floats
    partial: bool = False

    def __post_init__(self) -> None:
        require_shape("totals", self.totals, len(self.totals), self.totals.shape[-1])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.totals + other.totals, self.partial or other.partial)

    def moved(self, move: Move) -> Self:
        return type(self)(move.apply(self.totals), self.partial)


@dataclass(frozen=True, eq=False)
class MultinomialLearner(Learner[Totals, Proportions]):
    """Each column's share of the counts, after adding `smoothing` to every column's."""

    schema: Schema
    smoothing: float = 1.0

    name = "multinomial"

    def summarize(self, x: Floats, shares: Shares, at: Proportions | None) -> Totals:
        if (x < 0).any():
            i, j = np.argwhere(x < 0)[0]
            raise negative_count(show(self.schema.cell_name(self.columns[j])), x[i, j])
        reach, empty = shares.reach, np.isnan(x)
        totals, holed = np.zeros((reach.k, x.shape[1])), bool(empty.any())
        counts = np.where(empty, 0.0, x) if holed else x
        for c, slot, stretch in reach.pairs():
            rows, weights = reach.rows[stretch], shares.weights[slot, stretch]
            totals[c] += weights @ counts[rows]
            if holed and at is not None:
                # The draws that fell into empty cells, expected from those that did not.
                p = at.probabilities[c]
                draws = ratio(counts[rows].sum(axis=1), ~empty[rows] @ p)
                totals[c] += p * ((weights * draws) @ empty[rows])
        return Totals(totals, holed and at is None)

    def is_final(self, statistics: Totals) -> bool:
        return not statistics.partial

    def estimate(self, statistics: Totals, at: Proportions | None) -> Proportions:
        totals = statistics.totals + self.smoothing
        if not self.smoothing:
            totals[~totals.any(axis=1)] = totals.sum(axis=0)
        totals *= ratio(1.0, totals.sum(axis=1, keepdims=True))
        return Proportions(self.columns, totals)

    def penalty(self, factor: Proportions) -> float:
        return self.smoothing * float(np.log(factor.probabilities).sum()) if self.smoothing else 0.0
