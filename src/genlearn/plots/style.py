"""The look that all figures share. Nothing here touches pyplot or Matplotlib's settings."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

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


def panels(count: int = 1, columns: int = 2) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, in rows of `columns`."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = new_figure((5.6, 3.8) if count == 1 else (4.4 * columns, 3.2 * rows))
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
