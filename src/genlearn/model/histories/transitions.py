"""Autoregression of one column: its next value as a repeat, a change, a formula or a fresh draw."""

import dataclasses
import functools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.conditional.base import Conditional, ConditionalLearner
from genlearn.conditional.bins import NumberBins, number_bins
from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample, require_indices
from genlearn.core.records import record
from genlearn.io.sources.base import Block
from genlearn.model.automatic.neighbours import Neighbours
from genlearn.model.histories.bridges import (
    GUIDED_CANDIDATES,
    GUIDED_STEPS,
    Persistence,
    chosen_moves,
)
from genlearn.model.histories.constraints import States, Trend, states_of
from genlearn.model.histories.context import FEW_LEVELS, NEW, RETURNS, STAYS, Context
from genlearn.model.synthesis.chain import Task, recipe_for
from genlearn.model.synthesis.margins import Margin, margin_of

# A value that a history rules out gives way to the first possible one of so many more draws.
_CANDIDATES = 16


@record("matched_conditional")
@dataclass(frozen=True, eq=False)
class Matched:
    """A conditional, and the margin that puts its draws on the values where real rows heap up."""

    conditional: Conditional
    margin: Margin | None = None

    def draw(self, rows: Floats, rng: np.random.Generator, balanced: bool) -> Floats:
        x = self.conditional.draw(rows, rng, balanced=balanced)
        return x if self.margin is None else self.margin.apply(x, rng)


@record("move")
@dataclass(frozen=True, eq=False)
class Move:
    """A number's change, or if `relative` its growth, and a margin for the values that result."""

    step: Matched
    relative: bool = False
    margin: Margin | None = None

    def draw(
        self, rows: Floats, previous: Floats, rng: np.random.Generator, balanced: bool
    ) -> Floats:
        step = self.step.draw(rows, rng, balanced)
        x = previous * np.exp(step) if self.relative else np.round(previous + step, 9)
        x = x if self.margin is None else self.margin.apply(x, rng)
        return np.where(step == 0, previous, x)


@record("recurrence", terms="n", weights="n")
@dataclass(frozen=True, eq=False)
class Recurrence:
    """A counter, running total or carried value: `constant` plus `weights` times the `terms`."""

    terms: Ints
    weights: Floats
    constant: float

    def __call__(self, rows: Floats) -> Floats:
        return np.asarray(rows[:, self.terms] @ self.weights + self.constant)


def _places(rows: Floats, context: Context) -> tuple[Bools, Bools]:
    """Which rows are at the time of the one before; and which are first, last and not last."""
    position, remaining = rows[:, context.progress[:2]].T
    tied = np.zeros(len(rows), bool)
    if context.time is not None:
        tied = rows[:, context.lags(context.time).change] == 0
    return tied, np.array([position == 0, remaining == 0, remaining > 0])


@record("transition")
@dataclass(frozen=True, eq=False)
class Transition:
    """How the wide `column` is drawn, by the first of these that has an answer for a row.

    A `recurrence` works it out. `repeat` draws whether it stays or returns to an earlier value.
    `move` draws it from the previous value. `fresh` draws the value itself in a later
    row, and `first` in any other. Before all those, `opening` and `ending` work out a group's
    first and last values. With `persistence`, `repeat` heads for the next row already drawn.
    """

    column: int
    first: Matched
    recurrence: Recurrence | None = None
    repeat: Matched | None = None
    move: Move | None = None
    fresh: Matched | None = None
    trend: Trend | None = None
    states: States | None = None
    opening: Recurrence | None = None
    ending: Recurrence | None = None
    persistence: Persistence | None = None

    def check(self, context: Context) -> None:
        require_indices("a history's columns", np.array([self.column]), len(context.widths))
        lags, widths = context.lags(self.column), context.all_widths
        relative, step = (self.move.relative, self.move.step) if self.move else (False, None)
        for matched, places in (
            (self.first, [self.column]),
            (self.fresh, [self.column]),
            (self.repeat, [lags.stays, lags.repeat]),
            (step, [lags.growth if relative else lags.change]),
        ):
            if matched is not None:
                matched.conditional.check(widths)
                if matched.conditional.column not in places:
                    raise ValueError("A step of a history draws another column.")
        for formula in filter(None, (self.recurrence, self.opening, self.ending)):
            require_indices("a recurrence's terms", formula.terms, len(widths))
        if self.states is not None:
            self.states.check()

    def _repeated(
        self, rows: Floats, context: Context, stride: int, rng: np.random.Generator, balanced: bool
    ) -> Floats:
        """The values that come from other rows, and NaN where a new one is to be drawn."""
        assert self.repeat is not None
        lags = context.lags(self.column)
        previous, recalled, anchor = rows.T[[lags.previous, lags.recalled, lags.anchor]]
        kind = self.repeat.draw(rows, rng, balanced)
        x: Floats = np.select([kind == STAYS, kind == RETURNS], [previous, recalled], np.nan)
        if self.persistence is None or not (at := ~np.isnan(anchor)).any():
            return x
        rows, previous, anchor = rows[at], previous[at], anchor[at]
        change = 1 - self.repeat.conditional.forecast(rows).by_level()[:, STAYS]
        arrived, direct = previous == anchor, self._allowed(anchor, rows, context, stride)
        # Where another state must come between, the first change has half the rows.
        ahead = rows[:, context.progress.ahead] / stride // np.where(arrived | direct, 1, 2)
        stays, lands = self.persistence.toward(change, arrived, ahead, rng)
        x[at] = np.select(
            [stays, lands & direct, kind[at] == RETURNS], [previous, anchor, x[at]], np.nan
        )
        return x

    def _guided(
        self, x: Floats, rows: Floats, context: Context, stride: int, rng: np.random.Generator
    ) -> None:
        """Draw the last moves of a piece again, so that its last step is like any other."""
        lags, ahead = context.lags(self.column), rows[:, context.progress.ahead] / stride
        previous, anchor = rows[:, lags.previous], rows[:, lags.anchor]
        if len(at := np.flatnonzero((ahead <= GUIDED_STEPS) & ~np.isnan(previous + anchor))):
            repeated = rows[at.repeat(GUIDED_CANDIDATES)]
            tried = self._proposed(repeated, context, stride, rng, False)[0].reshape(len(at), -1)
            chosen = chosen_moves(tried, previous[at], anchor[at], ahead[at], rng)
            x[at] = tried[np.arange(len(at)), chosen]

    def _proposed(
        self, rows: Floats, context: Context, stride: int, rng: np.random.Generator, balanced: bool
    ) -> tuple[Floats, Bools]:
        """Values, and which of them are repeats although they were drawn to be new."""
        previous = rows[:, context.lags(self.column).previous]
        x = np.full(len(rows), np.nan) if self.recurrence is None else self.recurrence(rows)
        for formula, at in zip(
            (self.opening, self.ending), _places(rows, context)[1], strict=False
        ):
            if formula is not None:
                x = np.where(at, formula(rows), x)
        later = np.isnan(x) & ~np.isnan(previous)
        if self.repeat is not None and later.any():
            x[later] = self._repeated(rows[later], context, stride, rng, balanced)
        if self.move is not None and (at := later & np.isnan(x)).any():
            x[at] = self.move.draw(rows[at], previous[at], rng, balanced)
        fresh = np.isnan(x)
        if self.fresh is not None and (at := fresh & later).any():
            x[at] = self.fresh.draw(rows[at], rng, balanced)
        if (at := np.isnan(x)).any():
            x[at] = self.first.draw(rows[at], rng, balanced)
        x = x if self.trend is None else self.trend.snapped(x)
        return x, fresh & (x == previous) & (self.repeat is not None)

    def window(
        self, rows: Floats, ends: tuple[Floats, Floats], context: Context, stride: int
    ) -> tuple[Floats, Floats]:
        """The part of each row's `ends` that a trend leaves."""
        if self.trend is None:
            return ends
        lags = context.lags(self.column)
        previous, anchor, ahead = rows.T[[lags.previous, lags.anchor, context.progress.ahead]]
        return self.trend.window(*ends, previous, anchor, ahead, stride)

    @property
    def is_exact(self) -> bool:
        """Whether a formula or a calendar would be broken by moving its values."""
        return bool(self.recurrence or self.ending or (self.trend and len(self.trend.grid)))

    def _allowed(self, x: Floats, rows: Floats, context: Context, stride: int) -> Bools:
        if self.states is None:
            return np.ones(len(x), bool)
        lags, is_next = context.lags(self.column), rows[:, context.progress.ahead] == stride
        allowed = self.states.allow(x, rows[:, lags.previous], *_places(rows, context))
        return allowed & self.states.lead_to(x, rows[:, lags.anchor], is_next)

    def draw(
        self,
        rows: Floats,
        ends: tuple[Floats, Floats],
        context: Context,
        stride: int,
        rng: np.random.Generator,
    ) -> Floats:
        """A value for each row, within its `ends`, that its history allows."""
        (low, high), lags = self.window(rows, ends, context, stride), context.lags(self.column)
        x, stale = self._proposed(rows, context, stride, rng, True)
        if self.move is not None:
            self._guided(x, rows, context, stride, rng)
        if self.states is not None and len(self.states.closing):
            final = self.states.drawn_finals(rows[:, lags.previous], rng)
            last = rows[:, context.progress.remaining] == 0
            closes = last & ~np.isnan(final) & ~np.isin(x, self.states.finals)
            closes &= self._allowed(final, rows, context, stride)
            x, stale = np.where(closes, final, x), stale & ~closes
        wrong = stale | (x < low) | (x > high) | ~self._allowed(x, rows, context, stride)
        if not len(at := np.flatnonzero(wrong)):
            return x
        each = at.repeat(_CANDIDATES)
        tried, stale = self._proposed(rows[each], context, stride, rng, False)
        if self.states is not None:
            # As a last resort, every state is a candidate.
            values = rng.permuted(np.tile(self.states.values, (len(at), 1)), axis=1)
            tried = np.hstack([tried.reshape(len(at), -1), values]).ravel()
            last = (values == rows[at, lags.previous][:, None]) & (self.repeat is not None)
            stale = np.hstack([stale.reshape(len(at), -1), last]).ravel()
            each = at.repeat(len(tried) // len(at))
        inside = (tried >= low[each]) & (tried <= high[each])
        merit = 4 * inside + 2 * self._allowed(tried, rows[each], context, stride) + ~stale
        best = merit.reshape(len(at), -1).argmax(axis=1)
        x[at] = tried.reshape(len(at), -1)[np.arange(len(at)), best]
        return np.clip(x, low, high)


_LEAST_STEPS, _SCREENED_ROWS = 20, 2000
# A change would hardly ever land on a value with this share of the rows.
_HEAP = 0.05
# One less the autocorrelation from which first rows are learnt apart.
_PERSISTENT = 0.4
_MATCHED_ROWS = 8000
# A conditional sees so many features of the other columns' earlier values.
_MOST_LAGGED = 8
_TREE_BINS = 127


def _recurrence(x: Floats, rows: Floats, terms: list[int], nominal: bool) -> Recurrence | None:
    """The previous value, which is the first term, plus whole multiples of the others."""
    stays = Recurrence(np.array(terms[:1]), np.ones(1), 0.0)
    change = x - stays(rows)
    if (told := ~np.isnan(change)).any() and not change[told].any():
        return stays
    if nominal:
        return None
    # A term that is mostly missing would leave too few rows to judge by.
    others = [j for j in terms[1:] if np.isnan(rows[told, j]).sum() < told.sum() / 2]
    whole = np.flatnonzero(told & ~np.isnan(rows[:, others]).any(axis=1))
    if len(whole) < _LEAST_STEPS + len(others):
        return None
    some = whole[jittered_sample(len(whole), _SCREENED_ROWS)]
    design = rows[some][:, others]
    fitted = np.linalg.lstsq(design - design.mean(axis=0), change[some] - change[some].mean())[0]
    # One term alone comes first, since least squares splits a weight among equal terms.
    single = np.eye(len(others))
    for weights in (np.zeros(len(others)), *single, *-single, np.rint(fitted)):
        rest, dust = change[some] - design @ weights, 1e-9 * abs(x[some]).max()
        if np.ptp(rest) <= dust:
            used = np.array([terms[0], *np.compress(weights != 0, others)], dtype=np.int64)
            constant = float(np.round(np.median(rest), 6))
            found = Recurrence(used, np.append(1.0, weights[weights != 0]), constant)
            if not (abs(found(rows) - x) > 1e-6 + dust).any():
                return found
    return None


def _equal_to(x: Floats, rows: Floats, terms: list[int]) -> Recurrence | None:
    """The term at a fixed distance from `x`, as a date of joining is from the first visit."""
    if len(x) >= _LEAST_STEPS and np.ptp(x):
        for j in terms:
            if np.ptp(apart := np.round(x - rows[:, j], 9)) == 0:
                return Recurrence(np.array([j]), np.ones(1), float(apart[0]))
    return None


def _smooth(x: Floats) -> bool:
    """Whether no value is common."""
    return len(x) >= _LEAST_STEPS and np.unique(x, return_counts=True)[1].max() < _HEAP * len(x)


def _persistent(x: Floats, previous: Floats, width: int) -> bool:
    """Whether a value is far more like the previous one than like that of any other row."""
    if not width:
        ordered = np.sort(x)
        x, previous = np.searchsorted(ordered, [x, previous]).astype(np.float64)
    other = np.random.default_rng(0).permutation(previous)
    near, far = (np.mean(x != y if width else (x - y) ** 2) for y in (previous, other))
    return bool(near < _PERSISTENT * far)


def _repeats(x: Floats, change: Floats, repeat: Floats, width: int) -> bool:
    """Whether values recur more than a conditional of the value itself could make them."""
    codes, counts = np.unique(x, return_inverse=True, return_counts=True)[1:]
    shares = counts / len(x)
    stays, by_chance = np.mean(repeat == STAYS), shares @ shares
    if stays - by_chance > (1 - by_chance) / 2:
        return True
    if width:
        return bool(width > FEW_LEVELS and stays > 1.5 * by_chance)
    # A smooth density gives the previous value no more often than those beside it.
    rare = abs(change[shares[codes] < 0.05])
    beside = rare == rare[rare > 0].min(initial=np.inf)
    return bool((rare == 0).sum() > max(2 * beside.sum(), 0.01 * len(x), _LEAST_STEPS))


def _returns(x: Floats, repeat: Floats, width: int) -> bool:
    """Whether a column goes back to its group's own earlier values, and not just to a spike.

    A return is drawn as any earlier value, which would take rows away from a spike such as 0.
    """
    returned = x[repeat == RETURNS]
    if width or not len(returned):
        return bool(len(returned))
    return bool(np.unique(returned, return_counts=True)[1].max() < len(returned) / 2)


def _resampled(used: Bools, rng: np.random.Generator) -> Ints:
    """The rows on which a margin is matched."""
    size = np.clip(used.sum(), _MATCHED_ROWS, 3 * _MATCHED_ROWS)
    return np.resize(rng.permutation(np.flatnonzero(used)), size)


class Effort(NamedTuple):
    learner: ConditionalLearner
    trees: bool
    seed: int
    n_threads: int


@dataclass(frozen=True, eq=False)
class TransitionFitter:
    """`rows` have the features of `context`. `varying` are the columns that are not constants.

    The rows' own cells show which kind of transition suits. All that is kept comes from `masked`.
    """

    context: Context
    rows: Block
    groups: Ints
    varying: list[int]
    effort: Effort
    masked: Floats
    min_count: int

    @cached_property
    def _nearest(self) -> Neighbours:
        return Neighbours(self.rows, self.context.all_widths)

    @cached_property
    def _weights(self) -> Floats:
        return self.rows.row_weights

    def _inputs(self, task: Task) -> list[int]:
        context, widths = self.context, self.context.widths
        lags, settled = context.lags(task.column), [j for j in task.inputs if j in self.varying]
        kept = [lags.previous, lags.before, lags.variety, lags.anchor, *context.progress]
        kept += (
            [lags.closing, lags.nearing, *context.shares(task.column)]
            if widths[task.column]
            else [lags.mean, lags.momentum, lags.deviation, lags.volatility, lags.slope]
        )
        others = [*task.inputs, *(context.lags(j).change for j in settled if not widths[j])]
        others += [context.lags(j).repeat for j in settled if widths[j]]
        if context.leading in settled:
            kept.append(lags.alike)
            others += [context.lags(j).alike for j in settled[-2:] if not widths[j]]
        if context.leading is not None and task.column in (context.time, context.leading):
            kept += [lags.sequel, context.lags(context.leading).previous]
        rest = [j for j in self.varying if j != task.column]
        lagged = [context.lags(j).previous for j in rest]
        lagged += [context.lags(j).mean for j in rest if not widths[j]]
        strength = self._nearest.association[[task.column, lags.change]][:, lagged].max(axis=0)
        strongest = [lagged[at] for at in np.argsort(-strength, kind="stable")[:_MOST_LAGGED]]
        return list(dict.fromkeys([*kept, *self._nearest.among(task.column, others), *strongest]))

    def _fit(self, column: int, used: Bools, inputs: list[int]) -> Matched:
        cells, widths = self.masked, self.context.all_widths
        learner, trees, seed, n_threads = self.effort
        at = np.flatnonzero(used)
        some = cells[at[jittered_sample(len(at), _SCREENED_ROWS)]][:, inputs]
        varied = np.fmax.reduce(some) > np.fmin.reduce(some)
        chosen = np.array(inputs)[
            varied | (np.isnan(some).any(axis=0) != np.isnan(some).all(axis=0))
        ]
        values = cells[at, column]
        recipe = recipe_for(values, int(widths[column]), False, int(widths[chosen].max(initial=0)))
        coarse = recipe.trees and dataclasses.replace(recipe.trees, max_bin=_TREE_BINS)
        recipe = dataclasses.replace(recipe, trees=coarse if trees else None)
        weights = np.where(used, self._weights, 0.0)
        with progress.shown_by(None):
            options = recipe, seed + column, n_threads
            learnt = learner(cells, widths, column, chosen, weights, *options, groups=self.groups)
        conditional, rng = learnt.conditional, np.random.default_rng([seed, column])
        if not isinstance(conditional.bins, NumberBins) or conditional.bins.points.all():
            return Matched(conditional)
        drawn = conditional.draw(cells[_resampled(used, rng)], rng, balanced=True)
        return Matched(conditional, margin_of(conditional.bins, values, weights[at], drawn, rng))

    def _move(self, j: int, used: Bools, inputs: list[int]) -> Move:
        """By growth, if that is more alike in size among small and large values than change is."""
        cells, lags = self.rows.cells, self.context.lags(j)
        previous, change, growth = cells[used][:, [lags.previous, lags.change, lags.growth]].T
        # The likelihoods of two Laplace distributions, of which the second needs its Jacobian.
        spreads = [np.log(abs(x - np.median(x)).mean() + 1e-300) for x in (change, growth)]
        relative = not np.isnan(growth).any() and spreads[1] + np.log(previous).mean() < spreads[0]
        move = Move(
            self._fit(lags.growth if relative else lags.change, used, inputs), bool(relative)
        )
        rng = np.random.default_rng([self.effort.seed, j])
        moved = used & (cells[:, lags.change] != 0)
        again = self.masked[_resampled(used, rng)]
        drawn = move.draw(again, again[:, lags.previous], rng, True)
        real, weights = self.masked[moved, j], self._weights[moved]
        bins, drawn = number_bins(real, weights, 2), drawn[drawn != again[:, lags.previous]]
        return dataclasses.replace(move, margin=margin_of(bins, real, weights, drawn, rng))

    def _terms(self, task: Task) -> list[int]:
        """What a recurrence may add up: the column's last value, and the row's earlier numbers."""
        context, widths = self.context, self.context.widths
        numbers = [j for j in task.inputs if not widths[j] and not widths[task.column]]
        changes = [context.lags(j).change for j in numbers if j in self.varying]
        return [context.lags(task.column).previous, *changes, *numbers]

    def _carried(self, task: Task, later: Bools) -> Recurrence | None:
        """Another number's previous value, as a start is the last stop, or else its change."""
        context, cells = self.context, self.rows.cells
        if context.widths[task.column]:
            return None
        numbers = [j for j in self.varying if not context.widths[j] and j != task.column]
        terms = [context.lags(j).previous for j in numbers]
        terms += [context.lags(j).change for j in numbers if j in task.inputs]
        x = task.of(cells)
        for term in terms:
            told = later & ~np.isnan(cells[:, term])
            if found := _equal_to(x[told], cells[told, term, None], [0]):
                return dataclasses.replace(found, terms=np.array([term]))
        return None

    def __call__(self, task: Task, trend: Trend | None) -> Transition:
        cells, widths = self.rows.cells, self.context.widths
        x, numbers = task.of(cells), [j for j in task.inputs if not widths[j] + widths[task.column]]
        ends = (at & ~np.isnan(x) for at in _places(cells, self.context)[1][:2])
        opening, ending = (_equal_to(x[at], cells[at], numbers) for at in ends)
        return dataclasses.replace(self._drawn(task, trend), opening=opening, ending=ending)

    def _drawn(self, task: Task, trend: Trend | None) -> Transition:
        context, cells, j = self.context, self.rows.cells, task.column
        lags, width, inputs = context.lags(j), int(context.widths[j]), self._inputs(task)
        x, change, repeat = task.of(cells), cells[:, lags.change], cells[:, lags.repeat]
        known = ~np.isnan(x)
        previous, fit = cells[:, lags.previous], functools.partial(self._fit, inputs=inputs)
        later = known & ~np.isnan(change)
        first = known & ~later if (known & ~later).any() else known
        recurrence = _recurrence(x, cells, self._terms(task), width > 0)
        if recurrence := recurrence or self._carried(task, later):
            unsettled = known & np.isnan(recurrence(cells))
            return Transition(j, fit(j, first | unsettled), recurrence, trend=trend)
        if not later.any():
            return Transition(j, fit(j, known), trend=trend)
        moved = later & (change != 0)
        if trend:
            return Transition(j, fit(j, first), move=Move(fit(lags.change, later)), trend=trend)
        if not width and _smooth(x[moved]) and _persistent(x[moved], previous[moved], 0):
            return Transition(j, fit(j, first), move=self._move(j, later, inputs))
        states = None
        if context.time is not None:
            states = states_of(
                x, previous, *_places(cells, context), self.groups, width, self.min_count
            )
        persistent = _persistent(x[later], previous[later], width)

        def fitted(gated: int | None) -> Transition:
            new = later if gated is None else later & (cells[:, gated] == NEW)
            gate = None if gated is None else fit(gated, later)
            if persistent and new.sum() >= _LEAST_STEPS:
                return Transition(j, fit(j, first), None, gate, None, fit(j, new), None, states)
            # Where a value says little of the next, first rows and later ones learn together.
            return Transition(j, fit(j, first | new), None, gate, states=states)

        if _repeats(x[later], change[later], repeat[later], width):
            returns = _returns(x[later], repeat[later], width)
            found = fitted(lags.repeat if returns else lags.stays)
        elif self._stays_too_seldom(found := fitted(None), later):
            found = fitted(lags.stays)
        if found.repeat is None or np.isnan(cells[:, lags.anchor]).all():
            return found
        shares = np.unique(x[known], return_counts=True)[1] / known.sum()
        persistence = Persistence(float(moved.sum() / later.sum()), float(shares @ shares))
        return dataclasses.replace(found, persistence=persistence)

    def _stays_too_seldom(self, transition: Transition, later: Bools) -> bool:
        """A predictive check, on the real rows' own features."""
        lags, rng = self.context.lags(transition.column), np.random.default_rng(self.effort.seed)
        rows = self.rows.cells[_resampled(later, rng)]
        drawn = (transition.fresh or transition.first).draw(rows, rng, True)
        usual, real = np.mean(drawn == rows[:, lags.previous]), np.mean(rows[:, lags.change] == 0)
        return bool(real - usual > max(3 * np.sqrt(real * (1 - real) / later.sum()), 0.02))
