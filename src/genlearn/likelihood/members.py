"""The search among a family's members, with one member for each column of a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core import Bools, Floats, Ints
from genlearn.core.newton import Expansion
from genlearn.distributions import Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.likelihood.ascent import Objective, newton_ascent
from genlearn.likelihood.sample import Sample
from genlearn.likelihood.simplex import minimize_each


def as_points(member: Univariate) -> Floats:
    return np.array(list(member.params.values())).T


@dataclass(frozen=True, eq=False)
class FamilyObjective(Objective):
    """A point is all the parameters of a member of the family of `like`."""

    sample: Sample
    coordinates: Coordinates
    like: Univariate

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
        return sample.expand(self.member(points), self.coordinates)

    def moved(self, points: Floats, steps: Floats) -> Floats:
        return as_points(self.coordinates.moved(self.member(points), steps))

    def on_boundary(self, points: Floats) -> Bools:
        return np.asarray(self.coordinates.on_boundary(self.member(points)).any(axis=1))


def smooth_ascent(
    sample: Sample, at: Univariate, coordinates: Coordinates
) -> tuple[Univariate, Floats, Bools]:
    """Where each column ends, its log likelihood there, and whether that is a maximum."""
    objective = FamilyObjective(sample, coordinates, at)
    points, value, converged = newton_ascent(objective, as_points(at))
    return objective.member(points), value, converged


def columns_of(member: Univariate, which: Any) -> Univariate:
    """The member for some columns. Its parameters must all be (m,)."""
    return member._with(**{name: value[which] for name, value in member.params.items()})


def with_columns(member: Univariate, which: Any, part: Univariate) -> Univariate:
    params = {name: value.copy() for name, value in member.params.items()}
    for name, value in part.params.items():
        params[name][which] = value
    return member._with(**params)


@np.errstate(all="ignore")
def simplex_ascent(
    sample: Sample, at: Univariate, coordinates: Coordinates
) -> tuple[Univariate, Floats, Bools]:
    """The same without derivatives, for a likelihood with kinks or jumps."""
    value = sample.log_likelihood(at)
    converged, possible = np.zeros(len(value), dtype=bool), np.flatnonzero(value > -np.inf)
    if not possible.size:
        return at, value, converged
    spread = np.broadcast_to(sample.representatives().std(axis=0), value.shape)[possible, None]
    unit = np.where(coordinates.unitless | (spread == 0), 1.0, spread)
    part, members, q = sample.columns(possible), columns_of(at, possible), unit.shape[1]

    def loss(steps: Floats, which: Ints) -> Floats:
        trial = coordinates.moved(columns_of(members, which), steps * unit[which])
        return -part.columns(which).log_likelihood(trial)

    # A simplex can collapse against a kink, and a fresh one frees it.
    for size in (0.3, -0.03):
        steps, least, rested = minimize_each(loss, len(unit), size * np.eye(q + 1, q, -1))
        members = coordinates.moved(members, steps * unit)
    # Against a cliff of infinite density, or on an endless plain, a simplex also comes to rest.
    around = [loss(step, np.arange(len(unit))) for step in np.r_[np.eye(q), -np.eye(q)]]
    value[possible], converged[possible] = -least, rested & (np.min(around, axis=0) > least + 1e-6)
    return with_columns(at, possible, members), value, converged
