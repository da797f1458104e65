"""Several multivariate normal densities at once, exact for any pattern of empty cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, pad, rounded_up
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.extents import count_unusual
from genlearn.core.kernels.vectors import LANES
from genlearn.core.membership import Reach, Shares, everywhere
from genlearn.core.threads import serial_blas
from genlearn.distributions.kernels import (
    add_linear,
    add_marginal_terms,
    add_quadratic,
    count_holes,
    expect_holes,
    invert_cholesky,
    solve_holes,
)


class Holes(NamedTuple):
    """Conditional moments of a block's empty cells, under each component within reach.

    The means for the row `reach.rows[at]` are `fills[offsets[at]:offsets[at + 1], slot]`, in
    column order. `spread` (k, d, d) is the weighted sum of the conditional covariances.
    """

    offsets: Ints
    fills: Floats
    spread: Floats


def any_empty(x: Floats) -> bool:
    """The first rows nearly always show it, which saves a pass."""
    return bool(count_unusual(x[:64])[0] or count_unusual(x)[0])


def hole_offsets(x: Floats, reach: Reach) -> Ints:
    """The running count of empty cells along `reach.rows`, from 0."""
    offsets = np.zeros(len(reach.rows) + 1, np.int64)
    if any_empty(x):
        count_holes(x, reach.rows, offsets)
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
        """The centre, precision and pull, laid out as the kernels for empty cells want them."""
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
        """For rows of one component each: `x[reach.rows]` filled in, its weights, and `spread`.

        A row with no observed cell loses its weight.
        """
        reach, weights, d = shares.reach, shares.weights.copy(), x.shape[1]
        rows, lower = np.empty((len(reach.rows), d)), np.zeros((self.k, d, d))
        solve_holes(x, reach.rows, reach.spans, weights, *self._by_row, rows, lower)
        return read_only(rows), weights, symmetric(lower) * np.outer(self.varying, self.varying)

    def add_log_prob(self, x: Floats, reach: Reach, out: Floats, relative: bool = False) -> None:
        centre, whitener, shift, peak = self._whitened
        where = x, reach.rows, reach.spans
        if not self.shared:
            has_holes = add_quadratic(*where, centre, whitener, shift, peak, out)
        else:
            has_holes = add_linear(*where, centre, *self._linear, out)
            if not relative:
                common, origin = np.zeros((1, len(reach.rows))), np.zeros_like(shift[:1])
                spans = everywhere(len(reach.rows), 1).spans
                add_quadratic(x, reach.rows, spans, centre, whitener, origin, np.zeros(1), common)
                out += common
        if has_holes and reach.shape[0] == 1:
            solve_holes(*where, out, *self._by_row, out, np.empty((0, 0, 0)))
        elif has_holes:
            add_marginal_terms(*where, *self._in_lanes, out)

    def holes(self, x: Floats, shares: Shares, offsets: Ints) -> Holes:
        """What the components expect of the empty cells of `x`; `offsets` is `hole_offsets`."""
        d, (reach, weights) = self.mean.shape[1], shares
        fills = np.empty((offsets[-1], len(weights) + LANES))
        lower = np.zeros((d, d, self.k + LANES))
        expect_holes(x, reach.rows, reach.spans, weights, *self._in_lanes, offsets, fills, lower)
        spread = symmetric(lower.transpose(2, 0, 1)[: self.k])
        return Holes(offsets, fills, spread * np.outer(self.varying, self.varying))


def symmetric(lower: Floats) -> Floats:
    """Matrices with the lower triangles of the given ones on both sides."""
    return np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.mT)
