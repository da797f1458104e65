"""Panels of figures that were measured by simulation, against sample size."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from genlearn.core import Floats
from genlearn.plots.style import COLOURS, INK, MUTED

# Yellow is too faint for a line.
LINE_COLOURS = (*COLOURS[:6], COLOURS[7], MUTED)
_BARS = 45


class Measured(NamedTuple):
    """Values by size, with their standard errors. NaN leaves a gap."""

    sizes: Floats
    values: Floats
    errors: Floats


def _listed(name: str) -> str:
    """Matplotlib leaves out of a legend any name that begins with an underscore."""
    return f" {name}" if name.startswith("_") else name


def draw_measured(axes: Axes, curve: Measured, name: str, place: int, **style: Any) -> None:
    """A line in a band of two standard errors, in the colour of its `place` among the others."""
    sizes, values, errors = curve
    colour = LINE_COLOURS[place % len(LINE_COLOURS)]
    axes.plot(sizes, values, marker="o", markersize=3.5, color=colour, label=_listed(name), **style)
    low, high = values - 2 * errors, values + 2 * errors
    if len(sizes) == 1:
        axes.vlines(sizes, low, high, color=colour, alpha=0.4)
    axes.fill_between(sizes, low, high, color=colour, alpha=0.13, lw=0)
    axes.set_xscale("log")
    axes.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
    axes.set_xticks([], minor=True)


def draw_theory(axes: Axes, x: Floats, y: Floats | float, name: str) -> None:
    """What the measurements should approach, if that is known."""
    if np.isfinite(y).any():
        marker = "_" if len(x) == 1 else ""
        axes.plot(x, y + 0 * x, "--", color=INK, lw=1, marker=marker, markersize=20, label=name)


def _edges(values: Floats) -> Floats:
    """Bins over all but the far tails, which would squeeze the rest into one."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    distinct = np.unique(values)
    if low == high:
        return np.asarray(low + np.array([-0.01, 0.01]) * (abs(low) or 1))
    step = np.median(np.diff(distinct))
    if len(distinct) > len(values) / 5:
        return np.linspace(low, high, _BARS + 1)
    # Estimates from counts lie on a lattice, and each bar must hold as many of its points.
    width = step * np.ceil((high - low) / _BARS / step)
    return np.arange(low - step / 2, high + width, width)


def draw_histograms(axes: Axes, estimates: Mapping[str, Floats]) -> None:
    """Densities, each in the colour that `draw_measured` gives its place."""
    for place, (name, values) in enumerate(estimates.items()):
        if len(values):
            counts, edges = np.histogram(values, _edges(values))
            heights = counts / len(values) / np.diff(edges)
            colour = LINE_COLOURS[place % len(LINE_COLOURS)]
            axes.stairs(heights, edges, fill=True, color=colour, alpha=0.35, label=_listed(name))
    axes.locator_params(axis="x", nbins=6)
