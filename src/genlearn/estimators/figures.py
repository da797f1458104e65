"""The figures of a model: its columns, its quality, its groups in a plane and its choice by BIC.

A few groups share an axis, and differ in dash or marker as well as in colour. More than that get
a named line each, so that no colour has to be told from another.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import PercentFormatter

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import show
from genlearn.core.plotting import (
    COLOURS,
    INK,
    LINE_COLOURS,
    MUTED,
    PALE,
    all_short,
    label,
    legend,
    panels,
    short,
)
from genlearn.estimators.shown_rows import ShownRows
from genlearn.model.model import Model
from genlearn.model.queries.clusters import Groups, bic_table_of
from genlearn.model.queries.description import normal_factor
from genlearn.model.queries.marginals import Densities, Marginals, Masses
from genlearn.model.queries.quality import Predictions
from genlearn.model.queries.sampling import has_labels
from genlearn.table.decoding import values_of
from genlearn.table.survey import by_cell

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
        curves = [
            np.column_stack([grid, height]) for height in floors + np.minimum(fitted / room, 1)
        ]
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


_CLUSTER_MARKERS = "osD^vP<X>*"
# An ellipse of this radius holds 95% of a normal in two dimensions.
_RADIUS = np.sqrt(-2 * np.log(0.05))


def _look(place: int) -> dict[str, Any]:
    return {
        "color": LINE_COLOURS[place % len(LINE_COLOURS)],
        "marker": _CLUSTER_MARKERS[place % 10],
    }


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


def _count(weight: float) -> str:
    if weight >= 1e5:
        return f"{weight:.2g}"
    return f"{weight:.0f}" if weight >= 100 else f"{weight:.3g}"


def draw_confusion(axes: Axes, names: Sequence[str], counts: Floats, totals: Floats) -> None:
    """Cells show `counts`, and are shaded by their share of their line's total."""
    shares, many = counts / np.where(totals > 0, totals, 1)[:, None], len(names) > 8
    edges, places = np.arange(len(names) + 1) - 0.5, np.arange(len(names))
    # The root keeps the small shares of mistakes visible beside the diagonal.
    axes.pcolormesh(edges, edges, np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    for g, h in np.argwhere((counts > 0) | (not many)):
        colour = "white" if shares[g, h] > 0.45 else "black"
        text = axes.text(h, g, _count(counts[g, h]), ha="center", va="center", color=colour)
        text.set(fontsize=7 if many else 10, in_layout=False)
    slanted = sum(map(len, names)) > 24 and max(map(len, names)) > 2
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(places, names, parse_math=False, **slant)  # type: ignore[arg-type]
    axes.set_yticks(places, names, parse_math=False)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw_reliability(
    axes: Axes, claimed: Floats, observed: Floats, limits: Floats, weight: Floats
) -> None:
    axes.bar(claimed, weight / weight.sum(), 0.03, color=PALE, label="share of the rows")
    axes.plot([0, 1], [0, 1], "--", color=MUTED, lw=1, label="perfect calibration")
    axes.vlines(claimed, *limits, color=COLOURS[0], lw=1, alpha=0.6)
    axes.plot(claimed, observed, "o", color=COLOURS[0], markersize=5, label="with 95% interval")
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.02, 1.03))
    legend(axes, loc="upper left", frameon=True, edgecolor="none", framealpha=0.7)


def draw_referral(
    axes: Axes, rates: Floats, costs: Floats, decided: tuple[float, float] | None
) -> None:
    """`decided` is the rate and cost of the model's own rule, if its loss prices a referral."""
    axes.plot(rates, costs, color=COLOURS[0], label="most doubtful first")
    blind = costs[[0, -1 if decided else 0]]
    axes.plot(rates[[0, -1]], blind, "--", color=MUTED, lw=1, label="at random")
    if decided:
        name = f"the model's rule: {decided[0]:.1%} referred"
        axes.plot(*decided, "D", color=COLOURS[1], markersize=6, label=name)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    low, high = min(costs.min(), 0), max(costs.max(), 0)
    # The legend gets room of its own, above the curve.
    axes.set_ylim(low - 0.02 * (high - low or 1), high + 0.4 * (high - low or 1))
    legend(axes, loc="upper left")


# More points than this only make a page heavy.
_MOST_MARKS = 2000


def draw_agreement(axes: Axes, predicted: Floats, true: Floats, weights: Floats) -> None:
    """Each row, and the mean true value in ten groups of like predictions."""
    some = np.random.default_rng(0).permutation(len(true))[:_MOST_MARKS]
    axes.plot(predicted[some], true[some], ".", color=COLOURS[0], alpha=0.3, mew=0, label="rows")
    ends = [predicted.min(), predicted.max()]
    axes.plot(ends, ends, "--", color=MUTED, lw=1, label="perfect")
    groups = np.array_split(predicted.argsort(), min(10, len(true)))
    means = (
        [np.average(side[g], weights=weights[g]) for g in groups] for side in (predicted, true)
    )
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


MOST_GROUPS = 30
_WIDTH, _HEIGHT = 4.0, 2.9
_MOST_PANELS = 12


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
        size = _WIDTH, max(_HEIGHT, 0.9 + 0.2 * len(self.groups))
        figure, grid = panels(len(cells), 2 if len(cells) == 4 else 3, size)
        for axes, cell in zip(grid, cells, strict=True):
            self._draw(axes, cell)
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
    _, (axes,) = panels(size=(max(_WIDTH, side), max(3.4, side)))
    draw_confusion(axes, names, counts[np.ix_(kept, kept)], counts.sum(axis=1)[kept])
    rest = f" (the {len(kept)} most confused of {len(classes):,})" if classes[len(kept) :] else ""
    label(axes, "Confusion matrix", f"predicted class{rest}", "true class")
    return axes


def _reliability(predictions: Predictions) -> Axes:
    claimed, observed, weight = predictions.quality.reliability
    classes = predictions.model.classes
    _, (axes,) = panels(size=(_WIDTH, 3.4))
    draw_reliability(axes, claimed, observed, predictions.reliability_limits(), weight)
    subject = short(classes[1]) if len(classes) == 2 else "the likeliest class"
    label(axes, "Reliability diagram", f"stated probability of {subject}", "share that came true")
    return axes


def _referral(predictions: Predictions) -> Axes:
    curve, (_, (axes,)) = predictions.referral(), panels(size=(_WIDTH, 3.4))
    draw_referral(axes, *curve)
    cost = "mean cost" if predictions.model.loss else "error"
    whose = "all rows" if curve.decided else "the other rows"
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


# These keep a figure quick to make, and small as vectors.
_MOST_COLUMNS, _MOST_POINTS, _MOST_ELLIPSES = 100, 1500, 8


def has_plane(model: Model) -> bool:
    factor = normal_factor(model)
    return factor is not None and bool(factor.varying.sum() >= 2)


def _axis_name(groups: Groups, direction: Floats, number: int) -> str:
    """By the columns that it follows most closely within the groups."""
    shares, _, covariance = groups.moments
    within = np.tensordot(shares, covariance, 1)
    correlations = within @ direction / np.sqrt(np.diagonal(within))
    leading = np.argsort(-abs(correlations), kind="stable")[:2]
    names = [
        f"{'+' if correlations[j] > 0 else '-'}{short(groups.model.schema.cell_name(cell))}"
        for j, cell in zip(leading, groups.columns[leading].tolist(), strict=True)
    ]
    return f"direction {number} ({', '.join(names)})"


def projection_figure(model: Model, rows: ShownRows | None) -> Figure:
    if not has_plane(model):
        raise ValueError(
            'The projection needs two normal columns that vary. Use panel="density" instead.'
        )
    groups, (figure, (axes,)) = Groups.of(model, _MOST_COLUMNS), panels()
    directions, (shares, mean, covariance) = groups.directions(2), groups.moments
    shown = np.sort(np.argsort(-shares, kind="stable")[:MOST_GROUPS])
    shown = shown[shares[shown] > 0]
    if rows is not None:
        points = groups.project(
            rows.estimator._rows(rows.features), directions, rows.cells_as_points
        )
        labels = rows.memberships.argmax(axis=1)
        kept = np.flatnonzero(np.isin(labels, shown) & rows.memberships.any(axis=1))
        if len(kept := np.random.default_rng(0).permutation(kept)[:_MOST_POINTS]):
            draw_points(axes, points[kept], labels[kept])
    # A class of a few components shows them, and one of many its outline.
    owners, centres, spreads = groups.owners, groups.mean, groups.covariance
    if np.bincount(owners).max() > _MOST_ELLIPSES or model.mixture.warp is not None:
        owners, centres, spreads = np.arange(len(shares)), mean, covariance
    drawn = np.isin(owners, shown)
    flat = directions.T @ spreads[drawn] @ directions
    draw_ellipses(axes, owners[drawn], centres[drawn] @ directions, flat)
    names = model.classes or [f"cluster {c}" for c in range(len(shares))]
    name_places(axes, all_short([names[g] for g in shown]), mean[shown] @ directions)
    x, y = (_axis_name(groups, line, at) for at, line in enumerate(directions.T, 1))
    label(axes, f"The {'classes' if model.target else 'clusters'} in their best plane", x, y)
    return figure


def bic_figure(model: Model, rows: ShownRows | None = None) -> Figure:
    choice = bic_table_of(model)
    if not np.isfinite(choice.bic).any():
        raise ValueError("This model has no BICs to draw: only mixtures with a sound fit do.")
    figure, (axes,) = panels()
    draw_bics(axes, choice.forms, choice.sizes, choice.bic)
    sampled = f", on {choice.n_rows:,} rows" if choice.n_rows < model.survey.n_rows else ""
    x = "most components a class" if model.target else "components"
    label(axes, "The choice by BIC", x, f"BIC (lower is better){sampled}")
    return figure


OVERVIEWS: dict[str, Callable[[Model, ShownRows | None], Figure]] = {
    "projection": projection_figure,
    "bic": bic_figure,
}
