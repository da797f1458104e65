"""The draws from which a model answers where it has no closed form."""

import dataclasses
import weakref

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.mixture.joint import Given
from genlearn.model.model import Model
from genlearn.model.queries.sampling import _blocks, read_given
from genlearn.model.questions.conditions import Premise, meets
from genlearn.model.synthesis.synthesizer import _COMMON, Synthesizer
from genlearn.rules.links import with_labels

# The kept rows have at most so many cells, within these numbers of rows.
_KEPT_CELLS, _KEPT_ROWS = 2**23, (2**13, 2**16)
# Conditions too rare for `sample` to meet by filtering get so many draws of their own.
_FRESH_ROWS = 2000
_LEAST_ROWS = 10

_KEPT: weakref.WeakKeyDictionary[Model, Floats] = weakref.WeakKeyDictionary()


def _drawn(model: Model, given: Given, n: int, n_threads: int | None) -> Floats:
    """Rows as `sample` draws them, with their labels last. One seed makes answers repeatable."""
    blocks = _blocks(model, n, given, 0, n_threads)
    return np.asfortranarray(np.concatenate([with_labels(*block) for block in blocks]))


def kept_rows(model: Model, n_threads: int | None) -> Floats:
    """Rows drawn under no condition at the first question, and kept while the model lives."""
    if model not in _KEPT:
        n = int(np.clip(_KEPT_CELLS // len(model.schema.widths), *_KEPT_ROWS))
        _KEPT[model] = _drawn(model, read_given(model), n, n_threads)
    return _KEPT[model]


def _without_chain(model: Model) -> Model:
    """For conditions that are known to be too rare for the chain, which saves its trial run."""
    if not model.has(Synthesizer):
        return model
    first = dataclasses.replace(model.part(Synthesizer), chain=())
    return dataclasses.replace(model, parts=(first, *model.parts))


def rows_given(model: Model, premise: Premise, n_threads: int | None) -> Floats:
    """Draws that meet the premise."""
    rows = kept_rows(model, n_threads)
    if not (event := premise.event):
        return rows
    if meets(rows, Premise(premise.given).event).mean() < _COMMON:
        # `sample` takes no condition of being missing, so those have to be sifted out.
        n = len(rows) if premise.missing else _FRESH_ROWS
        rows = _drawn(_without_chain(model), premise.given, n, n_threads)
        event = dict.fromkeys(premise.missing)
    met = meets(rows, event)
    if met.sum() < _LEAST_ROWS:
        raise ValueError(
            f"given: only {met.sum()} of {len(rows):,} drawn rows have those cells empty, which "
            "is too few for an answer. Drop a condition."
        )
    return np.asarray(rows[met])
