"""Newton's method with safe steps, on many log likelihoods at once."""

from abc import ABC, abstractmethod

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.newton import Expansion, limited, newton_step


class Objective(ABC):
    """m log likelihoods, each a function of a flat vector.

    Points are (m, p). Steps (m, q) are taken from them, so the coordinates may be local ones.
    `unitless` (q,) marks those that are logarithms.
    """

    @property
    @abstractmethod
    def unitless(self) -> Bools: ...

    @property
    @abstractmethod
    def size(self) -> tuple[int, Floats | float]:
        """The number of rows, and the weight behind each likelihood."""

    @abstractmethod
    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        """The likelihoods `which`, or else all, to second order in the steps from `points`."""

    def moved(self, points: Floats, steps: Floats) -> Floats:
        return points + steps

    def on_boundary(self, points: Floats) -> Bools:
        """The points (m,) that have a coordinate which no step moves."""
        return np.zeros(len(points), dtype=bool)


@np.errstate(all="ignore")
def newton_ascent(
    objective: Objective, start: Floats, max_iter: int = 200
) -> tuple[Floats, Floats, Bools]:
    """Where each search ends, its log likelihood there, and whether that is a maximum.

    Each round tries one step in every search that is still moving. A step that loses is
    shortened. One that gains more than its quadratic model promised is lengthened next time,
    which crosses the flat stretches of an exponential in few rounds.
    """
    at, unitless, (n_rows, total) = start.copy(), objective.unitless, objective.size
    expansion = objective.expand(at)
    value = np.where(expansion.finite, expansion.value, -np.inf)
    step, gain, concave = newton_step(expansion, unitless)
    count = np.broadcast_to(total, value.shape)
    stretch, idle = np.ones_like(value), np.zeros_like(value)
    # The last step leaves an error of about `near` squared. Many rows make a round dear.
    near = 2e-4 if n_rows > 10**5 else 1e-6
    for _ in range(max_iter):
        # A flat likelihood gains little too, but there the steps stay long.
        stride = np.max(abs(step) * unitless, axis=1)
        arrived = concave & (gain < near**2 * count) & (stride < 10 * near)
        moving = np.flatnonzero(~arrived & (idle < 4) & (stretch > 1e-9) & (value > -np.inf))
        if not moving.size:
            break
        move = limited(stretch[moving, None] * step[moving], unitless)
        trial = objective.moved(at[moving], move)
        expansion = objective.expand(trial, None if moving.size == value.size else moving)
        rise, noise = expansion.value - value[moving], 1e-14 * (abs(value) + count)[moving]
        kept = expansion.finite & (rise >= -noise)
        longer = np.where(rise > 1.2 * gain[moving] + noise, 2 * np.maximum(stretch[moving], 1), 1)
        stretch[moving] = np.where(kept, np.minimum(longer, 64), np.minimum(stretch[moving] / 4, 1))
        taken = moving[kept]
        idle[taken] = np.where((rise <= noise)[kept], idle[taken] + 1, 0)
        at[taken], value[taken] = trial[kept], expansion.value[kept]
        step[taken], gain[taken], concave[taken] = (
            new[kept] for new in newton_step(expansion, unitless)
        )
    # So near the top, the last step needs no check, and doubles the number of right digits.
    stride = np.max(abs(step) * unitless, axis=1)
    converged = concave & (gain < np.maximum(near**2 * count, 1e-4)) & (stride < 1e-2)
    at = objective.moved(at, np.where(converged[:, None], step, 0.0))
    return at, value + np.where(converged, gain, 0.0), converged
