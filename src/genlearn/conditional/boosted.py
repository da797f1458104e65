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
from genlearn.conditional.forecast import Forecast
from genlearn.conditional.forest import Forest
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
        # Were the centres of missing cells not made alike to the last digit, trees would see which.
        wanted = ~self.filled | self.recipe.empty
        for fold, (additive, fold_forest) in enumerate(zip(linear.by_fold, forests, strict=True)):
            if (some := wanted & (rows.folds == fold)).any():
                features = rows.features[some]
                centre[some] = additive(features) + (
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

    def fit(self, bins: OrderedBins) -> _Fitted:
        rows, missing = self.rows, 0.0
        if self.recipe.empty and len(rows.values):
            missing = min(float(np.average(~self.filled, weights=rows.weights)), 1 - 1e-12)
        bins, start, centre, spread = self.begin(bins)
        seen = (array[self.filled] for array in (rows.values, rows.weights, centre, spread))
        bins = with_tails(bins, *seen)
        if start is not _FLAT and not bins.points.all():
            # The folds also chose the axis and the penalty, so on few rows their misses run small.
            wider = 1 + _CHOICES / self.seen.original.sum()
            start, spread = dataclasses.replace(start, width=start.width * wider), spread * wider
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
    ) -> tuple[BoostedConditional, list[RowDistributions]]:
        """One fit says whether a cell is in the bin `place`, and one learns from the others."""
        recipe, answers = self.recipe, at_hurdle(bins, place, self.rows.values)
        trees = recipe.trees
        if trees is not None and recipe.mean is not None:
            # The gate has one node, so its corrections do the work of the mean's trees.
            trees = dataclasses.replace(recipe.mean, folds=trees.folds)
        gating = dataclasses.replace(recipe, mean=None, spread=None, trees=trees)
        others = self.rows._replace(values=np.where(answers == 0, self.rows.values, np.nan))
        two = np.array([1 - bins.shares[place], bins.shares[place]])
        gate = dataclasses.replace(
            self, rows=self.rows._replace(values=answers), recipe=gating
        ).fit(LevelBins(two, np.log(two[:1] / two[1:]), np.arange(2)))
        rest = dataclasses.replace(
            self, rows=others, recipe=dataclasses.replace(recipe, empty=False)
        ).fit(bins.without(place))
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
    copies = [hidden(x, rng) for _ in range(recipe.copies + (not recipe.whole))]
    features = with_missing_share(np.vstack([x, *copies] if recipe.whole else copies))
    source = np.tile(np.arange(len(x)), recipe.copies + 1)
    folds, original = folds_by_value(values, FOLDS, rng), np.arange(len(source)) < len(x)
    rows = _Rows(features, values[source], weights[source], folds[source], original)
    fitter = _ConditionalFitter(rows, int(column), inputs, widths[inputs], recipe, seed, n_threads)
    held_rows: Sequence[RowDistributions]
    with serial_blas():
        bins = fitter.bins(int(widths[column]))
        if isinstance(bins, NumberBins) and (place := bins.dominant()) is not None:
            conditional, held_rows = fitter.with_hurdle(bins, place)
        else:
            conditional, held_rows = fitter.fit(bins)
    held = [rows.held_by(fold) for fold in range(len(held_rows))]
    return BoostedFit(
        conditional, used[np.concatenate(held)], list(held_rows), [values[some] for some in held]
    )
