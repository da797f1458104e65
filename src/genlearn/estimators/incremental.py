"""Naive Bayes, LDA and QDA, whose statistics add up exactly over batches and over sites."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone

from genlearn.core.arrays import Floats
from genlearn.core.levels import in_order, positions
from genlearn.core.loss import as_loss, as_priors
from genlearn.core.messages import show
from genlearn.estimators.base import CLASSIFIER_ATTRIBUTES, NORMAL_ATTRIBUTES, as_fitted
from genlearn.estimators.classifier import GenerativeClassifier, refuse_quantity, require_target
from genlearn.estimators.density import NormalComponents
from genlearn.estimators.on_dask import rowwise
from genlearn.io.sources.base import Source
from genlearn.io.sources.sparse import Sparse, SparseTable
from genlearn.mixture.recipes import Discriminant, Naive, Recipe
from genlearn.model.classical.classes import (
    INEXACT,
    Aggregate,
    aggregate_of_model,
    aggregate_of_rows,
    fit_model,
    fit_sparse,
    merge_aggregates,
    open_schema,
)
from genlearn.model.classical.families import NOT_ADDITIVE, NaiveFamilies, family_names
from genlearn.model.classical.threshold import plug_in_threshold
from genlearn.model.model import Model
from genlearn.model.protection.levels import Protection
from genlearn.model.protection.protector import counts_of
from genlearn.model.queries.clusters import Groups, linear_rule
from genlearn.model.queries.description import form_of
from genlearn.model.queries.rows import Rows, SparseRows
from genlearn.table.frames import is_sparse
from genlearn.table.schema import Reading, Schema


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
            counts = [(source.schema, part) for part in counts_of(source)]
        found = aggregates[-1].target.levels
        if declared and (places := positions(found, declared)).min() < 0:
            raise ValueError(
                f"y holds {show(found[places.argmin()])}, which classes does not list."
            )
        if not declared:
            refuse_quantity(aggregates[-1].target, source.n_rows)
        model = merge_aggregates(aggregates, recipe, declared)
        model = _with_counts(model, [self._model] if hasattr(self, "_model") else [], counts)
        return self._adopt_fit(model.deciding_by(self.priors, self.loss), X, identifiers=False)


def _with_counts(
    model: Model, earlier: list[Model], counts: list[tuple[Schema, Protection]]
) -> Model:
    """With the people counted over all rows, unless some earlier model has no such count."""
    if not all(each.has(Protection) or not each.schema.widths.any() for each in earlier):
        return model
    counts = [(m.schema, m.part(Protection)) for m in earlier if m.has(Protection)] + counts
    return model.adding(Protection.merged(model.schema, counts)) if counts else model


# These change nothing in a fit that has a closed form.
_WITHOUT_EFFECT = ("n_threads", "random_state", "unlabeled")


def _options(estimator: IncrementalClassifier) -> dict[str, Any]:
    """Options by their meaning, so that an array equals the mapping that says the same."""
    options, classes = estimator.get_params(), estimator._fitted.classes
    if options["priors"] is not None:
        shares = np.round(as_priors(options["priors"], classes), 14).tolist()
        options["priors"] = dict(zip(classes, shares, strict=True))
    if options["loss"] is not None:
        options["loss"] = as_loss(options["loss"], classes, by_row=True).labelled()
    return {
        name: dict(value) if isinstance(value, Mapping) else value
        for name, value in options.items()
        if name not in _WITHOUT_EFFECT
    }


def _aggregate(estimator: Any, number: int) -> Aggregate:
    name = type(estimator).__name__
    if not hasattr(estimator, "get_params"):
        raise ValueError(
            f"Model {number} is {show(estimator)}, which is no model. Read a file with gl.load."
        )
    if not isinstance(estimator, IncrementalClassifier):
        raise ValueError(
            f"Model {number} ({name}) cannot be merged exactly: it does not come from statistics "
            "that add up. Only NaiveBayes and GaussianDiscriminant merge. Fit others on all the "
            "rows."
        )
    if estimator._fitted.summary is None:
        raise ValueError(
            f"Model {number} cannot be merged exactly. {INEXACT}: fit on all of them, streamed or "
            "on Dask."
        )
    return aggregate_of_model(estimator._fitted)


def _require_alike(first: IncrementalClassifier, other: IncrementalClassifier, number: int) -> None:
    if type(other) is not type(first):
        raise ValueError(
            f"Model 1 is a {type(first).__name__} and model {number} is a "
            f"{type(other).__name__}, which cannot be merged. Fit the same estimator at all sites."
        )
    theirs = _options(other)
    for option, value in _options(first).items():
        if theirs[option] != value:
            raise ValueError(
                f"Model 1 has {option}={show(value)} and model {number} has {option}="
                f"{show(theirs[option])}, so no one fit equals both. Use the same at all sites."
            )


def _require_one_target(aggregates: list[Aggregate]) -> None:
    # "y" stands for labels that came without a name.
    names = sorted({aggregate.target.name for aggregate in aggregates} - {"y"})
    if len(names) > 1:
        raise ValueError(
            f"The models have different targets, {show(names[0])} and {show(names[1])}. If these "
            "are the same thing, give the column one name at all sites."
        )


def merge(models: Iterable[Any]) -> Any:
    """The model that one `fit` on the rows of all `models` would give, or else an error.

    They must be fitted or loaded `NaiveBayes` or `GaussianDiscriminant` models with the same
    options and columns. Their classes, their levels and the order of their columns may differ.

    Parameters
    ----------
    models : fitted estimators

    Examples
    --------
    >>> from genlearn import NaiveBayes
    >>> north = NaiveBayes().fit([[1.0], [2.0], [5.0], [6.0]], ["ash", "ash", "elm", "elm"])
    >>> south = NaiveBayes().partial_fit([[8.0], [9.0]], ["oak", "oak"])
    >>> merge([north, south]).predict([[1.5], [8.5]]).tolist()
    ['ash', 'oak']
    """
    listed = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else []
    if not listed:
        raise ValueError("merge needs a list of one or more fitted models.")
    aggregates = [_aggregate(model, number) for number, model in enumerate(listed, 1)]
    listed = [as_fitted(model) for model in listed]
    first = listed[0]
    for number, other in enumerate(listed[1:], 2):
        _require_alike(first, other, number)
    _require_one_target(aggregates)
    model = merge_aggregates(aggregates, first._recipe())
    model = _with_counts(model, [each._fitted for each in listed], [])
    merged = clone(first)._adopt(model.deciding_by(first.priors, first.loss))
    merged._backend = first._backend
    return merged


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

    Notes
    -----
    Each class gets the estimate that `fit` gives on its rows. A class with too few values for that
    borrows one more row, distributed as the whole column. A training value outside its family's
    support is an error; at prediction, one that no class allows counts as empty. A family that is
    not smooth, such as the Laplace, holds a column's values in memory. "auto" chooses on about
    20,000 rows, and never a family whose support moves, for which BIC does not hold.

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
        personal: Any = "auto",
        min_count: int = 5,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count = personal, min_count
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


class GaussianDiscriminant(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, IncrementalClassifier, NormalComponents
):
    """Numbers are jointly normal within a class; categories ride along as independent columns.

    Parameters
    ----------
    shared : bool
        One covariance for all classes (LDA), or one for each (QDA).
    shrinkage : "auto" or a number from 0 to 1
        The share by which correlations shrink toward zero; 0 is pure maximum likelihood. "auto"
        estimates it, and pulls each class's covariance toward the pooled one by three rows.

    Attributes
    ----------
    coef_, intercept_ : arrays, (classes, numeric columns) and (classes,)
        Of LDA: the log posterior of a whole row is ``coef_ @ x + intercept_``, plus a term for
        each category, up to a constant. Two classes have one line, the second's log-odds.

    Examples
    --------
    >>> model = GaussianDiscriminant().fit([[0.0], [1.0], [4.0], [5.0]], [-1, -1, 1, 1])
    >>> model.predict_proba([[2.5], [float("nan")]]).tolist()
    [[0.5, 0.5], [0.5, 0.5]]
    >>> model.coef_.tolist(), model.intercept_.tolist(), model.transform([[4.5]]).tolist()
    ([[16.0]], [-40.0], [[9.0]])
    """

    _attributes = NORMAL_ATTRIBUTES | CLASSIFIER_ATTRIBUTES

    def __init__(
        self,
        *,
        shared: bool = True,
        shrinkage: float | str = "auto",
        priors: Any = None,
        loss: Any = None,
        missing: str = "ignore",
        unlabeled: str = "error",
        personal: Any = "auto",
        min_count: int = 5,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.personal, self.min_count = personal, min_count
        self.shared, self.shrinkage = shared, shrinkage
        self.priors, self.loss, self.missing, self.unlabeled = priors, loss, missing, unlabeled
        self.random_state, self.n_threads = random_state, n_threads

    def _recipe(self) -> Discriminant:
        return Discriminant(self.shared, self.shrinkage)

    def _linear_rule(self) -> tuple[Floats, Floats]:
        model = self._fitted
        if form_of(model) == "VVV":
            raise AttributeError("QDA's rule is not linear, so it has no coef_ and no intercept_.")
        return linear_rule(model)

    @property
    def coef_(self) -> Floats:
        return self._linear_rule()[0]

    @property
    def intercept_(self) -> Floats:
        return self._linear_rule()[1]

    @property
    def _n_features_out(self) -> int:
        return min(len(self._fitted.classes) - 1, len(Groups.of(self._fitted).columns))

    @rowwise
    def transform(self, X: Any) -> Floats:
        """The numeric columns along Fisher's directions, of which there is one less than classes.

        Within the classes these are uncorrelated and of variance 1, on average for QDA. An empty
        cell counts as its mean given the rest of its row.
        """
        groups = Groups.of(self._fitted)
        return groups.project(self._rows(X), groups.directions(self._n_features_out))

    @property
    def threshold_(self) -> float:
        """Where `predict` changes class, given the priors and the loss.

        Only LDA on two classes and one column of numbers has one.
        """
        model = self._fitted
        try:
            return plug_in_threshold(model)
        except ValueError as error:
            raise AttributeError(f"There is no threshold_: {error}") from None
