"""Derivatives by finite differences, with steps that adapt to the units of the problem."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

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
