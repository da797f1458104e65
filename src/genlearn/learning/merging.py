"""Adding up the statistics of separate tables, whose classes, levels and order may differ."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genlearn.core import Floats, limits
from genlearn.core.levels import Level, positions
from genlearn.core.messages import show
from genlearn.core.reach import Shares, everywhere
from genlearn.core.threads import serial_blas
from genlearn.factors.statistics import Move, Summary
from genlearn.learning.classes import FirstPass, first_pass
from genlearn.learning.plan import Plan
from genlearn.learning.recipes import RULE, Discriminant, Recipe
from genlearn.learning.sparse import SparsePlan
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model, Training
from genlearn.sources.base import Source
from genlearn.sources.sparse import Sparse
from genlearn.tables.schema import Column, Schema
from genlearn.tables.shapes import TableShape, cell_places, unite, with_levels
from genlearn.tables.survey import Survey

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
        first = FirstPass(source.survey(), source.fold(plan.summarize))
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
    rule = next((own.rule for own in aggregates if own.rule != RULE), RULE)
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
