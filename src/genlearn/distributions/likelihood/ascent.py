"""Maximising many log likelihoods at once: damped Newton steps, and Nelder and Mead's simplex."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.distributions import Univariate
from genlearn.distributions.newton import Expansion, inverse_information, limited, newton_step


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

    @property
    def cells(self) -> int:
        """What working on one more point at a time costs in memory."""
        return max(self.size[0], len(self.unitless) ** 2)

    @abstractmethod
    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        """The likelihoods `which`, or else all, to second order in the steps from `points`."""

    def moved(self, points: Floats, steps: Floats) -> Floats:
        return points + steps

    def on_boundary(self, points: Floats) -> Bools:
        """The points (m,) that have a coordinate which no step moves."""
        return np.zeros(len(points), dtype=bool)


# From an objective, starts and a number of rounds: as `newton_ascent`.
Ascent = Callable[[Objective, Floats, int], tuple[Floats, Floats, Bools]]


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


# A logarithm with so large a variance is all but unknown. A search is restarted this far along it.
_VAGUE, _DISPLACEMENT = 100.0, 0.1
_RESTART_ROUNDS = 15


@np.errstate(all="ignore")
def on_ridge(objective: Objective, points: Floats, value: Floats, covariance: Floats) -> Bools:
    """Which of these supposed maxima are only where a search slowed down on an endless ridge.

    Straight steps leave a curved ridge, and beside it the Hessian is that of a maximum. But a
    search restarted along the flattest direction returns to a maximum, and on a ridge it does not.
    """
    variances = np.diagonal(covariance, axis1=1, axis2=2) * objective.unitless
    flattest, vague = variances.argmax(axis=1), variances.max(axis=1) > _VAGUE
    found, which = np.zeros(len(points), dtype=bool), np.arange(len(points))
    if not vague.any():
        return found
    step = _DISPLACEMENT * covariance[which, flattest] / variances[which, flattest, None]
    alone = _DISPLACEMENT * np.eye(step.shape[1])[flattest]
    near = abs(objective.moved(points, alone) - points) / 4
    for side in (-1, 1):
        start = objective.moved(points, np.where(vague[:, None], side * step, 0.0))
        ends, reached, _ = newton_ascent(objective, start, _RESTART_ROUNDS)
        stays_away = ((near > 0) & (abs(ends - points) > near)).any(axis=1)
        found |= vague & stays_away & (reached >= value - 1e-9 - 1e-13 * abs(value))
    return found


@np.errstate(all="ignore")
def kinked_ascent(
    objective: Objective, start: Floats, max_iter: int = 200
) -> tuple[Floats, Floats, Bools]:
    """The same for likelihoods with kinks, in too many dimensions for a simplex.

    Newton's method stalls at the first kink. BFGS learns it as a sharp curvature and follows it,
    provided that a step need only gain and pass the steepest part (Wolfe's weak conditions).
    """
    at, (m, q) = start.copy(), start.shape
    local = objective.expand(at)
    value, score = np.where(local.finite, local.value, -np.inf), local.score
    count = np.broadcast_to(objective.size[1], m)
    inverse = inverse_information(-local.hessian)
    inverse = np.where(np.isnan(inverse), np.eye(q) / count[:, None, None], inverse)
    length, short, long = np.ones(m), np.zeros(m), np.full(m, np.inf)
    for _ in range(max_iter * (5 + q)):
        way = limited(np.einsum("mab,mb->ma", inverse, score), objective.unitless)
        slope = (way * score).sum(axis=1)
        resting = (slope < 1e-11 * count) | (long - short < 1e-10)
        moving = np.flatnonzero(~resting & (value > -np.inf) & (length < 1e3))
        if not moving.size:
            break
        step = (length[:, None] * way)[moving]
        local = objective.expand(objective.moved(at[moving], step), moving)
        gains = local.finite & (local.value > (value + 1e-4 * length * slope)[moving])
        turns = (local.score * way[moving]).sum(axis=1) < 0.9 * slope[moving]
        long[moving[~gains]] = length[moving[~gains]]
        short[moving[gains & ~turns]] = length[moving[gains & ~turns]]
        length = np.where(long < np.inf, (short + long) / 2, np.maximum(2 * short, 1))
        kept = gains & turns
        taken, step = moving[kept], step[kept]
        change = score[taken] - local.score[kept]
        scaled = step / (step * change).sum(axis=1, keepdims=True)
        turn = np.eye(q) - scaled[:, :, None] * change[:, None, :]
        inverse[taken] = turn @ inverse[taken] @ turn.mT + scaled[:, :, None] * step[:, None, :]
        at[taken] = objective.moved(at[taken], step)
        value[taken], score[taken] = local.value[kept], local.score[kept]
        length[taken], short[taken], long[taken] = 1.0, 0.0, np.inf
    return at, value, resting & (value > -np.inf)


def ascent_for(family: type[Univariate]) -> Ascent:
    return kinked_ascent if family.regular and not family.smooth else newton_ascent


# The losses (m,) of some of the problems, each at its own point (m, q).
Loss = Callable[[Floats, Ints], Floats]

_TOLERANCE = 1e-9
# Beyond the centre of the other corners: reflected, expanded, and contracted outside and inside.
_EXTENTS = np.array([1, 2, 0.5, -0.5])


def minimize_each(
    loss: Loss, count: int, simplex: Floats, *, at_once: bool = False
) -> tuple[Floats, Floats, Bools]:
    """From the same `simplex` (q + 1, q): each best point, its loss, and whether it came to rest.

    SciPy's search takes one problem at a time, which is too slow for a bootstrap. Where a call
    costs more than its arithmetic, `at_once` asks in one for every point that a round may need.
    """
    moving = np.arange(count)
    points = np.repeat(simplex[:, None], count, axis=1)
    losses = np.array([loss(corner, moving) for corner in points])
    for _ in range(250 * simplex.shape[1]):
        order = np.argsort(losses, axis=0)
        points = np.take_along_axis(points, order[..., None], 0)
        losses = np.take_along_axis(losses, order, 0)
        # Rounding in a large loss is no reason to go on.
        level = losses[-1] - losses[0] <= _TOLERANCE + 1e-14 * abs(losses[0])
        rested = level & (np.ptp(points, axis=0).max(axis=1) <= _TOLERANCE)
        moving = np.flatnonzero(~rested)
        if not moving.size:
            break
        points[:, moving], losses[:, moving] = _round(
            loss, moving, points[:, moving], losses[:, moving], at_once
        )
    return points[0], losses[0], rested


def _round(
    loss: Loss, which: Ints, points: Floats, losses: Floats, at_once: bool
) -> tuple[Floats, Floats]:
    """Replace the worst corner, which is the last, or else shrink toward the best."""
    centre = points[:-1].mean(axis=0)
    away = centre - points[-1]
    extents = _EXTENTS if at_once else _EXTENTS[:1]
    tried = np.concatenate(centre + extents[:, None, None] * away)
    found = loss(tried, np.tile(which, len(extents))).reshape(len(extents), -1)
    reflected = found[0]
    choice = np.select(
        [reflected < losses[0], reflected < losses[-2], reflected < losses[-1]], [1, 0, 2], 3
    )
    extent = _EXTENTS[choice]
    other = choice.choose(found) if at_once else loss(centre + extent[:, None] * away, which)
    stuck = (abs(extent) < 1) & ~(other < np.minimum(reflected, losses[-1]))
    extent, new = np.where(other < reflected, extent, 1), np.minimum(other, reflected)
    points[-1, ~stuck], losses[-1, ~stuck] = (centre + extent[:, None] * away)[~stuck], new[~stuck]
    if stuck.any():
        points[1:, stuck] = (points[1:, stuck] + points[0, stuck]) / 2
        losses[1:, stuck] = [loss(corner, which[stuck]) for corner in points[1:, stuck]]
    return points, losses
