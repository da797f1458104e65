"""Ends of the support that move with the parameters.

Where the density is infinite at such an end, as a shifted Weibull's is at a shape below 1, the
likelihood grows without bound as the end meets a value. An estimate is then a local maximum among
the other members, and its limits must stay among them too.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core import Bools
from genlearn.distributions import Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.likelihood.sample import Sample

# After so many rounds, a search that has not arrived is checked for having run into a pole.
FIRST_ROUNDS = 25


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
        lower, upper = np.broadcast_arrays(
            sample.x, sample.x if sample.upper is None else sample.upper
        )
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
