"""Conditional density estimation by boosted trees, as binary choices among ordered bins."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional import logistic
from genlearn.conditional.bins import OrderedBins, level_bins, number_bins
from genlearn.conditional.boosting import FOLDS, Boosted, Examples, TreeSettings, boost
from genlearn.conditional.forecast import Forecast, log_density_within, value_within
from genlearn.conditional.forest import Forest
from genlearn.conditional.kernels import Codes
from genlearn.conditional.start import (
    DEVIATION,
    Additive,
    Axis,
    Ridge,
    RidgeFit,
    SmoothStart,
    axes,
    calibrate,
    matched,
    with_missing_share,
    with_tails,
)
from genlearn.core.arrays import Bools, Floats, Ints, require_indices
from genlearn.core.folds import folds_by_value
from genlearn.core.records import record
from genlearn.core.threads import serial_blas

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
        splitting = slice(None) if inner.all() else inner
        bins, centre, spread = self.bins, self.centre[rows], self.spread[rows]
        ends = bins.halving.first[nodes], nodes + 1, bins.halving.stop[nodes]
        low, cut, high = ((bins.bounds[end] - centre) / spread for end in ends)
        odds = logistic.log_mass(cut, high) - logistic.log_mass(low, cut)
        out[splitting, 0], out[splitting, 2] = np.clip(odds, -_SUREST, _SUREST), cut
        out[splitting, 3:] = bins.node_features[nodes]
        return out

    def _log_odds(self, rows: Ints, nodes: Ints) -> Floats:
        node_inputs = self.node_features(rows, nodes)
        return node_inputs[:, 0] + (
            0 if self.forest is None else self.forest.sums(self._codes, rows, node_inputs)
        )

    def _chance_of_missing(self) -> Floats:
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
        return Forecast(self.bins, by_row, self._chance_of_missing(), self.centre, self.spread)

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
            values[rng.random(n) < self._chance_of_missing()] = np.nan
        return values


@record("conditional", empty=">=0 <=1")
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
        self.bins.check(int(widths[self.column]))
        self.start.check(widths[self.inputs])
        if self.forest is not None:
            self.forest.check(len(self.inputs) + 1 + NODE_FEATURES)

    @property
    def n_trees(self) -> int:
        forests = self.start.mean, self.start.spread, self.forest
        return sum(len(forest.sizes) for forest in forests if forest is not None)

    def given(self, cells: Floats) -> ConditionedRows:
        features = with_missing_share(cells.take(self.inputs, axis=1))
        return ConditionedRows(self.bins, self.empty, self.forest, features, *self.start(features))

    def forecast(self, cells: Floats) -> Forecast:
        """Each row's whole distribution, which costs an evaluation of the trees for each bin."""
        return self.given(cells).forecast()

    def log_prob(self, cells: Floats) -> Floats:
        """Of each row's own cell: a probability for levels and common values, else a density.

        A missing cell has 0, unless being empty is an outcome.
        """
        return self.given(cells).log_prob(cells[:, self.column])

    def draw(
        self, cells: Floats, rng: np.random.Generator, *, balanced: bool = False, empty: bool = True
    ) -> Floats:
        """A value for each row, at about log2(bins) evaluations. Without `empty`, never NaN.

        If `balanced`, the rows together have nearly the expected count in each bin.
        """
        return self.given(cells).draw(rng, empty, balanced)


# A copy of a row has a random share of its cells hidden, up to this.
_MOST_HIDDEN = 0.6
# Fewer rows say nothing of how a column depends on others.
_LEAST_ROWS = 2 * FOLDS
_CHOICES = 4
_FLAT = SmoothStart(Additive(0.0, np.empty(0, dtype=np.int64), ()), None, None, 1.0, 1.0)


@dataclass(frozen=True)
class ConditionalRecipe:
    """How to fit a conditional.

    With `empty`, being empty is an outcome; else such rows are left out. Each row gets `copies`
    with some inputs hidden, for inputs that may be empty later; unless `whole`, the row itself is
    treated so too. A number gets about `bins` bins. Only with `linear` is there a smooth start.
    Its centre is an additive ridge regression plus trees of the effort `mean`, whose folds are
    always all five. `spread` is for the trees of the start's width, and `trees` for those that
    correct it at each node. None leaves any of them out.
    """

    empty: bool = False
    copies: int = 0
    whole: bool = True
    bins: int = 64
    linear: bool = True
    mean: TreeSettings | None = None
    spread: TreeSettings | None = None
    trees: TreeSettings | None = TreeSettings()


class _Rows(NamedTuple):
    """Training rows, followed by their copies with hidden cells."""

    features: Floats
    values: Floats
    weights: Floats
    folds: Ints
    original: Bools

    def part(self, chosen: Bools | Ints) -> "_Rows":
        return _Rows(*(array[chosen] for array in self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class BoostedFit:
    """A conditional, with what is needed to judge it on rows that its trees never saw.

    `held` has the positions of those rows among all that were given. The bins were cut on all
    rows, which flatters a mean log likelihood by up to their number over that of the rows.
    """

    conditional: BoostedConditional
    held: Ints
    held_rows: list[ConditionedRows]
    values: list[Floats]

    def forecast(self) -> Forecast:
        """Of the rows `held`."""
        each = [conditioned.forecast() for conditioned in self.held_rows]
        names = ("probabilities", "empty", "centre", "spread")
        joined = (np.concatenate([getattr(forecast, name) for forecast in each]) for name in names)
        return Forecast(self.conditional.bins, *joined)

    def log_prob(self) -> Floats:
        """Of the rows `held`."""
        return np.concatenate(list(map(ConditionedRows.log_prob, self.held_rows, self.values)))


def hidden(x: Floats, rng: np.random.Generator) -> Floats:
    return np.where(rng.random(x.shape) < _MOST_HIDDEN * rng.random((len(x), 1)), np.nan, x)


class _Begun(NamedTuple):
    """The bins on their axis, the start, and each row's centre and spread under it, out of fold."""

    bins: OrderedBins
    start: SmoothStart
    centre: Floats
    spread: Floats


@dataclass(frozen=True, eq=False)
class _ConditionalFitter:
    rows: _Rows
    widths: Ints
    recipe: ConditionalRecipe
    seed: int
    n_threads: int | None

    @cached_property
    def filled(self) -> Bools:
        return np.asarray(~np.isnan(self.rows.values))

    @cached_property
    def seen(self) -> _Rows:
        return self.rows if self.filled.all() else self.rows.part(self.filled)

    @cached_property
    def ridge(self) -> Ridge | None:
        seen = self.seen
        if seen.original.sum() < _LEAST_ROWS or not len(self.widths):
            return None
        return Ridge(seen.features[:, :-1], self.widths, seen.weights, seen.folds, seen.values)

    def boost(
        self, objective: str, settings: TreeSettings, features: Floats, *rest: Any
    ) -> Boosted:
        nominal = np.append(self.widths > 0, np.zeros(features.shape[1] - len(self.widths), bool))
        examples = Examples(features, nominal, *rest)
        return boost(examples, objective, settings, self.seed, self.n_threads)

    def bins(self, width: int) -> OrderedBins:
        values, weights = (
            array[self.seen.original] for array in (self.seen.values, self.seen.weights)
        )
        if width:
            ridge = self.ridge if width > 2 else None
            profile = np.empty((len(values), 0)) if ridge is None else ridge.profile(len(values))
            return level_bins(values, weights, width, profile)
        # A column with no value is always empty, so any one value can stand for its others.
        if not len(values):
            values, weights = np.zeros(1), np.ones(1)
        return number_bins(values, weights, self.recipe.bins)

    def additive(self, bins: OrderedBins, ridge: Ridge) -> tuple[Axis, RidgeFit]:
        """The axis on which a ridge regression makes the rows' bins likeliest, and that fit."""
        values, weights = self.seen.values, self.seen.weights

        def loss(pair: tuple[Axis, RidgeFit]) -> float:
            (cuts, target), centre = pair[0], pair[1].held_out
            spread = np.full(len(centre), max(np.mean(weights * abs(target - centre)), 1e-6))
            placed = dataclasses.replace(bins, cuts=cuts)
            return calibrate(placed, values, weights, centre, spread).loss

        tried = [(axis, ridge.fit(axis.scores)) for axis in axes(bins, values, weights)]
        return min(tried, key=loss) if len(tried) > 1 else tried[0]

    def centres(self, target: Floats, linear: RidgeFit) -> tuple[Forest | None, Floats]:
        """The trees of the mean, and each row's centre under the fits that left its fold out."""
        rows, seen, centre = self.rows, self.seen, np.empty(len(self.filled))
        forests: list[Forest | None] = [None] * FOLDS
        centre[self.filled], forest = linear.held_out, None
        if self.recipe.mean is not None:
            settings = dataclasses.replace(self.recipe.mean, folds=FOLDS)
            rest = target, seen.weights, seen.folds, linear.values.T
            forest, forests, held_out = self.boost("regression", settings, seen.features, *rest)
            centre[self.filled] += held_out
        # Were the centres of missing cells not made in the same way, they would give those away.
        for fold, (additive, fold_forest) in enumerate(zip(linear.by_fold, forests, strict=True)):
            if (unseen := ~self.filled & (rows.folds == fold)).any():
                features = rows.features[unseen]
                centre[unseen] = additive(features) + (
                    0 if fold_forest is None else fold_forest(features)
                )
        return forest, centre

    def begin(self, bins: OrderedBins) -> _Begun:
        seen, filled = self.seen, self.filled
        if not (self.recipe.linear and len(bins.cuts)) or self.ridge is None:
            return _Begun(bins, _FLAT, np.zeros(len(filled)), np.ones(len(filled)))
        (cuts, target), linear = self.additive(bins, self.ridge)
        mean, centre = self.centres(target, linear)
        misses = abs(target - centre[filled])
        typical = max(float(np.average(misses, weights=seen.weights)), 1e-6)
        spread, spreading = np.full(len(filled), typical / DEVIATION), None
        if self.recipe.spread is not None:
            features = np.column_stack([self.rows.features, centre])
            # The gamma objective needs every miss to be above zero.
            rest = misses / typical + 0.02, seen.weights, seen.folds, np.zeros(len(misses))
            spreading = self.boost("gamma", self.recipe.spread, features[filled], *rest).forest
            spread *= 1 if spreading is None else np.exp(spreading(features))
        bins = dataclasses.replace(bins, cuts=cuts)
        fit = calibrate(bins, seen.values, seen.weights, centre[filled], spread[filled])
        centre, spread = centre * fit.gain, spread * fit.width
        bins = dataclasses.replace(bins, cuts=cuts + fit.shift)
        bins = matched(bins, seen.weights, centre[filled], spread[filled])
        width = fit.width * typical / DEVIATION
        return _Begun(
            bins, SmoothStart(linear.mean, mean, spreading, fit.gain, width), centre, spread
        )

    def corrections(
        self, conditioned: ConditionedRows
    ) -> tuple[Forest | None, list[Forest | None]]:
        """The trees that correct the start at each node, and those of each fold held out."""
        rows, nodes, right = paths(conditioned.bins, self.rows.values, conditioned.empty > 0)
        if self.recipe.trees is None or not len(self.widths):
            return None, [None]
        features = np.empty((len(rows), conditioned.features.shape[1] + NODE_FEATURES))
        features[:, :-NODE_FEATURES] = conditioned.features[rows]
        features[:, -NODE_FEATURES:] = conditioned.node_features(rows, nodes)
        rest = self.rows.weights[rows], self.rows.folds[rows], features[:, -NODE_FEATURES]
        boosted = self.boost("binary", self.recipe.trees, features, right.astype(np.float64), *rest)
        return boosted.forest, boosted.by_fold


def fit_conditional(
    cells: Floats,
    widths: Ints,
    column: int,
    inputs: Ints | None = None,
    weights: Floats | None = None,
    recipe: ConditionalRecipe = ConditionalRecipe(),
    seed: int = 0,
    n_threads: int | None = 1,
) -> BoostedFit:
    """Fit p(`column` | `inputs`), by default given all other cells, to a bounded number of rows.

    Only the ratios of `weights` count, and rows of weight 0 are left out.
    """
    inputs = np.delete(np.arange(len(widths)), column) if inputs is None else inputs
    inputs, rng = np.asarray(inputs, dtype=np.int64), np.random.default_rng(seed)
    weights = np.ones(len(cells)) if weights is None else weights
    used = np.flatnonzero((weights > 0) & (recipe.empty | ~np.isnan(cells[:, column])))
    x, values, weights = cells[np.ix_(used, inputs)], cells[used, column], weights[used]
    weights = weights / weights.mean() if len(used) else weights
    missing = min(float(weights @ np.isnan(values)) / max(len(used), 1), 1 - 1e-12)
    copies = [hidden(x, rng) for _ in range(recipe.copies + (not recipe.whole))]
    features = with_missing_share(np.vstack([x, *copies] if recipe.whole else copies))
    source = np.tile(np.arange(len(x)), recipe.copies + 1)
    folds, original = folds_by_value(values, FOLDS, rng), np.arange(len(source)) < len(x)
    rows = _Rows(features, values[source], weights[source], folds[source], original)
    fit = _ConditionalFitter(rows, widths[inputs], recipe, seed, n_threads)
    with serial_blas():
        bins, start, centre, spread = fit.begin(fit.bins(int(widths[column])))
        seen = (array[fit.filled] for array in (rows.values, rows.weights, centre, spread))
        bins = with_tails(bins, *seen)
        if start is not _FLAT and not bins.points.all():
            # The folds also chose the axis and the penalty, so on few rows their misses run small.
            wider = 1 + _CHOICES / fit.seen.original.sum()
            start, spread = dataclasses.replace(start, width=start.width * wider), spread * wider
        forest, by_fold = fit.corrections(
            ConditionedRows(bins, missing, None, rows.features, centre, spread)
        )
    held = [np.flatnonzero(rows.original & (rows.folds == k)) for k in range(len(by_fold))]
    held_rows = [
        ConditionedRows(bins, missing, fold_forest, rows.features[some], centre[some], spread[some])
        for fold_forest, some in zip(by_fold, held, strict=True)
    ]
    conditional = BoostedConditional(int(column), inputs, bins, missing, start, forest)
    return BoostedFit(
        conditional, used[np.concatenate(held)], held_rows, [values[some] for some in held]
    )
