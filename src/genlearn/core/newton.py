"""Newton's method for many small problems at once: the local model, and a safe step on it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.core.differences import Derivatives

# With a unit diagonal, an information matrix this close to singular is taken to be so.
SINGULAR = 1e-8
# No step multiplies a positive parameter by more than exp(_REACH).
_REACH = 2.5


def weighted_sum(terms: Any, weights: Floats | None, shape: tuple[int, ...]) -> Floats:
    """Add up `terms`, which broadcast to `shape`, over rows. Weight 0 hides even a NaN."""
    if weights is not None:
        terms = np.where(weights > 0, terms * weights, 0.0)
    full = terms if np.shape(terms) == shape else np.broadcast_to(terms, shape)
    return np.asarray(np.einsum("n...->...", full))


@dataclass(frozen=True, eq=False)
class Expansion:
    """Log likelihoods (...), with their scores (..., q) and Hessians (..., q, q)."""

    value: Floats
    score: Floats
    hessian: Floats

    @classmethod
    def of(cls, terms: Floats, derivatives: Derivatives, weights: Floats | None) -> Self:
        """The weighted total of each row's log probability and derivatives."""
        first, second = derivatives
        shape, q = np.broadcast_shapes(terms.shape, np.shape(weights)), len(first)  # type: ignore[arg-type]
        score, hessian = np.empty((*shape[1:], q)), np.empty((*shape[1:], q, q))
        for a in range(q):
            score[..., a] = weighted_sum(first[a], weights, shape)
            for b in range(a + 1):
                hessian[..., a, b] = hessian[..., b, a] = weighted_sum(second[a][b], weights, shape)
        return cls(weighted_sum(terms, weights, shape), score, hessian)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.value + other.value, self.score + other.score, self.hessian + other.hessian
        )

    def without(self, held: Bools) -> Self:
        """The same problem with the `held` coordinates (..., q) cut loose, and at rest."""
        crossed = held[..., :, None] | held[..., None, :]
        hessian = np.where(crossed, -np.eye(held.shape[-1]), self.hessian)
        return type(self)(self.value, np.where(held, 0.0, self.score), hessian)

    @property
    def finite(self) -> Bools:
        total = self.value + self.score.sum(axis=-1) + self.hessian.sum(axis=(-2, -1))
        return np.asarray(np.isfinite(total))


def _spectrum(information: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues after scaling to a unit diagonal, and the vectors in the original units."""
    usable = np.isfinite(information).all(axis=(-2, -1), keepdims=True)
    information = np.where(usable, information, 0.0)
    root = np.sqrt(abs(np.diagonal(information, axis1=-2, axis2=-1)))
    root = np.where(root > 0, root, 1.0)
    values, vectors = np.linalg.eigh(information / root[..., :, None] / root[..., None, :])
    return values, vectors / root[..., :, None]


def least_curvature(information: Floats) -> Floats:
    """From 1 for uncorrelated estimates down to 0 for a ridge."""
    return _spectrum(information)[0][..., 0]


@np.errstate(all="ignore")
def inverse_information(information: Floats) -> Floats:
    """The inverse of each matrix in any units, or NaN unless it is clearly positive definite."""
    values, vectors = _spectrum(information)
    inverse = (vectors / values[..., None, :]) @ vectors.mT
    return np.where(values[..., :1, None] > SINGULAR, inverse, np.nan)


class NewtonStep(NamedTuple):
    """`step` (..., q) points uphill. `gain` is what the full Newton step is expected to add, and
    `concave` says where the Hessian is clearly negative definite."""

    step: Floats
    gain: Floats
    concave: Bools


def limited(step: Floats, unitless: Bools) -> Floats:
    """`step`, shortened where it would leap along a logarithmic coordinate."""
    longest = np.max(abs(step) * unitless, axis=-1, keepdims=True, initial=_REACH)
    return np.asarray(step * (_REACH / longest))


@np.errstate(all="ignore")
def newton_step(expansion: Expansion, unitless: Bools) -> NewtonStep:
    """A step that gains if it is short enough: the caller halves it until it does.

    Where the likelihood is not concave, Newton's step would seek a saddle. Taking the
    eigenvalues' absolute values turns it uphill. The step is 0 where the expansion is not finite.
    """
    values, vectors = _spectrum(-expansion.hessian)
    pull = np.einsum("...ab,...a->...b", vectors, expansion.score)
    lengths = pull / np.maximum(abs(values), SINGULAR)
    step = np.einsum("...ab,...b->...a", vectors, lengths)
    usable = expansion.finite & np.isfinite(step).all(axis=-1)
    return NewtonStep(
        limited(np.where(usable[..., None], step, 0.0), unitless),
        np.where(usable, (pull * lengths).sum(axis=-1) / 2, np.inf),
        usable & (values > SINGULAR).all(axis=-1),
    )
