"""The figures of a model as a whole: its groups in a plane, and its choice by BIC."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from genlearn.core import Floats
from genlearn.estimators.figures import MOST_GROUPS
from genlearn.estimators.shown_rows import ShownRows
from genlearn.models.model import Model
from genlearn.plots.clusters import draw_bics, draw_ellipses, draw_points, name_places
from genlearn.plots.names import all_short, short
from genlearn.plots.style import label, panels
from genlearn.queries.clusters import bic_table_of
from genlearn.queries.description import normal_factor
from genlearn.queries.geometry import Groups

# These keep a figure quick to make, and small as vectors.
_MOST_COLUMNS, _MOST_POINTS, _MOST_ELLIPSES = 100, 1500, 8


def has_plane(model: Model) -> bool:
    factor = normal_factor(model)
    return factor is not None and bool(factor.varying.sum() >= 2)


def _axis_name(groups: Groups, direction: Floats, number: int) -> str:
    """By the columns that it follows most closely within the groups."""
    shares, _, covariance = groups.moments
    within = np.tensordot(shares, covariance, 1)
    correlations = within @ direction / np.sqrt(np.diagonal(within))
    leading = np.argsort(-abs(correlations), kind="stable")[:2]
    names = [
        f"{'+' if correlations[j] > 0 else '-'}{short(groups.model.schema.cell_name(cell))}"
        for j, cell in zip(leading, groups.columns[leading].tolist(), strict=True)
    ]
    return f"direction {number} ({', '.join(names)})"


def projection_figure(model: Model, rows: ShownRows | None) -> Figure:
    if not has_plane(model):
        raise ValueError(
            'The projection needs two normal columns that vary. Use panel="density" instead.'
        )
    groups, (figure, (axes,)) = Groups.of(model, _MOST_COLUMNS), panels()
    directions, (shares, mean, covariance) = groups.directions(2), groups.moments
    shown = np.sort(np.argsort(-shares, kind="stable")[:MOST_GROUPS])
    shown = shown[shares[shown] > 0]
    if rows is not None:
        points = groups.project(rows.estimator._rows(rows.features), directions)
        labels = rows.memberships.argmax(axis=1)
        kept = np.flatnonzero(np.isin(labels, shown) & rows.memberships.any(axis=1))
        if len(kept := np.random.default_rng(0).permutation(kept)[:_MOST_POINTS]):
            draw_points(axes, points[kept], labels[kept])
    # A class of a few components shows them, and one of many its outline.
    owners, centres, spreads = groups.owners, groups.mean, groups.covariance
    if np.bincount(owners).max() > _MOST_ELLIPSES or model.mixture.warp is not None:
        owners, centres, spreads = np.arange(len(shares)), mean, covariance
    own = np.isin(owners, shown)
    flat = directions.T @ spreads[own] @ directions
    draw_ellipses(axes, owners[own], centres[own] @ directions, flat)
    names = model.classes or [f"cluster {c}" for c in range(len(shares))]
    name_places(axes, all_short([names[g] for g in shown]), mean[shown] @ directions)
    x, y = (_axis_name(groups, line, at) for at, line in enumerate(directions.T, 1))
    label(axes, f"The {'classes' if model.target else 'clusters'} in their best plane", x, y)
    return figure


def bic_figure(model: Model, rows: ShownRows | None = None) -> Figure:
    choice = bic_table_of(model)
    if not np.isfinite(choice.bic).any():
        raise ValueError("This model has no BICs to draw: only mixtures with a sound fit do.")
    figure, (axes,) = panels()
    draw_bics(axes, choice.forms, choice.sizes, choice.bic)
    sampled = f", on {choice.n_rows:,} rows" if choice.n_rows < model.survey.n_rows else ""
    x = "most components a class" if model.target else "components"
    label(axes, "The choice by BIC", x, f"BIC (lower is better){sampled}")
    return figure


OVERVIEWS: dict[str, Callable[[Model, ShownRows | None], Figure]] = {
    "projection": projection_figure,
    "bic": bic_figure,
}
