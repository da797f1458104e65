"""p(column | other columns), as a left or right at each halving of the column's bins."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_indices
from genlearn.kernels.trees import Codes
from genlearn.models.trees import logistic
from genlearn.models.trees.bins import OrderedBins
from genlearn.models.trees.forecast import Forecast, log_density_within, value_within
from genlearn.models.trees.forest import Forest
from genlearn.models.trees.start import SmoothStart, with_emptiness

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
class ConditionedRows:
    """Some rows, as a conditional sees them. Without a `forest` it is the smooth start alone."""

    bins: OrderedBins
    empty: float
    forest: Forest | None
    features: Floats
    centre: Floats
    spread: Floats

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
        own = slice(None) if inner.all() else inner
        bins, centre, spread = self.bins, self.centre[rows], self.spread[rows]
        ends = bins.halving.first[nodes], nodes + 1, bins.halving.stop[nodes]
        low, cut, high = ((bins.bounds[end] - centre) / spread for end in ends)
        odds = logistic.log_mass(cut, high) - logistic.log_mass(low, cut)
        out[own, 0], out[own, 2] = np.clip(odds, -_SUREST, _SUREST), cut
        out[own, 3:] = bins.node_features[nodes]
        return out

    def _log_odds(self, rows: Ints, nodes: Ints) -> Floats:
        own = self.node_features(rows, nodes)
        return own[:, 0] + (0 if self.forest is None else self.forest.sums(self._codes, rows, own))

    def _chance_of_empty(self) -> Floats:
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

    def forecast(self) -> Forecast:
        # A node's probability waits in its first bin until the node is halved.
        mass = np.ones((len(self.bins.shares), len(self.centre)))
        for node, odds in self._odds_by_node():
            first = mass[self.bins.halving.first[node]]
            mass[node + 1] = first * logistic.cdf(odds)
            first *= logistic.cdf(-odds)
        by_row = np.ascontiguousarray(mass.T)
        return Forecast(self.bins, by_row, self._chance_of_empty(), self.centre, self.spread)

    def log_prob(self, values: Floats) -> Floats:
        rows, nodes, right = paths(self.bins, values, self.empty > 0)
        odds, filled = self._log_odds(rows, nodes), ~np.isnan(values)
        total = np.zeros(len(values))
        total += np.bincount(rows, logistic.log_cdf(np.where(right, odds, -odds)), len(values))
        rest = values[filled], self.centre[filled], self.spread[filled]
        total[filled] += log_density_within(self.bins, *rest)
        return total

    def draw(self, rng: np.random.Generator, empty: bool, balanced: bool = False) -> Floats:
        def turn(rows: Ints, nodes: Ints) -> Bools:
            chances = logistic.cdf(self._log_odds(rows, nodes))
            return _systematic(chances, nodes, rng) if balanced else rng.random(len(rows)) < chances

        n = len(self.centre)
        found = descend(self.bins, n, turn)
        values = value_within(self.bins, found, self.centre, self.spread, rng.random(n))
        values = self.bins.rounded(found, values)
        if empty and self.empty:
            values[rng.random(n) < self._chance_of_empty()] = np.nan
        return values


@dataclass(frozen=True, eq=False)
class BoostedConditional:
    """The distribution of the cell `column` given the cells `inputs`, any of which may be empty.

    `forest` corrects the log-odds that `start` gives at each node. `empty` is the share of empty
    cells if being empty is an outcome, and else 0. Methods take rows with all their cells.
    """

    column: int
    inputs: Ints
    bins: OrderedBins
    empty: float
    start: SmoothStart
    forest: Forest | None

    def check(self, widths: Ints) -> None:
        """Raise unless it fits cells with these numbers of levels."""
        require_indices("a conditional's columns", np.append(self.inputs, self.column), len(widths))
        if not 0 <= self.empty < 1:
            raise ValueError("A conditional's share of empty cells is out of range.")
        self.bins.check(int(widths[self.column]))
        self.start.check(widths[self.inputs])
        if self.forest is not None:
            self.forest.check(len(self.inputs) + 1 + NODE_FEATURES)

    def check_target(self, widths: Ints, width: int) -> None:
        """`check`, for a column of `width` levels that follows these cells and is no input."""
        require_indices("a conditional's inputs", self.inputs, len(widths))
        if self.column != len(widths):
            raise ValueError("A conditional is not that of the target.")
        self.check(np.append(widths, width))

    @property
    def n_trees(self) -> int:
        forests = self.start.mean, self.start.spread, self.forest
        return sum(len(own.sizes) for own in forests if own is not None)

    def given(self, cells: Floats) -> ConditionedRows:
        features = with_emptiness(cells.take(self.inputs, axis=1))
        return ConditionedRows(self.bins, self.empty, self.forest, features, *self.start(features))

    def forecast(self, cells: Floats) -> Forecast:
        """Each row's whole distribution, which costs an evaluation of the trees for each bin."""
        return self.given(cells).forecast()

    def log_prob(self, cells: Floats) -> Floats:
        """Of each row's own cell: a probability for levels and common values, else a density.

        An empty cell has 0, unless being empty is an outcome.
        """
        return self.given(cells).log_prob(cells[:, self.column])

    def draw(
        self, cells: Floats, rng: np.random.Generator, empty: bool = True, balanced: bool = False
    ) -> Floats:
        """A value for each row, at about log2(bins) evaluations. Without `empty`, never NaN.

        If `balanced`, the rows together have nearly the expected count in each bin.
        """
        return self.given(cells).draw(rng, empty, balanced)
