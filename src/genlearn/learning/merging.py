"""Adding up the statistics of separate tables, whose classes, levels and order may differ."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.levels import Level, in_order, positions
from genlearn.core.messages import show, show_all
from genlearn.core.reach import Shares, everywhere
from genlearn.core.statistics import Move
from genlearn.core.threads import serial_blas
from genlearn.learning.fitting import first_pass
from genlearn.learning.model import Model, Training
from genlearn.learning.plan import Plan, Summary
from genlearn.learning.recipes import Recipe
from genlearn.tables.schema import Column, Schema
from genlearn.tables.sources import Source
from genlearn.tables.survey import Survey

INEXACT = (
    "Statistics add up exactly only where the fit has a closed form. Empty cells under a full "
    "covariance, unlabelled rows and families without a closed form need iteration over all rows"
)


class Tally(NamedTuple):
    """All that a closed-form fit keeps of its rows."""

    schema: Schema
    target: Column
    survey: Survey
    summary: Summary

    def has_values(self, j: int) -> bool:
        return bool(self.survey.empty[j] < self.survey.n_rows)


def tally_of_model(model: Model) -> Tally:
    if model.summary is None or model.target is None:
        raise ValueError(f"This model cannot take more rows. {INEXACT}: use fit on all of them.")
    return Tally(model.schema, model.target, model.survey, model.summary)


def tally_of_rows(source: Source, recipe: Recipe) -> Tally:
    assert source.target is not None
    plan = recipe.plan(source.schema, source.n_classes)
    first = first_pass(source, plan)
    if source.has_unlabeled or not plan.is_final(first.summary):
        raise ValueError(f"These rows cannot be added a batch at a time. {INEXACT}: use fit.")
    return Tally(source.schema, source.target, first.survey, first.summary)


def open_schema(tally: Tally) -> Schema:
    """The schema to read more rows by. A column that has had no value may still be of any kind."""
    inputs = list(tally.schema.inputs)
    for j, position in enumerate(tally.schema.positions):
        if not tally.has_values(j):
            inputs[position] = Column(inputs[position].name, "category", "object")
    return dataclasses.replace(tally.schema, inputs=tuple(inputs))


def with_levels(column: Column, levels: Sequence[Level]) -> Column:
    new = [
        level for level, at in zip(levels, positions(levels, column.levels), strict=True) if at < 0
    ]
    if not new:
        return column
    union = in_order([*column.levels, *new])
    alike = len({type(level) for level in union}) == 1
    return dataclasses.replace(column, levels=union, dtype=column.dtype if alike else "object")


def _united(a: Column, b: Column) -> Column:
    plain = all(column.dtype.startswith(("int", "uint", "float")) for column in (a, b))
    if a.kind != b.kind or (a.kind == "number" and not plain and a.dtype != b.dtype):
        raise ValueError(
            f"Column {show(a.name)} is a {a.kind} ({a.dtype}) in one table and a {b.kind} "
            f"({b.dtype}) in another. Give it the same type in all."
        )
    united = with_levels(a, b.levels)
    return (
        dataclasses.replace(united, dtype=np.result_type(a.dtype, b.dtype).name)
        if plain
        else united
    )


def _cell_places(own: Schema, common: Schema) -> Ints:
    """Where each of a schema's cells stands in the common one."""
    names, wanted = ([column.name for column in schema.columns] for schema in (own, common))
    if sorted(names) != sorted(wanted):
        odd = sorted(set(names) ^ set(wanted))
        raise ValueError(f"The tables differ in their columns: not all have {show_all(odd)}.")
    places = positions(names, wanted)
    return np.concatenate([places, places + len(places)]) if own.flags else places


def _common_schema(tallies: Sequence[Tally]) -> Schema:
    first = tallies[0].schema
    versions: list[list[Column]] = [[] for _ in first.columns]
    for tally in tallies:
        places = _cell_places(tally.schema, first)
        for j, column in enumerate(tally.schema.columns):
            if tally.has_values(j):
                versions[places[j]].append(column)
    inputs = list(first.inputs)
    for position, columns in zip(first.positions, versions, strict=True):
        inputs[position] = functools.reduce(_united, columns or [inputs[position]])
    return dataclasses.replace(first, inputs=tuple(inputs))


def _renumbered(tally: Tally, recipe: Recipe, schema: Schema, target: Column, plan: Plan) -> Tally:
    """The tally as if its rows had been read by the common schema and classes."""
    places, k = _cell_places(tally.schema, schema), len(target.levels)
    components = positions(tally.target.levels, target.levels)
    pairs = zip(tally.schema.columns, places, strict=False)
    levels = [positions(column.levels, schema.columns[place].levels) for column, place in pairs]
    levels += [np.arange(2)] * len(levels) * schema.flags
    own = {old.name: old for old in recipe.plan(tally.schema, len(components)).learners}
    statistics = {}
    for learner in plan.learners:
        if learner.name in own:
            old = own[learner.name].columns
            columns = positions(places[old].tolist(), learner.columns.tolist())
            widths = schema.widths[learner.columns]
            move = Move(k, components, columns, [levels[j] for j in old], widths)
            statistics[learner.name] = tally.summary.statistics[learner.name].moved(move)
        else:
            no_rows = Shares(everywhere(0, k), np.empty((k, 0)))
            cells: Floats = np.empty((0, len(learner.columns)))
            statistics[learner.name] = learner.summarize(cells, no_rows, None)
    mass = np.bincount(components, tally.summary.mass, minlength=k).astype(np.float64)
    order, survey = np.argsort(places), tally.survey
    arrays = survey.low[order], survey.high[order], survey.empty[order], survey.decimals[order]
    return Tally(schema, target, Survey(survey.n_rows, *arrays), Summary(mass, statistics))


def merge_tallies(tallies: Sequence[Tally], recipe: Recipe, classes: Sequence[Level] = ()) -> Model:
    """The model of all the tallies' rows. `classes` may name some that have no row yet."""
    schema = _common_schema(tallies)
    target = with_levels(functools.reduce(_united, [tally.target for tally in tallies]), classes)
    plan = recipe.plan(schema, len(target.levels))
    parts = [_renumbered(tally, recipe, schema, target, plan) for tally in tallies]
    survey = functools.reduce(operator.add, [part.survey for part in parts])
    summary = functools.reduce(operator.add, [part.summary for part in parts])
    with serial_blas():
        joint = plan.estimate(summary)
    return Model(schema, target, survey, joint, Training(summary.mass), summary)
