"""What single cells add to a component's log probability, and which of them count at all."""

from functools import singledispatch

import numpy as np

from genlearn.core import Floats
from genlearn.core.arrays import safe_log
from genlearn.core.reach import everywhere
from genlearn.factors import DiagonalGaussian, Factor, Gaussian, Independent, Tabulated
from genlearn.models.joint import Joint


def require_known_factors(joint: Joint) -> None:
    """Refuse a model whose cells cannot be taken one by one."""
    for factor in joint.factors:
        if not isinstance(factor, Gaussian | DiagonalGaussian | Tabulated | Independent):
            raise ValueError(
                f"A model with {type(factor).__name__} columns cannot sample, impute, score "
                "anomalies or explain. Fit those columns with another family, such as poisson."
            )


@singledispatch
def cell_log_prob(factor: Factor, c: int, x: Floats) -> Floats:
    """The log probability of each cell of `x` in the component `c`; 0 if it counts as empty."""
    raise TypeError(f"The cells of a {type(factor).__name__} are not independent.")


@cell_log_prob.register
def _(factor: DiagonalGaussian, c: int, x: Floats) -> Floats:
    variance = np.where(factor.varying, factor.variance[c % len(factor.variance)], 1.0)
    with np.errstate(over="ignore"):
        logs = -0.5 * ((x - factor.mean[c]) ** 2 / variance + np.log(2 * np.pi * variance))
    return np.where(factor.varying & ~np.isnan(x), logs, 0.0)


@cell_log_prob.register
def _(factor: Tabulated, c: int, x: Floats) -> Floats:
    logs = np.where(factor.probabilities.any(axis=0), safe_log(factor.probabilities[c]), 0.0)
    places = np.where(np.isnan(x), -1, x + factor.offsets[:-1]).astype(np.int64)
    return np.append(logs, 0.0)[places]


@cell_log_prob.register
def _(factor: Independent, c: int, x: Floats) -> Floats:
    return factor.components[c].log_prob(x)


def supported(joint: Joint, cells: Floats) -> Floats:
    """A copy of `cells` in which the values that no component allows are empty."""
    cells = cells.copy()
    for factor in joint.factors:
        if isinstance(factor, Independent) and factor.unsupported(x := cells[:, factor.columns]):
            outside = [np.isneginf(cell_log_prob(factor, c, x)) for c in range(factor.k)]
            cells[:, factor.columns] = np.where(np.all(outside, axis=0), np.nan, x)
    return cells


def responsibilities(joint: Joint, latent: Floats, log_weights: Floats) -> Floats:
    """The posterior (k, n) of the components, from priors of shape (k, 1) or (k, n).

    A row that no component can have produced keeps its priors.
    """
    scores = joint.log_prob(latent, everywhere(len(latent), joint.k), relative=True)
    with np.errstate(invalid="ignore"):
        scores += log_weights
    scores = np.where(np.isfinite(scores.max(axis=0)), scores, log_weights)
    shares = np.exp(scores - scores.max(axis=0))
    return np.asarray(shares / shares.sum(axis=0))
