"""The section on what a model took its input for."""

from typing import Any

import numpy as np

from genlearn.core.display import Display, number
from genlearn.core.messages import show, show_all
from genlearn.models.model import Model
from genlearn.queries.description import ColumnFacts, column_facts, own_options, plain_value
from genlearn.reports.parts import Content, Points, Section, amount
from genlearn.reports.quality import by_action

_MOST_COLUMNS = 1000


def _values(facts: ColumnFacts) -> str:
    column, ends = facts.column, facts.ends
    if ends is None:
        return "always empty"
    if column.kind == "category":
        return show_all(column.levels, most=5)
    if column.dtype in ("date", "datetime"):
        texts = [plain_value(column, end).replace("T", " ") for end in ends]
    else:
        texts = [number(end, ends[1] - ends[0]) for end in ends]
    return f"always {texts[0]}" if ends[0] == ends[1] else " to ".join(texts)


def _columns(model: Model) -> Display:
    rows = [
        [own.column.name, "left out", "", "", ""]
        if own.empty is None
        else [own.column.name, own.kind, own.family, amount(own.empty), _values(own)]
        for own in column_facts(model)[:_MOST_COLUMNS]
    ]
    rest = len(model.schema.inputs) - len(rows)
    header = ["column", "taken for", "modelled as", "empty cells", "values in training"]
    return Display("Columns", header, rows, [f"And {rest:,} more."] if rest else [], (0, 1, 2, 4))


def _on_columns(model: Model) -> list[str]:
    schema, survey, points = model.schema, model.survey, []
    if ignored := [column.name for column in schema.inputs if column.kind == "ignored"]:
        points.append(f"Left out, as identifiers, free text or on request: {show_all(ignored)}.")
    constant = np.flatnonzero((survey.low >= survey.high)[: len(schema.columns)]).tolist()
    if constant:
        points.append(
            f"Without variation in training: {show_all(map(schema.cell_name, constant))}."
        )
    empty, cells = survey.empty.sum(), survey.n_rows * len(schema.columns)
    points.append(
        (f"{empty:,.0f} training cells ({empty / cells:.1%}) were" if empty else "No cell was")
        + " empty. Empty cells and unseen categories are integrated out, and no row is dropped."
    )
    points.append(
        "Whether a cell is empty counts as evidence of the class. Within a class, cells are taken "
        "to be missing at random."
        if schema.flags
        else "Cells are taken to be missing at random: why a cell is empty may depend on the "
        "row's other cells, but not on its own hidden value."
    )
    return points


def _on_decisions(model: Model) -> tuple[list[str], list[Content]]:
    mass, priors = model.training.mass, model.priors
    shares = mass / mass.sum()
    source = "are" if np.allclose(priors, shares) else "differ from"
    points = [f"The priors {source} the classes' shares of the labelled training rows."]
    rows = [
        [str(label), amount(weight), f"{share:.3f}", f"{prior:.3f}"]
        for label, weight, share, prior in zip(model.classes, mass, shares, priors, strict=True)
    ]
    tables: list[Content] = [Display("Classes", ["class", "training rows", "share", "prior"], rows)]
    if model.loss is None:
        points.append("No loss was given, so every mistake costs 1.")
    else:
        points.append("Each decision is the action of least expected loss, by the table below.")
        tables.append(by_action("Loss", model.loss, model.loss.lines()))
    points.append("The fit is taken for the truth, so a decision is only as good as the model.")
    return points, tables


def assumptions_section(model: Model, options: dict[str, Any]) -> Section:
    points, tables = _on_decisions(model) if model.target else ([], [])
    listed = ", ".join(f"{name}={show(own)}" for name, own in own_options(options).items())
    parts = [Points([*_on_columns(model), *points]), _columns(model), *tables]
    return Section("What was assumed", [*parts, f"Options: {listed}."])
