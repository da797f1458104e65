"""Panels of how a regression fares on rows whose values are known."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from genlearn.core import Floats
from genlearn.plots.style import COLOURS, MUTED, legend

# More points than this only make a page heavy.
_MOST_POINTS = 2000


def draw_agreement(axes: Axes, predicted: Floats, true: Floats, weights: Floats) -> None:
    """Each row, and the mean true value in ten groups of like predictions."""
    some = np.random.default_rng(0).permutation(len(true))[:_MOST_POINTS]
    axes.plot(predicted[some], true[some], ".", color=COLOURS[0], alpha=0.3, mew=0, label="rows")
    ends = [predicted.min(), predicted.max()]
    axes.plot(ends, ends, "--", color=MUTED, lw=1, label="perfect")
    groups = np.array_split(predicted.argsort(), min(10, len(true)))
    means = ([np.average(own[g], weights=weights[g]) for g in groups] for own in (predicted, true))
    axes.plot(*means, "o-", color=COLOURS[1], markersize=4, lw=1, label="means of tenths")
    legend(axes, loc="upper left")


def draw_coverage(axes: Axes, levels: Floats, covered: Floats, limits: Floats) -> None:
    axes.plot([0, 1], [0, 1], "--", color=MUTED, lw=1, label="as promised")
    axes.vlines(levels, *limits, color=COLOURS[0], lw=1, alpha=0.6)
    axes.plot(levels, covered, "o", color=COLOURS[0], markersize=5, label="with 95% interval")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlim=(0, 1.03), ylim=(0, 1.03))
    legend(axes, loc="upper left")
