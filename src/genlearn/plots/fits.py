"""Panels that set a fitted distribution beside its data."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from genlearn.core import Floats
from genlearn.plots.style import COLOURS, INK, MUTED, PALE, label, legend

Curve = tuple[Floats, Floats]


def draw_density(
    axes: Axes, bars: Curve, fitted: Mapping[str, Curve], subject: str, *, whole: bool = False
) -> None:
    """`bars` are a histogram's edges and heights."""
    edges, heights = bars
    axes.stairs(heights, edges, fill=True, color=PALE, label="data")
    for name, (x, density) in fitted.items():
        axes.plot(x, density, "o-" if whole and len(x) < 60 else "-", markersize=4, label=name)
    # A density with a pole would flatten everything else.
    if heights.max() > 0:
        axes.set_ylim(0, min(axes.get_ylim()[1], 2 * heights.max()))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole))
    label(axes, "Mass" if whole else "Density", subject, "probability" if whole else "density")
    legend(axes)


def draw_cdf(
    axes: Axes,
    steps: Curve,
    estimator: str,
    fitted: Mapping[str, Curve],
    subject: str,
    *,
    whole: bool,
) -> None:
    x, shares = steps
    axes.step(np.r_[x[:1], x], np.r_[0.0, shares], where="post", color=INK, lw=1, label=estimator)
    for name, curve in fitted.items():
        axes.plot(*curve, drawstyle="steps-post" if whole else "default", label=name)
    axes.set_ylim(-0.02, 1.02)
    label(axes, "Cumulative distribution", subject, "share at or below")
    legend(axes, loc="lower right")


def draw_qq(
    axes: Axes, points: Mapping[str, Curve], subject: str, against: str = "fitted quantile"
) -> None:
    """Each curve is a fit's quantiles, and the data's at the same shares."""
    for name, (fitted, observed) in points.items():
        axes.plot(fitted, observed, "o", markersize=3, alpha=0.7, label=name)
    low = max(axes.get_xlim()[0], axes.get_ylim()[0])
    axes.axline((low, low), slope=1, color=MUTED, lw=1)
    label(axes, "Q-Q", against, subject)
    if len(points) > 1:
        legend(axes)


def draw_profile(axes: Axes, name: str, curve: Curve, estimate: float, drop: float) -> None:
    """`curve` is the log likelihood less its maximum, and `drop` marks the 95% limits."""
    axes.plot(*curve)
    axes.axhline(-drop, color=MUTED, lw=1, linestyle="--", label="95% limits")
    if np.isfinite(estimate):
        axes.plot(estimate, 0, "o", color=COLOURS[1], markersize=5, label="estimate")
    if curve[0][0] > 0 and curve[0][-1] > 30 * curve[0][0]:
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_ylim(-2.1 * drop, 0.2 * drop)
    label(axes, "Profile likelihood", name, "log likelihood below the maximum")
    legend(axes, loc="lower center")


def draw_shares(
    axes: Axes, levels: Sequence[str], shares: Floats, limits: Floats, subject: str
) -> None:
    places = np.arange(len(levels))
    axes.barh(places, shares, color=PALE)
    axes.hlines(places, *limits, color=COLOURS[0])
    axes.set_yticks(places, levels, parse_math=False)
    axes.invert_yaxis()
    label(axes, "Probabilities, with 95% intervals", "probability", subject)
