"""A fitted model: everything that queries need, and nothing of scikit-learn."""

import dataclasses
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats, Ints, require_shape, safe_log
from genlearn.core.levels import Level
from genlearn.core.loss import Loss, as_loss, as_priors
from genlearn.core.records import Part, record
from genlearn.mixture.factors.shrinkage import RULE, RULES
from genlearn.mixture.factors.statistics import Summary
from genlearn.mixture.search import BicTable
from genlearn.model.abilities import ClassScorer, Density, Lazy
from genlearn.model.density import Mixture
from genlearn.rules.links import Links
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import Survey

_Part = TypeVar("_Part", bound=Part)
# About how many components a mixture has, before it is learnt.
_USUAL_SIZE = 256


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


class Deferred(Lazy):
    """Stands for a part of the class `kind`, which `learn` makes at first use, or finds none."""

    def __init__(
        self, kind: type[Part], learn: Callable[[], Part | None], priors: Floats | None = None
    ) -> None:
        self.kind, self._learn, self._priors = kind, learn, priors
        self._learnt: list[Part | None] = []
        self._lock = threading.Lock()

    def get(self) -> Any:
        with self._lock:
            if not self._learnt:
                part, priors = self._learn(), self._priors
                self._learnt.append(part if priors is None else part and part.with_priors(priors))
        return self._learnt[0]

    def settled(self) -> Any:
        return part.settled() if isinstance(part := self.get(), Lazy) else part

    def check(self, widths: Ints, n_classes: int) -> None:
        """No file holds one."""

    @property
    def size(self) -> int:
        return _USUAL_SIZE

    @property
    def priors(self) -> Floats | None:
        return self._priors

    def with_priors(self, priors: Floats) -> Self:
        return type(self)(self.kind, self.get, priors)

    def families(self, width: int) -> dict[int, str]:
        return {} if self.kind.families is Part.families else dict(self.get().families(width))

    def facts(self) -> dict[str, Any]:
        return {} if self.kind.facts is Part.facts else dict(self.get().facts())


def _able(part: Part, ability: Any) -> bool:
    return issubclass(part.kind if isinstance(part, Deferred) else type(part), ability)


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

    # Whether the model chose its own form. One that a user chose is taken at its word.
    automatic: ClassVar[bool] = False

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
        return any(_able(part, ability) for part in self.parts)

    def find(self, ability: Callable[..., _Part]) -> _Part | None:
        """The first part of that class, which is learnt now if it was deferred."""
        able = (part for part in self.parts if _able(part, ability))
        learnt = (part.get() if isinstance(part, Deferred) else part for part in able)
        return cast("_Part | None", next(filter(None, learnt), None))

    def adding(self, *parts: Part) -> Self:
        return dataclasses.replace(self, parts=(*self.parts, *parts)) if parts else self

    def with_whole(self, whole: "Model") -> Self:
        table = dataclasses.replace(self.part(WholeTable), model=whole)
        return self.without(WholeTable).adding(table)

    def without(self, ability: Callable[..., Part]) -> Self:
        return dataclasses.replace(
            self, parts=tuple(p for p in self.parts if not _able(p, ability))
        )

    @property
    def whole(self) -> "Model":
        """The model that knows most of all columns together. It may have the target as a column."""
        table = self.find(WholeTable)
        return self if table is None else table.model

    def settled(self) -> Self:
        """With every part learnt, and so with no training row within reach."""
        parts = (part.settled() if isinstance(part, Lazy) else part for part in self.parts)
        return dataclasses.replace(self, parts=tuple(filter(None, parts)))

    def part(self, ability: Callable[..., _Part], subject: str = "This model") -> _Part:
        """What `find` gives, or an error that calls the model `subject`."""
        kind = cast(type[_Part], ability)
        if (part := self.find(ability)) is not None:
            return part
        why = "" if self.has(Density) else " has no likelihood, so it"
        remedy = "Train another kind of model, such as the default."
        if self.target is not None and self.target.kind == "number":
            why, remedy = " models only its target, so it", "Fit it again, or fit AutoDensity."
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


@record("whole_table")
@dataclass(frozen=True, eq=False)
class WholeTable(Lazy):
    """The `model` of a table with no target, whose cell `cell` is this model's target."""

    model: Model
    cell: int

    does = "answer about its other columns"

    def check(self, widths: Ints, n_classes: int) -> None:
        self.model.check()
        whole = self.model.schema.widths
        if not 0 <= self.cell < len(whole) or not np.array_equal(self.narrowed(whole), widths):
            raise ValueError("The model of the whole table is for other columns.")

    def settled(self) -> Self:
        return dataclasses.replace(self, model=self.model.settled())

    def widened(self, cells: Floats, target: Floats | float = np.nan) -> Floats:
        return np.insert(cells, self.cell, target, axis=1)

    def narrowed(self, by_cell: NDArray[Any]) -> NDArray[Any]:
        return np.delete(by_cell, self.cell, axis=-1)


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
