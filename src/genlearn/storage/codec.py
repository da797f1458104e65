"""Values as strict JSON. Only the types named here can come out of a file."""

import dataclasses
import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from genlearn.core.loss import Loss
from genlearn.core.messages import show
from genlearn.distributions import Univariate
from genlearn.factors import DiagonalGaussian, Gaussian, Independent, Tabulated
from genlearn.factors.family.learner import Sufficient
from genlearn.factors.multinomial import Proportions, Totals
from genlearn.factors.normal.forms import Form
from genlearn.factors.stated import StatedColumn, StatedCounts
from genlearn.factors.statistics import Counts, Moments, Scatter, Summary
from genlearn.models.bic_table import BicTable
from genlearn.models.bins import Bins
from genlearn.models.blend import Blend, TreeVoter, View, Voter
from genlearn.models.generator import Generator
from genlearn.models.joint import Joint
from genlearn.models.links.links import Links
from genlearn.models.links.rules import Blank, Identity, Lookup, Order
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model, Training
from genlearn.models.pooled import LevelPool, NumberPool, PooledFiller
from genlearn.models.regression import NumericLoss, Regression
from genlearn.models.stated import StatedMixture
from genlearn.models.surprise import AnomalyScale, EmpiricalTail
from genlearn.models.synthesis.chain import ChainStep
from genlearn.models.synthesis.identifiers import Identifier, Identifiers, Spelling
from genlearn.models.synthesis.layout import Spike, WideLayout
from genlearn.models.synthesis.margin import Margin
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.models.threshold import ThresholdRule
from genlearn.models.trees.bins import LevelBins, NumberBins
from genlearn.models.trees.conditional import BoostedConditional
from genlearn.models.trees.forest import Forest
from genlearn.models.trees.start import Additive, Effect, SmoothStart
from genlearn.models.warp import Curve, Warp
from genlearn.storage import arrays
from genlearn.tables.schema import Column, Schema
from genlearn.tables.survey import Survey

# These names, and the names of the types' fields, are the file format. Where one changes, the
# version rises, and `legacy` reads the old form.
RECORDS: dict[str, type[Any]] = {
    "model": Model,
    "training": Training,
    "bic_table": BicTable,
    "schema": Schema,
    "column": Column,
    "survey": Survey,
    "loss": Loss,
    "mixture": Mixture,
    "stated_mixture": StatedMixture,
    "stated_column": StatedColumn,
    "stated_counts": StatedCounts,
    "joint": Joint,
    "form": Form,
    "diagonal_gaussian": DiagonalGaussian,
    "gaussian": Gaussian,
    "tabulated": Tabulated,
    "independent": Independent,
    "proportions": Proportions,
    "warp": Warp,
    "curve": Curve,
    "bins": Bins,
    "view": View,
    "voter": Voter,
    "tree_voter": TreeVoter,
    "blend": Blend,
    "conditional": BoostedConditional,
    "level_bins": LevelBins,
    "number_bins": NumberBins,
    "smooth_start": SmoothStart,
    "additive": Additive,
    "effect": Effect,
    "forest": Forest,
    "regression": Regression,
    "numeric_loss": NumericLoss,
    "pooled_filler": PooledFiller,
    "number_pool": NumberPool,
    "level_pool": LevelPool,
    "anomaly_scale": AnomalyScale,
    "empirical_tail": EmpiricalTail,
    "links": Links,
    "lookup": Lookup,
    "blank": Blank,
    "identity": Identity,
    "order": Order,
    "synthesizer": Synthesizer,
    "wide_layout": WideLayout,
    "spike": Spike,
    "margin": Margin,
    "chain_step": ChainStep,
    "identifiers": Identifiers,
    "identifier": Identifier,
    "spelling": Spelling,
    "summary": Summary,
    "moments": Moments,
    "scatter": Scatter,
    "counts": Counts,
    "totals": Totals,
    "sufficient": Sufficient,
    "generator": Generator,
    "threshold_rule": ThresholdRule,
}
_NAMES = {record: name for name, record in RECORDS.items()}
_TIMES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


class UnknownFamilyError(ValueError):
    """The file is sound, but names a family that the reader was not given."""


def encode(value: Any) -> Any:
    """Plain values stand for themselves; all others become objects with a "type"."""
    if isinstance(value, np.ndarray):
        return (
            arrays.encode_array(value)
            if value.dtype.kind in arrays.NAMES
            else encode(value.tolist())
        )
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if isinstance(value, list):
        return {"type": "list", "items": [encode(item) for item in value]}
    if isinstance(value, Mapping):
        return {"type": "mapping", "items": [encode(pair) for pair in value.items()]}
    if isinstance(value, type) and issubclass(value, Univariate):
        return {"type": "family", "name": value.name}
    if isinstance(value, Univariate):
        return {"type": "distribution", "name": value.name, "parameters": encode(value.params)}
    if type(value) in _NAMES:
        fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"type": _NAMES[type(value)], **fields}
    for name, time in _TIMES.items():
        if isinstance(value, time):
            return {"type": name, "value": value.isoformat()}
    if isinstance(value, bytes):
        return {"type": "bytes", "value": value.decode("latin-1")}
    if type(value).__name__ in ("Interval", "Period", "UUID"):
        # These levels are matched by their text, so the text is enough to predict.
        return str(value)
    raise ValueError(
        f"{show(value)}, of type {type(value).__name__}, cannot go into a model file. Labels, "
        "levels and options must be made of text, numbers, booleans and dates."
    )


def decode(
    data: Any, families: Mapping[str, type[Univariate]], records: Mapping[str, Any] = RECORDS
) -> Any:
    if isinstance(data, list):
        return tuple(decode(item, families, records) for item in data)
    if not isinstance(data, dict):
        return data
    kind = data["type"]
    if kind in arrays.KINDS:
        return arrays.decode_array(data)
    if kind in _TIMES:
        return _TIMES[kind].fromisoformat(data["value"])
    if kind == "bytes":
        return data["value"].encode("latin-1")
    if kind == "float":
        return float(data["value"])
    if kind in ("list", "mapping"):
        items = decode(data["items"], families, records)
        return list(items) if kind == "list" else dict(items)
    if kind in ("family", "distribution"):
        if data["name"] not in families:
            raise UnknownFamilyError(
                f"The model uses the family {show(data['name'])}, which is not built in. "
                "Load it in Python with gl.load(path, families=[that family])."
            )
        family = families[data["name"]]
        return (
            family if kind == "family" else family(**decode(data["parameters"], families, records))
        )
    fields = {
        name: decode(item, families, records) for name, item in data.items() if name != "type"
    }
    return records[kind](**fields)
