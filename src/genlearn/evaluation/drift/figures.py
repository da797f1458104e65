"""The figure of which columns drift in which parts of a batch."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from genlearn.core.plotting import COLOURS, MUTED, all_short, label, panels

_MOST_COLUMNS, _MOST_TICKS = 20, 24


def parts(table: pl.DataFrame, columns: list[str]) -> Figure:
    names = columns[:_MOST_COLUMNS]
    drifted = np.array([[name in found for found in table["drifted"].to_list()] for name in names])
    figure, (axes,) = panels(size=(7.0, 1.8 + 0.26 * len(names)))
    axes.plot(*np.nonzero(~drifted)[::-1], ".", color=MUTED, markersize=3)
    axes.plot(*np.nonzero(drifted)[::-1], "s", color=COLOURS[1], markersize=7)
    step = -(-len(table) // _MOST_TICKS)
    ticks = all_short(table["part"].to_list()[::step])
    axes.set_xticks(range(0, len(table), step), ticks, parse_math=False, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), all_short(names), parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    label(axes, "A square marks drift")
    return figure
