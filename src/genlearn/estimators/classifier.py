"""What every generative classifier has in common."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from genlearn.core import Floats
from genlearn.core.limits import REGRESSION
from genlearn.core.loss import as_loss, as_priors
from genlearn.core.messages import show, warn
from genlearn.core.options import require_choice, setting
from genlearn.estimators.density import DensityEstimator
from genlearn.estimators.on_dask import averaged, rowwise
from genlearn.estimators.options import CLASSIFIER_ATTRIBUTES
from genlearn.evaluation.quality import Truth
from genlearn.files.tables import open_table
from genlearn.models.model import Model
from genlearn.queries import decisions
from genlearn.queries.explanations import explanation_table
from genlearn.queries.shift import estimate_priors
from genlearn.sources.base import Source
from genlearn.sources.unlabeled import first_unlabeled
from genlearn.tables.libraries import backend_of
from genlearn.tables.schema import Column, Reading

_FEW_CLASSES = 20


def require_target(y: Any, estimator: object) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None. Give "
            "the labels, or the name of their column."
        )
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)


def require_classes(target: Column, n_rows: int, least: int = 2) -> None:
    """Refuse a target that holds measurements, or fewer than `least` classes."""
    name, classes = show(target.name), target.levels
    if not classes:
        raise ValueError(f"The target {name} is empty (None or NaN) in every row.")
    fractions = [label for label in classes if isinstance(label, float) and not label.is_integer()]
    if np.isinf(fractions).any():
        raise ValueError(f"The target {name} holds an infinite value. Give those rows a class.")
    if fractions and len(classes) > max(2, n_rows / 2):
        raise ValueError(
            f"Unknown label type: the target {name} is continuous, with {len(classes):,} values "
            f"such as {fractions[0]} in {n_rows:,} rows. Use {REGRESSION}. Or group them into "
            "classes."
        )
    if len(classes) < least:
        raise ValueError(
            f"The target {name} has only one class, {show(classes[0])}. A classifier needs rows "
            "of two or more."
        )


def warn_of_quantity(target: Column) -> None:
    """Many numbers are classes only if they look like codes, which are small and whole."""
    values, count = np.array(target.levels), len(target.levels)
    if count <= _FEW_CLASSES or values.dtype.kind not in "iuf":
        return
    if (values % 1).any() or abs(values).max() > 3 * count:
        warn(
            f"The target {show(target.name)} has {count:,} different numbers, from "
            f"{show(values.min())} to {show(values.max())}, and each is taken for a class. If it "
            f"is a quantity, use {REGRESSION}. If they are classes, write them as text."
        )


class GenerativeClassifier(ClassifierMixin, DensityEstimator):
    """A model of p(x, y) that decides by the plug-in Bayes rule."""

    _attributes = CLASSIFIER_ATTRIBUTES

    priors: Any
    loss: Any
    missing: str
    unlabeled: str

    def _reading(self) -> Reading:
        return Reading()

    def _learn(self, source: Source) -> Model:
        raise NotImplementedError

    def _full_reading(self) -> Reading:
        require_choice("missing", self.missing, ("ignore", "evidence"))
        require_choice("unlabeled", self.unlabeled, ("error", "use"))
        return dataclasses.replace(self._reading(), flags=self.missing == "evidence")

    def _check_labels(self, source: Source, least: int) -> None:
        assert source.target is not None
        require_classes(source.target, source.n_rows, least)
        if source.has_unlabeled and self.unlabeled == "error":
            raise ValueError(
                f"The target {show(source.target.name)} is empty (None or NaN) in some rows. Label "
                f"or drop them, or let them help the fit with {setting('unlabeled', 'use')}. "
                + first_unlabeled(source)
            )

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self.classes_, self.priors_ = model.labels, model.priors
        self.actions_ = decisions.actions_of(model, decisions.loss_of(model))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit p(x, y) to a raw table.

        `y` and `sample_weight` are values or names of columns of `X`. Weights are frequencies.
        """
        require_target(y, self)
        with self._source(X, y, sample_weight, self._full_reading()) as source:
            self._check_labels(source, least=2)
            assert source.target is not None
            warn_of_quantity(source.target)
            # A wrong loss or priors should be refused before a long fit, and not after it.
            as_loss(self.loss, source.target.levels)
            if self.priors is not None:
                as_priors(self.priors, source.target.levels)
            model = self._learn(source)
        self._adopt(model.deciding_by(self.priors, self.loss))
        self._backend = backend_of(X)
        self._warn_unless_converged("Some column may have too few observed cells in a class.")
        return self

    @rowwise
    def predict_proba(self, X: Any, priors: Any = None) -> Floats:
        """The posterior of each class, in the order of `classes_`."""
        return decisions.posterior(self._rows(X), priors)

    @rowwise
    def predict_log_proba(self, X: Any, priors: Any = None) -> Floats:
        return decisions.log_posterior(self._rows(X), priors)

    @rowwise
    def predict(self, X: Any) -> NDArray[Any]:
        """The class of least expected loss; the likeliest if some class is not an action."""
        best = decisions.best_class(self.predict_proba(X), self._fitted.loss)
        return self.classes_[best]

    @rowwise
    def expected_loss(self, X: Any, loss: Any = None, priors: Any = None) -> Floats:
        """Each action's expected loss. Columns follow the loss's own order of actions."""
        table = decisions.loss_of(self._fitted, loss)
        return decisions.expected_loss(self.predict_proba(X, priors), table)

    @rowwise
    def decide(self, X: Any, loss: Any = None, priors: Any = None) -> NDArray[Any]:
        """The action of least expected loss, which need not be a class. Ties go to the first."""
        table = decisions.loss_of(self._fitted, loss)
        risks = decisions.expected_loss(self.predict_proba(X, priors), table)
        return np.asarray(decisions.actions_of(self._fitted, table)[risks.argmin(axis=1)])

    def explain(self, X: Any, *, classes: bool = False, rng: Any = 0) -> Any:
        """Each column's share of the log-odds of `predict`'s class against the likeliest other.

        The table has a column for each input and then "prior"; each row adds up to its log-odds.
        With `classes`, the columns "chosen" and "runner_up" follow. Shares are Shapley values,
        which `rng` samples for more than ten columns, unless the model is naive Bayes.
        """
        return explanation_table(self._rows(X), classes=classes, rng=rng)

    def estimate_priors(self, X: Any) -> Floats:
        """The class shares of unlabelled rows, assuming that only the shares have changed."""
        return estimate_priors(self._rows(X))

    @averaged
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict` over the rows that have a label."""
        table, model = open_table(X), self._fitted
        truth = Truth.beside(table, y, sample_weight)
        best = decisions.best_class(self.predict_proba(table), model.loss)
        return truth.accuracy(best, model.classes)
