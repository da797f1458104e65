"""Newton's method for many small problems at once, with derivatives by finite differences."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats

# Each value's score, and the rows of the lower triangle of its Hessian. Entries broadcast.
Derivatives = tuple[list[Any], list[list[Any]]]

# A step that changes a log density by this much balances a five-point rule's two errors.
_CHANGE = 3e-3
# Up to so many terms, a call costs more than its arithmetic.
_AT_ONCE = 20_000


def _step(change_by: Callable[[Floats], Floats], size: Floats, most: float) -> Floats:
    """The step, for each column, that changes its terms by about `_CHANGE`."""
    for _ in range(24):
        change = np.nan_to_num(change_by(size), nan=np.inf)
        better = np.minimum(size * np.clip(_CHANGE / change, 1e-2, 1e3), most)
        if (abs(np.log(better / size)) < 1).all():
            break
        size = better
    return size


def differentiate(terms: Callable[[Floats], Floats], guess: Floats, unitless: Bools) -> Derivatives:
    """The derivatives at 0 of `terms`, which maps steps (..., q) to log probabilities (n, ...).

    `guess` (..., q) is the size that each step is first tried at.
    """
    centre = terms(np.zeros_like(guess))
    usable = np.isfinite(centre)
    # Far from the maximum a term can be huge, and is then judged by its relative change.
    unit = np.maximum(1.0, abs(centre) / 100)
    axes = np.eye(len(unitless))

    def changes(steps: list[Floats]) -> Iterator[Floats]:
        """A short column takes all steps in one call, as if each were a column of its own."""
        if guess.shape[:-1] == centre.shape[1:] == (1,) and centre.size * len(steps) <= _AT_ONCE:
            together = np.broadcast_to(terms(np.concatenate(steps)), (len(centre), len(steps)))
            return iter((together - centre).T[:, :, None])
        return (terms(step) - centre for step in steps)

    def size_along(a: int) -> Floats:
        def change_by(size: Floats) -> Floats:
            step = 2 * size[..., None] * axes[a]
            forth, back = changes([step, -step])
            squares = np.where(usable, (abs(forth) + abs(back)) / (4 * unit), 0.0) ** 2
            return np.asarray(np.sqrt(squares.sum(axis=0) / np.maximum(usable.sum(axis=0), 1)))

        return _step(change_by, guess[..., a], 5e-3 if unitless[a] else 1e150)

    sizes = [size_along(a) for a in range(len(axes))]
    steps = [size[..., None] * axis for size, axis in zip(sizes, axes, strict=True)]
    ways = steps + [steps[a] + steps[b] for a in range(len(axes)) for b in range(a)]
    found = changes([k * way for way in ways for k in (-2, -1, 1, 2)])

    def along_next_way() -> tuple[Floats, Floats]:
        far_back, back, forth, far_forth = itertools.islice(found, 4)
        first = (8 * (forth - back) - (far_forth - far_back)) / 12
        return first, (16 * (forth + back) - (far_forth + far_back)) / 12

    first, second = zip(*(along_next_way() for _ in steps), strict=True)
    hessian = [
        [
            (second[a] if a == b else (along_next_way()[1] - second[a] - second[b]) / 2)
            / (sizes[a] * sizes[b])
            for b in range(a + 1)
        ]
        for a in range(len(axes))
    ]
    return [slope / size for slope, size in zip(first, sizes, strict=True)], hessian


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
