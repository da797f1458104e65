"""Panels for lifetimes and tails, and for distributions that depend on covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from genlearn.core import Bools, Floats
from genlearn.plots.fits import Curve
from genlearn.plots.style import COLOURS, INK, MUTED, label, legend, log_axis


def draw_probability(
    axes: Axes,
    points: Curve,
    line: Curve,
    band: Floats | None,
    ticks: Mapping[float, float],
    names: tuple[str, str],
    *,
    logarithmic: bool,
) -> None:
    """Heights are on the family's paper, and `ticks` has those of some shares.

    `band` has the limits of the line's values, and `names` are the family's and the subject's.
    """
    axes.plot(*points, "o", color=INK, markersize=3, alpha=0.7, label="data")
    axes.plot(*line, color=COLOURS[0], label="fit")
    if logarithmic:
        log_axis(axes, "x")
    # A band without end must not set the scale.
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if band is not None:
        axes.fill_betweenx(line[1], *band, color=COLOURS[0], alpha=0.15, lw=0, label="95% band")
    (low, high), shown = axes.get_ylim(), dict[float, str]()
    for share, height in ticks.items():
        if low < height < high and all(abs(height - own) > (high - low) / 16 for own in shown):
            shown[height] = f"{100 * share:.6g}%"
    axes.set_yticks(list(shown), list(shown.values()))
    axes.grid(alpha=0.25)
    label(axes, f"Probability plot, {names[0]} paper", names[1], "share at or below")
    legend(axes, loc="upper left")


def draw_tail(axes: Axes, points: Curve, fitted: Mapping[str, Curve], subject: str) -> None:
    axes.plot(*points, "o", color=INK, markersize=3, alpha=0.7, label="data")
    for name, curve in fitted.items():
        axes.plot(*curve, label=name)
    log_axis(axes, "x")
    log_axis(axes, "y")
    # A light tail plunges out of sight.
    axes.set_ylim(points[1].min(initial=0.5) / 3, 1.2)
    label(axes, "Tail", subject, "share above")
    legend(axes, loc="lower left")


def draw_survival(
    axes: Axes, curves: Mapping[str, tuple[Floats, Floats, Bools]], subject: str
) -> None:
    """Each curve has times, (3, n) survival with its limits, and where values were censored."""
    for name, (times, shares, censored) in curves.items():
        x, (middle, low, high) = np.r_[min(times[0], 0), times], np.c_[np.ones(3), shares]
        (line,) = axes.step(x, middle, where="post", label=name)
        axes.fill_between(x, low, high, step="post", color=line.get_color(), alpha=0.15, lw=0)
        axes.plot(times[censored], shares[0, censored], "|", color=line.get_color())
    axes.set_ylim(-0.02, 1.02)
    label(axes, "Kaplan-Meier estimate", subject, "share surviving")
    if len(curves) > 1:
        # Matplotlib would leave out a name that begins with an underscore.
        legend(axes, handles=axes.lines[::2], labels=list(curves))


def draw_least_survival(axes: Axes, curve: Curve, subject: str) -> None:
    axes.plot(*curve)
    axes.fill_between(*curve, 1, alpha=0.15, lw=0)
    axes.set_ylim(-0.02, 1.02)
    label(axes, "Survival, with its lower 95% limit", subject, "share surviving")


def _draw_values(axes: Axes, points: Curve, sides: Floats) -> None:
    """`sides` is 0 for an exact value, 1 for one that lies above its point, and -1 for below."""
    for side, marker, name in ((0, "o", "data"), (1, "^", "at least"), (-1, "v", "at most")):
        if (rows := sides == side).any():
            style: dict[str, Any] = {
                "color": INK,
                "fillstyle": "none" if side else "full",
                "alpha": 0.6,
            }
            axes.plot(points[0][rows], points[1][rows], marker, markersize=3.5, label=name, **style)


def draw_quantiles(
    axes: Axes,
    points: Curve,
    sides: Floats,
    grid: Floats,
    quantiles: Mapping[float, Floats],
    names: tuple[str, str],
    levels: Sequence[str] | None,
    *,
    logarithmic: bool,
) -> None:
    """Each quantile is (3, n): estimates and limits along `grid`, or at each of `levels`."""
    _draw_values(axes, points, sides)
    for j, (colour, (share, (middle, low, high))) in enumerate(
        zip(COLOURS, quantiles.items(), strict=False)
    ):
        if levels is None:
            axes.plot(grid, middle, color=colour, label=f"{share:.0%}")
            axes.fill_between(grid, low, high, color=colour, alpha=0.15, lw=0)
        else:
            axes.plot(grid + 0.08 * (j + 2), middle, "o", color=colour, label=f"{share:.0%}")
            axes.vlines(grid + 0.08 * (j + 2), low, high, color=colour)
    if levels is not None:
        axes.set_xticks(grid, levels, parse_math=False, rotation=90 if len(levels) > 5 else 0)
    if logarithmic:
        log_axis(axes, "y")
    label(axes, "Quantiles, with 95% limits", *names)
    legend(axes, fontsize=8, frameon=True, loc="center left", bbox_to_anchor=(1, 0.5))


def draw_residuals(axes: Axes, points: Curve, sides: Floats, *, logarithmic: bool) -> None:
    _draw_values(axes, points, sides)
    for height in (-1.96, 0, 1.96):
        axes.axhline(height, color=MUTED, lw=1, linestyle="--" if height else "-")
    if logarithmic:
        log_axis(axes, "x")
    label(axes, "Residuals", "fitted median", "normal score")
    if sides.any():
        legend(axes, frameon=True)
