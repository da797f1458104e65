"""Profile likelihood limits for functions of a point, over any objective.

Near a point the log likelihood is a quadratic, whose contour is an ellipsoid. Each round moves to
the point of that ellipsoid where the function is greatest. This finds all of a fit's profile
limits together, for the price of one maximisation.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import show
from genlearn.core.options import require_level
from genlearn.distributions.likelihood.ascent import Objective, newton_ascent
from genlearn.distributions.likelihood.regression import (
    Coefficients,
    RegressionLikelihood,
    ascent_for,
)
from genlearn.distributions.newton import Expansion, inverse_information, limited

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
        extent = np.sqrt(np.maximum(room, 0) / _form(inverse, uphill))
        step = np.einsum("mab,mb->ma", inverse, local.score + extent[:, None] * uphill)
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


_BATCH_CELLS = 2**18

# From points (m, p) to values (m,).
PointFunction = Callable[[Floats], Floats]


@np.errstate(all="ignore")
def slopes(function: PointFunction, point: Floats, errors: Floats) -> Floats:
    """The gradient, by steps that are small beside the coordinates' `errors`."""
    sizes = errors / 1000 + np.finfo(np.float64).tiny
    forth, back = function(np.r_[point + np.diag(sizes), point - np.diag(sizes)]).reshape(2, -1)
    return np.asarray((forth - back) / (2 * sizes))


@dataclass(frozen=True, eq=False)
class _Pulled(Objective):
    """A log likelihood with a spring that draws `function` toward `target`.

    However stiff the spring, the maximum is the likeliest point with that value of the function.
    """

    inner: Objective
    function: PointFunction
    target: float
    stiffness: float
    errors: Floats

    @property
    def unitless(self) -> Bools:
        return self.inner.unitless

    @property
    def size(self) -> tuple[int, Floats | float]:
        return self.inner.size

    def stretch(self, points: Floats) -> Floats:
        return self.function(points) - self.target

    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        gap, slope = self.stretch(points), slopes(self.function, points[0], self.errors)[None]
        spring = (gap**2 / 2, gap * slope, (slope.T @ slope)[None])
        return self.inner.expand(points) + Expansion(*(-self.stiffness * term for term in spring))


@dataclass(frozen=True, eq=False)
class Region:
    """The points whose likelihood is near that of `top`."""

    top: Coefficients

    @np.errstate(all="ignore")
    def error(self, function: PointFunction, *, sandwich: bool) -> float:
        """The standard error of `function`, by the delta method."""
        top = self.top
        slope = slopes(function, top.point, np.sqrt(np.diagonal(top.covariance())))
        return float(np.sqrt(slope @ top.covariance(sandwich=sandwich) @ slope))

    @cached_property
    def _centre(self) -> tuple[Floats, Floats]:
        """The top, or a point just off the boundary that it lies on, and the covariance there."""
        top, centre = self.top, self.top.point.copy()
        if np.isfinite(centre).all():
            return centre, top.covariance()
        for j in np.flatnonzero(np.isinf(centre)):
            trials = np.tile(centre, (28, 1))
            trials[:, j] = np.sign(centre[j]) * np.arange(-4, 24)
            likely = top.objective.expand(trials).value > top.log_likelihood - 0.02
            centre = trials[np.argmax(likely) if likely.any() else -1]
        information = top.objective.information(centre)
        held = np.isinf(top.point)
        information = np.where(np.outer(~held, ~held), information, np.diag(held))
        return centre, inverse_information(information)

    @np.errstate(all="ignore")
    def refitted(self, objective: RegressionLikelihood, count: int) -> tuple[Floats, Bools]:
        """The maxima for `count` samples like the top's own, and which of them were found."""
        ascend = ascent_for(objective.family)
        points, value, found = ascend(objective, np.tile(self._centre[0], (count, 1)), 60)
        for j, end in objective.ends:
            if not found.all():
                trials = points.copy()
                trials[:, j] = end
                limits, reached, arrived = ascend(objective, trials, 60)
                better = ~found & arrived & (reached >= value - 1e-6)
                points[better], found[better] = limits[better], True
        return points, found

    @np.errstate(all="ignore")
    def ranges(self, functions: Sequence[PointFunction], drop: float) -> Floats:
        """(2, k): the least and the greatest value of each function within `drop` of the top."""
        wanted, limits = [(function, side) for side in (-1, 1) for function in functions], []
        batch = max(_BATCH_CELLS // self.top.objective.cells, 1)
        with progress.task("Profiling", len(wanted)) as advance:
            for start in range(0, len(wanted), batch):
                part = wanted[start : start + batch]
                for (target, side), point, found in zip(
                    part, *self._on_contour(part, drop), strict=True
                ):
                    limits.append(
                        target(point[None])[0] if found else self._walk(target, side, drop)
                    )
                    advance()
        return np.reshape(limits, (2, -1))

    def _on_contour(
        self, wanted: Sequence[tuple[PointFunction, int]], drop: float
    ) -> tuple[Floats, Bools]:
        """`greatest_on_contour`, of which a kink or a boundary lets it find none."""
        top, (centre, covariance) = self.top, self._centre
        errors, points = np.sqrt(np.diagonal(covariance)), np.tile(centre, (len(wanted), 1))
        if ascent_for(top.objective.family) is not newton_ascent or np.isinf(top.point).any():
            return points, np.zeros(len(wanted), dtype=bool)

        def gradients(points: Floats, which: Ints) -> Floats:
            pairs = zip(points, (wanted[j] for j in which), strict=True)
            return np.array(
                [side * slopes(function, point, errors) for point, (function, side) in pairs]
            )

        peak = top.log_likelihood, covariance[None]
        return greatest_on_contour(top.objective, *peak, drop, gradients, points)

    def _walk(self, function: PointFunction, side: int, drop: float) -> float:
        """The same for one limit, along its profile: that may never fall so far, or have kinks."""
        top, (centre, covariance) = self.top, self._centre
        errors, origin = np.sqrt(np.diagonal(covariance)), function(centre[None])[0]
        estimate, slope = function(top.point[None])[0], slopes(function, centre, errors)
        error = float(np.sqrt(slope @ covariance @ slope))
        if side * estimate == np.inf or error == 0:
            return float(estimate)
        if not error < np.inf:
            return np.nan
        ascend, likely, values = ascent_for(top.objective.family), {0.0: centre}, {}

        def loss(distance: float) -> float:
            target = origin + side * distance
            pulled = _Pulled(top.objective, function, target, 30 / error**2, errors)
            start = likely[max(tried for tried in likely if tried <= distance)]
            points, value, arrived = ascend(pulled, start[None], 60)
            gap = pulled.stretch(points)[0]
            fall = top.log_likelihood - value[0] - pulled.stiffness * gap**2 / 2
            values[distance] = target + gap
            if arrived[0] and fall < drop:
                likely[distance] = points[0]
            return float(fall)

        guess = error * np.sqrt(2 * drop)
        distance = crossing(loss, drop, guess, 100 * error, 2 * guess + 3 * error)
        return side * np.inf if distance == np.inf else float(values[distance])
