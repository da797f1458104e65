"""The look and the basic panels that all figures share. Nothing here touches pyplot."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from genlearn.core.arrays import Floats
from genlearn.core.plain import printable

# The palette of Okabe and Ito, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000")
INK, MUTED, PALE = "#333333", "#888888", "#D9D9D9"


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        # Jupyter shows a plain Figure only once pyplot has been loaded.
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(size: tuple[float, float]) -> Figure:
    """An empty figure, with its width and height in inches."""
    return _NotebookFigure(figsize=size, layout="constrained")


def styled(axes: Axes) -> Axes:
    axes.set_prop_cycle(color=COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(colors=MUTED, labelcolor=INK, labelsize=9)
    return axes


def panels(
    count: int = 1, columns: int = 2, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, in rows of `columns`. `size` is that of one panel."""
    columns = min(count, columns)
    rows = -(-count // columns)
    width, height = size or ((5.6, 3.8) if count == 1 else (4.4, 3.2))
    figure = new_figure((width * columns, height * rows))
    return figure, [styled(figure.add_subplot(rows, columns, at + 1)) for at in range(count)]


class _PlainLogFormatter(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def log_axis(axes: Axes, which: str) -> None:
    """With plain numbers, and between the powers of ten where there are few of those."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(_PlainLogFormatter(minor_thresholds=(1, 0.3)))
    axes.tick_params(which="minor", colors=MUTED, labelcolor=INK, labelsize=9)


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Users' text stays text: two dollar signs do not start a formula."""
    plain: dict[str, Any] = {"parse_math": False, "color": INK}
    axes.set_title(title, fontsize=11, **plain)
    axes.set_xlabel(x, fontsize=9.5, **plain)
    axes.set_ylabel(y, fontsize=9.5, **plain)


def legend(axes: Axes, **options: Any) -> None:
    for text in axes.legend(**{"frameon": False, "fontsize": 9} | options).get_texts():
        text.set_parse_math(False)


def short(name: object, most: int = 18) -> str:
    """A long name loses its middle, as such names often differ only at the end.

    >>> short("systolic pressure at rest")
    'systolic … at rest'
    """
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def all_short(names: Sequence[object]) -> list[str]:
    """Names that shortening would make alike are told apart by their places."""
    texts = list(map(short, names))
    return [
        f"{text} ({at + 1})" if texts.count(text) > 1 else text for at, text in enumerate(texts)
    ]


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
