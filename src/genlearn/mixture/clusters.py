"""The options of a mixture, its plan for any form and size, and what makes a fit of it sound."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.options import require_choice, require_count, require_number, setting
from genlearn.io.sources.base import Block
from genlearn.mixture.em import Plan
from genlearn.mixture.factors.categorical import CategoricalLearner
from genlearn.mixture.factors.forms import CODES, Form, plain_form
from genlearn.mixture.factors.normal_learners import DiagonalLearner, GaussianLearner
from genlearn.mixture.factors.shrinkage import RULE
from genlearn.mixture.joint import Joint
from genlearn.mixture.recipes import POOLED_ROWS, assemble
from genlearn.table.schema import Schema

_NAMED = ("full", "diagonal")
COVARIANCES = (*_NAMED, "auto", *CODES)


def shrinkage_in_effect(covariance: Any, shrinkage: Any) -> Any:
    """The codes and "auto" are pure maximum likelihood unless they are given a number."""
    return 0 if covariance not in _NAMED and isinstance(shrinkage, str) else shrinkage


@dataclass(frozen=True)
class MixtureOptions:
    """`n_components` is for each class."""

    n_components: Any = "auto"
    covariance: str = "full"
    shared: bool = False
    shrinkage: Any = "auto"
    n_init: Any = "auto"
    max_iter: int = 1000
    tol: Any = "auto"

    def __post_init__(self) -> None:
        require_count("n_components", self.n_components, 1, auto=True)
        require_choice("covariance", self.covariance, COVARIANCES)
        require_choice("shared", self.shared, (True, False))
        require_number("shrinkage", self.shrinkage, 0, 1, auto=True)
        require_count("n_init", self.n_init, 1, auto=True)
        require_count("max_iter", self.max_iter, 1)
        require_number("tol", self.tol, 0, auto=True)
        if self.shared and self.coded:
            raise ValueError(
                f"{setting('shared', True)} does not go with "
                f"{setting('covariance', self.covariance)}, which says by itself what components "
                f"share. Leave it out. For one covariance, use {setting('covariance', 'EEE')}."
            )

    @property
    def coded(self) -> bool:
        return self.covariance not in _NAMED

    @property
    def shrinks(self) -> Any:
        return shrinkage_in_effect(self.covariance, self.shrinkage)

    def forms(self, d: int) -> tuple[Form, ...]:
        """Those to choose among for `d` columns of numbers. One has only a volume."""
        if self.covariance == "auto":
            return tuple(map(Form, CODES[: d + 1 if d < 2 else None]))
        if self.coded:
            return (Form(self.covariance),)
        return (plain_form(self.shared, diagonal=self.covariance == "diagonal"),)

    def tolerance(self, n_rows: int) -> float:
        """By default small tables are fitted to the last digits, since that costs little."""
        return float(np.clip(1e-12 * n_rows**2, 1e-9, 1e-4) if self.tol == "auto" else self.tol)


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
