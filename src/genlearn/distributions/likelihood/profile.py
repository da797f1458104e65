"""Profile likelihood limits for functions of a point, over any objective.

Near a point the log likelihood is a quadratic, whose contour is an ellipsoid. Each round moves to
the point of that ellipsoid where the function is greatest. This finds all of a fit's profile
limits together, for the price of one maximisation.

In small samples the signed root r of twice the fall in log likelihood is not quite standard normal.
Barndorff-Nielsen's modified root, r + log(q / r) / r, nearly is. Here q has DiCiccio and Martin's
form for a prior that is flat in the coordinates. In families of location and scale that prior's
intervals have exact coverage, and q needs only the score and the Hessian.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import show
from genlearn.core.options import require_level
from genlearn.distributions.likelihood.ascent import Ascent, Objective, newton_ascent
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
    drop: Floats | float,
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
    drops = np.broadcast_to(drop, len(start))
    for _ in range(rounds):
        drop = drops[moving]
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
# A function, and whether its least (-1) or its greatest (1) value is wanted.
Wanted = tuple[PointFunction, int]


@dataclass(frozen=True, eq=False)
class Linear:
    """A function whose `gradient` is the same at all points, which saves differencing it."""

    function: PointFunction
    gradient: Floats

    def __call__(self, points: Floats) -> Floats:
        return self.function(points)


class Peak(Protocol):
    """The maximum of one log likelihood."""

    @property
    def objective(self) -> Objective: ...

    @property
    def point(self) -> Floats: ...

    @property
    def log_likelihood(self) -> float: ...

    @property
    def ascent(self) -> Ascent:
        """The search that suits the likelihood."""

    @property
    def centre(self) -> tuple[Floats, Floats]:
        """The point, or one just off the boundary that it lies on, and a covariance there."""

    def covariance(self) -> Floats:
        """Of the coordinates, with zeros for one that a boundary holds."""

    def row_scores(self) -> Floats:
        """(q, n): each row's score, before weighting."""


@dataclass(frozen=True, eq=False)
class _Altered(Objective):
    """The likelihood `inner`, with its expansion at each point changed by `change`."""

    inner: Objective
    change: Callable[[Floats, Expansion], Expansion]

    @property
    def unitless(self) -> Bools:
        return self.inner.unitless

    @property
    def size(self) -> tuple[int, Floats | float]:
        return self.inner.size

    def moved(self, points: Floats, steps: Floats) -> Floats:
        return self.inner.moved(points, steps)

    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        return self.change(points, self.inner.expand(points))


@dataclass(frozen=True, eq=False)
class Region:
    """The points whose likelihood is near that of `top`."""

    top: Peak

    @cached_property
    def _errors(self) -> Floats:
        return np.sqrt(np.diagonal(self.top.centre[1]))

    def _around(self, function: PointFunction, point: Floats, steps: Floats) -> Floats:
        """(2, k): the values after each of the steps, forth and back."""
        steps = np.r_[steps, -steps]
        points = self.top.objective.moved(np.tile(point, (len(steps), 1)), steps)
        return function(points).reshape(2, -1)

    @np.errstate(all="ignore")
    def gradient(self, function: PointFunction, point: Floats) -> Floats:
        """By steps that are small beside the coordinates' errors."""
        if isinstance(function, Linear):
            return function.gradient
        sizes = self._errors / 1000
        forth, back = self._around(function, point, np.diag(sizes))
        return np.asarray((forth - back) / (2 * sizes))

    def _curvature(self, function: PointFunction, point: Floats) -> Floats | float:
        if isinstance(function, Linear):
            return 0.0
        sizes = self._errors / 100
        steps, (a, b) = np.diag(sizes), np.tril_indices(len(sizes))
        bends = np.empty(steps.shape)
        around = self._around(function, point, steps[a] + steps[b]).sum(axis=0)
        bends[a, b] = bends[b, a] = around - 2 * function(point[None])
        alone = np.diagonal(bends) / 4
        return np.asarray((bends - alone - alone[:, None]) / (2 * np.outer(sizes, sizes)))

    @np.errstate(all="ignore")
    def on_contour(
        self, wanted: Sequence[Wanted], drop: Floats | float, starts: Floats | None = None
    ) -> tuple[Floats, Bools]:
        """`greatest_on_contour`, of which a kink or a boundary lets it find none."""
        top, (centre, covariance) = self.top, self.top.centre
        points = np.tile(centre, (len(wanted), 1)) if starts is None else starts.copy()
        found, drops = np.zeros(len(wanted), dtype=bool), np.broadcast_to(drop, len(wanted))
        if top.ascent is not newton_ascent or top.objective.on_boundary(top.point[None])[0]:
            return points, found

        def gradients(first: int, points: Floats, which: Ints) -> Floats:
            pairs = zip(points, (wanted[first + j] for j in which), strict=True)
            return np.array([side * self.gradient(f, point) for point, (f, side) in pairs])

        batch = max(_BATCH_CELLS // top.objective.cells, 1)
        peak = top.objective, top.log_likelihood, covariance[None]
        with progress.task("Profiling", -(-len(wanted) // batch)) as advance:
            for first in range(0, len(wanted), batch):
                part, slopes = slice(first, first + batch), functools.partial(gradients, first)
                points[part], found[part] = greatest_on_contour(
                    *peak, drops[part], slopes, points[part]
                )
                advance()
        return points, found

    @np.errstate(all="ignore")
    def extremes(self, wanted: Sequence[Wanted], drop: float) -> Floats:
        """The least or the greatest value of each function within `drop` of the top."""
        results = zip(wanted, *self.on_contour(wanted, drop), strict=True)
        return np.array(
            [
                f(at[None])[0] if found else self.walk(f, side, drop)
                for (f, side), at, found in results
            ]
        )

    @np.errstate(all="ignore")
    def modified_root(self, function: PointFunction, point: Floats) -> float:
        """r*, at a point that is the likeliest with its value of `function`. It may be NaN."""
        local, slope = self.top.objective.expand(point[None]), self.gradient(function, point)
        covariance, score, errors = self.top.covariance(), local.score[0], self._errors
        root = np.sqrt(2 * (self.top.log_likelihood - local.value[0]))
        multiplier = (slope @ covariance @ score) / (slope @ covariance @ slope)
        information = multiplier * self._curvature(function, point) - local.hessian[0]
        # This bordered determinant is that of the information along the constraint.
        border, units = multiplier * slope * errors, np.outer(errors, errors)
        bordered = np.block([[information * units, border[:, None]], [border, 0.0]])
        sign, logs = np.linalg.slogdet(bordered)
        log_q = (logs + np.linalg.slogdet(covariance / units)[1]) / 2
        return float(root + (log_q - np.log(root)) / root) if sign < 0 else np.nan

    @np.errstate(all="ignore")
    def modified_extremes(
        self, wanted: Sequence[Wanted], z: float, least: float
    ) -> tuple[Floats, Floats]:
        """The values at which r* is `z`, and the roots r there, which are kept from `least` on.

        A value is NaN where the contour at its root was not found.
        """
        roots, values = np.full(len(wanted), z), np.full(len(wanted), np.nan)
        points, moving = np.tile(self.top.centre[0], (len(wanted), 1)), np.arange(len(wanted))
        before = np.full((2, len(wanted)), np.nan)
        for _ in range(12):
            part = [wanted[j] for j in moving.tolist()]
            points[moving], found = self.on_contour(part, roots[moving] ** 2 / 2, points[moving])
            values[moving], moving = np.nan, moving[found]
            values[moving] = [wanted[j][0](points[[j]])[0] for j in moving.tolist()]
            now = np.array(
                [
                    roots[moving],
                    [self.modified_root(wanted[j][0], points[j]) for j in moving.tolist()],
                ]
            )
            secant = np.nan_to_num(np.divide(*(now - before[:, moving])), nan=1.0).clip(0.5, 3)
            better = (now[0] + np.nan_to_num(z - now[1]) * secant).clip(least, z + 5)
            before[:, moving], roots[moving] = now, better
            if not (moving := moving[abs(better - now[0]) > 1e-5]).size:
                break
        return values, roots

    @np.errstate(all="ignore")
    def restricted(self, constraints: Floats) -> tuple[Floats, float]:
        """The likeliest point at which `constraints @ point` is 0, and the log likelihood there.

        Points must be their own coordinates. The log likelihood is NaN if there is no such point.
        """
        top, (centre, covariance) = self.top, self.top.centre
        across = np.linalg.qr(constraints.T)[0]
        along = np.eye(len(centre)) - across @ across.T

        def confined(_: Floats, local: Expansion) -> Expansion:
            hessian = along @ local.hessian @ along - top.objective.size[1] * across @ across.T
            return Expansion(local.value, local.score @ along, hessian)

        # The quadratic's own solution is near, unless the constraint is far from the estimate.
        pulls = covariance @ across
        nearest = centre - pulls @ np.linalg.solve(across.T @ pulls, across.T @ centre)
        best = top.point, -np.inf
        for start in (nearest, centre @ along):
            points, value, arrived = top.ascent(_Altered(top.objective, confined), start[None], 200)
            best = max(best, (points[0], float(value[0])), key=lambda pair: pair[1])
            if arrived[0]:
                break
        return best[0], best[1] if best[1] > -np.inf else np.nan

    @np.errstate(all="ignore")
    def walk(self, function: PointFunction, side: int, drop: float) -> float:
        """One extreme, along the function's profile: that may never fall so far, or have kinks.

        A spring draws the function toward a target. However stiff it is, the maximum is the
        likeliest point with that value of the function.
        """
        top, (centre, covariance) = self.top, self.top.centre
        origin, estimate = (function(point[None])[0] for point in (centre, top.point))
        slope = self.gradient(function, centre)
        error = float(np.sqrt(slope @ covariance @ slope))
        if side * estimate == np.inf or error == 0:
            return float(estimate)
        if not error < np.inf:
            return np.nan
        stiffness, likely, values = 30 / error**2, {0.0: centre}, {}

        def loss(distance: float) -> float:
            target = origin + side * distance

            def pulled(points: Floats, local: Expansion) -> Expansion:
                gap, slope = function(points) - target, self.gradient(function, points[0])[None]
                spring = (gap**2 / 2, gap * slope, (slope.T @ slope)[None])
                return local + Expansion(*(-stiffness * term for term in spring))

            start = likely[max(tried for tried in likely if tried <= distance)]
            points, value, arrived = top.ascent(_Altered(top.objective, pulled), start[None], 30)
            values[distance] = function(points)[0]
            fall = top.log_likelihood - value[0] - stiffness * (values[distance] - target) ** 2 / 2
            if arrived[0] and fall < drop:
                likely[distance] = points[0]
            return float(fall)

        guess = error * np.sqrt(2 * drop)
        distance = crossing(loss, drop, guess, 100 * error, 2 * guess + 3 * error)
        return side * np.inf if distance == np.inf else float(values[distance])
