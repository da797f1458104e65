"""Fitting a boosted conditional: its bins, a cross-fitted smooth start, and corrections."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional.bins import LevelBins, NumberBins, OrderedBins, level_bins, number_bins
from genlearn.conditional.boosted import BoostedConditional
from genlearn.conditional.boosting import FOLDS, Boosted, Examples, TreeSettings, boost
from genlearn.conditional.conditioned import (
    NODE_FEATURES,
    ConditionedRows,
    HurdleRows,
    RowDistributions,
    at_hurdle,
    paths,
)
from genlearn.conditional.encoding import TargetEncoding, fit_encodings, is_worthwhile
from genlearn.conditional.extrapolation import extrapolated
from genlearn.conditional.forecast import Forecast
from genlearn.conditional.forest import Forest
from genlearn.conditional.noisy_pairs import fit_log_spread
from genlearn.conditional.recipe import ConditionalRecipe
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
    features_of,
    matched,
    with_tails,
)
from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample
from genlearn.core.folds import effective_groups, folds_by_value, surplus_rows, thinned
from genlearn.core.threads import ordered_map, serial_blas

# A copy of a row has a random share of its cells hidden, up to this.
_MOST_HIDDEN = 0.6
# Fewer rows say nothing of how a column depends on others.
_LEAST_ROWS = 2 * FOLDS
_CHOICES = 3
# A thread scores about so many held-out rows at a time.
_SCORED_ROWS = 8192
# Fewer rows have so few bins that these alone don't show the noise.
_FEW_ROWS = 150
_ROWS_FOR_AXES, _MANY_GROUPS = 4000, 30
# The commonest levels of a category, up to so many, each have a statistic in a target encoding.
_ENCODED_LEVELS = 3
# The gamma likelihood needs every miss to be above zero. This is in typical misses.
_LEAST_MISS = 0.02
# The share of the other values' variance that must be explained before a hurdle is in question.
_PREDICTABLE = 0.1
# A number is discrete if this share of its rows have values with a bin of their own.
_DISCRETE = 0.5
_USUAL = ConditionalRecipe()
_FLAT = SmoothStart(Additive(0.0, np.empty(0, dtype=np.int64), ()), None, None, 1.0, 1.0)


class _Rows(NamedTuple):
    """Training rows, followed by their copies with hidden cells. `places` are among all given."""

    features: Floats
    values: Floats
    weights: Floats
    folds: Ints
    original: Bools
    places: Ints

    def part(self, chosen: Bools | Ints) -> "_Rows":
        return _Rows(*(array[chosen] for array in self))  # type: ignore[arg-type]

    @property
    def evidence(self) -> Floats:
        """Weights that count a row and its copies as one row."""
        return np.asarray(self.weights / self.weights.sum() * self.original.sum())

    @property
    def encoding_folds(self) -> Ints:
        """A row that is never held out must still be encoded without its own outcome."""
        return np.where(self.folds < 0, self.places % FOLDS, self.folds)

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
    """An axis, the `scores` on it of the rows that the ridge has, and their regression."""

    axis: Axis
    scores: Floats
    fit: RidgeFit

    @property
    def explained(self) -> float:
        return float(1 - np.var(self.scores - self.fit.held_out) / np.var(self.scores))


class _Centred(NamedTuple):
    """The two terms of the centre, and out of fold, each row's `straight` term and their sum."""

    axis: Axis
    additive: Additive
    forest: Forest | None
    straight: Floats
    centre: Floats


def _by_fold(functions: Sequence[Callable[[Floats], Floats]], x: Floats, folds: Ints) -> Floats:
    """Each row under its own fold's function; one of no fold under the last."""
    parts = [np.flatnonzero(folds % len(functions) == k) for k in range(len(functions))]
    values = np.concatenate([each(x[rows]) for each, rows in zip(functions, parts, strict=True)])
    out = np.empty_like(values)
    out[np.concatenate(parts)] = values
    return out


class _Begun(NamedTuple):
    """The bins on their axis, the start, and each row's centre and spread under it, out of fold."""

    bins: OrderedBins
    start: SmoothStart
    centre: Floats
    spread: Floats


class _Fitted(NamedTuple):
    """A conditional, and for each fold held out, its original rows under its trees."""

    conditional: BoostedConditional
    by_fold: Sequence[Any]


@dataclass(frozen=True, eq=False)
class _ConditionalFitter:
    """`widths` are those of the `inputs`, and then of their encoding.

    `surplus` has further rows of large groups, and the groups of those rows.
    """

    rows: _Rows
    column: int
    inputs: Ints
    widths: Ints
    recipe: ConditionalRecipe
    seed: int
    n_threads: int | None
    surplus: tuple[_Rows, Ints] | None = None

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
    def sampled(self) -> Ints:
        """Which of the rows `seen` the ridge has."""
        return jittered_sample(len(self.seen.values), self.recipe.ridge_rows)

    @cached_property
    def few(self) -> _Rows:
        whole = len(self.sampled) == len(self.seen.values)
        return self.seen if whole else self.seen.part(self.sampled)

    @cached_property
    def ridge(self) -> Ridge | None:
        few, d = self.few, len(self.inputs)
        if few.original.sum() < _LEAST_ROWS or not d:
            return None
        rest = few.weights, few.folds, few.values, self.signs
        return Ridge(few.features[:, :d], self.widths[:d], *rest)

    def boost(
        self, objective: str, settings: TreeSettings, features: Floats, *rest: Any
    ) -> Boosted:
        nominal = np.append(self.widths > 0, np.zeros(features.shape[1] - len(self.widths), bool))
        # Fine thresholds would tell a level's folds apart, whose encodings mirror their outcomes.
        examples = Examples(features, nominal, *rest)
        examples = examples._replace(coarse=range(len(self.inputs), len(self.widths)))
        if self.recipe.linear:
            settings = dataclasses.replace(settings, cautious=True)
        return boost(examples, objective, settings, self.seed, self.n_threads)

    def bins(self, width: int) -> OrderedBins:
        values, weights = (
            array[self.seen.original] for array in (self.seen.values, self.seen.weights)
        )
        if width > 2 and self.ridge is not None:
            profiled = self.sampled[self.few.original]
            return level_bins(values, weights, width, self.ridge.profile(len(profiled)), profiled)
        if width:
            return level_bins(values, weights, width, np.empty((len(values), 0)))
        # A column with no value is always empty, so any one value can stand for its others.
        if not len(values):
            values, weights = np.zeros(1), np.ones(1)
        return number_bins(values, weights, self.recipe.bins)

    def linear(self, bins: OrderedBins) -> list[_Linear]:
        """A ridge regression on each of the axes; none if there is to be no smooth start."""
        if not (self.recipe.linear and len(bins.cuts)) or self.ridge is None:
            return []
        found = axes(bins, self.seen.values, self.seen.weights)
        pairs = ((axis, axis.scores[self.sampled]) for axis in found)
        return [_Linear(axis, scores, self.ridge.fit(scores)) for axis, scores in pairs]

    def losses(self, bins: OrderedBins, tried: list[_Linear]) -> Floats:
        """The mean log loss of the rows' bins under each regression, out of fold."""
        some = jittered_sample(len(self.few.values), _ROWS_FOR_AXES)
        rows, losses, search = self.few.part(some), [], None
        if self.recipe.spread is not None:
            # A few noisy rows would otherwise pass for long tails, and bend the axis for all.
            search = SpreadSearch(rows.features[:, :-1], self.widths, rows.evidence)
        for axis, scores, fit in tried:
            centre = fit.held_out[some]
            misses = abs(scores[some] - centre)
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

    def with_surplus(
        self, axis: Axis, linear: RidgeFit, start: Floats
    ) -> tuple[Floats, Floats, Floats, Ints, Floats]:
        """The examples of the mean's trees, of which the surplus rows are never held out.

        Each large group has an intercept in its start, so it teaches the shape and not the level.
        """
        assert self.surplus is not None
        (rows, groups), seen = self.surplus, self.seen
        values, first = np.unique(seen.values, return_index=True)
        scores = np.interp(rows.values, values, axis.scores[first])
        members = np.unique(groups, return_inverse=True)[1]
        starts = np.array([additive(rows.features) for additive in linear.by_fold])
        for line in starts:
            misses = np.bincount(members, rows.weights * (scores - line))
            line += (misses / np.bincount(members, rows.weights))[members]
        return (
            np.vstack([seen.features, rows.features]),
            np.append(axis.scores, scores),
            np.append(seen.weights, rows.weights),
            np.append(seen.folds, np.full(len(scores), -1)),
            np.hstack([np.broadcast_to(start, (FOLDS, len(seen.values))), starts]),
        )

    def centred(self, bins: OrderedBins, axis: Axis, linear: RidgeFit) -> _Centred:
        """A row of a fold that the mean's trees never held out has a centre of NaN."""
        rows, seen, settings = self.rows, self.seen, self.recipe.mean
        # Were the centres of missing cells not made alike to the last digit, trees would see which.
        if self.few is seen and self.filled.all():
            straight = linear.held_out
        else:
            straight = _by_fold(linear.by_fold, rows.features, rows.folds)
        if settings is None:
            return _Centred(axis, linear.mean, None, straight, straight)
        # A level's effect has taken in its rows' noise, which an encoding would seem to reverse.
        assert self.ridge is not None
        in_sample = self.few is seen and (
            len(self.widths) == len(self.inputs) or not self.ridge.wide
        )
        start = linear.values.T if in_sample else straight[self.filled]
        # No smooth density suits a few common values, so their corrections need every row.
        folds = FOLDS if bins.shares[bins.points].sum() > _DISCRETE else settings.folds
        settings = dataclasses.replace(settings, monotone=self.recipe.monotone, folds=folds)
        examples = seen.features, axis.scores, seen.weights, seen.folds, start
        if self.surplus is not None:
            examples = self.with_surplus(axis, linear, start)
        forest, forests = self.boost("regression", settings, *examples)
        centre = np.where(rows.folds < len(forests), straight, np.nan)
        for fold, fold_forest in enumerate(forests):
            if fold_forest is not None and (held := rows.folds == fold).any():
                features = rows.features[held]
                blocks = np.array_split(features, len(features) // _SCORED_ROWS + 1)
                centre[held] += np.concatenate(
                    list(ordered_map(fold_forest, blocks, self.n_threads))
                )
        return _Centred(axis, linear.mean, forest, straight, centre)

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

    def begin(self, bins: OrderedBins, centred: _Centred | None) -> _Begun:
        seen, filled, n = self.seen, self.filled, int(self.seen.original.sum())
        # The rows also chose the cuts, the axis and the penalty, so a few rows' misses run small.
        wider = 1.0 if bins.points.all() else 1 + _CHOICES / n
        if centred is None:
            centre, spread = np.zeros(len(filled)), np.ones(len(filled))
            bins = with_tails(bins, seen.values, seen.weights, centre[filled], spread[filled], 0.0)
            width = 1.0 if self.recipe.spread is None else wider
            return _Begun(bins, dataclasses.replace(_FLAT, width=width), centre, spread * width)
        axis, additive, mean, straight, centre = centred
        misses = abs(axis.scores - centre[filled])
        typical = max(float(np.average(misses, weights=seen.weights)), 1e-6)
        start = SmoothStart(additive, mean, None, 1.0, typical / DEVIATION)
        spread = np.full(len(filled), start.width)
        if self.recipe.spread is not None:
            steps, forest, logs = self.spreads(centre, misses / typical)
            spread *= np.exp(logs)
            # As for a category, nothing is extrapolated for a constrained number.
            widths = (self.widths + abs(self.signs))[: len(self.inputs)]
            rest = seen.features, widths, axis.scores - straight[filled], seen.weights
            additive, doubt = extrapolated(additive, *rest)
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

    def corrections(self, conditioned: ConditionedRows) -> Boosted:
        """The trees that correct the start at each node, and those of each fold held out."""
        if self.recipe.trees is None or not len(self.widths):
            return Boosted(None, [None])
        rows, nodes, right = paths(conditioned.bins, self.rows.values, conditioned.empty > 0)
        # A row's examples mostly take the same branches, which is quicker if they are neighbours.
        used = np.argsort(rows, kind="stable")
        if (most := max(self.recipe.examples, len(self.rows.values))) < len(rows):
            used = used[np.random.default_rng(self.seed).random(len(rows)) < most / len(rows)]
        rows, nodes, right = rows[used], nodes[used], right[used]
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
        return self.boost("binary", settings, features, right.astype(np.float64), *rest)

    def fit(self, bins: OrderedBins, tried: list[_Linear]) -> _Fitted:
        if not tried:
            return self.around(bins, None)
        axis, _, linear = self.best(bins, tried)
        centred = self.centred(bins, axis, linear)
        if (known := ~np.isnan(centred.centre)).all():
            return self.around(bins, centred)
        axis = axis._replace(scores=axis.scores[known[self.filled]])
        straight, centre = centred.straight[known], centred.centre[known]
        fitter = dataclasses.replace(self, rows=self.rows.part(known))
        return fitter.around(bins, centred._replace(axis=axis, straight=straight, centre=centre))

    def around(self, bins: OrderedBins, centred: _Centred | None) -> _Fitted:
        rows, missing = self.rows, 0.0
        if self.recipe.empty and len(rows.values):
            missing = min(float(np.average(~self.filled, weights=rows.weights)), 1 - 1e-12)
        bins, start, centre, spread = self.begin(bins, centred)
        conditioned = ConditionedRows(bins, missing, centre, spread, None, rows.features)
        forest, by_fold = self.corrections(conditioned)
        held = [
            dataclasses.replace(conditioned.part(rows.held_by(fold)), forest=fold_forest)
            for fold, fold_forest in enumerate(by_fold)
        ]
        conditional = BoostedConditional(self.column, self.inputs, bins, missing, start, forest)
        return _Fitted(conditional, held)

    def with_hurdle(self, bins: NumberBins, place: int) -> _Fitted:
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
        if self.surplus is not None:
            surplus, groups = self.surplus
            beyond = at_hurdle(bins, place, surplus.values) == 0
            rest_fitter = dataclasses.replace(
                rest_fitter, surplus=(surplus.part(beyond), groups[beyond])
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
        return _Fitted(conditional, [HurdleRows.of(bins, place, *pair) for pair in folds])


def _statistics(values: Floats, width: int) -> Floats:
    """What a target encoding averages: a number's normal scores, or which level a row has."""
    from scipy.special import ndtri

    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if not width:
        return np.asarray(ndtri((np.cumsum(counts) - counts / 2) / len(values))[None, codes])
    common = np.argsort(-counts, kind="stable")[: min(len(counts) - 1, _ENCODED_LEVELS)]
    shares = counts[common, None] / len(values)
    return np.asarray((codes == common[:, None]) / np.sqrt(shares * (1 - shares)))


def _encodings(
    rows: _Rows, widths: Ints, width: int, recipe: ConditionalRecipe, groups: Ints | None
) -> list[TargetEncoding]:
    """As `fit_encodings` gives them, for `rows` whose features are their inputs."""
    if not (recipe.trees and recipe.encoded and is_worthwhile(widths, len(rows.values))):
        return []
    rows = rows.part(~np.isnan(rows.values))
    if len(rows.values) < _FEW_ROWS or np.ptp(rows.values) == 0:
        return []
    free = np.pad(recipe.monotone, (0, len(widths) - len(recipe.monotone))) == 0
    people = None if groups is None else np.unique(groups[rows.places], return_inverse=True)[1]
    rest = rows.weights, rows.encoding_folds, people, recipe.min_count
    return fit_encodings(rows.features, widths, free, _statistics(rows.values, width), *rest)


def _with_copies(rows: _Rows, recipe: ConditionalRecipe, rng: np.random.Generator) -> _Rows:
    if recipe.whole and not recipe.copies:
        return rows
    n, (whole, share) = len(rows.values), divmod(recipe.copies, 1)
    some = np.flatnonzero(rng.random(n) < share)
    copied = rows.part(np.append(np.tile(np.arange(n), int(whole) + 1), some))
    first = n * recipe.whole
    copied.features[first:], copied.original[n:] = hidden(copied.features[first:], rng), False
    return copied


def _are_few(groups: Ints) -> bool:
    """Whether so few groups hold most rows that some folds can't stand for the others."""
    return effective_groups(np.unique(groups, return_counts=True)[1]) < _MANY_GROUPS


def fit_conditional(
    cells: Floats,
    widths: Ints,
    column: int,
    inputs: Ints | None = None,
    weights: Floats | None = None,
    recipe: ConditionalRecipe = _USUAL,
    seed: int = 0,
    n_threads: int | None = 1,
    groups: Ints | None = None,
    folds: Ints | None = None,
) -> BoostedFit:
    """Fit p(`column` | `inputs`), by default given all other cells.

    Only the ratios of `weights` count, and rows of weight 0 are left out. Rows with one code in
    `groups` are held out together, unless the caller has `folds` of its own.
    """
    inputs = np.delete(np.arange(len(widths)), column) if inputs is None else inputs
    inputs, rng = np.asarray(inputs, dtype=np.int64), np.random.default_rng(seed)
    weights = np.ones(len(cells)) if weights is None else weights
    used = np.flatnonzero((weights > 0) & (recipe.empty | ~np.isnan(cells[:, column])))
    weights = weights / weights[used].mean() if len(used) else weights
    left_out = used[:0]
    if recipe.new_groups and groups is not None:
        is_surplus = surplus_rows(groups[used], rng)
        left_out, used = used[is_surplus & ~np.isnan(cells[used, column])], used[~is_surplus]
    values = cells[used, column]
    members = None if groups is None else groups[used]
    if recipe.mean and members is not None and (len(left_out) or _are_few(members)):
        recipe = dataclasses.replace(recipe, mean=dataclasses.replace(recipe.mean, folds=FOLDS))
    if folds is None:
        folds = folds_by_value(values, FOLDS, rng, members)
        if recipe.mean is None and recipe.trees and recipe.trees.folds == 1:
            folds = thinned(folds, FOLDS, rng, members)
    else:
        folds = folds[used]

    def rows_at(places: Ints, folds: Ints) -> _Rows:
        rest = cells[places, column], weights[places], folds, np.ones(len(places), bool), places
        return _Rows(cells[np.ix_(places, inputs)], *rest)

    def prepared(rows: _Rows) -> _Rows:
        rows = _with_copies(rows, recipe, rng)
        encoded = _by_fold(encodings, rows.features, rows.encoding_folds) if encodings else None
        return rows._replace(features=features_of(rows.features, encoded))

    rows = rows_at(used, folds)
    with serial_blas():
        encodings = _encodings(rows, widths[inputs], int(widths[column]), recipe, groups)
        rows = prepared(rows)
        of_inputs = np.pad(widths[inputs], (0, encodings[-1].width if encodings else 0))
        fitter = _ConditionalFitter(rows, int(column), inputs, of_inputs, recipe, seed, n_threads)
        if groups is not None and len(left_out):
            surplus = prepared(rows_at(left_out, np.full(len(left_out), -1)))
            fitter = dataclasses.replace(fitter, surplus=(surplus, groups[surplus.places]))
        bins = fitter.bins(int(widths[column]))
        # A hurdle's gate could move against the other bins.
        may_part = not recipe.monotone
        if may_part and isinstance(bins, NumberBins) and (place := bins.dominant()) is not None:
            conditional, held_rows = fitter.with_hurdle(bins, place)
        else:
            conditional, held_rows = fitter.fit(bins, fitter.linear(bins))
    held = [rows.held_by(fold) for fold in range(len(held_rows))]
    return BoostedFit(
        dataclasses.replace(conditional, encoding=encodings[-1] if encodings else None),
        rows.places[np.concatenate(held)],
        list(held_rows),
        [rows.values[some] for some in held],
    )
