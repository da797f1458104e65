"""The model of all rows, from the models of sites that keep their rows to themselves."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from genlearn.core.loss import as_loss, as_priors
from genlearn.core.messages import show
from genlearn.estimators.incremental import IncrementalClassifier
from genlearn.learning.merging import INEXACT, Aggregate, aggregate_of_model, merge_aggregates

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
    own = _options(other)
    for option, value in _options(first).items():
        if own[option] != value:
            raise ValueError(
                f"Model 1 has {option}={show(value)} and model {number} has {option}="
                f"{show(own[option])}, so no one fit equals both. Use the same at all sites."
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
    listed = [model._as_fitted() for model in listed]
    first = listed[0]
    for number, other in enumerate(listed[1:], 2):
        _require_alike(first, other, number)
    _require_one_target(aggregates)
    model = merge_aggregates(aggregates, first._recipe())
    merged = clone(first)._adopt(model.deciding_by(first.priors, first.loss))
    merged._backend = first._backend
    return merged
