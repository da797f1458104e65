"""What a user's `given` asks of new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from genlearn.core import Bools
from genlearn.core.levels import positions
from genlearn.core.messages import show, suggest
from genlearn.models.abilities import RowDrawer
from genlearn.models.given import Condition, Given, impossible
from genlearn.models.model import Model
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.tables.decoding import free_name
from genlearn.tables.possible import Limit, as_number, as_range, by_cell, limits_of
from genlearn.tables.schema import Column, find_column

_SEVERAL = (tuple, list, set, frozenset, range, np.ndarray)


def has_labels(model: Model) -> bool:
    """Whether drawn rows come with a class or a component."""
    return model.target is not None or not model.has(Synthesizer)


def label_column(model: Model) -> Column:
    """What a drawn row is labelled by: the target, or without one its component or other group."""
    if model.target is not None:
        return model.target
    name = free_name("component", [column.name for column in model.schema.inputs])
    return Column(name, "category", "int64", tuple(range(model.part(RowDrawer).n_groups)))


def _listed(value: Any) -> Any:
    """A series or another library's array as a list."""
    several = hasattr(value, "__len__") and not isinstance(value, (str, bytes, *_SEVERAL))
    return list(value) if several else value


def _allowed_levels(value: Any, column: Column) -> Bools:
    """A level, several levels, or a tuple for a range of levels that are numbers."""
    levels = column.levels
    if isinstance(value, tuple) and len(value) == 2 and {*map(type, levels)} <= {int, float}:
        low, high = as_range(value, column, "given")
        return np.asarray((np.array(levels) >= low) & (np.array(levels) <= high))
    wanted = list(value) if isinstance(value, _SEVERAL) else [value]
    if not wanted:
        raise ValueError(f"given: the list for {show(column.name)} is empty. Name a level.")
    found = positions(wanted, levels)
    if found.min() < 0:
        unknown = wanted[found.argmin()]
        raise ValueError(
            f"given: {show(column.name)} has no level {show(unknown)}. {suggest(unknown, levels)}"
        )
    return np.isin(np.arange(len(levels)), found)


def _narrowed(value: Any, column: Column, limit: Limit) -> Limit:
    """The part of `limit` that a value or a range leaves; a value has no step."""
    what = f"{show(column.name)} = {show(value)}"
    if np.isnan(limit.low):
        raise impossible(what, "That column was empty in every training row.")
    if column.dtype == "bool" and isinstance(value, str):
        value = {"true": 1, "false": 0}.get(value.lower(), value)
    ends = value if isinstance(value, _SEVERAL) else (value, as_number(value, column, "given"))
    low, high = as_range(ends, column, "given")
    # A column of floats can hold a value with more decimals than it has had so far.
    exact = low == high and column.dtype.startswith(("float", "datetime", "duration"))
    narrowed = (limit._replace(step=0) if exact else limit).within(low, high)
    if narrowed.low == np.inf or narrowed.high == -np.inf or narrowed.low > narrowed.high:
        if limit.low == limit.high:
            raise impossible(what, "That column had another value in every training row.")
        if low > limit.high or high < limit.low:
            raise impossible(what, "It lies outside that column's bounds, which you can set.")
        raise impossible(what, f"That column's values come in steps of {limit.unit:g}.")
    return narrowed._replace(step=0) if low == high else narrowed


def read_given(model: Model, given: Any = None, bounds: Any = None) -> Given:
    schema, label, families = model.schema, label_column(model), model.part(RowDrawer).supports()
    names, labels = [column.name for column in schema.inputs], np.ones(len(label.levels), bool)
    if isinstance(given, Mapping):
        given = {key: _listed(value) for key, value in given.items()}
        known = names if label.name in names or not has_labels(model) else [*names, label.name]
        for key in list(given):
            if isinstance(key, str) and find_column(key, known) == len(names):
                labels &= _allowed_levels(given.pop(key), label)
    values = by_cell(schema, given, "given")
    limits, stated = limits_of(schema, model.survey, bounds, {*values, *families}), set(values)
    for j, support in families.items():
        # Rounding must not take a value onto an end that the support leaves out.
        unit = limits[j].unit
        low = support.low + unit * (not support.has_low)
        high = support.high - unit * (not support.has_high)
        limits[j] = limits[j].within(low, high) if limits[j].low < limits[j].high else limits[j]
    for j, ends in by_cell(schema, bounds, "bounds").items():
        # Bounds that cut into the training range select rows, and would reflect too many.
        if limits[j].low > model.survey.low[j] or limits[j].high < model.survey.high[j]:
            values.setdefault(j, ends)
    conditions: dict[int, Condition] = {}
    for j, value in values.items():
        column = schema.columns[j]
        text = f"{show(column.name)} = {show(value)}"
        said = ("given" if j in stated else "bounds"), column.name, text
        if column.kind == "category":
            if not (levels := _allowed_levels(value, column)).any():
                raise impossible(text, "No level lies there.")
            conditions[j] = Condition(levels, *said)
            continue
        limits[j] = _narrowed(value, column, limits[j])
        if model.survey.low[j] < model.survey.high[j] or j in families:
            conditions[j] = Condition(limits[j].edges, *said)
    return Given(label, model.target is not None, labels, conditions, limits)
