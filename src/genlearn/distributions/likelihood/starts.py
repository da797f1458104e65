"""Starting values for Newton's method, and the order in which a search tries them."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, extremes, quantiles
from genlearn.distributions import Domain, Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.likelihood.members import with_columns
from genlearn.distributions.likelihood.sample import Sample

_MOST_TRIALS = 3000


def _candidates(domain: Domain, x: Floats, has_units: bool) -> list[Any]:
    """Values that a parameter might have if it is a shape, location, scale, rate or variance."""
    middle, span = x[len(x) // 2], x[-1] - x[0]
    size = np.where(middle != 0, abs(middle), abs(x).mean(axis=0))
    spread = (x[-3] - x[2]) / 2 if len(x) > 5 else span / 2
    spread = np.where(spread > 0, spread, np.where(span > 0, span, size))
    if not domain.bounded:
        return [0.1, -0.1, middle, np.log(size), x[0] - spread, x[-1] + spread]
    if domain.high - domain.low < np.inf:
        return [domain.constrained(np.array(t)) for t in (0.0, -2.0, 2.0)]
    powers = [unit**power for unit in (size, spread) for power in (1, -1, 2, -2)]
    distances = [1.0, 0.3, 4.0, *([*powers, x[0], x[-1], span / 8] if has_units else [2.0, 15.0])]
    return [domain.low + d if domain.low > -np.inf else domain.high - d for d in distances]


@np.errstate(all="ignore")
def start_by_trial(
    family: type[Univariate], x: Floats, fixed: dict[str, Any], scale: str | None = None
) -> Univariate:
    """The likeliest of many guesses for each column of `x`, a few typical values in order.

    If `scale` names a positive parameter, the other positive ones are taken to have no units.
    """
    domains = {name: d for name, d in family.domains().items() if name not in fixed}
    choices = [
        np.broadcast_arrays(x[0], *_candidates(domain, x, scale in (None, name)))[1:]
        for name, domain in domains.items()
    ]
    trials = np.array(list(itertools.product(*(range(len(choice)) for choice in choices))))
    if len(trials) > _MOST_TRIALS:
        trials = np.random.default_rng(0).choice(trials, _MOST_TRIALS, replace=False)
    lenient, likeliest = unchecked(family), np.array(-np.inf)
    best: dict[str, Floats] = {}
    for part in np.array_split(trials, min(len(trials), 1 + len(trials) * x.size // 2**18)):
        guesses = {name: np.array(choices[a])[part[:, a]] for a, name in enumerate(domains)}
        total = lenient(**guesses, **fixed).log_prob(x[:, None]).sum(axis=0)
        allowed = np.all([d.contains(guesses[name]) for name, d in domains.items()], axis=0)
        total = np.where(allowed & np.isfinite(total), total, -np.inf)
        winner, better = total.argmax(axis=0)[None], total.max(axis=0) > likeliest
        for name, guess in guesses.items():
            chosen: Floats = np.take_along_axis(np.broadcast_to(guess, total.shape), winner, 0)[0]
            best[name] = np.where(better, chosen, best.get(name, chosen))
        likeliest = np.maximum(likeliest, total.max(axis=0))
    return lenient(**best, **fixed)


def typical_values(x: Floats, weights: Floats | None) -> Floats:
    """Each column's extremes, with nine quantiles between them."""
    least, greatest = extremes(x, weights)
    return np.array([least, *quantiles(x, weights, *np.arange(1, 10) / 10), greatest])


@np.errstate(all="ignore")
def start_from_values(
    family: type[Univariate], x: Floats, weights: Floats | None, fixed: dict[str, Any]
) -> Univariate:
    """A start for each column of `x` (n, m). `fixed` includes the known parameters."""
    lenient = unchecked(family)
    known = {name: fixed[name] for name in family.known()}
    start = lenient._estimate(x, weights, **known) or lenient._start(x, weights)
    if start is None:
        return start_by_trial(family, typical_values(x, weights), fixed)
    return start._with(**fixed)


@np.errstate(all="ignore")
def start_from_moments(
    family: type[Univariate], mean: Floats, variance: Floats, fixed: dict[str, Any]
) -> Univariate:
    """A start from the moments of `family._transform(x)` alone, for rows that are not at hand."""
    start = unchecked(family)._match(mean, variance)
    if start is not None:
        return start._with(**fixed)
    support, spread = family.support, np.sqrt(variance)
    lower = np.maximum(mean - spread, (mean + support.low) / 2)
    upper = np.minimum(mean + spread, (mean + support.high) / 2)
    x = np.array([lower, mean, upper])
    return start_by_trial(family, np.round(x) if support.whole else x, fixed)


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
        extent = np.where(typical[-1] > typical[0], typical[-1] - typical[0], abs(typical[0]) + 1)
        typical[0] = np.maximum(typical[0] - extent, (typical[0] + support.low) / 2)
        typical[-1] = np.minimum(typical[-1] + extent, (typical[-1] + support.high) / 2)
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
