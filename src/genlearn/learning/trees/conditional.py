"""Fitting the conditional of one column given others, by maximum likelihood."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.threads import serial_blas
from genlearn.learning.trees import scores
from genlearn.learning.trees.additive import Ridge
from genlearn.learning.trees.binning import level_bins, number_bins
from genlearn.learning.trees.boosting import FOLDS, Boosted, Effort, Examples, boost
from genlearn.models.trees.bins import OrderedBins
from genlearn.models.trees.conditional import NODE_FEATURES, Conditional, Outlook, paths
from genlearn.models.trees.forecast import Forecast
from genlearn.models.trees.forest import Forest
from genlearn.models.trees.start import Additive, Start, with_emptiness

# A copy of a row has a random share of its cells hidden, up to this.
_MOST_HIDDEN = 0.6
# Fewer rows say nothing of how a column depends on others.
_LEAST_ROWS = 2 * FOLDS
_FLAT = Start(Additive(0.0, np.empty(0, dtype=np.int64), ()), None, None, 1.0, 1.0)


@dataclass(frozen=True)
class Recipe:
    """How to fit a conditional.

    With `empty`, being empty is an outcome; else such rows are left out. Each row gets `copies`
    with some inputs hidden, for inputs that may be empty later. A number gets about `bins` bins.
    The start's centre is an additive ridge regression if `linear`, plus trees fitted with the
    effort `mean`, whose folds are always all five. `spread` is for the trees of the start's width,
    and `trees` for those that correct it at each node. None leaves any of them out.
    """

    empty: bool = False
    copies: int = 0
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
class Learnt:
    """A conditional, with what is needed to judge it on rows that its trees never saw.

    `held` has the positions of those rows among all that were given.
    """

    conditional: Conditional
    held: Ints
    outlooks: list[Outlook]
    values: list[Floats]

    def forecast(self) -> Forecast:
        """Of the rows `held`."""
        each = [outlook.forecast() for outlook in self.outlooks]
        names = ("probabilities", "empty", "centre", "spread")
        joined = (np.concatenate([getattr(own, name) for own in each]) for name in names)
        return Forecast(self.conditional.bins, *joined)

    def log_prob(self) -> Floats:
        """Of the rows `held`."""
        return np.concatenate(list(map(Outlook.log_prob, self.outlooks, self.values)))


def hidden(x: Floats, rng: np.random.Generator) -> Floats:
    return np.where(rng.random(x.shape) < _MOST_HIDDEN * rng.random((len(x), 1)), np.nan, x)


def folds_of(values: Floats, rng: np.random.Generator) -> Ints:
    """Folds that each take one of every `FOLDS` rows with neighbouring values."""
    order, folds = np.lexsort((rng.random(len(values)), values)), np.empty(len(values), np.int64)
    rounds = np.tile(np.arange(FOLDS), (len(values) // FOLDS + 1, 1))
    folds[order] = rng.permuted(rounds, axis=1).ravel()[: len(values)]
    return folds


@dataclass(frozen=True, eq=False)
class _Fit:
    rows: _Rows
    widths: Ints
    recipe: Recipe
    seed: int
    n_threads: int | None

    def boost(self, objective: str, effort: Effort, features: Floats, *rest: Any) -> Boosted:
        nominal = np.append(self.widths > 0, np.zeros(features.shape[1] - len(self.widths), bool))
        examples = Examples(features, nominal, *rest)
        return boost(examples, objective, effort, self.seed, self.n_threads)

    def bins_and_ridge(self, width: int) -> tuple[OrderedBins, Ridge | None]:
        own = self.rows.part(self.rows.original & ~np.isnan(self.rows.values))
        ridge = None
        if (
            len(own.values) >= _LEAST_ROWS
            and len(self.widths)
            and (self.recipe.linear or width > 2)
        ):
            ridge = Ridge(own.features[:, :-1], self.widths, own.weights, own.folds, own.values)
        if width:
            profile = np.empty((len(own.values), 0)) if ridge is None else ridge.design[:, 1:]
            return level_bins(own.values, own.weights, width, profile), ridge
        # A column with no value is always empty, so any one value can stand for its others.
        values, weights = (
            (own.values, own.weights) if len(own.values) else (np.zeros(1), np.ones(1))
        )
        return number_bins(values, weights, self.recipe.bins), ridge

    def start(
        self, bins: OrderedBins, ridge: Ridge | None
    ) -> tuple[OrderedBins, Start, Floats, Floats]:
        """The bins on their axis, the start, and each row's centre and spread, out of fold."""
        rows, recipe, filled = self.rows, self.recipe, ~np.isnan(self.rows.values)
        if ridge is None or not recipe.linear or not len(bins.cuts):
            return bins, _FLAT, np.zeros(len(filled)), np.ones(len(filled))
        own, seen = rows.part(rows.original & filled), rows.part(filled)
        tried = []
        for axis in scores.axes(bins, own.values, own.weights):
            additive, each, centre = ridge.fit(axis.scores)
            width = max(np.average(abs(axis.scores - centre), weights=own.weights), 1e-6)
            placed, spread = dataclasses.replace(bins, cuts=axis.cuts), np.full(len(centre), width)
            loss = scores.calibrate(placed, own.values, own.weights, centre, spread).loss
            tried.append((loss, placed, axis.scores, additive, each))
        _, bins, target, additive, each = min(tried, key=lambda own: own[0])
        target = np.tile(target, recipe.copies + 1)
        by_fold = np.array([own(rows.features) for own in each])
        centre, mean, spreading = by_fold[rows.folds, np.arange(len(filled))], None, None
        if recipe.mean is not None:
            effort = dataclasses.replace(recipe.mean, folds=FOLDS)
            rest = target, seen.weights, seen.folds, by_fold[:, filled]
            boosted = self.boost("regression", effort, seen.features, *rest)
            mean = boosted.forest
            centre[filled] += boosted.held_out
            for fold, forest in enumerate(boosted.by_fold):
                # Were these rows' centres not out of fold too, they would give away being empty.
                unseen = ~filled & (rows.folds == fold)
                centre[unseen] += 0 if forest is None else forest(rows.features[unseen])
        misses = abs(target - centre[filled])
        width = max(float(np.average(misses, weights=seen.weights)), 1e-6)
        spread = np.full(len(filled), width / scores.DEVIATION)
        if recipe.spread is not None:
            features = np.column_stack([rows.features, centre])
            rest = misses / width + 0.02, seen.weights, seen.folds, np.zeros(len(misses))
            spreading = self.boost("gamma", recipe.spread, features[filled], *rest).forest
            spread *= 1 if spreading is None else np.exp(spreading(features))
        fit = scores.calibrate(bins, seen.values, seen.weights, centre[filled], spread[filled])
        centre, spread = centre * fit.gain, spread * fit.width
        bins = dataclasses.replace(bins, cuts=bins.cuts + fit.shift)
        bins = scores.matched(bins, seen.weights, centre[filled], spread[filled])
        start = Start(additive, mean, spreading, fit.gain, fit.width * width / scores.DEVIATION)
        return bins, start, centre, spread

    def corrections(self, outlook: Outlook) -> tuple[Forest | None, list[Forest | None]]:
        """The trees that correct the start at each node, and those of each fold held out."""
        rows, nodes, right = paths(outlook.bins, self.rows.values, outlook.empty > 0)
        if self.recipe.trees is None or not len(self.widths):
            return None, [None]
        features = np.empty((len(rows), outlook.features.shape[1] + NODE_FEATURES))
        features[:, :-NODE_FEATURES] = outlook.features[rows]
        features[:, -NODE_FEATURES:] = outlook.node_features(rows, nodes)
        rest = self.rows.weights[rows], self.rows.folds[rows], features[:, -NODE_FEATURES]
        boosted = self.boost("binary", self.recipe.trees, features, right.astype(np.float64), *rest)
        return boosted.forest, boosted.by_fold


def fit_conditional(
    cells: Floats,
    widths: Ints,
    column: int,
    inputs: Ints | None = None,
    weights: Floats | None = None,
    recipe: Recipe = Recipe(),
    seed: int = 0,
    n_threads: int | None = 1,
) -> Learnt:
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
    rows = _Rows(
        with_emptiness(np.vstack([x, *(hidden(x, rng) for _ in range(recipe.copies))])),
        *(np.tile(own, recipe.copies + 1) for own in (values, weights, folds_of(values, rng))),
        np.arange(len(x) * (recipe.copies + 1)) < len(x),
    )
    fit, filled = _Fit(rows, widths[inputs], recipe, seed, n_threads), ~np.isnan(rows.values)
    with serial_blas():
        bins, start, centre, spread = fit.start(*fit.bins_and_ridge(int(widths[column])))
        seen = (own[filled] for own in (rows.values, rows.weights, centre, spread))
        bins = scores.with_tails(bins, *seen)
        forest, by_fold = fit.corrections(Outlook(bins, empty, None, rows.features, centre, spread))
    held = [np.flatnonzero(rows.original & (rows.folds == k)) for k in range(len(by_fold))]
    outlooks = [
        Outlook(bins, empty, own, rows.features[some], centre[some], spread[some])
        for own, some in zip(by_fold, held, strict=True)
    ]
    conditional = Conditional(int(column), inputs, bins, empty, start, forest)
    return Learnt(conditional, used[np.concatenate(held)], outlooks, [values[own] for own in held])
