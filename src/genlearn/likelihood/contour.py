"""Newton's method for the extremes of functions on a contour of the likelihood.

Near a point the log likelihood is a quadratic, whose contour is an ellipsoid. Each round moves to
the point of that ellipsoid where the function is greatest. This finds all of a fit's profile
limits together, for the price of one maximisation.
"""

from collections.abc import Callable

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.newton import inverse_information, limited
from genlearn.distributions import Univariate
from genlearn.likelihood.ascent import columns_of, with_columns
from genlearn.likelihood.maximum import Maximum

# The gradients (m, q), in the coordinates, of some of the functions, each at its own member.
Gradients = Callable[[Univariate, Ints], Floats]

_ROUNDS = 25
# The squared length, in standard errors, of a step that is the last.
_ARRIVED = 1e-10


def _form(matrix: Floats, vector: Floats) -> Floats:
    return np.asarray(np.einsum("ma,mab,mb->m", vector, matrix, vector))


@np.errstate(all="ignore")
def greatest_on_contour(
    top: Maximum, drop: float, gradients: Gradients, at: Univariate
) -> tuple[Univariate, Bools]:
    """Where each of m functions peaks among members within `drop` of `top`, starting from `at`.

    Also says which were found. The others need a search that assumes less: the contour may be
    open, or meet a boundary or a kink.
    """
    coordinates, (count,) = top.coordinates, at.shape_of_parameters
    found, moving = np.zeros(count, dtype=bool), np.arange(count)
    if not (at.smooth and at.regular) or coordinates.on_boundary(top.distribution).any():
        return at, found
    for _ in range(_ROUNDS):
        members = columns_of(at, moving)
        local, uphill = top.sample.expand(members, coordinates), gradients(members, moving)
        uphill = uphill / np.sqrt(_form(top.inverse_information, uphill))[:, None]
        # A long tail of the profile is not concave. Curvature added along it moves no solution.
        bend = 4 * uphill[:, :, None] * uphill[:, None, :]
        convex = np.isnan(inverse_information(-local.hessian))
        information = np.where(convex, bend, 0.0) - local.hessian
        inverse = inverse_information(information)
        room = 2 * (local.value - top.log_likelihood + drop) + _form(inverse, local.score)
        reach = np.sqrt(np.maximum(room, 0) / _form(inverse, uphill))
        step = np.einsum("mab,mb->ma", inverse, local.score + reach[:, None] * uphill)
        trial = coordinates.moved(members, limited(step, coordinates.unitless))
        usable = np.isfinite(step).all(axis=1) & ~coordinates.on_boundary(trial).any(axis=1)
        found[moving] = usable & (room > 0) & (_form(information, step) < _ARRIVED)
        at, moving = with_columns(at, moving, trial), moving[usable & ~found[moving]]
        if not moving.size:
            break
    return at, found
