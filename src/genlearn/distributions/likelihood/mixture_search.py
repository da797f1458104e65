"""The best regular maximum of a mixture's likelihood, which has many.

Each start divides the rows among the components in its own way, and Newton's method climbs from
all of them at once, on the likelihood itself: weights, censoring and truncation included.
"""

import dataclasses
import operator
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.distributions import Derivatives, Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families.mixed import Mixed
from genlearn.distributions.likelihood.maximum import Maximum, NoEstimateError, maximize
from genlearn.distributions.likelihood.members import (
    columns_of,
    simplex_ascent,
    smooth_ascent,
)
from genlearn.distributions.likelihood.sample import Sample, entrywise
from genlearn.distributions.likelihood.starts import first_guess, spread_over

# A longer sample is searched on about this many rows a component, which stand for the rest.
_PILOT_ROWS = 150
# The share of every row that a component gets at the start, so that none begins with no spread.
_LEAK = 1e-3
# A component must rest on more than about this many distinct values.
_LEAST_VALUES = 4


class _MixedSample(Sample):
    """Takes differences in each component's few parameters, and not in all the mixture's pairs."""

    @np.errstate(all="ignore")
    def derivatives(self, at: Any, coordinates: Coordinates) -> Derivatives:
        if self.plain or coordinates.names != at.estimable():
            return super().derivatives(at, coordinates)
        component_coordinates = Coordinates(at.component, at.known())

        def of(events: Sample) -> Derivatives:
            shares = at._shares([events.terms(member) for member in at._members])[1]
            found: Derivatives = at._pooled(
                shares, (events.derivatives(m, component_coordinates) for m in at._members)
            )
            return found

        recorded = of(Sample(self.x, upper=self.upper))
        if self.floor is None:
            return recorded
        return entrywise(operator.sub, recorded, of(Sample(self.floor, upper=self.ceiling)))


def _sorted(sample: Sample) -> Sample:
    """In the order of the values, with ties merged, so that weights act as repeated rows do."""
    sample = sample.tallied()
    return sample.rows(np.argsort(sample.representatives()[:, 0], kind="stable"))


def _pilot(sample: Sample, rows: int) -> Sample:
    """One row for each run of sorted rows. Runs are short in the tails, where few may matter."""
    n = len(sample.x)
    if n <= rows:
        return sample
    picks, weights, frequencies = [], [], sample.frequencies[:, 0]
    exact = sample.exact[:, 0]
    for kind in filter(len, (np.flatnonzero(exact), np.flatnonzero(~exact))):
        grid = np.linspace(0, np.pi, 2 + rows * len(kind) // n)
        edges = np.unique(np.round(len(kind) * (1 - np.cos(grid)) / 2).astype(int))
        picks.append(kind[(edges[:-1] + edges[1:] - 1) // 2])
        weights.append(np.add.reduceat(frequencies[kind], edges[:-1]))
    order = np.argsort(rows_picked := np.concatenate(picks))
    picked = sample.rows(rows_picked[order])
    return dataclasses.replace(picked, weights=np.concatenate(weights)[order, None])


def _divisions(sample: Sample, k: int, count: int) -> Floats:
    """Ways to share the sorted rows among the components, (n, k, ways)."""
    weights, x = sample.frequencies[:, 0], sample.representatives()[:, 0]
    ranks = (weights.cumsum() - weights / 2) / weights.sum()
    even, rng = np.arange(1, k) / k, np.random.default_rng(k)
    cuts = [even, even**3, 1 - even[::-1] ** 3, even**0.5 * 0.97**k, even**2]
    cuts += list(rng.dirichlet(np.full(k, 1.5), max(count - 8, 0)).cumsum(axis=1)[:, :-1])
    groups = [np.searchsorted(cut, ranks) for cut in cuts]
    # A narrow component inside a wide one, and the same with few outliers.
    groups += [np.searchsorted(spacing, abs(2 * ranks - 1)) for spacing in (even, even**0.2)]
    if len(x) > k:
        gaps = np.diff(x) * np.minimum(ranks[:-1], 1 - ranks[1:])
        groups.append(np.searchsorted(np.sort(np.argsort(gaps)[1 - k :]), np.arange(len(x))))
    return np.where(np.transpose(groups)[:, None] == np.arange(k)[:, None], 1.0, _LEAK)


def _starts(
    sample: Sample, family: type[Mixed], fixed: dict[str, Any], shares: Floats
) -> Univariate:
    k, known = family.k, {name: fixed[name] for name in family.known()}
    if not family.regular:
        # The least share of a row would stretch a component's support to hold it.
        shares = np.floor(shares)
    weights = (shares * sample.frequencies[:, :, None]).reshape(len(shares), -1)
    values = first_guess(family.component, Sample(sample.x, weights, sample.upper), known).params
    masses = weights.sum(axis=0).reshape(k, -1)
    columns = (values[name].reshape(k, -1) for name in family.component.estimable())
    start = unchecked(family).of(masses / masses.sum(axis=0), *columns, **known)
    return spread_over(start._with(**fixed), shares.shape[2])


def _is_spread(member: Any, sample: Sample) -> Bools:
    """For each mixture, whether every component rests on several values, and not on a popular one.

    The likelihood has a high, narrow peak wherever a component can sit on a few close values.
    """
    exact = sample.exact[:, 0]
    # Where most values are intervals, the few exact ones need not reach every component.
    closed = np.isfinite(sample.upper_bounds - sample.x)
    if member.support.whole or 2 * exact.sum() <= closed.sum():
        return np.ones(member.shape_of_parameters, dtype=bool)
    values, places = np.unique(sample.x[exact, 0], return_inverse=True)
    counts = np.bincount(places, sample.frequencies[exact, 0])
    masses = counts[:, None] * member._joint(values[:, None])[1]
    least = min(_LEAST_VALUES, len(values) / member.k / 2)
    return np.asarray((masses.sum(axis=1) ** 2 > least * (masses**2).sum(axis=1)).all(axis=0))


def _ascent(sample: Sample, at: Univariate, coordinates: Coordinates, rounds: int) -> Maximum:
    if at.smooth:
        at, value, converged = smooth_ascent(sample, at, coordinates, rounds)
    else:
        at, value, converged = simplex_ascent(sample, at, coordinates)
    return Maximum(sample, at, coordinates, converged, value)


def _at_limits(top: Maximum) -> Univariate:
    """With each parameter on an end of its domain, such as an infinite size, if no worse."""
    at, value = top.distribution, top.log_likelihood
    for name, domain in zip(top.coordinates.names, top.coordinates.domains, strict=True):
        for end in domain.ends:
            limit = top.sample.log_likelihood(at._with(**{name: np.full(len(value), end)}))
            better = ~top.converged & (limit >= value - 1e-9)
            at = at._with(**{name: np.where(better, end, at.params[name])})
    return at


def _leaders(top: Maximum, within: float, count: int) -> Ints:
    """Some distinct searches that have not degenerated, and may yet end highest.

    The best that has converged is always among them.
    """
    heights = np.where(_is_spread(top.distribution, top.sample), top.log_likelihood, -np.inf)
    settled = np.where(top.converged, heights, -np.inf)
    levels, firsts = np.unique(-heights.round(4), return_index=True)
    hopeful = firsts[np.isfinite(levels) & (-levels > settled.max() - within)][:count]
    return np.union1d(hopeful, [settled.argmax()] if settled.max() > -np.inf else hopeful)


def _search(sample: Sample, family: type[Mixed], fixed: dict[str, Any]) -> Maximum | None:
    """A short climb from every start, and longer ones from the few that lead."""
    coordinates, k = Coordinates(family, fixed), family.k
    pilot = _pilot(sample, _PILOT_ROWS * k)
    shares = _divisions(pilot, k, 6 * k if family.smooth else 0)
    if fixed.keys() != family.known().keys():
        shares = np.concatenate([np.roll(shares, turn, axis=1) for turn in range(k)], axis=2)
    top = _ascent(pilot, _starts(pilot, family, fixed, shares), coordinates, 20)
    # In the pilot a row stands for many, so its likelihoods are only roughly in order.
    within = 5 + (0 if pilot is sample else 1e-3 * sample.total[0])
    # A simplex runs to its end the first time, and is slow.
    stages = [(pilot, 5, 30), (sample, 3, 40)] if family.smooth else [(sample, 1, 0)]
    for rows, count, rounds in stages:
        if not (leaders := _leaders(top, within, count)).size:
            return None
        top = _ascent(rows, columns_of(_at_limits(top), leaders), coordinates, rounds)
    regular = top.converged & _is_spread(top.distribution, sample)
    if not regular.any():
        return None
    best = [int(np.where(regular, top.log_likelihood, -np.inf).argmax())]
    at = columns_of(top.distribution, best)
    return Maximum(sample, at, coordinates, regular[best], top.log_likelihood[best])


@np.errstate(all="ignore")
def best_mixture(
    sample: Sample, family: type[Mixed], fixed: dict[str, Any], subject: str
) -> Maximum:
    """The best regular maximum that many starts reach. Raises NoEstimateError if there is none.

    Its components are in ascending order, unless a fixed parameter tells them apart.
    """
    if not Coordinates(family, fixed).names:
        return maximize(sample, family, fixed)
    sample = _MixedSample(**sample._arrays())
    if (top := _search(_sorted(sample), family, fixed)) is None:
        raise NoEstimateError.of(
            subject,
            family.name,
            f"the values do not show {family.k} distinct components. From every start they merged, "
            "or one vanished, ran off or shrank on to a few values. Fit fewer components.",
        )
    at: Any = top.distribution
    told_apart = fixed.keys() != family.known().keys()
    return dataclasses.replace(
        top, sample=sample, distribution=at if told_apart else at._in_order()
    )
