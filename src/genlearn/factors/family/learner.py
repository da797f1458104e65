"""Learning independent columns of any one family.

Where a component's own cells give no estimate, as one value gives no spread, it borrows one more
row, which is distributed as the whole column. With no cell at all, that is the pooled estimate.
"""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.core.messages import show
from genlearn.core.newton import inverse_information
from genlearn.core.reach import Shares
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.factors.family.independent import Independent
from genlearn.factors.learner import Learner
from genlearn.factors.normal.diagonal_learner import moments_of
from genlearn.factors.statistics import Moments, Move, Statistics
from genlearn.likelihood.starts import start_from_moments
from genlearn.tables.schema import Schema

Params = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Sufficient(Statistics):
    """The moments of the values themselves, and of each statistic that a family asks for."""

    values: Moments
    statistics: tuple[Moments, ...]

    def __add__(self, other: Self) -> Self:
        pairs = zip(self.statistics, other.statistics, strict=True)
        return type(self)(self.values + other.values, tuple(a + b for a, b in pairs))

    def moved(self, move: Move) -> Self:
        return type(self)(self.values.moved(move), tuple(m.moved(move) for m in self.statistics))


def with_borrowed_row(moments: Moments, borrowed: Bools) -> Moments:
    pooled, row = moments.pooled(), borrowed.astype(np.float64)
    return moments + Moments(row, row * pooled.mean, row * pooled.variance)


def allowed(family: type[Univariate], params: Params) -> Bools:
    return np.asarray(np.all([d.contains(params[n]) for n, d in family.domains().items()], axis=0))


@dataclass(frozen=True, eq=False)
class FamilyLearner(Learner[Sufficient, Independent]):
    """`fixed` has the parameters that are given, which include all that the family never fits."""

    schema: Schema
    family: type[Univariate]
    fixed: dict[str, Any]

    @property
    def name(self) -> str:
        given = ", ".join(f"{name}={float(value)!r}" for name, value in sorted(self.fixed.items()))
        return f"{self.family.name}({given})"

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.family, self.fixed)

    def column_name(self, j: int | np.integer) -> str:
        return show(self.schema.cell_name(self.columns[j]))

    @abstractmethod
    def _statistics(self, x: Floats) -> tuple[Floats, ...]: ...

    def _require_support(self, x: Floats) -> None:
        support = self.family._support_given(self.fixed)
        outside = np.isfinite(x) & ~support.contains(x)
        if outside.any():
            i, j = np.argwhere(outside)[0]
            raise ValueError(
                f"Column {self.column_name(j)} holds {show(x[i, j])}, but values of the "
                f"{self.family.name} family must be {support.description}. Correct the "
                "cell, leave it empty, or choose another family."
            )

    @np.errstate(all="ignore")
    def summarize(self, x: Floats, shares: Shares, at: Independent | None) -> Sufficient:
        self._require_support(x)
        values, empty = moments_of(x, shares), np.isnan(x)
        statistics = (
            values if own is x else moments_of(np.where(empty, np.nan, own).copy("C"), shares)
            for own in self._statistics(x)
        )
        return Sufficient(values, tuple(statistics))

    def _spread(self, member: Univariate, shape: tuple[int, ...]) -> Params:
        return {name: np.broadcast_to(own, shape).copy() for name, own in member.params.items()}

    @np.errstate(all="ignore")
    def _at_rest(self, pooled: Moments) -> Params:
        """For columns with no spread, a member that keeps close to their one value, if any."""
        support = self.family.support
        value = np.where(pooled.count > 0, pooled.mean, support.constrained(np.zeros(1)))
        value = np.where(value > support.low, value, value + 1e-9)
        centre = self.family._transform(value)
        variance = (1e-6 * np.where(centre == 0, 1.0, centre)) ** 2
        member = start_from_moments(self.family, centre, variance, self.fixed)
        return self._spread(member, value.shape)

    def _factor(
        self, values: Moments, params: Params, found: Bools, stderr: Params, borrowed: Bools
    ) -> Independent:
        """Only a column with no spread may lack an estimate, and it is then ignored."""
        pooled = values.pooled()
        idle = ~found.all(axis=0) | (pooled.count == 0)
        if idle.any():
            rest = self._at_rest(pooled)
            params = {name: np.where(idle, rest[name], own) for name, own in params.items()}
            if (failed := idle & ((pooled.scatter > 0) | ~allowed(self.family, rest))).any():
                raise ValueError(
                    f"Column {self.column_name(failed.argmax())} has no {self.family.name} "
                    "estimate: the likelihood has no finite maximum, even over all classes. "
                    "gl.fit on the column says why. Choose another family."
                )
        return Independent(self.columns, self.family(**params), stderr, borrowed, idle)


@dataclass(frozen=True, eq=False)
class ClosedFormLearner(FamilyLearner):
    """For a family with sufficient statistics.

    With `smoothing`, a component also borrows where its estimate would allow only one value, as
    the Poisson rate 0 does: one cell would otherwise rule a class out against all other evidence.
    """

    smoothing: float = 1.0

    @staticmethod
    @np.errstate(all="ignore")
    def suits(family: type[Univariate], fixed: dict[str, Any]) -> bool:
        return bool(family._sufficient(np.ones((1, 1)))) and fixed.keys() == family.known().keys()

    def _statistics(self, x: Floats) -> tuple[Floats, ...]:
        return self.family._sufficient(x)

    def _solved(self, statistics: Sufficient, borrowed: Bools) -> Univariate:
        lent = (with_borrowed_row(own, borrowed) for own in statistics.statistics)
        moments = [(own.mean, own.variance) for own in lent]
        member = unchecked(self.family)._from_moments(*moments, **self.fixed)
        return member._with(**self._spread(member, borrowed.shape))

    @np.errstate(all="ignore")
    def estimate(self, statistics: Sufficient, at: Independent | None) -> Independent:
        values, coordinates = statistics.values, self.coordinates
        borrowed = values.count == 0
        member = self._solved(statistics, borrowed)
        borrowed |= ~allowed(self.family, member.params)
        if self.smoothing:
            certain = (values.scatter == 0) & coordinates.on_boundary(member).any(axis=-1)
            borrowed |= certain & (values.pooled().scatter > 0)
        if at is not None and at.borrowed is not None:
            # EM settles only if the same components borrow at every step.
            borrowed |= at.borrowed
        member = self._solved(statistics, borrowed)
        found = allowed(self.family, member.params)
        factor = self._factor(values, member.params, found, {}, borrowed)
        return dataclasses.replace(factor, stderr=self._errors(factor.distribution, values.count))

    def _errors(self, member: Univariate, count: Floats) -> Params:
        """At the estimate of an exponential family, observed and expected information agree."""
        names = self.coordinates.names
        if not member.regular:
            return {name: np.full(count.shape, np.nan) for name in names}
        inverse = inverse_information(member.fisher_information())
        return {name: np.sqrt(inverse[..., a, a] / count) for a, name in enumerate(names)}
