"""Naive Bayes."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from genlearn.estimators.incremental import IncrementalClassifier
from genlearn.learning.classes import fit_model
from genlearn.learning.family_recipe import NOT_ADDITIVE, NaiveFamilies, family_names
from genlearn.learning.recipes import Naive
from genlearn.learning.sparse import fit_sparse
from genlearn.models.model import Model
from genlearn.queries.rows import Rows
from genlearn.queries.sparse import SparseRows
from genlearn.sources.base import Source
from genlearn.sources.sparse import Sparse, SparseTable
from genlearn.tables.libraries import is_sparse

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _also_sparse(method: _Method) -> _Method:
    @functools.wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        table = SparseTable(X, self.n_threads) if is_sparse(X) else X
        return method(self, table, *args, **options)

    return cast(_Method, wrapper)


class _UnavailableError(AttributeError, ValueError):
    """To scikit-learn's `hasattr` the method is absent, and to its caller the options are wrong."""


class _IfAdditive:
    """`partial_fit`, for the families that allow it."""

    def __get__(self, estimator: "NaiveBayes | None", owner: type) -> Any:
        try:
            recipe = None if estimator is None else estimator._recipe()
        except ValueError:
            # The call will name the mistake.
            recipe = None
        if isinstance(recipe, NaiveFamilies) and not recipe.adds_up:
            raise _UnavailableError(NOT_ADDITIVE)
        return IncrementalClassifier.partial_fit.__get__(estimator, owner)


class NaiveBayes(IncrementalClassifier):
    """Columns are independent within a class.

    Parameters
    ----------
    families : None, "auto", a family, or a mapping from column to any of these
        By default numbers are "normal" and all else is "categorical". A family is a name, a class,
        or a pair of one and its fixed parameters: ``("binomial", {"trials": 10})``. "auto" chooses
        by BIC, and its choice may change between releases. A "bernoulli" column of numbers is
        present where it is above 0. The "multinomial" columns are counts that share one total,
        such as a text's words. Either of those two names alone also takes a sparse matrix.
    smoothing : float
        Added to the count of each level of a categorical or Bernoulli column, and to the total of
        each multinomial column. Unless it is 0, a class whose counts are all 0 allows others too.

    Attributes
    ----------
    families_ : dict
        The name of each column's family.

    Examples
    --------
    >>> table = {"colour": ["red", "red", "blue", None], "size": [1.0, 1.2, 3.1, 2.9]}
    >>> model = NaiveBayes().fit(table, ["cherry", "cherry", "plum", "plum"])
    >>> model.predict({"colour": [None], "size": [3.0]}).tolist()
    ['plum']
    """

    def __init__(
        self,
        *,
        families: Any = None,
        smoothing: float = 1.0,
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.families, self.smoothing = families, smoothing
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.random_state, self.n_threads = random_state, n_threads

    partial_fit = _IfAdditive()
    # Decisions follow from these methods. All others need every cell, and refuse sparse rows.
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

    def _match(self, X: Any) -> Rows:
        if isinstance(X, SparseTable):
            return SparseRows(self._fitted, X, self.n_threads)
        return super()._match(X)

    @property
    def families_(self) -> dict[Any, str]:
        return family_names(self._fitted)

    def _recipe(self) -> Naive | NaiveFamilies:
        recipe = NaiveFamilies.of(self.families, self.smoothing)
        return recipe.plain if recipe.is_plain else recipe

    def _learn(self, source: Source) -> Model:
        recipe = self._recipe()
        if isinstance(source, Sparse):
            return fit_sparse(source, recipe)
        if isinstance(recipe, NaiveFamilies) and recipe.is_auto:
            return fit_model(source, recipe.choosing(source))
        return super()._learn(source)
