"""All that reads what earlier releases stored: their model files, and their pickles.

Both come down to records by name, which `builder` upgrades one format at a time. Pickles of
releases 1 and 2 name classes by module, so importing genlearn installs a finder for those modules.
That must stay quick, so NumPy and the rest of the package are imported late.
"""

import importlib
import importlib.machinery
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

VERSION = 3

Fields = dict[str, Any]
# From a record's name and fields to the record.
Build = Callable[[str, Fields], Any]


def _from_format_1(build: Build, kind: str, fields: Fields) -> Any:
    """Its parts were fields of the model, or stood in the model's place."""
    import numpy as np

    def model(part: Any, **rest: Any) -> Any:
        return build("model", columns | rest | {"parts": (part,)})

    if kind in ("gaussian", "diagonal_gaussian") and "form" not in fields:
        spread = fields["covariance" if kind == "gaussian" else "variance"]
        code = "EEE" if len(spread) < len(fields["mean"]) else "VVV"
        fields["form"] = build("form", {"code": code if kind == "gaussian" else code[:2] + "I"})
    elif kind == "training":
        fields.setdefault("rule", "oas")
    elif kind == "model" and "joint" in fields:
        mixture = build("mixture", {"joint": fields.pop("joint"), "warp": fields.pop("warp", None)})
        fields["parts"] = tuple(filter(None, (fields.pop("blend", None), mixture)))
    elif kind == "generator" and "schema" in fields:
        columns = {name: fields.pop(name) for name in ("schema", "target", "survey", "training")}
        mass = columns["training"].mass
        shapes = {"widths": columns["schema"].widths, "shares": mass / mass.sum()}
        return model(build(kind, fields | shapes))
    elif kind == "threshold_rule" and "schema" in fields:
        # It kept neither the column's range nor the classes' weights.
        columns = {name: fields.pop(name) for name in ("schema", "target")}
        unknown = {"low": np.array([-np.inf]), "high": np.array([np.inf]), "empty": np.zeros(1)}
        survey = build("survey", {"n_rows": 0, "decimals": np.zeros(1, np.int64), **unknown})
        training = build("training", {"mass": np.full(2, fields["weight"] / 2)})
        return model(build(kind, fields), survey=survey, training=training)
    return build(kind, fields)


def _from_format_2(build: Build, kind: str, fields: Fields) -> Any:
    """Its automatic models were plain ones, and its imputers had their own pools of levels."""
    import numpy as np

    from genlearn.core.records import NAMES

    if kind == "level_pool":
        weights, fields["offsets"] = fields["weights"], np.zeros(len(fields["shares"]))
        if fields["trees"] is not None:
            voter = {"conditional": fields["trees"], "weights": weights, "usual": 1e-9}
            trees = build("tree_voter", voter | {"offsets": fields["offsets"]})
            fields |= {"weights": weights[:-1], "trees": trees}
    elif kind == "pooled_filler":
        group = build("pool_group", fields | {"columns": np.arange(len(fields["pools"]))})
        return build("pools", {"groups": (group,)})
    elif kind == "model":
        names = {NAMES.get(type(part)) for part in fields["parts"]}
        kind = "table_model" if names & {"blend", "regression", "links"} else kind
    return build(kind, fields)


def builder(version: int, build: Build) -> Build:
    """What makes today's records, by `build`, from those of a format."""
    if version > VERSION:
        raise ValueError("This was stored by a newer genlearn. Upgrade genlearn to open it.")
    for step in (_from_format_2, _from_format_1)[: VERSION - version]:
        build = partial(step, build)
    return build


def options_of(version: int, options: Fields, model: Any) -> Fields:
    """Format 1 may hold priors and a loss that were set after the fit, and never took effect."""
    if version > 1 or "priors" not in options:
        return options
    shares = model.training.mass / model.training.mass.sum()
    stated = None if (abs(model.priors - shares) < 1e-12).all() else model.priors.tolist()
    priors = stated and dict(zip(model.classes, stated, strict=True))
    return options | {"priors": priors, "loss": model.loss and model.loss.labelled()}


class _Pickled:
    """A record as a pickle of release 1 or 2 holds it, until its estimator is upgraded."""

    record_name: str

    def __new__(cls, *_: Any) -> "_Pickled":
        return super().__new__(cls)


class _Backend(str):
    """The name of a table's library, with its `types` or its `library` as attributes."""


# The modules that held records, and the records that were not named after their classes.
_RECORD_MODULES = re.compile(
    r"(models|factors|tables|learning)\b|core\.(bins|blend|factors|joint|statistics|warp)\b"
)
_RECORD_NAMES = {"BoostedConditional": "conditional"}
# Where the other classes that users may have pickled are now, by their old package or module.
_SUCCESSORS = {
    "core": "distributions",
    "distributions": "distributions",
    "estimators": "estimators",
    "evaluation": "evaluation",
    "families": "distributions.families",
    "files": "io",
    "fits": "fits",
    "likelihood": "distributions.likelihood",
    "studies": "evaluation.studies",
}
# Fields that the migration reads, and today's records lack.
_FORMER_FIELDS = {
    "model": ("joint", "warp", "blend"),
    "generator": ("schema", "target", "survey", "training"),
    "threshold_rule": ("schema", "target"),
    "pooled_filler": ("panels", "pools"),
}
# Attributes of estimators that are gone, or are now worked out when they are read.
_FORMER_ATTRIBUTES = ("_sklearn_version", "_risk", "links_", "generator_")


def _without_verdict(audit: Any, module: str) -> type:
    """Release 2's audits measured no risks."""
    import polars as pl

    verdict = "No verdict: an earlier release made this audit. Run it again for one."
    lacking = {"safe": False, "reasons": (), "risks": pl.DataFrame(), "histories": None}
    return type(
        "Audit", (audit,), lacking | {"verdict": verdict, "__module__": f"genlearn.{module}"}
    )


@cache
def _successor(module: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name == "Backend":
        return _Backend
    if _RECORD_MODULES.match(module):
        kind = _RECORD_NAMES.get(name, re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower())
        return type(name, (_Pickled,), {"record_name": kind})
    package = importlib.import_module(f"genlearn.{_SUCCESSORS[module.partition('.')[0]]}")
    if mixture := re.fullmatch(r"NormalMixture(\d)", name):
        return importlib.import_module("genlearn.distributions.families").find_family(
            f"normal_mixture_{mixture[1]}"
        )
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        value = getattr(importlib.import_module(found.name), name, None)
        if getattr(value, "__module__", None) == found.name:
            return _without_verdict(value, module) if name == "Audit" else value
    raise AttributeError(f"genlearn no longer has {name}, which was in {module}.")


class _Finder:
    """Makes up each module of an earlier release that is gone. Python asks it last."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        package, _, module = name.partition(".")
        known = _RECORD_MODULES.match(module) or module.partition(".")[0] in _SUCCESSORS
        if package != "genlearn" or not known:
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, loader_state=module, is_package=True)

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = vars(module)["__spec__"].loader_state
        vars(module)["__getattr__"] = lambda name: _successor(old, name)


def find_former_modules() -> None:
    sys.meta_path.append(_Finder())


def _upgraded(value: Any) -> Any:
    from genlearn.core.records import RECORDS

    if isinstance(value, tuple):
        return tuple(map(_upgraded, value))
    if isinstance(value, dict):
        return {key: _upgraded(item) for key, item in value.items()}
    if not isinstance(value, _Pickled):
        return value
    # The rest of a pickled record was its caches.
    kept = {
        *getattr(RECORDS.get(value.record_name), "__dataclass_fields__", ()),
        *_FORMER_FIELDS.get(value.record_name, ()),
    }
    fields = {name: _upgraded(item) for name, item in vars(value).items() if name in kept}
    # Each step knows its own records by their fields, since these pickles state no format.
    return builder(1, lambda kind, fields: RECORDS[kind](**fields))(value.record_name, fields)


def estimator_state(state: Fields) -> Fields:
    """The attributes of an estimator that release 1 or 2 pickled, as today's pickles hold them."""
    import dataclasses

    import numpy as np

    state = {name: item for name, item in state.items() if name not in _FORMER_ATTRIBUTES}
    if (backend := state.get("_backend")) is not None:
        facts = getattr(backend, "__dict__", {})
        state["_backend"] = facts.get("library", str(backend)), facts.get("types")
    if "model_" in state and "_filling" not in state:
        # Release 1's Imputer filled by its mixture alone, whose means it did not bound.
        model = state["model_"]._model
        varies = model.survey.low < model.survey.high
        ends = np.where(varies, [[-np.inf], [np.inf]], [model.survey.low, model.survey.high])
        survey = dataclasses.replace(model.survey, low=ends[0], high=ends[1])
        state["_filling"] = dataclasses.replace(model, survey=survey)
    state.pop("model_", None)
    if (model := state.pop("_filling", state.get("_model"))) is not None:
        state["_model"] = _upgraded(model)
    return state
