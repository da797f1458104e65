"""The fitted state of an estimator, and how tables reach it."""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from genlearn.core import limits
from genlearn.core.docstrings import document
from genlearn.core.messages import warn
from genlearn.core.threads import thread_count
from genlearn.estimators.options import ATTRIBUTES, OPTIONS
from genlearn.models.abilities import Part
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.queries.rows import Rows
from genlearn.sources.base import Source
from genlearn.sources.opening import open_source
from genlearn.sources.sparse import ONLY_COUNTS
from genlearn.storage import legacy
from genlearn.tables.libraries import POLARS, is_dask, is_sparse
from genlearn.tables.schema import Reading, WidthError


def _require_within_limits(source: Source) -> None:
    widest = int(source.schema.widths.argmax())
    limits.require_few_levels(source.schema.cell_name(widest), source.schema.widths[widest])
    if source.target is not None:
        limits.require_few_classes(source.target.name, source.n_classes)


class FittedModel(BaseEstimator):
    """Holds options and, once fitted, one `Model`, from which every answer comes."""

    n_threads: int | None
    _model: Model
    # The options as they were at the fit, which `set_params` does not reach.
    _options: dict[str, Any]
    # The library of the training table, in which new rows are given back.
    _backend = POLARS
    # The parts without which a model is not of this estimator.
    _parts: ClassVar[tuple[type[Part], ...]] = (Mixture,)
    _attributes: ClassVar[dict[str, str]] = ATTRIBUTES

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            names = [name for name in inspect.signature(cls).parameters if name in OPTIONS]
            document(cls, "Parameters", {name: OPTIONS[name] for name in names})
            document(cls, "Attributes", cls._attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.estimator_state(type(self), state))
        if "_model" in state:
            # A pickle may be older than some options, or than this record of them.
            self._options = self.get_params(deep=False) | state.get("_options", {})

    @property
    def _fitted(self) -> Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit first."
            ) from None

    def _as_fitted(self) -> Self:
        """A copy whose options are those that gave its model, whatever has been set since."""
        _, fitted = self._fitted, copy.copy(self)
        fitted.__dict__.update(self._options, n_threads=self.n_threads)
        return fitted

    def _adopt(self, model: Model) -> Self:
        """Take `model` as the fitted state. Nothing else sets any, so a failed fit changes none."""
        for part in self._parts:
            if not model.has(part):
                raise ValueError(
                    f"The model file is damaged: its {type(self).__name__} has no {part.__name__}."
                )
        self._model, self._options = model, copy.deepcopy(self.get_params(deep=False))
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
        if is_sparse(X) and not self.__sklearn_tags__().input_tags.sparse:
            raise ValueError(ONLY_COUNTS)
        try:
            source = open_source(X, y, weights, reading, n_threads)
        except WidthError as error:
            raise error.of(type(self).__name__) from None
        with contextlib.closing(source):
            _require_within_limits(source)
            yield source

    def _match(self, X: Any) -> Rows:
        if is_sparse(X):
            raise ValueError(
                f"This query of {type(self).__name__} does not take sparse input. Make the rows "
                "that you need dense with X.toarray()."
            )
        if is_dask(X):
            raise ValueError(
                "This query needs its rows in one place, and would gather them from the cluster. "
                "If they fit into memory, pass X.compute(), or else a sample of them."
            )
        return Rows(self._fitted, X, self.n_threads)

    def _rows(self, X: Any) -> Rows:
        try:
            return self._match(X)
        except WidthError as error:
            raise error.of(type(self).__name__) from None
