"""Sequential synthesis, p(x1) p(x2 | x1) ...: rows drawn a column at a time from conditionals."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional.base import Conditional, ConditionalLearner
from genlearn.conditional.bins import NumberBins, OrderedBins
from genlearn.conditional.boosting import FOLDS, MOST_LEAVES, TreeSettings
from genlearn.conditional.recipe import ConditionalRecipe, mean_folds
from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints, require_indices
from genlearn.core.records import record
from genlearn.core.threads import map_fits, threads_each
from genlearn.io.sources.base import Block
from genlearn.model.automatic.neighbours import Neighbours
from genlearn.model.synthesis.margins import Margin, margin_of
from genlearn.rules.base import LABEL, Limits
from genlearn.rules.completion import Completion
from genlearn.rules.linear import bounds
from genlearn.rules.links import Links
from genlearn.rules.often_equal import OftenEqual
from genlearn.rules.order import Order
from genlearn.table.derived import DerivedInputs
from genlearn.table.meanings.codes import is_empty


@record("spike")
@dataclass(frozen=True)
class Spike:
    """A common `value` of a cell that links work out, which they would hardly ever hit.

    `side` is 1 if it is the column's cap, -1 if it is its floor, and else 0. With a `rule`, the
    place of an `OftenEqual` among the links, the value is that of the link's other cell.
    """

    cell: int
    value: float
    side: int
    rule: int | None = None


@record("wide_layout")
@dataclass(frozen=True, eq=False)
class WideLayout:
    """`width` cells, a flag for each of `flagged` and of `spiked`, the slacks of `links`, and
    those of the `derived` parts that are drawn.
    """

    width: int
    links: Links
    flagged: tuple[int, ...] = ()
    spiked: tuple[Spike, ...] = ()
    derived: DerivedInputs = DerivedInputs()

    def check(self, widths: Ints, n_classes: int) -> None:
        if self.width != len(widths):
            raise ValueError("The synthesizer is for other columns.")
        cells = np.array(
            [*self.flagged, *(spike.cell for spike in self.spiked), *self.derived.cells],
            dtype=np.int64,
        )
        require_indices("the flagged columns", cells, self.width)
        self.links.check(widths, n_classes)
        if any(spike.rule not in (None, *self.equalities) for spike in self.spiked):
            raise ValueError("A spike names no link of equal columns.")

    @cached_property
    def equalities(self) -> dict[int, OftenEqual]:
        return {at: x for at, x in enumerate(self.links.rules) if isinstance(x, OftenEqual)}

    def at_spike(self, spike: Spike, rows: Floats) -> Floats:
        """The value of each row's cell if it is at the spike."""
        if spike.rule is None:
            return np.full(len(rows), spike.value)
        return self.equalities[spike.rule].counterpart(rows, spike.cell)

    def _places(self, keys: tuple[Any, ...], before: int) -> dict[Any, int]:
        return dict(zip(keys, itertools.count(self.width + before)))

    @cached_property
    def flags(self) -> dict[int, int]:
        """By cell, the place of the flag that says whether it is empty."""
        return self._places(self.flagged, 0)

    @cached_property
    def spikes(self) -> dict[Spike, int]:
        return self._places(self.spiked, len(self.flagged))

    @cached_property
    def slacks(self) -> dict[Order, int]:
        return self._places(self.links.tight, len(self.flagged) + len(self.spiked))

    @cached_property
    def parts(self) -> dict[int, list[int]]:
        """By cell, the places of its drawn parts."""
        places: dict[int, list[int]] = {}
        for place, (j, _) in enumerate(self.derived.drawn, self.size - len(self.derived.drawn)):
            places.setdefault(j, []).append(place)
        return places

    @property
    def size(self) -> int:
        added = self.flagged, self.spiked, self.links.tight, self.derived.drawn
        return self.width + sum(map(len, added))

    def widths(self, of_cells: Ints) -> Ints:
        flags = [2] * (len(self.flagged) + len(self.spiked))
        parts = [part.width for _, part in self.derived.drawn]
        return np.array([*of_cells, *flags, *[0] * len(self.slacks), *parts], dtype=np.int64)

    def placed(self, j: int, x: Floats, wide: Floats, low: Any, high: Any) -> Floats:
        """`x`, moved within bounds to agree with its parts in `wide`, unless it is a code."""
        if j not in self.derived.cells:
            return x
        moved = self.derived.placed(j, x, list(wide[:, self.parts.get(j, [])].T), low, high)
        return np.where(np.isnan(moved), x, moved)

    def codes(self, j: int, wide: Floats) -> Floats:
        """The cell of the code that its parts make `j`; in other rows, a number."""
        drawn = list(wide[:, self.parts.get(j, [])].T)
        return self.derived.placed(j, np.zeros(len(wide)), drawn, -np.inf, np.inf)

    def at_slack(self, order: Order, rows: Floats, j: int, slack: Floats, wide: Floats) -> Floats:
        """A time is moved to its weekday and hour only where that changes its slack little."""
        x = order.at_slack(rows, j, slack)
        if j not in self.derived.cells:
            return x
        room = abs(x - order.at_slack(rows, j, 0 * slack)) / 4
        return self.placed(j, x, wide, x - room, x + room)

    def capped(self, limits: Limits) -> Limits:
        """The limits, which end at the spikes that are floors and caps."""
        capped = dict(limits)
        for spike in self.spiked:
            ends = (spike.value, np.inf) if spike.side < 0 else (-np.inf, spike.value)
            if spike.side and capped[spike.cell].low <= spike.value <= capped[spike.cell].high:
                capped[spike.cell] = capped[spike.cell].within(*ends)
        return capped

    def slack(self, order: Order, cells: Floats) -> Floats:
        # Rounding takes the dust off a difference of decimals, so that equal slacks are equal.
        return np.round(order.residual(cells), 9)

    def widened(self, cells: Floats) -> Floats:
        """A flag is itself empty where a link settles it, so that it is learnt only where open."""
        flags = {j: is_empty(cells[:, j]) * 1.0 for j in self.flagged}
        for blank in self.links.blanks:
            key, cell = blank.cells
            if cell in flags:
                flags[cell][~np.isnan(blank.value_of(cells[:, key]))] = np.nan
        spikes = [
            np.where(
                np.isnan(cells[:, s.cell]), np.nan, cells[:, s.cell] == self.at_spike(s, cells)
            )
            for s in self.spiked
        ]
        slacks = [self.slack(order, cells) for order in self.slacks]
        added = *flags.values(), *spikes, *slacks, *self.derived.parts(cells, only_drawn=True)
        return np.ascontiguousarray(np.column_stack([cells, *added]))


# A value that a link rules out is drawn again so often, before it is moved instead.
_REDRAWS = 6


@record("chain_step")
@dataclass(frozen=True, eq=False)
class ChainStep:
    """How one cell is drawn, by conditionals over wide rows.

    `empty` draws its flag, and is None if the cell is never empty or a link says when it is.
    `value` draws the cell or a slack that leads to it, and is None if the cell follows from others.
    Before that, `spike` draws whether a cell that would follow from this one is at its spike;
    after it, `margin` matches the value to its real distribution. `parts` draw such as its
    weekday, to which it is then moved, and whether it is a code.
    """

    cell: int
    empty: Conditional | None = None
    value: Conditional | None = None
    spike: Conditional | None = None
    margin: Margin | None = None
    parts: tuple[Conditional, ...] = ()

    def check(self, layout: WideLayout, widths: Ints) -> None:
        slacks = [place for order, place in layout.slacks.items() if self.cell in order.cells]
        flag, spikes = layout.flags.get(self.cell), list(layout.spikes.values())
        places: list[Sequence[int | None]] = [[flag], [self.cell, *slacks], spikes]
        places += [layout.parts.get(self.cell, [])] * len(self.parts)
        conditionals = self.empty, self.value, self.spike, *self.parts
        for conditional, allowed in zip(conditionals, places, strict=True):
            if conditional is not None:
                conditional.check(widths)
                if conditional.column not in allowed:
                    raise ValueError("A step of the chain draws another column.")
        if not 0 <= self.cell < layout.width:
            raise ValueError("A step of the chain draws no column.")


class Drawing:
    """Some rows on their way through the chain.

    Every cell gets a value, since others may follow from it. Later steps go by `seen`, in which
    the cells that are to be empty are so, as they were in training. Its last cell is the class,
    from `labels`, which are NaN where there is none.
    """

    # The values that the next step's conditional has already given, if it has.
    ahead: list[Floats] | None = None

    def __init__(
        self,
        layout: WideLayout,
        limits: Limits,
        empty: bool,
        labels: Floats,
        rng: np.random.Generator,
    ) -> None:
        n = len(labels)
        self.layout, self.limits, self.empty, self.rng = layout, limits, empty, rng
        self.hidden = np.zeros((n, layout.width), bool, order="F")
        # What a hidden cell becomes: empty, or a code.
        self.absent = np.full((n, layout.width), np.nan, order="F")
        self.seen = np.full((n, layout.size + 1), np.nan, order="F")
        rows = np.full((n, layout.width + 1), np.nan, order="F")
        self.seen[:, LABEL] = rows[:, LABEL] = labels
        self.completion = Completion(layout.links.solvable, rows, limits, rng)

    def drawn(self, conditional: Conditional, at: Ints | Bools | slice = slice(None)) -> Floats:
        """Balanced, or new rows would add their own sampling error to that of the real ones."""
        return conditional.draw(self.seen[at], self.rng, balanced=True)

    def proposed(self, step: ChainStep, at: Ints | slice) -> Floats:
        j, conditional = step.cell, step.value
        if conditional is None:
            return np.full(len(self.seen[at]), np.nan)
        x = self.ahead.pop() if self.ahead else self.drawn(conditional, at)
        x = x if step.margin is None else step.margin.apply(x, self.rng)
        for order, place in self.layout.slacks.items():
            if place == conditional.column:
                return self.layout.at_slack(order, self.completion.rows[at], j, x, self.seen[at])
        if j in self.limits:
            self.limits[j].apply(x)
        if j in self.limits and j in self.layout.derived.cells:
            x = self.layout.placed(j, x, self.seen[at], self.limits[j].low, self.limits[j].high)
        return x

    def values(self, step: ChainStep) -> Floats:
        x = self.proposed(step, slice(None))
        at = np.flatnonzero(np.isnan(self.completion.rows[:, step.cell]))
        j, rows = step.cell, self.completion.rows
        low, high = bounds(self.completion, j) if j in self.limits else (-np.inf, np.inf)
        for _ in range(_REDRAWS):
            wrong = ((x < low) | (x > high))[at] | self.layout.derived.unusual(j, x[at])
            for link in self.completion.touching.get(j, ()):
                wrong |= link.rules_out(rows, j, at, x[at])
            if not len(at := at[wrong]):
                break
            x[at] = self.proposed(step, at)
        return x

    def settle_spike(self, conditional: Conditional) -> None:
        spike = next(spike for spike, at in self.layout.spikes.items() if at == conditional.column)
        j, value = spike.cell, self.layout.at_spike(spike, self.seen)
        low, high = bounds(self.completion, j) if j in self.limits else (-np.inf, np.inf)
        hit = (self.drawn(conditional) == 1) & (low <= value) & (value <= high)
        self.completion.commit(j, np.where(hit, value, np.nan))

    def prepare(self, step: ChainStep) -> Bools:
        """Draw whether the cell is empty or at its spike, and say which rows show a drawn value."""
        j, hidden = step.cell, np.zeros(len(self.seen), bool)
        if step.empty is not None:
            hidden = self.drawn(step.empty) == 1
        for blank in self.layout.links.blanks:
            if blank.cells[1] == j:
                hidden = blank.empties(self.seen, hidden)
        for part in step.parts:
            self.seen[:, part.column] = self.drawn(part)
        if step.parts:
            codes = self.layout.codes(j, self.seen)
            self.absent[:, j] = np.where(np.isnan(codes) & ~hidden, codes, np.nan)
            hidden = hidden | np.isnan(codes)
        self.hidden[:, j], self.completion.hidden[:, j] = hidden, hidden & self.empty
        if step.spike is not None:
            self.settle_spike(step.spike)
        return np.asarray(~hidden & np.isnan(self.completion.rows[:, j]))

    def settle(self, step: ChainStep) -> None:
        j = step.cell
        self.completion.commit(j, self.values(step))
        self.seen[:, j] = np.where(self.hidden[:, j], self.absent[:, j], self.completion.rows[:, j])
        for order, place in self.layout.slacks.items():
            if j in order.cells:
                self.seen[:, place] = self.layout.slack(order, self.seen)

    def through(self, steps: Sequence[ChainStep]) -> Floats:
        """The rows as links see them. Unless `empty`, cells keep values that they would lose."""
        for step in steps:
            self.prepare(step)
            self.settle(step)
        if self.empty:
            self.completion.rows[:, :LABEL] = self.seen[:, : self.layout.width]
        return self.completion.rows


# Up to so many rows every fold is held out in turn, since none can be spared.
_FEW_ROWS = 300
_SOME_ROWS, _MANY_ROWS, _ROWS_A_LEAF = 1000, 5000, 1500
# Every column has a fit, so each gets less than a model of one target would.
_EXAMPLES, _RIDGE_ROWS, _ENCODED_ROWS = 60_000, 5000, 30_000
_MANY_LEVELS, _MOST_LEVELS, _FEW_VALUES = 8, 60, 32
_SHORT_TABLE_TREES = TreeSettings(learning_rate=0.2, num_iterations=100)
# With many rows, fewer and bolder steps with more shrunken leaves learn as much.
_LONG_TABLE_TREES = TreeSettings(
    learning_rate=0.3, num_iterations=60, feature_fraction_bynode=1.0, lambda_l2=20.0
)


class Task(NamedTuple):
    """One conditional to fit: that of the wide cell `column`, for a field of the step of `cell`.

    Rows in which the flag `unless` is set never get to it.
    """

    cell: int
    field: str
    column: int
    inputs: tuple[int, ...]
    unless: int | None

    def of(self, wide: Floats) -> Floats:
        """The values to learn, and NaN in the other rows."""
        skipped = False if self.unless is None else wide[:, self.unless] == 1
        return np.where(skipped, np.nan, wide[:, self.column])


class Chain(NamedTuple):
    """The steps, their `tasks` with the `bins` of each, and a held-out row's mean `log_prob`."""

    steps: tuple[ChainStep, ...]
    tasks: list[Task]
    bins: list[OrderedBins]
    log_prob: float


def cell_order(links: Links, widths: Ints) -> list[int]:
    """The table's own order, except that a cell waits for those that it follows from.

    A table's outcome tends to come last, and is then learnt given all else. But a category of
    many levels goes first: it is far easier to learn a row from its group than the reverse. One
    of very many goes late, since trees that see it fit its noise and stop before all else.
    """
    order: list[int] = []

    def visit(j: int, waiting: frozenset[int]) -> None:
        for rule in links.rules:
            if j == rule.dependent:
                for other in sorted(set(rule.cells) - waiting - {j}):
                    if other not in order:
                        visit(other, waiting | {j})
        if j not in order:
            order.append(j)
            for fixed in links.following(order):
                if fixed not in order and fixed not in waiting:
                    visit(fixed, waiting)

    turns = np.select([widths > _MOST_LEVELS, widths > _MANY_LEVELS], [2, 0], 1)
    turns[-1] *= 3
    for j in np.argsort(turns, kind="stable").tolist():
        # The class is drawn before all cells, and is no step of the chain.
        visit(j, frozenset([LABEL]))
    return order


def tasks_of(layout: WideLayout, order: list[int], rows: Block, widths: Ints) -> list[Task]:
    links, wide, tasks, nearest = layout.links, rows.cells, [], Neighbours(rows, widths)
    inputs = [layout.size] if widths[LABEL] > 1 else []
    for at, j in enumerate(order):
        fixed, places = links.following(order[:at]), {"empty": layout.flags.get(j)}
        if j not in fixed:
            slack = links.slack_to(j, order[:at] + fixed)
            worked_out = set(links.following(order[: at + 1])) - set(fixed) | (
                {j} if slack else set()
            )
            spikes = (
                place
                for spike, place in layout.spikes.items()
                if spike.cell in (worked_out if spike.rule is None else {j})
            )
            places |= {"spike": next(spikes, None), "value": layout.slacks[slack] if slack else j}
        for count, part in enumerate(parts := layout.parts.get(j, [])):
            if not np.isnan(wide[:, part]).all():
                tasks.append(
                    Task(j, "parts", part, (*nearest.among(part, inputs), *parts[:count]), None)
                )
        for field, place in places.items():
            if place is not None and not np.isnan(wide[:, place]).all():
                unless = places["spike"] if field == "value" else None
                tasks.append(Task(j, field, place, nearest.among(place, inputs), unless))
        known = set(order[: at + 1])
        slacks = [
            place
            for rule, place in layout.slacks.items()
            if j in rule.cells and {*rule.cells} <= known
        ]
        inputs += [place for place in (j, *slacks) if len(np.unique(wide[:, place])) > 1]
    return tasks


def recipe_for(values: Floats, width: int, last: bool, widest_input: int) -> ConditionalRecipe:
    """The last column, which is often what the table is about, also gets a boosted mean."""
    folds = FOLDS if len(values) <= _FEW_ROWS else 1
    few = width or len(np.unique(values)) <= _FEW_VALUES
    # Few bins make few examples, which leaves time for larger trees.
    leaves = 63 if few and len(values) >= _MANY_ROWS else 31
    leaves = int(np.clip(len(values) / _ROWS_A_LEAF, leaves, MOST_LEAVES))
    # Small leaves would learn the rows of a short table, or of a rare level, by heart.
    least = 60 if len(values) < _SOME_ROWS or widest_input > _MOST_LEVELS else 20
    usual = _LONG_TABLE_TREES if len(values) >= _MANY_ROWS else _SHORT_TABLE_TREES
    rounds = usual.num_iterations * (2 if last or len(values) >= _ENCODED_ROWS else 1)
    trees = dataclasses.replace(
        usual,
        num_leaves=leaves,
        min_data_in_leaf=least,
        num_iterations=rounds,
        max_bin=255 if last or len(values) >= _ENCODED_ROWS else 127,
        folds=folds,
    )
    return ConditionalRecipe(
        mean=TreeSettings(
            learning_rate=0.15,
            num_iterations=400,
            num_leaves=leaves,
            folds=max(mean_folds(len(values)), 3),
        )
        if last and not few
        else None,
        trees=trees,
        examples=max(_EXAMPLES, 2 * len(values)) * (1 + last),
        ridge_rows=max(_RIDGE_ROWS, min(len(values) // 4, ConditionalRecipe.ridge_rows)),
        encoded=len(values) >= _ENCODED_ROWS,
    )


def fit_chain(
    learner: ConditionalLearner,
    layout: WideLayout,
    rows: Block,
    widths: Ints,
    units: Floats,
    seed: int,
    n_threads: int | None,
) -> Chain:
    """`rows` and `widths` are wide, with the class last. `units` has each number's step."""
    wide, order = rows.cells, cell_order(layout.links, widths[: layout.width])
    tasks = tasks_of(layout, order, rows, widths)
    all_weights = rows.row_weights
    threads = threads_each(n_threads, len(tasks))

    def fit(task: Task) -> tuple[Conditional, float]:
        j, inputs = task.column, np.array(task.inputs, dtype=np.int64)
        widest = int(widths[inputs].max(initial=0))
        recipe = recipe_for(wide[:, j], int(widths[j]), task is tasks[-1], widest)
        weights = all_weights * ~np.isnan(task.of(wide))
        with progress.shown_by(None):
            learnt = learner(
                wide, widths, j, inputs, weights, recipe, seed + j, threads, groups=rows.groups
            )
        bins = learnt.conditional.bins
        each = learnt.log_prob() + ~bins.points[bins.locate(wide[learnt.held, j])] * np.log(
            units[j]
        )
        mean = np.average(each, weights=weights[learnt.held]) if len(each) else 0.0
        return learnt.conditional, float(mean * weights.sum() / all_weights.sum())

    fields: dict[int, dict[str, Any]] = {j: {} for j in order}
    total = 0.0
    fits = map_fits(fit, tasks, n_threads)
    fitted = progress.collected("Learning each column from those before it", fits, len(tasks))
    for task, (found, log_prob) in zip(tasks, fitted, strict=True):
        step = fields[task.cell]
        step[task.field] = (*step.get("parts", ()), found) if task.field == "parts" else found
        total += log_prob
    steps = tuple(ChainStep(j, **fields[j]) for j in order)
    return Chain(steps, tasks, [found.bins for found, _ in fitted], total)


def matched(step: ChainStep, drawing: Drawing, real: Floats | None, weights: Floats) -> ChainStep:
    """Take the step in `drawing`, with a margin for `real`, its conditional's training values."""
    open_rows = drawing.prepare(step)
    if real is not None and step.value and isinstance(step.value.bins, NumberBins):
        drawn, told = drawing.drawn(step.value), ~np.isnan(real)
        margin = margin_of(
            step.value.bins, real[told], weights[told], drawn[open_rows], drawing.rng
        )
        step, drawing.ahead = dataclasses.replace(step, margin=margin), [drawn]
    drawing.settle(step)
    return step
