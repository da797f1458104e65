"""A fitted model: everything that queries need, and nothing of scikit-learn."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Floats
from genlearn.core.arrays import require_shape, safe_log
from genlearn.core.levels import Level
from genlearn.core.loss import Loss, as_loss, as_priors
from genlearn.learning.plan import Summary
from genlearn.models.blend import Blend
from genlearn.models.joint import Joint
from genlearn.models.warp import Warp
from genlearn.tables.schema import Column, Schema
from genlearn.tables.survey import Survey


@dataclass(frozen=True, eq=False)
class Training:
    """How the fit went. `mass` is each class's total weight.

    `log_likelihood` is None for a closed form, which never scores its rows.
    """

    mass: Floats
    n_iter: int = 1
    converged: bool = True
    log_likelihood: float | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """`joint` is the density of encoded rows, after `warp` if there is one.

    `target` has the classes as its levels, and is None for a model without any. `summary` is
    kept where it does not depend on the estimate, for adding rows and for standard errors. With a
    `blend`, posteriors come from that and not from `joint`.
    """

    schema: Schema
    target: Column | None
    survey: Survey
    joint: Joint
    training: Training
    summary: Summary | None = None
    loss: Loss | None = None
    warp: Warp | None = None
    blend: Blend | None = None

    def check(self) -> None:
        """Raise unless the parts fit together; for models that come from outside."""
        widths, n_classes = self.schema.widths, max(len(self.classes), 1)
        self.joint.check(widths, n_classes)
        if self.blend is not None:
            self.blend.check(widths, n_classes)
        if self.warp is not None and widths[self.warp.columns].any():
            raise ValueError("A warp applies to a column of categories.")
        require_shape("the survey", self.survey.low, len(widths))
        require_shape("the class weights", self.training.mass, n_classes)
        if self.loss is not None and self.loss.classes != self.classes:
            raise ValueError("The loss is for other classes.")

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
        return safe_log(self.joint.priors)

    def deciding_by(self, priors: Any = None, loss: Any = None) -> Self:
        """The same model with other priors or another loss, as users write them; None keeps."""
        changes: dict[str, Any] = {}
        if priors is not None:
            shares = as_priors(priors, self.classes)
            changes["joint"] = dataclasses.replace(self.joint, priors=shares)
        if loss is not None:
            changes["loss"] = as_loss(loss, self.classes)
        return dataclasses.replace(self, **changes) if changes else self

    def latent(self, cells: Floats) -> Floats:
        """The rows as `joint` sees them."""
        return cells if self.warp is None else self.warp.forward(cells)

    def class_scores(self, cells: Floats) -> Floats:
        """What the posterior is made of: log p(x | class) up to a constant a row, (classes, n)."""
        if self.blend is not None:
            return self.blend.class_scores(cells)
        return self.joint.class_log_prob(self.latent(cells), relative=True)


def label_array(target: Column) -> NDArray[Any]:
    numeric = target.dtype.startswith(("int", "uint", "float"))
    return level_array(target.levels, target.dtype if numeric else None)


def level_array(levels: tuple[Level, ...], dtype: str | None = None) -> NDArray[Any]:
    """An array of levels; of objects where NumPy would otherwise change their types."""
    types = {type(level) for level in levels}
    if dtype or types in ({str}, {int}, {float}, {bool}, {int, float}):
        return np.array(levels, dtype=dtype)
    return np.fromiter(levels, dtype=object, count=len(levels))
