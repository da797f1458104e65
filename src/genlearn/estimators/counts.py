"""The methods that also take sparse matrices of counts."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from genlearn.estimators.incremental import IncrementalClassifier
from genlearn.learning.sparse import fit_sparse
from genlearn.models.model import Model
from genlearn.queries.rows import Rows
from genlearn.queries.sparse import SparseRows
from genlearn.sources.base import Source
from genlearn.sources.sparse import Sparse, SparseTable, is_sparse

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _also_sparse(method: _Method) -> _Method:
    @functools.wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        table = SparseTable(X, self.n_threads) if is_sparse(X) else X
        return method(self, table, *args, **options)

    return cast(_Method, wrapper)


class CountingClassifier(IncrementalClassifier):
    """Takes sparse matrices if its `families` are all "multinomial" or all "bernoulli".

    Decisions follow from the methods listed here. All others need every cell, and refuse.
    """

    families: Any

    predict_proba = _also_sparse(IncrementalClassifier.predict_proba)
    predict_log_proba = _also_sparse(IncrementalClassifier.predict_log_proba)
    score_samples = _also_sparse(IncrementalClassifier.score_samples)
    estimate_priors = _also_sparse(IncrementalClassifier.estimate_priors)
    score = _also_sparse(IncrementalClassifier.score)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.families, str) and self.families in ("multinomial", "bernoulli"):
            tags.input_tags.sparse = True
            tags.input_tags.positive_only = self.families == "multinomial"
            # scikit-learn's checks score on normal blobs, which are no counts.
            tags.classifier_tags.poor_score = True
        return tags

    def _learn(self, source: Source) -> Model:
        if isinstance(source, Sparse):
            return fit_sparse(source, self._recipe())
        return super()._learn(source)

    def _match(self, X: Any) -> Rows:
        if isinstance(X, SparseTable):
            return SparseRows(self._fitted, X, self.n_threads)
        return super()._match(X)
