"""The EM algorithm over a source of rows, accelerated where many cells are missing.

Where each class is one component, `accelerated_em` starts from a sample's estimate, and takes
Anderson's mix of the last steps for the next. No row's class is in doubt, so the rows need no
scoring until the end.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from genlearn.core import limits, progress
from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.core.membership import Membership, Shares, by_label, everywhere
from genlearn.io.sources.base import Block, Source, part_of, pick_at_most
from genlearn.mixture.factors import take_columns
from genlearn.mixture.factors.base import Learner
from genlearn.mixture.factors.statistics import Scatter, Summary
from genlearn.mixture.joint import Joint, class_bounds


def membership_of(block: Block, bounds: Ints) -> tuple[Membership, Floats]:
    """The components that each row's label allows, and the rows' weights in that order."""
    n = len(block.cells)
    if block.labels is None:
        membership = everywhere(n, int(bounds[-1]))
    else:
        membership = by_label(block.labels, bounds)
    return membership, np.ones(n) if block.weights is None else block.weights[membership.rows]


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
        membership, weights = membership_of(block, self.bounds)
        shares, log_likelihood = at.assign(block.cells, membership, weights)
        # A row that no component allows has no shares, and must not hide the others' progress.
        total = np.sum(weights * log_likelihood, where=np.isfinite(log_likelihood))
        return self.summarize_shares(block.cells, shares, at, float(total))

    def summarize_known(self, block: Block, at: Joint | None = None) -> Summary:
        """Of the rows whose label gives their component, without scoring them."""
        membership, weights = membership_of(block, self.bounds)
        if block.labels is not None:
            membership = Membership(
                membership.rows, membership.spans[:-1], membership.k, (1, len(weights))
            )
        return self.summarize_shares(block.cells, Shares(membership, weights[None]), at)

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
        learners = [learner.settled(summary.statistics[learner.name]) for learner in self.learners]
        return dataclasses.replace(self, learners=tuple(learners))

    def penalty(self, joint: Joint) -> float:
        return sum(learner.penalty(factor) for learner, factor in self._with_factors(joint))

    def collapsed(self, joint: Joint) -> Bools:
        flags = [learner.collapsed(factor) for learner, factor in self._with_factors(joint)]
        return np.asarray(np.any(flags, axis=0))

    def _with_factors(self, joint: Joint | None) -> list[tuple[Learner[Any, Any], Any]]:
        factors = [None] * len(self.learners) if joint is None else joint.factors
        return list(zip(self.learners, factors, strict=True))


_Result = TypeVar("_Result")


def posterior_weights(joint: Joint, block: Block) -> Floats:
    """(k, n): each row's weight, split among the components that its label allows."""
    membership, weights = membership_of(block, joint.bounds)
    shares = joint.assign(block.cells, membership, weights)[0]
    split = np.zeros((joint.k, len(weights)))
    for c, slot, stretch in membership.pairs():
        split[c, membership.rows[stretch]] = shares.weights[slot, stretch]
    return split


def _assigned(joint: Joint | None, then: Callable[[Block], Any], block: Block) -> Any:
    assert block.labels is not None
    if joint is None:
        return then(block if (block.labels >= 0).all() else part_of(block, block.labels >= 0))
    split = posterior_weights(joint, block)
    components, rows = np.nonzero(split > 0)
    return then(part_of(block, rows)._replace(labels=components, weights=split[components, rows]))


class Assigned(Source):
    """Each row once for every component that has a share in it, labelled and weighted so.

    With no `joint`, each class is one component, and unlabelled rows wait.
    """

    def __init__(self, source: Source, joint: Joint | None) -> None:
        self.source, self.joint = source, joint
        self.schema, self.target, self.n_rows = source.schema, source.target, source.n_rows
        self.has_unlabeled, self.n_threads = False, source.n_threads

    def reduce(self, summarize: Callable[[Block], _Result]) -> _Result:
        total: _Result = self.source.reduce(functools.partial(_assigned, self.joint, summarize))
        return total

    def on_sample(
        self, function: Callable[[Block], _Result], pick: Callable[[Block], Block]
    ) -> _Result:
        return self.source.on_sample(function, functools.partial(_assigned, self.joint, pick))


class Run(NamedTuple):
    plan: Plan
    joint: Joint
    log_likelihood: float
    objective: float
    n_iter: int
    converged: bool


def estimate(source: Source, plan: Plan, summary: Summary, at: Joint | None = None) -> Joint:
    """The M step, with a search over the rows for each family that has no closed form."""
    joint = plan.estimate(summary, at)
    if not any(learner.needs_rows for learner in plan.learners):
        return joint
    factors = (
        learner.refine(Assigned(source, at), summary.statistics[learner.name], factor)
        for learner, factor in zip(plan.learners, joint.factors, strict=True)
    )
    return dataclasses.replace(joint, factors=tuple(factors))


@dataclass(frozen=True, eq=False)
class Step:
    """An estimate, and the summary of the rows under it."""

    source: Source
    plan: Plan
    joint: Joint
    summary: Summary

    @functools.cached_property
    def objective(self) -> float:
        """The penalised log likelihood."""
        return self.summary.log_likelihood + self.plan.penalty(self.joint)

    @functools.cached_property
    def following(self) -> Joint:
        return estimate(self.source, self.plan, self.summary, self.joint)


def steps(source: Source, plan: Plan, joint: Joint, settling: int = 0) -> Iterator[Step]:
    """`joint`, then each estimate that follows. The first `settling` choose the penalty anew."""
    for number in itertools.count():
        summary = source.reduce(functools.partial(plan.summarize, at=joint))
        plan = plan.settled(summary) if number < settling else plan
        yield (step := Step(source, plan, joint, summary))
        joint = step.following


def resettle(source: Source, plan: Plan, joint: Joint) -> tuple[Plan, Joint]:
    """One step, in which the penalty is chosen anew."""
    step = next(steps(source, plan, joint, settling=1))
    return step.plan, step.following


def _distance(new: Joint, old: Joint) -> float:
    shares = abs(np.exp(new.log_weights) - np.exp(old.log_weights)).max()
    return float(
        max(shares, *(a.distance(b) for a, b in zip(new.factors, old.factors, strict=True)))
    )


def close_enough(mass: float) -> float:
    """A step too small to matter. Passes over many rows are dear, and their errors far larger."""
    return float(np.clip(1e-18 * mass**2, 1e-10, 1e-6))


def climb(
    source: Source, plan: Plan, joint: Joint, *, max_iter: int, tol: float, exact: bool = False
) -> Run:
    """Iterate until the objective gains less than `tol` a row; `tol=0` runs all `max_iter` steps.

    The objective is flat at its top, so it fixes only half the digits of the parameters. With
    `exact`, the steps go on while they still shrink.
    """
    path = steps(source, plan, joint)
    step, n_iter, gain, moved = next(path), 0, np.inf, np.inf
    with progress.task("Iterating", None if tol else max_iter) as advance:
        while n_iter < max_iter:
            before, step, n_iter = step, next(path), n_iter + 1
            advance()
            gain = abs(step.objective - before.objective) / step.summary.mass.sum()
            if gain < tol:
                moved, earlier = _distance(step.joint, before.joint) if exact else 0.0, moved
                if moved < close_enough(step.summary.mass.sum()) or moved >= earlier:
                    break
    log_likelihood = step.summary.log_likelihood
    return Run(plan, step.joint, log_likelihood, step.objective, n_iter, bool(gain < tol))


def complete(source: Source, plan: Plan, first: Summary, max_iter: int = 2000) -> Run:
    """The maximum for one component a class, from the summary taken with no estimate."""
    plan = plan.settled(first)
    joint = estimate(source, plan, first)
    # The first estimate has no correlations, so a penalty chosen under it would be too strong.
    warm_up, moved = 0, np.inf
    while warm_up < 25 and moved >= 1e-3:
        before, (plan, joint) = joint, resettle(source, plan, joint)
        warm_up, moved = warm_up + 1, _distance(joint, before)
    run = climb(source, plan, joint, max_iter=max_iter, tol=1e-9, exact=True)
    return run._replace(n_iter=warm_up + run.n_iter)


_LEAST_ROWS, _SAMPLE_SHARE, _MOST_SAMPLED, _STEPS_ON_SAMPLE = 20_000, 0.1, 50_000, 6
# A sample might miss a column that is observed more rarely than this in some class.
_LEAST_OBSERVED = 0.1
_MEMORY, _MOST_STEPS = 8, 60


def suits(source: Source, plan: Plan, first: Summary) -> bool:
    """Whether only the first factor needs iteration, and a sample can start it."""
    normal, *others = (first.statistics[learner.name] for learner in plan.learners)
    return bool(
        source.n_rows >= _LEAST_ROWS
        and not source.has_unlabeled
        and isinstance(normal, Scatter)
        and (normal.moments().count >= _LEAST_OBSERVED * first.mass[:, None]).all()
        and all(learner.is_final(s) for learner, s in zip(plan.learners[1:], others, strict=True))
    )


def _on_sample(plan: Plan, sample: Block) -> Joint:
    joint = plan.estimate(plan.summarize(sample))
    for _ in range(_STEPS_ON_SAMPLE):
        joint = plan.estimate(plan.summarize_known(sample, joint), joint)
    return joint


def _log_likelihood(joint: Joint, block: Block) -> float:
    membership, weights = membership_of(block, joint.bounds)
    scores = joint.assign(block.cells, membership, weights)[1]
    return float(np.sum(weights * scores, where=np.isfinite(scores)))


def _mixed(steps: list[tuple[Any, Any]]) -> Any:
    """The mix of the steps' ends whose changes cancel best, or the last end if that is invalid."""
    changes = np.array([end.change_from(begin) for begin, end in steps])
    shares = np.linalg.lstsq((changes[-1] - changes[:-1]).T, changes[-1], rcond=1e-10)[0]
    last = steps[-1][1]
    return last.moved_toward([end for _, end in steps[:-1]], shares) or last


def accelerated_em(source: Source, plan: Plan, first: Summary) -> Run:
    sizes = source.class_sizes()
    total = min(int(_SAMPLE_SHARE * source.n_rows), _MOST_SAMPLED)
    pick = pick_at_most(sizes, total, 10 * len(source.schema.widths) + 500, seed=0)
    joint = source.on_sample(functools.partial(_on_sample, plan), pick)
    steps: list[tuple[Any, Any]] = []
    n_iter, moved, enough = 0, np.inf, close_enough(first.mass.sum())
    with progress.task("Iterating") as advance:
        while n_iter < _MOST_STEPS:
            summary = source.reduce(functools.partial(plan.summarize_known, at=joint))
            # As in `complete`, the penalty is chosen anew until the estimate is near its end.
            plan = plan.settled(summary) if moved >= 1e-3 else plan
            following, before, n_iter = plan.estimate(summary, joint), moved, n_iter + 1
            advance()
            if (moved := following.factors[0].distance(joint.factors[0])) < enough:
                total_score = source.reduce(functools.partial(_log_likelihood, following))
                objective = total_score + plan.penalty(following)
                return Run(plan, following, total_score, objective, n_iter, True)
            # A mix that did harm is forgotten, with all that led to it.
            steps = steps[-_MEMORY:] if moved < 2 * before else []
            steps.append((joint.factors[0], following.factors[0]))
            joint = dataclasses.replace(following, factors=(_mixed(steps), *following.factors[1:]))
    run = climb(source, plan, following, max_iter=2000, tol=1e-9, exact=True)
    return run._replace(n_iter=n_iter + run.n_iter)
