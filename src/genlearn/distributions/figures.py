"""A distribution drawn by itself, with no data."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from genlearn.core.arrays import Floats
from genlearn.core.options import require_choice
from genlearn.core.plotting import COLOURS, label, legend, panels
from genlearn.distributions.base import Member
from genlearn.distributions.quadrature import hazard

_PANELS = ("density", "cdf", "hazard")
_MOST_CURVES, _MOST_LEVELS, _MOST_COLUMNS = 8, 30, 4


def _each(member: Member) -> dict[str, Member]:
    """A member for each entry of parameters that are arrays, named by those that differ."""
    shape = member.shape_of_parameters
    params = {name: np.broadcast_to(v, shape).ravel() for name, v in member.params.items()}
    if not 0 < (count := int(np.prod(shape))) <= _MOST_CURVES:
        raise ValueError(f"A plot shows 1 to {_MOST_CURVES} distributions, but these are {count}.")
    varied = [name for name, values in params.items() if len(set(values)) > 1]
    return {
        ", ".join(f"{name} = {params[name][j]:.4g}" for name in varied): member._with(
            **{name: values[j] for name, values in params.items()}
        )
        for j in range(count)
    }


def span_of(members: Sequence[Member]) -> Floats:
    """Points over all but the far tails, of which a heavy one would squeeze the rest."""
    ends = []
    for member in members:
        least, low, left, right, high, most = member.quantile([0, 0.001, 0.05, 0.95, 0.999, 1])
        extent = max(right - left, member.support.whole)
        low, high = max(low, left - extent), min(high, right + extent)
        near = (high - low) / 4
        ends += [least if low - least < near else low, most if most - high < near else high]
    x = np.linspace(min(ends), max(ends), 401)
    return np.unique(np.round(x)) if members[0].support.whole else x[1:-1]


def plot_member(member: Member, panel: str | None) -> Figure:
    if panel is not None:
        require_choice("panel", panel, _PANELS)
    chosen, members, whole = [panel] if panel else _PANELS, _each(member), member.support.whole
    x = span_of(list(members.values()))
    figure, grid = panels(len(chosen), 3)
    words = {
        "density": ("Mass", "probability") if whole else ("Density", "density"),
        "cdf": ("Cumulative distribution", "share at or below"),
        "hazard": ("Hazard", "rate among those that reach x"),
    }
    for axes, name in zip(grid, chosen, strict=True):
        for text, shown in members.items():
            if name == "cdf":
                axes.plot(
                    x, shown.cdf(x), drawstyle="steps-post" if whole else "default", label=text
                )
            else:
                y = np.exp(shown.log_prob(x)) if name == "density" else hazard(shown, x)
                axes.plot(x, y, "o-" if whole and len(x) < 60 else "-", markersize=4, label=text)
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole))
        label(axes, words[name][0], "x", words[name][1])
    if len(members) > 1:
        legend(grid[0])
    values = (f"{n} = {v:.4g}" for n, v in member.params.items() if not np.ndim(v))
    figure.suptitle(", ".join([member.name, *itertools.islice(values, 5)]), parse_math=False)
    return figure


def plot_levels(levels: Sequence[Any], probabilities: Floats) -> Figure:
    """The likeliest levels, in their own order."""
    shown = np.sort(np.argsort(-probabilities, kind="stable")[:_MOST_LEVELS])
    figure, (axes,) = panels()
    axes.barh(np.arange(len(shown)), probabilities[shown], color=COLOURS[0])
    axes.set_yticks(np.arange(len(shown)), [str(levels[j]) for j in shown], parse_math=False)
    axes.invert_yaxis()
    label(axes, "Probabilities", "probability")
    return figure


def _draw_ellipses(axes: Axes, mean: Floats, covariance: Floats) -> None:
    angles = np.linspace(0, 2 * np.pi, 201)
    ring = np.linalg.cholesky(covariance) @ np.array([np.cos(angles), np.sin(angles)])
    for share in (0.5, 0.9, 0.99):
        axes.plot(*(mean[:, None] + np.sqrt(-2 * np.log1p(-share)) * ring), label=f"{share:.0%}")


def plot_pairs(mean: Floats, covariance: Floats) -> Figure:
    """The ellipses that hold given shares of a normal, for each pair of its first columns."""
    pairs = list(itertools.combinations(range(min(len(mean), _MOST_COLUMNS)), 2))
    figure, grid = panels(len(pairs), 3)
    for axes, pair in zip(grid, pairs, strict=True):
        _draw_ellipses(axes, mean[list(pair)], covariance[np.ix_(pair, pair)])
        label(axes, "", *(f"x{j}" for j in pair))
    legend(grid[0], title="share inside")
    return figure
