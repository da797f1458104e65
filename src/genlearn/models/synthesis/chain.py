"""p(x1) p(x2 | x1) ...: rows drawn a column at a time from boosted conditionals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.models.links.completion import Completion, Misfits
from genlearn.models.links.rules import LABEL, Limits
from genlearn.models.synthesis.layout import WideLayout
from genlearn.models.synthesis.margin import Margin
from genlearn.models.trees.conditional import BoostedConditional

# A value that a link rules out is drawn again so often, before it is moved instead.
_REDRAWS = 6


@dataclass(frozen=True, eq=False)
class ChainStep:
    """How one cell is drawn, by conditionals over wide rows.

    `empty` draws its flag, and is None if the cell is never empty or a link says when it is.
    `value` draws the cell or a gap that leads to it, and is None if the cell follows from others.
    Before that, `spike` draws whether a cell that would follow from this one is at its spike;
    after it, `margin` matches the value to its real distribution.
    """

    cell: int
    empty: BoostedConditional | None = None
    value: BoostedConditional | None = None
    spike: BoostedConditional | None = None
    margin: Margin | None = None

    def check(self, layout: WideLayout, widths: Ints) -> None:
        gaps = [place for order, place in layout.gaps.items() if self.cell in order.cells]
        flag, spikes = layout.flags.get(self.cell), list(layout.spikes.values())
        places: list[Sequence[int | None]] = [[flag], [self.cell, *gaps], spikes]
        for conditional, allowed in zip((self.empty, self.value, self.spike), places, strict=True):
            if conditional is not None:
                conditional.check(widths)
                if conditional.column not in allowed:
                    raise ValueError("A step of the chain draws another column.")
        if self.margin is not None:
            self.margin.check()
        if not 0 <= self.cell < layout.width:
            raise ValueError("A step of the chain draws no column.")


class Drawing:
    """Some rows on their way through the chain.

    Every cell gets a value, since others may follow from it. Later steps go by `seen`, in which
    the cells that are to be empty are so, as they were in training.
    """

    def __init__(
        self, layout: WideLayout, limits: Limits, empty: bool, n: int, rng: np.random.Generator
    ) -> None:
        self.layout, self.limits, self.empty, self.rng = layout, limits, empty, rng
        self.hidden = np.zeros((n, layout.width), bool, order="F")
        self.seen = np.full((n, layout.size), np.nan, order="F")
        rows = np.full((n, layout.width + 1), np.nan, order="F")
        self.completion = Completion(layout.links.solvable, rows, limits, rng)

    def drawn(
        self, conditional: BoostedConditional, at: Ints | Bools | slice = slice(None)
    ) -> Floats:
        """Balanced, or new rows would add their own sampling error to that of the real ones."""
        return conditional.draw(self.seen[at], self.rng, balanced=True)

    def proposed(self, step: ChainStep, at: Ints | slice) -> Floats:
        j, conditional = step.cell, step.value
        if conditional is None:
            return np.full(len(self.seen[at]), np.nan)
        x = self.drawn(conditional, at)
        x = x if step.margin is None else step.margin.apply(x, self.rng)
        for order, place in self.layout.gaps.items():
            if place == conditional.column:
                return order.at_gap(self.completion.rows[at], j, x)
        if j in self.limits:
            self.limits[j].apply(x)
        return x

    def values(self, step: ChainStep) -> Floats:
        x = self.proposed(step, slice(None))
        at = np.flatnonzero(np.isnan(self.completion.rows[:, step.cell]))
        misfits = Misfits(self.completion, step.cell)
        for _ in range(_REDRAWS):
            if not len(at := at[misfits(at, x[at])]):
                break
            x[at] = self.proposed(step, at)
        return x

    def settle_spike(self, conditional: BoostedConditional) -> None:
        spike = next(own for own, at in self.layout.spikes.items() if at == conditional.column)
        low, high = self.completion.reach(spike.cell)
        hit = (self.drawn(conditional) == 1) & (low <= spike.value) & (spike.value <= high)
        self.completion.commit(spike.cell, np.where(hit, spike.value, np.nan))

    def prepare(self, step: ChainStep) -> Bools:
        """Draw whether the cell is empty or at its spike, and say which rows show a drawn value."""
        j, hidden = step.cell, np.zeros(len(self.seen), bool)
        if step.empty is not None:
            hidden = self.drawn(step.empty) == 1
        for blank in self.layout.links.blanks:
            if blank.cells[1] == j:
                hidden = blank.empties(self.seen, hidden)
        self.hidden[:, j], self.completion.hidden[:, j] = hidden, hidden & self.empty
        if step.spike is not None:
            self.settle_spike(step.spike)
        return np.asarray(~hidden & np.isnan(self.completion.rows[:, j]))

    def settle(self, step: ChainStep) -> None:
        j = step.cell
        self.completion.commit(j, self.values(step))
        self.seen[:, j] = np.where(self.hidden[:, j], np.nan, self.completion.rows[:, j])
        for order, place in self.layout.gaps.items():
            if j in order.cells:
                self.seen[:, place] = self.layout.gap(order, self.seen)


def draw_chain(
    steps: Sequence[ChainStep],
    layout: WideLayout,
    limits: Limits,
    empty: bool,
    n: int,
    rng: np.random.Generator,
) -> Floats:
    """`n` rows as links see them. Unless `empty`, cells keep the values that they would lose."""
    drawing = Drawing(layout, limits, empty, n, rng)
    for step in steps:
        drawing.prepare(step)
        drawing.settle(step)
    rows = drawing.completion.rows
    if empty:
        rows[:, :LABEL] = drawing.seen[:, : layout.width]
    return rows
