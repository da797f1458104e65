"""Reading a question: what is given, which event is asked about, and which column."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.core.messages import show
from genlearn.mixture.factors.base import Allowed
from genlearn.mixture.joint import Given
from genlearn.model.abilities import Density
from genlearn.model.model import Model
from genlearn.model.queries.sampling import has_labels, label_column, read_given
from genlearn.rules.base import LABEL
from genlearn.table.schema import Column, find_column
from genlearn.table.survey import as_number, as_range, by_cell

# By cell, with the class or component at `LABEL`: the levels or the closed range of values that
# meet it, or None if only a missing cell does.
Event = dict[int, Allowed | None]


def require_density(model: Model) -> None:
    model.part(Density)
    try:
        model.require_cells()
    except ValueError:
        raise ValueError(
            "Multinomial columns are modelled only given their total, so no one of them has a "
            "distribution. Fit them with another family, such as poisson."
        ) from None


def cell_of(model: Model, key: Any, option: str) -> int:
    """The cell of a column's name or position."""
    names, label = [column.name for column in model.schema.inputs], label_column(model).name
    may_be_label = isinstance(key, str) and has_labels(model) and label not in names
    if may_be_label and find_column(key, [*names, label]) == len(names):
        return LABEL
    (cell,) = by_cell(model.schema, {key: None}, option)
    return cell


def column_at(model: Model, cell: int) -> Column:
    return label_column(model) if cell == LABEL else model.schema.columns[cell]


def _require_mapping(conditions: Any, option: str) -> None:
    if not isinstance(conditions, Mapping):
        raise ValueError(f"{option} must map columns to values, not be {show(conditions)}.")


def _levels(model: Model, cell: int, key: Any, value: Any) -> Bools:
    try:
        given = read_given(model, {key: value})
    except ValueError as error:
        raise ValueError(str(error).replace("given:", "event:", 1)) from None
    return given.labels if cell == LABEL else np.asarray(given.conditions[cell].allowed)


def as_written(cell: float, column: Column) -> float:
    """Single precision's 0.1 stands for the 0.1 to which draws are rounded."""
    is_single = column.dtype == "float32" and abs(cell) < float(np.finfo(np.float32).max)
    return float(str(np.float32(cell))) if is_single else cell


def _range(value: Any, column: Column) -> tuple[float, float]:
    """Unlike a condition, an event may lie outside the column's bounds. Its probability is 0."""
    if column.dtype == "bool" and isinstance(value, str):
        value = {"true": 1, "false": 0}.get(value.lower(), value)
    if hasattr(value, "__len__") and not isinstance(value, str | bytes):
        low, high = as_range(value if isinstance(value, set) else tuple(value), column, "event")
    else:
        low = high = as_number(value, column, "event")
    return as_written(low, column), as_written(high, column)


def read_event(model: Model, event: Any) -> Event:
    _require_mapping(event, "event")
    if not event:
        raise ValueError('The event is empty. Name a column, as in {"age": (65, None)}.')
    found: Event = {}
    for key, value in event.items():
        column = column_at(model, cell := cell_of(model, key, "event"))
        if cell in found:
            raise ValueError(f"event names {show(column.name)} twice. Keep one.")
        if value is None:
            found[cell] = None
        elif column.kind == "category":
            found[cell] = _levels(model, cell, key, value)
        else:
            found[cell] = _range(value, column)
    return found


class Premise(NamedTuple):
    """The conditions that `sample` takes, and the cells that are given as `missing`."""

    given: Given
    missing: tuple[int, ...] = ()

    @property
    def event(self) -> Event:
        """What a drawn row must meet."""
        conditions = self.given.conditions.items()
        found: Event = {cell: condition.allowed for cell, condition in conditions}
        if not self.given.labels.all():
            found[LABEL] = self.given.labels
        return found | dict.fromkeys(self.missing)


def read_premise(model: Model, given: Any) -> Premise:
    require_density(model)
    _require_mapping(given := {} if given is None else given, "given")
    missing = tuple(cell_of(model, key, "given") for key, value in given.items() if value is None)
    stated = {key: value for key, value in given.items() if value is not None}
    return Premise(read_given(model, stated), missing)


def meets(rows: Floats, event: Event) -> Bools:
    """Which rows, whose last cell is the label, lie in the event."""
    met = np.ones(len(rows), bool)
    for cell, allowed in event.items():
        x = rows[:, cell]
        if allowed is None:
            met &= np.isnan(x)
        elif isinstance(allowed, tuple):
            met &= (x >= allowed[0]) & (x <= allowed[1])
        else:
            met &= np.isin(x, np.flatnonzero(allowed))
    return met
