"""The draws from which a model answers where it has no closed form."""

import weakref

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.mixture.joint import Given
from genlearn.model.model import Model
from genlearn.model.queries.sampling import _blocks, read_given
from genlearn.model.questions.conditions import Premise, meets
from genlearn.rules.links import with_labels

# The kept rows have at most so many cells, within these numbers of rows.
_KEPT_CELLS, _KEPT_ROWS = 2**22, (2**13, 2**16)
# Conditions that a smaller share of the kept rows meets get so many draws of their own.
_COMMON, _FRESH_ROWS = 0.04, 4000
_LEAST_ROWS = 20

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


def rows_given(model: Model, premise: Premise, n_threads: int | None) -> Floats:
    """Draws that meet the premise."""
    rows = kept_rows(model, n_threads)
    if not (event := premise.event):
        return rows
    if meets(rows, Premise(premise.given).event).mean() < _COMMON:
        # `sample` takes no condition of being missing, so those have to be sifted out.
        n = len(rows) if premise.missing else _FRESH_ROWS
        rows, event = _drawn(model, premise.given, n, n_threads), dict.fromkeys(premise.missing)
    met = meets(rows, event)
    if met.sum() < _LEAST_ROWS:
        raise ValueError(
            f"given: only {met.sum()} of {len(rows):,} drawn rows have those cells empty, which "
            "is too few for an answer. Drop a condition."
        )
    return np.asarray(rows[met])
