"""Several multivariate normal densities at once, exact for any pattern of missing cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, pad, rounded_up
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.extents import count_unusual
from genlearn.core.kernels.vectors import LANES
from genlearn.core.membership import Membership, Shares, everywhere
from genlearn.core.threads import serial_blas
from genlearn.distributions.kernels import (
    add_linear,
    add_marginal_terms,
    add_quadratic,
    count_missing,
    expect_missing,
    invert_cholesky,
    solve_missing,
)


class MissingMoments(NamedTuple):
    """Conditional moments of a block's missing cells, under each possible component.

    The means for the row `membership.rows[at]` are `fills[offsets[at]:offsets[at + 1], slot]`, in
    column order. `spread` (k, d, d) is the weighted sum of the conditional covariances.
    """

    offsets: Ints
    fills: Floats
    spread: Floats


def any_missing(x: Floats) -> bool:
    """The first rows nearly always show it, which saves a pass."""
    return bool(count_unusual(x[:64])[0] or count_unusual(x)[0])


def missing_offsets(x: Floats, membership: Membership) -> Ints:
    """The running count of missing cells along `membership.rows`, from 0."""
    offsets = np.zeros(len(membership.rows) + 1, np.int64)
    if any_missing(x):
        count_missing(x, membership.rows, offsets)
    return offsets


def whiten(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverse Cholesky factors, padded to whole vectors, and half the log determinants.

    Columns of zero variance are passed over. The second is NaN unless positive definite.
    """
    size = rounded_up(matrices.shape[1], LANES)
    whitener, log_root = np.zeros((len(matrices), size, size)), np.zeros(len(matrices))
    invert_cholesky(np.ascontiguousarray(matrices), whitener, log_root)
    return whitener, log_root


class _Whitened(NamedTuple):
    """`whitener @ (x - centre) - shift` is standard normal, and `peak` is the log density at 0."""

    centre: Floats
    whitener: Floats
    shift: Floats
    peak: Floats


@dataclass(frozen=True, eq=False)
class NormalDensities:
    """`mean` is (k, d). `covariance` is (k, d, d), or (1, d, d) when the components share it.

    A column that was constant in training has variance 0, and adds nothing to any score.
    """

    mean: Floats
    covariance: Floats

    @property
    def k(self) -> int:
        return len(self.mean)

    @property
    def shared(self) -> bool:
        return len(self.covariance) == 1

    @property
    def variance(self) -> Floats:
        return np.diagonal(self.covariance, axis1=1, axis2=2)

    @cached_property
    def varying(self) -> Bools:
        return np.asarray(self.variance.min(axis=0) > 0)

    @cached_property
    def _whitened(self) -> _Whitened:
        whitener, log_root = whiten(self.covariance)
        if np.isnan(log_root).any():
            raise ValueError("A covariance matrix is not positive definite.")
        # This form of the average is exact for a constant column.
        centre = self.mean[0] + (self.mean - self.mean[0]).mean(axis=0)
        offset = pad(self.mean - centre, self.k, whitener.shape[1])
        shift = np.einsum("...ab,...b->...a", whitener, offset)
        log_root = log_root.repeat(self.k) if self.shared else log_root
        peak = -0.5 * np.log(2 * np.pi) * self.varying.sum() - log_root
        return _Whitened(centre, whitener, shift, peak)

    @property
    def log_determinant(self) -> Floats:
        """Of each covariance matrix, over the columns that vary."""
        peak = self._whitened.peak[: len(self.covariance)]
        return np.asarray(-2 * peak - np.log(2 * np.pi) * self.varying.sum())

    @cached_property
    def precision(self) -> Floats:
        """The inverse covariance, with zeros for constant columns."""
        d = self.mean.shape[1]
        whitener = self._whitened.whitener[:, :d, :d]
        with serial_blas():
            return whitener.mT @ whitener

    @cached_property
    def _linear(self) -> tuple[Floats, Floats]:
        """P (mean - centre), and the log density at the centre."""
        _, whitener, shift, peak = self._whitened
        pull = np.einsum("...ab,...a->...b", whitener, shift)[:, : self.mean.shape[1]]
        return np.ascontiguousarray(pull), peak - 0.5 * (shift**2).sum(axis=1)

    @cached_property
    def _in_lanes(self) -> tuple[Floats, Floats, Floats]:
        """The centre, precision and pull, laid out as the kernels for missing cells want them."""
        d = self.mean.shape[1]
        # With this precision, integrating over a constant column multiplies by exactly 1.
        precision = self.precision + np.diag(2 * np.pi * ~self.varying)
        padding = LANES - 1 if self.shared else LANES
        lanes = np.concatenate([precision, precision[:1].repeat(padding, axis=0)])
        pull = pad(self._linear[0].T, d, self.k + LANES)
        return self._whitened.centre, np.ascontiguousarray(lanes.transpose(1, 2, 0)), pull

    @cached_property
    def _by_row(self) -> tuple[Floats, Floats, Floats]:
        """The same, laid out for rows that have one component each."""
        precision = self.precision + np.diag(2 * np.pi * ~self.varying)
        padded = pad(precision, *self._whitened.whitener.shape)
        return self._whitened.centre, padded, self._linear[0]

    def filled(self, x: Floats, shares: Shares) -> tuple[Floats, Floats, Floats]:
        """For rows of one component each: those rows filled in, their weights, and `spread`.

        A row with no observed cell loses its weight.
        """
        membership, weights, d = shares.membership, shares.weights.copy(), x.shape[1]
        rows, lower = np.empty((len(membership.rows), d)), np.zeros((self.k, d, d))
        solve_missing(x, membership.rows, membership.spans, weights, *self._by_row, rows, lower)
        return read_only(rows), weights, symmetric(lower) * np.outer(self.varying, self.varying)

    def add_log_prob(
        self, x: Floats, membership: Membership, out: Floats, relative: bool = False
    ) -> None:
        centre, whitener, shift, peak = self._whitened
        where = x, membership.rows, membership.spans
        if not self.shared:
            has_missing = add_quadratic(*where, centre, whitener, shift, peak, out)
        else:
            has_missing = add_linear(*where, centre, *self._linear, out)
            if not relative:
                common, origin = np.zeros((1, len(membership.rows))), np.zeros_like(shift[:1])
                spans = everywhere(len(membership.rows), 1).spans
                add_quadratic(
                    x, membership.rows, spans, centre, whitener, origin, np.zeros(1), common
                )
                out += common
        if has_missing and membership.shape[0] == 1:
            solve_missing(*where, out, *self._by_row, out, np.empty((0, 0, 0)))
        elif has_missing:
            add_marginal_terms(*where, *self._in_lanes, out)

    def expect_missing(self, x: Floats, shares: Shares, offsets: Ints) -> MissingMoments:
        """The conditional moments of the missing cells of `x`; `offsets` is `missing_offsets`."""
        d, (membership, weights) = self.mean.shape[1], shares
        fills = np.empty((offsets[-1], len(weights) + LANES))
        lower = np.zeros((d, d, self.k + LANES))
        expect_missing(
            x, membership.rows, membership.spans, weights, *self._in_lanes, offsets, fills, lower
        )
        spread = symmetric(lower.transpose(2, 0, 1)[: self.k])
        return MissingMoments(offsets, fills, spread * np.outer(self.varying, self.varying))


def symmetric(lower: Floats) -> Floats:
    """Matrices with the lower triangles of the given ones on both sides."""
    return np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.mT)
