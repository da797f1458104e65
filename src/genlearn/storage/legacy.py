"""All that reads what earlier releases stored: model files of format 1, and pickled estimators.

A pickle names its classes by module, so importing genlearn installs a finder for the modules that
have moved. That must stay quick, so the rest of the package is imported late.
"""

import importlib
import importlib.machinery
import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

# Where the names of release 1's modules are now. A package stands for its modules too.
_MOVED = {
    "core.bins": "models.bins",
    "core.blend": "models.blend",
    "core.distribution": "distributions.univariate",
    "core.domains": "distributions.domains",
    "core.factors": "factors",
    "core.factors.diagonal": "factors",
    "core.factors.gaussian": "factors",
    "core.factors.independent": "factors",
    "core.factors.multinomial": "factors.multinomial",
    "core.factors.tabulated": "factors",
    "core.joint": "models.joint",
    "core.parameters": "distributions.base",
    "core.quadrature": "distributions.quadrature",
    "core.statistics": "factors.statistics",
    "core.warp": "models.warp",
    "families": "distributions.families",
    "learning.adversarial": "learning.gan",
    "learning.adversarial.features": "models.features",
    "learning.adversarial.generator": "models.generator",
    "learning.learners": "factors",
    "learning.learners.family": "factors.family.learner",
    "learning.learners.multinomial": "factors.multinomial",
    "learning.model": "models.model",
    "learning.threshold": "models.threshold",
    "tables.backends": "tables.libraries",
}


def _records() -> dict[str, Any]:
    from genlearn.storage.codec import RECORDS

    return RECORDS


def _new(kind: str, *fields: Any, **named: Any) -> Any:
    return _records()[kind](*fields, **named)


def _gaussian(columns: Any, mean: Any, covariance: Any) -> Any:
    form = _new("form", "EEE" if len(covariance) < len(mean) else "VVV")
    return _new("gaussian", columns, mean, covariance, form)


def _diagonal_gaussian(columns: Any, mean: Any, variance: Any) -> Any:
    form = _new("form", "EEI" if len(variance) < len(mean) else "VVI")
    return _new("diagonal_gaussian", columns, mean, variance, form)


def _model(*, joint: Any, warp: Any = None, blend: Any = None, **rest: Any) -> Any:
    mixture = _new("mixture", joint, warp)
    return _new("model", parts=(mixture,) if blend is None else (blend, mixture), **rest)


def _generator(*, schema: Any, target: Any, survey: Any, training: Any, **rest: Any) -> Any:
    generator = _new("generator", schema.widths, training.mass / training.mass.sum(), **rest)
    return _new("model", schema, target, survey, training, (generator,))


def _threshold_rule(*, schema: Any, target: Any, **rest: Any) -> Any:
    import numpy as np

    # Release 1 kept neither the column's range nor the classes' weights.
    ends = np.array([-np.inf]), np.array([np.inf])
    survey = _new("survey", 0, *ends, np.zeros(1, np.int64), np.zeros(1, np.int64))
    training = _new("training", np.full(2, np.nan))
    return _new("model", schema, target, survey, training, (_new("threshold_rule", **rest),))


# The records whose fields have changed, each made from those that it had in format 1.
FORMAT_1: dict[str, Callable[..., Any]] = {
    "gaussian": _gaussian,
    "diagonal_gaussian": _diagonal_gaussian,
    "model": _model,
    "generator": _generator,
    "threshold_rule": _threshold_rule,
}


@cache
def _stand_in(kind: str) -> type:
    """A class whose objects, once unpickled, turn into today's record, without the old caches."""
    build = FORMAT_1.get(kind, _records()[kind])
    fields = {*inspect.signature(build).parameters, *inspect.signature(_records()[kind]).parameters}

    # An object can change its class only for one of the same layout.
    becomes = _records()["model" if kind in ("generator", "threshold_rule") else kind]

    class StandIn(becomes):  # type: ignore[valid-type, misc]
        def __setstate__(self, state: dict[str, Any]) -> None:
            record = build(**{name: value for name, value in state.items() if name in fields})
            self.__dict__.update(vars(record))
            object.__setattr__(self, "__class__", becomes)

    return StandIn


class _Backend(str):
    """A library's name, with a frame's `types` as an attribute."""


class _Cache:
    """A tuple that only a dropped cache held."""

    def __new__(cls, *_: Any) -> "_Cache":
        return super().__new__(cls)


def _old_name(home: str, name: str) -> Any:
    if gone := {"Backend": _Backend, "_Whitened": _Cache}.get(name):
        return gone
    value = getattr(importlib.import_module(f"genlearn.{home}"), name)
    kind = next((kind for kind, record in _records().items() if record is value), None)
    return value if kind is None else _stand_in(kind)


class _Finder:
    """Makes up each module of release 1 that has moved."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        old = name.removeprefix("genlearn.")
        home = f"distributions.{old}" if old.startswith("families.") else _MOVED.get(old)
        if old == name or home is None:
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, loader_state=home, is_package=True)

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = vars(module)["__spec__"].loader_state
        vars(module)["__getattr__"] = lambda name: _old_name(home, name)


def find_moved_modules() -> None:
    sys.meta_path.append(_Finder())


def estimator_state(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """A pickled estimator's attributes, with the defaults of options that it did not have yet."""
    from genlearn.tables.libraries import Backend

    options = inspect.signature(kind).parameters.values()
    state = {own.name: own.default for own in options if own.default is not own.empty} | state
    if isinstance(backend := state.get("_backend"), str):
        state["_backend"] = Backend(str(backend), getattr(backend, "types", None))
    return state
