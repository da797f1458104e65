"""The plan of a naive Bayes model whose columns follow any families."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.messages import show
from genlearn.distributions import Univariate
from genlearn.distributions.families import FAMILIES, VECTOR_FAMILIES, find_family
from genlearn.distributions.likelihood.maximum import fixed_values
from genlearn.io.sources.base import Source
from genlearn.mixture.em import Plan
from genlearn.mixture.factors.family_learners import ClosedFormLearner, FamilyLearner, NewtonLearner
from genlearn.mixture.factors.normal_learners import DiagonalLearner
from genlearn.mixture.family_choice import choose_families
from genlearn.mixture.recipes import KINDS, Naive, assemble, cells_named
from genlearn.model.model import Model
from genlearn.table.schema import Reading, Schema

NOT_ADDITIVE = (
    'Statistics do not add up exactly with families="auto", or with a family that has no closed '
    "form, such as gamma. Use fit on all the rows, streamed or on Dask, or name other families."
)


class _Family(NamedTuple):
    family: type[Univariate]
    fixed: tuple[tuple[str, float], ...] = ()


def _parsed(option: Any) -> _Family | str | None:
    """A family, or else "auto" or the name of one that has a learner of its own."""
    if option is None or (isinstance(option, str) and option == "auto"):
        return option
    is_pair = isinstance(option, tuple | list) and len(option) == 2
    named, fixed = option if is_pair and isinstance(option[1], Mapping) else (option, {})
    family = find_family(named)
    if family.name in KINDS and family is (FAMILIES | VECTOR_FAMILIES)[family.name] and not fixed:
        return family.name
    if not issubclass(family, Univariate):
        raise ValueError(
            f"{show(option)} is no family of one column. For columns that are jointly normal, "
            "use GaussianDiscriminant."
        )
    for name, default in family.known().items():
        if default is None and name not in fixed:
            raise ValueError(
                f"The {family.name} family never estimates {name}. Give it with the family, as in "
                f"families={{'column': ({family.name!r}, {{{name!r}: 10}})}}, in Python."
            )
    values = fixed_values(family, fixed)
    if any(map(np.ndim, values.values())):
        raise ValueError(f"Each fixed parameter must be one number, not {show(fixed)}.")
    return _Family(family, tuple((name, float(value)) for name, value in values.items()))


def _stand_in(option: _Family | str | None) -> str | None:
    """The family by which a column is read alike."""
    return "normal" if isinstance(option, _Family) else None if option == "auto" else option


@dataclass(frozen=True)
class NaiveFamilies:
    """`plain` plans the model as if the columns of `families` were normal.

    `families` is one option for all columns, or a mapping by column. `chosen` replaces "auto".
    """

    plain: Naive
    families: Any
    chosen: Mapping[int, str] | None = None

    @classmethod
    def of(cls, families: Any, smoothing: float) -> Self:
        if not isinstance(families, Mapping):
            return cls(Naive(_stand_in(option := _parsed(families)), smoothing), option)
        parsed = {key: _parsed(option) for key, option in families.items()}
        return cls(
            Naive({key: _stand_in(choice) for key, choice in parsed.items()}, smoothing), parsed
        )

    @property
    def _options(self) -> list[Any]:
        return list(self.families.values()) if isinstance(self.families, dict) else [self.families]

    @property
    def is_auto(self) -> bool:
        return "auto" in self._options

    @property
    def is_plain(self) -> bool:
        return not (self.is_auto or any(isinstance(option, _Family) for option in self._options))

    @property
    def adds_up(self) -> bool:
        """Whether every family has a closed form, and is known before the rows are seen."""
        families = [option for option in self._options if isinstance(option, _Family)]
        closed = (ClosedFormLearner.suits(family.family, dict(family.fixed)) for family in families)
        return not self.is_auto and all(closed)

    def reading(self) -> Reading:
        return self.plain.reading()

    def _by_cell(self, schema: Schema) -> dict[int, Any]:
        """The option of each column of numbers."""
        numbers = schema.cells_of("number").tolist()
        if not isinstance(self.families, dict):
            return dict.fromkeys(numbers, self.families)
        named = dict(zip(cells_named(schema, self.families), self._options, strict=True))
        return {cell: named.get(cell) for cell in numbers}

    def choosing(self, source: Source) -> Self:
        cells = [cell for cell, choice in self._by_cell(source.schema).items() if choice == "auto"]
        chosen = choose_families(source, np.array(cells, dtype=np.int64))
        return dataclasses.replace(self, chosen=chosen)

    def _learner(self, option: _Family, cells: list[int], schema: Schema) -> FamilyLearner:
        family, fixed = option.family, dict(option.fixed)
        if ClosedFormLearner.suits(family, fixed):
            return ClosedFormLearner(np.array(cells), schema, family, fixed, self.plain.smoothing)
        return NewtonLearner(np.array(cells), schema, family, fixed)

    def plan(self, schema: Schema, n_classes: int) -> Plan:
        if self.is_auto and self.chosen is None:
            raise ValueError(NOT_ADDITIVE)
        options, cells = self._by_cell(schema), dict[_Family, list[int]]()
        for cell, name in (self.chosen or {}).items():
            options[cell] = name if name == "normal" else _Family(FAMILIES[name])
        for cell, option in options.items():
            if isinstance(option, _Family):
                cells.setdefault(option, []).append(cell)
        learners = [self._learner(option, places, schema) for option, places in cells.items()]
        if len({kind.family.name for kind in cells}) < len({kind.family for kind in cells}):
            raise ValueError("Two different families have one name. Give each a name of its own.")
        plan = self.plain.plan(schema, n_classes)
        taken = [j for places in cells.values() for j in places]
        rest = [
            DiagonalLearner(np.setdiff1d(learner.columns, taken).astype(np.int64))
            if learner.name == DiagonalLearner.name
            else learner
            for learner in plan.learners
        ]
        return assemble(plan.owners, *rest, *learners)


def family_names(model: Model) -> dict[Any, str]:
    """The family of each column, by name or, if the columns have none, by position."""
    schema, names = model.schema, model.families
    keys = [column.name for column in schema.columns] if schema.named else schema.positions
    return {key: names[cell] for cell, key in enumerate(keys)}
