"""What to learn: the components of a Joint, and a learner for each of its factors."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from genlearn.core import Bools, Floats, Ints, limits
from genlearn.core.arrays import ratio
from genlearn.core.reach import Reach, Shares, by_label, everywhere
from genlearn.factors import take_columns
from genlearn.factors.learner import Learner
from genlearn.factors.statistics import Summary
from genlearn.models.joint import Joint, class_bounds
from genlearn.sources.base import Block


def reach_of(block: Block, bounds: Ints) -> tuple[Reach, Floats]:
    """The components that each row's label allows, and the rows' weights in that order."""
    n = len(block.cells)
    if block.labels is None:
        reach = everywhere(n, int(bounds[-1]))
    else:
        reach = by_label(block.labels, bounds)
    return reach, np.ones(n) if block.weights is None else block.weights[reach.rows]


@dataclass(frozen=True, eq=False)
class Plan:
    """`owners` gives each component's class, as in `Joint`."""

    owners: Ints
    learners: tuple[Learner[Any, Any], ...]

    def __post_init__(self) -> None:
        k = len(self.owners)
        limits.require_few_components(k)
        for learner in self.learners:
            learner.require_room(k)

    @cached_property
    def bounds(self) -> Ints:
        return class_bounds(self.owners)

    def summarize(self, block: Block, at: Joint | None = None) -> Summary:
        """With no estimate, each class must have one component, and unlabelled rows wait."""
        if at is None:
            return self.summarize_known(block)
        reach, weights = reach_of(block, self.bounds)
        shares, log_likelihood = at.assign(block.cells, reach, weights)
        # A row that no component allows has no shares, and must not hide the others' progress.
        total = np.sum(weights * log_likelihood, where=np.isfinite(log_likelihood))
        return self.summarize_shares(block.cells, shares, at, float(total))

    def summarize_known(self, block: Block, at: Joint | None = None) -> Summary:
        """Of the rows whose label gives their component, without scoring them."""
        reach, weights = reach_of(block, self.bounds)
        if block.labels is not None:
            reach = Reach(reach.rows, reach.spans[:-1], reach.k, (1, len(weights)))
        return self.summarize_shares(block.cells, Shares(reach, weights[None]), at)

    def summarize_shares(
        self, cells: Floats, shares: Shares, at: Joint | None = None, log_likelihood: float = 0.0
    ) -> Summary:
        statistics = {
            learner.name: learner.summarize(take_columns(cells, learner.columns), shares, factor)
            for learner, factor in self._with_factors(at)
        }
        return Summary(shares.mass(), statistics, log_likelihood)

    def estimate(self, summary: Summary, at: Joint | None = None) -> Joint:
        classes = np.bincount(self.owners, summary.mass)
        factors = tuple(
            learner.estimate(summary.statistics[learner.name], factor)
            for learner, factor in self._with_factors(at)
        )
        weights = ratio(summary.mass, classes[self.owners], 1 / np.diff(self.bounds)[self.owners])
        return Joint(classes / classes.sum(), self.owners, weights, factors)

    def is_final(self, summary: Summary) -> bool:
        return all(learner.is_final(summary.statistics[learner.name]) for learner in self.learners)

    def settled(self, summary: Summary) -> Self:
        learners = [own.settled(summary.statistics[own.name]) for own in self.learners]
        return dataclasses.replace(self, learners=tuple(learners))

    def penalty(self, joint: Joint) -> float:
        return sum(learner.penalty(factor) for learner, factor in self._with_factors(joint))

    def collapsed(self, joint: Joint) -> Bools:
        flags = [learner.collapsed(factor) for learner, factor in self._with_factors(joint)]
        return np.asarray(np.any(flags, axis=0))

    def _with_factors(self, joint: Joint | None) -> list[tuple[Learner[Any, Any], Any]]:
        factors = [None] * len(self.learners) if joint is None else joint.factors
        return list(zip(self.learners, factors, strict=True))
