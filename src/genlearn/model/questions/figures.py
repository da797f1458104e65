"""The figures of one column's distribution, and of the dependence between columns."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from genlearn.core.arrays import Floats
from genlearn.core.levels import Level
from genlearn.core.plotting import COLOURS, INK, all_short, label, panels, short
from genlearn.model.questions.dependence import Dependence
from genlearn.model.questions.estimate import Estimate
from genlearn.model.questions.laws import Atoms, Law, Reflected
from genlearn.table.decoding import values_of
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column

_MOST_LEVELS, _MOST_COLUMNS, _BARS, _TITLE = 20, 30, 50, 64


def levels_figure(title: str, probabilities: Mapping[Level, Estimate]) -> Figure:
    """The likeliest levels, with two standard errors to either side."""
    levels, (figure, (axes,)) = list(probabilities)[:_MOST_LEVELS], panels()
    shares, places = [probabilities[level] for level in levels], np.arange(len(levels))
    axes.barh(places, shares, color=COLOURS[0], xerr=[2 * p.stderr for p in shares], ecolor=INK)
    axes.set_yticks(places, all_short(levels), parse_math=False)
    axes.invert_yaxis()
    rest = len(probabilities) - len(levels)
    label(axes, short(title, _TITLE), "probability" + f" ({rest:,} more not shown)" * bool(rest))
    return figure


def _edges(law: Law) -> Floats:
    """Bars over all but the far tails. Each holds as many of the values that can occur."""
    low, high = law.quantile(np.array([0.002, 0.998]))
    step = law.limit.unit if isinstance(law, Reflected) else 0.0
    if isinstance(law, Atoms):
        step = np.diff(law.values).min() if len(law.values) > 1 else 1.0
    width = step * max(np.ceil((high - low) / _BARS / step), 1) if step else (high - low) / _BARS
    return np.asarray(low - step / 2 + width * np.arange((high - low + step / 2) // width + 2))


def number_figure(title: str, column: Column, law: Law) -> Figure:
    edges, (figure, (axes,)) = _edges(law), panels()
    axes.stairs(np.diff(law.cdf(edges)), edges, fill=True, color=COLOURS[0], alpha=0.8)
    label(axes, short(title, _TITLE), short(column.name, 36), "probability of each bar")
    if column.dtype in TIME_UNITS:
        ticks = np.quantile(edges, [0.15, 0.5, 0.85])
        axes.set_xticks(ticks, [str(x)[:16] for x in values_of(column, ticks).plain().tolist()])
    return figure


def dependence_figure(dependence: Dependence) -> Figure:
    """A matrix of the columns with the strongest pairs, in the table's order."""
    ranked = dict.fromkeys(place for pair in dependence.pairs for place in pair[:2])
    kept = sorted(list(ranked)[:_MOST_COLUMNS])
    strengths = np.full((len(dependence.names),) * 2, np.nan)
    for first, second, strength, *_ in dependence.pairs:
        strengths[first, second] = strengths[second, first] = strength
    strengths, names = strengths[np.ix_(kept, kept)], all_short([dependence.names[j] for j in kept])
    side = max(3.6, 1.8 + 0.26 * len(kept))
    figure, (axes,) = panels(size=(side + 1, side))
    places, edges = np.arange(len(kept)), np.arange(len(kept) + 1) - 0.5
    mesh = axes.pcolormesh(edges, edges, strengths, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(mesh, label="strength", shrink=0.7)
    axes.set_xticks(
        places, names, parse_math=False, rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(places, names, parse_math=False)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    rest = f"the {len(kept)} most dependent of {len(ranked):,}" if len(ranked) > len(kept) else ""
    label(axes, "Dependence between columns", rest)
    return figure
