"""The figures of an audit of histories."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from genlearn.core.plotting import COLOURS, label, legend, new_figure, panels, short, styled
from genlearn.evaluation.audit.histories import Courses, Lengths


def lengths(found: Lengths) -> Figure:
    (figure, (axes,)), (real, other) = panels(), found.shares
    axes.stairs(real, found.edges, fill=True, color=COLOURS[0], alpha=0.3, lw=0, label="real")
    axes.stairs(other, found.edges, color=COLOURS[1], lw=1.6, label="other")
    axes.locator_params(axis="x", integer=True)
    label(axes, "Lengths of the histories", "rows (the last bar has all longer ones)", "share")
    legend(axes)
    return figure


def histories(found: Sequence[Courses]) -> Figure:
    """A column of the figure for each of the table, with real courses above the others."""
    figure = new_figure((4.0 * len(found), 5.0))
    grid = figure.subplots(2, len(found), sharex="col", sharey="col", squeeze=False)
    for pair, (title, *tables) in zip(grid.T, found, strict=True):
        for axes, name, courses, colour in zip(
            pair, ("real", "other"), tables, COLOURS, strict=False
        ):
            rows = np.arange(courses.shape[1]) + 1
            styled(axes).plot(rows, courses.T, color=colour, lw=1.2, marker="o", markersize=2.5)
            axes.locator_params(axis="x", integer=True)
            label(axes, f"{name}: {short(title, 36)}", "row of the history")
    return figure
