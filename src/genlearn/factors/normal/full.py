"""Jointly normal columns."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio, require_finite, require_shape
from genlearn.core.reach import Reach, Shares, by_label, everywhere
from genlearn.distributions.normal_densities import NormalDensities, hole_offsets, whiten
from genlearn.factors.base import Allowed, Conditional, Expected, Inverses
from genlearn.factors.normal.base import NormalFactor, warped_mean
from genlearn.factors.normal.conditional import NormalConditional
from genlearn.factors.normal.floors import reaches
from genlearn.factors.normal.forms import VVV, Form
from genlearn.kernels.compiling import read_only
from genlearn.kernels.each_cell import mix_given_others
from genlearn.kernels.prefixes import in_vectors, normal_chain
from genlearn.kernels.vectors import LANES

# A component with less of a row than this is not worth a quadrature of its own.
_SLIGHT = 1e-6
# So many slices of a normal score give its mean well enough for an opinion that is pooled.
_SLICES = 16


@dataclass(frozen=True, eq=False)
class Gaussian(NormalDensities, NormalFactor):
    """`covariance` has the `form`'s matrices: one for each component, or one for all."""

    form: Form = VVV

    independent = False

    def __post_init__(self) -> None:
        d = len(self.columns)
        require_shape("mean", self.mean, self.k, d)
        require_shape("covariance", self.covariance, self.form.n_matrices(self.k), d, d)

    @property
    def family(self) -> str:
        return "jointly normal" if len(self.columns) > 1 else "normal"

    def check(self, widths: Ints) -> None:
        super().check(widths)
        require_finite("the covariances", self.covariance)
        require_finite("the log determinants", self.log_determinant)

    def matrices(self, places: Ints) -> Floats:
        return self.covariance[:, places[:, None], places]

    def narrower_than(self, least: Floats) -> Bools:
        return reaches(self.covariance, least * self.varying)

    def conditional(self, c: int, given: Mapping[int, Allowed]) -> Conditional:
        covariance = self.covariance[c % len(self.covariance)]
        return NormalConditional(self.mean[c], covariance, self.varying, given)

    def _conditional_means(self, x: Floats, reach: Reach) -> Floats:
        """A line for each empty cell of `x[reach.rows]`, with its mean under each slot."""
        holes = self.holes(x, Shares(reach, np.zeros(reach.shape)), hole_offsets(x, reach))
        return holes.fills[:, : reach.shape[0]]

    def _conditional_variances(self, x: Floats, rows: Ints, components: Ints) -> Floats:
        """The variances of the empty cells of `x[rows]`, each row under its own component."""
        empty = np.isnan(x[rows]) & self.varying
        counts, variances = empty.sum(axis=1), np.zeros(empty.shape)
        for m in np.unique(counts[counts > 0]).tolist():
            group = np.flatnonzero(counts == m)
            for part in np.array_split(group, 1 + len(group) * m * m // 2**20):
                columns = np.nonzero(empty[part])[1].reshape(-1, m)
                own = components[part, None, None] % len(self.precision)
                covariance = np.linalg.inv(
                    self.precision[own, columns[..., None], columns[:, None]]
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

    def empty_moments(self, x: Floats) -> tuple[Floats, Floats]:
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
        empty, guess = np.isnan(x), np.zeros(x.shape)
        means = self._conditional_means(x, everywhere(len(x), self.k))
        guess[empty] = np.einsum("hk,hk->h", means, shares.T[np.nonzero(empty)[0]])
        if inverses:
            components, rows = np.nonzero(shares > _SLIGHT)
            variances = self._conditional_variances(x, rows, components)
            lines = np.cumsum(empty).reshape(x.shape) - 1
            for j, inverse in inverses.items():
                pairs = np.flatnonzero(empty[rows, j])
                c, i = components[pairs], rows[pairs]
                values = warped_mean(inverse, means[lines[i, j], c], variances[pairs, j])
                total, weight = (np.bincount(i, shares[c, i] * v, len(x)) for v in (values, 1.0))
                guess[:, j] = total / np.maximum(weight, _SLIGHT)
        return guess

    def complete(self, x: Floats, components: Ints, free: Floats) -> Floats:
        # A free draw's residual from its own regression has just the conditional covariance, so
        # one conditional mean serves every pattern of empty cells (Matheron's rule).
        reach, noise = by_label(components, np.arange(self.k + 1)), free - self.mean[components]
        moved, drawn = np.ascontiguousarray(x - noise), free.copy()
        at, j = np.nonzero(np.isnan(moved[reach.rows]))
        means = self._conditional_means(read_only(moved), reach)
        drawn[reach.rows[at], j] = means[:, 0] + noise[reach.rows[at], j]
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
