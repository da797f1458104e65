"""Newton's method for the extremes of functions on a contour of the likelihood.

Near a point the log likelihood is a quadratic, whose contour is an ellipsoid. Each round moves to
the point of that ellipsoid where the function is greatest. This finds all of a fit's profile
limits together, for the price of one maximisation.
"""

import numbers
from collections.abc import Callable

import numpy as np
import scipy

from genlearn.core import Bools, Floats, Ints
from genlearn.core.messages import show
from genlearn.core.newton import inverse_information, limited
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
    rounds: int = 25,
) -> tuple[Floats, Bools]:
    """Where each of m functions peaks among the points within `drop` of one likelihood's top.

    The top has the `height` and the inverse information `covariance`. `gradients` gives those of
    some of the functions, each at its own point. The second result says which peaks were found.
    The others need a search that assumes less: the contour may be open, or meet a boundary.
    """
    at, found, moving = start.copy(), np.zeros(len(start), dtype=bool), np.arange(len(start))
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
        at[moving] = objective.moved(at[moving], limited(step, objective.unitless))
        usable = np.isfinite(step).all(axis=1) & ~objective.on_boundary(at[moving])
        found[moving] = usable & (room > 0) & (_form(information, step) < _ARRIVED)
        moving = moving[usable & ~found[moving]]
        if not moving.size:
            break
    return at, found


def normal_point(level: float) -> float:
    """How many standard errors hold the share `level` of a normal distribution."""
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {show(level)}.")
    return float(scipy.special.ndtri((1 + level) / 2))
