"""Panels of groups in a plane, and of the BIC of mixtures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from genlearn.core import Floats, Ints
from genlearn.plots.curves import LINE_COLOURS
from genlearn.plots.style import INK, legend

_MARKERS = "osD^vP<X>*"
# An ellipse of this radius holds 95% of a normal in two dimensions.
_RADIUS = np.sqrt(-2 * np.log(0.05))


def _look(place: int) -> dict[str, Any]:
    return {"color": LINE_COLOURS[place % len(LINE_COLOURS)], "marker": _MARKERS[place % 10]}


def draw_points(axes: Axes, points: Floats, groups: Ints) -> None:
    size = float(np.clip(60 / np.sqrt(len(points)), 1.5, 4))
    for g in np.unique(groups).tolist():
        axes.plot(*points[groups == g].T, ls="", ms=size, mew=0, alpha=0.55, **_look(g))


def draw_ellipses(axes: Axes, groups: Ints, means: Floats, covariances: Floats) -> None:
    angles = np.linspace(0, 2 * np.pi, 73)
    circle = _RADIUS * np.array([np.cos(angles), np.sin(angles)])
    for g, mean, covariance in zip(groups.tolist(), means, covariances, strict=True):
        values, vectors = np.linalg.eigh(covariance)
        outline = mean[:, None] + (vectors * np.sqrt(np.maximum(values, 0))) @ circle
        axes.plot(*outline, color=_look(g)["color"], lw=1.3)


def name_places(axes: Axes, names: Sequence[str], places: Floats) -> None:
    """Names stand on their groups, so that no colour has to be told from another."""
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for name, (x, y) in zip(names, places, strict=True):
        text = axes.text(x, y, name, ha="center", va="center", fontsize=9, parse_math=False)
        text.set(color=INK, weight="bold", path_effects=halo)


def draw_bics(axes: Axes, forms: Sequence[str], sizes: Ints, bic: Floats) -> None:
    """A line for each form, with the least BIC ringed. Far worse ones run off the top."""
    for place, (form, line) in enumerate(zip(forms, bic.T, strict=True)):
        dash = "--" if place < len(forms) - len(LINE_COLOURS) else "-"
        axes.plot(sizes, line, ls=dash, lw=1, ms=4, label=form, **_look(place))
    least, found = np.nanmin(bic), bic[np.isfinite(bic)]
    best = sizes[np.nanargmin(bic) // len(forms)]
    axes.plot(best, least, "o", ms=13, mfc="none", mec=INK, mew=1.4)
    if len(forms) > 1 and (room := np.quantile(found, 0.7) - least) > 0:
        axes.set_ylim(least - 0.08 * room, least + 1.1 * room)
    axes.set_xticks(sizes)
    axes.ticklabel_format(axis="y", useOffset=False, style="plain")
    legend(axes, loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.3)
