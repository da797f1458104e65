"""Likelihood-ratio limits for one parameter, and for any function of them all."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from genlearn.core import Bools, Floats, Ints
from genlearn.core.newton import least_curvature
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.likelihood.contour import greatest_on_contour, normal_point
from genlearn.likelihood.guesses import spread_over
from genlearn.likelihood.maximum import Maximum, maximize
from genlearn.likelihood.members import FamilyObjective, as_points, columns_of, with_columns

# On a logarithmic scale, a parameter that has gone this far has reached the end of its domain.
_FAR = 36.0
# One that has gone this far is about to overflow or underflow.
_OVERFLOW = 300.0

Function = Callable[[Univariate], Floats]


def crossing(
    loss: Callable[[float], float], drop: float, guess: float, farthest: float, stride: float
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
    found = scipy.optimize.brentq(lambda d: progress(d) - 1, near, far, xtol=1e-13 * far, rtol=1e-9)
    return float(found)


class ProfileLimit(NamedTuple):
    """`path` has likely members on the way to `value`, which is `open` if the way never ends."""

    value: float
    path: list[Univariate]
    open: bool = False


@dataclass(frozen=True, eq=False)
class Profile:
    """The likelihood of one column around its maximum."""

    top: Maximum
    family: type[Univariate]
    fixed: dict[str, Floats]

    def drop(self, level: float, name: str) -> float:
        """How far the log likelihood falls at the limits of a parameter.

        For an end of the support, twice the fall has two degrees of freedom instead of one.
        """
        return -float(np.log1p(-level)) if self._is_end(name) else normal_point(level) ** 2 / 2

    @np.errstate(all="ignore")
    def _is_end(self, name: str) -> bool:
        at = self.top.distribution
        if at.regular:
            return False
        # A family that does not state its bounds may have any parameter as one.
        if type(at)._bounds is Univariate._bounds:
            return True
        value, domain = at.params[name], at.domains()[name]
        other = at._with(**{name: domain.moved(value, 1.0 if domain.bounded else 1 + abs(value))})
        return any(np.any(a != b) for a, b in zip(at._bounds(), other._bounds(), strict=True))

    def given(self, name: str, values: Floats | float, start: Univariate | None = None) -> Maximum:
        """The maximum over the other parameters, for each of `values`."""
        fixed = self.fixed | {name: np.atleast_1d(values)}
        return maximize(self.top.sample, self.family, fixed, start or self.top.distribution)

    def loss(self, name: str, values: Floats | float) -> Floats:
        return self.top.log_likelihood - self.given(name, values).log_likelihood

    @np.errstate(all="ignore")
    def limit(self, name: str, side: int, drop: float) -> ProfileLimit:
        """Where, below (-1) or above (1) the estimate, the profile has fallen by `drop`."""
        top, domain = self.top, self.family.domains()[name]
        origin, end = top.distribution.params[name], domain.high if side > 0 else domain.low
        if origin[0] == end:
            return ProfileLimit(end, [top.distribution])
        guess = float(top.stderr()[name][0] / domain.slope(origin)[0]) * np.sqrt(2 * drop)
        if not guess > 0:
            guess = (
                1.0 if domain.bounded else float(np.ptp(top.sample.representatives())) / 100 or 1.0
            )
        farthest = float(np.clip(10 * guess, _FAR, 8 * _FAR)) if domain.bounded else 1e9 * guess
        stride = max(guess, 3.0) if domain.bounded else np.inf
        if origin[0] in domain.ends:
            origin, guess, farthest = domain.constrained(np.full(1, -side * _FAR)), _FAR, 2 * _FAR

        # Each search starts from the farthest likely member so far, and so follows a long ridge.
        likely = {0.0: top.distribution}

        def loss(distance: float) -> float:
            start = likely[max(own for own in likely if own <= distance)]
            best = self.given(name, domain.moved(origin, side * distance), start)
            fall = float((top.log_likelihood - best.log_likelihood)[0])
            drift = best.coordinates.drift(top.distribution, best.distribution)
            if (
                not best.converged[0]
                and drop < fall < np.inf
                and (np.isfinite(drift) & (abs(drift) > _OVERFLOW)).any()
            ):
                return np.nan
            if best.converged[0] and fall < drop * (1 + 1e-6):
                likely[distance] = best.distribution
            return fall

        distance = crossing(loss, drop, min(guess, farthest / 2), farthest, stride)
        path = [likely[own] for own in sorted(likely)]
        if distance == np.inf:
            return ProfileLimit(end, path, open=True)
        return ProfileLimit(float(domain.moved(origin, side * distance)[0]), path)

    def _on_contour(
        self, drop: float, gradients: Callable[[Univariate, Ints], Floats], at: Univariate
    ) -> tuple[Univariate, Bools]:
        """`greatest_on_contour` among members, of which a kink or a boundary lets it find none."""
        top, objective = self.top, FamilyObjective(self.top.sample, self.top.coordinates, at)
        if not (at.smooth and at.regular) or top.coordinates.on_boundary(top.distribution).any():
            return at, np.zeros(at.shape_of_parameters, dtype=bool)

        def slopes(points: Floats, which: Ints) -> Floats:
            return gradients(objective.member(points), which)

        peak = top.log_likelihood, top.inverse_information
        points, found = greatest_on_contour(objective, *peak, drop, slopes, as_points(at))
        return objective.member(points), found

    def _every_limit(self, level: float) -> list[ProfileLimit]:
        coordinates, drop = self.top.coordinates, normal_point(level) ** 2 / 2
        wanted = [(name, side) for side in (-1, 1) for name in coordinates.names]
        rises = coordinates.shifts(np.eye(len(coordinates.names))).T
        rises, start = np.r_[-rises, rises], spread_over(self.top.distribution, len(wanted))
        at, found = self._on_contour(drop, lambda _, which: rises[which], start)
        return [
            ProfileLimit(at.params[name][j], [columns_of(at, [j])])
            if found[j]
            else self.limit(name, side, self.drop(level, name))
            for j, (name, side) in enumerate(wanted)
        ]

    def limits(self, level: float) -> Floats:
        """The lower and the upper limits of the free parameters, as two rows."""
        return np.reshape([limit.value for limit in self._every_limit(level)], (2, -1))

    def _inner_point(self, drop: float) -> Univariate:
        """The estimate, or a likely member off the boundary that it lies on."""
        at, coordinates = self.top.distribution, self.top.coordinates
        for a in np.flatnonzero(coordinates.on_boundary(at)[0]):
            name = coordinates.names[a]
            side = 1 if at.params[name][0] == coordinates.domains[a].low else -1
            at = self.given(name, self.limit(name, side, drop / 4).value).distribution
        return at

    @np.errstate(all="ignore")
    def range_of(self, function: Function, level: float) -> Floats:
        """The least and the greatest value of `function` over the likely members."""
        names, drop = self.top.coordinates.names, normal_point(level) ** 2 / 2
        if len(names) == 1 or not self.family.regular:
            pairs = zip(names, self.limits(level).T, strict=True)
            values = [function(self._at_limits(name, limits)) for name, limits in pairs]
            return np.array([np.min(values), np.max(values)])
        limits = self._every_limit(level)
        return np.array([self._extreme(function, side, drop, limits) for side in (-1, 1)])

    def _extreme(
        self, function: Function, side: int, drop: float, limits: list[ProfileLimit]
    ) -> float:
        """Likely members can stretch along a curved ridge, whose tip is a parameter's limit."""
        top = self.top

        def height(member: Univariate) -> float:
            return side * float(function(member)[0])

        tip = max(limits, key=lambda limit: height(limit.path[-1]))
        heights = [height(member) for member in (top.distribution, *tip.path[-2:])]
        if tip.open and heights[-1] - heights[-2] > (heights[-1] - heights[0]) / 20:
            return side * np.inf
        starts = with_columns(spread_over(top.distribution, 2), [1], tip.path[-1])
        at, found = self._on_contour(drop, lambda at, _: side * top.gradient(function, at), starts)
        peaks = [height(columns_of(at, [j])) for j in np.flatnonzero(found)]
        return side * max(heights[-1], *(peaks or [self._height_by_rays(function, side, drop)]))

    def _height_by_rays(self, function: Function, side: int, drop: float) -> float:
        """The greatest value of `side` times `function`, without its derivatives.

        In units of their errors the likely members form nearly a ball. Each ray from within it
        meets its surface once, and a search over the rays' directions finds the extreme.
        """
        top, coordinates, q = self.top, self.top.coordinates, len(self.top.coordinates.names)
        centre = self._inner_point(drop)
        information = -top.sample.expand(centre, coordinates).hessian[0]
        if not (self.family.smooth and least_curvature(information) > 0):
            information = top.sample.score_scatter(centre, coordinates)[0]
        size = np.sqrt(np.diagonal(information))
        root = np.linalg.cholesky(information / np.outer(size, size) + 1e-6 * np.eye(q))
        axes = np.linalg.inv(root) / size
        slope = function(coordinates.moved(centre, axes / 100)) - function(centre)
        frame = np.linalg.qr(np.c_[slope, np.eye(q)])[0].T
        frame[0] *= np.sign(frame[0] @ slope) or 1

        def shortfall(tilt: Floats) -> float:
            ray = (side * frame[0] + tilt @ frame[1:]) @ axes / np.sqrt(1 + tilt @ tilt)
            farthest = min(_FAR / np.max(abs(ray) * coordinates.unitless), 1e6)

            def loss(distance: float) -> float:
                member = coordinates.moved(centre, distance * ray)
                return float((top.log_likelihood - top.sample.log_likelihood(member))[0])

            distance = min(crossing(loss, drop, np.sqrt(2 * drop), farthest, np.inf), farthest)
            return -side * float(function(coordinates.moved(centre, distance * ray))[0])

        options = {"initial_simplex": 0.2 * np.eye(q, q - 1, -1), "xatol": 1e-3, "fatol": np.inf}
        found = scipy.optimize.minimize(
            shortfall, np.zeros(q - 1), method="Nelder-Mead", options=options
        )
        return -float(found.fun)

    def _at_limits(self, name: str, limits: Floats) -> Univariate:
        if len(self.top.coordinates.names) == 1:
            return unchecked(self.family)(**self.fixed | {name: limits})
        return self.given(name, limits).distribution
