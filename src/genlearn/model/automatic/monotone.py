"""Monotone constraints: reading the option, and keeping its columns from unconstrained models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.messages import show
from genlearn.core.options import file_setting, option_name
from genlearn.table.derived import DerivedInputs
from genlearn.table.schema import Schema, find_column

# For each of a row's first cells 1, -1, or 0 if it is free. Empty if all are.
Signs = tuple[int, ...]


def signs_of(option: Any, schema: Schema) -> Signs:
    """From the option `monotone`, as users write it."""
    if option is None:
        return ()
    name = option_name("monotone")
    if not isinstance(option, Mapping):
        raise ValueError(f'{name} maps columns to signs, as {{"debt": 1}}; not {show(option)}.')
    signs: dict[int, int] = {}
    for key, sign in option.items():
        position = find_column(key, [column.name for column in schema.inputs])
        column = schema.inputs[position]
        if np.ndim(sign) or sign not in (1, -1, 0):
            raise ValueError(
                f"{name} gives {show(column.name)} the sign {show(sign)}. Use 1 if the prediction "
                "never falls as that column rises, and -1 if it never rises."
            )
        if sign and column.kind != "number":
            kind = "a category" if column.kind == "category" else "no input of the model"
            raise ValueError(
                f"{name} needs numbers, and {show(column.name)} is {kind}. Write it as numbers in "
                f"its order, and read it with {file_setting('kinds', {column.name: 'number'})}."
            )
        if signs.setdefault(position, int(sign)) != sign:
            raise ValueError(f"{name} gives {show(column.name)} two signs. Keep one.")
    return tuple(signs.get(j, 0) for j in schema.positions) if any(signs.values()) else ()


def free_parts(schema: Schema, signs: Signs) -> DerivedInputs:
    """Parts such as a weekday go up and down with their column, so a constrained one has none."""
    derived = DerivedInputs.of(schema.columns)
    return derived.among(-1 if sign else j for j, sign in enumerate(signs)) if signs else derived


def blinded(cells: Floats, signs: Signs) -> Floats:
    """With 0 in each constrained cell that has a value, so that only its presence shows."""
    if not signs:
        return cells
    hidden = np.pad(signs, (0, cells.shape[1] - len(signs))) != 0
    return np.where(hidden & ~np.isnan(cells), 0.0, cells)
