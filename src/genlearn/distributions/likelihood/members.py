"""The likelihood of a family's members as an objective, where the support may move with them.

Where the density is infinite at such an end, as a shifted Weibull's is at a shape below 1, the
likelihood grows without bound as the end meets a value. An estimate is then a local maximum among
the other members, and its limits must stay among them too.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.distributions import Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.likelihood.ascent import Objective, minimize_each, newton_ascent
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.newton import Expansion

# After so many rounds, a search that has not arrived is checked for having run into a pole.
FIRST_ROUNDS = 25
MOST_ROUNDS = 200
# Up to so many terms, four likelihoods in one call take less time than two calls.
_FEW_TERMS = 1000


def states_ends(member: Univariate) -> bool:
    return type(member)._bounds is not Univariate._bounds


@np.errstate(all="ignore")
def _moves(at: Univariate, coordinates: Coordinates) -> list[bool]:
    """Whether the free parameters move the lower end, and the upper."""
    other = coordinates.moved(at, 0.1 / np.arange(1, len(coordinates.names) + 1))
    return [bool(np.any(a != b)) for a, b in zip(at._bounds(), other._bounds(), strict=True)]


def irregularity(member: Univariate, coordinates: Coordinates) -> str | None:
    """The member's own, unless the ends that cause it are fixed, as a Pareto's usually is."""
    reason = member._irregularity()
    return (
        None if reason and states_ends(member) and not any(_moves(member, coordinates)) else reason
    )


@np.errstate(all="ignore")
def has_threshold(member: Univariate, free: Iterable[str]) -> bool:
    """Whether one of the `free` parameters is itself an end of the support, or may be."""
    values = [member.params[name] for name in free]
    return not member.regular or any(end is value for end in member._bounds() for value in values)


@dataclass(frozen=True)
class Wall:
    """Bars the members that have a pole at a moving end: the lower (0) or the upper (1)."""

    sides: tuple[int, ...]
    spread: float

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, sample: Sample, coordinates: Coordinates, at: Univariate) -> Self | None:
        """None unless an end can move up to an exact value."""
        if at.support.whole or not coordinates.names:
            return None
        lower, upper = np.broadcast_arrays(sample.x, sample.upper_bounds)
        exact = lower[lower == upper]
        if not exact.size:
            return None
        reachable = exact.min() <= upper.min(), exact.max() >= lower.max()
        moves = _moves(at, coordinates)
        sides = tuple(side for side in (0, 1) if reachable[side] and moves[side])
        spread = np.subtract(*np.quantile(exact, [0.75, 0.25])) or np.ptp(exact) or 1.0
        return cls(sides, float(spread)) if sides else None

    @np.errstate(all="ignore")
    def bars(self, member: Univariate) -> Bools:
        barred, ends = np.zeros(member.shape_of_parameters, dtype=bool), member._bounds()
        for side in self.sides:
            end = np.broadcast_to(np.asarray(ends[side]), barred.shape)
            gap = (1 - 2 * side) * np.maximum(1e-10 * self.spread, 1e-15 * abs(end))
            near, far = member._log_prob(np.array([end + gap, end + 10 * gap]))
            # Over so short a way, a density that stays finite hardly changes.
            barred |= near - far > 1e-6 + 1e3 * abs(gap) / self.spread
        return barred


def meets_a_pole(sample: Sample, coordinates: Coordinates, at: Univariate) -> bool:
    """Whether a search has ended with an infinite density at a threshold that is free to move."""
    wall = Wall.of(sample, coordinates, at) if has_threshold(at, coordinates.names) else None
    return wall is not None and bool(wall.bars(at).any())


def as_points(member: Univariate) -> Floats:
    return np.array(np.broadcast_arrays(*member.params.values())).T


@dataclass(frozen=True, eq=False)
class FamilyObjective(Objective):
    """A point is all the parameters of a member of the family of `like`, outside any `wall`."""

    sample: Sample
    coordinates: Coordinates
    like: Univariate
    wall: Wall | None = None

    def member(self, points: Floats) -> Univariate:
        return self.like._with(**dict(zip(self.like.domains(), points.T.copy(), strict=True)))

    @property
    def unitless(self) -> Bools:
        return self.coordinates.unitless

    @property
    def size(self) -> tuple[int, Floats]:
        return len(self.sample.x), self.sample.total

    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        sample = self.sample if which is None else self.sample.columns(which)
        local = sample.expand(at := self.member(points), self.coordinates)
        if self.wall is None:
            return local
        return Expansion(
            np.where(self.wall.bars(at), -np.inf, local.value), local.score, local.hessian
        )

    def moved(self, points: Floats, steps: Floats) -> Floats:
        return as_points(self.coordinates.moved(self.member(points), steps))

    def on_boundary(self, points: Floats) -> Bools:
        return np.asarray(self.coordinates.on_boundary(self.member(points)).any(axis=1))


def smooth_ascent(
    sample: Sample, at: Univariate, coordinates: Coordinates, max_iter: int = MOST_ROUNDS
) -> tuple[Univariate, Floats, Bools]:
    """Where each column ends, its log likelihood there, and whether that is a maximum."""
    objective = FamilyObjective(sample, coordinates, at)
    points, value, converged = newton_ascent(objective, as_points(at), max_iter)
    return objective.member(points), value, converged


def columns_of(member: Univariate, which: Any) -> Univariate:
    """The member for some columns. Its parameters must all be (m,)."""
    return member._with(**{name: value[which] for name, value in member.params.items()})


def with_columns(member: Univariate, which: Any, part: Univariate) -> Univariate:
    params = {name: value.copy() for name, value in member.params.items()}
    for name, value in part.params.items():
        params[name][which] = value
    return member._with(**params)


def _units(sample: Sample, coordinates: Coordinates, width: int) -> Floats:
    """(m, q): a step of ordinary size in each coordinate."""
    spread = np.broadcast_to(sample.representatives().std(axis=0), width)[:, None]
    return np.where(coordinates.unitless | (spread == 0), 1.0, spread)


@np.errstate(all="ignore")
def falls(sample: Sample, at: Univariate, coordinates: Coordinates, size: float) -> Floats:
    """(2, q, m): what the log likelihood loses by a step back or forth in each coordinate."""
    value = sample.log_likelihood(at)
    unit = size * _units(sample, coordinates, len(value))
    steps = [[side * axis * unit for axis in np.eye(unit.shape[1])] for side in (-1, 1)]
    around = [[sample.log_likelihood(coordinates.moved(at, s)) for s in step] for step in steps]
    return np.asarray(value - np.reshape(around, (2, -1, len(value))))


def on_spike(sample: Sample, at: Univariate, coordinates: Coordinates) -> Bools:
    """The columns whose density is all but infinite at one of their values.

    From a kink or a cliff the fall is in proportion to the step, and from a pole to its logarithm.
    """
    near, far = (falls(sample, at, coordinates, size).min(axis=0) for size in (1e-8, 1e-7))
    return np.asarray(((near > 1e-3) & (near > far / 5)).any(axis=0))


@np.errstate(all="ignore")
def simplex_ascent(
    sample: Sample, at: Univariate, coordinates: Coordinates, wall: Wall | None = None
) -> tuple[Univariate, Floats, Bools]:
    """The same without derivatives, for a likelihood with kinks or jumps, or behind a `wall`."""

    def height(part: Sample, member: Univariate) -> Floats:
        value = part.log_likelihood(member)
        return value if wall is None else np.where(wall.bars(member), -np.inf, value)

    value = height(sample, at)
    converged, possible = np.zeros(len(value), dtype=bool), np.flatnonzero(value > -np.inf)
    if not possible.size:
        return at, value, converged
    unit = _units(sample, coordinates, len(value))[possible]
    part, members, q = sample.columns(possible), columns_of(at, possible), unit.shape[1]

    def loss(steps: Floats, which: Ints) -> Floats:
        trial = coordinates.moved(columns_of(members, which), steps * unit[which])
        return -height(part.columns(which), trial)

    short = len(sample.x) * len(unit) <= _FEW_TERMS
    # A simplex can collapse against a kink, and a fresh one frees it.
    for size in (0.3, -0.03):
        simplex = size * np.eye(q + 1, q, -1)
        steps, least, rested = minimize_each(loss, len(unit), simplex, at_once=short)
        members = coordinates.moved(members, steps * unit)
    if wall is None:
        # On an endless plain, or at an infinite density, a simplex also comes to rest.
        rested &= falls(part, members, coordinates, 1.0).min(axis=(0, 1)) > 1e-6
        rested &= ~on_spike(part, members, coordinates)
    value[possible], converged[possible] = -least, rested
    return with_columns(at, possible, members), value, converged


@np.errstate(all="ignore")
def ascend(
    sample: Sample,
    start: Univariate,
    coordinates: Coordinates,
    wall: Wall | None = None,
    rounds: int = MOST_ROUNDS,
) -> tuple[Univariate, Floats, Bools]:
    """By Newton's method where that serves, and otherwise by the simplex."""
    usual = start.regular and wall is None
    if usual and start.smooth and not states_ends(start):
        return smooth_ascent(sample, start, coordinates, rounds)
    kinked = not start.smooth and (usual or rounds < MOST_ROUNDS)
    if kinked or (wall is not None and wall.bars(start).all()):
        return simplex_ascent(sample, start, coordinates, wall)
    # While the ends of the support stay clear of the values, the likelihood is usually smooth.
    at, value, converged = smooth_ascent(sample, start, coordinates, FIRST_ROUNDS)
    if not start.smooth and converged.any():
        converged &= falls(sample, at, coordinates, 1e-5).min(axis=(0, 1)) > -1e-9
    unsettled = ~converged
    if wall is not None:
        unsettled |= wall.bars(at)
    elif unsettled.any() and (poles := Wall.of(sample, coordinates, at)):
        # From there any search would only climb the spike.
        unsettled &= ~poles.bars(at)
    if (rest := np.flatnonzero(unsettled)).size:
        part, value[rest], converged[rest] = (
            smooth_ascent(sample.columns(rest), columns_of(at, rest), coordinates, rounds)
            if usual
            else simplex_ascent(sample.columns(rest), columns_of(start, rest), coordinates, wall)
        )
        at = with_columns(at, rest, part)
    return at, value, converged
