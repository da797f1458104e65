"""Estimators to and from the model file."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from genlearn.core import Floats
from genlearn.core.loss import as_loss, as_priors
from genlearn.core.messages import show
from genlearn.distributions import Univariate
from genlearn.estimators.auto import AutoClassifier
from genlearn.estimators.auto_density import AutoDensity
from genlearn.estimators.base import FittedModel
from genlearn.estimators.classifier import GenerativeClassifier
from genlearn.estimators.discriminant import GaussianDiscriminant
from genlearn.estimators.gan import TabularGAN
from genlearn.estimators.mixture import MixtureModel
from genlearn.estimators.mixture_discriminant import MixtureDiscriminant
from genlearn.estimators.naive_bayes import NaiveBayes
from genlearn.estimators.regressor import AutoRegressor
from genlearn.estimators.rule import BayesRule
from genlearn.estimators.threshold import ThresholdClassifier
from genlearn.models.abilities import ClassScorer
from genlearn.models.model import Model
from genlearn.storage.codec import encode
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
        AutoDensity,
        AutoRegressor,
        TabularGAN,
        ThresholdClassifier,
        BayesRule,
    )
}


def _portable(option: Any) -> Any:
    if isinstance(option, np.random.RandomState | np.random.Generator):
        # Its state has moved on, so it could not repeat the fit in any case.
        return None
    if hasattr(option, "iloc"):
        return option.to_dict(orient="index") if option.ndim == 2 else option.to_dict()
    return option.to_list() if hasattr(option, "to_list") else option


def _says(option: Any, read: Callable[[Any], Any], meaning: Any) -> bool:
    """Whether an option can go into a file as it is, and still has this meaning."""
    try:
        encode(option)
        return bool(encode(read(option)) == encode(meaning))
    except ValueError:
        return False


def _decision_options(options: dict[str, Any], model: Model) -> dict[str, Any]:
    """The loss and priors by which `model` decides: as they were written, or else as mappings."""
    classes, loss = model.classes, options["loss"]
    read = functools.partial(as_loss, classes=classes, by_row=True)
    if not model.has(ClassScorer):
        # A rule without posteriors has used its loss up in the fit.
        return {"loss": loss if _says(loss, read, read(loss)) else read(loss).labelled()}

    def shares(priors: Any) -> Floats:
        mass = model.training.mass
        return as_priors(mass / mass.sum() if priors is None else priors, classes).round(12)

    found: dict[str, Any] = {}
    if not _says(loss, read, read(model.loss)):
        found["loss"] = model.loss and model.loss.labelled()
    if not _says(options["priors"], shares, shares(model.priors)):
        found["priors"] = dict(zip(classes, model.priors.tolist(), strict=True))
    return found


def as_saved(model: Any) -> Saved:
    name = next((name for name, kind in ESTIMATORS.items() if isinstance(model, kind)), None)
    if name is None:
        raise ValueError(
            f"Only genlearn's own models of a table can be saved, and this "
            f"{type(model).__name__} is none. Keep it with pickle."
        )
    fitted = model._as_fitted()
    options = {key: getattr(fitted, key) for key in ESTIMATORS[name]._get_param_names()}
    if is_classifier(model):
        options |= _decision_options(options, model._fitted)
    options = {key: _portable(option) for key, option in options.items()}
    # The number of threads belongs to a machine and not to a model.
    return Saved(name, options | {"n_threads": None}, model._fitted)


def from_saved(saved: Saved) -> Any:
    kind = ESTIMATORS.get(saved.estimator)
    if kind is None or not set(saved.options) <= set(kind._get_param_names()):
        raise ValueError(
            f"The file holds a {show(saved.estimator)} that this version does not know. Upgrade it."
        )
    estimator = kind(**saved.options)
    if isinstance(estimator, GenerativeClassifier) and saved.model.has(ClassScorer):
        # A file of format 1 may hold options that were set after the fit.
        estimator.set_params(**_decision_options(estimator.get_params(), saved.model))
    return estimator._adopt(saved.model)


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
