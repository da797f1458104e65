"""The starts that a search tries, one after another."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.distributions import Domain, Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.likelihood.members import with_columns
from genlearn.likelihood.sample import Sample
from genlearn.likelihood.starts import start_by_trial, start_from_values, typical_values

# A start for each column of a sample, given the columns' fixed parameters.
Guess = Callable[[Sample, dict[str, Any]], Univariate]


def spread_over(member: Univariate, width: int) -> Univariate:
    return member._with(**{n: np.broadcast_to(v, width).copy() for n, v in member.params.items()})


def allowed(member: Univariate) -> Bools:
    inside = [domain.contains(member.params[name]) for name, domain in member.domains().items()]
    return np.asarray(np.all(inside, axis=0))


def _width(sample: Sample, fixed: dict[str, Any]) -> int:
    return max([sample.width, *map(np.size, fixed.values())])


def _representatives(sample: Sample, support: Domain) -> Floats:
    x = sample.representatives()
    if sample.upper is None:
        return x
    x = np.ceil(x) if support.whole else x
    inside = support.contains(x)
    return np.where(inside, x, np.median(x[inside]) if inside.any() else support.low + 0.5)


def _trial(
    family: type[Univariate], sample: Sample, fixed: dict[str, Any], scale: str | None = None
) -> Univariate:
    support = family.support
    typical = typical_values(_representatives(sample, support), sample.weights)
    if sample.upper is not None:
        # The values' bounds may all be alike, and yet the values lie on both sides of them.
        reach = np.where(typical[-1] > typical[0], typical[-1] - typical[0], abs(typical[0]) + 1)
        typical[0] = np.maximum(typical[0] - reach, (typical[0] + support.low) / 2)
        typical[-1] = np.minimum(typical[-1] + reach, (typical[-1] + support.high) / 2)
        typical = np.ceil(typical) if support.whole else typical
    width = _width(sample, fixed)
    typical = np.broadcast_to(typical, (len(typical), width))
    return spread_over(start_by_trial(family, typical, fixed, scale), width)


def held_in(fixed: dict[str, Any], which: Any) -> dict[str, Any]:
    return {name: value[which] if np.size(value) > 1 else value for name, value in fixed.items()}


def first_guess(family: type[Univariate], sample: Sample, fixed: dict[str, Any]) -> Univariate:
    """The family's own start, or one by trial in the columns where that is impossible."""
    x = _representatives(sample, family.support)
    start = spread_over(start_from_values(family, x, sample.weights, fixed), _width(sample, fixed))
    usable = allowed(start) & (sample.log_likelihood(start) > -np.inf)
    rest = np.flatnonzero(~usable | Coordinates(family, fixed).on_boundary(start).any(axis=1))
    if not rest.size:
        return start
    return with_columns(start, rest, _trial(family, sample.columns(rest), held_in(fixed, rest)))


def scattered(
    family: type[Univariate], sample: Sample, fixed: dict[str, Any]
) -> Iterator[Univariate]:
    """Starts far from the limits that parameters may reach, with the others ever narrower."""
    coordinates, first = Coordinates(family, fixed), first_guess(family, sample, fixed)
    away = np.array([domain.has_low - domain.has_high for domain in coordinates.domains])
    for narrowing in (1.0, 4.0):
        yield coordinates.moved(
            first, np.where(away, 2.0 * away, -narrowing * coordinates.unitless)
        )


def guesses_for(
    family: type[Univariate], coordinates: Coordinates, start: Univariate | None
) -> list[Guess]:
    guesses: list[Guess] = [functools.partial(first_guess, family)]
    # No step leaves a boundary, so a start that lies on one could never be corrected.
    if start is not None and not coordinates.on_boundary(start).any():
        guesses.insert(0, lambda _, fixed: start._with(**fixed))
    one = np.ones((1, 1))
    if family._sufficient(one) or unchecked(family)._start(one, None) is not None:
        return [*guesses, functools.partial(_trial, family)]
    # The likeliest of all trials can lie on a false ridge, with the units in the wrong parameter.
    scales = np.array(coordinates.names)[coordinates.unitless]
    return guesses + [functools.partial(_trial, family, scale=name) for name in scales]
