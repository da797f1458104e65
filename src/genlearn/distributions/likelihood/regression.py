"""Regression by maximum likelihood, where parameters are linear in covariates on a link scale.

Each row has a member of its own. `Sample` gives the derivatives by that member's parameters, with
censoring and truncation, and the chain rule carries them to the coefficients.
"""

import contextlib
import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.distributions import Derivatives, Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families.mixed import Mixed
from genlearn.distributions.likelihood.ascent import (
    Ascent,
    Objective,
    ascent_for,
    newton_ascent,
    on_ridge,
)
from genlearn.distributions.likelihood.maximum import NoEstimateError, maximize
from genlearn.distributions.likelihood.members import FIRST_ROUNDS, Wall
from genlearn.distributions.likelihood.mixture_search import best_mixture
from genlearn.distributions.likelihood.sample import THREADED_ROWS, Sample
from genlearn.distributions.likelihood.starts import first_guess
from genlearn.distributions.newton import (
    Expansion,
    differentiate,
    inverse_information,
    weighted_sum,
)

# With their covariates, so many cells stay in cache.
_PIECE_CELLS = 2**14


class _RowCoordinates(Coordinates):
    """One coordinate a parameter, for members (n, m) whose rows share their differences' steps."""

    def __init__(self, family: type[Univariate], fixed: Mapping[str, Any], units: Floats) -> None:
        super().__init__(family, fixed)
        self._units = units
        if self._mixture is None and family._directions:
            self._basis, self._mixture = np.eye(len(units)), np.linalg.inv(self._basis)

    @np.errstate(all="ignore")
    def differentiate(self, at: Any, terms: Callable[[Any], Floats]) -> Derivatives:
        guess = np.tile(3e-3 * self._units, (at.shape_of_parameters[-1], 1))
        return differentiate(lambda step: terms(self.moved(at, step)), guess, self.unitless)


@dataclass(frozen=True, eq=False)
class RowTerms:
    """What sets the rows' parameters apart.

    `terms` has (p, n) for each parameter with covariates: lines that are orthogonal, with a mean
    square of 1. `offsets` (n,) are added to a parameter's terms, and the parameters `exposed` are
    then multiplied by `exposure`.
    """

    terms: dict[str, Floats]
    exposure: Floats | None = None
    exposed: tuple[str, ...] = ()
    offsets: dict[str, Floats] | None = None

    def widest(self, fixed: dict[str, Any]) -> dict[str, Any]:
        """`fixed` at the greatest exposure: one number of trials that allows every row's count."""
        most = 1.0 if self.exposure is None else self.exposure.max()
        return {n: value * most if n in self.exposed else value for n, value in fixed.items()}

    def take(self, which: Any) -> Self:
        exposure = None if self.exposure is None else self.exposure[which]
        # Indexing by numbers would leave the lines strided, which halves the speed of all products.
        terms = {
            name: lines[:, which] if isinstance(which, slice) else lines.take(which, axis=1)
            for name, lines in self.terms.items()
        }
        offsets = self.offsets and {name: values[which] for name, values in self.offsets.items()}
        return type(self)(terms, exposure, self.exposed, offsets)


@dataclass(frozen=True, eq=False)
class RegressionLikelihood(Objective):
    """A point has each free parameter's coefficients in turn, counted in that parameter's `units`.

    So a step of 1 is a large one in any coordinate, whatever the units of values and covariates.
    A parameter without covariates may lie on an end of its domain, at an infinite coordinate.
    """

    sample: Sample
    rows: RowTerms
    family: type[Univariate]
    fixed: dict[str, Any]
    units: Floats

    @cached_property
    def coordinates(self) -> Coordinates:
        return _RowCoordinates(self.family, self.fixed, self.units)

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each free parameter's coefficients stand in a point."""
        names = self.coordinates.names
        stops = np.cumsum([0, *(len(self.rows.terms.get(name, [1])) for name in names)]).tolist()
        return dict(zip(names, itertools.starmap(slice, itertools.pairwise(stops)), strict=True))

    @cached_property
    def unitless(self) -> Bools:
        return np.ones(max(place.stop for place in self.places.values()), dtype=bool)

    @property
    def size(self) -> tuple[int, Floats]:
        return len(self.sample.x), self.sample.total

    def on_boundary(self, points: Floats) -> Bools:
        return np.asarray(np.isinf(points).any(axis=1))

    @property
    @np.errstate(all="ignore")
    def ends(self) -> list[tuple[int, float]]:
        """The coordinates that may be infinite, each with that infinity."""
        return [
            (self.places[name].start, float(domain.unconstrained(np.array(end))))
            for name, domain in zip(self.coordinates.names, self.coordinates.domains, strict=True)
            for end in domain.ends
            if name not in self.rows.terms
        ]

    def take(self, which: Any) -> Self:
        return dataclasses.replace(self, sample=self.sample.rows(which), rows=self.rows.take(which))

    @np.errstate(all="ignore")
    def point_of(self, member: Univariate) -> Floats:
        """The point that comes nearest to giving `member` to each row of ordinary exposure."""
        point, coordinates = np.zeros(len(self.unitless)), self.coordinates
        for name, domain, unit in zip(
            coordinates.names, coordinates.domains, self.units, strict=True
        ):
            value = member.params[name][0]
            if self.rows.exposure is not None and name in self.rows.exposed:
                value = value / self.rows.exposure.mean()
            wanted = domain.unconstrained(value) - (self.rows.offsets or {}).get(name, 0.0)
            lines = self.rows.terms.get(name, np.ones((1, 1)))
            point[self.places[name]] = lines @ np.broadcast_to(wanted, lines.shape[1])
            point[self.places[name]] /= unit * lines.shape[1]
        return point

    @np.errstate(all="ignore")
    def members(self, points: Floats, rows: RowTerms) -> Univariate:
        """For m points and n rows, parameters that broadcast to (n, m)."""
        params, coordinates = dict(self.fixed), self.coordinates
        for name, domain, unit in zip(
            coordinates.names, coordinates.domains, self.units, strict=True
        ):
            linear = unit * points[:, self.places[name]]
            linear = linear @ rows.terms[name] if name in rows.terms else linear
            if rows.offsets and name in rows.offsets:
                linear += rows.offsets[name]
            params[name] = domain.constrained(linear.T)
        if rows.exposure is not None:
            params |= {name: params[name] * rows.exposure[:, None] for name in rows.exposed}
        return unchecked(self.family)(**params)

    @cached_property
    def _kinds(self) -> list[tuple[Sample, RowTerms]]:
        if self.sample.upper is None:
            return [(self.sample, self.rows)]
        return [(kind, self.rows.take(which)) for which, kind in self.sample.by_kind()]

    def _pieces(self, m: int, which: Ints | None) -> Iterator[tuple[Sample, RowTerms]]:
        size = max(_PIECE_CELLS // m, 256)
        for kind, rows in self._kinds:
            sample = kind if which is None else kind.columns(which)
            for start in range(0, len(kind.x), size):
                part = slice(start, start + size)
                yield sample.rows(part), rows.take(part)

    def _gathered(
        self, terms: Floats, derivatives: Derivatives, piece: Sample, rows: RowTerms
    ) -> Expansion:
        """The chain rule, added up over the rows."""
        shape = np.broadcast_shapes(terms.shape, piece.frequencies.shape)
        (first, second), p = derivatives, len(self.unitless)
        score, hessian = np.empty((shape[1], p)), np.empty((shape[1], p, p))
        lines = [rows.terms.get(name, np.ones((1, shape[0]))) for name in self.places]

        def weighted(entry: Any) -> Floats:
            if piece.weights is not None:
                entry = np.where(piece.weights > 0, entry * piece.weights, 0.0)
            return np.broadcast_to(entry, shape).T

        for a, here in enumerate(self.places.values()):
            score[:, here] = weighted(first[a]) @ lines[a].T * self.units[a]
            for b, there in enumerate(list(self.places.values())[: a + 1]):
                bend = weighted(second[a][b])[:, None]
                if len(lines[a]) < len(lines[b]):
                    block = (bend * lines[a]) @ lines[b].T
                else:
                    block = ((bend * lines[b]) @ lines[a].T).mT
                hessian[:, here, there] = block * (self.units[a] * self.units[b])
                hessian[:, there, here] = hessian[:, here, there].mT
        return Expansion(weighted_sum(terms, piece.weights, shape), score, hessian)

    def _total(self, points: Floats, which: Ints | None, *, scatter: bool) -> Expansion:
        # Each thread has its own floating-point settings.
        @np.errstate(all="ignore")
        def of(part: tuple[Sample, RowTerms]) -> Expansion:
            piece, at = part[0], self.members(points, part[1])
            first, second = piece.derivatives(at, self.coordinates)
            if scatter:
                second = [[a * b for b in first] for a in first]
            return self._gathered(piece.terms(at), (first, second), *part)

        threads = None if len(self.sample.x) > THREADED_ROWS else 1
        with serial_blas(), np.errstate(all="ignore"):
            parts = ordered_map(of, self._pieces(len(points), which), threads)
            return functools.reduce(operator.add, parts).without(np.isinf(points))

    def expand(self, points: Floats, which: Ints | None = None) -> Expansion:
        expansion = self._total(points, which, scatter=False)
        if len(points) == 1:
            self._latest[:] = [(points[0].copy(), -expansion.hessian[0])]
        return expansion

    @cached_property
    def _latest(self) -> list[tuple[Floats, Floats]]:
        """The last single point that was expanded, and the information there."""
        return []

    @np.errstate(all="ignore")
    def information(self, point: Floats) -> Floats:
        """The observed information, (p, p).

        Where many rows make it dear, that of the search's last round serves if it is good to five
        digits, as it is after a step that changes a row's log likelihood by no more than that.
        """
        for near, information in self._latest if len(self.sample.x) > 10**5 else ():
            if abs((point - near) @ information @ (point - near)) < 1e-10 * self.sample.total[0]:
                return information
        return np.asarray(-self.expand(point[None]).hessian[0])

    def score_scatter(self, point: Floats) -> Floats:
        """The weighted sum of each row's score times itself, (p, p)."""
        return np.asarray(self._total(point[None], None, scatter=True).hessian[0])


# A long sample is first fitted on this many rows, which leaves two or three steps on them all.
_PILOT_ROWS = 2**13
# With a variance this large, in a regression's own units, a coefficient is on an endless plain.
_FLAT = 1e6


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Where the search on `objective` ended, having set out from `start`."""

    objective: RegressionLikelihood
    start: Floats
    point: Floats
    log_likelihood: float
    arrived: bool

    @cached_property
    def _inverse_information(self) -> Floats:
        objective, held = self.objective, np.isinf(self.point)
        sample = objective.sample
        member = objective.members(self.point[None], objective.rows.take([0]))
        expected = sample.plain and member._derivatives(sample.x[:1]) is not None
        if expected or self.ascent is newton_ascent:
            return inverse_information(objective.information(self.point))
        # Differences across a kink say nothing of curvature, but the scores' scatter does.
        return inverse_information(objective.score_scatter(self.point) + 2 * np.diag(held))

    def covariance(self) -> Floats:
        """In the coordinates, with zeros for one that a boundary holds."""
        free = np.isfinite(self.point)
        return np.where(np.outer(free, free), self._inverse_information, 0.0)

    @np.errstate(all="ignore")
    def row_scores(self) -> Floats:
        objective = self.objective
        first = objective.sample.derivatives(self.members, objective.coordinates)[0]
        scores = np.empty((len(self.point), len(objective.sample.x)))
        for (name, place), slopes, unit in zip(
            objective.places.items(), first, objective.units, strict=True
        ):
            np.multiply(objective.rows.terms.get(name, 1.0), unit * slopes.T, out=scores[place])
        scores[np.isinf(self.point)] = 0.0
        return scores

    @property
    def ascent(self) -> Ascent:
        return ascent_for(self.objective.family)

    @cached_property
    def centre(self) -> tuple[Floats, Floats]:
        centre, held = self.point.copy(), np.isinf(self.point)
        if not held.any():
            return centre, self.covariance()
        for j in np.flatnonzero(held):
            trials = np.tile(centre, (28, 1))
            trials[:, j] = np.sign(centre[j]) * np.arange(-4, 24)
            likely = self.objective.expand(trials).value > self.log_likelihood - 0.02
            centre = trials[np.argmax(likely) if likely.any() else -1]
        information = self.objective.information(centre)
        information = np.where(np.outer(~held, ~held), information, np.diag(held))
        return centre, inverse_information(information)

    @np.errstate(all="ignore")
    def refitted(self, objective: RegressionLikelihood, count: int) -> tuple[Floats, Bools]:
        """The maxima for `count` samples like this one, and which of them were found."""
        points, value, found = self.ascent(objective, np.tile(self.centre[0], (count, 1)), 60)
        for j, end in objective.ends:
            if not found.all():
                trials = points.copy()
                trials[:, j] = end
                limits, reached, arrived = self.ascent(objective, trials, 60)
                better = ~found & arrived & (reached >= value - 1e-6)
                points[better], found[better] = limits[better], True
        return points, found

    @property
    def members(self) -> Univariate:
        """Each row's own, (n, 1)."""
        return self.objective.members(self.point[None], self.objective.rows)

    @property
    def at_pole(self) -> bool:
        """Whether some row has an infinite density at an end of the support that can move."""
        wall = Wall.of(self.objective.sample, self.objective.coordinates, self.members)
        return wall is not None and bool(wall.bars(self.members).any())

    @cached_property
    @np.errstate(all="ignore")
    def collapsed(self) -> bool:
        """Whether a mixture has a component on so few rows that its terms can all but meet them."""
        if not issubclass(self.objective.family, Mixed):
            return False
        mixture: Any = self.members
        sample = dataclasses.replace(self.objective.sample, floor=None, ceiling=None)
        shares = mixture._shares([sample.terms(member) for member in mixture._members])[1]
        return bool(
            (shares * sample.frequencies).sum(axis=1).min() < 3 * len(self.point) / mixture.k
        )

    @cached_property
    def _is_on_ridge(self) -> bool:
        top = self.point[None], np.array([self.log_likelihood]), self.covariance()[None]
        return self.objective.family.smooth and bool(on_ridge(self.objective, *top)[0])

    @property
    def converged(self) -> bool:
        # Rounding alone can make a top, on the plain where some rows are all but certain.
        flat = _FLAT * max(1.0, 1 / self.objective.sample.total[0])
        return (
            self.arrived
            and bool(np.diagonal(self.covariance()).max() < flat)
            and not self.collapsed
            and not self._is_on_ridge
        )


def _climb(objective: RegressionLikelihood, start: Floats, max_iter: int = 100) -> Coefficients:
    def after(point: Floats, rounds: int) -> Coefficients:
        points, value, arrived = ascent_for(objective.family)(objective, point[None], rounds)
        return Coefficients(objective, start, points[0], float(value[0]), bool(arrived[0]))

    top = after(start, FIRST_ROUNDS)
    if top.arrived or top.at_pole:
        return top
    return after(top.point, max_iter)


def _with_ends(top: Coefficients) -> Coefficients:
    """Where the search fails, each end that belongs to a constant parameter's domain is tried."""
    for j, end in top.objective.ends:
        if not top.converged:
            point = top.point.copy()
            point[j] = end
            limit, slack = _climb(top.objective, point), 1e-6 + 1e-12 * abs(top.log_likelihood)
            if limit.converged and limit.log_likelihood >= top.log_likelihood - slack:
                top = limit
    return top


def _constant_members(
    sample: Sample, family: type[Univariate], fixed: dict[str, Any]
) -> Iterator[Univariate]:
    """The fit without covariates, if it lies within the domains, and then a guess."""
    if issubclass(family, Mixed):
        with contextlib.suppress(NoEstimateError):
            yield best_mixture(sample, family, fixed, "").distribution
    top = maximize(sample, family, fixed)
    if top.converged[0] and not top.coordinates.on_boundary(top.distribution).any():
        yield top.distribution
    yield first_guess(family, sample, fixed)


def _units(sample: Sample, member: Univariate, coordinates: Coordinates) -> Floats:
    """1 for a logarithm, and for a real parameter the change that one row can tell."""
    information = np.diagonal(sample.score_scatter(member, coordinates)[0]) / sample.total[0]
    return np.where(coordinates.unitless | ~(information > 0), 1.0, information**-0.5)


@np.errstate(all="ignore")
def maximize_regression(
    sample: Sample,
    rows: RowTerms,
    family: type[Univariate],
    fixed: dict[str, Any],
) -> Coefficients:
    n, coordinates, tops = len(sample.x), Coordinates(family, fixed), []
    few: Any = slice(None)
    if n > 4 * _PILOT_ROWS:
        few = np.sort(np.random.default_rng(0).integers(n, size=_PILOT_ROWS))
    for member in _constant_members(sample.rows(few), family, rows.widest(fixed)):
        units = _units(sample.rows(few), member, coordinates)
        objective = RegressionLikelihood(sample, rows, family, fixed, units)
        point = constant = objective.point_of(member)
        if n > 4 * _PILOT_ROWS and (pilot := _climb(objective.take(few), point, 15)).converged:
            point = pilot.point
        top = _with_ends(_climb(objective, point))
        if top.converged:
            return top
        tops.append(dataclasses.replace(top, start=constant))
    return max(tops, key=lambda top: top.log_likelihood)
