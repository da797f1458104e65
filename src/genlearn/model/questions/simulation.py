"""The draws from which a model answers where it has no closed form."""

import dataclasses
import weakref

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.mixture.joint import Given
from genlearn.model.model import Model
from genlearn.model.queries.sampling import _blocks, read_given
from genlearn.model.questions.conditions import Event, Premise, meets
from genlearn.model.synthesis.synthesizer import _COMMON, Synthesizer
from genlearn.rules.base import LABEL
from genlearn.rules.links import with_labels

# The kept rows have at most so many cells, within these numbers of rows.
_KEPT_CELLS, _KEPT_ROWS = 2**23, (2**13, 2**16)
# Conditions too rare for `sample` to meet by filtering get so many draws of their own.
_FRESH_ROWS = 2000
_ENOUGH_ROWS, _LEAST_ROWS, _SIFTED = 128, 10, 16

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


def _enough_rows(model: Model, premise: Premise, n_threads: int | None) -> tuple[Floats, Event]:
    """Rows from the source that `sample` would choose, and what they have yet to meet."""
    rows, given = kept_rows(model, n_threads), premise.given
    # `sample` draws a label first, so only the other conditions can be rare.
    n_labelled = meets(rows, {LABEL: given.labels}).sum() if given.by_class else len(rows)
    n_met = meets(rows, Premise(given).event).sum()
    share = n_met / n_labelled if n_labelled else 1.0
    if share < _COMMON:
        model, n = _without_chain(model), _FRESH_ROWS
    elif n_met < _ENOUGH_ROWS:
        n = int(np.clip(share * len(rows), _ENOUGH_ROWS, _FRESH_ROWS))
    else:
        return rows, premise.event
    # `sample` takes no condition of being missing, so those have to be sifted out.
    n *= _SIFTED if premise.missing else 1
    return _drawn(model, given, n, n_threads), dict.fromkeys(premise.missing)


def rows_given(model: Model, premise: Premise, n_threads: int | None) -> Floats:
    """Draws that meet the premise."""
    if not premise.event:
        return kept_rows(model, n_threads)
    rows, event = _enough_rows(model, premise, n_threads)
    met = meets(rows, event)
    if met.sum() < _LEAST_ROWS:
        raise ValueError(
            f"given: only {met.sum()} of {len(rows):,} drawn rows have those cells empty, which "
            "is too few for an answer. Drop a condition."
        )
    return np.asarray(rows[met])
