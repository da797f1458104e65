"""Fitting the conditional of one column given others, by maximum likelihood."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.threads import serial_blas
from genlearn.learning.trees import scores
from genlearn.learning.trees.additive import Ridge, RidgeFit
from genlearn.learning.trees.binning import level_bins, number_bins
from genlearn.learning.trees.boosting import FOLDS, Boosted, Effort, Examples, boost
from genlearn.models.trees.bins import OrderedBins
from genlearn.models.trees.conditional import (
    NODE_FEATURES,
    BoostedConditional,
    ConditionedRows,
    paths,
)
from genlearn.models.trees.forecast import Forecast
from genlearn.models.trees.forest import Forest
from genlearn.models.trees.start import Additive, SmoothStart, with_emptiness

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
    mean: Effort | None = None
    spread: Effort | None = None
    trees: Effort | None = Effort()


class _Rows(NamedTuple):
    """Training rows, followed by their copies with hidden cells."""

    features: Floats
    values: Floats
    weights: Floats
    folds: Ints
    original: Bools

    def part(self, chosen: Bools | Ints) -> "_Rows":
        return _Rows(*(own[chosen] for own in self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class ConditionalFit:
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
        joined = (np.concatenate([getattr(own, name) for own in each]) for name in names)
        return Forecast(self.conditional.bins, *joined)

    def log_prob(self) -> Floats:
        """Of the rows `held`."""
        return np.concatenate(list(map(ConditionedRows.log_prob, self.held_rows, self.values)))


def hidden(x: Floats, rng: np.random.Generator) -> Floats:
    return np.where(rng.random(x.shape) < _MOST_HIDDEN * rng.random((len(x), 1)), np.nan, x)


def folds_of(values: Floats, rng: np.random.Generator) -> Ints:
    """Folds that each take one of every `FOLDS` rows with neighbouring values."""
    order, folds = np.lexsort((rng.random(len(values)), values)), np.empty(len(values), np.int64)
    rounds = np.tile(np.arange(FOLDS), (len(values) // FOLDS + 1, 1))
    folds[order] = rng.permuted(rounds, axis=1).ravel()[: len(values)]
    return folds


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

    def boost(self, objective: str, effort: Effort, features: Floats, *rest: Any) -> Boosted:
        nominal = np.append(self.widths > 0, np.zeros(features.shape[1] - len(self.widths), bool))
        examples = Examples(features, nominal, *rest)
        return boost(examples, objective, effort, self.seed, self.n_threads)

    def bins(self, width: int) -> OrderedBins:
        values, weights = (own[self.seen.original] for own in (self.seen.values, self.seen.weights))
        if width:
            ridge = self.ridge if width > 2 else None
            profile = np.empty((len(values), 0)) if ridge is None else ridge.profile(len(values))
            return level_bins(values, weights, width, profile)
        # A column with no value is always empty, so any one value can stand for its others.
        if not len(values):
            values, weights = np.zeros(1), np.ones(1)
        return number_bins(values, weights, self.recipe.bins)

    def additive(self, bins: OrderedBins, ridge: Ridge) -> tuple[scores.Axis, RidgeFit]:
        """The axis on which a ridge regression makes the rows' bins likeliest, and that fit."""
        values, weights = self.seen.values, self.seen.weights

        def loss(pair: tuple[scores.Axis, RidgeFit]) -> float:
            (cuts, target), centre = pair[0], pair[1].held_out
            spread = np.full(len(centre), max(np.mean(weights * abs(target - centre)), 1e-6))
            placed = dataclasses.replace(bins, cuts=cuts)
            return scores.calibrate(placed, values, weights, centre, spread).loss

        tried = [(axis, ridge.fit(axis.scores)) for axis in scores.axes(bins, values, weights)]
        return min(tried, key=loss) if len(tried) > 1 else tried[0]

    def centres(self, target: Floats, linear: RidgeFit) -> tuple[Forest | None, Floats]:
        """The trees of the mean, and each row's centre under the fits that left its fold out."""
        rows, seen, centre = self.rows, self.seen, np.empty(len(self.filled))
        forests: list[Forest | None] = [None] * FOLDS
        centre[self.filled], forest = linear.held_out, None
        if self.recipe.mean is not None:
            effort = dataclasses.replace(self.recipe.mean, folds=FOLDS)
            rest = target, seen.weights, seen.folds, linear.values.T
            forest, forests, held_out = self.boost("regression", effort, seen.features, *rest)
            centre[self.filled] += held_out
        # Were the centres of empty cells not made in the same way, they would give those away.
        for fold, (additive, own) in enumerate(zip(linear.by_fold, forests, strict=True)):
            if (unseen := ~self.filled & (rows.folds == fold)).any():
                features = rows.features[unseen]
                centre[unseen] = additive(features) + (0 if own is None else own(features))
        return forest, centre

    def begin(self, bins: OrderedBins) -> _Begun:
        seen, filled = self.seen, self.filled
        if not (self.recipe.linear and len(bins.cuts)) or self.ridge is None:
            return _Begun(bins, _FLAT, np.zeros(len(filled)), np.ones(len(filled)))
        (cuts, target), linear = self.additive(bins, self.ridge)
        mean, centre = self.centres(target, linear)
        misses = abs(target - centre[filled])
        typical = max(float(np.average(misses, weights=seen.weights)), 1e-6)
        spread, spreading = np.full(len(filled), typical / scores.DEVIATION), None
        if self.recipe.spread is not None:
            features = np.column_stack([self.rows.features, centre])
            # The gamma objective needs every miss to be above zero.
            rest = misses / typical + 0.02, seen.weights, seen.folds, np.zeros(len(misses))
            spreading = self.boost("gamma", self.recipe.spread, features[filled], *rest).forest
            spread *= 1 if spreading is None else np.exp(spreading(features))
        bins = dataclasses.replace(bins, cuts=cuts)
        fit = scores.calibrate(bins, seen.values, seen.weights, centre[filled], spread[filled])
        centre, spread = centre * fit.gain, spread * fit.width
        bins = dataclasses.replace(bins, cuts=cuts + fit.shift)
        bins = scores.matched(bins, seen.weights, centre[filled], spread[filled])
        width = fit.width * typical / scores.DEVIATION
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
) -> ConditionalFit:
    """Fit p(`column` | `inputs`), by default given all other cells, to a bounded number of rows.

    Only the ratios of `weights` count, and rows of weight 0 are left out.
    """
    inputs = np.delete(np.arange(len(widths)), column) if inputs is None else inputs
    inputs, rng = np.asarray(inputs, dtype=np.int64), np.random.default_rng(seed)
    weights = np.ones(len(cells)) if weights is None else weights
    used = np.flatnonzero((weights > 0) & (recipe.empty | ~np.isnan(cells[:, column])))
    x, values, weights = cells[np.ix_(used, inputs)], cells[used, column], weights[used]
    weights = weights / weights.mean() if len(used) else weights
    empty = min(float(weights @ np.isnan(values)) / max(len(used), 1), 1 - 1e-12)
    copies = [hidden(x, rng) for _ in range(recipe.copies + (not recipe.whole))]
    features = with_emptiness(np.vstack([x, *copies] if recipe.whole else copies))
    source = np.tile(np.arange(len(x)), recipe.copies + 1)
    folds, original = folds_of(values, rng), np.arange(len(source)) < len(x)
    rows = _Rows(features, values[source], weights[source], folds[source], original)
    fit = _ConditionalFitter(rows, widths[inputs], recipe, seed, n_threads)
    with serial_blas():
        bins, start, centre, spread = fit.begin(fit.bins(int(widths[column])))
        seen = (own[fit.filled] for own in (rows.values, rows.weights, centre, spread))
        bins = scores.with_tails(bins, *seen)
        if start is not _FLAT and not bins.points.all():
            # The folds also chose the axis and the penalty, so on few rows their misses run small.
            wider = 1 + _CHOICES / fit.seen.original.sum()
            start, spread = dataclasses.replace(start, width=start.width * wider), spread * wider
        forest, by_fold = fit.corrections(
            ConditionedRows(bins, empty, None, rows.features, centre, spread)
        )
    held = [np.flatnonzero(rows.original & (rows.folds == k)) for k in range(len(by_fold))]
    held_rows = [
        ConditionedRows(bins, empty, own, rows.features[some], centre[some], spread[some])
        for own, some in zip(by_fold, held, strict=True)
    ]
    conditional = BoostedConditional(int(column), inputs, bins, empty, start, forest)
    return ConditionalFit(
        conditional, used[np.concatenate(held)], held_rows, [values[own] for own in held]
    )
