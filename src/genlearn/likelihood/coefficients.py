"""The maximum of a regression's likelihood."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core import Floats
from genlearn.core.newton import inverse_information
from genlearn.distributions import Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families.mixed import Mixed
from genlearn.likelihood.ascent import Ascent, kinked_ascent, newton_ascent
from genlearn.likelihood.diagnosis import NoEstimateError
from genlearn.likelihood.ends import FIRST_ROUNDS, Wall
from genlearn.likelihood.guesses import first_guess
from genlearn.likelihood.maximum import maximize
from genlearn.likelihood.mixture_search import best_mixture
from genlearn.likelihood.regression import RegressionLikelihood, RowTerms
from genlearn.likelihood.sample import Sample

# A long sample is first fitted on this many rows, which leaves two or three steps on them all.
_PILOT_ROWS = 2**13
# With a variance this large, in a regression's own units, a coefficient is on an endless plain.
_FLAT = 1e6


def ascent_for(family: type[Univariate]) -> Ascent:
    return kinked_ascent if family.regular and not family.smooth else newton_ascent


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
        if expected or ascent_for(objective.family) is newton_ascent:
            return inverse_information(objective.information(self.point))
        # Differences across a kink say nothing of curvature, but the scores' scatter does.
        return inverse_information(objective.score_scatter(self.point) + 2 * np.diag(held))

    def covariance(self, *, sandwich: bool = False) -> Floats:
        """In the coordinates, with zeros for one that a boundary holds."""
        inverse, free = self._inverse_information, np.isfinite(self.point)
        if sandwich:
            inverse = inverse @ self.objective.score_scatter(self.point) @ inverse
        return np.where(np.outer(free, free), inverse, 0.0)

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
        shares = mixture._shares([sample.terms(own) for own in mixture._members])[1]
        return bool(
            (shares * sample.frequencies).sum(axis=1).min() < 3 * len(self.point) / mixture.k
        )

    @property
    def converged(self) -> bool:
        # Rounding alone can make a top, on the plain where some rows are all but certain.
        flat = _FLAT * max(1.0, 1 / self.objective.sample.total[0])
        return (
            self.arrived
            and bool(np.diagonal(self.covariance()).max() < flat)
            and not self.collapsed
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
    for member in _constant_members(sample.rows(few), family, fixed):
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
