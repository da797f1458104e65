"""Autoregressive synthesis of each group's rows, given its constant cells and its length.

A row goes through the chain of an ordinary table, with its links and missing cells, and each
conditional also sees the group's earlier rows. All groups advance together. Very long histories
are drawn from coarse to fine: every 64th row first, and then the pieces between those, at once.
"""

import dataclasses
import functools
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from genlearn.conditional.base import Conditional
from genlearn.conditional.fitting import fit_conditional
from genlearn.conditional.recipe import Advised
from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_indices
from genlearn.core.limits import tree_rows
from genlearn.core.records import record
from genlearn.core.threads import map_fits, serial_blas, threads_each
from genlearn.io.sources.base import Block
from genlearn.model.histories.constraints import Trend, trend_of
from genlearn.model.histories.context import Context, positions_in
from genlearn.model.histories.transitions import Effort, Transition, TransitionFitter
from genlearn.model.protection.masking import Mask
from genlearn.model.synthesis.chain import ChainStep, Drawing, WideLayout, cell_order, tasks_of
from genlearn.model.synthesis.fitting import with_spikes
from genlearn.rules.base import LABEL, Limits, rounded
from genlearn.rules.completion import Completion
from genlearn.rules.linear import bounds
from genlearn.rules.links import Links, with_labels
from genlearn.rules.order import Order
from genlearn.table.derived import DerivedInputs
from genlearn.table.meanings.codes import is_empty

# Histories of up to so many rows are drawn row by row, and longer ones in pieces of so many.
_MOST_STEPS, _PIECE = 256, 64
_REDRAWS = 5
_TRIAL_GROUPS, _TRIAL_LENGTH = 2000, 24


@record("sequence_step")
@dataclass(frozen=True, eq=False)
class SequenceStep:
    """A `ChainStep` whose conditionals are transitions."""

    cell: int
    empty: Transition | None = None
    value: Transition | None = None
    spike: Transition | None = None
    parts: tuple[Transition, ...] = ()

    @property
    def transitions(self) -> list[Transition]:
        return [found for found in (self.empty, self.value, self.spike, *self.parts) if found]

    @cached_property
    def in_chain(self) -> ChainStep:
        """`_RowDrawing` does the drawing, so the chain reads only each transition's column."""
        drawn: Any = self.empty, self.value, self.spike, None, self.parts
        return ChainStep(self.cell, *drawn)


class _Step(NamedTuple):
    """Some rows with their features, their groups' earlier rows, and how far apart those lie."""

    rows: Floats
    earlier: Floats
    stride: int


class _RowDrawing(Drawing):
    """The next row of some groups."""

    def __init__(
        self, model: "Sequences", limits: Limits, empty: bool, step: _Step, rng: np.random.Generator
    ) -> None:
        layout, constant = model.layout, list(model.constant)
        super().__init__(layout, limits, empty, step.rows[:, LABEL], rng)
        self.context, self.step, self.seen = model.context, step, step.rows.copy(order="F")
        cells = with_labels(step.rows[:, : layout.width], None)
        self.completion = Completion(layout.links.solvable, cells, limits, rng)
        self.completion.given[:] = False
        self.completion.hidden[:, constant] = np.isnan(step.rows[:, constant])

    def drawn(self, conditional: Conditional, at: Ints | Bools | slice = slice(None)) -> Floats:
        transition, ends = cast(Transition, conditional), self._ends(conditional.column, at)
        return transition.draw(self.seen[at], ends, self.context, self.step.stride, self.rng)

    def _ends(self, j: int, at: Ints | Bools | slice) -> tuple[Floats, Floats]:
        unbounded = np.full(len(self.seen), np.inf)
        low, high = bounds(self.completion, j) if j in self.limits else (-unbounded, unbounded)
        return low[at], high[at]

    def proposed(self, step: ChainStep, at: Ints | slice) -> Floats:
        """A time is moved to its weekday and hour only where that changes its gap by under half."""
        j, transition = step.cell, cast(Transition | None, step.value)
        moved = j in self.layout.derived.cells and j in self.limits
        if step.value is None or transition is None or transition.column != j or not moved:
            return super().proposed(step, at)
        x, rows = rounded(self.drawn(step.value, at), self.limits[j]), self.seen[at]
        if transition.is_exact:
            return x
        low, high = transition.window(rows, self._ends(j, at), self.context, self.step.stride)
        room = abs(x - rows[:, self.context.lags(j).previous]) / 2
        return self.layout.placed(j, x, rows, np.fmax(low, x - room), np.fmin(high, x + room))

    def settle(self, step: ChainStep) -> None:
        super().settle(step)
        slacks = [at for order, at in self.layout.slacks.items() if step.cell in order.cells]
        parts = self.layout.parts.get(step.cell, [])
        found = self.layout.derived.among([step.cell]).parts(self.seen[:, [step.cell]], True)
        for place, values in zip(parts, found, strict=True):
            self.seen[:, place] = values
        for j in (step.cell, *slacks, *parts):
            self.context.note(self.seen, j, self.step.earlier)


@record("sequences", widths="d", period="2 inf")
@dataclass(frozen=True, eq=False)
class Sequences:
    """The rows of groups, as cells of these `widths`, of which those `constant` are given.

    Rows are in the order of the cell `time`, which stays within `period`; with no time they are
    exchangeable. `levels[k]` has the steps that draw every 64**k-th row. `leading` is the category
    by which a row finds the last one like it. Trees learnt from `n_rows`, which may be 0.
    """

    layout: WideLayout
    widths: Ints
    constant: tuple[int, ...]
    time: int | None
    period: Floats
    leading: int | None
    levels: tuple[tuple[SequenceStep, ...], ...] = ()
    n_rows: int = 0

    @cached_property
    def context(self) -> Context:
        return Context(self.layout.widths(self.widths), self.time, self.period[1], self.leading)

    def check(self, widths: Ints) -> None:
        if not np.array_equal(widths, self.widths) or not 0 < len(self.levels) < 8:
            raise ValueError("The histories are for other columns.")
        self.layout.check(widths, 1)
        steps = [step for level in self.levels for step in level]
        named = [*self.constant, self.time or 0, self.leading or 0, *(step.cell for step in steps)]
        require_indices("the histories' columns", np.array(named, dtype=np.int64), len(widths))
        for step in steps:
            for transition in step.transitions:
                transition.check(self.context)

    def possible(self, limits: Limits) -> Limits:
        """The limits, which end at floors and caps, and with the period."""
        capped = dict(self.layout.capped(limits))
        if self.time in capped:
            capped[self.time] = capped[self.time].within(*self.period)
        return capped

    @cached_property
    def _clock(self) -> Transition | None:
        return next((step.value for step in self.levels[0] if step.cell == self.time), None)

    def _starts(self, heads: Floats) -> Floats:
        """The first times that are given, unless a constant already says what they are."""
        clock = self._clock
        if clock is None or clock.trend is None or clock.opening:
            return np.full(len(heads), np.nan)
        return clock.trend.snapped(heads[:, clock.column])

    def feasible(self, heads: Floats, lengths: Ints, limits: Limits) -> Ints:
        """The lengths, cut to the unique times for which the period and the links leave room."""
        if (clock := self._clock) is None or clock.trend is None:
            return lengths
        known = np.where(np.isin(np.arange(len(self.widths)), self.constant), heads, np.nan)
        rows, links = with_labels(known, None), self.layout.links.solvable
        low, high = bounds(Completion(links, rows, self.possible(limits), None), clock.column)
        most = clock.trend.most_rows(np.fmax(low, self._starts(heads)), high)
        return np.minimum(lengths, most).astype(np.int64)

    @cached_property
    def _carried(self) -> list[tuple[Transition, int, float]]:
        """Each cell that takes another's previous value: its transition, that cell, and a shift."""
        sources = {self.context.lags(j).previous: j for j in range(self.layout.width)}
        return [
            (value, source, value.recurrence.constant)
            for step in self.levels[0]
            if (value := step.value) and value.column == step.cell and value.recurrence
            if (source := sources.get(value.recurrence.terms[0], step.cell)) != step.cell
        ]

    def _dead_ends(self, cells: Floats, step: _Step, limits: Limits) -> Bools:
        """Which rows hand the next one a value that it cannot take."""
        remaining = step.rows[:, self.context.progress.remaining]
        found = np.zeros(len(cells), bool)
        for transition, source, shift in self._carried if step.stride == 1 else ():
            j, x = transition.column, cells[:, source] + shift
            low, high = (np.full(len(x), end) for end in (limits[j].low, limits[j].high))
            if transition.trend is not None:
                anchor = np.full(len(x), np.nan)
                low, high = transition.trend.window(
                    low, high, cells[:, j], anchor, remaining - 1, 1
                )
            found |= (remaining > 0) & ((x < low) | (x > high))
        return found

    def _join_up(self, wide: Floats, lengths: Ints) -> None:
        """Where a carried value had to move, or two pieces meet, the row before follows it."""
        later = np.flatnonzero(positions_in(lengths)[0])
        for transition, source, shift in self._carried:
            rows = with_labels(wide[later - 1, : self.layout.width], None)
            handed = np.round(wide[later, transition.column] - shift, 9)
            moved = abs(handed - rows[:, source]) > 1e-9
            rows[:, source] = handed
            for rule in self.layout.links.rules:
                moved &= ~rule.broken(rows)
            wide[later[moved] - 1, source] = handed[moved]

    def _next_rows(
        self, level: int, step: _Step, limits: Limits, empty: bool, rng: np.random.Generator
    ) -> Floats:
        """Rows that break a link, or that no row could follow, are drawn again."""
        layout, steps = self.layout, [step.in_chain for step in self.levels[level]]
        rules = [rule for rule in layout.links.rules if empty or rule not in layout.links.blanks]
        found, at = np.empty((len(step.rows), layout.width + 1)), np.arange(len(step.rows))
        for _ in range(_REDRAWS):
            some = step._replace(rows=step.rows[at], earlier=step.earlier[at])
            found[at] = rows = _RowDrawing(self, limits, empty, some, rng).through(steps)
            unfit = self._dead_ends(rows, some, limits), *(rule.broken(rows) for rule in rules)
            if not len(at := at[np.any(unfit, axis=0)]):
                break
        return found[:, :LABEL]

    def draw(
        self,
        heads: Floats,
        lengths: Ints,
        limits: Limits,
        rng: np.random.Generator,
        empty: bool = True,
        known: Floats | None = None,
    ) -> Floats:
        """The cells of each group's rows in turn. A length may be 0.

        `heads` has a row of cells for each group, of which the constant ones are read, and the
        time, which is its first or else NaN. Without `empty`, no drawn cell is left missing.
        If `known` has cells for every row, the constant ones come from there, and may vary.
        """
        layout, constant, limits = self.layout, list(self.constant), self.possible(limits)
        wide = np.full((lengths.sum(), layout.size), np.nan)
        wide[:, constant] = (heads.repeat(lengths, axis=0) if known is None else known)[:, constant]
        if self.time is not None:
            wide[positions_in(lengths)[0] == 0, self.time] = self._starts(heads)[lengths > 0]
        varying = np.setdiff1d(np.arange(layout.size), constant)
        top = len(self.levels) - 1
        for level in range(top, -1, -1):
            stride, span = _spacing(level, top)
            for at, rows, earlier in self.context.walk(wide, lengths, stride, span, rng):
                # A piece begins with a row of the level above.
                if level == top or earlier.size:
                    cells = self._next_rows(level, _Step(rows, earlier, stride), limits, empty, rng)
                    wide[np.ix_(at, varying)] = layout.widened(cells)[:, varying]
        if top:
            self._add_up(wide, lengths, limits)
        self._join_up(wide, lengths)
        return wide[:, : layout.width]

    def _add_up(self, wide: Floats, lengths: Ints, limits: Limits) -> None:
        """Work running totals out again, which would else jump where two pieces meet."""
        position, d = positions_in(lengths)[0], self.layout.size
        first, change = np.arange(len(wide)) - position, self.context.lags(0).change
        for step in self.levels[0]:
            recurrence = step.value and step.value.recurrence
            if recurrence and (j := step.cell) in limits and step.value and step.value.column == j:
                if recurrence.terms[0] != self.context.lags(j).previous:
                    continue
                added = np.full(len(wide), recurrence.constant)
                for term, weight in zip(recurrence.terms[1:], recurrence.weights[1:], strict=True):
                    x = wide[:, term % d]
                    added += weight * (np.diff(x, prepend=0) if term >= change else x)
                total = np.cumsum(np.where(position > 0, np.nan_to_num(added), 0))
                summed = rounded(wide[first, j] + total - total[first], limits[j])
                wide[:, j] = np.where(np.isnan(summed + wide[:, j]), wide[:, j], summed)


def _spacing(level: int, top: int) -> tuple[int, int | None]:
    """How far apart a level's rows lie, and its pieces begin."""
    return _PIECE**level, None if level == top else _PIECE ** (level + 1)


def constant_cells(cells: Floats, groups: Ints) -> list[int]:
    """Those in which each group has one value, or none."""
    order = np.argsort(groups, kind="stable")
    later = np.flatnonzero(np.diff(groups[order]) == 0)
    rows, previous = order[later + 1], order[later]
    same = (np.array_equal(x[rows], x[previous], equal_nan=True) for x in cells.T)
    return [j for j, is_constant in enumerate(same) if is_constant]


def _layout(
    cells: Floats, links: Links, derived: DerivedInputs, constant: Collection[int], time: int | None
) -> WideLayout:
    rules = []
    for rule in links.rules:
        # A time is drawn as a gap, and never as its distance from a constant.
        if isinstance(rule, Order) and set(rule.cells) <= {time, *constant}:
            rule = dataclasses.replace(rule, gaps=np.empty(0))
        if not set(rule.cells) <= set(constant):
            rules.append(rule)
    missing = is_empty(cells)
    sometimes = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)).tolist()
    flagged = tuple(j for j in sometimes if j not in constant)
    derived = derived.among(-1 if j in constant else j for j in range(cells.shape[1]))
    layout = WideLayout(cells.shape[1], Links(tuple(rules)), flagged, derived=derived)
    return with_spikes(layout, cells)


def _with_closing(model: Sequences, chances: dict[int, Floats]) -> Sequences:
    def changed(step: SequenceStep) -> SequenceStep:
        if step.cell not in chances or not (step.value and step.value.states):
            return step
        states = dataclasses.replace(step.value.states, closing=chances[step.cell])
        return dataclasses.replace(step, value=dataclasses.replace(step.value, states=states))

    return dataclasses.replace(
        model, levels=(tuple(map(changed, model.levels[0])), *model.levels[1:])
    )


def _with_final_shares(
    model: Sequences, rows: Block, lengths: Ints, limits: Limits, rng: np.random.Generator
) -> Sequences:
    """With as many histories that end in each final state as the real ones have.

    A conditional learns from few last rows that they differ, and shrinks that away. Trial draws
    show what is lacking, and what is gained if every history that can end so does.
    """
    values = (
        step.value for step in model.levels[0] if step.value and step.value.column == step.cell
    )
    states = {x.column: x.states for x in values if x.states and len(x.states.finals)}
    if not states:
        return model
    last, chosen = lengths.cumsum() - 1, np.resize(rng.permutation(len(lengths)), _TRIAL_GROUPS)
    heads = rows.cells[(last + 1 - lengths)[chosen]]
    short = np.minimum(lengths[chosen], _TRIAL_LENGTH)
    weights = rows.row_weights[last]

    def shares(ends: Floats, weights: Floats) -> dict[int, Floats]:
        return {j: np.average(ends[:, [j]] == x.finals, 0, weights) for j, x in states.items()}

    def tried(chances: dict[int, Floats]) -> dict[int, Floats]:
        drawn = _with_closing(model, chances).draw(heads, short, limits, rng)
        return shares(drawn[short.cumsum() - 1], weights[chosen])

    real, plain, most = shares(rows.cells[last], weights), tried({}), {}
    for j, found in states.items():
        # A final state comes only after those that it has been seen to.
        before = found.codes(np.where(lengths > 1, rows.cells[last - 1, j], np.nan))
        seen = np.eye(len(found.values) + 1, dtype=bool)[:, before] @ (
            rows.cells[last][:, [j]] == found.finals
        )
        if (lacking := seen * np.maximum(real[j] - plain[j], 0)).any():
            most[j] = ratio(lacking, lacking.sum(axis=1, keepdims=True))
    gained = tried(most) if most else plain
    needed = {j: ratio(real[j] - plain[j], gained[j] - plain[j]).clip(0, 1) for j in most}
    return _with_closing(model, {j: most[j] * needed[j] for j in most})


@dataclass(frozen=True, eq=False)
class SequenceFitter:
    """The options of a fit. Without `trees`, every conditional is an additive regression."""

    seed: int = 0
    trees: bool = True
    learner: Advised = Advised(fit_conditional)
    n_threads: int | None = 1
    mask: Mask = dataclasses.field(default_factory=Mask)

    def _examples(
        self, model: Sequences, wide: Block, lengths: Ints, spacing: tuple[int, int | None]
    ) -> Block:
        """The rows that a level draws, with their features, as far as the budget holds them."""
        context, rng = model.context, np.random.default_rng(self.seed)
        most = tree_rows(len(context.all_widths), self.learner.effort)
        share, numbers, parts = most * spacing[0] / len(wide.cells), [], []
        for at, rows, earlier in context.walk(wide.cells, lengths, *spacing, rng):
            # First rows are few, and some columns are learnt from them alone.
            kept = rng.random(len(at)) < (share if earlier.size else max(share, most / 4 / len(at)))
            rows, earlier = rows[kept], earlier[kept]
            for j in range(len(context.widths)):
                context.note(rows, j, earlier)
            numbers.append(at[kept])
            parts.append(rows)
        at = np.concatenate(numbers)
        weights = None if wide.weights is None else wide.weights[at]
        return Block(np.ascontiguousarray(np.vstack(parts)), None, weights, at)

    def _level(
        self, model: Sequences, order: list[int], rows: Block, groups: Ints, trends: Any
    ) -> tuple[SequenceStep, ...]:
        context, layout = model.context, model.layout
        tasks = tasks_of(layout, order, rows, context.all_widths)
        tasks = [task for task in tasks if task.cell not in model.constant]
        varying = [j for j in range(layout.size) if j not in model.constant]
        effort = Effort(
            self.learner, self.trees, self.seed, threads_each(self.n_threads, len(tasks))
        )
        masked = self.mask(rows._replace(groups=groups[rows.rows]), context.all_widths).cells
        fitter = TransitionFitter(
            context, rows, groups[rows.rows], varying, effort, masked, self.mask.min_count
        )
        jobs = [(task, trends(task.column)) for task in tasks]
        fits = map_fits(lambda job: fitter(*job), jobs, self.n_threads)
        fitted = progress.collected("Learning each column from earlier rows", fits, len(tasks))
        fields: dict[int, dict[str, Any]] = {j: {} for j in order if j in varying}
        for task, transition in zip(tasks, fitted, strict=True):
            step, is_part = fields[task.cell], task.field == "parts"
            step[task.field] = (*step.get("parts", ()), transition) if is_part else transition
        return tuple(SequenceStep(j, **found) for j, found in fields.items())

    def __call__(
        self,
        cells: Floats,
        widths: Ints,
        groups: Ints,
        limits: Limits,
        *,
        constant: Collection[int] = (),
        time: int | None = None,
        period: tuple[float, float] = (-np.inf, np.inf),
        links: Links | None = None,
        derived: DerivedInputs | None = None,
        weights: Floats | None = None,
    ) -> Sequences:
        """Learn from whole groups, whose rows may come in any order. `groups` has their codes."""
        rng = np.random.default_rng(self.seed)
        turn = np.lexsort((rng.random(len(cells)) if time is None else cells[:, time], groups))
        cells, weights = cells[turn], None if weights is None else weights[turn]
        lengths = np.unique(groups, return_counts=True)[1]
        groups = np.repeat(np.arange(len(lengths)), lengths)
        masked = self.mask(Block(cells, None, weights, range(len(cells)), groups), widths).cells
        layout = _layout(masked, links or Links(), derived or DerivedInputs(), constant, time)
        first = [*constant, *([] if time is None else [time])]
        order = list(dict.fromkeys([*first, *cell_order(layout.links, widths)]))
        leading = next((j for j in order if widths[j] > 2 and j not in constant), None)
        model = Sequences(layout, widths, tuple(constant), time, np.array(period), leading)
        wide = Block(layout.widened(cells), None, weights, range(len(cells)))

        @functools.cache
        def trend(j: int) -> Trend | None:
            if time is None or model.context.widths[j]:
                return None
            unit = limits[j].unit if j in limits else 0.0
            return trend_of(wide.cells[:, j], lengths, unit, j == time, self.mask.min_count)

        top = 0
        while lengths.max() > _MOST_STEPS * _PIECE**top:
            top += 1
        with serial_blas():
            levels, seen = [], np.zeros(len(cells), bool)
            for level in range(top + 1):
                rows = self._examples(model, wide, lengths, _spacing(level, top))
                levels.append(self._level(model, order, rows, groups, trend))
                seen[rows.rows] = self.trees
            model = dataclasses.replace(model, levels=tuple(levels), n_rows=int(seen.sum()))
            return _with_final_shares(model, wide._replace(cells=cells), lengths, limits, rng)
