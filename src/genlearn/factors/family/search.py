"""The maximum of a family without a closed form, in every class and column of a table.

The search is that of `fit`. It runs on a bounded sample of the rows, and from there Newton's
method goes through the fold, with the score and the Hessian as its statistics.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core import Bools, Floats
from genlearn.core.levels import Level
from genlearn.core.messages import show_all
from genlearn.distributions import Univariate
from genlearn.factors.family.class_samples import FoldedSample, Pairs
from genlearn.factors.family.independent import Independent
from genlearn.factors.family.learner import (
    FamilyLearner,
    Params,
    Sufficient,
    allowed,
    with_borrowed_row,
)
from genlearn.likelihood.maximum import Maximum, maximize
from genlearn.likelihood.members import columns_of, with_columns
from genlearn.likelihood.starts import start_from_moments, typical_values
from genlearn.sources.base import Block, Source
from genlearn.sources.subsample import Pick, class_sizes, pick_at_most

SAMPLE_ROWS = 20_000
# The weights of a class's own rows, and of all rows together, in the order they are tried.
_LOANS = ((1.0, 0.0), (1.0, 1.0), (0.0, 1.0))


def bounded_sample(source: Source) -> Pick:
    """All labelled rows if they are few, and otherwise some of every class."""
    if source.n_rows <= SAMPLE_ROWS:
        return Pick(np.append(np.ones(source.n_classes), 0.0), 0)
    sizes = source.fold(functools.partial(class_sizes, n_classes=source.n_classes))
    return pick_at_most(sizes, SAMPLE_ROWS, SAMPLE_ROWS // 40, seed=0)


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
        for own, new in ((self.params, params), (self.stderr, stderr)):
            for name, values in new.items():
                own[name][which] = values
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
        own = with_borrowed_row(statistics.statistics[0], statistics.values.scatter == 0)
        flat = start_from_moments(self.family, own.mean.ravel(), own.variance.ravel(), self.fixed)
        params = self._spread(flat, (own.mean.size,))
        return flat._with(**{name: v.reshape(own.mean.shape) for name, v in params.items()})

    def _hopeless(self, statistics: Sufficient) -> tuple[Bools, Bools]:
        """The pairs, and the whole columns, in which a search could only run off."""
        support, free = self.family.support, len(self.coordinates.names)
        needs_spread = free > 1 and not support.whole
        own, pooled = (
            (m.count == 0) | ((m.scatter == 0) & (needs_spread | (m.mean == support.low)))
            for m in (statistics.values, statistics.values.pooled())
        )
        return own, pooled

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
        sample = FoldedSample(found.typical, source=rows, pairs=pairs, count=count)
        found.put_maximum(slice(None), maximize(sample, self.family, self.fixed, start))
        return found

    @np.errstate(all="ignore")
    def refine(self, rows: Source, statistics: Sufficient, at: Independent) -> Independent:
        count, rough = statistics.values.count, self.start(statistics)
        found = _Found.blank(self, count.size)
        borrowed, idle = self._hopeless(statistics)
        near = None if at.borrowed is None else at.distribution
        borrowed = borrowed if at.borrowed is None else borrowed | at.borrowed
        for own, lent in _LOANS:
            lacking = ~found.converged.reshape(count.shape) & ~idle
            borrowed = borrowed | lacking if lent else borrowed
            c, j = which = np.nonzero(lacking if lent else lacking & ~borrowed)
            if c.size:
                pairs = Pairs(c, self.columns[j], np.full(c.size, own), lent / count.sum(axis=0)[j])
                starts = columns_of(rough, which), near and columns_of(near, which)
                part = self._maxima(rows, pairs, own * count[which] + lent, *starts)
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
