"""The plan of a mixture of any form and size, and what makes a fit of it sound."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.factors.categorical import CategoricalLearner
from genlearn.factors.normal.diagonal_learner import DiagonalLearner
from genlearn.factors.normal.forms import Form
from genlearn.factors.normal.full_learner import GaussianLearner
from genlearn.learning.clusters.options import MixtureOptions
from genlearn.learning.plan import Plan
from genlearn.learning.recipes import POOLED_ROWS, RULE, assemble
from genlearn.models.joint import Joint
from genlearn.sources.base import Block
from genlearn.tables.schema import Schema


def resolution(numbers: Floats) -> tuple[Floats, Floats]:
    """The least variance of a component as a share of each column's, and each column's own.

    Values that come in steps, such as counts, would let a component collapse on to one of them.
    At this variance the density over one step is at most 1, as a probability must be.
    """
    ordered = np.sort(numbers, axis=0)
    gaps = np.diff(ordered, axis=0)
    step = np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
    seen = ~np.isnan(numbers)
    centred = numbers - ratio(np.nansum(numbers, axis=0), seen.sum(axis=0))
    variance = ratio(np.nansum(centred**2, axis=0), seen.sum(axis=0))
    share = ratio(np.where(np.isfinite(step), step, 0.0) ** 2 / (2 * np.pi), variance)
    return np.minimum(share, 0.25), variance


@dataclass(frozen=True, eq=False)
class MixtureRecipe:
    """`d` columns of numbers vary. `floor` and `spike` follow from their `resolution`."""

    options: MixtureOptions
    schema: Schema
    has_target: bool
    level_shares: Floats
    d: int
    floor: float | Floats = 1e-6
    spike: Floats | None = None

    def resolved(self, sample: Block) -> Self:
        share, variance = resolution(sample.cells[:, self.numbers])
        # Rounding alone leaves twice this variance in any direction.
        spike = share * variance / 4 if self.options.coded and self.d else None
        return dataclasses.replace(self, floor=np.maximum(share, 1e-6), spike=spike)

    @cached_property
    def forms(self) -> tuple[Form, ...]:
        return self.options.forms(self.d)

    @cached_property
    def numbers(self) -> Ints:
        return self.schema.cells_of("number")

    @cached_property
    def _categories(self) -> Ints:
        return self.schema.cells_of("category")

    @property
    def chooses(self) -> bool:
        return bool(self.options.n_components == "auto" or len(self.forms) > 1)

    def _floored(self, form: Form) -> bool:
        """Raising a variance to the floor would take any other than a plain matrix out of form."""
        return bool(self.options.shrinks) and form.plain

    def plan(self, owners: Ints, form: Form) -> Plan:
        shrinkage, categories = self.options.shrinks, self._categories
        floors: dict[str, Any] = {"floor": self.floor} if self._floored(form) else {}
        pull = POOLED_ROWS * (self.has_target and shrinkage == "auto")
        normal = (
            DiagonalLearner(self.numbers, form, **floors)
            if form.diagonal
            else GaussianLearner(self.numbers, form, shrinkage, pull=pull, rule=RULE, **floors)
        )
        # Even pure maximum likelihood needs a trace of it: EM can never leave a probability of 0.
        smoothing = 1.0 if self.has_target else self.level_shares * (1.0 if shrinkage else 1e-9)
        tying = owners if shrinkage or self.chooses else None
        levels = CategoricalLearner(categories, self.schema.widths[categories], smoothing, tying)
        return assemble(owners, normal, levels)

    def least_rows(self, form: Form, mass: float) -> float:
        """A component with fewer, among several that have `mass` together, is no cluster."""
        options, d = self.options, self.d
        if options.coded and d:
            # Without correlations, a wide table needs no more rows than columns.
            return min(d + 1, max(mass / 10, 5)) if form.diagonal else d + 1
        if options.shrinks or options.shared or not d:
            return 0.9 if options.shared else 1.5
        return (1 if form.diagonal else d) + 2

    def collapsed(self, plan: Plan, joint: Joint, form: Form) -> Bools:
        """Without a floor, so is a component that has gone between the steps of the values."""
        if self._floored(form):
            return np.zeros(joint.k, bool)
        normal: Any = joint.factors[0]
        spiked = self.spike is not None and self.chooses and normal.narrower_than(self.spike)
        return np.asarray(plan.collapsed(joint) | spiked)

    def optimism(self, form: Form, rows: Floats) -> float:
        """What components of so many rows owe to chance, beyond what all fits of a size do.

        This is the correction of Hurvich and Tsai to the AIC, for shapes of their own.
        """
        if self.options.shrinks or form.code not in ("VVV", "EVV", "VVI", "EVI") or not self.d:
            return 0.0
        size, copies = (1, self.d) if form.diagonal else (self.d, 1)
        spare = np.maximum(rows - size - 2, 0.5)
        return float(np.sum(copies * size * (size + 3) * (size + 2) / spare))
