"""Estimators to and from the model file."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from genlearn.core.arrays import Floats
from genlearn.core.loss import as_loss, as_priors
from genlearn.core.messages import show
from genlearn.core.migration import VERSION, builder
from genlearn.core.records import RECORDS
from genlearn.distributions import Univariate
from genlearn.estimators.automatic import AutoClassifier, AutoDensity, AutoRegressor, Imputer
from genlearn.estimators.base import FittedModel, as_fitted
from genlearn.estimators.gan import TabularGAN
from genlearn.estimators.incremental import GaussianDiscriminant, NaiveBayes
from genlearn.estimators.mixture import MixtureDiscriminant, MixtureModel
from genlearn.estimators.private import PrivateDensity
from genlearn.estimators.related import RelatedDensity
from genlearn.estimators.rule import BayesRule
from genlearn.estimators.threshold import ThresholdClassifier
from genlearn.io.codec import decode, encode
from genlearn.model.abilities import ClassScorer
from genlearn.model.file import FIT, Saved, read_file, registered, write_model
from genlearn.model.model import Model
from genlearn.model.queries.sampling import require_shareable
from genlearn.table.frames import is_loaded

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
        PrivateDensity,
        RelatedDensity,
        TabularGAN,
        ThresholdClassifier,
        BayesRule,
        Imputer,
    )
}


def _option_names(kind: type) -> list[str]:
    return sorted(inspect.signature(kind).parameters)


def _portable(option: Any) -> Any:
    if isinstance(option, MixtureModel):
        return {name: _portable(value) for name, value in option.get_params().items()}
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
            f"Only genlearn's own models and fits can be saved, and this "
            f"{type(model).__name__} is none. Keep it with pickle."
        )
    fitted = as_fitted(model)
    options = {key: getattr(fitted, key) for key in _option_names(ESTIMATORS[name])}
    if is_classifier(model):
        options |= _decision_options(options, model._fitted)
    options = {key: _portable(option) for key, option in options.items()}
    # The number of threads belongs to a machine and not to a model.
    return Saved(name, options | {"n_threads": None}, model._fitted.settled())


def from_saved(saved: Saved) -> Any:
    kind = ESTIMATORS.get(saved.estimator)
    if kind is None or not set(saved.options) <= set(_option_names(kind)):
        raise ValueError(
            f"The file holds a {show(saved.estimator)} that this version does not know. Upgrade it."
        )
    estimator = kind(**saved.options)
    if isinstance(estimator, Imputer) and (mixture := saved.options.get("model")) is not None:
        estimator.model = MixtureModel(**mixture)
    return estimator._adopt(saved.model)


def _holds_family(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_family, value.values()))
    return isinstance(value, type) and issubclass(value, Univariate)


def pickled(estimator: FittedModel) -> tuple[Any, ...]:
    """An estimator as records and plain values, which name no module of genlearn."""
    kind = type(estimator)
    state = {
        name: value
        for name, value in vars(estimator).items()
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }
    if "_model" in state:
        state["_model"] = estimator._model.settled()
    if "_backend" in state:
        state["_backend"] = estimator._backend.library, estimator._backend.types
    ours = [name for name, value in state.items() if name == "_model" or _holds_family(value)]
    records = {name: encode(state.pop(name), pickled=True) for name in ours}
    # A user's subclass goes by its own module.
    return VERSION, kind.__name__ if kind in ESTIMATORS.values() else kind, records, state


def unpickled(version: int, kind: Any, records: dict[str, Any], state: dict[str, Any]) -> Any:
    # A pickle can run any code, so its fields need no check.
    build = builder(version, registered(lambda name, fields: RECORDS[name](**fields)))
    state = state | {name: decode(value, build) for name, value in records.items()}
    return object.__new__(ESTIMATORS.get(kind, kind))._restore(state)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as JSON. An earlier file stays whole until the new one is.

    Parameters
    ----------
    model : fitted estimator, or the result of `fit`
        A fit is saved with its values, which its intervals need. An estimator holds no rows.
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
    is_fit = is_loaded("genlearn.fits.result", "Fit", model)
    saved = Saved(FIT, {}, model._saved()) if is_fit else as_saved(model)
    if not is_fit:
        require_shareable(saved.model, "cannot be saved")
    write_model(saved, path)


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
    saved: Any = read_file(path, families)
    return saved.model.restored() if saved.estimator == FIT else from_saved(saved)
