"""Newton's method for the extremes of functions on a contour of the likelihood.

Near a point the log likelihood is a quadratic, whose contour is an ellipsoid. Each round moves to
the point of that ellipsoid where the function is greatest. This finds all of a fit's profile
limits together, for the price of one maximisation.
"""

import functools
from collections.abc import Callable

import numpy as np
import scipy

from genlearn.core import Bools, Floats, Ints
from genlearn.core.messages import show
from genlearn.core.newton import inverse_information, limited
from genlearn.core.options import require_level
from genlearn.likelihood.ascent import Objective

# The squared length, in standard errors, of a step that is the last.
_ARRIVED = 1e-10


def _form(matrix: Floats, vector: Floats) -> Floats:
    return np.asarray(np.einsum("ma,mab,mb->m", vector, matrix, vector))


@np.errstate(all="ignore")
def greatest_on_contour(
    objective: Objective,
    height: Floats | float,
    covariance: Floats,
    drop: float,
    gradients: Callable[[Floats, Ints], Floats],
    start: Floats,
    rounds: int = 30,
) -> tuple[Floats, Bools]:
    """Where each of m functions peaks among the points within `drop` of one likelihood's top.

    The top has the `height` and the inverse information `covariance`. `gradients` gives those of
    some of the functions, each at its own point. The second result says which peaks were found.
    The others need a search that assumes less: the contour may be open, or meet a boundary.
    """
    at, found, moving = start.copy(), np.zeros(len(start), dtype=bool), np.arange(len(start))
    before, taken = start.copy(), np.full((len(start), len(objective.unitless)), np.nan)
    for _ in range(rounds):
        local, uphill = objective.expand(at[moving]), gradients(at[moving], moving)
        uphill = uphill / np.sqrt(_form(covariance, uphill))[:, None]
        # A long tail of the profile is not concave. Curvature added along it moves no solution.
        bend = 4 * uphill[:, :, None] * uphill[:, None, :]
        convex = np.isnan(inverse_information(-local.hessian))
        information = np.where(convex, bend, 0.0) - local.hessian
        inverse = inverse_information(information)
        room = 2 * (local.value - height + drop) + _form(inverse, local.score)
        reach = np.sqrt(np.maximum(room, 0) / _form(inverse, uphill))
        step = np.einsum("mab,mb->ma", inverse, local.score + reach[:, None] * uphill)
        # A step that has left the support, or plunged off a slope, is taken again at half length.
        lost = ~(local.finite & (local.value > height - 20 * drop - 10))[:, None]
        before[moving] = np.where(lost, before[moving], at[moving])
        step = taken[moving] = np.where(lost, taken[moving] / 2, limited(step, objective.unitless))
        at[moving] = objective.moved(before[moving], step)
        usable = np.isfinite(step).all(axis=1) & ~objective.on_boundary(at[moving])
        found[moving] = usable & ~lost[:, 0] & (room > 0) & (_form(information, step) < _ARRIVED)
        moving = moving[usable & ~found[moving]]
        if not moving.size:
            break
    return at, found


def crossing(
    loss: Callable[[float], float],
    drop: float,
    guess: float,
    farthest: float,
    stride: float,
    tolerance: float = 1e-9,
) -> float:
    """The distance at which `loss` reaches `drop`, sought in steps of at most `stride`.

    It is infinite if the loss levels off first, or does not get there within `farthest`. A loss
    of NaN is one that floats cannot reach, and shortens `farthest`.
    """
    loss = functools.cache(loss)

    def progress(distance: float) -> float:
        # The root of the loss is nearly linear, so the search takes few steps.
        return float(np.sqrt(np.nan_to_num(np.clip(loss(distance) / drop, 0, 100))))

    near, far = 0.0, min(guess, farthest)
    while progress(far) < 1:
        if np.isnan(loss(far)):
            far = farthest = (near + far) / 2
            continue
        # Farther along an endless ridge, rounding would pass for a fall.
        room = min(loss(far) - 1e-6, drop - loss(far))
        if far == farthest or (near and abs(loss(far) - loss(near)) < 2e-3 * room):
            return np.inf
        near, far = far, min(far * 1.2 / max(progress(far), 0.3), far + stride, farthest)
    if progress(near) >= 1:
        return near
    found = scipy.optimize.brentq(
        lambda d: progress(d) - 1, near, far, xtol=1e-13 * far, rtol=tolerance
    )
    return float(found)


def normal_point(level: float) -> float:
    """How many standard errors hold the share `level` of a normal distribution."""
    require_level(level)
    return float(scipy.special.ndtri((1 + level) / 2))


def central_level(level: float, one_sided: bool) -> float:
    """The level of the two-sided interval that has a limit of confidence `level` as an end."""
    if one_sided and level <= 0.5:
        raise ValueError(f"A one-sided limit needs a level above 0.5, not {show(level)}.")
    return 2 * level - 1 if one_sided else level


def likely_drop(level: float, one_sided: bool = False) -> float:
    """How far the log likelihood falls at a limit of confidence `level`."""
    return normal_point(central_level(level, one_sided)) ** 2 / 2
