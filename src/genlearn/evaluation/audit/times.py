"""Whether two tables' times fall on the same weekdays and hours, which no trend shows."""

import dataclasses

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.messages import show
from genlearn.evaluation.audit.measures import compare_lines
from genlearn.evaluation.audit.tables import AuditedTables
from genlearn.io.sources.meanings import understood
from genlearn.table.meanings.base import Profile
from genlearn.table.meanings.calendar import Calendar
from genlearn.table.meanings.digit_dates import DigitDates
from genlearn.table.schema import Column

_CHANCE, _SLIGHT_DISTANCE = 1e-4, 0.05


def _differing_parts(calendar: Calendar, real: Floats, other: Floats) -> list[str]:
    names = []
    for part, *values in zip(calendar.parts(), *map(calendar.split, (real, other)), strict=True):
        column = Column(part.name, "number", "float64")
        if part.width:
            # A day that the real table never has is one more level.
            column = dataclasses.replace(column, kind="category", levels=(*range(part.width + 1),))
            values = [np.nan_to_num(levels, nan=part.width) for levels in values]
        distance, p_value = compare_lines(column, *values)
        if p_value < _CHANCE and (distance or 0) > _SLIGHT_DISTANCE:
            names.append(part.name)
    return names


def time_warnings(tables: AuditedTables) -> list[str]:
    # A person's rows are not independent, so the tests take one of each.
    tested = [
        tables.cells[name][np.unique(tables.people[name], True)[1]] for name in ("real", "other")
    ]
    warnings = []
    for j in tables.schema.cells_of("number").tolist():
        real, other = (cells[~np.isnan(cells[:, j]), j] for cells in tested)
        profile = Profile(np.sort(real), len(real) < len(tested[0]))
        column = understood(tables.schema.columns[j], profile, [DigitDates, Calendar])
        try:
            real, other = column.encoded(real), column.encoded(other)
        except ValueError:
            warnings.append(f"Column {show(column.name)} holds numbers that are no dates.")
            continue
        for meaning in column.meanings if len(other) else ():
            if isinstance(meaning, Calendar) and (parts := _differing_parts(meaning, real, other)):
                listed = " and ".join(parts)
                warnings.append(
                    f"The times in column {show(column.name)} differ in their {listed}."
                )
    return warnings
