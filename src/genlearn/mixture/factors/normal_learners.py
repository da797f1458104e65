"""Learning normal columns, with shrinkage, and by EM where cells are missing."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from genlearn.core import limits
from genlearn.core.arrays import Bools, Floats, Ints, pad, ratio, rounded_up
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.vectors import DOUBLE, LANES
from genlearn.core.levels import Level
from genlearn.core.membership import Shares
from genlearn.core.messages import show_all
from genlearn.core.options import setting
from genlearn.distributions.kernels import add_scatter, centre_scatter
from genlearn.distributions.normal_densities import any_missing, missing_offsets
from genlearn.io.sources.base import Block
from genlearn.mixture.factors.base import Learner
from genlearn.mixture.factors.forms import EEE, VVI, VVV, Form, floored, reaches
from genlearn.mixture.factors.normal import DiagonalGaussian, Gaussian
from genlearn.mixture.factors.shrinkage import RULE, RULES, Shrinkage
from genlearn.mixture.factors.statistics import Moments, Scatter
from genlearn.mixture.kernels.densities import add_first_moments, add_first_scatter, add_moments

# The sums of more classes times columns than this would not stay in cache from row to row.
_MOST_CACHED_CELLS = 8192


def moments_of(x: Floats, shares: Shares, near: Floats | None = None) -> Moments:
    """The moments of the observed cells of `x`. `near` (k, d) is a guess at the means."""
    membership, weights = shares
    origin = np.full((membership.k, x.shape[1]), np.nan) if near is None else near.copy()
    sums = np.zeros((3, *origin.shape))
    add_moments(x, membership.rows, membership.spans, weights, origin, sums)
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
    """The least values, the greatest and the numbers of missing cells, of no rows."""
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


class _VariancePrior(NamedTuple):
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
    prior: _VariancePrior | None = None

    name = "normal"

    def summarize(self, x: Floats, shares: Shares, at: DiagonalGaussian | None) -> Moments:
        return moments_of(x, shares, None if at is None else at.mean)

    def survey(self, block: Block, k: int) -> tuple[Floats, Floats, Moments] | None:
        d = block.cells.shape[1]
        if d > len(self.columns) or k * d > _MOST_CACHED_CELLS:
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

    def _prior(self, moments: Moments) -> _VariancePrior:
        least = least_variance(moments, self.floor)
        if not self.form.plain:
            least = self.floor * moments.pooled().variance[None]
        least = least.min(axis=0, keepdims=True) if self.form.shared else least
        if self.target is None:
            return _VariancePrior(0.0, np.zeros_like(least), least)
        return _VariancePrior(self.pull, self.pull * self.target * (least > 0), least)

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


# The waiting rows of more classes times columns than this would not stay in cache.
_MOST_IN_CACHE = 1024


def diagonal_matrices(variance: Floats) -> Floats:
    return variance[..., None] * np.eye(variance.shape[-1])


class _CovariancePrior(NamedTuple):
    """Pseudo-rows that every estimate includes, and the columns' least variance (d,)."""

    rows: Floats
    scatter: Floats
    least: Floats


@dataclass(frozen=True, eq=False)
class GaussianLearner(Learner[Scatter, Gaussian]):
    """Maximum likelihood, regularised in up to three steps.

    Each component gains `pull` pseudo-rows of covariance `target`, which by default is the
    pooled one. Then correlations shrink by the share `shrinkage`, which for "auto" the `rule`
    chooses. Last, no direction's variance stays below `floor`, in units of each column's spread.
    """

    form: Form = VVV
    shrinkage: float | Literal["auto"] = 0.0
    floor: float | Floats = 1e-9
    pull: float = 0.0
    target: Floats | None = None
    rule: str = RULE
    unseen: Bools | None = None
    prior: _CovariancePrior | None = None

    name = "multivariate_normal"
    fills_missing = True

    def require_room(self, k: int) -> None:
        limits.require_small_covariance(len(self.columns), k)

    def summarize(self, x: Floats, shares: Shares, at: Gaussian | None) -> Scatter:
        (membership, weights), d = shares, x.shape[1]
        fills, spread, partial = np.empty((0, LANES)), None, None
        if at is not None and membership.shape[0] == 1 and any_missing(x):
            x, weights, spread = at.filled(x, shares)
            membership, offsets = membership._replace(rows=np.arange(len(x))), np.zeros(1, np.int64)
        elif (offsets := missing_offsets(x, membership))[-1]:
            # A row with no observed cell says nothing, and would only slow EM down.
            missing = np.diff(offsets)
            weights = weights * (missing < d)
            if at is not None:
                _, fills, spread = at.expect_missing(x, Shares(membership, weights), offsets)
            elif (weights * missing).any():
                partial = moments_of(x, Shares(membership, weights * (missing > 0)))
                weights = weights * (missing == 0)
        size = rounded_up(d, LANES)
        origin = (
            np.full((membership.k, size), np.nan)
            if at is None
            else pad(at.mean, membership.k, size)
        )
        count, total = np.zeros(membership.k), np.zeros_like(origin)
        products = np.zeros((membership.k, size, size))
        where = x, membership.rows, membership.spans
        add_scatter(*where, weights, fills, offsets, origin, count, total, products)
        centre_scatter(d, count, total, origin, products)
        scatter = products[:, :d, :d] if spread is None else products[:, :d, :d] + spread
        return Scatter(count, origin[:, :d], scatter, partial)

    def survey(self, block: Block, k: int) -> tuple[Floats, Floats, Scatter] | None:
        d = block.cells.shape[1]
        size, padded = rounded_up(d, LANES), rounded_up(d, DOUBLE)
        if d > len(self.columns) or k * padded > _MOST_IN_CACHE:
            return None
        # Unlabelled rows go to one more class, which is dropped.
        (origin, total), count = np.zeros((2, k + 1, padded)), np.zeros(k + 1)
        products, extents = np.zeros((k + 1, size, size)), no_extents(padded)
        if not add_first_scatter(*in_row_order(block), origin, count, total, products, extents):
            return None
        centre_scatter(d, count, total, origin, products)
        scatter = Scatter(count[:k], origin[:k, :d], products[:k, :d, :d])
        return extents[:, :d].copy(), count[:k], scatter

    def is_final(self, statistics: Scatter) -> bool:
        return statistics.partial is None

    def _shrinkage(self, covariance: Floats, count: Floats, means: Floats) -> Shrinkage:
        """For matrices that were each measured from so many `means`."""
        if self.shrinkage == "auto":
            return RULES[self.rule](covariance, count, means)
        intensity = np.full(len(count), min(self.shrinkage, 1 - 1e-12))
        return Shrinkage(intensity, np.eye(len(self.columns)))

    def _target(self, statistics: Scatter, least: Floats) -> Floats:
        if self.target is not None:
            return self.target
        count, scatter = EEE.pooled(statistics.count, statistics.scatter)
        pooled = ratio(scatter, count[:, None, None])
        shrinkage = self._shrinkage(pooled, count, EEE.total(np.sign(statistics.count)))
        variance = np.maximum(np.diagonal(pooled, axis1=1, axis2=2), least.min(axis=0))
        pooled = np.where(np.eye(len(least[0]), dtype=bool), variance, pooled)
        return pooled + shrinkage.intensity[:, None, None] * (shrinkage.toward(variance) - pooled)

    def _prior(self, statistics: Scatter) -> _CovariancePrior:
        moments = statistics.moments()
        floor = self.floor * moments.pooled().variance
        count, scatter = self.form.pooled(statistics.count, statistics.scatter)
        extra, pseudo = np.zeros_like(count), np.zeros_like(scatter)
        if not self.pull and not self.shrinkage:
            return _CovariancePrior(extra, pseudo, floor)
        least = least_variance(moments, self.floor)
        if self.pull and not self.form.shared:
            extra += self.pull
            pseudo += self.pull * self._target(statistics, least)
        if self.shrinkage:
            rows = count + extra
            covariance = ratio(scatter + pseudo, rows[:, None, None])
            shrinkage = self._shrinkage(
                covariance, rows, self.form.total(np.sign(statistics.count))
            )
            variance = np.diagonal(covariance, axis1=1, axis2=2)
            variance = np.where(
                variance > floor, variance, least.min(axis=0) if self.form.shared else least
            )
            # So many pseudo-rows make up the share `intensity` of all rows.
            more = rows * shrinkage.intensity / (1 - shrinkage.intensity)
            extra += more
            pseudo += shrinkage.toward(more[:, None] * variance)
        if self.unseen is not None and not self.form.shared:
            # No row can move what a class never showed, so its prior must leave it at rest.
            rest = diagonal_matrices(extra[:, None] * moments.variance)
            pseudo = np.where(self.unseen[:, :, None] | self.unseen[:, None, :], rest, pseudo)
        return _CovariancePrior(extra, pseudo, floor)

    def settled(self, statistics: Scatter) -> Self:
        if statistics.partial is None:
            return dataclasses.replace(self, prior=self._prior(statistics))
        unseen = statistics.moments().count == 0
        return dataclasses.replace(self, unseen=unseen if unseen.any() else None)

    def estimate(self, statistics: Scatter, at: Gaussian | None) -> Gaussian:
        if statistics.partial is not None:
            # Every form allows diagonal matrices with its own volumes and shapes.
            form = dataclasses.replace(self.form, code=f"{self.form.code[:2]}I")
            start = DiagonalLearner(self.columns, form, self.floor)
            diagonal = start.estimate(statistics.moments(), None)
            variance = np.broadcast_to(diagonal.variance, diagonal.mean.shape)
            covariance = diagonal_matrices(variance[: self.form.n_matrices(diagonal.k)])
            return Gaussian(self.columns, diagonal.mean, covariance, self.form)
        prior = self.prior or self._prior(statistics)
        count, scatter = self.form.pooled(statistics.count, statistics.scatter)
        rows, mean = count + prior.rows, statistics.mean
        near = None if at is None else at.covariance
        covariance = self.form.estimate(rows, scatter + prior.scatter, prior.least, near)
        if not statistics.count.all():
            moments = statistics.moments()
            mean = means_or_pooled(moments)
            if self.form.plain:
                least = least_variance(moments, self.floor)
                covariance[rows == 0] = self._target(statistics, least)[0]
        return Gaussian(self.columns, mean, floored(covariance, prior.least), self.form)

    def penalty(self, factor: Gaussian) -> float:
        if self.prior is None or not self.prior.rows.any():
            return 0.0
        trace = np.vdot(self.prior.scatter, factor.precision)
        return -0.5 * float(self.prior.rows @ factor.log_determinant + trace)

    def collapsed(self, factor: Gaussian) -> Bools:
        assert self.prior is not None
        return np.broadcast_to(reaches(factor.covariance, 1.01 * self.prior.least), factor.k)

    def doubts(
        self, statistics: Scatter, factor: Gaussian, classes: tuple[Level, ...]
    ) -> list[str]:
        if self.shrinkage or not (singular := self.collapsed(factor)).any():
            return []
        named = [label for label, flag in zip(classes, singular, strict=False) if flag]
        whose = f" of class {show_all(named)}" if named and not self.form.shared else ""
        return [
            f"The covariance{whose} is singular (too few rows, or columns that follow from "
            "others), so the likelihood has no maximum and a floor stands in for it. "
            f"{setting('shrinkage', 'auto')} avoids this."
        ]
