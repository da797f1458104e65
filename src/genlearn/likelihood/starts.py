"""Where Newton's method starts. Results are arrays of parameters, and are not checked."""

import itertools
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.averages import extremes, quantiles
from genlearn.distributions.base import unchecked
from genlearn.distributions.domains import Domain
from genlearn.distributions.univariate import Univariate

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
    trials = np.array(list(itertools.product(*(range(len(own)) for own in choices))))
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
