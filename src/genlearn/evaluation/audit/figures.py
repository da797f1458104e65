"""The figures of an audit."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genlearn.core.plotting import (
    COLOURS,
    MUTED,
    all_short,
    label,
    legend,
    new_figure,
    panels,
    short,
    styled,
)
from genlearn.evaluation.audit.disclosure import Histograms
from genlearn.evaluation.audit.measures import Nearness
from genlearn.model.queries.description import plain_value


def _draw_column(axes: Axes, found: Histograms, names: tuple[str, str]) -> None:
    column, (real, other), levels, edges = found
    if column.kind == "category":
        places = np.arange(len(levels))
        axes.barh(places, real, 0.8, color=COLOURS[0], alpha=0.3, lw=0, label=names[0])
        axes.plot(other, places, "o", color=COLOURS[1], markersize=4, label=names[1])
        axes.set_yticks(places, all_short(levels), parse_math=False)
        axes.invert_yaxis()
        label(axes, x=f"shares of {short(column.name, 24)}")
        return
    axes.stairs(real, edges, fill=True, color=COLOURS[0], alpha=0.3, lw=0, label=names[0])
    axes.stairs(other, edges, color=COLOURS[1], lw=1.6, label=names[1])
    axes.locator_params(nbins=4)
    label(axes, x=short(column.name, 36), y="share")
    if column.dtype in ("date", "datetime"):
        ticks = np.quantile(edges, [0.2, 0.8])
        axes.set_xticks(ticks, [plain_value(column, tick)[:16].replace("T", " ") for tick in ticks])


def columns(histograms: Sequence[Histograms], names: tuple[str, str] = ("real", "other")) -> Figure:
    across = min(len(histograms), 3)
    down = -(-len(histograms) // across)
    figure = new_figure((4.0 * across, 2.7 * down))
    for at, histogram in enumerate(histograms):
        _draw_column(styled(figure.add_subplot(down, across, at + 1)), histogram, names)
    key = figure.axes[0].get_legend_handles_labels()
    figure.legend(*key, loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    return figure


def importance(table: pl.DataFrame) -> Figure:
    (figure, (axes,)), top = panels(), table.head(12)
    axes.barh(range(len(top)), top["importance"], color=COLOURS[0])
    axes.set_yticks(range(len(top)), all_short(top["column"].to_list()), parse_math=False)
    axes.invert_yaxis()
    label(axes, "What the trees go by", "share of their gain")
    return figure


def pairs(table: pl.DataFrame) -> Figure:
    figure, (axes,) = panels()
    axes.axline((0, 0), slope=1, color=MUTED, lw=0.8, ls="--")
    axes.plot(table["real"], table["other"], "o", markersize=3.5, alpha=0.6)
    label(axes, "Association of each pair of columns", "in the real table", "in the other table")
    return figure


def nearness(found: Nearness) -> Figure:
    figure, (axes,) = panels()
    axes.ecdf(found.fresh, label="real rows set aside")
    axes.ecdf(found.other, ls="--", label="other rows")
    label(axes, "Distance to the nearest real row", "distance", "share of rows within it")
    legend(axes, loc="lower right")
    return figure
