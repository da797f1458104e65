"""`probability` and `distribution`: exact where a mixture draws the rows, and else simulated."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from genlearn.core.messages import show
from genlearn.core.threads import serial_blas
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.private.mixture import PrivateMixture
from genlearn.model.queries.sampling import _drawer
from genlearn.model.questions.answers import ColumnDistribution
from genlearn.model.questions.conditions import (
    Premise,
    cell_of,
    column_at,
    meets,
    read_event,
    read_premise,
)
from genlearn.model.questions.estimate import Estimate, share_among
from genlearn.model.questions.exact import Conditioned, NoClosedFormError
from genlearn.model.questions.laws import Atoms
from genlearn.model.questions.simulation import rows_given
from genlearn.rules.base import LABEL


def _plain_mixture(model: Model) -> Mixture | None:
    """The mixture that draws the model's rows, if it draws only complete ones."""
    drawer = _drawer(model)
    return drawer if isinstance(drawer, Mixture) and not model.has(PrivateMixture) else None


def _require_missing_modelled(model: Model, cells: Iterable[int], option: str) -> None:
    """A model that draws only complete rows would say that no cell is ever empty."""
    for cell in cells:
        if cell == LABEL or _plain_mixture(model):
            raise ValueError(
                f"{option}: None asks whether {show(column_at(model, cell).name)} is empty, which "
                "this model does not learn. Leave the column out, or fit an AutoDensity."
            )


def _conditioned(model: Model, premise: Premise) -> Conditioned:
    drawer = _plain_mixture(model)
    if drawer is None or drawer.warp is not None:
        raise NoClosedFormError
    return Conditioned(drawer.joint, premise.given)


def probability(model: Model, event: Any, given: Any, n_threads: int | None) -> Estimate:
    premise, asked = read_premise(model, given), read_event(model, event)
    _require_missing_modelled(model, premise.missing, "given")
    _require_missing_modelled(model, [cell for cell in asked if asked[cell] is None], "event")
    with contextlib.suppress(NoClosedFormError), serial_blas():
        return Estimate(_conditioned(model, premise).probability(asked))
    rows = rows_given(model, premise, n_threads)
    return share_among(meets(rows, asked).mean(), len(rows))


def distribution(model: Model, key: Any, given: Any, n_threads: int | None) -> ColumnDistribution:
    premise, cell = read_premise(model, given), cell_of(model, key, "column")
    _require_missing_modelled(model, premise.missing, "given")
    column = column_at(model, cell)
    if cell != LABEL and model.survey.low[cell] > model.survey.high[cell]:
        raise ValueError(f"Column {show(column.name)} was empty in every training row.")
    with contextlib.suppress(NoClosedFormError), serial_blas():
        law = _conditioned(model, premise).law(cell, len(column.levels))
        return ColumnDistribution(column, law, Estimate(0.0), given)
    draws = rows_given(model, premise, n_threads)[:, cell]
    if (missing := np.isnan(draws)).all():
        raise ValueError(
            f"Column {show(column.name)} is empty in all {len(draws):,} rows that were drawn under "
            "those conditions, so it has no distribution there. Drop a condition."
        )
    share = share_among(missing.mean(), len(draws)) if missing.any() else Estimate(0.0)
    return ColumnDistribution(column, Atoms.of_draws(draws[~missing]), share, given)
