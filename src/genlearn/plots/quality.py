"""Panels of how a classifier fares on rows whose classes are known."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from genlearn.core import Floats
from genlearn.plots.style import COLOURS, MUTED, PALE, legend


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
    axes: Axes, rates: Floats, costs: Floats, own: tuple[float, float] | None
) -> None:
    """`own` is the rate and cost of the model's own rule, if its loss prices a referral."""
    axes.plot(rates, costs, color=COLOURS[0], label="most doubtful first")
    blind = costs[[0, -1 if own else 0]]
    axes.plot(rates[[0, -1]], blind, "--", color=MUTED, lw=1, label="at random")
    if own:
        name = f"the model's rule: {own[0]:.1%} referred"
        axes.plot(*own, "D", color=COLOURS[1], markersize=6, label=name)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    low, high = min(costs.min(), 0), max(costs.max(), 0)
    # The legend gets room of its own, above the curve.
    axes.set_ylim(low - 0.02 * (high - low or 1), high + 0.4 * (high - low or 1))
    legend(axes, loc="upper left")
