"""Fitting one component a class, from dense or sparse rows or from the statistics of parts."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core import limits
from genlearn.core.arrays import Floats, ratio
from genlearn.core.levels import Level, positions
from genlearn.core.membership import Shares, everywhere
from genlearn.core.messages import show, warn
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import Block, Source, Surveyor
from genlearn.io.sources.sparse import Sparse
from genlearn.mixture import em
from genlearn.mixture.em import Plan, complete, estimate
from genlearn.mixture.factors.multinomial import Totals
from genlearn.mixture.factors.shrinkage import RULE
from genlearn.mixture.factors.statistics import Moments, Move, Statistics, Summary
from genlearn.mixture.joint import Joint
from genlearn.mixture.recipes import Discriminant, Recipe
from genlearn.mixture.sparse import SparseJoint
from genlearn.model.density import Mixture
from genlearn.model.model import Model, Training
from genlearn.table.kernels import add_totals
from genlearn.table.schema import Column, Schema, TableShape, cell_places, unite, with_levels
from genlearn.table.survey import Survey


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
    return source.reduce(functools.partial(_first_of, Surveyor(source.schema), plan))


def _needs_em(source: Source, plan: Plan, summary: Summary) -> bool:
    final = (
        learner.needs_rows or learner.is_final(summary.statistics[learner.name])
        for learner in plan.learners
    )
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
            iterate = em.accelerated_em if em.suits(source, plan, summary) else complete
            run = iterate(source, plan, summary)
            plan, joint, kept = run.plan, run.joint, None
            training = Training(summary.mass, run.n_iter, run.converged, run.log_likelihood)
        training = dataclasses.replace(training, unlabeled=source.has_unlabeled, rule=RULE)
        classes = source.target.levels if source.target else ()
        for learner, factor in zip(plan.learners, joint.factors, strict=True):
            for doubt in learner.doubts(summary.statistics[learner.name], factor, classes):
                warn(doubt)
    return Model(source.schema, source.target, first.survey, training, (Mixture(joint),), kept)


@dataclass(frozen=True, eq=False)
class SparsePlan(Plan):
    """A plan of one multinomial or Bernoulli learner, for blocks of `SparseCells`."""

    @classmethod
    def of(cls, source: Sparse, recipe: Recipe) -> Self:
        # The columns are all alike, and going through 100,000 would take as long as the fit.
        inputs = source.schema.inputs
        plan = recipe.plan(dataclasses.replace(source.schema, inputs=inputs[:1]), source.n_classes)
        learner = dataclasses.replace(plan.learners[0], columns=np.arange(len(inputs)))
        return cls(plan.owners, (learner,))

    def summarize(self, block: Block, at: Joint | None = None) -> Summary:
        return super().summarize(block, at and SparseJoint.of(at))

    def summarize_shares(
        self, cells: Any, shares: Shares, at: Joint | None = None, log_likelihood: float = 0.0
    ) -> Summary:
        (learner,), (membership, weights), mass = self.learners, shares, shares.mass()
        totals = np.zeros((membership.k, len(learner.columns)))
        add_totals(
            cells.starts,
            cells.columns,
            cells.values,
            cells.presence,
            membership.rows,
            membership.spans,
            weights,
            totals,
        )
        statistics: Statistics = Totals(totals)
        if cells.presence:
            mean = np.minimum(ratio(totals, mass[:, None]), 1.0)
            count = np.broadcast_to(mass[:, None], mean.shape)
            statistics = Moments(count, mean, totals * (1 - mean))
        return Summary(mass, {learner.name: statistics}, log_likelihood)


def fit_sparse(source: Sparse, recipe: Recipe) -> Model:
    plan = SparsePlan.of(source, recipe)
    summary = source.reduce(plan.summarize)
    if source.has_unlabeled:
        run = complete(source, plan, summary)
        training = Training(summary.mass, run.n_iter, run.converged, run.log_likelihood)
        joint, kept = run.joint, None
    else:
        joint, training, kept = plan.estimate(summary), Training(summary.mass), summary
    return Model(source.schema, source.target, source.survey(), training, (Mixture(joint),), kept)


INEXACT = (
    "Statistics add up exactly only where the fit has a closed form. Empty cells under a full "
    "covariance, unlabelled rows and families without a closed form need iteration over all rows"
)


class Aggregate(NamedTuple):
    """All that a closed-form fit keeps of its rows."""

    schema: Schema
    target: Column
    survey: Survey
    summary: Summary
    rule: str = RULE

    @property
    def shape(self) -> TableShape:
        filled = (self.survey.empty < self.survey.n_rows)[: len(self.schema.columns)]
        return TableShape(self.schema, self.target, filled.tolist(), self.survey.n_rows)


def aggregate_of_model(model: Model) -> Aggregate:
    if model.summary is None or model.target is None:
        raise ValueError(f"This model cannot take more rows. {INEXACT}: use fit on all of them.")
    return Aggregate(model.schema, model.target, model.survey, model.summary, model.training.rule)


def aggregate_of_rows(source: Source, recipe: Recipe) -> Aggregate:
    assert source.target is not None
    if isinstance(source, Sparse):
        plan: Plan = SparsePlan.of(source, recipe)
        first = FirstPass(source.survey(), source.reduce(plan.summarize))
    else:
        plan = recipe.plan(source.schema, source.n_classes)
        first = first_pass(source, plan)
    if source.has_unlabeled or not plan.is_final(first.summary):
        raise ValueError(f"These rows cannot be added a batch at a time. {INEXACT}: use fit.")
    return Aggregate(source.schema, source.target, first.survey, first.summary)


def open_schema(aggregate: Aggregate) -> Schema:
    """The schema to read more rows by. A column that has had no value may still be of any kind."""
    if all(aggregate.shape.filled):
        return aggregate.schema
    inputs = list(aggregate.schema.inputs)
    for position, filled in zip(aggregate.schema.positions, aggregate.shape.filled, strict=True):
        if not filled:
            inputs[position] = Column(inputs[position].name, "category", "object")
    return dataclasses.replace(aggregate.schema, inputs=tuple(inputs))


def _renumbered(
    aggregate: Aggregate, recipe: Recipe, schema: Schema, target: Column, plan: Plan
) -> Aggregate:
    """The aggregate as if its rows had been read by the common schema and classes."""
    if (aggregate.schema, aggregate.target) == (schema, target):
        return aggregate
    places, k = cell_places(aggregate.schema, schema), len(target.levels)
    components, filled = positions(aggregate.target.levels, target.levels), aggregate.shape.filled
    levels = [np.arange(2)] * len(places)
    for j, column in enumerate(aggregate.schema.columns):
        if column.kind == "category":
            levels[j] = positions(column.levels, schema.columns[places[j]].levels)
    learners, statistics = {learner.name: learner for learner in plan.learners}, {}
    for old in recipe.plan(aggregate.schema, len(components)).learners:
        new = learners[old.name].columns if old.name in learners else old.columns[:0]
        columns = positions(places[old.columns].tolist(), new.tolist())
        for j in old.columns[columns < 0]:
            if filled[j]:
                raise ValueError(
                    f"Column {show(aggregate.schema.cell_name(j))} has another family in one table "
                    "than in another. Name the columns in families, and not their positions."
                )
        if len(new):
            move = Move(
                k, components, columns, [levels[j] for j in old.columns], schema.widths[new]
            )
            statistics[old.name] = aggregate.summary.statistics[old.name].moved(move)
    for name, learner in learners.items():
        if name not in statistics:
            cells: Floats = np.empty((0, len(learner.columns)))
            no_rows = Shares(everywhere(0, k), np.empty((k, 0)))
            statistics[name] = learner.summarize(cells, no_rows, None)
    mass = np.bincount(components, aggregate.summary.mass, minlength=k).astype(np.float64)
    survey = aggregate.survey.reordered(np.argsort(places))
    return Aggregate(schema, target, survey, Summary(mass, statistics))


def merge_aggregates(
    aggregates: Sequence[Aggregate], recipe: Recipe, classes: Sequence[Level] = ()
) -> Model:
    """The model of all the aggregates' rows. `classes` may name some that have no row yet."""
    whole = unite(aggregate.shape for aggregate in aggregates)
    assert whole.target is not None
    schema, target = whole.schema, with_levels(whole.target, classes)
    limits.require_few_classes(target.name, len(target.levels))
    # A model goes on with the rule of shrinkage that it was fitted by.
    rule = next((aggregate.rule for aggregate in aggregates if aggregate.rule != RULE), RULE)
    if isinstance(recipe, Discriminant):
        recipe = dataclasses.replace(recipe, rule=rule)
    plan = recipe.plan(schema, len(target.levels))
    parts = [_renumbered(aggregate, recipe, schema, target, plan) for aggregate in aggregates]
    survey = functools.reduce(operator.add, [part.survey for part in parts])
    names = {learner.name for learner in plan.learners}
    if any(part.summary.statistics.keys() != names for part in parts):
        raise ValueError("The families have changed since the model was fitted. Use fit.")
    summary = functools.reduce(operator.add, [part.summary for part in parts])
    if not plan.is_final(summary):
        raise ValueError(f"These models cannot be merged exactly. {INEXACT}: fit on all of them.")
    with serial_blas():
        joint = plan.estimate(summary)
    training = Training(summary.mass, rule=rule)
    return Model(schema, target, survey, training, (Mixture(joint),), summary)
