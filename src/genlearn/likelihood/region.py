"""Limits for functions of a regression's coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core import Bools, Floats, Ints, progress
from genlearn.core.newton import Expansion, inverse_information
from genlearn.likelihood.ascent import Objective, newton_ascent
from genlearn.likelihood.coefficients import Coefficients, ascent_for
from genlearn.likelihood.contour import crossing, greatest_on_contour
from genlearn.likelihood.regression import RegressionLikelihood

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
        return self.inner.expand(points) + Expansion(*(-self.stiffness * own for own in spring))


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
        wanted, limits = [(own, side) for side in (-1, 1) for own in functions], []
        batch = max(_BATCH_CELLS // self.top.objective.cells, 1)
        with progress.task("Profiling", len(wanted)) as advance:
            for start in range(0, len(wanted), batch):
                part = wanted[start : start + batch]
                for (own, side), point, found in zip(
                    part, *self._on_contour(part, drop), strict=True
                ):
                    limits.append(own(point[None])[0] if found else self._walk(own, side, drop))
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
            return np.array([side * slopes(own, point, errors) for point, (own, side) in pairs])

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
            start = likely[max(own for own in likely if own <= distance)]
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
