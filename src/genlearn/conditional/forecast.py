"""The distributions of one column in some rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from genlearn.conditional import logistic
from genlearn.conditional.bins import LevelBins, NumberBins, OrderedBins
from genlearn.core.arrays import Floats, Ints, safe_log

# Shares stay this far inside 0 and 1, where an open tail would give an infinite value.
_EDGE = 1e-15


def value_within(
    bins: OrderedBins, found: Ints, centre: Floats, spread: Floats, share: Floats | float
) -> Floats:
    """The value, not yet rounded, with `share` of the smooth density in each bin below it."""
    low, high = ((bins.bounds[found + side] - centre) / spread for side in (0, 1))
    point = logistic.quantile_within(low, high, np.clip(share, _EDGE, 1 - _EDGE))
    return bins.value(found, centre + spread * point)


def log_density_within(bins: OrderedBins, values: Floats, centre: Floats, spread: Floats) -> Floats:
    """The log density of each value given its bin; 0 in a bin of a single value.

    That of a rounded value is its probability over the width of a step.
    """
    if not isinstance(bins, NumberBins):
        return np.zeros(len(values))
    found = bins.locate(values)
    low, high = ((bins.bounds[found + side] - centre) / spread for side in (0, 1))
    scores, slope = bins.score(found, values)
    density = logistic.log_density((scores - centre) / spread) - safe_log(slope * spread)
    if bins.step:
        ends = (bins.score(found, values + side * bins.unit / 2)[0] for side in (-1, 1))
        mass = logistic.log_mass(*((end - centre) / spread for end in ends))
        density = np.where(mass > -np.inf, mass - np.log(bins.unit), density)
    return np.where(bins.points[found], 0.0, density - logistic.log_mass(low, high))


@dataclass(frozen=True, eq=False)
class Forecast:
    """`probabilities` (n, bins) hold if the cell is filled; `empty` is the chance that it is not.

    Within a bin, a row's scores have the logistic density of its `centre` and `spread`.
    """

    bins: OrderedBins
    probabilities: Floats
    empty: Floats
    centre: Floats
    spread: Floats

    @cached_property
    def _through(self) -> Floats:
        """The probability of each bin and all before it."""
        through = np.cumsum(self.probabilities, axis=1)
        return np.asarray(through / through[:, -1:])

    def _ends(self, found: Ints) -> tuple[Floats, Floats]:
        rows = np.arange(len(found))
        return np.where(found > 0, self._through[rows, found - 1], 0), self._through[rows, found]

    def by_level(self) -> Floats:
        """For a category, the probabilities (n, levels) in the order of the levels' codes."""
        assert isinstance(self.bins, LevelBins)
        return self.probabilities[:, self.bins.places]

    def mean(self) -> Floats:
        """For a number. Gauss's rule over each bin's quantiles gives the mean within it."""
        assert isinstance(self.bins, NumberBins)
        bins, (nodes, weights) = self.bins, np.polynomial.legendre.leggauss(4)
        within = np.tile(np.where(bins.points, bins.low, 0.0), (len(self.centre), 1))
        rows, found = np.nonzero((self.probabilities > 0) & ~bins.points)
        shares = (nodes[:, None] + 1) / 2
        values = value_within(bins, found, self.centre[rows], self.spread[rows], shares)
        within[rows, found] = (weights[:, None] / 2 * bins.rounded(found, values)).sum(axis=0)
        return np.asarray((self.probabilities * within).sum(axis=1))

    def quantile(self, level: ArrayLike) -> Floats:
        """The least value whose cdf reaches `level`, of which there is one, or one a row."""
        shares = np.clip(np.broadcast_to(level, self.centre.shape), _EDGE, 1 - _EDGE)
        found = (self._through < shares[:, None]).sum(axis=1)
        below, through = self._ends(found)
        share = (shares - below) / (through - below)
        values = value_within(self.bins, found, self.centre, self.spread, share)
        return self.bins.rounded(found, values)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """An array (n, levels)."""
        return np.column_stack([self.quantile(level) for level in np.atleast_1d(levels)])

    def cdf(self, values: ArrayLike, strict: bool = False) -> Floats:
        """For a number, the probability of at most each value, or with `strict`, of less."""
        assert isinstance(self.bins, NumberBins)
        bins = self.bins
        limit = edge = np.broadcast_to(np.asarray(values, dtype=np.float64), self.centre.shape)
        if bins.step:
            with np.errstate(over="ignore"):
                steps = np.round(limit / bins.unit, 6)
            edge = (np.ceil(steps) - 0.5 if strict else np.floor(steps) + 0.5) * bins.unit
        found = bins.locate(limit)
        low, high = ((bins.bounds[found + side] - self.centre) / self.spread for side in (0, 1))
        point = np.clip((bins.score(found, edge)[0] - self.centre) / self.spread, low, high)
        share = np.exp(logistic.log_mass(low, point) - logistic.log_mass(low, high))
        share = np.where(edge >= bins.high[found], 1.0, share * (edge > bins.low[found]))
        reached = limit > bins.low[found] if strict else limit >= bins.low[found]
        below, through = self._ends(found)
        return np.asarray(below + np.where(bins.points[found], reached, share) * (through - below))

    def mass(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """For a number, the probability of the values from `low` to `high`, both included."""
        return np.asarray(np.maximum(self.cdf(high) - self.cdf(low, strict=True), 0))

    def draw(
        self, rng: np.random.Generator, low: ArrayLike = -np.inf, high: ArrayLike = np.inf
    ) -> Floats:
        """A value for each row; for a number, one from `low` to `high`."""
        shares = rng.random(len(self.centre))
        if not isinstance(self.bins, NumberBins):
            return self.quantile(shares)
        below, through = self.cdf(low, strict=True), self.cdf(high)
        return np.asarray(np.clip(self.quantile(below + shares * (through - below)), low, high))
