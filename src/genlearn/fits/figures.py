"""The numbers behind `plot`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genlearn.core import Floats
from genlearn.core.averages import quantiles
from genlearn.core.messages import held_warnings
from genlearn.core.options import require_choice
from genlearn.distributions import Univariate
from genlearn.fits.answers import Answers
from genlearn.fits.empirical import kaplan_meier, turnbull
from genlearn.fits.goodness import quantile_within
from genlearn.fits.result import Fit
from genlearn.likelihood.profile import Profile
from genlearn.likelihood.sample import Sample, log_between
from genlearn.plain import printable
from genlearn.plots import fits as draw, lifetimes
from genlearn.plots.style import panels

MOST_POINTS = 1500
# Programs unpack the axes of a whole figure, so it keeps its released panels.
_ON_REQUEST = ("probability", "tail")
# The shares to mark on probability paper, of which the later ones give way where they would crowd.
_MAIN_TICKS = 0.5, 0.1, 0.9, 0.01, 0.99, 1e-3, 0.999, 1e-4, 0.9999, 1e-5
_TICKS = np.array([*_MAIN_TICKS, 0.3, 0.7, 0.03, 0.05, 0.2, 3e-3, 3e-4])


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
        self.whole = next(iter(members.values())).support.whole
        self.floor = np.full(1, -np.inf if sample.floor is None else sample.floor.min())
        self.ceiling = np.full(1, np.inf if sample.ceiling is None else sample.ceiling.max())

    @cached_property
    def empirical(self) -> tuple[Floats, Floats, str]:
        """The points at which the data's own cdf rises, its heights there, and its name."""
        sample, name = self.sample, "data"
        upper = sample.x if sample.upper is None else sample.upper
        exact, entries = sample.x == upper, sample.entries
        if sample.right_censored:
            times, survival = kaplan_meier(sample.x, exact, sample.frequencies, entries)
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
        reach = 8 * (third - first) or np.inf
        low, high = max(x[0], first - reach), min(x[-1], third + reach)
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
        curves = {
            name: (
                grid,
                np.exp(member.log_prob(grid) - log_between(member, self.floor, self.ceiling)),
            )
            for name, member in self.members.items()
        }
        draw.draw_density(axes, (edges, heights), curves, self.subject, whole=self.whole)

    def cdf(self, axes: Axes) -> None:
        x, shares, estimator = self.empirical
        kept = thinned(len(x))
        grid = np.union1d(self._grid(x[0], x[-1]), x[kept])
        curves = {name: (grid, self._cdf(member, grid)) for name, member in self.members.items()}
        steps = x[kept], shares[kept]
        draw.draw_cdf(axes, steps, estimator, curves, self.subject, whole=self.whole)

    @cached_property
    def _positions(self) -> tuple[Floats, Floats]:
        """The values at which the data's cdf rises, each with the middle of its rise."""
        x, shares, _ = self.empirical
        rises = np.diff(shares, prepend=0.0)
        x, middles = x[rises > 1e-7], (shares - rises / 2)[rises > 1e-7]
        return x[thinned(len(x))], middles[thinned(len(x))]

    def qq_points(self) -> dict[str, draw.Curve]:
        x, middles = self._positions
        return {
            name: (quantile_within(member, self.floor, self.ceiling, middles), x)
            for name, member in self.members.items()
        }

    def qq(self, axes: Axes) -> None:
        draw.draw_qq(axes, self.qq_points(), self.subject)

    @np.errstate(all="ignore")
    def tail(self, axes: Axes) -> None:
        x, middles = self._positions
        points, grid = (x[x > 0], 1 - middles[x > 0]), self.empirical[0]
        grid = np.geomspace(
            grid[grid > 0].min(initial=max(grid[-1], 1)), max(grid[-1], 1e-300), 200
        )
        # Half of a count's own mass lies above it, as it does for the points.
        grid = np.unique(grid.round()) if self.whole else grid
        curves = {
            name: (grid, 1 - (self._cdf(member, grid) + self._cdf(member, grid - self.whole)) / 2)
            for name, member in self.members.items()
        }
        lifetimes.draw_tail(axes, points, curves, self.subject)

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
        line = fit.quantile(shares, truncated=True), heights(shares)
        band = band_of(fit, shares, truncated=True)
        lifetimes.draw_probability(
            axes,
            (x, heights(middles)),
            line,
            None if np.isnan(band).all() else band,
            dict(zip(_TICKS.tolist(), heights(_TICKS).tolist(), strict=True)),
            (fit.family, self.subject),
            logarithmic=logarithmic,
        )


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
    draw.draw_profile(axes, name, (values, -profile.loss(name, values)), estimate, drop)


def plot_column(fit: Fit, profile: Profile, panel: str | None) -> Figure:
    """The panel "profile" is one for each free parameter."""
    names = chosen_panels(panel, fit.panels)
    compared = [name for name in names if name != "profile"]
    profiled = fit.free if "profile" in names else ()
    count = len(compared) + len(profiled)
    figure, axes = panels(count, 2 if count == 4 else 3)
    drawn = FitPanels(profile.top.sample, {fit.family: fit.distribution}, fit.column)
    for name, own in zip(compared, axes, strict=False):
        if name == "probability":
            drawn.probability(own, fit)
        else:
            getattr(drawn, name)(own)
    if profiled:
        ranges = profile.limits(0.995).T
        for name, limits, own in zip(profiled, ranges, axes[len(compared) :], strict=True):
            _draw_profile(own, profile, name, limits)
    return figure


def plot_rivals(fits: Sequence[Fit], sample: Sample, names: Sequence[str]) -> Figure:
    members = {fit.family: fit.distribution for fit in fits}
    drawn = FitPanels(sample, members, fits[0].column)
    figure, axes = panels(len(names), 3)
    for name, own in zip(names, axes, strict=True):
        getattr(drawn, name)(own)
    return figure
