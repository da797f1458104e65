"""The sections on a model's groups in a plane, and on its choice by BIC."""

import numpy as np

from genlearn.core.display import Display
from genlearn.estimators.overviews import bic_figure, has_plane, projection_figure
from genlearn.estimators.shown_rows import ShownRows
from genlearn.factors.normal.forms import Form
from genlearn.models.bic_table import BicTable
from genlearn.models.model import Model
from genlearn.queries.description import form_of
from genlearn.reports.parts import Gallery, Picture, Section


def _plane(model: Model, rows: ShownRows | None) -> Section:
    groups = "classes" if model.target else "clusters"
    scale = "columns" if model.mixture.warp is None else "columns' normal scores"
    text = (
        f"These two combinations of the numeric {scale} part the {groups} best, and each is named "
        "for the columns that it follows most closely. An ellipse holds 95% of a fitted normal."
    )
    picture = Picture.of(projection_figure(model, rows), f"The {groups} in two directions")
    return Section(f"The {groups} in two directions", [text, Gallery([picture])])


def _choice(model: Model, choice: BicTable) -> Section:
    code, least = form_of(model), np.nanmin(choice.bic)
    text = "The table has each fit's BIC above the least. An empty cell had no sound fit."
    if code is not None:
        text = f"The covariances have the form {code}: {Form(code).meaning}. {text}"
    lines = [
        [form, *("" if np.isnan(bic) else f"{bic - least:,.0f}" for bic in line)]
        for form, line in zip(choice.forms, choice.bic.T, strict=True)
    ]
    table = Display("", ["form \\ components", *map(str, choice.sizes)], lines)
    picture = Picture.of(bic_figure(model), "The BIC of each form and number of components")
    return Section("The choice by BIC", [text, Gallery([picture]), table])


def overview_sections(model: Model, rows: ShownRows | None) -> list[Section]:
    choice, sections = model.training.bic_table, []
    if has_plane(model) and model.mixture.joint.k > 1:
        sections.append(_plane(model, rows))
    if choice is not None and np.isfinite(choice.bic).sum() > 1:
        sections.append(_choice(model, choice))
    return sections
