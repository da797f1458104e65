"""The `plot` of a fit, with or without covariates."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from genlearn.core.arrays import Bools, Floats, quantiles
from genlearn.core.messages import held_warnings
from genlearn.core.options import require_choice
from genlearn.core.plain import printable
from genlearn.core.plotting import COLOURS, INK, MUTED, PALE, label, legend, log_axis, panels
from genlearn.distributions import Univariate
from genlearn.distributions.likelihood.member_profile import Profile
from genlearn.distributions.likelihood.sample import Sample, log_between
from genlearn.fits.covariates import Covariate
from genlearn.fits.goodness import quantile_within
from genlearn.fits.nonparametric import product_limit, turnbull
from genlearn.fits.residuals import STANDARD, residuals
from genlearn.fits.result import Answers, Fit

Curve = tuple[Floats, Floats]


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


def draw_shares(
    axes: Axes, levels: Sequence[str], shares: Floats, limits: Floats, subject: str
) -> None:
    places = np.arange(len(levels))
    axes.barh(places, shares, color=PALE)
    axes.hlines(places, *limits, color=COLOURS[0])
    axes.set_yticks(places, levels, parse_math=False)
    axes.invert_yaxis()
    label(axes, "Probabilities, with 95% intervals", "probability", subject)


def draw_survival(
    axes: Axes, curves: Mapping[str, tuple[Floats, Floats, Bools]], subject: str
) -> None:
    """Each curve has times, (3, n) survival with its limits, and where values were censored."""
    for name, (times, shares, censored) in curves.items():
        x, (middle, low, high) = np.r_[min(times[0], 0), times], np.c_[np.ones(3), shares]
        (line,) = axes.step(x, middle, where="post", label=name)
        axes.fill_between(x, low, high, step="post", color=line.get_color(), alpha=0.15, lw=0)
        axes.plot(times[censored], shares[0, censored], "|", color=line.get_color())
    axes.set_ylim(-0.02, 1.02)
    label(axes, "Kaplan-Meier estimate", subject, "share surviving")
    if len(curves) > 1:
        # Matplotlib would leave out a name that begins with an underscore.
        legend(axes, handles=axes.lines[::2], labels=list(curves))


def draw_least_survival(axes: Axes, curve: Curve, subject: str) -> None:
    axes.plot(*curve)
    axes.fill_between(*curve, 1, alpha=0.15, lw=0)
    axes.set_ylim(-0.02, 1.02)
    label(axes, "Survival, with its lower 95% limit", subject, "share surviving")


def _draw_values(axes: Axes, points: Curve, sides: Floats) -> None:
    """`sides` is 0 for an exact value, 1 for one that lies above its point, and -1 for below."""
    for side, marker, name in ((0, "o", "data"), (1, "^", "at least"), (-1, "v", "at most")):
        if (rows := sides == side).any():
            style: dict[str, Any] = {
                "color": INK,
                "fillstyle": "none" if side else "full",
                "alpha": 0.6,
            }
            axes.plot(points[0][rows], points[1][rows], marker, markersize=3.5, label=name, **style)


MOST_POINTS = 1500
# Programs unpack the axes of a whole figure, so it keeps its released panels.
_ON_REQUEST = ("probability", "tail")
# The shares to mark on probability paper, of which the later ones give way where they would crowd.
_MAIN_TICKS = 0.5, 0.1, 0.9, 0.01, 0.99, 1e-3, 0.999, 1e-4, 0.9999, 1e-5
_TICKS = np.array([*_MAIN_TICKS, 0.3, 0.7, 0.03, 0.05, 0.2, 3e-3, 3e-4])


def _mark_shares(axes: Axes, heights: Floats) -> None:
    """`heights` are those of `_TICKS` on the family's paper."""
    (low, high), shown = axes.get_ylim(), dict[float, str]()
    for share, height in zip(_TICKS, heights, strict=True):
        if low < height < high and all(abs(height - other) > (high - low) / 16 for other in shown):
            shown[height] = f"{100 * share:.6g}%"
    axes.set_yticks(list(shown), list(shown.values()))
    axes.grid(alpha=0.25)


def chosen_panels(panel: str | None, offered: Sequence[str]) -> list[str]:
    if panel is None:
        return [name for name in offered if name not in _ON_REQUEST]
    require_choice("panel", panel, offered)
    return [panel]


def thinned(count: int) -> Any:
    """Positions that show a long sequence's shape, and both of its tails in full."""
    if count <= MOST_POINTS:
        return slice(None)
    tail = np.arange(MOST_POINTS // 10)
    return np.unique(
        np.r_[tail, np.linspace(0, count - 1, MOST_POINTS, dtype=int), count - 1 - tail]
    )


def on_log_scale(member: Univariate) -> bool:
    support = member.support
    return support.low == 0 and support.high == np.inf and not support.has_low


def band_of(fit: Answers, p: Any, *, truncated: bool = False) -> Floats:
    """Pointwise 95% limits of quantiles, which are NaN where the fit has no standard errors."""
    with held_warnings():
        return np.array(fit.quantile_interval(p, method="wald_link", truncated=truncated))


class FitPanels:
    """One column's values, beside members that were fitted to them. Methods are panels."""

    def __init__(
        self, sample: Sample, members: Mapping[str, Univariate], subject: str | None
    ) -> None:
        self.sample, self.members, self.subject = sample, members, printable(subject or "x")
        self.whole = any(member.support.whole for member in members.values())
        self.floor = np.full(1, -np.inf if sample.floor is None else sample.floor.min())
        self.ceiling = np.full(1, np.inf if sample.ceiling is None else sample.ceiling.max())

    @cached_property
    def empirical(self) -> tuple[Floats, Floats, str]:
        """The points at which the data's own cdf rises, its heights there, and its name."""
        sample, name = self.sample, "data"
        upper, exact, entries = sample.upper_bounds, sample.exact, sample.entries
        if sample.right_censored:
            times, survival = product_limit(sample.x, exact, sample.frequencies, entries)
            last = np.append(np.diff(times[:, 0]) > 0, True)
            x, shares = times[last, 0], 1 - survival[last, 0]
            name = name if exact.all() and entries is None else "Kaplan-Meier"
        else:
            x, shares = turnbull(sample.x[:, 0], upper[:, 0], sample.frequencies[:, 0])
            name = "Turnbull"
        return x[np.isfinite(x)], shares[np.isfinite(x)], name

    def _cdf(self, member: Univariate, x: Floats) -> Floats:
        below = log_between(member, self.floor, np.clip(x, self.floor, self.ceiling))
        return np.asarray(np.exp(below - log_between(member, self.floor, self.ceiling)))

    def _grid(self, low: float, high: float) -> Floats:
        grid = np.linspace(low, high, 400)
        return (
            np.unique(np.clip(grid.round(), np.ceil(low), np.floor(high))) if self.whole else grid
        )

    def _edges(self) -> Floats:
        x, sample = self.empirical[0], self.sample
        first, third = quantiles(sample.representatives(), sample.weights, 0.25, 0.75)[:, 0]
        # A few remote values would squeeze all others into one bar.
        extent = 8 * (third - first) or np.inf
        low, high = max(x[0], first - extent), min(x[-1], third + extent)
        width = 2 * (third - first) / sample.total[0] ** (1 / 3) or np.inf
        count = int(np.clip((high - low) / width, 8, 60))
        if self.whole:
            step = 1 if high - low < 60 else np.ceil((high - low) / count)
            return np.arange(np.ceil(low) - 0.5, high + step, step)
        return np.linspace(low, high, count + 1) if low < high else np.array([low - 1, low + 1])

    def density(self, axes: Axes) -> None:
        (x, shares, _), edges = self.empirical, self._edges()
        heights = np.histogram(x, edges, weights=np.diff(shares, prepend=0.0))[0] / np.diff(edges)
        grid = self._grid(edges[0], edges[-1])
        grid = grid[(self.floor <= grid) & (grid <= self.ceiling)]
        axes.stairs(heights, edges, fill=True, color=PALE, label="data")
        style = "o-" if self.whole and len(grid) < 60 else "-"
        for name, member in self.members.items():
            density = np.exp(member.log_prob(grid) - log_between(member, self.floor, self.ceiling))
            axes.plot(grid, density, style, markersize=4, label=name)
        # A density with a pole would flatten everything else.
        if heights.max() > 0:
            axes.set_ylim(0, min(axes.get_ylim()[1], 2 * heights.max()))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=self.whole))
        title, height = ("Mass", "probability") if self.whole else ("Density", "density")
        label(axes, title, self.subject, height)
        legend(axes)

    def cdf(self, axes: Axes) -> None:
        x, shares, estimator = self.empirical
        kept = thinned(len(x))
        grid = np.union1d(self._grid(x[0], x[-1]), x[kept])
        steps = np.r_[x[:1], x[kept]], np.r_[0.0, shares[kept]]
        axes.step(*steps, where="post", color=INK, lw=1, label=estimator)
        style = "steps-post" if self.whole else "default"
        for name, member in self.members.items():
            axes.plot(grid, self._cdf(member, grid), drawstyle=style, label=name)
        axes.set_ylim(-0.02, 1.02)
        label(axes, "Cumulative distribution", self.subject, "share at or below")
        legend(axes, loc="lower right")

    @cached_property
    def _positions(self) -> tuple[Floats, Floats]:
        """The values at which the data's cdf rises, each with the middle of its rise."""
        x, shares, _ = self.empirical
        rises = np.diff(shares, prepend=0.0)
        x, middles = x[rises > 1e-7], (shares - rises / 2)[rises > 1e-7]
        return x[thinned(len(x))], middles[thinned(len(x))]

    def qq_points(self) -> dict[str, Curve]:
        x, middles = self._positions
        return {
            name: (quantile_within(member, self.floor, self.ceiling, middles), x)
            for name, member in self.members.items()
        }

    def qq(self, axes: Axes) -> None:
        draw_qq(axes, self.qq_points(), self.subject)

    @np.errstate(all="ignore")
    def tail(self, axes: Axes) -> None:
        x, middles = self._positions
        points, grid = (x[x > 0], 1 - middles[x > 0]), self.empirical[0]
        grid = np.geomspace(
            grid[grid > 0].min(initial=max(grid[-1], 1)), max(grid[-1], 1e-300), 200
        )
        grid = np.unique(grid.round()) if self.whole else grid
        axes.plot(*points, "o", color=INK, markersize=3, alpha=0.7, label="data")
        for name, member in self.members.items():
            # Half of a count's own mass lies above it, as it does for the points.
            below = (self._cdf(member, grid) + self._cdf(member, grid - self.whole)) / 2
            axes.plot(grid, 1 - below, label=name)
        log_axis(axes, "x")
        log_axis(axes, "y")
        # A light tail plunges out of sight.
        axes.set_ylim(points[1].min(initial=0.5) / 3, 1.2)
        label(axes, "Tail", self.subject, "share above")
        legend(axes, loc="lower left")

    @np.errstate(all="ignore")
    def probability(self, axes: Axes, fit: Fit) -> None:
        """A share's height is the fit's own quantile, so the fit is straight.

        For a family of location and scale, in the values or their logarithms, that is its paper.
        """
        (x, middles), logarithmic = self._positions, on_log_scale(fit.distribution)

        def heights(shares: Floats) -> Floats:
            values = quantile_within(fit.distribution, self.floor, self.ceiling, shares)
            return np.log(values) if logarithmic else values

        first, last = scipy.special.logit([middles.min(initial=0.1), middles.max(initial=0.01)])
        shares = scipy.special.expit(np.linspace(first - 0.7, last + 0.7, 30))
        axes.plot(x, heights(middles), "o", color=INK, markersize=3, alpha=0.7, label="data")
        line = heights(shares)
        axes.plot(fit.quantile(shares, truncated=True), line, color=COLOURS[0], label="fit")
        if logarithmic:
            log_axis(axes, "x")
        # A band without end must not set the scale.
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        if not np.isnan(band := band_of(fit, shares, truncated=True)).all():
            axes.fill_betweenx(line, *band, color=COLOURS[0], alpha=0.15, lw=0, label="95% band")
        _mark_shares(axes, heights(_TICKS))
        label(axes, f"Probability plot, {fit.family} paper", self.subject, "share at or below")
        legend(axes, loc="upper left")


@np.errstate(all="ignore")
def _draw_profile(axes: Axes, profile: Profile, name: str, limits: Floats) -> None:
    drop, domain = profile.drop(0.95, name), profile.family.domains()[name]
    estimate = float(profile.top.distribution.params[name][0])
    ends = domain.unconstrained(limits)
    # Where the profile never falls that far, it is shown until it has levelled off.
    centre = domain.unconstrained(np.array(estimate))
    known = [t for t in (*ends, centre) if np.isfinite(t)] or [0.0]
    low, high = np.where(np.isfinite(ends), ends, [min(known) - 5, max(known) + 5])
    cheap = profile.family.smooth and len(profile.top.sample.x) < 50_000
    values = domain.constrained(np.linspace(low, high, 41 if cheap else 13))
    axes.plot(values, -profile.loss(name, values))
    axes.axhline(-drop, color=MUTED, lw=1, linestyle="--", label="95% limits")
    if np.isfinite(estimate):
        axes.plot(estimate, 0, "o", color=COLOURS[1], markersize=5, label="estimate")
    if values[0] > 0 and values[-1] > 30 * values[0]:
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_ylim(-2.1 * drop, 0.2 * drop)
    label(axes, "Profile likelihood", name, "log likelihood below the maximum")
    legend(axes, loc="lower center")


def plot_column(fit: Fit, profile: Profile, panel: str | None) -> Figure:
    """The panel "profile" is one for each free parameter."""
    names = chosen_panels(panel, fit.panels)
    compared = [name for name in names if name != "profile"]
    profiled = fit.free if "profile" in names else ()
    count = len(compared) + len(profiled)
    figure, axes = panels(count, 2 if count == 4 else 3)
    drawn = FitPanels(profile.top.sample, {fit.family: fit.distribution}, fit.column)
    for name, axis in zip(compared, axes, strict=False):
        if name == "probability":
            drawn.probability(axis, fit)
        else:
            getattr(drawn, name)(axis)
    if profiled:
        ranges = profile.limits(0.995).T
        for name, limits, axis in zip(profiled, ranges, axes[len(compared) :], strict=True):
            _draw_profile(axis, profile, name, limits)
    return figure


def plot_rivals(fits: Sequence[Fit], sample: Sample, names: Sequence[str]) -> Figure:
    members = {fit.family: fit.distribution for fit in fits}
    drawn = FitPanels(sample, members, fits[0].column)
    figure, axes = panels(len(names), 3)
    for name, axis in zip(names, axes, strict=True):
        getattr(drawn, name)(axis)
    return figure


_SHARES = (0.1, 0.5, 0.9)
_MOST_COVARIATES = 12


class _RegressionPanels:
    """Some of the rows, each as its residual."""

    def __init__(self, fit: Any) -> None:
        self.fit, scores = fit, residuals(fit._top)
        n = len(scores.x)
        self.rows = np.sort(np.random.default_rng(0).choice(n, min(n, MOST_POINTS), replace=False))
        shown = scores.rows(self.rows)
        self.scores = shown.representatives()[:, 0]
        self.sides = (1.0 * np.isposinf(shown.upper_bounds) - np.isneginf(shown.x))[:, 0]
        exposure = fit._top.objective.rows.exposure
        self.exposure = None if exposure is None else np.median(exposure, keepdims=True)

    def _is_category(self, column: Covariate) -> bool:
        """Whether it has levels, or a formula takes its numbers for them."""
        factors = (f for d in self.fit._designs.values() for f in d.basis.formula.factors.values())
        coded = any(f.operation == "C" and column.name in f.columns() for f in factors)
        return coded or column.levels is not None

    def _typical(self, column: Covariate) -> Floats:
        values = column.values[self.fit._counted]
        distinct, counts = np.unique(values, return_counts=True)
        middle = distinct[counts.argmax()] if self._is_category(column) else np.median(values)
        return np.full(1, float(middle))

    def quantiles(self, axes: Axes, column: Covariate) -> None:
        """The other covariates are held at typical values, and each row is moved there too."""
        fit, values = self.fit, column.values[self.fit._counted]
        typical = {covariate.name: self._typical(covariate) for covariate in fit._covariates}

        def along(x: Floats) -> Answers:
            at: Answers = fit._at(typical | {column.name: x}, self.exposure)
            return at

        grid = np.linspace(values.min(), values.max(), 25)
        grid = np.unique(values) if self._is_category(column) else grid
        curve, x = along(grid), values[self.rows]
        shares = np.clip(scipy.special.ndtr(self.scores), 1e-12, 1 - 1e-12)
        moved = along(x).quantile(shares, truncated=True)
        if column.levels:
            x = x + np.random.default_rng(0).uniform(-0.1, 0.1, len(x))
        _draw_values(axes, (x, moved), self.sides)
        for j, (share, colour) in enumerate(zip(_SHARES, COLOURS, strict=False)):
            middle, (low, high) = curve.quantile(share), band_of(curve, share)
            if column.levels is None:
                axes.plot(grid, middle, color=colour, label=f"{share:.0%}")
                axes.fill_between(grid, low, high, color=colour, alpha=0.15, lw=0)
            else:
                axes.plot(grid + 0.08 * (j + 2), middle, "o", color=colour, label=f"{share:.0%}")
                axes.vlines(grid + 0.08 * (j + 2), low, high, color=colour)
        if column.levels is not None:
            levels = list(map(printable, column.levels))
            axes.set_xticks(grid, levels, parse_math=False, rotation=90 if len(levels) > 5 else 0)
        if on_log_scale(fit.distribution):
            log_axis(axes, "y")
        subject = printable(fit.column or "x")
        subject += ", all else typical" if len(typical) > 1 or self.exposure is not None else ""
        name = printable(column.name) + (", in days" if column.timed else "")
        label(axes, "Quantiles, with 95% limits", name, subject)
        legend(axes, fontsize=8, frameon=True, loc="center left", bbox_to_anchor=(1, 0.5))

    def residuals(self, axes: Axes) -> None:
        top = self.fit._top
        members: Univariate = top.objective.members(
            top.point[None], top.objective.rows.take(self.rows)
        )
        _draw_values(axes, (members.quantile(0.5)[:, 0], self.scores), self.sides)
        for height in (-1.96, 0, 1.96):
            axes.axhline(height, color=MUTED, lw=1, linestyle="--" if height else "-")
        if on_log_scale(members):
            log_axis(axes, "x")
        label(axes, "Residuals", "fitted median", "normal score")
        if self.sides.any():
            legend(axes, frameon=True)


def draw_residual_qq(axes: Axes, rivals: Sequence[Any]) -> None:
    points: dict[str, Curve] = {}
    for fit in rivals:
        points |= FitPanels(residuals(fit._top), {fit.family: STANDARD}, None).qq_points()
    draw_qq(axes, points, "residual", against="normal quantile")


def plot_rival_regressions(rivals: Sequence[Any]) -> Figure:
    figure, (axes,) = panels()
    draw_residual_qq(axes, rivals)
    return figure


def plot_regression(fit: Any, panel: str | None) -> Figure:
    """The panel "quantiles" is one for each covariate."""
    names, drawn = chosen_panels(panel, fit.panels), _RegressionPanels(fit)
    columns = fit._covariates[:_MOST_COVARIATES] if "quantiles" in names else []
    count = len(columns) + len(set(names) - {"quantiles"})
    figure, axes = panels(count, 2 if count == 4 else 3)
    remaining = iter(axes)
    for column in columns:
        drawn.quantiles(next(remaining), column)
    if "residuals" in names:
        drawn.residuals(next(remaining))
    if "qq" in names:
        draw_residual_qq(next(remaining), [fit])
    return figure
