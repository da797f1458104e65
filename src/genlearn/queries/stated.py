"""A rule's known distributions, in the words that they were given in."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from genlearn.core.display import Display, number
from genlearn.distributions.families import Categorical
from genlearn.models.model import Model
from genlearn.models.stated import StatedMixture
from genlearn.queries.risk import NO_RISK, Risk, bayes_risk


def _terms(model: Model, c: int) -> Iterator[tuple[list[int], Any]]:
    for columns, members in model.part(StatedMixture).terms:
        member, levels = members[c], model.schema.columns[columns[0]].levels
        if levels:
            member = Categorical(probabilities=member.probabilities, levels=levels)
        yield columns.tolist(), member


def stated_parameters(model: Model) -> Iterator[tuple[int, int, str, float]]:
    """Each parameter's class, cell, name and value."""
    name_of = model.schema.cell_name
    for c in range(len(model.classes)):
        for cells, member in _terms(model, c):
            for name, value in member.params.items():
                for at, entry in np.ndenumerate(value):
                    if isinstance(member, Categorical):
                        yield c, cells[0], f"probability[{member.levels[at[0]]}]", entry
                    elif len(at) < 2:
                        yield c, cells[at[0] if at else 0], name, entry
                    elif at[0] <= at[1]:
                        pair = (
                            "variance" if at[0] == at[1] else f"covariance[{name_of(cells[at[1]])}]"
                        )
                        yield c, cells[at[0]], pair, entry


def _risk_text(risk: Risk) -> str:
    if np.isnan(risk.value):
        return NO_RISK
    error = f" ± {risk.error:.1g}" if risk.error else ""
    return f"Bayes risk {risk.value:.6g}{error}: no rule has a lower mean loss."


def rule_table(model: Model, title: str = "") -> Display:
    rows = [
        [
            str(label),
            number(model.priors[c], digits=4),
            ", ".join(map(model.schema.cell_name, cells)),
            repr(member),
        ]
        for c, label in enumerate(model.classes)
        for cells, member in _terms(model, c)
    ]
    remark = _risk_text(bayes_risk(model))
    return Display(title, ["class", "prior", "columns", "distribution"], rows, [remark], (0, 2, 3))
