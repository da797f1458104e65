"""Learning independent columns of a family: by sufficient statistics, or by Newton's method.

Where a component's own cells give no estimate, as one value gives no spread, it borrows one more
row, which is distributed as the whole column. With no cell at all, that is the pooled estimate.

Without sufficient statistics, the search is that of `fit`. It runs on a bounded sample of the rows,
and from there Newton's method goes over all, with the score and the Hessian as its statistics.
"""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.levels import Level
from genlearn.core.membership import Shares
from genlearn.core.messages import show, show_all
from genlearn.core.records import record
from genlearn.distributions import Univariate
from genlearn.distributions.base import unchecked
from genlearn.distributions.coordinates import Coordinates
from genlearn.distributions.families.bernoulli import Bernoulli
from genlearn.distributions.likelihood.maximum import Maximum, maximize
from genlearn.distributions.likelihood.members import columns_of, with_columns
from genlearn.distributions.likelihood.sample import Sample
from genlearn.distributions.likelihood.starts import start_from_moments, typical_values
from genlearn.distributions.newton import Expansion, inverse_information
from genlearn.io.sources.base import Block, Pick, Source, pick_at_most
from genlearn.mixture.factors.base import Learner
from genlearn.mixture.factors.family import Independent
from genlearn.mixture.factors.normal_learners import moments_of
from genlearn.mixture.factors.statistics import Moments, Move, Statistics
from genlearn.table.schema import Schema

Params = dict[str, Floats]


@record("sufficient")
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
        values, missing = moments_of(x, shares), np.isnan(x)
        statistics = (
            values
            if statistic is x
            else moments_of(np.where(missing, np.nan, statistic).copy("C"), shares)
            for statistic in self._statistics(x)
        )
        return Sufficient(values, tuple(statistics))

    def _spread(self, member: Univariate, shape: tuple[int, ...]) -> Params:
        return {name: np.broadcast_to(value, shape).copy() for name, value in member.params.items()}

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
            params = {name: np.where(idle, rest[name], value) for name, value in params.items()}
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
        lent = (with_borrowed_row(statistic, borrowed) for statistic in statistics.statistics)
        moments = [(lender.mean, lender.variance) for lender in lent]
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


@dataclass(frozen=True, eq=False)
class BernoulliLearner(Learner[Moments, Independent]):
    """The share of ones, after adding `smoothing` to the counts of both outcomes."""

    smoothing: float = 1.0

    name = "bernoulli"

    def summarize(self, x: Floats, shares: Shares, at: Independent | None) -> Moments:
        # Measured from zero, a column of zeros or of ones has a mean of exactly 0 or 1.
        return moments_of(x, shares, np.zeros((shares.membership.k, x.shape[1])))

    def estimate(self, statistics: Moments, at: Independent | None) -> Independent:
        pooled, seen = statistics.pooled(), statistics.count > 0
        count = np.where(seen, statistics.count, pooled.count)
        ones = count * np.where(seen, statistics.mean, pooled.mean)
        p = ratio(ones + self.smoothing, count + 2 * self.smoothing)
        return Independent(self.columns, Bernoulli(p=np.clip(p, 0, 1)))

    def penalty(self, factor: Independent) -> float:
        if not self.smoothing:
            return 0.0
        both = factor.distribution.log_prob(0.0) + factor.distribution.log_prob(1.0)
        return self.smoothing * float(both.sum())


class Pairs(NamedTuple):
    """m samples, each of one component in one cell.

    A row of that component counts `member` times, and every row `lent` times more.
    """

    component: Ints
    cell: Ints
    member: Floats
    lent: Floats

    def some(self, which: Any) -> "Pairs":
        return Pairs(*(array[which] for array in self))

    def samples(self, block: Block) -> Iterator[tuple[Ints, Sample]]:
        """Component by component, the pairs that have a cell in the block, and their sample."""
        assert block.labels is not None
        for c in np.unique(self.component):
            which, inside = np.flatnonzero(self.component == c), block.labels == c
            rows = np.flatnonzero(inside | self.lent[which].any())
            x = block.cells[np.ix_(rows, self.cell[which])]
            weights = (inside[rows, None] * self.member[which] + self.lent[which]) * ~np.isnan(x)
            weights *= 1.0 if block.weights is None else block.weights[rows, None]
            if (seen := weights.any(axis=0)).any():
                x, weights = x[:, seen], weights[:, seen]
                # A sample has no missing cell, so a value of its own takes that place, unweighted.
                filler = np.take_along_axis(x, weights.argmax(axis=0)[None], axis=0)
                x = np.where(weights > 0, x, filler)
                yield which[seen], Sample(x, None if (weights == 1).all() else weights)


def _log_likelihood(pairs: Pairs, at: Univariate, block: Block) -> Floats:
    total = np.zeros(len(pairs.cell))
    for which, sample in pairs.samples(block):
        total[which] = sample.log_likelihood(columns_of(at, which))
    return total


def _expansion(pairs: Pairs, at: Univariate, coordinates: Coordinates, block: Block) -> Expansion:
    m, q = len(pairs.cell), len(coordinates.names)
    value, score, hessian = np.zeros(m), np.zeros((m, q)), np.zeros((m, q, q))
    for which, sample in pairs.samples(block):
        part = sample.expand(columns_of(at, which), coordinates)
        value[which], score[which], hessian[which] = part.value, part.score, part.hessian
    return Expansion(value, score, hessian)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReducedSample(Sample):
    """Samples whose rows stay in a source: a step of Newton's method is one pass for them all.

    `x` holds only some typical values of each, for a start, and `count` has their weights.
    """

    source: Source
    pairs: Pairs
    count: Floats

    @property
    def width(self) -> int:
        return len(self.count)

    @property
    def plain(self) -> bool:
        """No formula may take `x` for the whole sample."""
        return False

    @property
    def total(self) -> Floats:
        return self.count

    def columns(self, which: Any) -> Self:
        return dataclasses.replace(
            self, x=self.x[:, which], pairs=self.pairs.some(which), count=self.count[which]
        )

    def log_likelihood(self, at: Univariate) -> Floats:
        return self.source.reduce(functools.partial(_log_likelihood, self.pairs, at))

    def expand(self, at: Univariate, coordinates: Coordinates) -> Expansion:
        return self.source.reduce(functools.partial(_expansion, self.pairs, at, coordinates))


SAMPLE_ROWS = 20_000
# The weights of a class's own rows, and of all rows together, in the order they are tried.
_LOANS = ((1.0, 0.0), (1.0, 1.0), (0.0, 1.0))


def bounded_sample(source: Source) -> Pick:
    """All labelled rows if they are few, and otherwise some of every class."""
    if source.n_rows <= SAMPLE_ROWS:
        return Pick(np.append(np.ones(source.n_classes), 0.0), 0)
    return pick_at_most(source.class_sizes(), SAMPLE_ROWS, SAMPLE_ROWS // 40, seed=0)


@dataclass(frozen=True, eq=False)
class _Found:
    """Arrays with a last axis of pairs, filled in as maxima are found."""

    params: Params
    stderr: Params
    converged: Bools
    typical: Floats

    @classmethod
    def blank(cls, learner: FamilyLearner, m: int) -> "_Found":
        params, stderr = (
            {name: np.full(m, np.nan) for name in names}
            for names in (learner.family.domains(), learner.coordinates.names)
        )
        return cls(params, stderr, np.zeros(m, dtype=bool), np.full((11, m), np.nan))

    def put(self, which: Any, params: Params, stderr: Params, converged: Bools) -> None:
        for old, new in ((self.params, params), (self.stderr, stderr)):
            for name, values in new.items():
                old[name][which] = values
        self.converged[which] = converged

    def put_maximum(self, which: Any, top: Maximum) -> None:
        stderr = top.stderr() if self.stderr else {}
        self.put(which, top.distribution.params, stderr, top.converged)


def _at_hand(learner: FamilyLearner, pairs: Pairs, near: Univariate | None, block: Block) -> _Found:
    found = _Found.blank(learner, len(pairs.cell))
    for which, sample in pairs.samples(block):
        start = near and columns_of(near, which)
        found.put_maximum(which, maximize(sample, learner.family, learner.fixed, start))
        if learner.family.smooth:
            found.typical[:, which] = typical_values(sample.x, sample.weights)
    return found


def _one_column(cell: int, block: Block) -> Block:
    return block._replace(cells=block.cells[:, [cell]])


@dataclass(frozen=True, eq=False)
class NewtonLearner(FamilyLearner):
    """For any other family. Its statistics give only a start, and `refine` needs the rows again."""

    needs_rows = True

    def _statistics(self, x: Floats) -> tuple[Floats, ...]:
        return (self.family._transform(x),)

    def is_final(self, statistics: Sufficient) -> bool:
        return False

    def estimate(self, statistics: Sufficient, at: Independent | None) -> Independent:
        return at or Independent(self.columns, self.start(statistics))

    def start(self, statistics: Sufficient) -> Univariate:
        """A member with about each component's moments. Its parameters are not checked."""
        completed = with_borrowed_row(statistics.statistics[0], statistics.values.scatter == 0)
        flat = start_from_moments(
            self.family, completed.mean.ravel(), completed.variance.ravel(), self.fixed
        )
        params = self._spread(flat, (completed.mean.size,))
        return flat._with(**{name: v.reshape(completed.mean.shape) for name, v in params.items()})

    def _hopeless(self, statistics: Sufficient) -> tuple[Bools, Bools]:
        """The pairs, and the whole columns, in which a search could only run off."""
        support, free = self.family.support, len(self.coordinates.names)
        needs_spread = free > 1 and not support.whole
        lacking, pooled = (
            (m.count == 0) | ((m.scatter == 0) & (needs_spread | (m.mean == support.low)))
            for m in (statistics.values, statistics.values.pooled())
        )
        return lacking, pooled

    def _by_column(self, rows: Source, pairs: Pairs) -> _Found:
        """A median, or any likelihood with kinks, needs all of a column's values at once."""
        found = _Found.blank(self, len(pairs.cell))
        for cell in np.unique(pairs.cell).tolist():
            which = np.flatnonzero(pairs.cell == cell)
            alone = pairs.some(which)._replace(cell=np.zeros_like(which))
            part = rows.on_sample(
                functools.partial(_at_hand, self, alone, None), functools.partial(_one_column, cell)
            )
            found.put(which, part.params, part.stderr, part.converged)
        return found

    def _maxima(
        self, rows: Source, pairs: Pairs, count: Floats, rough: Univariate, near: Univariate | None
    ) -> _Found:
        """`rough` has about the right moments, and `near` is the last estimate under EM."""
        if not self.family.smooth:
            return self._by_column(rows, pairs)
        pick = bounded_sample(rows)
        found = rows.on_sample(functools.partial(_at_hand, self, pairs, near), pick)
        if (pick.chances[:-1] == 1).all():
            return found
        pilot = rough._with(**found.params)
        # No step leaves a boundary, on which the sample may have ended by chance.
        usable = found.converged & ~self.coordinates.on_boundary(pilot).any(axis=1)
        start = with_columns(rough, usable, columns_of(pilot, usable))
        sample = ReducedSample(found.typical, source=rows, pairs=pairs, count=count)
        found.put_maximum(slice(None), maximize(sample, self.family, self.fixed, start))
        return found

    @np.errstate(all="ignore")
    def refine(self, rows: Source, statistics: Sufficient, at: Independent) -> Independent:
        count, rough = statistics.values.count, self.start(statistics)
        found = _Found.blank(self, count.size)
        borrowed, idle = self._hopeless(statistics)
        near = None if at.borrowed is None else at.distribution
        borrowed = borrowed if at.borrowed is None else borrowed | at.borrowed
        for member, lent in _LOANS:
            lacking = ~found.converged.reshape(count.shape) & ~idle
            borrowed = borrowed | lacking if lent else borrowed
            c, j = which = np.nonzero(lacking if lent else lacking & ~borrowed)
            if c.size:
                pairs = Pairs(
                    c, self.columns[j], np.full(c.size, member), lent / count.sum(axis=0)[j]
                )
                starts = columns_of(rough, which), near and columns_of(near, which)
                part = self._maxima(rows, pairs, member * count[which] + lent, *starts)
                found.put(c * count.shape[1] + j, part.params, part.stderr, part.converged)
        params, stderr = (
            {name: values.reshape(count.shape) for name, values in flat.items()}
            for flat in (found.params, found.stderr)
        )
        converged = found.converged.reshape(count.shape) & allowed(self.family, params)
        return self._factor(statistics.values, params, converged, stderr, borrowed)

    def doubts(
        self, statistics: Sufficient, factor: Independent, classes: tuple[Level, ...]
    ) -> list[str]:
        """Of classes whose values vary, and yet leave the family without a maximum."""
        failed = (statistics.values.scatter > 0) & np.asarray(factor.borrowed)
        return [
            f"Column {self.column_name(j)} has no {self.family.name} estimate in class "
            f"{show_all([classes[c] for c in np.flatnonzero(failed[:, j])])}: the likelihood has "
            "no finite maximum, so rows of the other classes stand in. Another family may suit "
            "the column better."
            for j in np.flatnonzero(failed.any(axis=0))
        ]
