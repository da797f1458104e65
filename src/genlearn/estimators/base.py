"""The fitted state of an estimator, and how tables reach it."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from genlearn.core.messages import warn
from genlearn.core.threads import thread_count
from genlearn.learning.model import Model
from genlearn.queries.rows import Rows
from genlearn.tables.opening import open_source
from genlearn.tables.schema import Reading, WidthError
from genlearn.tables.sources import Source


class FittedModel(BaseEstimator):
    """Holds options and, once fitted, one `Model`, from which every answer comes."""

    n_threads: int | None
    _model: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _fitted(self) -> Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit first."
            ) from None

    def _adopt(self, model: Model) -> Self:
        """Take `model` as the fitted state. Nothing else sets any, so a failed fit changes none."""
        self._model = model
        self.n_features_in_ = len(model.schema.inputs)
        self.n_iter_, self.converged_ = model.training.n_iter, model.training.converged
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array([c.name for c in model.schema.inputs], dtype=object)
        return self

    def _warn_unless_converged(self, remedy: str) -> None:
        if not self.converged_:
            warn(
                f"{type(self).__name__} had not converged after {self.n_iter_:,} steps, so its "
                f"estimate is not the maximum. {remedy}",
                ConvergenceWarning,
            )

    @contextlib.contextmanager
    def _source(self, X: Any, y: Any, weights: Any, reading: Reading) -> Iterator[Source]:
        n_threads = thread_count(self.n_threads)
        try:
            source = open_source(X, y, weights, reading, n_threads)
        except WidthError as error:
            raise error.of(type(self).__name__) from None
        with contextlib.closing(source):
            yield source

    def _rows(self, X: Any) -> Rows:
        try:
            return Rows(self._fitted, X, self.n_threads)
        except WidthError as error:
            raise error.of(type(self).__name__) from None
