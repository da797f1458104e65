"""Classifiers with one component a class, whose statistics add up exactly."""

import dataclasses
from typing import Any, Self

from genlearn.core.levels import in_order, positions
from genlearn.core.messages import show
from genlearn.estimators.classifier import GenerativeClassifier, require_target, warn_of_quantity
from genlearn.learning.classes import fit_model
from genlearn.learning.merging import (
    aggregate_of_model,
    aggregate_of_rows,
    merge_aggregates,
    open_schema,
)
from genlearn.learning.recipes import Recipe
from genlearn.models.model import Model
from genlearn.sources.base import Source
from genlearn.tables.libraries import backend_of
from genlearn.tables.schema import Reading


class IncrementalClassifier(GenerativeClassifier):
    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def _reading(self) -> Reading:
        return self._recipe().reading()

    def _learn(self, source: Source) -> Model:
        return fit_model(source, self._recipe())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one `fit` on all rows so far, or else an error.

        New classes and levels may come in any batch. `classes` declares classes before their
        first row, which `priors` and `loss` need if they name them.
        """
        require_target(y, self)
        reading, recipe = self._full_reading(), self._recipe()
        aggregates = [aggregate_of_model(self._model)] if hasattr(self, "_model") else []
        if aggregates:
            reading = dataclasses.replace(reading, like=open_schema(aggregates[0]))
        declared = () if classes is None else in_order(classes)
        with self._source(X, y, sample_weight, reading) as source:
            self._check_labels(source, least=1)
            aggregates.append(aggregate_of_rows(source, recipe))
        found = aggregates[-1].target.levels
        if declared and (places := positions(found, declared)).min() < 0:
            raise ValueError(
                f"y holds {show(found[places.argmin()])}, which classes does not list."
            )
        if not declared:
            warn_of_quantity(aggregates[-1].target)
        model = merge_aggregates(aggregates, recipe, declared)
        self._adopt(model.deciding_by(self.priors, self.loss))
        self._backend = backend_of(X)
        return self
