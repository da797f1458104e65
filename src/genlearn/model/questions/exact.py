"""Exact answers from a mixture: sums over components of the probabilities of boxes.

Drawn numbers are rounded, and reflected at a column's limits. So a range of values stands for the
interval that rounds to it, and for that interval's mirror images.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from functools import cache
from typing import cast

import numpy as np
import scipy

from genlearn.core.arrays import Floats
from genlearn.distributions import Univariate
from genlearn.distributions.families import Binomial, Normal
from genlearn.mixture.factors.base import Allowed, CellFactor, Conditional
from genlearn.mixture.factors.family import FamilyConditional
from genlearn.mixture.factors.normal import NormalConditional, NormalFactor
from genlearn.mixture.factors.stated import StatedCounts
from genlearn.mixture.joint import Given, Joint, impossible
from genlearn.model.questions.conditions import Event
from genlearn.model.questions.laws import UNBOUNDED, Atoms, Law, Reflected, reflections
from genlearn.rules.base import LABEL
from genlearn.table.survey import Limit

# By cell, alternatives that exclude each other.
Choices = Mapping[int, Sequence[Allowed]]


class NoClosedFormError(Exception):
    """The answer has to come from draws."""


# The nodes along each side of a cube of so many dimensions.
_NODES = {1: 241, 2: 61, 3: 31}
_MOST_BOXES, _MOST_REFLECTIONS = 64, 16
_LINE = -np.inf, np.inf


@cache
def _cube(dimensions: int) -> tuple[Floats, Floats]:
    """Tanh-sinh quadrature on the unit cube: points (dimensions, n), and their log weights."""
    if dimensions not in _NODES:
        raise NoClosedFormError
    t = np.linspace(-2.9, 2.9, _NODES[dimensions])
    points = scipy.special.expit(np.pi * np.sinh(t))
    weights = np.cosh(t) * points * points[::-1]
    places = np.indices((len(t),) * dimensions).reshape(dimensions, -1)
    return points[places], np.log(weights / weights.sum())[places].sum(axis=0)


class _Nodes:
    """Stands for a random stream, so that a sampler's proposals become a quadrature's points."""

    def __init__(self, points: Floats) -> None:
        self.lines = iter(points)

    def random(self, n: int) -> Floats:
        return next(self.lines, np.full(n, 0.5))


def _in_box(part: NormalConditional, dimensions: int) -> tuple[Floats, Floats]:
    """Standard scores within the ranges, and log weights that add up to the chance of accepting.

    This is Genz's separation of variables. The last score has no effect on the weights.
    """
    points, log_weights = _cube(dimensions)
    z, log_chance = part.box.propose(len(log_weights), cast(np.random.Generator, _Nodes(points)))
    return z, log_chance + log_weights


def _binomial(factor: StatedCounts, c: int, at: int) -> Univariate:
    return Binomial(trials=factor.trials[[c]], p=factor.probabilities[[c], at])


def _log_mass(part: Conditional) -> float:
    if isinstance(part, NormalConditional) and len(part.ranged) > 1 and part.log_mass > -np.inf:
        weights = _in_box(part, len(part.ranged) - 1)[1]
        return float(part.log_mass + np.logaddexp.reduce(weights))
    return float(part.log_mass)


def _box_masses(factor: CellFactor, box: Mapping[int, Allowed]) -> list[float]:
    """log p(box | component), which is a density in each cell that has one value."""
    components = range(factor.k)
    if isinstance(factor, StatedCounts):
        if len(box) > 1:
            raise NoClosedFormError
        ((at, ends),) = box.items()
        return [FamilyConditional(_binomial(factor, c, at), {0: ends}).log_mass for c in components]
    return [_log_mass(part) for part in factor.conditionals(components, box)]


def _within(factor: CellFactor, choices: Choices) -> dict[int, Sequence[Allowed]]:
    return {at: choices[j] for at, j in enumerate(factor.columns.tolist()) if j in choices}


def _log_masses(factor: CellFactor, choices: Choices) -> Floats:
    """log p(the factor's cells meet the choices | component), of shape (k,)."""
    within, total = _within(factor, choices), np.zeros(factor.k)
    for places in [[at] for at in within] if factor.independent or not within else [list(within)]:
        boxes = list(itertools.product(*(within[at] for at in places)))
        if len(boxes) > _MOST_BOXES:
            raise NoClosedFormError
        masses = [_box_masses(factor, dict(zip(places, box, strict=True))) for box in boxes]
        total += np.logaddexp.reduce(np.reshape(masses, (-1, factor.k)), initial=-np.inf)
    return total


def _span(factor: CellFactor, at: int) -> tuple[float, float]:
    """Where a cell's values lie, unless the conditions are extreme."""
    if isinstance(factor, NormalFactor):
        reach = 7 * np.sqrt(factor.variance[:, at])
        return (factor.mean[:, at] - reach).min(), (factor.mean[:, at] + reach).max()
    assert factor.support is not None
    return factor.support.low, factor.support.high


class Conditioned:
    """A mixture under the conditions that are `given`. Methods may raise `NoClosedFormError`."""

    def __init__(self, joint: Joint, given: Given) -> None:
        self.joint, self.given = joint, given
        self.labels = joint.owners if given.by_class else np.arange(joint.k)
        self.choices = {j: [condition.allowed] for j, condition in given.conditions.items()}
        self.log_priors = np.where(given.labels[self.labels], joint.log_weights, -np.inf)
        self.by_factor = [_log_masses(factor, self.choices) for factor in joint.cell_factors]
        self.log_total = np.logaddexp.reduce(self.log_priors + sum(self.by_factor))
        if not np.isfinite(self.log_total):
            raise impossible("this combination", "Drop a condition or widen a range.")

    def _shares(self, changes: Choices) -> Floats:
        """p(component, changes | given), where `changes` replace the conditions on their cells."""
        scores = self.log_priors - self.log_total
        for factor, masses in zip(self.joint.cell_factors, self.by_factor, strict=True):
            changed = _within(factor, changes)
            scores = scores + (
                _log_masses(factor, {**self.choices, **changes}) if changed else masses
            )
        return np.asarray(np.exp(scores))

    def _find(self, cell: int) -> tuple[CellFactor, int]:
        factor = next(factor for factor in self.joint.cell_factors if cell in factor.columns)
        return factor, int(np.searchsorted(factor.columns, cell))

    def _reflections(self, cell: int) -> list[tuple[float, float]]:
        """Those that matter. A cell with a condition is drawn within it, and is not reflected."""
        limit, (factor, at) = self.given.limits[cell], self._find(cell)
        if limit.far:
            raise NoClosedFormError
        (low, high), (start, stop) = _span(factor, at), limit.edges
        if cell in self.choices:
            return [(0.0, 1.0)]
        if stop - start < UNBOUNDED and high - low > _MOST_REFLECTIONS * (stop - start):
            raise NoClosedFormError
        maps = [(0.0, 1.0)] if start <= low and high <= stop else reflections(limit, low, high)
        ends = [offset + sign * edge for offset, sign in maps for edge in (start, stop)]
        covered = min(ends), max(ends)
        # Conditions on correlated cells may move this one beyond its usual span.
        may_move = not factor.independent and covered != _LINE and _within(factor, self.choices)
        if may_move and self._shares({cell: [covered]}).sum() < 1 - 1e-7:
            raise NoClosedFormError
        return maps

    def _intervals(self, cell: int, limit: Limit) -> list[Allowed]:
        """The unrounded values that are drawn as those of `limit`."""
        low, high = limit.edges
        if limit.low > limit.high or not low < high:
            return []
        images = (
            sorted((at + sign * low, at + sign * high)) for at, sign in self._reflections(cell)
        )
        return [(start, stop) for start, stop in images if start < stop]

    def probability(self, event: Event) -> float:
        counted, changes = np.ones(self.joint.k), dict[int, Sequence[Allowed]]()
        for cell, allowed in event.items():
            assert allowed is not None
            if not isinstance(allowed, tuple):
                if cell == LABEL:
                    counted *= allowed[self.labels]
                else:
                    changes[cell] = [allowed & np.asarray(self.choices.get(cell, [True])[0])]
            elif (limit := self.given.limits[cell]).low < limit.high:
                changes[cell] = self._intervals(cell, limit.within(*allowed))
            else:
                counted *= allowed[0] <= limit.low <= allowed[1]
        return float(np.clip(self._shares(changes) @ counted, 0, 1))

    def _normal_members(self, factor: NormalFactor, at: int, shares: Floats) -> list[Floats]:
        """The weights, means and variances of the normals that make up a cell's distribution.

        Ranges on correlated cells give each component a normal at each node of a quadrature.
        """
        others = {place: ends for place, (ends,) in _within(factor, self.choices).items()}
        is_cut = others.pop(at, None) is not None
        found = []
        for c in np.flatnonzero(shares).tolist():
            part = cast(NormalConditional, factor.conditional(c, others))
            weights, means, variance = np.ones(1), part.mean[[at]], part.spread[at] ** 2
            if part.root is not None:
                ranged, free = np.split(part.root[at], [len(part.ranged)])
                variance = free @ free
                # Nodes resolve only what the cell's own noise smooths, and not a far tail.
                if part.ranged and (is_cut or len(ranged) > 2 or 50 * variance < ranged @ ranged):
                    raise NoClosedFormError
                if part.ranged:
                    z, log_weights = _in_box(part, len(ranged))
                    weights, means = scipy.special.softmax(log_weights), means + ranged @ z
            found.append(np.broadcast_arrays(shares[c] * weights, means, variance))
        return list(np.hstack(found))

    def _members(self, cell: int) -> list[tuple[Floats, Univariate]]:
        """The cell's mixture under the conditions on all other cells."""
        factor, at = self._find(cell)
        scores = self.log_priors
        others = {j: choice for j, choice in self.choices.items() if j != cell}
        for other, masses in zip(self.joint.cell_factors, self.by_factor, strict=True):
            scores = scores + (_log_masses(other, others) if other is factor else masses)
        shares = scipy.special.softmax(scores)
        if isinstance(factor, NormalFactor):
            weights, means, variances = self._normal_members(factor, at, shares)
            return [(weights, Normal(mean=means, variance=variances))]
        present = np.flatnonzero(shares).tolist()
        if isinstance(factor, StatedCounts):
            if _within(factor, others):
                raise NoClosedFormError
            return [(shares[[c]], _binomial(factor, c, at)) for c in present]
        members = []
        for c in present:
            family = cast(FamilyConditional, factor.conditional(c, {})).distribution
            params = {name: value[[at]] for name, value in family.params.items()}
            members.append((shares[[c]], dataclasses.replace(family, **params)))
        return members

    def law(self, cell: int, n_levels: int) -> Law:
        """The distribution of a cell with so many levels, or with 0 of a number."""
        codes = np.arange(n_levels, dtype=np.float64)
        if cell == LABEL:
            return Atoms.of_masses(codes, self._shares({}) @ (self.labels[:, None] == codes))
        if n_levels:
            factor, at = self._find(cell)
            table = np.diff(factor.cdf(at, np.append(-1.0, codes)))
            table *= np.asarray(self.choices.get(cell, [True])[0])
            totals = table.sum(axis=1)
            return Atoms.of_masses(codes, self._shares({}) / np.where(totals, totals, 1) @ table)
        limit = self.given.limits[cell]
        if not limit.low < limit.high:
            return Atoms(np.array([limit.low]), np.ones(1))
        ends = limit.edges if cell in self.choices else _LINE
        law = Reflected(self._members(cell), ends, limit, self._reflections(cell))
        if law.total < 1e-280:
            raise NoClosedFormError
        return law
