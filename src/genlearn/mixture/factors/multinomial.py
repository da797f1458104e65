"""Columns of counts that share one total, such as the words of a text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_shares, safe_log
from genlearn.core.membership import Membership, Shares
from genlearn.core.messages import show
from genlearn.core.records import record
from genlearn.io.sources.sparse import negative_count
from genlearn.mixture.factors.base import Factor, Learner, Linear
from genlearn.mixture.factors.statistics import Move, Statistics
from genlearn.table.schema import Schema


def log_factorial(x: Floats) -> Floats:
    from scipy.special import gammaln

    return np.asarray(gammaln(x + 1.0))


@record("proportions", probabilities="k d >=0")
@dataclass(frozen=True, eq=False)
class Proportions(Factor):
    """Given a row's total, its counts are multinomial with `probabilities` (k, d).

    The total itself is not modelled. Where cells are empty, the others are multinomial given
    their own total. A column that no component allows counts as empty, as does a negative cell.
    """

    probabilities: Floats

    family = "multinomial"
    independent = False

    @property
    def k(self) -> int:
        return len(self.probabilities)

    @property
    def n_parameters(self) -> int:
        return self.k * max(int(self.allowed.sum()) - 1, 0)

    @cached_property
    def allowed(self) -> Bools:
        return np.asarray(self.probabilities.any(axis=0))

    @cached_property
    def _logs(self) -> Floats:
        return np.asarray(np.log(np.where(self.probabilities > 0, self.probabilities, 1.0)))

    @cached_property
    def linear(self) -> Linear:
        slopes = np.where(self.allowed, safe_log(self.probabilities), 0.0)
        return Linear(np.zeros(self.k), np.ascontiguousarray(slopes.T), ~self.allowed)

    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        observed = x >= 0
        counts = np.where(observed & self.allowed, x, 0.0)
        # Unlike a matrix product, this gives a row the same bits whatever rows come with it.
        scores = np.einsum("kd,nd->kn", self._logs, counts)
        totals, incomplete = counts.sum(axis=1), ~observed.all(axis=1)
        if incomplete.any():
            seen = np.einsum("kd,nd->kn", self.probabilities, observed[incomplete])
            scores[:, incomplete] -= totals[incomplete] * safe_log(np.where(seen > 0, seen, 1.0))
        if not self.probabilities.all():
            scores[(self.probabilities == 0) @ counts.T > 0] = -np.inf
        if not relative:
            scores += log_factorial(totals) - log_factorial(counts).sum(axis=1)
        for component, slot, rows in membership.pairs():
            out[slot, rows] += scores[component, membership.rows[rows]]

    def unsupported(self, x: Floats) -> dict[int, float]:
        return self._first_values(x, (x < 0) | ((x > 0) & ~self.allowed))

    def check(self, widths: Ints) -> None:
        super().check(widths)
        totals = self.probabilities.sum(axis=1)
        require_shares("the columns' proportions", self.probabilities, totals, or_none=True)

    def distance(self, other: Self) -> float:
        return float(abs(self.probabilities - other.probabilities).max())


@record("totals", totals="k d >=0")
@dataclass(frozen=True, eq=False)
class Totals(Statistics):
    """Each component's sum of each column. `partial` if missing cells were passed over."""

    totals: Floats
    partial: bool = False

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
        membership, missing = shares.membership, np.isnan(x)
        totals, incomplete = np.zeros((membership.k, x.shape[1])), bool(missing.any())
        counts = np.where(missing, 0.0, x) if incomplete else x
        for c, slot, stretch in membership.pairs():
            rows, weights = membership.rows[stretch], shares.weights[slot, stretch]
            totals[c] += weights @ counts[rows]
            if incomplete and at is not None:
                # The draws that fell into missing cells, expected from those that did not.
                p = at.probabilities[c]
                draws = ratio(counts[rows].sum(axis=1), ~missing[rows] @ p)
                totals[c] += p * ((weights * draws) @ missing[rows])
        return Totals(totals, incomplete and at is None)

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
