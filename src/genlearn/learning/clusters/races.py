"""Many runs of EM at once, as the classes of one Joint that each see every row.

On a small table a step of one run is mostly the interpreter's work, which they then share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.reach import Reach, Shares
from genlearn.factors.normal.forms import Form, SideBySide
from genlearn.learning.clusters.recipe import MixtureRecipe
from genlearn.models.joint import Joint
from genlearn.sources.base import Block


class Cell(NamedTuple):
    """A place in the table of BICs."""

    form: Form
    k: int


class Entry(NamedTuple):
    """Where a run stands. `parts` has each row's likeliest component.

    `merit` is the BIC with the recipe's `optimism`, and `pace` its fall in the last step.
    """

    cell: Cell
    joint: Joint
    parts: Ints
    bic: float
    merit: float
    sound: bool
    pace: float


def _together(joints: Sequence[Joint], owners: Ints) -> Joint:
    by_kind = zip(*(joint.factors for joint in joints), strict=True)
    factors = tuple(first.stacked(rest, np.arange(len(owners))) for first, *rest in by_kind)
    weights = np.concatenate([joint.weights for joint in joints])
    return Joint(np.full(len(joints), 1 / len(joints)), owners, weights, factors)


def _apart(joint: Joint, own: Ints) -> Joint:
    factors = tuple(factor.stacked([], own) for factor in joint.factors)
    return Joint(np.ones(1), np.zeros(len(own), np.int64), joint.weights[own], factors)


@dataclass(frozen=True, eq=False)
class Track:
    """The rows of one class, on which runs are raced."""

    recipe: MixtureRecipe
    rows: Block

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self.rows.cells)) if self.rows.weights is None else self.rows.weights

    @cached_property
    def mass(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def _has_holes(self) -> bool:
        return bool(np.isnan(self.rows.cells[:, self.recipe.numbers]).any())

    @cached_property
    def _n_levels(self) -> int:
        return int(self.recipe.schema.widths.sum())

    @cached_property
    def _adapts(self) -> bool:
        """Whether the penalty or the ties depend on the estimate."""
        return bool(self.recipe.options.shrinks or self._n_levels)

    @cached_property
    def still(self) -> float:
        """The `pace` at which a run has converged, as far as choosing among runs goes."""
        tol = max(self.recipe.options.tolerance(len(self.weights)), 1e-6)
        return 2 * self.mass * (min(10 * tol, max(tol, 3e-5)) if self.recipe.chooses else tol)

    def work(self, cell: Cell) -> float:
        """Roughly the microseconds of one EM step. Time itself would not be reproducible."""
        (n, width), d = self.rows.cells.shape, len(self.recipe.numbers)
        each, fixed = 0.02 + width / 2000, 6 + self._n_levels / 20
        if not cell.form.diagonal:
            each = (each + d * d / 12_000) * (3 if self._has_holes else 1)
            fixed = fixed + d**3 / 3000
        return float(cell.k * (fixed + n * each))

    def race(self, runs: Sequence[tuple[Cell, Joint | Ints]], steps: int) -> list[Entry]:
        """Up to `steps` more for runs of one form, which all start from estimates or partitions."""
        cells, starts = zip(*runs, strict=True)
        form, sizes, n = cells[0].form, [cell.k for cell in cells], len(self.weights)
        bounds, places = np.cumsum([0, *sizes]), np.arange(len(runs))
        plan = self.recipe.plan(places.repeat(sizes), SideBySide(form.code, bounds))
        spans = np.column_stack([places * n, (places + 1) * n, bounds[:-1], bounds[1:]])
        shape, weights = (max(sizes), len(runs) * n), np.tile(self.weights, len(runs))
        reach = Reach(np.tile(np.arange(n), len(runs)), spans, sum(sizes), shape)
        x = self.rows.cells
        if isinstance(starts[0], Joint):
            joint = _together(starts, plan.owners)
        else:
            shares = Shares(reach, np.zeros(shape))
            shares.weights[np.concatenate(starts), np.arange(len(weights))] = weights
            joint = plan.estimate(plan.summarize_shares(x, shares))
        totals, settles = np.full(len(runs), -np.inf), False
        for step in range(steps + 1):
            (shares, scores), before = joint.assign(x, reach, weights), totals
            scores = np.where(np.isfinite(scores), scores, 0.0).reshape(-1, n)
            totals = scores @ self.weights - self.mass * np.log(joint.priors)
            paces = 2 * abs(totals - before)
            if step == steps or (settles and step > 1 and paces.max() < self.still):
                break
            summary = plan.summarize_shares(x, shares, joint)
            # A penalty that was chosen at a poor start would hold the run there.
            settles = (steps - step) % 3 == 1
            plan = plan.settled(summary) if step == 0 or (settles and self._adapts) else plan
            joint = plan.estimate(summary, joint)
        collapsed = np.add.reduceat(self.recipe.collapsed(plan, joint, form), bounds[:-1])
        parts, entries = shares.weights.argmax(axis=0).reshape(-1, n), []
        for r, cell in enumerate(cells):
            own = _apart(joint, np.arange(bounds[r], bounds[r + 1]))
            bic, rows = own.bic(totals[r], max(self.mass, 2)), own.weights * self.mass
            merit = bic + 2 * self.recipe.optimism(form, rows)
            sound = not collapsed[r] and (cell.k == 1 or self._filled(cell, rows, parts[r]))
            entries.append(Entry(cell, own, parts[r].astype(np.int16), bic, merit, sound, paces[r]))
        return entries

    def _filled(self, cell: Cell, rows: Floats, parts: Ints) -> bool:
        """Whether every component has enough weight, and under a code enough rows of its own."""
        if self.recipe.options.coded:
            rows = np.minimum(rows, np.bincount(parts, self.weights, cell.k))
        return bool(rows.min() >= self.recipe.least_rows(cell.form, self.mass))
