"""The numbers behind `plot`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genlearn.core import Floats
from genlearn.core.averages import quantiles
from genlearn.core.options import require_choice
from genlearn.distributions import Univariate
from genlearn.fits.empirical import kaplan_meier, turnbull
from genlearn.fits.goodness import quantile_within
from genlearn.fits.result import Fit
from genlearn.likelihood.profile import Profile
from genlearn.likelihood.sample import Sample, log_between
from genlearn.plain import printable
from genlearn.plots import fits as draw
from genlearn.plots.style import panels

_MOST_POINTS = 1500


def chosen_panels(panel: str | None, offered: Sequence[str]) -> list[str]:
    if panel is None:
        return list(offered)
    require_choice("panel", panel, offered)
    return [panel]


def _thinned(count: int) -> Any:
    """Positions that show a long sequence's shape, and both of its tails in full."""
    if count <= _MOST_POINTS:
        return slice(None)
    tail = np.arange(_MOST_POINTS // 10)
    return np.unique(
        np.r_[tail, np.linspace(0, count - 1, _MOST_POINTS, dtype=int), count - 1 - tail]
    )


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
        kept = _thinned(len(x))
        grid = np.union1d(self._grid(x[0], x[-1]), x[kept])
        curves = {name: (grid, self._cdf(member, grid)) for name, member in self.members.items()}
        steps = x[kept], shares[kept]
        draw.draw_cdf(axes, steps, estimator, curves, self.subject, whole=self.whole)

    def qq(self, axes: Axes) -> None:
        x, shares, _ = self.empirical
        rises = np.diff(shares, prepend=0.0)
        x, middles = x[rises > 1e-7], (shares - rises / 2)[rises > 1e-7]
        kept = _thinned(len(x))
        points = {
            name: (quantile_within(member, self.floor, self.ceiling, middles[kept]), x[kept])
            for name, member in self.members.items()
        }
        draw.draw_qq(axes, points, self.subject)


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
