"""The figures of studies and of learning curves, whose classes import this module."""

import itertools
from typing import Any

import numpy as np
import polars as pl
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genlearn.core.messages import show, show_all
from genlearn.core.options import require_choice
from genlearn.core.plotting import (
    MUTED,
    PALE,
    Measured,
    draw_histograms,
    draw_measured,
    draw_theory,
    label,
    legend,
    log_axis,
    panels,
)
from genlearn.fits.figures import chosen_panels

_SCORES = {"error": "Error", "log_loss": "Log-loss", "cost": "Cost"}
_DASHES = {"generative": "-", "semi-generative": "--", "discriminative": ":"}


def _measured(rows: pl.DataFrame, column: str) -> Measured:
    return Measured(*rows.select("size", column, f"{column}_stderr").to_numpy().T)


def _histogram(axes: Axes, study: Any, rows: pl.DataFrame, size: int) -> None:
    row = rows.filter(size=size).row(0, named=True)
    name, truth, variance = row["parameter"], row["truth"], row["asymptotic_variance"]
    estimators = rows["estimator"].unique(maintain_order=True)
    draw_histograms(
        axes, {estimator: study._estimates[estimator, name, size] for estimator in estimators}
    )
    if variance is not None:
        z, spread = np.linspace(-4, 4, 201), np.sqrt(variance)
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / spread
        draw_theory(axes, truth + spread * z, density, "asymptotic normal")
    if truth is not None and np.isfinite(truth):
        axes.axvline(truth, color=MUTED, lw=1)
        if np.isfinite(epsilon := study.epsilon[name]):
            low, high = axes.get_xlim()
            band = truth - epsilon, truth + epsilon
            axes.axvspan(*band, color=PALE, alpha=0.6, lw=0, zorder=0, label=f"± {epsilon:g}")
            # A band far wider than the estimates would squeeze them into a line.
            if epsilon > 2 * (high - low):
                axes.set_xlim(low, high)
    axes.margins(y=0.3)
    label(axes, f"Estimates from {size:,} values", name, "density")


def _by_size(axes: Axes, study: Any, rows: pl.DataFrame, panel: str) -> None:
    name, parts = rows["parameter"][0], rows.partition_by("estimator")
    sizes, variances = parts[0].select("size", "asymptotic_variance").to_numpy().T
    for place, part in enumerate(parts):
        estimator = part["estimator"][0]
        if panel != "coverage":
            draw_measured(axes, _measured(part, panel), estimator, place)
            continue
        for column, word, dash in (
            ("coverage", "Fisher", "-"),
            ("sandwich_coverage", "sandwich", ":"),
        ):
            if part[column].is_not_null().any():
                draw_measured(axes, _measured(part, column), f"{estimator}, {word}", place, ls=dash)
    if panel == "bias":
        axes.axhline(0, color=MUTED, lw=1)
        label(axes, f"Bias of {name}", "sample size", "mean estimate less the truth")
    elif panel == "variance":
        bounded = rows["cramer_rao"].is_not_null().any()
        draw_theory(axes, sizes, variances, "Cramér-Rao bound" if bounded else "sandwich variance")
        if (rows["variance"] > 0).any():
            log_axis(axes, "y")
        label(axes, f"Variance of {name}", "sample size", "variance")
    elif panel == "miss_rate":
        epsilon = study.epsilon[name]
        normal = 2 * scipy.special.ndtr(-epsilon / np.sqrt(variances))
        draw_theory(axes, sizes, normal, "asymptotic normal")
        axes.set_ylim(-0.02, 1.02)
        label(axes, f"Miss rate of {name}", "sample size", f"share farther than {epsilon:g}")
    else:
        draw_theory(axes, sizes, study.level, "nominal")
        label(axes, f"Coverage of {name}", "sample size", "share of intervals")


def plot_study(study: Any, panel: str | None, parameter: str | None, size: int | None) -> Figure:
    chosen, table = chosen_panels(panel, study.panels), study.table
    names, sizes = table["parameter"].unique(maintain_order=True), table["size"].unique().to_list()
    if parameter is not None:
        require_choice("parameter", parameter, names)
    if size is not None and size not in sizes:
        raise ValueError(f"The study has the sizes {show_all(sorted(sizes))}, not {show(size)}.")
    shown = names[:3].to_list() if parameter is None else [parameter]
    columns = len(shown) if len(shown) > 1 else 2 + (len(chosen) > 4)
    figure, grid = panels(len(chosen) * len(shown), columns)
    for axes, (drawn, name) in zip(grid, itertools.product(chosen, shown), strict=True):
        rows = table.filter(parameter=name)
        if drawn == "histogram":
            _histogram(axes, study, rows, size or max(sizes))
        else:
            _by_size(axes, study, rows, drawn)
        if axes.get_legend_handles_labels()[0]:
            legend(axes)
    return figure


def plot_rule_study(study: Any, panel: str | None) -> Figure:
    chosen, parts = chosen_panels(panel, study.panels), study.table.partition_by("estimator")
    sizes, last = parts[0]["size"].to_numpy(), parts[0]["excess_risk"][-1]
    figure, grid = panels(len(chosen))
    for axes, score in zip(grid, chosen, strict=True):
        for place, part in enumerate(parts):
            draw_measured(axes, _measured(part, score), part["estimator"][0], place)
        if score == "risk":
            draw_theory(axes, sizes, study.bayes_risk, "Bayes risk")
            label(axes, "Risk", "training rows", "mean loss")
        else:
            if last > 0 and len(sizes) > 1:
                draw_theory(axes, sizes, last * sizes[-1] / sizes, "in proportion to 1 / rows")
                log_axis(axes, "y")
            label(axes, "Excess risk", "training rows", "mean loss above the Bayes risk")
        legend(axes)
    return figure


def plot_comparison(comparison: Any, panel: str | None) -> Figure:
    chosen = chosen_panels(panel, list(_SCORES)) if panel else comparison.panels
    parts = comparison.table.partition_by("emptied")
    figure, grid = panels(len(chosen) * len(parts), len(parts))
    for axes, (score, rows) in zip(grid, itertools.product(chosen, parts), strict=True):
        share = rows["emptied"][0]
        for place, curve in enumerate(rows.partition_by("model")):
            dash = _DASHES.get(curve["kind"][0], "-.")
            draw_measured(axes, _measured(curve, score), curve["model"][0], place, ls=dash)
        if not (rows[score] < 0).any():
            axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
        cells = f"{100 * share:g}% of test cells emptied" if share else "test rows as they are"
        label(axes, f"{_SCORES[score]}, {cells}", "training rows", _SCORES[score].lower())
    figure.set_figheight(figure.get_figheight() + 0.5)
    lines = grid[0].get_legend_handles_labels()
    key = figure.legend(*lines, loc="outside lower center", ncols=2 + len(parts), frameon=False)
    for text in key.get_texts():
        text.set(parse_math=False, fontsize=9)
    return figure
