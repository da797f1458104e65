"""The figures of a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genlearn.core.messages import show
from genlearn.estimators.shown_rows import ShownRows
from genlearn.evaluation.predictions import Predictions, wilson
from genlearn.models.model import Model
from genlearn.plots import quality as draw
from genlearn.plots.groups import MOST_OVERLAID, draw_densities, draw_key, draw_masses
from genlearn.plots.names import all_short, short
from genlearn.plots.style import label, new_figure, styled
from genlearn.queries.given import has_labels
from genlearn.queries.marginals import Densities, Marginals, Masses
from genlearn.tables.decoding import values_of
from genlearn.tables.possible import by_cell

MOST_GROUPS = 30
_WIDTH, _HEIGHT = 4.0, 2.9
_MOST_PANELS = 12


def _panel(width: float, height: float) -> tuple[Figure, Axes]:
    figure = new_figure((width, height))
    return figure, styled(figure.add_subplot())


class ColumnFigures:
    """Panels go by encoded cell, where -1 stands for all the columns that share one total."""

    def __init__(self, model: Model, rows: ShownRows | None) -> None:
        self.model, self.rows, self.marginals = model, rows, Marginals(model)
        sizes = self.marginals.sizes
        self.groups = np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])
        names = model.classes or [f"cluster {c}" for c in range(len(sizes))]
        names = names if has_labels(model) else ["all rows"]
        self.names = all_short([names[g] for g in self.groups])
        self.stacked = len(self.groups) > MOST_OVERLAID
        self.cells = ([-1] if self.marginals.counted else []) + self.marginals.cells.tolist()

    def first(self, most: int) -> list[int]:
        """The panels that tell the groups apart best, in the table's order."""
        return sorted(self.cells[:most])

    def subject(self, cell: int) -> str:
        return self.model.schema.cell_name(cell) if cell >= 0 else "multinomial columns"

    def _marginal(self, cell: int) -> Densities | Masses:
        rows, counted = self.rows, self.marginals.counted
        if cell < 0 and counted is not None:
            return self.marginals.of_counts(rows.totals(counted.columns) if rows else None)
        data = (rows.values(cell), rows.memberships) if rows else (None, None)
        return self.marginals.of(cell, *data)

    def _draw(self, axes: Axes, cell: int) -> None:
        found = self._marginal(cell)
        fitted = found.fitted[self.groups]
        observed = None if found.observed is None else found.observed[self.groups]
        if isinstance(found, Masses):
            draw_masses(axes, self.names, all_short(found.levels), fitted, observed)
            rest = f"\n({found.left_out:,} more not shown)" if found.left_out else ""
            label(axes, x=f"shares of {short(self.subject(cell), 24)}{rest}")
            return
        draw_densities(axes, self.names, found.grid, fitted, found.edges, observed)
        label(axes, x=short(self.subject(cell), 36), y="" if self.stacked else "density")
        if (column := self.model.schema.columns[cell]).dtype in ("date", "datetime"):
            ticks = np.quantile(found.edges, [0.2, 0.8])
            moments = values_of(column, ticks).array
            axes.set_xticks(ticks, [str(moment)[:16].replace("T", " ") for moment in moments])

    def figure(self, cells: Sequence[int]) -> Figure:
        columns = 2 if len(cells) == 4 else min(len(cells), 3)
        lines = -(-len(cells) // columns)
        height = max(_HEIGHT, 0.9 + 0.2 * len(self.groups))
        figure = new_figure((_WIDTH * columns, height * lines))
        for at, cell in enumerate(cells):
            self._draw(styled(figure.add_subplot(lines, columns, at + 1)), cell)
        if not self.stacked:
            draw_key(figure, self.names)
        return figure

    def named(self, column: Any) -> Figure:
        """A column's figure, or a list's, or with None that of the most telling columns."""
        if column is None:
            if not self.cells:
                raise ValueError("No column varied in training, so there is no density to draw.")
            return self.figure(self.first(_MOST_PANELS))
        names = column if isinstance(column, list | tuple) and column else [column]
        cells, counted = [], self.marginals.counted
        for cell in by_cell(self.model.schema, dict.fromkeys(names), "column"):
            cells.append(-1 if counted is not None and cell in counted.columns else cell)
            if cells[-1] not in self.cells:
                name = show(self.subject(cell))
                raise ValueError(f"Column {name} did not vary in training, so it has no density.")
        return self.figure(list(dict.fromkeys(cells)))


def _confusion(predictions: Predictions) -> Axes:
    counts, classes = predictions.quality.confusion, predictions.model.classes
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * np.diagonal(counts)
    kept = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_GROUPS])
    names = all_short([classes[g] for g in kept])
    side = 1.0 + 0.05 * max(map(len, names)) + (0.26 if len(kept) > 8 else 0.45) * len(kept)
    axes = _panel(max(_WIDTH, side), max(3.4, side))[1]
    draw.draw_confusion(axes, names, counts[np.ix_(kept, kept)], counts.sum(axis=1)[kept])
    rest = f" (the {len(kept)} most confused of {len(classes):,})" if classes[len(kept) :] else ""
    label(axes, "Confusion matrix", f"predicted class{rest}", "true class")
    return axes


def _reliability(predictions: Predictions) -> Axes:
    (claimed, observed, weight), classes = predictions.reliability(), predictions.model.classes
    axes = _panel(_WIDTH, 3.4)[1]
    draw.draw_reliability(axes, claimed, observed, wilson(observed, weight), weight)
    subject = short(classes[1]) if len(classes) == 2 else "the likeliest class"
    label(axes, "Reliability diagram", f"stated probability of {subject}", "share that came true")
    return axes


def _referral(predictions: Predictions) -> Axes:
    curve, axes = predictions.referral(), _panel(_WIDTH, 3.4)[1]
    draw.draw_referral(axes, *curve)
    cost = "mean cost" if predictions.model.loss else "error"
    whose = "all rows" if curve.own else "the other rows"
    label(axes, "Cost against referral rate", "share of rows referred", f"{cost} of {whose}")
    return axes


QUALITY_PANELS: dict[str, Callable[[Predictions], Axes]] = {
    "confusion": _confusion,
    "reliability": _reliability,
    "referral": _referral,
}


def quality_figure(predictions: Predictions, panel: str, basis: str) -> Figure:
    """`basis` says in the title which rows these are, since a figure travels without its page."""
    axes = QUALITY_PANELS[panel](predictions)
    axes.title.set_text(f"{axes.get_title()}\n({basis})")
    assert isinstance(axes.figure, Figure)
    return axes.figure
