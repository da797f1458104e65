"""Fitting a model with one component a class."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

from genlearn.core.messages import warn
from genlearn.core.threads import serial_blas
from genlearn.factors.statistics import Summary
from genlearn.learning import gaps
from genlearn.learning.driver import complete, estimate
from genlearn.learning.plan import Plan
from genlearn.learning.recipes import RULE, Recipe
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model, Training
from genlearn.sources.base import Block, Source
from genlearn.sources.surveyor import Surveyor
from genlearn.tables.survey import Survey


@dataclass(frozen=True, eq=False)
class FirstPass:
    """The survey rides along with the first summary, so that a closed form reads rows once."""

    survey: Survey
    summary: Summary

    def __add__(self, other: Self) -> Self:
        return type(self)(self.survey + other.survey, self.summary + other.summary)


def _first_of(surveyor: Surveyor, plan: Plan, block: Block) -> FirstPass:
    learner = plan.learners[0]
    if len(plan.learners) > 1 or not (found := learner.survey(block, len(plan.owners))):
        return FirstPass(surveyor(block), plan.summarize(block))
    extents, mass, statistics = found
    return FirstPass(surveyor(block, extents), Summary(mass, {learner.name: statistics}))


def first_pass(source: Source, plan: Plan) -> FirstPass:
    return source.fold(functools.partial(_first_of, Surveyor(source.schema), plan))


def _needs_em(source: Source, plan: Plan, summary: Summary) -> bool:
    final = (own.needs_rows or own.is_final(summary.statistics[own.name]) for own in plan.learners)
    return source.has_unlabeled or not all(final)


def fit_model(source: Source, recipe: Recipe) -> Model:
    """The maximum likelihood fit: in closed form where there is one, and else by iteration."""
    plan = recipe.plan(source.schema, source.n_classes)
    with serial_blas():
        first = first_pass(source, plan)
        summary = first.summary
        if not _needs_em(source, plan, summary):
            plan = plan.settled(summary)
            joint, training, kept = estimate(source, plan, summary), Training(summary.mass), summary
        else:
            iterate = gaps.fill_gaps if gaps.suits(source, plan, summary) else complete
            run = iterate(source, plan, summary)
            plan, joint, kept = run.plan, run.joint, None
            training = Training(summary.mass, run.n_iter, run.converged, run.log_likelihood)
        training = dataclasses.replace(training, unlabeled=source.has_unlabeled, rule=RULE)
        classes = source.target.levels if source.target else ()
        for learner, factor in zip(plan.learners, joint.factors, strict=True):
            for doubt in learner.doubts(summary.statistics[learner.name], factor, classes):
                warn(doubt)
    return Model(source.schema, source.target, first.survey, training, (Mixture(joint),), kept)
