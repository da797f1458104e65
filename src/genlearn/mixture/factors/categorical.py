"""Categorical columns that are independent within a component."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core import limits
from genlearn.core.arrays import (
    Bools,
    Floats,
    Ints,
    pad,
    ratio,
    require_shares,
    safe_log,
)
from genlearn.core.kernels.vectors import LANES
from genlearn.core.membership import Membership, Shares
from genlearn.core.records import record
from genlearn.mixture.factors.base import (
    Allowed,
    CellFactor,
    Conditional,
    Expected,
    Inverses,
    Learner,
    average,
)
from genlearn.mixture.factors.statistics import Counts, level_offsets
from genlearn.mixture.kernels.densities import add_counts, add_looked_up, add_split_counts

# A column with more levels than this can outweigh all others in the BIC.
_MANY_LEVELS = 12


@record("tabulated", widths="d", probabilities="k levels >=0", tied="k d")
@dataclass(frozen=True, eq=False)
class Tabulated(CellFactor):
    """Column `j` has `widths[j]` levels, and `probabilities` (k, levels) holds them end to end.

    A level that no component allows adds nothing to any score, like a missing cell. `tied`
    (k, columns) marks where a component only repeats the probabilities of the one before it.
    """

    widths: Ints
    probabilities: Floats
    tied: Bools | None = None

    family = "categorical"

    @property
    def k(self) -> int:
        return len(self.probabilities)

    @property
    def n_parameters(self) -> int:
        places = np.arange(len(self.widths)).repeat(self.widths)
        allowed = np.bincount(places[self.probabilities.any(axis=0)], minlength=len(self.widths))
        copies = self.k if self.tied is None else (~self.tied).sum(axis=0)
        return int(np.sum(copies * np.maximum(allowed - 1, 0)))

    @cached_property
    def offsets(self) -> Ints:
        return level_offsets(self.widths)

    def of_column(self, j: int) -> Floats:
        """The (k, levels) probabilities of the factor's `j`th column."""
        return self.probabilities[:, self.offsets[j] : self.offsets[j + 1]]

    @cached_property
    def cumulative(self) -> list[tuple[Floats, ...]]:
        """By component and column, the running sums of the levels' probabilities."""
        by_column = [np.cumsum(self.of_column(j), axis=1) for j in range(len(self.columns))]
        return [tuple(sums[c] for sums in by_column) for c in range(self.k)]

    @cached_property
    def _table(self) -> Floats:
        logs = np.where(self.probabilities.any(axis=0), safe_log(self.probabilities), 0.0)
        return pad(logs.T, logs.shape[1], self.k + LANES)

    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        add_looked_up(x, membership.rows, membership.spans, self.offsets, self._table, out)

    def cell_log_prob(self, c: int, x: Floats) -> Floats:
        places = np.where(np.isnan(x), -1, x + self.offsets[:-1]).astype(np.int64)
        return np.append(self._table[:, c], 0.0)[places]

    def chain_log_prob(self, x: Floats, order: Ints) -> Floats:
        places = np.where(np.isnan(x), -1, x + self.offsets[:-1]).astype(np.int64)
        return self._with_empty[places]

    @cached_property
    def _with_empty(self) -> Floats:
        return pad(self._table[:, : self.k], len(self._table) + 1, self.k)

    def given_others(
        self, x: Floats, scores: Floats, weights: Floats, inverses: Inverses
    ) -> Expected:
        given_all = np.exp(scores)

        def expected(at: int, rows: Ints) -> Floats:
            table, codes = self.of_column(at), np.nan_to_num(x[rows, at], nan=-1)
            # Dividing by the probability of the cell's own level leaves that of the other cells.
            inverse = np.column_stack([ratio(1.0, table, 1.0), np.ones(len(table))])
            shares = given_all[:, rows] * inverse[:, codes.astype(np.int64)]
            return average(shares / shares.sum(axis=0), table)

        return expected

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        return _Levels(self, c, given)

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        modes = np.full(x.shape, np.nan)
        for j in np.flatnonzero(self.widths).tolist():
            missing = np.isnan(x[:, j])
            modes[missing, j] = average(shares[:, missing], self.of_column(j)).argmax(axis=1)
        return modes

    def moments(self) -> tuple[Floats, Floats, Ints]:
        p = self.probabilities
        return p, p * (1 - p), np.arange(len(self.widths)).repeat(self.widths)

    def usual_surprise(self, rng: np.random.Generator) -> tuple[None, Floats]:
        p, owners = self.probabilities, self.moments()[2]
        logs, by_column = np.log(np.where(p > 0, p, 1)), np.eye(len(self.widths))[owners]
        mean, square = (-p * logs) @ by_column, (p * logs**2) @ by_column
        return None, np.stack([mean, np.maximum(square - mean**2, 0)])

    def cdf(self, at: int, values: Floats) -> Floats:
        below = np.cumsum(np.pad(self.of_column(at), ((0, 0), (1, 0))), axis=1)
        return below[:, np.searchsorted(np.arange(self.widths[at]), values, side="right")]

    def distance(self, other: Self) -> float:
        return float(abs(self.probabilities - other.probabilities).max(initial=0))

    def check(self, widths: Ints) -> None:
        super().check(widths)
        levels = self.probabilities.shape[1]
        if not np.array_equal(self.widths, widths[self.columns]) or levels != self.widths.sum():
            raise ValueError("A categorical factor does not match its columns' levels.")
        totals = np.array([self.of_column(j).sum(axis=1) for j in range(len(self.widths))])
        require_shares("the levels' probabilities", self.probabilities, totals, or_none=True)


class _Levels(Conditional):
    def __init__(self, factor: Tabulated, c: int, given: Mapping[int, Allowed]) -> None:
        self.cumulative = list(factor.cumulative[c])
        for j, allowed in given.items():
            self.cumulative[j] = np.cumsum(factor.of_column(j)[c] * allowed)
        self.log_mass = float(safe_log([self.cumulative[j][-1] for j in given]).sum())

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        x = rng.random((len(self.cumulative), n))
        for line, steps in zip(x, self.cumulative, strict=True):
            total = steps[-1] if len(steps) else 0.0
            line[:] = steps.searchsorted(line * total, "right") if total else np.nan
        return x, 0.0


@dataclass(frozen=True, eq=False)
class CategoricalLearner(Learner[Counts, Tabulated]):
    """Shares of levels, after adding `smoothing` to the count of each level seen in training.

    `smoothing` is one number, or one for each component and level. Given each component's class
    in `owners`, a column of many levels is `tied` within a class unless the BIC sets it free.
    """

    widths: Ints
    smoothing: float | Floats = 1.0
    owners: Ints | None = None
    tied: Bools | None = None

    name = "categorical"

    @cached_property
    def _offsets(self) -> Ints:
        return level_offsets(self.widths)

    def require_room(self, k: int) -> None:
        limits.require_small_factor(int(self.widths.sum()), k)

    def summarize(self, x: Floats, shares: Shares, at: Tabulated | None) -> Counts:
        membership, weights = shares
        where = x, membership.rows, membership.spans, weights, self._offsets
        if membership.shape[0] == 1:
            add_counts(*where, counts := np.zeros((membership.k, self._offsets[-1])))
            return Counts(self.widths, counts)
        add_split_counts(*where, counts := np.zeros((self._offsets[-1], membership.k + LANES)))
        return Counts(self.widths, counts[:, : membership.k].T.copy())

    def _column_totals(self, counts: Floats) -> Floats:
        """For each level, the total of its column."""
        return self._by_column(counts).repeat(self.widths, axis=1)

    def _by_column(self, array: Floats) -> Floats:
        out, filled = np.zeros((len(array), len(self.widths))), self.widths > 0
        out[:, filled] = np.add.reduceat(array, self._offsets[:-1][filled], axis=1)
        return out

    def _by_class(self, array: Floats) -> Floats:
        """For each component, the sum over its class."""
        assert self.owners is not None
        firsts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        return np.asarray(np.add.reduceat(array, firsts)[self.owners])

    def _ties(self, counts: Floats) -> Bools | None:
        if self.owners is None or self.widths.max() <= _MANY_LEVELS:
            return None

        def log_likelihood(observed: Floats) -> Floats:
            shares = ratio(observed, self._column_totals(observed))
            return self._by_column(observed * np.log(np.where(shares > 0, shares, 1)))

        pooled = self._by_class(counts)
        gain = self._by_class(log_likelihood(counts)) - log_likelihood(pooled)
        levels = self._by_column(np.sign(counts.sum(axis=0, keepdims=True)))
        more = (np.bincount(self.owners)[self.owners, None] - 1) * (levels - 1)
        idle = 2 * gain <= more * np.log(np.maximum(self._by_column(pooled), 2))
        follows = np.diff(self.owners, prepend=-1) == 0
        return np.asarray(idle & (self.widths > _MANY_LEVELS) & follows[:, None])

    def settled(self, statistics: Counts) -> Self:
        return dataclasses.replace(self, tied=self._ties(statistics.counts))

    def estimate(self, statistics: Counts, at: Tabulated | None) -> Tabulated:
        counts = statistics.counts
        pooled = counts.sum(axis=0)
        if (tied := self._ties(counts) if self.tied is None else self.tied) is not None:
            common = (self._by_class(tied.astype(np.float64)) > 0).repeat(self.widths, axis=1)
            counts = np.where(common, self._by_class(counts), counts)
        if at is None or not np.any(self.smoothing):
            # Under EM the penalty alone must set such a component, or the objective could fall.
            counts = np.where(self._column_totals(counts) > 0, counts, pooled)
        smoothed = counts + self.smoothing * (pooled > 0)
        probabilities = ratio(smoothed, self._column_totals(smoothed))
        return Tabulated(self.columns, self.widths, probabilities, tied)

    def penalty(self, factor: Tabulated) -> float:
        counted = factor.probabilities > 0
        if factor.tied is not None:
            counted &= ~factor.tied.repeat(self.widths, axis=1)
        return float(np.sum(self.smoothing * np.log(np.where(counted, factor.probabilities, 1))))
