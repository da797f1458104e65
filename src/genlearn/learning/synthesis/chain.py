"""Ordering a table's columns into a chain, and fitting its conditionals."""

from typing import Any, NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.threads import ordered_map
from genlearn.learning.synthesis.margins import matched
from genlearn.learning.trees.boosting import FOLDS, Effort
from genlearn.learning.trees.conditional import ConditionalRecipe, fit_conditional
from genlearn.models.links.links import Links
from genlearn.models.links.rules import Keyed, Limits
from genlearn.models.synthesis.chain import ChainStep, Drawing
from genlearn.models.synthesis.layout import WideLayout
from genlearn.models.trees.conditional import BoostedConditional
from genlearn.sources.base import Block

# Up to so many rows every fold is held out in turn, since none can be spared.
_FEW_ROWS = 300
_SOME_ROWS, _MANY_ROWS = 1000, 5000
_MANY_LEVELS, _MOST_LEVELS, _FEW_VALUES = 8, 60, 32
# The fewest and the most drawn rows on which margins are matched.
_MATCHED = 8000, 24_000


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
    """The steps, what each was fitted to, and a held-out row's mean log probability."""

    steps: tuple[ChainStep, ...]
    tasks: list[Task]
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
            if j == (rule.cells[1] if isinstance(rule, Keyed) else rule.derived):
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
        visit(j, frozenset())
    return order


def _tasks(layout: WideLayout, order: list[int], wide: Floats) -> list[Task]:
    links, tasks, inputs = layout.links, [], list[int]()
    for at, j in enumerate(order):
        fixed, places = links.following(order[:at]), {"empty": layout.flags.get(j)}
        if j not in fixed:
            gap = links.gap_to(j, order[:at] + fixed)
            worked_out = set(links.following(order[: at + 1])) - set(fixed) | (
                {j} if gap else set()
            )
            spikes = (place for own, place in layout.spikes.items() if own.cell in worked_out)
            places |= {"spike": next(spikes, None), "value": layout.gaps[gap] if gap else j}
        for field, place in places.items():
            if place is not None and not np.isnan(wide[:, place]).all():
                unless = places["spike"] if field == "value" else None
                tasks.append(Task(j, field, place, tuple(inputs), unless))
        known = set(order[: at + 1])
        gaps = [
            own for rule, own in layout.gaps.items() if j in rule.cells and {*rule.cells} <= known
        ]
        inputs += [own for own in (j, *gaps) if len(np.unique(wide[:, own])) > 1]
    return tasks


def recipe_for(values: Floats, width: int, last: bool, widest_input: int) -> ConditionalRecipe:
    """The last column, which is often what the table is about, also gets a boosted mean."""
    folds = FOLDS if len(values) <= _FEW_ROWS else 1
    few = width or len(np.unique(values)) <= _FEW_VALUES
    # Few bins make few examples, which leaves time for larger trees.
    leaves = 63 if few and len(values) >= _MANY_ROWS else 31
    # Small leaves would learn the rows of a short table, or of a rare level, by heart.
    least = 60 if len(values) < _SOME_ROWS or widest_input > _MOST_LEVELS else 20
    trees = Effort(rate=0.2, leaves=leaves, least=least, rounds=200 if last else 100, folds=folds)
    return ConditionalRecipe(
        mean=Effort(rate=0.15, rounds=400) if last and not few else None, trees=trees
    )


def fit_chain(
    layout: WideLayout, rows: Block, widths: Ints, units: Floats, seed: int, n_threads: int | None
) -> Chain:
    """`rows` and `widths` are wide, and `units` has the step to which each number is rounded."""
    wide, order = rows.cells, cell_order(layout.links, widths[: layout.width])
    tasks = _tasks(layout, order, wide)
    all_weights = np.ones(len(wide)) if rows.weights is None else rows.weights

    def fit(task: Task) -> tuple[BoostedConditional, float]:
        j, inputs = task.column, np.array(task.inputs, dtype=np.int64)
        widest = int(widths[inputs].max(initial=0))
        recipe = recipe_for(wide[:, j], int(widths[j]), task is tasks[-1], widest)
        weights = all_weights * ~np.isnan(task.of(wide))
        with progress.shown_by(None):
            learnt = fit_conditional(wide, widths, j, inputs, weights, recipe, seed + j)
        bins = learnt.conditional.bins
        each = learnt.log_prob() + ~bins.points[bins.locate(wide[learnt.held, j])] * np.log(
            units[j]
        )
        mean = np.average(each, weights=weights[learnt.held]) if len(each) else 0.0
        return learnt.conditional, float(mean * weights.sum() / all_weights.sum())

    fields: dict[int, dict[str, Any]] = {j: {} for j in order}
    total = 0.0
    fits = ordered_map(fit, tasks, n_threads)
    fitted = progress.collected("Learning each column from those before it", fits, len(tasks))
    for task, (found, log_prob) in zip(tasks, fitted, strict=True):
        fields[task.cell][task.field] = found
        total += log_prob
    return Chain(tuple(ChainStep(j, **fields[j]) for j in order), tasks, total)


def with_margins(
    chain: Chain, layout: WideLayout, rows: Block, limits: Limits, rng: np.random.Generator
) -> tuple[ChainStep, ...]:
    """The steps, each matched on rows that those before it have drawn."""
    n = len(rows.cells)
    drawing = Drawing(layout, layout.capped(limits), True, int(np.clip(4 * n, *_MATCHED)), rng)
    real = {task.cell: task.of(rows.cells) for task in chain.tasks if task.field == "value"}
    weights = np.ones(n) if rows.weights is None else rows.weights
    steps = []
    with progress.task("Matching each column's distribution", len(chain.steps)) as advance:
        for own in chain.steps:
            steps.append(matched(own, drawing, real.get(own.cell), weights))
            advance()
    return tuple(steps)
