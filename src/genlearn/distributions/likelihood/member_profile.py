"""Likelihood-ratio limits for one parameter, and for any function of them all."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from genlearn.core import progress
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.likelihood.maximum import Maximum, maximize
from genlearn.distributions.likelihood.members import (
    FamilyObjective,
    Wall,
    as_points,
    columns_of,
    has_threshold,
    with_columns,
)
from genlearn.distributions.likelihood.profile import crossing, greatest_on_contour, likely_drop
from genlearn.distributions.likelihood.starts import spread_over
from genlearn.distributions.newton import least_curvature

# On a logarithmic scale, a parameter that has gone this far has reached the end of its domain.
_FAR = 36.0
# One that has gone this far is about to overflow or underflow.
_OVERFLOW = 300.0

Function = Callable[[Univariate], Floats]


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

    def drop(self, level: float, name: str, *, one_sided: bool = False) -> float:
        """How far the log likelihood falls at the limits of a parameter.

        For an end of the support that rests on a value, twice the fall has two degrees of freedom
        instead of one, and all the doubt lies on one side.
        """
        if self.top.on_cliff[0, self.top.coordinates.names.index(name)]:
            return -float(np.log1p(-level))
        return likely_drop(level, one_sided)

    @functools.cached_property
    def _wall(self) -> Wall | None:
        at, coordinates = self.top.distribution, self.top.coordinates
        if not has_threshold(at, coordinates.names) or self.top.on_cliff.any():
            return None
        return Wall.of(self.top.sample, coordinates, at)

    def given(self, name: str, values: Floats | float, start: Univariate | None = None) -> Maximum:
        """The maximum over the other parameters, for each of `values`."""
        fixed, start = self.fixed | {name: np.atleast_1d(values)}, start or self.top.distribution
        return maximize(self.top.sample, self.family, fixed, start, self._wall)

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
            start = likely[max(tried for tried in likely if tried <= distance)]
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

        # A wall is found by halving, and each step beside it is a slow search.
        tolerance = 1e-9 if self._wall is None else 1e-5
        distance = crossing(loss, drop, min(guess, farthest / 2), farthest, stride, tolerance)
        path = [likely[tried] for tried in sorted(likely)]
        if distance == np.inf:
            return ProfileLimit(end, path, open=True)
        return ProfileLimit(float(domain.moved(origin, side * distance)[0]), path)

    def _on_contour(
        self, drop: float, gradients: Callable[[Univariate, Ints], Floats], at: Univariate
    ) -> tuple[Univariate, Bools]:
        """`greatest_on_contour` among members, of which a kink or a boundary lets it find none."""
        top, objective = self.top, FamilyObjective(self.top.sample, self.top.coordinates, at)
        kinked = at.regular and not at.smooth
        if kinked or top.on_cliff.any() or top.coordinates.on_boundary(top.distribution).any():
            return at, np.zeros(at.shape_of_parameters, dtype=bool)

        def slopes(points: Floats, which: Ints) -> Floats:
            return gradients(objective.member(points), which)

        peak = top.log_likelihood, top.inverse_information
        points, found = greatest_on_contour(objective, *peak, drop, slopes, as_points(at))
        at = objective.member(points)
        return at, found if self._wall is None else found & ~self._wall.bars(at)

    @functools.cached_property
    def _found(self) -> dict[tuple[float, bool], list[ProfileLimit]]:
        """Every function's range starts from the parameters' limits, so they are kept."""
        return {}

    def _every_limit(self, level: float, one_sided: bool) -> list[ProfileLimit]:
        if (level, one_sided) in self._found:
            return self._found[level, one_sided]
        coordinates, drop = self.top.coordinates, likely_drop(level, one_sided)
        wanted = [(name, side) for side in (-1, 1) for name in coordinates.names]
        rises = coordinates.shifts(np.eye(len(coordinates.names))).T
        rises, start = np.r_[-rises, rises], spread_over(self.top.distribution, len(wanted))
        at, found = self._on_contour(drop, lambda _, which: rises[which], start)
        limits = []
        with progress.task("Profiling", len(wanted)) as advance:
            for j, (name, side) in enumerate(wanted):
                if found[j]:
                    limits.append(ProfileLimit(at.params[name][j], [columns_of(at, [j])]))
                else:
                    limits.append(
                        self.limit(name, side, self.drop(level, name, one_sided=one_sided))
                    )
                advance()
        return self._found.setdefault((level, one_sided), limits)

    def limits(self, level: float, *, one_sided: bool = False) -> Floats:
        """The lower and the upper limits of the free parameters, as two rows."""
        return np.reshape([limit.value for limit in self._every_limit(level, one_sided)], (2, -1))

    def _inner_point(self, drop: float) -> Univariate:
        """The estimate, or a likely member off the boundary that it lies on."""
        at, coordinates = self.top.distribution, self.top.coordinates
        for a in np.flatnonzero(coordinates.on_boundary(at)[0]):
            name = coordinates.names[a]
            side = 1 if at.params[name][0] == coordinates.domains[a].low else -1
            at = self.given(name, self.limit(name, side, drop / 4).value).distribution
        return at

    @np.errstate(all="ignore")
    def range_of(self, function: Function, level: float, *, one_sided: bool = False) -> Floats:
        """The least and the greatest value of `function` over the likely members."""
        top, names = self.top, self.top.coordinates.names
        limits = self._every_limit(level, one_sided)
        if len(names) == 1:
            values = [function(self._between(names[0], limits[0].value, limits[1].value))]
        elif not top.on_cliff.any():
            drop = likely_drop(level, one_sided)
            values = [np.array([self._extreme(function, side, drop, limits) for side in (-1, 1)])]
        else:
            # An end that rests on a value is known far better than the other parameters are. So
            # the extremes lie at its own limits, or else where it stays as it is.
            values = [function(limit.path[-1]) for limit in limits]
            held = {
                n: top.distribution.params[n] for n in np.array(names)[top.on_cliff[0]].tolist()
            }
            if len(held) < len(names) - 1:
                fixed = self.fixed | held
                rest = maximize(top.sample, self.family, fixed, top.distribution)
                inner = Profile(rest, self.family, fixed)
                values.append(inner.range_of(function, level, one_sided=one_sided))
        found = np.concatenate([function(top.distribution), *values])
        return np.array([np.fmin.reduce(found), np.fmax.reduce(found)])

    def _between(self, name: str, low: float, high: float) -> Univariate:
        """Members all along the only free parameter, since a function may turn on the way."""
        domain = self.family.domains()[name]
        ends = np.nan_to_num(domain.unconstrained(np.array([low, high])), posinf=_FAR, neginf=-_FAR)
        values = np.r_[low, domain.constrained(np.linspace(ends[0], ends[1], 401)[1:-1]), high]
        return unchecked(self.family)(**self.fixed | {name: values})

    def _extreme(
        self, function: Function, side: int, drop: float, limits: list[ProfileLimit]
    ) -> float:
        """Likely members can stretch along a curved ridge, whose tip is a parameter's limit."""
        top = self.top

        def height(member: Univariate) -> float:
            # A mean that does not exist is as far out as can be.
            value = side * float(function(member)[0])
            return np.inf if np.isnan(value) else value

        tip = max(limits, key=lambda limit: height(limit.path[-1]))
        heights = [height(member) for member in (top.distribution, *tip.path[-2:])]
        rising = tip.open and heights[-1] - heights[-2] > (heights[-1] - heights[0]) / 20
        if rising or np.inf in heights:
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
        if (self.family.regular and not self.family.smooth) or not least_curvature(information) > 0:
            information = top.sample.score_scatter(centre, coordinates)[0]
        size = np.sqrt(np.diagonal(information))
        root = np.linalg.cholesky(information / np.outer(size, size) + 1e-6 * np.eye(q))
        axes = np.linalg.inv(root) / size
        slope = function(coordinates.moved(centre, axes / 100)) - function(centre)
        if not np.isfinite(slope).all():
            return -np.inf
        frame = np.linalg.qr(np.c_[slope, np.eye(q)])[0].T
        frame[0] *= np.sign(frame[0] @ slope) or 1

        def shortfall(tilt: Floats) -> float:
            ray = (side * frame[0] + tilt @ frame[1:]) @ axes / np.sqrt(1 + tilt @ tilt)
            farthest = min(_FAR / np.max(abs(ray) * coordinates.unitless), 1e6)

            def loss(distance: float) -> float:
                member = coordinates.moved(centre, distance * ray)
                if self._wall is not None and self._wall.bars(member)[0]:
                    return np.inf
                return float((top.log_likelihood - top.sample.log_likelihood(member))[0])

            distance = min(crossing(loss, drop, np.sqrt(2 * drop), farthest, np.inf), farthest)
            return -side * float(function(coordinates.moved(centre, distance * ray))[0])

        options = {"initial_simplex": 0.2 * np.eye(q, q - 1, -1), "xatol": 1e-3, "fatol": np.inf}
        found = scipy.optimize.minimize(
            shortfall, np.zeros(q - 1), method="Nelder-Mead", options=options
        )
        return -float(found.fun)
