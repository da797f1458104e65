"""Many labelled rows with empty cells under a full covariance, where passes of EM are dear.

It starts from a sample's estimate, and takes Anderson's mix of the last steps for the next. No
row's class is in doubt, so the rows need no scoring until the end.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from genlearn.core import progress
from genlearn.factors.statistics import Scatter, Summary
from genlearn.learning.driver import Run, climb, close_enough
from genlearn.learning.plan import Plan, reach_of
from genlearn.models.joint import Joint
from genlearn.sources.base import Block, Source
from genlearn.sources.subsample import class_sizes, pick_at_most

_LEAST_ROWS, _SAMPLE_SHARE, _MOST_SAMPLED, _STEPS_ON_SAMPLE = 20_000, 0.1, 50_000, 6
# A sample might miss a column that is observed more rarely than this in some class.
_LEAST_OBSERVED = 0.1
_MEMORY, _MOST_STEPS = 8, 60


def suits(source: Source, plan: Plan, first: Summary) -> bool:
    """Whether only the first factor needs iteration, and a sample can start it."""
    normal, *others = (first.statistics[own.name] for own in plan.learners)
    return bool(
        source.n_rows >= _LEAST_ROWS
        and not source.has_unlabeled
        and isinstance(normal, Scatter)
        and (normal.moments().count >= _LEAST_OBSERVED * first.mass[:, None]).all()
        and all(own.is_final(s) for own, s in zip(plan.learners[1:], others, strict=True))
    )


def _on_sample(plan: Plan, sample: Block) -> Joint:
    joint = plan.estimate(plan.summarize(sample))
    for _ in range(_STEPS_ON_SAMPLE):
        joint = plan.estimate(plan.summarize_known(sample, joint), joint)
    return joint


def _log_likelihood(joint: Joint, block: Block) -> float:
    reach, weights = reach_of(block, joint.bounds)
    scores = joint.assign(block.cells, reach, weights)[1]
    return float(np.sum(weights * scores, where=np.isfinite(scores)))


def _mixed(steps: list[tuple[Any, Any]]) -> Any:
    """The mix of the steps' ends whose changes cancel best, or the last end if that is invalid."""
    changes = np.array([end.change_from(begin) for begin, end in steps])
    shares = np.linalg.lstsq((changes[-1] - changes[:-1]).T, changes[-1], rcond=1e-10)[0]
    last = steps[-1][1]
    return last.moved_toward([end for _, end in steps[:-1]], shares) or last


def fill_gaps(source: Source, plan: Plan, first: Summary) -> Run:
    sizes = source.fold(functools.partial(class_sizes, n_classes=source.n_classes))
    total = min(int(_SAMPLE_SHARE * source.n_rows), _MOST_SAMPLED)
    pick = pick_at_most(sizes, total, 10 * len(source.schema.widths) + 500, seed=0)
    joint = source.on_sample(functools.partial(_on_sample, plan), pick)
    steps: list[tuple[Any, Any]] = []
    n_iter, moved, enough = 0, np.inf, close_enough(first.mass.sum())
    with progress.task("Iterating") as advance:
        while n_iter < _MOST_STEPS:
            summary = source.fold(functools.partial(plan.summarize_known, at=joint))
            # As in `complete`, the penalty is chosen anew until the estimate is near its end.
            plan = plan.settled(summary) if moved >= 1e-3 else plan
            following, before, n_iter = plan.estimate(summary, joint), moved, n_iter + 1
            advance()
            if (moved := following.factors[0].distance(joint.factors[0])) < enough:
                total_score = source.fold(functools.partial(_log_likelihood, following))
                objective = total_score + plan.penalty(following)
                return Run(plan, following, total_score, objective, n_iter, True)
            # A mix that did harm is forgotten, with all that led to it.
            steps = steps[-_MEMORY:] if moved < 2 * before else []
            steps.append((joint.factors[0], following.factors[0]))
            joint = dataclasses.replace(following, factors=(_mixed(steps), *following.factors[1:]))
    run = climb(source, plan, following, max_iter=2000, tol=1e-9, exact=True)
    return run._replace(n_iter=n_iter + run.n_iter)
