"""The plans of the models with one component a class, from their options."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from genlearn.core.arrays import Ints
from genlearn.core.options import require_choice, require_number
from genlearn.mixture.em import Plan
from genlearn.mixture.factors.base import Learner
from genlearn.mixture.factors.categorical import CategoricalLearner
from genlearn.mixture.factors.family_learners import BernoulliLearner
from genlearn.mixture.factors.forms import plain_form
from genlearn.mixture.factors.multinomial import MultinomialLearner
from genlearn.mixture.factors.normal_learners import DiagonalLearner, GaussianLearner
from genlearn.mixture.factors.shrinkage import RULE
from genlearn.table.schema import Reading, Schema, find_column

# Enough to give a class of one row a covariance, and too few to matter to a class of fifty.
POOLED_ROWS = 3.0

KINDS = {
    "normal": "number",
    "categorical": "category",
    "bernoulli": "presence",
    "multinomial": "number",
}


class Recipe(Protocol):
    """An estimator's options, as far as they decide what is learnt."""

    def reading(self) -> Reading: ...

    def plan(self, schema: Schema, n_classes: int) -> Plan: ...


def assemble(owners: Any, *learners: Learner[Any, Any]) -> Plan:
    """A plan of those learners that have any columns."""
    return Plan(owners, tuple(learner for learner in learners if len(learner.columns)))


def categorical(schema: Schema, smoothing: Any) -> CategoricalLearner:
    columns = schema.cells_of("category")
    return CategoricalLearner(columns, schema.widths[columns], smoothing)


def cells_named(schema: Schema, keys: Iterable[str | int]) -> list[int]:
    """The cell of each column that an option names or numbers, or -1 if it is ignored."""
    names = [column.name for column in schema.inputs]
    cells = {position: cell for cell, position in enumerate(schema.positions)}
    return [cells.get(find_column(key, names), -1) for key in keys]


@dataclass(frozen=True)
class Naive:
    """Every column independent within a class."""

    families: Any = None
    smoothing: float = 1.0

    def __post_init__(self) -> None:
        require_number("smoothing", self.smoothing, 0)
        named = self.families.values() if isinstance(self.families, Mapping) else [self.families]
        for family in named:
            if family is not None:
                require_choice("A family", family, KINDS)

    def reading(self) -> Reading:
        if isinstance(self.families, Mapping):
            return Reading({key: KINDS[family] for key, family in self.families.items() if family})
        return Reading(default=KINDS.get(self.families))

    def _counts(self, schema: Schema, numbers: Ints) -> Ints:
        """The cells that are "multinomial", which share one distribution."""
        if not isinstance(self.families, Mapping):
            return numbers if self.families == "multinomial" else numbers[:0]
        keys = [key for key, family in self.families.items() if family == "multinomial"]
        return numbers[np.isin(numbers, cells_named(schema, keys))]

    def plan(self, schema: Schema, n_classes: int) -> Plan:
        numbers = schema.cells_of("number")
        counts = self._counts(schema, numbers)
        return assemble(
            np.arange(n_classes),
            DiagonalLearner(np.setdiff1d(numbers, counts, assume_unique=True)),
            MultinomialLearner(counts, schema, self.smoothing),
            categorical(schema, self.smoothing),
            BernoulliLearner(schema.cells_of("presence"), self.smoothing),
        )


@dataclass(frozen=True)
class Discriminant:
    """Numbers jointly normal within a class, and categories independent of them."""

    shared: bool = True
    shrinkage: Any = "auto"
    rule: str = RULE

    def __post_init__(self) -> None:
        require_choice("shared", self.shared, (True, False))
        require_number("shrinkage", self.shrinkage, 0, 1, auto=True)

    def reading(self) -> Reading:
        return Reading()

    def plan(self, schema: Schema, n_classes: int) -> Plan:
        pull = POOLED_ROWS if self.shrinkage == "auto" else 0.0
        columns, form = schema.cells_of("number"), plain_form(self.shared)
        gaussian = GaussianLearner(columns, form, self.shrinkage, pull=pull, rule=self.rule)
        return assemble(np.arange(n_classes), gaussian, categorical(schema, 1.0))
