"""Fitting a model with one component a class."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core.messages import show_all, warn
from genlearn.core.threads import serial_blas
from genlearn.factors import Gaussian, Independent
from genlearn.factors.family.learner import SearchingLearner, Sufficient
from genlearn.factors.normal.full_learner import GaussianLearner
from genlearn.learning.driver import complete, estimate
from genlearn.learning.plan import Plan, Summary
from genlearn.learning.recipes import Recipe
from genlearn.models.joint import Joint
from genlearn.models.model import Model, Training
from genlearn.sources.base import Block, Source
from genlearn.tables.survey import Survey, Surveyor


@dataclass(frozen=True, eq=False)
class FirstPass:
    """The survey rides along with the first summary, so that a closed form reads rows once."""

    survey: Survey
    summary: Summary

    def __add__(self, other: Self) -> Self:
        return type(self)(self.survey + other.survey, self.summary + other.summary)


def _first_of(surveyor: Surveyor, plan: Plan, block: Block) -> FirstPass:
    return FirstPass(surveyor(block), plan.summarize(block))


def first_pass(source: Source, plan: Plan) -> FirstPass:
    return source.fold(functools.partial(_first_of, Surveyor(source.schema), plan))


def _warn_if_singular(source: Source, plan: Plan, joint: Joint) -> None:
    for learner, factor in zip(plan.learners, joint.factors, strict=True):
        if isinstance(learner, GaussianLearner) and not learner.shrinkage:
            assert isinstance(factor, Gaussian)
            singular = learner.collapsed(factor)
            if singular.any():
                classes = source.target.levels if source.target and not learner.shared else ()
                named = [label for label, flag in zip(classes, singular, strict=False) if flag]
                warn(
                    f"The covariance{f' of class {show_all(named)}' if named else ''} is singular "
                    "(too few rows, or columns that follow from others), so the likelihood has no "
                    'maximum and a floor stands in for it. shrinkage="auto" avoids this.'
                )


def _warn_if_borrowed(source: Source, plan: Plan, summary: Summary, joint: Joint) -> None:
    """Of classes whose values vary, and yet leave their family without a maximum."""
    for learner, factor in zip(plan.learners, joint.factors, strict=True):
        statistics = summary.statistics[learner.name]
        if isinstance(learner, SearchingLearner) and source.target is not None:
            assert isinstance(statistics, Sufficient) and isinstance(factor, Independent)
            failed = (statistics.values.scatter > 0) & np.asarray(factor.borrowed)
            for j in np.flatnonzero(failed.any(axis=0)):
                classes = [source.target.levels[c] for c in np.flatnonzero(failed[:, j])]
                warn(
                    f"Column {learner.column_name(j)} has no {learner.family.name} estimate in "
                    f"class {show_all(classes)}: the likelihood has no finite maximum, so rows of "
                    "the other classes stand in. Another family may suit the column better."
                )


def _needs_em(source: Source, plan: Plan, summary: Summary) -> bool:
    others = [own for own in plan.learners if not isinstance(own, SearchingLearner)]
    return source.has_unlabeled or not all(o.is_final(summary.statistics[o.name]) for o in others)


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
            run = complete(source, plan, summary)
            plan, joint, kept = run.plan, run.joint, None
            training = Training(summary.mass, run.n_iter, run.converged, run.log_likelihood)
        _warn_if_singular(source, plan, joint)
        _warn_if_borrowed(source, plan, summary, joint)
    return Model(source.schema, source.target, first.survey, joint, training, kept)
