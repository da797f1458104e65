"""The section on what a model took its input for."""

from typing import Any

import numpy as np

from genlearn.core.display import Display, number
from genlearn.core.messages import show, show_all
from genlearn.factors import DiagonalGaussian, Factor, Gaussian, Independent, Tabulated
from genlearn.models.model import Model
from genlearn.reports.parts import Part, Points, Section, amount
from genlearn.reports.quality import by_action
from genlearn.tables.decoding import values_of
from genlearn.tables.raw import TIME_UNITS

_MOST_COLUMNS = 1000


def _family(factor: Factor) -> str:
    if isinstance(factor, Independent):
        return str(factor.distribution.name)
    if isinstance(factor, Gaussian):
        return "jointly normal" if len(factor.columns) > 1 else "normal"
    return {DiagonalGaussian: "normal", Tabulated: "categorical"}.get(type(factor), "multinomial")


def _range(model: Model, cell: int) -> str:
    column, ends = model.schema.columns[cell], (model.survey.low[cell], model.survey.high[cell])
    if ends[0] > ends[1]:
        return "always empty"
    if column.kind == "category":
        return show_all(column.levels, most=5)
    if column.dtype in ("date", "datetime"):
        texts = [str(end)[:19].replace("T", " ") for end in values_of(column, np.array(ends)).array]
    else:
        texts = [number(end, ends[1] - ends[0]) for end in ends]
    return f"always {texts[0]}" if ends[0] == ends[1] else " to ".join(texts)


def _columns(model: Model) -> Display:
    schema, rows = model.schema, []
    families = {j: _family(own) for own in model.joint.factors for j in own.columns.tolist()}
    cells = {place: cell for cell, place in enumerate(schema.positions)}
    for place, column in enumerate(schema.inputs[:_MOST_COLUMNS]):
        if (cell := cells.get(place)) is None:
            rows.append([column.name, "left out", "", "", ""])
            continue
        kind = column.dtype if column.kind == "number" and column.dtype in TIME_UNITS else None
        family = "blend" if model.blend else families.get(cell, "")
        empty = amount(model.survey.empty[cell])
        rows.append([column.name, kind or column.kind, family, empty, _range(model, cell)])
    rest = len(schema.inputs) - len(rows)
    header = ["column", "taken for", "modelled as", "empty cells", "values in training"]
    return Display("Columns", header, rows, [f"And {rest:,} more."] * bool(rest), (0, 1, 2, 4))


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


def _on_decisions(model: Model) -> tuple[list[str], list[Part]]:
    mass, priors = model.training.mass, model.joint.priors
    shares = mass / mass.sum()
    source = "are" if np.allclose(priors, shares) else "differ from"
    points = [f"The priors {source} the classes' shares of the labelled training rows."]
    rows = [
        [str(label), amount(weight), f"{share:.3f}", f"{prior:.3f}"]
        for label, weight, share, prior in zip(model.classes, mass, shares, priors, strict=True)
    ]
    tables: list[Part] = [Display("Classes", ["class", "training rows", "share", "prior"], rows)]
    if model.loss is None:
        points.append("No loss was given, so every mistake costs 1.")
    else:
        points.append("Each decision is the action of least expected loss, by the table below.")
        tables.append(by_action("Loss", model.loss, model.loss.table))
    points.append("The fit is taken for the truth, so a decision is only as good as the model.")
    return points, tables


def assumptions_section(model: Model, options: dict[str, Any]) -> Section:
    points, tables = _on_decisions(model) if model.target else ([], [])
    # The loss and the priors have their tables, and threads change no result.
    apart = ("loss", "priors", "n_threads")
    listed = ", ".join(f"{name}={show(own)}" for name, own in options.items() if name not in apart)
    parts = [Points([*_on_columns(model), *points]), _columns(model), *tables]
    return Section("What was assumed", [*parts, f"Options: {listed}."])
