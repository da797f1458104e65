"""Normal columns: independent within a component, or jointly normal."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_finite
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.vectors import LANES
from genlearn.core.membership import Membership, Shares, by_label, everywhere
from genlearn.core.records import record
from genlearn.distributions.normal_densities import NormalDensities, missing_offsets, whiten
from genlearn.mixture.factors.base import (
    Allowed,
    CellFactor,
    Conditional,
    Expected,
    Inverses,
    average,
)
from genlearn.mixture.factors.forms import VVI, VVV, Form, reaches
from genlearn.mixture.factors.truncated_normal import Box
from genlearn.mixture.kernels.conditionals import (
    diagonal_terms,
    in_vectors,
    mix_given_others,
    normal_chain,
)
from genlearn.mixture.kernels.densities import add_diagonal_log_density


@cache
def _strata(count: int) -> tuple[Floats, Floats]:
    """The means and probabilities of slices of the standard normal, thinner toward its tails.

    Gauss-Hermite nodes suit smooth functions, but a curve has corners and steps.
    """
    edges = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
    heights = np.exp(-0.5 * scipy.special.ndtri(edges) ** 2) / np.sqrt(2 * np.pi)
    return -np.diff(heights) / np.diff(edges), np.diff(edges)


def warped_mean(
    inverse: Callable[[Floats], Floats], mean: Floats, variance: Floats, slices: int = 96
) -> Floats:
    """The mean of the value whose score is normal."""
    nodes, weights = _strata(slices)
    values = inverse(mean[:, None] + np.sqrt(variance)[:, None] * nodes)
    return np.asarray(np.einsum("nq,q->n", values, weights))


@dataclass(frozen=True, eq=False)
class NormalFactor(CellFactor):
    """`mean` is (k, d), and `variance` has a line for each of the `form`'s matrices."""

    if TYPE_CHECKING:
        # Subclasses have these as fields or as properties.
        @property
        def mean(self) -> Floats: ...
        @property
        def variance(self) -> Floats: ...
        @property
        def varying(self) -> Bools: ...
        @property
        def form(self) -> Form: ...

    @property
    def n_parameters(self) -> int:
        d = int(self.varying.sum())
        return self.k * d + self.form.n_parameters(self.k, d)

    def moments(self) -> tuple[Floats, Floats, Ints]:
        return self.mean, self.variance, np.arange(len(self.columns))

    @property
    def n_matrices(self) -> int:
        return self.form.n_matrices(self.k)

    def matrices(self, places: Ints) -> Floats:
        """The `form`'s covariance matrices, over some of the columns."""
        return self.variance[:, places, None] * np.eye(len(places))

    def narrower_than(self, least: Floats) -> Bools:
        """Which matrices have a direction of less than these variances, in columns that vary."""
        return np.asarray(((self.variance < least) & self.varying).any(axis=1))

    @abstractmethod
    def covariance_of(self, c: int) -> Floats:
        """A component's matrix, or its variances alone if the cells are independent."""

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        return self.conditionals([c], given)[0]

    def conditionals(
        self, components: Sequence[int], given: Mapping[int, Allowed]
    ) -> Sequence[Conditional]:
        mean, varying = self.mean, self.varying
        parts = [
            NormalConditional(mean[c], self.covariance_of(c), varying, given) for c in components
        ]
        if parts and parts[0].ranged:
            ranges = map(np.array, zip(*(part.ranges for part in parts), strict=True))
            for part, box in zip(parts, Box.each(*ranges), strict=True):
                part.box, part.log_mass = box, part.log_mass + box.log_bound
        return parts

    def centres(self) -> Floats:
        return self.mean

    def cdf(self, at: int, values: Floats) -> Floats:
        z = (values - self.mean[:, [at]]) / np.sqrt(self.variance[:, [at]])
        return np.asarray(scipy.special.ndtr(z))

    def usual_surprise(self, rng: np.random.Generator) -> tuple[Self, Floats]:
        # The surprise of a normal row is that of its mean plus half a chi-squared.
        at_zero: dict[str, Any] = {"mean": np.zeros_like(self.mean)}
        return dataclasses.replace(self, **at_zero), np.full((2, *self.mean.shape), 0.5)


class NormalConditional(Conditional):
    """The cells are `mean + root @ z`, where fixed cells come first in z, and then ranges.

    The root is triangular in that order, so fixed cells set their part of z, ranges confine
    theirs, and the rest is free. A `covariance` of variances alone needs no `root`. The `box`
    of the ranges comes from `NormalFactor.conditionals`, which finds those of many at once.
    """

    box: Box

    def __init__(
        self, mean: Floats, covariance: Floats, varying: Bools, given: Mapping[int, Allowed]
    ) -> None:
        is_full = covariance.ndim == 2
        self.mean = mean.copy()
        self.spread = np.sqrt(np.diagonal(covariance) if is_full else covariance)
        fixed = [j for j, ends in given.items() if ends[0] == ends[1]]
        ranged = [j for j in given if j not in fixed]
        # Proposals are best where the range that lies farthest out is met first.
        ranged.sort(
            key=lambda j: (
                min(self.mean[j] - given[j][0], given[j][1] - self.mean[j]) / self.spread[j]
            )
        )
        self.ranged, bound = ranged, fixed + ranged
        self.root: Floats | None = None
        if is_full:
            order = bound + [j for j in np.flatnonzero(varying).tolist() if j not in given]
            root = np.zeros((len(self.mean), len(order)))
            root[order] = np.linalg.cholesky(covariance[np.ix_(order, order)])
            self.root = root[:, len(fixed) :]
        else:
            root = np.zeros((len(self.mean), len(bound)))
            root[bound, np.arange(len(bound))] = self.spread[bound]
            self.spread[fixed] = 0.0
        for at, j in enumerate(fixed):
            z = float((given[j][0] - self.mean[j]) / root[j, at])
            self.mean += root[:, at] * z
            self.log_mass -= z * z / 2 + np.log(root[j, at] * np.sqrt(2 * np.pi))
        if ranged:
            low, high = np.array([given[j] for j in ranged]).T - self.mean[ranged]
            self.ranges = root[ranged, len(fixed) : len(bound)], low, high

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats | float]:
        z = rng.standard_normal((len(self.mean) if self.root is None else self.root.shape[1], n))
        log_chance: Floats | float = 0.0
        if self.ranged:
            places = self.ranged if self.root is None else slice(len(self.ranged))
            z[places], log_chance = self.box.propose(n, rng)
        x = np.multiply(z, self.spread[:, None], out=z) if self.root is None else self.root @ z
        x += self.mean[:, None]
        return x, log_chance


@record("diagonal_gaussian", mean="k d", variance="n_matrices d >=0")
@dataclass(frozen=True, eq=False)
class DiagonalGaussian(NormalFactor):
    """`mean` is (k, d). `variance` is (k, d), or (1, d) when the components share it.

    A column that was constant in training has variance 0, and adds nothing to any score.
    """

    mean: Floats
    variance: Floats
    form: Form = VVI

    family = "normal"

    @property
    def k(self) -> int:
        return len(self.mean)

    @property
    def varying(self) -> Bools:
        return np.asarray(self.variance.min(axis=0) > 0)

    @cached_property
    def _terms(self) -> Floats:
        variance = np.where(self.varying, self.variance, 1.0)
        terms = np.empty((*self.mean.shape, 3))
        terms[..., 0] = self.mean
        terms[..., 1] = self.varying / np.sqrt(2 * variance)
        terms[..., 2] = self.varying * -0.5 * np.log(2 * np.pi * variance)
        return terms

    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        add_diagonal_log_density(x, membership.rows, membership.spans, self._terms, out)

    def cell_log_prob(self, c: int, x: Floats) -> Floats:
        variance = np.where(self.varying, self.variance[c % len(self.variance)], 1.0)
        with np.errstate(over="ignore"):
            logs = -0.5 * ((x - self.mean[c]) ** 2 / variance + np.log(2 * np.pi * variance))
        return np.where(self.varying & ~np.isnan(x), logs, 0.0)

    def chain_log_prob(self, x: Floats, order: Ints) -> Floats:
        out = np.zeros((*x.shape, self.k))
        diagonal_terms(x, self._by_column, out)
        return out

    @cached_property
    def _by_column(self) -> Floats:
        return np.ascontiguousarray(self._terms.T)

    def covariance_of(self, c: int) -> Floats:
        return np.asarray(self.variance[c % len(self.variance)])

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        means = self.mean.copy()
        for j, inverse in inverses.items():
            means[:, j] = warped_mean(inverse, self.mean[:, j], self.variance[:, j])
        return average(shares, means)

    def distance(self, other: Self) -> float:
        shift = ratio(abs(self.mean - other.mean), np.sqrt(self.variance))
        stretch = ratio(abs(self.variance - other.variance), self.variance)
        return float(max(shift.max(), stretch.max()))


# A component with less of a row than this is not worth a quadrature of its own.
_SLIGHT = 1e-6
# So many slices of a normal score give its mean well enough for an opinion that is pooled.
_SLICES = 16


@record("gaussian", mean="k d", covariance="n_matrices d d")
@dataclass(frozen=True, eq=False)
class Gaussian(NormalDensities, NormalFactor):
    """`covariance` has the `form`'s matrices: one for each component, or one for all."""

    form: Form = VVV

    independent = False

    @property
    def family(self) -> str:
        return "jointly normal" if len(self.columns) > 1 else "normal"

    def check(self, widths: Ints) -> None:
        super().check(widths)
        require_finite("the variances", self.variance, least=0)
        root = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
        if (
            abs(self.covariance - self.covariance.mT) > 1e-6 * root[:, :, None] * root[:, None]
        ).any():
            raise ValueError("A covariance matrix is not symmetric.")
        require_finite("the log determinants", self.log_determinant)

    def matrices(self, places: Ints) -> Floats:
        return self.covariance[:, places[:, None], places]

    def narrower_than(self, least: Floats) -> Bools:
        return reaches(self.covariance, least * self.varying)

    def covariance_of(self, c: int) -> Floats:
        return np.asarray(self.covariance[c % len(self.covariance)])

    def _conditional_means(self, x: Floats, membership: Membership) -> Floats:
        """A line for each missing cell of `x[membership.rows]`, with its mean under each slot."""
        shares = Shares(membership, np.zeros(membership.shape))
        moments = self.expect_missing(x, shares, missing_offsets(x, membership))
        return moments.fills[:, : membership.shape[0]]

    def _conditional_variances(self, x: Floats, rows: Ints, components: Ints) -> Floats:
        """The variances of the missing cells of `x[rows]`, each row under its own component."""
        missing = np.isnan(x[rows]) & self.varying
        counts, variances = missing.sum(axis=1), np.zeros(missing.shape)
        for m in np.unique(counts[counts > 0]).tolist():
            group = np.flatnonzero(counts == m)
            for part in np.array_split(group, 1 + len(group) * m * m // 2**20):
                columns = np.nonzero(missing[part])[1].reshape(-1, m)
                matrices = components[part, None, None] % len(self.precision)
                covariance = np.linalg.inv(
                    self.precision[matrices, columns[..., None], columns[:, None]]
                )
                variances[part[:, None], columns] = np.diagonal(covariance, axis1=1, axis2=2)
        return variances

    def given_others(
        self, x: Floats, scores: Floats, weights: Floats, inverses: Inverses
    ) -> Expected:
        """Under a warp, the mean is that of a normal score with the mixture's moments."""
        padded, out = np.full((len(x), self.k + -self.k % LANES), -np.inf), np.empty((2, *x.shape))
        padded[:, : self.k] = scores.T
        mix_given_others(x, padded, *self._in_lanes, out)
        # Beside a value whose square overflows, only the column's mean is left.
        sound = np.isfinite(out).all(axis=0)
        means = np.where(sound, out[0], weights @ self.mean)
        variances = np.where(sound, abs(out[1]), 0)

        def expected(at: int, rows: Ints) -> Floats:
            if at not in inverses:
                return np.asarray(means[rows, at])
            return warped_mean(inverses[at], means[rows, at], variances[rows, at], _SLICES)

        return expected

    def missing_moments(self, x: Floats) -> tuple[Floats, Floats]:
        means = np.zeros((self.k, *x.shape))
        means[:, np.isnan(x)] = self._conditional_means(x, everywhere(len(x), self.k)).T
        components, rows = np.indices((len(self.covariance), len(x))).reshape(2, -1)
        variances = self._conditional_variances(x, rows, components).reshape(-1, *x.shape)
        return means, np.broadcast_to(variances, means.shape)

    @cached_property
    def _by_vector(self) -> tuple[Floats, Floats]:
        return in_vectors(self.mean), in_vectors(self.covariance)

    def chain_log_prob(self, x: Floats, order: Ints) -> Floats:
        out = np.zeros((*x.shape, self.k))
        normal_chain(x, order[self.varying[order]], *self._by_vector, out)
        return out

    def guess(self, x: Floats, shares: Floats, inverses: Inverses) -> Floats:
        missing, guess = np.isnan(x), np.zeros(x.shape)
        means = self._conditional_means(x, everywhere(len(x), self.k))
        guess[missing] = np.einsum("hk,hk->h", means, shares.T[np.nonzero(missing)[0]])
        if inverses:
            components, rows = np.nonzero(shares > _SLIGHT)
            variances = self._conditional_variances(x, rows, components)
            lines = np.cumsum(missing).reshape(x.shape) - 1
            for j, inverse in inverses.items():
                pairs = np.flatnonzero(missing[rows, j])
                c, i = components[pairs], rows[pairs]
                values = warped_mean(inverse, means[lines[i, j], c], variances[pairs, j])
                total, weight = (np.bincount(i, shares[c, i] * v, len(x)) for v in (values, 1.0))
                guess[:, j] = total / np.maximum(weight, _SLIGHT)
        return guess

    def complete(self, x: Floats, components: Ints, free: Floats) -> Floats:
        # A free draw's residual from its own regression has just the conditional covariance, so
        # one conditional mean serves every pattern of missing cells (Matheron's rule).
        membership = by_label(components, np.arange(self.k + 1))
        noise = free - self.mean[components]
        moved, drawn = np.ascontiguousarray(x - noise), free.copy()
        at, j = np.nonzero(np.isnan(moved[membership.rows]))
        means = self._conditional_means(read_only(moved), membership)
        drawn[membership.rows[at], j] = means[:, 0] + noise[membership.rows[at], j]
        return drawn

    def without(self, empty: Bools) -> Self | None:
        if not len(kept := np.flatnonzero(~empty)):
            return None
        return dataclasses.replace(
            self,
            columns=self.columns[kept],
            mean=np.ascontiguousarray(self.mean[:, kept]),
            covariance=self.matrices(kept),
        )

    def change_from(self, other: Self) -> Floats:
        """That of every mean and covariance, free of units."""
        spread = np.sqrt(self.variance)
        stretch = ratio(self.covariance - other.covariance, spread[:, :, None] * spread[:, None, :])
        return np.append(ratio(self.mean - other.mean, spread), stretch)

    def distance(self, other: Self) -> float:
        return float(abs(self.change_from(other)).max())

    def moved_toward(self, others: Sequence[Self], shares: Floats) -> Self | None:
        """By a share of the way to each, of either sign; None if that leaves no covariance."""
        mean, covariance = self.mean.copy(), self.covariance.copy()
        for other, share in zip(others, shares, strict=True):
            mean += share * (other.mean - self.mean)
            covariance += share * (other.covariance - self.covariance)
        if np.isnan(whiten(covariance)[1]).any():
            return None
        return dataclasses.replace(self, mean=mean, covariance=covariance)
