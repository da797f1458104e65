"""Conditional density estimation by boosted trees, as binary choices among ordered bins."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional.bins import LevelBins, NumberBins, OrderedBins, level_bins, number_bins
from genlearn.conditional.boosting import FOLDS, Boosted, Examples, TreeSettings, boost
from genlearn.conditional.conditioned import (
    NODE_FEATURES,
    ConditionedRows,
    HurdleRows,
    RowDistributions,
    at_hurdle,
    paths,
)
from genlearn.conditional.extrapolation import extrapolated
from genlearn.conditional.forecast import Forecast
from genlearn.conditional.forest import Forest
from genlearn.conditional.noisy_pairs import fit_log_spread
from genlearn.conditional.spread import SpreadSearch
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


@record("conditional", empty=">=0 <=1")
@dataclass(frozen=True, eq=False)
class BoostedConditional:
    """The distribution of the cell `column` given the cells `inputs`, any of which may be empty.

    `forest` corrects the log-odds that `start` gives at each node. `empty` is the share of empty
    cells if being empty is an outcome, and else 0. If there is a `gate`, its level 1 says that a
    number is the single value of the bin `hurdle`, and the start and the forest serve only the
    other bins. Methods take rows with all their cells.
    """

    column: int
    inputs: Ints
    bins: OrderedBins
    empty: float
    start: SmoothStart
    forest: Forest | None
    gate: "BoostedConditional | None" = None
    hurdle: int = 0

    def check(self, widths: Ints) -> None:
        """Raise unless it fits cells with these numbers of levels."""
        require_indices("a conditional's columns", np.append(self.inputs, self.column), len(widths))
        self.bins.check(int(widths[self.column]))
        self.start.check(widths[self.inputs])
        if self.forest is not None:
            self.forest.check(len(self.inputs) + 1 + NODE_FEATURES)
        if (gate := self.gate) is not None:
            gate.check(np.where(np.arange(len(widths)) == self.column, 2, widths))
            single = self.hurdle in np.flatnonzero(self.bins.points) and len(self.bins.cuts) > 1
            if widths[self.column] or gate.column != self.column or not single:
                raise ValueError("A hurdle is not at a single value of its number.")

    @property
    def n_trees(self) -> int:
        forests = self.start.mean, self.start.spread, self.forest
        in_gate = 0 if self.gate is None else self.gate.n_trees
        return in_gate + sum(len(forest.sizes) for forest in forests if forest is not None)

    @cached_property
    def _halved_bins(self) -> OrderedBins:
        if self.gate is None:
            return self.bins
        assert isinstance(self.bins, NumberBins)
        return self.bins.without(self.hurdle)

    def _halving(self, cells: Floats) -> ConditionedRows:
        features = with_missing_share(cells.take(self.inputs, axis=1))
        empty = self.empty if self.gate is None else 0.0
        return ConditionedRows(
            self._halved_bins, empty, *self.start(features), self.forest, features
        )

    def given(self, cells: Floats) -> RowDistributions:
        rows = self._halving(cells)
        if self.gate is None:
            return rows
        return HurdleRows.of(self.bins, self.hurdle, self.gate._halving(cells), rows)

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
_CHOICES = 3
# Fewer rows have so few bins that these alone don't show the noise.
_FEW_ROWS = 150
_ROWS_FOR_AXES = 4000
# The gamma likelihood needs every miss to be above zero. This is in typical misses.
_LEAST_MISS = 0.02
# The share of the other values' variance that must be explained before a hurdle is in question.
_PREDICTABLE = 0.1
_FLAT = SmoothStart(Additive(0.0, np.empty(0, dtype=np.int64), ()), None, None, 1.0, 1.0)


@dataclass(frozen=True)
class ConditionalRecipe:
    """How to fit a conditional.

    With `empty`, being empty is an outcome; else such rows are left out. Each row gets `copies`
    with some inputs hidden, for inputs that may be empty later; unless `whole`, the row itself is
    treated so too. A number gets about `bins` bins. Only with `linear` is there a smooth start.
    Its centre is an additive ridge regression plus trees of the effort `mean`, whose folds are
    always all five. With `spread`, the start's width depends on the row, by trees of that effort,
    and grows beyond the inputs' ranges. `trees` is for those that correct the start at each node.
    None leaves any of them out.

    `monotone` has a sign for each of the first inputs, or 0. The centre and every node's log-odds
    then move only that way with the input, and the spread does not see it. So the whole
    distribution moves that way, in the stochastic order.
    """

    empty: bool = False
    copies: int = 0
    whole: bool = True
    bins: int = 64
    linear: bool = True
    mean: TreeSettings | None = None
    spread: TreeSettings | None = None
    trees: TreeSettings | None = TreeSettings()
    monotone: tuple[int, ...] = ()


class _Rows(NamedTuple):
    """Training rows, followed by their copies with hidden cells."""

    features: Floats
    values: Floats
    weights: Floats
    folds: Ints
    original: Bools

    def part(self, chosen: Bools | Ints | slice) -> "_Rows":
        return _Rows(*(array[chosen] for array in self))  # type: ignore[arg-type]

    @property
    def evidence(self) -> Floats:
        """Weights that count a row and its copies as one row."""
        return np.asarray(self.weights / self.weights.sum() * self.original.sum())

    def held_by(self, fold: int) -> Ints:
        return np.flatnonzero(self.original & (self.folds == fold))


@dataclass(frozen=True, eq=False)
class BoostedFit:
    """A conditional, with what is needed to judge it on rows that its trees never saw.

    `held` has the positions of those rows among all that were given. The bins were cut on all
    rows, which flatters a mean log likelihood by up to their number over that of the rows.
    """

    conditional: BoostedConditional
    held: Ints
    held_rows: list[RowDistributions]
    values: list[Floats]

    def forecast(self) -> Forecast:
        """Of the rows `held`."""
        each = [conditioned.forecast() for conditioned in self.held_rows]
        names = ("probabilities", "empty", "centre", "spread")
        joined = (np.concatenate([getattr(forecast, name) for forecast in each]) for name in names)
        return Forecast(self.conditional.bins, *joined)

    def log_prob(self) -> Floats:
        """Of the rows `held`."""
        return np.concatenate(list(map(RowDistributions.log_prob, self.held_rows, self.values)))


def hidden(x: Floats, rng: np.random.Generator) -> Floats:
    return np.where(rng.random(x.shape) < _MOST_HIDDEN * rng.random((len(x), 1)), np.nan, x)


class _Linear(NamedTuple):
    axis: Axis
    fit: RidgeFit

    @property
    def explained(self) -> float:
        return float(1 - np.var(self.axis.scores - self.fit.held_out) / np.var(self.axis.scores))


class _Begun(NamedTuple):
    """The bins on their axis, the start, and each row's centre and spread under it, out of fold."""

    bins: OrderedBins
    start: SmoothStart
    centre: Floats
    spread: Floats


class _Fitted(NamedTuple):
    """A conditional, and for each fold held out, the fold's original rows under its trees."""

    conditional: BoostedConditional
    by_fold: list[ConditionedRows]


@dataclass(frozen=True, eq=False)
class _ConditionalFitter:
    rows: _Rows
    column: int
    inputs: Ints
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
    def signs(self) -> Ints:
        given = np.array(self.recipe.monotone, dtype=np.int64)
        return np.pad(given, (0, len(self.widths) - len(given)))

    @cached_property
    def ridge(self) -> Ridge | None:
        seen = self.seen
        if seen.original.sum() < _LEAST_ROWS or not len(self.widths):
            return None
        rest = seen.weights, seen.folds, seen.values, self.signs
        return Ridge(seen.features[:, :-1], self.widths, *rest)

    def boost(
        self, objective: str, settings: TreeSettings, features: Floats, *rest: Any
    ) -> Boosted:
        nominal = np.append(self.widths > 0, np.zeros(features.shape[1] - len(self.widths), bool))
        examples = Examples(features, nominal, *rest)
        if self.recipe.linear:
            settings = dataclasses.replace(settings, cautious=True)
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

    def linear(self, bins: OrderedBins) -> list[_Linear]:
        """A ridge regression on each of the axes; none if there is to be no smooth start."""
        if not (self.recipe.linear and len(bins.cuts)) or self.ridge is None:
            return []
        found = axes(bins, self.seen.values, self.seen.weights)
        return [_Linear(axis, self.ridge.fit(axis.scores)) for axis in found]

    def losses(self, bins: OrderedBins, tried: list[_Linear]) -> Floats:
        """The mean log loss of the rows' bins under each regression, out of fold."""
        some = slice(None, None, 1 + len(self.seen.values) // _ROWS_FOR_AXES)
        rows, losses, search = self.seen.part(some), [], None
        if self.recipe.spread is not None:
            # A few noisy rows would otherwise pass for long tails, and bend the axis for all.
            search = SpreadSearch(rows.features[:, :-1], self.widths, rows.evidence)
        for axis, fit in tried:
            centre = fit.held_out[some]
            misses = abs(axis.scores[some] - centre)
            spread = np.full(len(centre), max(np.average(misses, weights=rows.weights), 1e-6))
            if search is not None:
                spread *= np.exp(search.fit(misses / spread + _LEAST_MISS)(rows.features))
            placed = dataclasses.replace(bins, cuts=axis.cuts)
            losses.append(calibrate(placed, rows.values, rows.weights, centre, spread).loss)
        return np.array(losses)

    def best(self, bins: OrderedBins, tried: list[_Linear]) -> _Linear:
        if len(tried) == 1:
            return tried[0]
        # Normal scores are fitted to the bins' shares, which gains half a nat a cut by chance.
        # Where few rows can't tell the other axes apart, the values themselves are the safest.
        prices = [len(bins.cuts) / 2] + [0 if linear.axis.unit else 1 for linear in tried[1:]]
        losses = self.losses(bins, tried) + np.array(prices) / self.seen.original.sum()
        return tried[int(losses.argmin())]

    def centres(self, target: Floats, linear: RidgeFit) -> tuple[Forest | None, Floats]:
        """The trees of the mean, and each row's centre under the fits that left its fold out."""
        rows, seen, centre = self.rows, self.seen, np.empty(len(self.filled))
        forests: list[Forest | None] = [None] * FOLDS
        centre[self.filled], forest = linear.held_out, None
        if self.recipe.mean is not None:
            settings = dataclasses.replace(
                self.recipe.mean, folds=FOLDS, monotone=self.recipe.monotone
            )
            rest = target, seen.weights, seen.folds, linear.values.T
            forest, forests, held_out = self.boost("regression", settings, seen.features, *rest)
            centre[self.filled] += held_out
        # Were the centres of missing cells not made alike to the last digit, trees would see which.
        wanted = ~self.filled | self.recipe.empty
        for fold, (additive, fold_forest) in enumerate(zip(linear.by_fold, forests, strict=True)):
            if (some := wanted & (rows.folds == fold)).any():
                features = rows.features[some]
                centre[some] = additive(features) + (
                    0 if fold_forest is None else fold_forest(features)
                )
        return forest, centre

    def spreads(self, centre: Floats, misses: Floats) -> tuple[Additive, Forest | None, Floats]:
        """The two terms of the log spread, and their sum in each row. `misses` average 1."""
        assert self.recipe.spread is not None
        seen, features = self.seen, np.column_stack([self.rows.features, centre])
        if self.recipe.monotone:
            features[:, np.append(np.flatnonzero(self.signs), -1)] = 0
        misses, widths = misses + _LEAST_MISS, np.pad(self.widths, (0, 2))
        additive = fit_log_spread(features[self.filled], widths, seen.evidence, misses)
        logs = additive(features)
        rest = misses, seen.weights, seen.folds, logs[self.filled]
        forest = self.boost("gamma", self.recipe.spread, features[self.filled], *rest).forest
        return additive, forest, logs + (0 if forest is None else forest(features))

    def begin(self, bins: OrderedBins, tried: list[_Linear]) -> _Begun:
        seen, filled, n = self.seen, self.filled, int(self.seen.original.sum())
        # The rows also chose the cuts, the axis and the penalty, so a few rows' misses run small.
        wider = 1.0 if bins.points.all() else 1 + _CHOICES / n
        if not tried:
            centre, spread = np.zeros(len(filled)), np.ones(len(filled))
            bins = with_tails(bins, seen.values, seen.weights, centre[filled], spread[filled], 0.0)
            width = 1.0 if self.recipe.spread is None else wider
            return _Begun(bins, dataclasses.replace(_FLAT, width=width), centre, spread * width)
        axis, linear = self.best(bins, tried)
        mean, centre = self.centres(axis.scores, linear)
        misses = abs(axis.scores - centre[filled])
        typical = max(float(np.average(misses, weights=seen.weights)), 1e-6)
        start = SmoothStart(linear.mean, mean, None, 1.0, typical / DEVIATION)
        spread = np.full(len(filled), start.width)
        if self.recipe.spread is not None:
            steps, forest, logs = self.spreads(centre, misses / typical)
            spread *= np.exp(logs)
            # As for a category, nothing is extrapolated for a constrained number.
            widths = self.widths + abs(self.signs)
            rest = seen.features, widths, axis.scores - linear.held_out, seen.weights
            additive, doubt = extrapolated(linear.mean, *rest)
            start = SmoothStart(additive, mean, forest, 1.0, start.width, steps, doubt)
        bins = dataclasses.replace(bins, cuts=axis.cuts)
        scores = axis.scores if n < _FEW_ROWS else None
        fit = calibrate(bins, seen.values, seen.weights, centre[filled], spread[filled], scores)
        centre, spread = centre * fit.gain, spread * fit.width
        bins = dataclasses.replace(bins, cuts=axis.cuts + fit.shift)
        rows = seen.values, seen.weights, centre[filled], spread[filled]
        bins = with_tails(matched(bins, *rows[1:], n), *rows, axis.unit)
        start = dataclasses.replace(start, gain=fit.gain, width=start.width * fit.width * wider)
        return _Begun(bins, start, centre, spread * wider)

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
        settings, odds = self.recipe.trees, features[:, -NODE_FEATURES].copy()
        if self.recipe.monotone:
            # Far out the start's odds level off, and a split on them would follow rounding errors.
            features[:, -NODE_FEATURES] = 0
            # After the count of missing cells come those odds, the centre, and the cut less it.
            settings = dataclasses.replace(settings, monotone=(*self.signs.tolist(), 0, 0, 1, -1))
        rest = self.rows.weights[rows], self.rows.folds[rows], odds
        boosted = self.boost("binary", settings, features, right.astype(np.float64), *rest)
        return boosted.forest, boosted.by_fold

    def fit(self, bins: OrderedBins, tried: list[_Linear]) -> _Fitted:
        rows, missing = self.rows, 0.0
        if self.recipe.empty and len(rows.values):
            missing = min(float(np.average(~self.filled, weights=rows.weights)), 1 - 1e-12)
        bins, start, centre, spread = self.begin(bins, tried)
        conditioned = ConditionedRows(bins, missing, centre, spread, None, rows.features)
        forest, by_fold = self.corrections(conditioned)
        held = [
            dataclasses.replace(conditioned.part(rows.held_by(fold)), forest=fold_forest)
            for fold, fold_forest in enumerate(by_fold)
        ]
        conditional = BoostedConditional(self.column, self.inputs, bins, missing, start, forest)
        return _Fitted(conditional, held)

    def with_hurdle(
        self, bins: NumberBins, place: int
    ) -> tuple[BoostedConditional, Sequence[RowDistributions]]:
        """One fit says whether a cell is in the bin `place`, and one learns from the others."""
        recipe, answers = self.recipe, at_hurdle(bins, place, self.rows.values)
        trees = recipe.trees
        if trees is not None and recipe.mean is not None:
            # The gate has one node, so its corrections do the work of the mean's trees.
            trees = dataclasses.replace(recipe.mean, folds=trees.folds)
        gating = dataclasses.replace(recipe, mean=None, spread=None, trees=trees)
        others = self.rows._replace(values=np.where(answers == 0, self.rows.values, np.nan))
        two = np.array([1 - bins.shares[place], bins.shares[place]])
        gating_fitter = dataclasses.replace(
            self, rows=self.rows._replace(values=answers), recipe=gating
        )
        rest_fitter = dataclasses.replace(
            self, rows=others, recipe=dataclasses.replace(recipe, empty=False)
        )
        gate_bins = LevelBins(two, np.log(two[:1] / two[1:]), np.arange(2))
        rest_bins = bins.without(place)
        for_gate, for_rest = gating_fitter.linear(gate_bins), rest_fitter.linear(rest_bins)
        if for_rest and max(linear.explained for linear in for_rest) > _PREDICTABLE:
            # Where the value is a limit that the others run into, one scale learns from all rows.
            together = self.linear(bins)
            apart = gating_fitter.losses(gate_bins, for_gate).min()
            apart += two[0] * rest_fitter.losses(rest_bins, for_rest).min()
            if self.losses(bins, together).min() < apart:
                return self.fit(bins, together)
        gate, rest = gating_fitter.fit(gate_bins, for_gate), rest_fitter.fit(rest_bins, for_rest)
        bins = bins.on_axis_of(rest.conditional.bins, place)
        conditional = dataclasses.replace(
            rest.conditional,
            bins=bins,
            empty=gate.conditional.empty,
            gate=gate.conditional,
            hurdle=place,
        )
        folds = zip(gate.by_fold, rest.by_fold, strict=True)
        return conditional, [HurdleRows.of(bins, place, *pair) for pair in folds]


def fit_conditional(
    cells: Floats,
    widths: Ints,
    column: int,
    inputs: Ints | None = None,
    weights: Floats | None = None,
    recipe: ConditionalRecipe = ConditionalRecipe(),
    seed: int = 0,
    n_threads: int | None = 1,
    groups: Ints | None = None,
) -> BoostedFit:
    """Fit p(`column` | `inputs`), by default given all other cells, to a bounded number of rows.

    Only the ratios of `weights` count, and rows of weight 0 are left out. Rows with one code in
    `groups` are held out together.
    """
    inputs = np.delete(np.arange(len(widths)), column) if inputs is None else inputs
    inputs, rng = np.asarray(inputs, dtype=np.int64), np.random.default_rng(seed)
    weights = np.ones(len(cells)) if weights is None else weights
    used = np.flatnonzero((weights > 0) & (recipe.empty | ~np.isnan(cells[:, column])))
    x, values, weights = cells[np.ix_(used, inputs)], cells[used, column], weights[used]
    weights = weights / weights.mean() if len(used) else weights
    copies = [hidden(x, rng) for _ in range(recipe.copies + (not recipe.whole))]
    features = with_missing_share(np.vstack([x, *copies] if recipe.whole else copies))
    source = np.tile(np.arange(len(x)), recipe.copies + 1)
    groups = None if groups is None else groups[used]
    folds, original = folds_by_value(values, FOLDS, rng, groups), np.arange(len(source)) < len(x)
    rows = _Rows(features, values[source], weights[source], folds[source], original)
    fitter = _ConditionalFitter(rows, int(column), inputs, widths[inputs], recipe, seed, n_threads)
    held_rows: Sequence[RowDistributions]
    with serial_blas():
        bins = fitter.bins(int(widths[column]))
        # A hurdle's gate could move against the other bins.
        may_part = not recipe.monotone
        if may_part and isinstance(bins, NumberBins) and (place := bins.dominant()) is not None:
            conditional, held_rows = fitter.with_hurdle(bins, place)
        else:
            conditional, held_rows = fitter.fit(bins, fitter.linear(bins))
    held = [rows.held_by(fold) for fold in range(len(held_rows))]
    return BoostedFit(
        conditional, used[np.concatenate(held)], list(held_rows), [values[some] for some in held]
    )
