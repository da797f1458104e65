"""The best guess at a factor's empty cells: a mean for a number, and a mode for a category."""

from collections.abc import Mapping
from functools import cache, singledispatch

import numpy as np
from scipy.special import ndtri

from genlearn.core import Floats, Ints
from genlearn.core.reach import Reach, Shares, everywhere
from genlearn.factors import DiagonalGaussian, Factor, Gaussian, Independent, Tabulated
from genlearn.factors.normal.full import hole_offsets
from genlearn.models.warp import Curve

# A component with less of a row than this is not worth a quadrature of its own.
_SLIGHT = 1e-6


@cache
def _strata() -> tuple[Floats, Floats]:
    """The means and probabilities of slices of the standard normal, thinner toward its tails.

    Gauss-Hermite nodes suit smooth functions, but a curve has corners and steps.
    """
    edges = (1 - np.cos(np.linspace(0, np.pi, 97))) / 2
    heights = np.exp(-0.5 * ndtri(edges) ** 2) / np.sqrt(2 * np.pi)
    return -np.diff(heights) / np.diff(edges), np.diff(edges)


def _warped_mean(curve: Curve, mean: Floats, variance: Floats) -> Floats:
    """The mean of the value whose score is normal."""
    nodes, weights = _strata()
    values = curve.inverse(mean[:, None] + np.sqrt(variance)[:, None] * nodes)
    return np.asarray(np.einsum("nq,q->n", values, weights))


def _average(shares: Floats, table: Floats) -> Floats:
    # Unlike a matrix product, this gives a row the same bits whatever rows come with it.
    return np.asarray(np.einsum("kn,kd->nd", shares, table))


@singledispatch
def best_guess(factor: Factor, x: Floats, shares: Floats, curves: Mapping[int, Curve]) -> Floats:
    """An array like `x` that has a guess, on the table's scale, wherever `x` is empty.

    `shares` (k, n) is the posterior of the components, and `curves` go by column of `x`.
    """
    raise TypeError(f"No guess is known for a {type(factor).__name__}.")


@best_guess.register
def _(factor: Tabulated, x: Floats, shares: Floats, curves: Mapping[int, Curve]) -> Floats:
    modes = np.full(x.shape, np.nan)
    for j in np.flatnonzero(factor.widths).tolist():
        empty = np.isnan(x[:, j])
        modes[empty, j] = _average(shares[:, empty], factor.of_column(j)).argmax(axis=1)
    return modes


@best_guess.register
def _(factor: Independent, x: Floats, shares: Floats, curves: Mapping[int, Curve]) -> Floats:
    means = np.asarray(factor.distribution.mean)
    if not np.isfinite(means).all():
        # A tail can be too heavy to have a mean, but there is always a median.
        means = np.where(np.isfinite(means), means, factor.distribution.quantile(0.5))
    return _average(shares, means)


@best_guess.register
def _(factor: DiagonalGaussian, x: Floats, shares: Floats, curves: Mapping[int, Curve]) -> Floats:
    means = factor.mean.copy()
    for j, curve in curves.items():
        means[:, j] = _warped_mean(curve, factor.mean[:, j], factor.variance[:, j])
    return _average(shares, means)


def conditional_means(factor: Gaussian, x: Floats, reach: Reach) -> Floats:
    """A line for each empty cell of `x[reach.rows]`, with its mean under each slot of `reach`."""
    holes = factor.holes(x, Shares(reach, np.zeros(reach.shape)), hole_offsets(x, reach))
    return holes.fills[:, : reach.shape[0]]


def _conditional_variances(factor: Gaussian, x: Floats, rows: Ints, components: Ints) -> Floats:
    """The variances of the empty cells of `x[rows]`, each row under its own component."""
    empty = np.isnan(x[rows]) & factor.varying
    counts, variances = empty.sum(axis=1), np.zeros(empty.shape)
    for m in np.unique(counts[counts > 0]).tolist():
        group = np.flatnonzero(counts == m)
        for part in np.array_split(group, 1 + len(group) * m * m // 2**20):
            columns = np.nonzero(empty[part])[1].reshape(-1, m)
            own = components[part, None, None] % len(factor.precision)
            covariance = np.linalg.inv(factor.precision[own, columns[..., None], columns[:, None]])
            variances[part[:, None], columns] = np.diagonal(covariance, axis1=1, axis2=2)
    return variances


@best_guess.register
def _(factor: Gaussian, x: Floats, shares: Floats, curves: Mapping[int, Curve]) -> Floats:
    empty, guess = np.isnan(x), np.zeros(x.shape)
    means = conditional_means(factor, x, everywhere(len(x), factor.k))
    guess[empty] = np.einsum("hk,hk->h", means, shares.T[np.nonzero(empty)[0]])
    if curves:
        components, rows = np.nonzero(shares > _SLIGHT)
        variances = _conditional_variances(factor, x, rows, components)
        lines = np.cumsum(empty).reshape(x.shape) - 1
        for j, curve in curves.items():
            pairs = np.flatnonzero(empty[rows, j])
            c, i = components[pairs], rows[pairs]
            values = _warped_mean(curve, means[lines[i, j], c], variances[pairs, j])
            total, weight = (np.bincount(i, shares[c, i] * v, len(x)) for v in (values, 1.0))
            guess[:, j] = total / np.maximum(weight, _SLIGHT)
    return guess
