"""What a user's `given` asks of new rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import Bools
from genlearn.core.levels import positions
from genlearn.core.messages import show, suggest
from genlearn.factors import Independent
from genlearn.models.model import Model
from genlearn.models.warp import Curve
from genlearn.queries.cells import require_known_factors
from genlearn.queries.conditionals import Condition
from genlearn.tables.decoding import free_name
from genlearn.tables.possible import Limit, as_number, as_range, by_cell, limits_of
from genlearn.tables.schema import Column, find_column

_SEVERAL = (tuple, list, set, frozenset, range, np.ndarray)


class Given(NamedTuple):
    """The `components` that rows may come from, and by cell the `conditions` that they meet.

    Conditions are on the Joint's own scale, after any warp, and `limits` on the table's.
    """

    components: Bools
    conditions: dict[int, Condition]
    limits: dict[int, Limit]


def impossible(what: str, why: str) -> ValueError:
    return ValueError(f"given: {what} has probability zero under this model. {why}")


def label_column(model: Model) -> Column:
    """What a drawn row is labelled by: the target, or without one its component."""
    if model.target is not None:
        return model.target
    name = free_name("component", [column.name for column in model.schema.inputs])
    return Column(name, "category", "int64", tuple(range(model.joint.k)))


def curves_of(model: Model) -> dict[int, Curve]:
    warp = model.warp
    return {} if warp is None else dict(zip(warp.columns.tolist(), warp.curves, strict=True))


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
    require_known_factors(model.joint)
    schema, joint, label = model.schema, model.joint, label_column(model)
    names, components = [column.name for column in schema.inputs], np.ones(joint.k, bool)
    if isinstance(given, Mapping):
        given = {key: _listed(value) for key, value in given.items()}
        known = names if label.name in names else [*names, label.name]
        for key in list(given):
            if isinstance(key, str) and find_column(key, known) == len(names):
                allowed = _allowed_levels(given.pop(key), label)
                components &= allowed if model.target is None else allowed[joint.owners]
    values = by_cell(schema, given, "given")
    # A family has a support of its own, which knows better than the training range.
    families = {
        j: factor.distribution.support
        for factor in joint.factors
        if isinstance(factor, Independent)
        for j in factor.columns.tolist()
    }
    limits, curves = limits_of(schema, model.survey, bounds, {*values, *families}), curves_of(model)
    for j, support in families.items():
        # Rounding must not take a value onto an end that the support leaves out.
        unit = limits[j].unit
        low, high = (
            support.low + unit * (not support.has_low),
            support.high - unit * (not support.has_high),
        )
        limits[j] = limits[j].within(low, high) if limits[j].low < limits[j].high else limits[j]
    for j, ends in by_cell(schema, bounds, "bounds").items():
        # Bounds that cut into the training range select rows, and would reflect too many.
        if limits[j].low > model.survey.low[j] or limits[j].high < model.survey.high[j]:
            values.setdefault(j, ends)
    conditions: dict[int, Condition] = {}
    for j, value in values.items():
        column = schema.columns[j]
        if column.kind == "category":
            conditions[j] = _allowed_levels(value, column)
            if not conditions[j].any():  # type: ignore[union-attr]
                raise impossible(f"{show(column.name)} = {show(value)}", "No level lies there.")
            continue
        limits[j] = _narrowed(value, column, limits[j])
        if model.survey.low[j] < model.survey.high[j] or j in families:
            low, high = limits[j].edges
            conditions[j] = ends = curves[j].preimage(low, high) if j in curves else (low, high)
            if ends[0] == np.inf or ends[1] == -np.inf or (low < high and ends[0] >= ends[1]):
                raise impossible(
                    f"{show(column.name)} = {show(value)}",
                    "It keeps that column to the values of the training rows. Choose among those.",
                )
    return Given(components, conditions, limits)
