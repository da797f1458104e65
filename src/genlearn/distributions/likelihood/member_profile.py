"""The peak of one column's likelihood, as `Region` needs it, and where that needs help.

Without covariates an estimate may put an end of the support on a value, and likely members may
stretch along a ridge without end. Both are found by holding one parameter at a time.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.likelihood.ascent import Ascent, ascent_for
from genlearn.distributions.likelihood.maximum import Maximum, maximize
from genlearn.distributions.likelihood.members import (
    FamilyObjective,
    Wall,
    as_points,
    has_threshold,
)
from genlearn.distributions.likelihood.profile import (
    Linear,
    PointFunction,
    Region,
    crossing,
    likely_drop,
)
from genlearn.distributions.newton import inverse_information

# On a logarithmic scale, a parameter that has gone this far has reached the end of its domain.
_FAR = 36.0
# One that has gone this far is about to overflow or underflow.
_OVERFLOW = 300.0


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

    @functools.cached_property
    def objective(self) -> FamilyObjective:
        top = self.top
        return FamilyObjective(top.sample, top.coordinates, top.distribution, self._wall)

    @property
    def point(self) -> Floats:
        return np.asarray(as_points(self.top.distribution)[0])

    @property
    def log_likelihood(self) -> float:
        return float(self.top.log_likelihood[0])

    @property
    def ascent(self) -> Ascent:
        return ascent_for(self.family)

    @functools.cached_property
    @np.errstate(all="ignore")
    def centre(self) -> tuple[Floats, Floats]:
        top, at, coordinates = self.top, self.top.distribution, self.top.coordinates
        held = np.flatnonzero(coordinates.on_boundary(at)[0])
        for a in held:
            name = coordinates.names[a]
            side = 1 if at.params[name][0] == coordinates.domains[a].low else -1
            at = self.given(name, self.limit(name, side, 0.25).value).distribution
        covariance = top.inverse_information
        if held.size or np.isnan(covariance).any():
            covariance = inverse_information(top.sample.score_scatter(at, coordinates))
        return as_points(at)[0], covariance[0]

    def covariance(self) -> Floats:
        return np.asarray(self.top.coordinate_covariance(sandwich=False)[0][0])

    def row_scores(self) -> Floats:
        sample, at, coordinates = self.top.sample, self.top.distribution, self.top.coordinates
        scores = np.array(
            np.broadcast_arrays(sample.x, *sample.derivatives(at, coordinates)[0])[1:]
        )
        return np.where(coordinates.on_boundary(at).T, 0.0, scores[..., 0])

    @property
    def parameters(self) -> list[Linear]:
        """Each free parameter on its unconstrained scale."""
        coordinates, places = self.top.coordinates, list(self.family.domains())

        def linked(a: int) -> PointFunction:
            place = places.index(coordinates.names[a])
            return lambda points: coordinates.domains[a].unconstrained(points[:, place])

        rises = coordinates.shifts(np.eye(len(coordinates.names))).T
        return [Linear(linked(a), rise) for a, rise in enumerate(rises)]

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

    @functools.cached_property
    def _found(self) -> dict[tuple[float, bool], list[ProfileLimit]]:
        """Every function's range starts from the parameters' limits, so they are kept."""
        return {}

    def _every_limit(self, level: float, one_sided: bool) -> list[ProfileLimit]:
        if (level, one_sided) in self._found:
            return self._found[level, one_sided]
        wanted = [(function, side) for side in (-1, 1) for function in self.parameters]
        points, found = np.empty(len(wanted)), np.zeros(len(wanted), dtype=bool)
        if not self.top.on_cliff.any():
            points, found = Region(self).on_contour(wanted, likely_drop(level, one_sided))
        limits = []
        with progress.task("Profiling", len(wanted)) as advance:
            for j, name in enumerate(2 * self.top.coordinates.names):
                if found[j]:
                    member = self.objective.member(points[[j]])
                    limits.append(ProfileLimit(member.params[name][0], [member]))
                else:
                    drop = self.drop(level, name, one_sided=one_sided)
                    limits.append(self.limit(name, wanted[j][1], drop))
                advance()
        return self._found.setdefault((level, one_sided), limits)

    def limits(self, level: float, *, one_sided: bool = False) -> Floats:
        """The lower and the upper limits of the free parameters, as two rows."""
        return np.reshape([limit.value for limit in self._every_limit(level, one_sided)], (2, -1))

    @np.errstate(all="ignore")
    def range_of(self, function: PointFunction, level: float, *, one_sided: bool = False) -> Floats:
        """The least and the greatest value of `function` over the likely members."""
        top, names = self.top, self.top.coordinates.names
        limits = self._every_limit(level, one_sided)
        if len(names) == 1:
            values = [
                function(as_points(self._between(names[0], limits[0].value, limits[1].value)))
            ]
        elif not top.on_cliff.any():
            drop = likely_drop(level, one_sided)
            values = [np.array([self._extreme(function, side, drop, limits) for side in (-1, 1)])]
        else:
            # An end that rests on a value is known far better than the other parameters are. So
            # the extremes lie at its own limits, or else where it stays as it is.
            values = [function(as_points(limit.path[-1])) for limit in limits]
            held = {
                n: top.distribution.params[n] for n in np.array(names)[top.on_cliff[0]].tolist()
            }
            if len(held) < len(names) - 1:
                fixed = self.fixed | held
                rest = maximize(top.sample, self.family, fixed, top.distribution)
                inner = Profile(rest, self.family, fixed)
                values.append(inner.range_of(function, level, one_sided=one_sided))
        found = np.concatenate([function(self.point[None]), *values])
        return np.array([np.fmin.reduce(found), np.fmax.reduce(found)])

    def _between(self, name: str, low: float, high: float) -> Univariate:
        """Members all along the only free parameter, since a function may turn on the way."""
        domain = self.family.domains()[name]
        ends = np.nan_to_num(domain.unconstrained(np.array([low, high])), posinf=_FAR, neginf=-_FAR)
        values = np.r_[low, domain.constrained(np.linspace(ends[0], ends[1], 401)[1:-1]), high]
        return unchecked(self.family)(**self.fixed | {name: values})

    def _extreme(
        self, function: PointFunction, side: int, drop: float, limits: list[ProfileLimit]
    ) -> float:
        """Likely members can stretch along a curved ridge, whose tip is a parameter's limit."""
        top = self.top

        def height(member: Univariate) -> float:
            # A mean that does not exist is as far out as can be.
            value = side * float(function(as_points(member))[0])
            return np.inf if np.isnan(value) else value

        tip = max(limits, key=lambda limit: height(limit.path[-1]))
        heights = [height(member) for member in (top.distribution, *tip.path[-2:])]
        rising = tip.open and heights[-1] - heights[-2] > (heights[-1] - heights[0]) / 20
        if rising or np.inf in heights:
            return side * np.inf
        region, starts = Region(self), np.r_[self.point[None], as_points(tip.path[-1])]
        points, found = region.on_contour([(function, side)] * 2, drop, starts)
        peaks = function(points)[found] if found.any() else [region.walk(function, side, drop)]
        return side * float(np.fmax.reduce([heights[-1], *np.multiply(side, peaks)]))
