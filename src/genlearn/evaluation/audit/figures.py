"""The figures of an audit."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genlearn.core.options import require_choice
from genlearn.core.plotting import (
    COLOURS,
    MUTED,
    all_short,
    label,
    legend,
    panels,
    short,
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


def columns(histograms: Sequence[Histograms], column: str | None, names: tuple[str, str]) -> Figure:
    """Of one `column`, or else the first twelve. `names` are those of the two tables."""
    by_name = {histogram.column.name: histogram for histogram in histograms}
    if column is not None:
        require_choice("column", column, by_name)
    chosen = histograms[:12] if column is None else [by_name[column]]
    figure, grid = panels(len(chosen), 3, (4.0, 2.7))
    for axes, histogram in zip(grid, chosen, strict=True):
        _draw_column(axes, histogram, names)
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
