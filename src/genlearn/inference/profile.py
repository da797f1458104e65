"""Likelihood-ratio limits for one parameter, and for any function of them all."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from genlearn.core import Floats, Univariate
from genlearn.core.newton import least_curvature
from genlearn.core.parameters import unchecked
from genlearn.inference.maximum import Maximum, maximize
from genlearn.inference.result import normal_point

# On a logarithmic scale, a parameter that has gone this far has reached the end of its domain.
_FAR = 36.0


def crossing(loss: Callable[[float], float], drop: float, guess: float, farthest: float) -> float:
    """The distance at which `loss` reaches `drop`, or infinity if not within `farthest`."""

    @functools.cache
    def excess(distance: float) -> float:
        # The root of the loss is nearly linear, so the search takes few steps.
        return float(np.sqrt(np.clip(loss(distance), 0, 100 * drop) / drop) - 1)

    near, far = 0.0, min(guess, farthest)
    while excess(far) < 0:
        if far == farthest:
            return np.inf
        near, far = far, min(far * 1.1 / max(excess(far) + 1, 0.3), farthest)
    if excess(near) >= 0:
        return near
    return float(scipy.optimize.brentq(excess, near, far, xtol=1e-13 * far, rtol=1e-9))


@dataclass(frozen=True, eq=False)
class Profile:
    """The likelihood of one column around its maximum."""

    top: Maximum
    family: type[Univariate]
    fixed: dict[str, Floats]

    def drop(self, level: float) -> float:
        """How far the log likelihood falls at the limits.

        At an end of the support, twice the fall has two degrees of freedom instead of one.
        """
        return normal_point(level) ** 2 / 2 if self.family.regular else -float(np.log1p(-level))

    def given(self, name: str, values: Floats | float) -> Maximum:
        """The maximum over the other parameters, for each of `values`."""
        fixed = self.fixed | {name: np.atleast_1d(values)}
        return maximize(self.top.sample, self.family, fixed, self.top.distribution)

    def loss(self, name: str, values: Floats | float) -> Floats:
        return self.top.log_likelihood - self.given(name, values).log_likelihood

    @np.errstate(all="ignore")
    def limit(self, name: str, side: int, drop: float) -> float:
        """Where, below (-1) or above (1) the estimate, the profile has fallen by `drop`."""
        top, domain = self.top, self.family.domains()[name]
        origin, end = top.distribution.params[name], domain.high if side > 0 else domain.low
        if origin[0] == end:
            return end
        guess = float(top.stderr()[name][0] / domain.slope(origin)[0]) * np.sqrt(2 * drop)
        if not guess > 0:
            guess = (
                1.0 if domain.bounded else float(np.ptp(top.sample.representatives())) / 100 or 1.0
            )
        farthest = float(np.clip(10 * guess, _FAR, 8 * _FAR)) if domain.bounded else 1e9 * guess
        if origin[0] in domain.ends:
            origin, guess, farthest = domain.constrained(np.full(1, -side * _FAR)), _FAR, 2 * _FAR

        def loss(distance: float) -> float:
            return float(self.loss(name, domain.moved(origin, side * distance))[0])

        distance = crossing(loss, drop, min(guess, farthest / 2), farthest)
        return end if distance == np.inf else float(domain.moved(origin, side * distance)[0])

    def limits(self, level: float) -> Floats:
        drop, names = self.drop(level), self.top.coordinates.names
        return np.array([[self.limit(name, side, drop) for name in names] for side in (-1, 1)])

    def _inner_point(self, drop: float) -> Univariate:
        """The estimate, or a likely member off the boundary that it lies on."""
        at, coordinates = self.top.distribution, self.top.coordinates
        for a in np.flatnonzero(coordinates.on_boundary(at)[0]):
            name = coordinates.names[a]
            side = 1 if at.params[name][0] == coordinates.domains[a].low else -1
            at = self.given(name, self.limit(name, side, drop / 4)).distribution
        return at

    @np.errstate(all="ignore")
    def range_of(self, function: Callable[[Univariate], Floats], level: float) -> Floats:
        """The least and the greatest value of `function` over the likely members.

        In units of their errors those members form nearly a ball. Each ray from within it meets
        its surface once, and a search over the rays' directions finds the two extremes.
        """
        top, drop = self.top, self.drop(level)
        coordinates, q = top.coordinates, len(top.coordinates.names)
        if q == 1 or not self.family.regular:
            pairs = zip(coordinates.names, self.limits(level).T, strict=True)
            values = [function(self._at_limits(name, limits)) for name, limits in pairs]
            return np.array([np.min(values), np.max(values)])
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

        def shortfall(tilt: Floats, side: int) -> float:
            ray = (side * frame[0] + tilt @ frame[1:]) @ axes / np.sqrt(1 + tilt @ tilt)
            farthest = min(_FAR / np.max(abs(ray) * coordinates.unitless), 1e6)

            def loss(distance: float) -> float:
                member = coordinates.moved(centre, distance * ray)
                return float((top.log_likelihood - top.sample.log_likelihood(member))[0])

            distance = min(crossing(loss, drop, np.sqrt(2 * drop), farthest), farthest)
            return -side * float(function(coordinates.moved(centre, distance * ray))[0])

        options = {"initial_simplex": 0.2 * np.eye(q, q - 1, -1), "xatol": 1e-3, "fatol": np.inf}
        search = functools.partial(scipy.optimize.minimize, method="Nelder-Mead", options=options)
        return np.array([-side * search(shortfall, np.zeros(q - 1), side).fun for side in (-1, 1)])

    def _at_limits(self, name: str, limits: Floats) -> Univariate:
        if len(self.top.coordinates.names) == 1:
            return unchecked(self.family)(**self.fixed | {name: limits})
        return self.given(name, limits).distribution
