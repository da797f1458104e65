"""Empirical risk minimisation on one column."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from genlearn.core.arrays import Floats
from genlearn.core.loss import as_loss
from genlearn.core.messages import show, show_all, warn
from genlearn.distributions.likelihood.profile import normal_point
from genlearn.estimators.base import FittedModel
from genlearn.estimators.classifier import require_classes, require_target
from genlearn.estimators.on_dask import rowwise
from genlearn.io.sources.base import as_is
from genlearn.io.tables import open_table
from genlearn.model.classical.threshold import ThresholdRule, class_costs, fit_threshold
from genlearn.model.model import Model
from genlearn.model.queries.quality import Truth
from genlearn.table.schema import Column, Reading


class ThresholdClassifier(ClassifierMixin, FittedModel):
    """The cut of one column that makes the least loss on the training rows, found exactly.

    It assumes nothing of the classes' distributions, and so has no density or posteriors. An
    empty cell says nothing of the cut, and gets the class that costs least over all training rows.

    Parameters
    ----------
    column : int or str
        The position or name of a column of numbers or dates. The others are ignored.
    loss : square array or nested mapping, optional
        ``loss[true class][action]``. By default every mistake costs 1.
    direction : "auto", 1 or -1
        Whether the second of `classes_` lies above the threshold (1) or below it (-1).
    random_state, n_threads : int, optional
        As for every estimator. Neither changes the result.

    Attributes
    ----------
    threshold_, direction_ : float, int
        The second class is predicted where ``direction_ * (x - threshold_) > 0``. The threshold
        lies midway between two training values, or at infinity if one class is best throughout.
    empirical_risk_ : float
        The mean loss on the training rows.

    Examples
    --------
    >>> model = ThresholdClassifier().fit([[1], [2], [3], [4], [9]], ["a", "a", "b", "b", "a"])
    >>> model.threshold_, model.direction_, model.empirical_risk_
    (2.5, 1, 0.2)
    """

    _parts = (ThresholdRule,)

    def __init__(
        self,
        *,
        column: int | str = 0,
        loss: Any = None,
        direction: int | str = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.column, self.loss, self.direction = column, loss, direction
        self.random_state, self.n_threads = random_state, n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.poor_score = False, True
        return tags

    @property
    def _rule(self) -> ThresholdRule:
        return self._fitted.part(ThresholdRule)

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.classes_, rule = model.labels, self._rule
        self.threshold_, self.direction_ = rule.threshold, rule.direction
        self.empirical_risk_ = rule.risk
        return self

    def _costs(self, target: Column) -> Floats:
        if len(target.levels) > 2:
            raise ValueError(
                f"Only binary classification is supported. The target {show(target.name)} has the "
                f"classes {show_all(target.levels)}: group them into two."
            )
        loss = as_loss(self.loss, target.levels)
        if (loss.class_actions < 0).any():
            warn(
                "A threshold chooses between the two classes, and they are not both among the "
                f"loss's actions ({show_all(loss.actions)}). Every mistake costs 1 instead."
            )
        return class_costs(loss)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` and `sample_weight` are values or names of columns. Weights are frequencies."""
        require_target(y, self)
        if self.direction not in ("auto", 1, -1):
            raise ValueError(f'direction must be "auto", 1 or -1, not {show(self.direction)}.')
        if not isinstance(self.column, str | int | np.integer):
            raise ValueError(f"column must be one name or position, not {show(self.column)}.")
        directions = (1, -1) if self.direction == "auto" else (int(self.direction),)
        # A table without columns is refused as such, and not for lacking this one.
        kinds = {} if getattr(X, "shape", ())[1:] == (0,) else {self.column: "number"}
        reading = Reading(kinds, default="ignored")
        with self._source(X, y, sample_weight, reading) as source:
            target = source.target
            assert target is not None
            require_classes(target, source.n_rows)
            if source.has_unlabeled:
                raise ValueError(
                    f"The target {show(target.name)} is empty (None or NaN) in some rows. Label "
                    "or drop them."
                )
            facts = source.schema, target, self._costs(target), directions
            return self._adopt(source.on_sample(functools.partial(fit_threshold, *facts), as_is))

    @rowwise
    def decision_function(self, X: Any) -> Floats:
        """``direction_ * (x - threshold_)``, which is positive for the second class.

        It is 1 or -1 where the threshold is infinite, and next to 0 for an empty cell.
        """
        cut = self._rule.cut
        margins: Floats = self._rows(X).collect(lambda cells: cut.margins(cells[:, 0]))
        return margins

    @rowwise
    def predict(self, X: Any) -> NDArray[Any]:
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict` over the rows that have a label."""
        table = open_table(X, self._fitted.schema)
        second = (self.decision_function(table) > 0).astype(np.int64)
        return Truth.beside(table, y, sample_weight).accuracy(second, self._fitted.classes)

    def excess_risk_bound(self, level: float = 0.95) -> float:
        """With probability `level`, the true risk is within this of the best threshold's.

        It holds for any distribution of independent rows, and is about those that have a value.
        For m rows and the loss 1 it is ``sqrt(8 * log(2 / (1 - level)) / m)``, and at most 1.
        """
        normal_point(level)
        return self._rule.excess_risk_bound(level)
