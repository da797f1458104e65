"""The one loop of EM. A closed form is a single fold of it."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.factors.statistics import Summary
from genlearn.learning.assignment import Assigned
from genlearn.learning.plan import Plan
from genlearn.models.joint import Joint
from genlearn.sources.base import Source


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
        summary = source.fold(functools.partial(plan.summarize, at=joint))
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
