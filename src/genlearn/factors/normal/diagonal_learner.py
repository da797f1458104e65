"""Learning independent normal columns."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.arrays import ratio, rounded_up
from genlearn.core.reach import Shares
from genlearn.factors.learner import Learner
from genlearn.factors.normal.diagonal import DiagonalGaussian
from genlearn.factors.normal.forms import VVI, Form
from genlearn.factors.statistics import Moments
from genlearn.kernels.compiling import read_only
from genlearn.kernels.diagonal import add_moments
from genlearn.kernels.first_moments import add_first_moments
from genlearn.kernels.vectors import DOUBLE
from genlearn.sources.base import Block

# The sums of more classes times columns than this would not stay in cache from row to row.
_MOST_IN_CACHE = 8192


def moments_of(x: Floats, shares: Shares, near: Floats | None = None) -> Moments:
    """The moments of the observed cells of `x`. `near` (k, d) is a guess at the means."""
    reach, weights = shares
    origin = np.full((reach.k, x.shape[1]), np.nan) if near is None else near.copy()
    sums = np.zeros((3, *origin.shape))
    add_moments(x, reach.rows, reach.spans, weights, origin, sums)
    return _centred(origin, *sums)


@functools.lru_cache(maxsize=4)
def _ones(n: int) -> Floats:
    return np.ones(n)


def in_row_order(block: Block) -> tuple[Floats, Ints, Floats]:
    """The cells, labels and weights, as the kernels of a first pass take them."""
    n = len(block.cells)
    labels = np.zeros(n, np.int64) if block.labels is None else block.labels
    weights = _ones(n) if block.weights is None else block.weights
    return read_only(block.cells), read_only(labels), read_only(weights)


def no_extents(size: int) -> Floats:
    """The least values, the greatest and the numbers of empty cells, of no rows."""
    return np.array([[np.inf], [-np.inf], [0.0]]).repeat(size, axis=1)


def _centred(origin: Floats, count: Floats, total: Floats, square: Floats) -> Moments:
    shift = ratio(total, count)
    mean = np.where(count > 0, origin + shift, 0.0)
    return Moments(count, mean, np.maximum(square - total * shift, 0.0))


def means_or_pooled(moments: Moments) -> Floats:
    """A component with no observed cell in a column takes the mean of all components."""
    if moments.count.all():
        return moments.mean
    return np.where(moments.count > 0, moments.mean, moments.pooled().mean)


def least_variance(moments: Moments, floor: float | Floats) -> Floats:
    """The least variance of each component and column; 0 where the column is constant.

    It is `floor` times the column's variance. A component with one value has no maximum
    likelihood variance at all, and gets what one more row with the pooled variance would give.
    """
    whole = moments.pooled().variance
    within = ratio(moments.scatter.sum(axis=0), moments.count.sum(axis=0))
    typical = np.where(within > 1e-12 * whole, within, whole)
    single_valued = moments.variance <= 1e-24 * whole
    return np.maximum(floor * whole, single_valued * typical / (moments.count + 1))


class _Prior(NamedTuple):
    """Pseudo-rows that every estimate includes, and the variance that it stays above."""

    rows: float
    scatter: Floats
    least: Floats


@dataclass(frozen=True, eq=False)
class DiagonalLearner(Learner[Moments, DiagonalGaussian]):
    """Maximum likelihood, but for `pull` pseudo-rows of variance `target` in each component.

    No variance falls below `floor` times its column's.
    """

    form: Form = VVI
    floor: float | Floats = 1e-12
    pull: float = 0.0
    target: Floats | None = None
    prior: _Prior | None = None

    name = "normal"

    def summarize(self, x: Floats, shares: Shares, at: DiagonalGaussian | None) -> Moments:
        return moments_of(x, shares, None if at is None else at.mean)

    def survey(self, block: Block, k: int) -> tuple[Floats, Floats, Moments] | None:
        d = block.cells.shape[1]
        if d > len(self.columns) or k * d > _MOST_IN_CACHE:
            return None
        size = rounded_up(d, DOUBLE)
        # Unlabelled rows go to one more class, which is dropped.
        mass, sums, extents = np.zeros(k + 1), np.zeros((k + 1, 4, size)), no_extents(size)
        sums[:, 0] = np.nan
        add_first_moments(*in_row_order(block), mass, sums, extents)
        # An infinite cell is refused by whoever reads the extents.
        with np.errstate(all="ignore"):
            moments = _centred(*np.ascontiguousarray(sums[:k, :, :d].swapaxes(0, 1)))
        return extents[:, :d].copy(), mass[:k], moments

    def _prior(self, moments: Moments) -> _Prior:
        least = least_variance(moments, self.floor)
        if not self.form.plain:
            least = self.floor * moments.pooled().variance[None]
        least = least.min(axis=0, keepdims=True) if self.form.shared else least
        if self.target is None:
            return _Prior(0.0, np.zeros_like(least), least)
        return _Prior(self.pull, self.pull * self.target * (least > 0), least)

    def settled(self, statistics: Moments) -> Self:
        return dataclasses.replace(self, prior=self._prior(statistics))

    def estimate(self, statistics: Moments, at: DiagonalGaussian | None) -> DiagonalGaussian:
        prior = self.prior or self._prior(statistics)
        count, scatter = self.form.pooled(statistics.count, statistics.scatter)
        count, scatter = count + prior.rows, scatter + prior.scatter
        near = None if at is None else at.variance
        variance = self.form.estimate(count, scatter, prior.least[0], near)
        variance = np.maximum(variance, prior.least) * (prior.least > 0)
        return DiagonalGaussian(self.columns, means_or_pooled(statistics), variance, self.form)

    def penalty(self, factor: DiagonalGaussian) -> float:
        if self.prior is None or not self.prior.rows:
            return 0.0
        variance = np.where(factor.varying, factor.variance, 1.0)
        return -0.5 * float(
            np.sum(self.prior.rows * np.log(variance) + self.prior.scatter / variance)
        )

    def collapsed(self, factor: DiagonalGaussian) -> Bools:
        assert self.prior is not None
        at_floor = (factor.variance <= self.prior.least) & factor.varying
        return np.broadcast_to(at_floor.any(axis=1), factor.k)
