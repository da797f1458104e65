"""Estimators to and from the model file."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from genlearn.core.messages import show
from genlearn.distributions import Univariate
from genlearn.estimators.auto import AutoClassifier
from genlearn.estimators.base import FittedModel
from genlearn.estimators.discriminant import GaussianDiscriminant
from genlearn.estimators.gan import TabularGAN
from genlearn.estimators.mixture import MixtureModel
from genlearn.estimators.mixture_discriminant import MixtureDiscriminant
from genlearn.estimators.naive_bayes import NaiveBayes
from genlearn.estimators.threshold import ThresholdClassifier
from genlearn.storage.file import Saved, read_saved, write_model

# A file can name these and nothing else, so that loading one never imports or runs its choice.
ESTIMATORS: dict[str, type[FittedModel]] = {
    estimator.__name__: estimator
    for estimator in (
        NaiveBayes,
        GaussianDiscriminant,
        MixtureDiscriminant,
        MixtureModel,
        AutoClassifier,
        TabularGAN,
        ThresholdClassifier,
    )
}


def _portable(option: Any) -> Any:
    if isinstance(option, np.random.RandomState | np.random.Generator):
        # Its state has moved on, so it could not repeat the fit in any case.
        return None
    if hasattr(option, "iloc"):
        return option.to_dict(orient="index") if option.ndim == 2 else option.to_dict()
    return option


def as_saved(model: Any) -> Saved:
    name = next((name for name, kind in ESTIMATORS.items() if isinstance(model, kind)), None)
    if name is None:
        raise ValueError(f"Only genlearn's own models can be saved, not a {type(model).__name__}.")
    options = {key: _portable(getattr(model, key)) for key in ESTIMATORS[name]._get_param_names()}
    # The number of threads belongs to a machine and not to a model.
    return Saved(name, options | {"n_threads": None}, model._fitted)


def from_saved(saved: Saved) -> Any:
    kind = ESTIMATORS.get(saved.estimator)
    if kind is None or not set(saved.options) <= set(kind._get_param_names()):
        raise ValueError(
            f"The file holds a {show(saved.estimator)} that this version does not know. Upgrade it."
        )
    return kind(**saved.options)._adopt(saved.model)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as JSON. An earlier file stays whole until the new one is.

    Parameters
    ----------
    model : fitted estimator
    path : str or path

    Examples
    --------
    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "model.json")
    ...     save(NaiveBayes().fit([[1.0], [2.0], [5.0], [6.0]], [0, 0, 1, 1]), path)
    ...     load(path).predict([[5.5]]).tolist()
    [1]
    """
    write_model(as_saved(model), path)


def load(path: str | os.PathLike[str], families: Iterable[type[Univariate]] = ()) -> Any:
    """Read a model that `save` wrote.

    Parameters
    ----------
    path : str or path
    families : classes, optional
        Families of your own, if the model has any.

    Examples
    --------
    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "model.json")
    ...     save(NaiveBayes().fit([[1.0], [2.0], [5.0], [6.0]], [0, 0, 1, 1]), path)
    ...     load(path).predict([[5.5]]).tolist()
    [1]
    """
    return from_saved(read_saved(path, families))
