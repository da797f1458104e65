"""A fitted model: everything that queries need, and nothing of scikit-learn."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats, require_shape, safe_log
from genlearn.core.levels import Level
from genlearn.core.loss import Loss, as_loss, as_priors
from genlearn.core.records import Part, record
from genlearn.mixture.factors.shrinkage import RULE, RULES
from genlearn.mixture.factors.statistics import Summary
from genlearn.mixture.search import BicTable
from genlearn.model.abilities import ClassScorer, Density
from genlearn.model.density import Mixture
from genlearn.rules.links import Links
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import Survey

_Part = TypeVar("_Part", bound=Part)


@record("training", mass="classes >=0", log_likelihood="inf nan")
@dataclass(frozen=True, eq=False)
class Training:
    """How the fit went. `mass` is each class's total weight.

    `log_likelihood` is None for a closed form, which never scores its rows. `unlabeled` says
    whether rows without a label took part, where that is known. `rule` is what shrinkage="auto"
    meant, and holds for any rows that are added.
    """

    mass: Floats
    n_iter: int = 1
    converged: bool = True
    log_likelihood: float | None = None
    unlabeled: bool | None = None
    rule: str = RULE
    bic_table: BicTable | None = None


class UnableError(ValueError):
    """No part of a model has the ability that a query needs."""


@record("model")
@dataclass(frozen=True, eq=False)
class Model:
    """A table's columns, and the `parts` that were learnt. The first with an ability answers.

    `target` has the classes as its levels, and is None for a model without any. That of a
    regression is a number. `summary` is
    kept where it does not depend on the estimate, for adding rows and for standard errors.
    """

    schema: Schema
    target: Column | None
    survey: Survey
    training: Training
    parts: tuple[Part, ...]
    summary: Summary | None = None
    loss: Loss | None = None

    def check(self) -> None:
        """Raise unless the parts fit together; for models that come from outside."""
        widths, n_classes = self.schema.widths, max(len(self.classes), 1)
        if not self.parts:
            raise ValueError("The model has no parts.")
        for part in self.parts:
            part.check(widths, n_classes)
        require_shape("the survey", self.survey.low, len(widths))
        require_shape("the class weights", self.training.mass, n_classes)
        if self.training.rule not in RULES:
            raise ValueError("The rule of shrinkage is not known.")
        if self.loss is not None and self.loss.classes != self.classes:
            raise ValueError("The loss is for other classes.")

    def has(self, ability: Callable[..., Part]) -> bool:
        return any(isinstance(part, cast(type, ability)) for part in self.parts)

    def part(self, ability: Callable[..., _Part], subject: str = "This model") -> _Part:
        """The first part of that class. `subject` is what an error calls the model."""
        kind = cast(type[_Part], ability)
        for part in self.parts:
            if isinstance(part, kind):
                return part
        why = "" if self.has(Density) else " has no likelihood, so it"
        remedy = "Train another kind of model, such as the default."
        if self.target is not None and self.target.kind == "number":
            why, remedy = " models only its target, so it", "Train a model with no target for that."
        raise UnableError(f"{subject}{why} cannot {kind.does}. {remedy}")

    @cached_property
    def mixture(self) -> Mixture:
        """The part with exact marginals, components and parameters."""
        return self.part(Mixture)

    @cached_property
    def links(self) -> Links:
        return self.part(Links) if self.has(Links) else Links()

    @cached_property
    def scorer(self) -> ClassScorer:
        return self.part(ClassScorer)

    @cached_property
    def size(self) -> int:
        return max(part.size for part in self.parts)

    @cached_property
    def families(self) -> dict[int, str]:
        """What each cell is modelled as."""
        width = len(self.schema.widths)
        return {j: name for part in self.parts[::-1] for j, name in part.families(width).items()}

    def require_cells(self) -> None:
        """Raise unless a row's cells can be taken one by one."""
        for part in self.parts:
            part.require_cells()

    def unsupported(self, cells: Floats) -> dict[int, float]:
        """By cell, a value that the model does not allow, and that therefore counts as empty."""
        return {j: value for part in self.parts for j, value in part.unsupported(cells).items()}

    @cached_property
    def priors(self) -> Floats:
        held = (part.priors for part in self.parts if part.priors is not None)
        return next(held, self.training.mass / self.training.mass.sum())

    @property
    def classes(self) -> tuple[Level, ...]:
        return () if self.target is None else self.target.levels

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes, as an array of the type that they came in."""
        assert self.target is not None
        return label_array(self.target)

    @cached_property
    def log_priors(self) -> Floats:
        return safe_log(self.priors)

    def deciding_by(self, priors: Any = None, loss: Any = None) -> Self:
        """The same model with other priors or another loss, as users write them; None keeps."""
        changes: dict[str, Any] = {}
        if priors is not None:
            shares = as_priors(priors, self.classes)
            changes["parts"] = tuple(part.with_priors(shares) for part in self.parts)
        if loss is not None:
            changes["loss"] = as_loss(loss, self.classes, by_row=True)
        return dataclasses.replace(self, **changes) if changes else self


def label_array(target: Column) -> NDArray[Any]:
    numeric = target.dtype.startswith(("int", "uint", "float"))
    return level_array(target.levels, target.dtype if numeric else None)


def level_array(levels: tuple[Level, ...], dtype: str | None = None) -> NDArray[Any]:
    """An array of levels; of objects where NumPy would otherwise change their types."""
    types = {type(level) for level in levels}
    if dtype or types in ({str}, {int}, {float}, {bool}, {int, float}):
        array = np.array(levels, dtype=dtype)
        # Floats, which NumPy falls back on, would change a huge whole number.
        if dtype or array.tolist() == list(levels):
            return array
    return np.fromiter(levels, dtype=object, count=len(levels))
