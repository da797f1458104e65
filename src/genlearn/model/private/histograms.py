"""Numbers that are independent within a component, each uniform within each of its bins."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio, safe_log
from genlearn.core.membership import Membership
from genlearn.core.records import record
from genlearn.mixture.factors.base import Allowed, CellFactor, Conditional, Inverses, average
from genlearn.mixture.factors.categorical import Tabulated


@record("histograms", widths="d >0", probabilities="k bins >=0", edges="ends", units="d >0")
@dataclass(frozen=True, eq=False)
class Histograms(CellFactor):
    """Column `j` has `widths[j]` bins. `probabilities` and `edges` hold the columns end to end.

    Draws are multiples of `units`, and edges lie halfway between those. A value beyond the edges
    counts as one of the nearest bin, with a density that falls off alike in all components.
    """

    widths: Ints
    probabilities: Floats
    edges: Floats
    units: Floats

    family = "histogram"

    @cached_property
    def binned(self) -> Tabulated:
        return Tabulated(self.columns, self.widths, self.probabilities)

    @cached_property
    def edges_by_column(self) -> list[Floats]:
        return np.split(self.edges, np.cumsum(self.widths + 1)[:-1])

    @property
    def k(self) -> int:
        return len(self.probabilities)

    @property
    def n_parameters(self) -> int:
        return self.binned.n_parameters

    def check(self, widths: Ints) -> None:
        super().check(widths)
        in_bins = widths.copy()
        in_bins[self.columns] = self.widths
        self.binned.check(in_bins)
        fits = len(self.edges) == (self.widths + 1).sum() and not widths[self.columns].any()
        if not fits or any((np.diff(edges) <= 0).any() for edges in self.edges_by_column):
            raise ValueError("A histogram does not match its columns.")

    def distance(self, other: Self) -> float:
        return self.binned.distance(other.binned)

    def _located(self, x: Floats) -> tuple[Floats, Floats]:
        """Each cell's bin, and the log density within it."""
        bins, within = np.empty((2, *x.shape))
        for at, edges in enumerate(self.edges_by_column):
            bins[:, at] = found = np.searchsorted(edges[1:-1], x[:, at], "right")
            beyond = abs(x[:, at] - np.clip(x[:, at], edges[0], edges[-1]))
            width = np.diff(edges)[found]
            within[:, at] = -np.log(width) - 4 * np.log1p(beyond / width)
        return np.where(np.isnan(x), np.nan, bins), np.where(np.isnan(x), 0.0, within)

    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        bins, within = self._located(x)
        self.binned.add_log_prob(bins, membership, out)
        if not relative:
            out += within.sum(axis=1)[membership.rows]

    def cell_log_prob(self, c: int, x: Floats) -> Floats:
        bins, within = self._located(x)
        return self.binned.cell_log_prob(c, bins) + within

    def moments(self) -> tuple[Floats, Floats, Ints]:
        mean, variance = np.empty((2, self.k, len(self.columns)))
        for at, edges in enumerate(self.edges_by_column):
            shares, middles = self.binned.of_column(at), (edges[1:] + edges[:-1]) / 2
            mean[:, at] = shares @ middles
            spread = (middles - mean[:, [at]]) ** 2 + np.diff(edges) ** 2 / 12
            variance[:, at] = (shares * spread).sum(axis=1)
        return mean, variance, np.arange(len(self.columns))

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        return average(shares, self.moments()[0])

    def cdf(self, at: int, values: Floats) -> Floats:
        edges = self.edges_by_column[at]
        passed = np.clip((values - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1)
        return np.asarray(self.binned.of_column(at) @ passed)

    def overlap(self, at: int, allowed: Allowed | None) -> tuple[Floats, Floats]:
        """Each bin's share in a range, and the edges cut to it. One value has its nearest bin."""
        edges = self.edges_by_column[at]
        low, high = (-np.inf, np.inf) if allowed is None else allowed
        cut = np.clip(edges, low, high)
        if low == high:
            return np.eye(len(edges) - 1)[np.searchsorted(edges[1:-1], low, "right")], cut
        return ratio(np.diff(cut), np.diff(edges)), cut

    def values(self, at: int, edges: Floats, bins: Ints, rng: np.random.Generator) -> Floats:
        """A draw from each of the `bins`, which have these `edges`."""
        x, unit = rng.uniform(edges[bins], edges[bins + 1]), self.units[at]
        return x if edges[0] == edges[-1] else np.asarray(np.rint(x / unit) * unit + 0.0)

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        return _Bins(dataclasses.replace(self, probabilities=self.probabilities[[c]]), given)


class _Bins(Conditional):
    """Of a factor with one component."""

    def __init__(self, factor: Histograms, given: Mapping[int, Allowed]) -> None:
        self.factor = factor
        self.overlaps = [factor.overlap(at, given.get(at)) for at in range(len(factor.columns))]
        self.cumulative = [
            np.cumsum(factor.binned.of_column(at)[0] * shares)
            for at, (shares, _) in enumerate(self.overlaps)
        ]
        self.log_mass = float(safe_log([self.cumulative[at][-1] for at in given]).sum())

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        x = rng.random((len(self.cumulative), n))
        for at, (steps, (_, edges)) in enumerate(zip(self.cumulative, self.overlaps, strict=True)):
            bins = steps[:-1].searchsorted(x[at] * steps[-1], "right")
            x[at] = self.factor.values(at, edges, bins, rng)
        return x, 0.0
