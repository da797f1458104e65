"""Nelder and Mead's search, for many problems at once."""

from collections.abc import Callable

import numpy as np

from genlearn.core import Bools, Floats, Ints

# The losses (m,) of some of the problems, each at its own point (m, q).
Loss = Callable[[Floats, Ints], Floats]

_TOLERANCE = 1e-9


def minimize_each(loss: Loss, count: int, simplex: Floats) -> tuple[Floats, Floats, Bools]:
    """From the same `simplex` (q + 1, q): each best point, its loss, and whether it came to rest.

    SciPy's search takes one problem at a time, which is too slow for a bootstrap.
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
            loss, moving, points[:, moving], losses[:, moving]
        )
    return points[0], losses[0], rested


def _round(loss: Loss, which: Ints, points: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """Replace the worst corner, which is the last, or else shrink toward the best."""
    centre = points[:-1].mean(axis=0)
    away = centre - points[-1]
    reflected = loss(centre + away, which)
    reach = np.select(
        [reflected < losses[0], reflected < losses[-2], reflected < losses[-1]], [2, 1, 0.5], -0.5
    )
    other = loss(centre + reach[:, None] * away, which)
    stuck = (abs(reach) < 1) & ~(other < np.minimum(reflected, losses[-1]))
    reach, new = np.where(other < reflected, reach, 1), np.minimum(other, reflected)
    points[-1, ~stuck], losses[-1, ~stuck] = (centre + reach[:, None] * away)[~stuck], new[~stuck]
    if stuck.any():
        points[1:, stuck] = (points[1:, stuck] + points[0, stuck]) / 2
        losses[1:, stuck] = [loss(corner, which[stuck]) for corner in points[1:, stuck]]
    return points, losses
