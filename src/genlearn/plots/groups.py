"""Panels of one column in several groups.

A few groups share an axis, and differ in dash or marker as well as in colour. More than that get
a named line each, so that no colour has to be told from another.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from genlearn.core import Floats
from genlearn.plots.style import COLOURS, PALE

MOST_OVERLAID = 4
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^"
_TRACK, _BAR = "#F3F3F3", "#C4C4C4"


def draw_key(figure: Figure, names: Sequence[str]) -> None:
    """One legend above the panels of a few groups, with each dash or marker that they use."""
    drawn = [axes.get_lines() for axes in figure.axes]
    styles = {lines[0].get_linestyle(): lines for lines in drawn}
    room = 12 * figure.get_figwidth()
    handles: list[Any] = list(zip(*styles.values(), strict=True))
    key = figure.legend(
        handles,
        # Given as labels, names that begin with an underscore would be dropped.
        [""] * len(names),
        loc="outside upper center",
        ncols=len(names) if sum(len(name) + 6 for name in names) < room else 2,
        columnspacing=1,
        frameon=False,
        fontsize=9,
    )
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _stack(axes: Axes, names: Sequence[str]) -> Floats:
    """Give each group a line, top down, and return the heights of their floors as a column."""
    floors = np.arange(len(names), 0.0, -1.0)[:, None]
    axes.set_yticks(floors[:, 0] + 0.35, names, parse_math=False)
    axes.set_ylim(0.85, len(names) + 1)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return np.asarray(floors)


def _fill(axes: Axes, x: Floats, y: Floats, colour: str) -> None:
    """A polygon for each line of corners. As one artist, hundreds are quick to draw."""
    corners = np.stack(np.broadcast_arrays(x, y), axis=-1)
    outlines = list(corners.reshape(-1, *corners.shape[-2:]))
    axes.add_collection(PolyCollection(outlines, facecolors=colour, linewidths=0))


def draw_densities(
    axes: Axes,
    names: Sequence[str],
    grid: Floats,
    fitted: Floats,
    edges: Floats,
    observed: Floats | None,
) -> None:
    """Each group's fitted density at `grid`, over its histogram if there is one."""
    axes.set_xlim(edges[0], edges[-1])
    axes.locator_params(axis="x", nbins=5, integer=edges[1] - edges[0] >= 1)
    peaks = fitted.max(axis=1)
    if observed is not None:
        # A pole, or a class with hardly any spread, would flatten the data.
        tallest = observed.max(axis=1)
        peaks = np.where(tallest > 0, np.clip(peaks, tallest, 2 * tallest), peaks)
    if len(names) > MOST_OVERLAID:
        floors, room = _stack(axes, names), np.where(peaks > 0, peaks, 1)[:, None] / 0.9
        if observed is not None:
            steps = np.pad(np.repeat(observed / room, 2, axis=1), ((0, 0), (1, 1)))
            _fill(axes, np.repeat(edges, 2), floors + steps, PALE)
        curves = [np.column_stack([grid, own]) for own in floors + np.minimum(fitted / room, 1)]
        axes.add_collection(LineCollection(curves, colors=COLOURS[0], linewidths=1.1))
        return
    for g, colour in enumerate(COLOURS[: len(names)]):
        if observed is not None:
            axes.stairs(observed[g], edges, fill=True, color=colour, alpha=0.22, lw=0)
        axes.plot(grid, fitted[g], color=colour, ls=_DASHES[g], lw=1.6)
    axes.set_ylim(0, 1.08 * min(peaks.max(), 4 * np.median(peaks)) or 1)
    axes.locator_params(axis="y", nbins=4)
    axes.yaxis.set_major_formatter("{x:.3g}")


def draw_masses(
    axes: Axes, names: Sequence[str], levels: Sequence[str], fitted: Floats, observed: Floats | None
) -> None:
    """Each group's fitted shares as marks, over bars for those of its data if there are any."""
    places = np.arange(len(levels))
    if len(names) > MOST_OVERLAID:
        # Each level has a track, whose length is the largest share.
        room = (max(fitted.max(), 0 if observed is None else observed.max()) or 1) / 0.85
        floors, starts = _stack(axes, names), places - 0.425
        sides = floors[..., None] + np.array([0, 0, 0.7, 0.7])
        for length, colour in ((np.array(0.85 * room), _TRACK), (observed, _BAR)):
            if length is not None:
                ends = starts[:, None] + length[..., None] / room * np.array([0, 1, 1, 0])
                _fill(axes, ends, sides, colour)
        lows = floors.repeat(len(levels))
        axes.vlines((starts + fitted / room).ravel(), lows, lows + 0.7, color=COLOURS[0], lw=1.8)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        crowded = len(levels) * max(map(len, levels)) > 30
        axes.set_xticks(places, levels, parse_math=False, **(slant if crowded else {}))
        axes.set_xlim(-0.5, len(levels) - 0.5)
        return
    width = 0.8 / len(names)
    for g, colour in enumerate(COLOURS[: len(names)]):
        at = places - 0.4 + width * (g + 0.5)
        if observed is not None:
            axes.barh(at, observed[g], width, color=colour, alpha=0.3, lw=0)
        else:
            axes.hlines(at, 0, fitted[g], color=colour, lw=0.8)
        axes.plot(fitted[g], at, _MARKERS[g], color=colour, markersize=4, clip_on=False)
    axes.set_yticks(places, levels, parse_math=False)
    axes.set_ylim(len(levels) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=4)
