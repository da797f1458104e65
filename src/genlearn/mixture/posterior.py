"""Parameters drawn from their approximate posterior, for proper multiple imputation.

Each component is taken to have been estimated from its share of the rows, under flat priors.
"""

import dataclasses

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.mixture.factors import Factor, Gaussian, Tabulated
from genlearn.mixture.factors.family import Independent
from genlearn.mixture.factors.forms import VVI, VVV
from genlearn.mixture.factors.normal import DiagonalGaussian
from genlearn.mixture.joint import Joint

# With fewer rows, a variance would have no posterior mean.
_FEWEST_ROWS = 4.0


def _dirichlet(counts: Floats, groups: Ints, rng: np.random.Generator) -> Floats:
    """Shares within each of the `groups` of the last axis. An impossible level stays so."""
    draws = np.where(counts > 0, rng.gamma(counts) + 1e-12 * counts, 0.0)
    starts, sizes = np.unique(groups, return_index=True, return_counts=True)[1:]
    totals = np.add.reduceat(draws, starts, axis=-1).repeat(sizes, axis=-1)
    return np.asarray(draws / np.where(totals > 0, totals, 1))


def _diagonal(factor: DiagonalGaussian, counts: Floats, rng: np.random.Generator) -> Factor:
    freedom = counts if len(factor.variance) == factor.k else counts.sum(axis=0, keepdims=True)
    variance = np.broadcast_to(factor.variance * freedom / rng.chisquare(freedom), counts.shape)
    mean = rng.normal(factor.mean, np.sqrt(variance / counts))
    return dataclasses.replace(factor, mean=mean, variance=variance.copy(), form=VVI)


def _full(factor: Gaussian, counts: Floats, rng: np.random.Generator) -> Factor:
    """Inverse Wishart, by Bartlett's decomposition. The emptiest column sets the count."""
    rows, varying = counts.min(axis=1), np.flatnonzero(factor.varying)
    roots, d = np.linalg.cholesky(factor.matrices(varying)), len(varying)
    freedom = (rows if len(roots) == factor.k else rows.sum(keepdims=True))[:, None] + d
    lower = np.tril(rng.standard_normal(roots.shape), -1)
    lower[:, range(d), range(d)] = np.sqrt(rng.chisquare(freedom - np.arange(d)))
    roots = roots @ np.linalg.inv(lower).swapaxes(1, 2) * np.sqrt(freedom - d)[..., None]
    mean, covariance = factor.mean.copy(), np.zeros((*factor.mean.shape, len(factor.columns)))
    noise = (roots @ rng.standard_normal((factor.k, d, 1)))[..., 0]
    mean[:, varying] += noise / rows[:, None] ** 0.5
    covariance[:, varying[:, None], varying] = roots @ roots.swapaxes(1, 2)
    return dataclasses.replace(factor, mean=mean, covariance=covariance, form=VVV)


def _family(factor: Independent, rng: np.random.Generator) -> Factor:
    """Normal about the estimates. A value that its parameter cannot take leaves the estimate."""
    family, drawn = factor.distribution, {}
    for name, errors in (factor.stderr or {}).items():
        estimate = np.asarray(family.params[name])
        value = rng.normal(estimate, np.nan_to_num(errors, posinf=0))
        drawn[name] = np.where(family.domains()[name].contains(value), value, estimate)
    return dataclasses.replace(factor, distribution=dataclasses.replace(family, **drawn))


def drawn_parameters(
    joint: Joint, mass: Floats, observed: Floats, rng: np.random.Generator
) -> Joint:
    """`mass` is each class's weight in training, and `observed` each cell's share of values."""
    sizes, factors = mass[joint.owners] * joint.weights, []
    for factor in joint.factors:
        # A column that was always empty has no estimate to be unsure of.
        shares = np.where(observed > 0, observed, 1)[factor.columns]
        counts, varied = np.maximum(np.outer(sizes, shares), _FEWEST_ROWS), factor
        if isinstance(factor, Tabulated):
            columns = np.arange(len(shares)).repeat(factor.widths)
            tables = _dirichlet(factor.probabilities * counts[:, columns], columns, rng)
            varied = Tabulated(factor.columns, factor.widths, tables)
        elif isinstance(factor, DiagonalGaussian):
            varied = _diagonal(factor, counts, rng)
        elif isinstance(factor, Gaussian):
            varied = _full(factor, counts, rng)
        elif isinstance(factor, Independent):
            varied = _family(factor, rng)
        factors.append(varied)
    weights = _dirichlet(sizes, joint.owners, rng)
    return Joint(joint.priors, joint.owners, weights, tuple(factors))
