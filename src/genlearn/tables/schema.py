"""What a model takes each column for, and how that is read off a table."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Ints
from genlearn.core.levels import Level, in_order
from genlearn.core.messages import show, suggest
from genlearn.kernels.categories import SMALL, mark_small
from genlearn.kernels.compiling import read_only
from genlearn.tables.frames import Table
from genlearn.tables.names import locate
from genlearn.tables.raw import Labels, Numbers, as_labels

KINDS = ("number", "category", "presence", "ignored")
# Options by name, in a form that can be hashed.
Settings = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Column:
    """One column of the training table.

    `kind` says what its cells hold once encoded: a "number"; the position of a "category" in
    `levels`; or for "presence", 1 above zero and else 0. An "ignored" column has no cells.
    `dtype` and `zone` are those of `Numbers` or `Labels`, so that rows can be given back alike.
    """

    name: str
    kind: str
    dtype: str
    levels: tuple[Level, ...] = ()
    zone: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"A column cannot be {show(self.kind)}. {suggest(self.kind, KINDS)}")


@dataclass(frozen=True)
class Schema:
    """The training table's columns, less the target.

    Encoded rows have a cell for each of `columns`. With `flags`, as many cells again follow: the
    categories 0 and 1, for whether each of those was empty. Unless `named`, match by position.
    `file_options` say how cells were written in the training file, for reading later files alike.
    """

    inputs: tuple[Column, ...]
    named: bool
    flags: bool = False
    file_options: Settings = field(default=(), compare=False)

    @cached_property
    def positions(self) -> tuple[int, ...]:
        """Where each of `columns` stands in `inputs`."""
        return tuple(j for j, column in enumerate(self.inputs) if column.kind != "ignored")

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.inputs[j] for j in self.positions)

    @cached_property
    def widths(self) -> Ints:
        """The number of levels of each encoded cell; 0 for a number."""
        flags = [2] * len(self.columns) * self.flags
        return np.array([len(column.levels) for column in self.columns] + flags, dtype=np.int64)

    @cached_property
    def all_numbers(self) -> bool:
        """Whether a numeric array is already its own encoding."""
        return not self.flags and all(column.kind == "number" for column in self.inputs)

    def cells_of(self, kind: str) -> Ints:
        """The encoded cells of one kind, flags included."""
        kinds = [column.kind for column in self.columns]
        kinds += ["category"] * len(kinds) * self.flags
        return np.array([j for j, own in enumerate(kinds) if own == kind], dtype=np.int64)

    def cell_name(self, cell: int) -> str:
        flag, j = divmod(cell, len(self.columns))
        return self.columns[j].name + (" is empty" if flag else "")


@dataclass(frozen=True)
class Reading:
    """The choices that override what a table's columns are taken for.

    `kinds` goes by name or position, and `default` holds for the rest. With `like`, the columns
    are those of an earlier table, matched to it and in its order.
    """

    kinds: Mapping[str | int, str] = field(default_factory=dict)
    default: str | None = None
    flags: bool = False
    like: Schema | None = None


class WidthError(ValueError):
    """A table that is matched by position has the wrong number of columns."""

    def of(self, estimator: str) -> ValueError:
        """The error in scikit-learn's words, which name the estimator."""
        return ValueError(str(self).replace("the model", estimator))


def match_columns(schema: Schema, table: Table, skip: tuple[int, ...] = ()) -> tuple[int, ...]:
    """Where each of the schema's columns stands in `table`, whose columns `skip` don't count."""
    if schema.named and table.names is not None:
        places = locate([column.name for column in schema.columns], table.names)
        if None in places:
            name = schema.columns[places.index(None)].name
            raise ValueError(
                f"The table has no column {show(name)}, which the model was fitted on. "
                f"Add it, with empty cells if it is unknown. {suggest(name, table.names)}"
            )
        return tuple(places)  # type: ignore[arg-type]
    if table.width - len(skip) != len(schema.inputs):
        raise WidthError(
            f"X has {table.width - len(skip)} features, but the model is expecting "
            f"{len(schema.inputs)} features as input."
        )
    if not skip:
        return schema.positions
    kept = [j for j in range(table.width) if j not in skip]
    return tuple([kept[j] for j in schema.positions])


def find_column(key: str | int, names: Sequence[str]) -> int:
    """The position of the column that an option names, by name or by position."""
    if isinstance(key, str) and (place := locate([key], names)[0]) is not None:
        return place
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return int(key) % len(names)
    raise ValueError(f"The table has no column {show(key)}. {suggest(key, names)}")


def _small_levels(matrix: NDArray[Any]) -> list[list[int] | None]:
    """Each column's levels where all are small whole numbers, from one pass over the rows."""
    if not matrix.flags.c_contiguous or matrix.dtype.name == "float16":
        return [None] * matrix.shape[1]
    seen = np.zeros((matrix.shape[1], SMALL + 1), dtype=bool)
    mark_small(read_only(matrix), seen)
    return [None if line[SMALL] else np.flatnonzero(line).tolist() for line in seen]


def _describe(
    table: Table, j: int, name: str, kind: str | None, rows: Ints | None, levels: list[int] | None
) -> Column:
    if kind == "ignored":
        return Column(name, kind, "object")
    raw = table.column(j)
    kind = kind or ("number" if isinstance(raw, Numbers) else "category")
    if kind == "presence" and isinstance(raw, Labels) and raw.dtype != "bool":
        found = in_order(raw.used(rows)[0])
        if len(found) > 2:
            raise ValueError(
                f"Column {show(name)} has {len(found)} levels, too many for a Bernoulli column. "
                "Make it categorical."
            )
        kind = "category"
    if kind == "category":
        raw = raw.exact() if isinstance(raw, Numbers) and raw.exact else raw
        found = in_order(as_labels(raw).used(rows)[0] if levels is None else levels)
        return Column(name, kind, raw.dtype, found)
    if isinstance(raw, Labels):
        return Column(name, kind, "bool" if raw.dtype == "bool" else "float64")
    return Column(name, kind, raw.dtype, zone=raw.zone)


@functools.lru_cache(maxsize=8)
def _numeric_schema(width: int, dtype: str, flags: bool) -> Schema:
    return Schema(tuple(Column(f"x{j}", "number", dtype) for j in range(width)), False, flags)


def infer_schema(
    table: Table, reading: Reading, rows: Ints | None = None, skip: tuple[int, ...] = ()
) -> Schema:
    """Numbers and dates are numbers; text, booleans and categoricals are categories.

    Only `rows` give levels. The columns `skip`, such as the target, are not part of the schema.
    """
    like, matrix = reading.like, table.matrix
    if like is not None:
        places = list(match_columns(like, table, skip))
        names = [column.name for column in like.columns]
        # A column with no level yet was all empty, which says nothing of its kind.
        kinds = [
            reading.default if column.kind == "category" and not column.levels else column.kind
            for column in like.columns
        ]
    else:
        places = [j for j in range(table.width) if j not in skip]
        names = [table.name(j) for j in places]
        kinds = [reading.default] * len(places)
    for key, kind in reading.kinds.items():
        kinds[find_column(key, names)] = kind
    if not places:
        raise ValueError(
            f"The table has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is "
            "required. Give it a column besides the target."
        )
    plain = table.names is None and like is None and not skip
    if plain and matrix is not None and set(kinds) <= {None, "number"}:
        return _numeric_schema(table.width, matrix.dtype.name, reading.flags)
    small: list[list[int] | None] = [None] * table.width
    if matrix is not None and rows is None and "category" in kinds:
        small = _small_levels(matrix)
    columns = [
        _describe(table, j, name, kind, rows, small[j])
        for j, name, kind in zip(places, names, kinds, strict=True)
    ]
    if like is None:
        return Schema(tuple(columns), table.names is not None, reading.flags)
    described = dict(zip(like.positions, columns, strict=True))
    inputs = tuple(described.get(j, column) for j, column in enumerate(like.inputs))
    return dataclasses.replace(like, inputs=inputs)
