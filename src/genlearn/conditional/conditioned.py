"""A conditional's distributions for some rows, as binary choices among ordered bins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.conditional import logistic
from genlearn.conditional.bins import OrderedBins
from genlearn.conditional.forecast import Forecast, log_density_within, value_within
from genlearn.conditional.forest import Forest
from genlearn.conditional.kernels import Codes
from genlearn.core.arrays import Bools, Floats, Ints

# How many features of an example come from its node and its row's start.
NODE_FEATURES = 5
# The node that asks whether the cell is empty.
EMPTY = -1
# The start is never surer than these log-odds, from which trees can still bring it back.
_SUREST = 12.0
_EXAMPLES_AT_ONCE = 2**16


def descend(bins: OrderedBins, n: int, turn: Callable[[Ints, Ints], Bools]) -> Ints:
    """Take `n` rows from the root to a bin. `turn(rows, nodes)` says which go to the right."""
    at = np.full(n, bins.halving.root)
    while len(rows := np.flatnonzero(at >= 0)):
        at[rows] = bins.halving.children[at[rows], turn(rows, at[rows]).astype(np.int64)]
    return ~at


def _systematic(chances: Floats, nodes: Ints, rng: np.random.Generator) -> Bools:
    """Each event has its chance, but of like ones at a node, just the expected number happen."""
    order, happen = np.argsort(nodes + chances / 2 + 1e-7 * rng.random(len(nodes))), chances > 0
    happen[order] = np.diff(np.floor(np.append(0, np.cumsum(chances[order])) + rng.random())) > 0
    return happen


def paths(bins: OrderedBins, values: Floats, empty: bool) -> tuple[Ints, Ints, Bools]:
    """The examples that lead to each value: their rows, their nodes, and which turn right."""
    filled, asked = np.flatnonzero(~np.isnan(values)), np.arange(len(values) if empty else 0)
    found = bins.locate(values[filled])
    steps = [(asked, np.full(len(asked), EMPTY), np.isnan(values[asked]))]

    def turn(rows: Ints, nodes: Ints) -> Bools:
        steps.append((filled[rows], nodes, found[rows] > nodes))
        return steps[-1][2]

    descend(bins, len(filled), turn)
    rows, nodes, right = map(np.concatenate, zip(*steps, strict=True))
    return rows, nodes, right


@dataclass(frozen=True, eq=False)
class RowDistributions(ABC):
    """For some rows, a choice of bin, and within it the density of a `centre` and a `spread`."""

    bins: OrderedBins
    empty: float
    centre: Floats
    spread: Floats

    @abstractmethod
    def chance_of_missing(self) -> Floats: ...

    @abstractmethod
    def probabilities(self) -> Floats:
        """Of each bin (n, bins), if the cell is filled."""

    @abstractmethod
    def log_mass(self, values: Floats) -> Floats:
        """The log probability of each value's bin, or of its being empty if that is an outcome."""

    @abstractmethod
    def draw_bins(self, rng: np.random.Generator, balanced: bool) -> Ints: ...

    def forecast(self) -> Forecast:
        chances = self.probabilities(), self.chance_of_missing()
        return Forecast(self.bins, *chances, self.centre, self.spread)

    def log_prob(self, values: Floats) -> Floats:
        total, filled = self.log_mass(values), ~np.isnan(values)
        rest = values[filled], self.centre[filled], self.spread[filled]
        total[filled] += log_density_within(self.bins, *rest)
        return total

    def draw(self, rng: np.random.Generator, empty: bool, balanced: bool = False) -> Floats:
        n, found = len(self.centre), self.draw_bins(rng, balanced)
        values = value_within(self.bins, found, self.centre, self.spread, rng.random(n))
        values = self.bins.rounded(found, values)
        if empty and self.empty:
            values[rng.random(n) < self.chance_of_missing()] = np.nan
        return values


@dataclass(frozen=True, eq=False)
class ConditionedRows(RowDistributions):
    """Bins are chosen by halving. Without a `forest` the odds are the smooth start's alone."""

    forest: Forest | None
    features: Floats

    def part(self, chosen: Bools | Ints) -> "ConditionedRows":
        start = self.centre[chosen], self.spread[chosen]
        return ConditionedRows(self.bins, self.empty, *start, self.forest, self.features[chosen])

    @cached_property
    def _codes(self) -> Codes:
        assert self.forest is not None
        return self.forest.codes(self.features)

    def node_features(self, rows: Ints, nodes: Ints) -> Floats:
        """For each example, the start's log-odds of turning right, and what else trees see."""
        out, inner = np.zeros((len(rows), NODE_FEATURES)), nodes != EMPTY
        out[:, 1] = self.centre[rows]
        if not inner.all():
            out[:, 0], out[:, 3:] = np.log(self.empty / (1 - self.empty)), (EMPTY, 2)
            rows, nodes = rows[inner], nodes[inner]
        splitting = slice(None) if inner.all() else inner
        bins, centre, spread = self.bins, self.centre[rows], self.spread[rows]
        ends = bins.halving.first[nodes], nodes + 1, bins.halving.stop[nodes]
        low, cut, high = ((bins.bounds[end] - centre) / spread for end in ends)
        odds = logistic.log_odds_above(low, cut, high)
        out[splitting, 0], out[splitting, 2] = np.clip(odds, -_SUREST, _SUREST), cut
        out[splitting, 3:] = bins.node_features[nodes]
        return out

    def _log_odds(self, rows: Ints, nodes: Ints) -> Floats:
        node_inputs = self.node_features(rows, nodes)
        return node_inputs[:, 0] + (
            0 if self.forest is None else self.forest.sums(self._codes, rows, node_inputs)
        )

    def chance_of_missing(self) -> Floats:
        n = len(self.centre)
        if not self.empty:
            return np.zeros(n)
        return logistic.cdf(self._log_odds(np.arange(n), np.full(n, EMPTY)))

    def _odds_by_node(self) -> Iterator[tuple[int, Floats]]:
        n, order = len(self.centre), self.bins.halving.order
        size = max(_EXAMPLES_AT_ONCE // max(n, 1), 1)
        for nodes in np.split(order, range(size, len(order), size)):
            odds = self._log_odds(np.tile(np.arange(n), len(nodes)), nodes.repeat(n))
            yield from zip(nodes.tolist(), odds.reshape(len(nodes), n), strict=True)

    def probabilities(self) -> Floats:
        # A node's probability waits in its first bin until the node is halved.
        mass = np.ones((len(self.bins.shares), len(self.centre)))
        for node, odds in self._odds_by_node():
            first = mass[self.bins.halving.first[node]]
            mass[node + 1] = first * logistic.cdf(odds)
            first *= logistic.cdf(-odds)
        return np.ascontiguousarray(mass.T)

    def log_mass(self, values: Floats) -> Floats:
        rows, nodes, right = paths(self.bins, values, self.empty > 0)
        odds = self._log_odds(rows, nodes)
        steps = logistic.log_cdf(np.where(right, odds, -odds))
        return np.bincount(rows, steps, len(values)).astype(np.float64)

    def draw_bins(self, rng: np.random.Generator, balanced: bool) -> Ints:
        def turn(rows: Ints, nodes: Ints) -> Bools:
            chances = logistic.cdf(self._log_odds(rows, nodes))
            return _systematic(chances, nodes, rng) if balanced else rng.random(len(rows)) < chances

        return descend(self.bins, len(self.centre), turn)


@dataclass(frozen=True, eq=False)
class HurdleRows(RowDistributions):
    """`gate` says whether a cell is empty, in the bin `place` (1), or in those of `rest` (0)."""

    place: int
    gate: ConditionedRows
    rest: ConditionedRows

    @classmethod
    def of(
        cls, bins: OrderedBins, place: int, gate: ConditionedRows, rest: ConditionedRows
    ) -> "HurdleRows":
        return cls(bins, gate.empty, rest.centre, rest.spread, place, gate, rest)

    def chance_of_missing(self) -> Floats:
        return self.gate.chance_of_missing()

    def probabilities(self) -> Floats:
        elsewhere, at_place = self.gate.probabilities().T
        others: Floats = elsewhere[:, None] * self.rest.probabilities()
        return np.insert(others, self.place, at_place, axis=1)

    def log_mass(self, values: Floats) -> Floats:
        answers = at_hurdle(self.bins, self.place, values)
        others = np.where(answers == 0, values, np.nan)
        return self.gate.log_mass(answers) + self.rest.log_mass(others)

    def draw_bins(self, rng: np.random.Generator, balanced: bool) -> Ints:
        found = np.full(len(self.centre), self.place)
        passed = self.gate.draw_bins(rng, balanced) == 0
        others = self.rest.part(passed).draw_bins(rng, balanced)
        found[passed] = others + (others >= self.place)
        return found


def at_hurdle(bins: OrderedBins, place: int, values: Floats) -> Floats:
    """1 for the values in the bin `place`, 0 for others, and NaN for empty cells."""
    return np.where(np.isnan(values), np.nan, bins.locate(np.nan_to_num(values)) == place)
