"""What a model takes each column for: inferred from a table, matched by name, merged over parts."""

import dataclasses
import functools
import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genlearn.core import limits
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.levels import Level, in_order, positions
from genlearn.core.messages import show, show_all, suggest
from genlearn.core.records import record
from genlearn.table.frames import Table
from genlearn.table.grouping import Grouping
from genlearn.table.kernels import SMALL, mark_small
from genlearn.table.meanings.base import Meaning
from genlearn.table.raw import Labels, Numbers, Raw, as_labels


def folded(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFC", name.casefold()).split())


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted name stands in `names`, or None.

    Equal names match first. Of the rest, two match if they alone are spelled alike.
    """
    exact = {name: j for j, name in enumerate(names)}
    places = [exact.get(name) for name in wanted]
    if None not in places:
        return places
    free: dict[str, list[int]] = defaultdict(list)
    asking: dict[str, list[int]] = defaultdict(list)
    for j in sorted(set(range(len(names))) - set(places)):
        free[folded(names[j])].append(j)
    for i, name in enumerate(wanted):
        if places[i] is None:
            asking[folded(name)].append(i)
    for spelling, askers in asking.items():
        if len(askers) == len(free[spelling]) == 1:
            places[askers[0]] = free[spelling][0]
    return places


KINDS = ("number", "category", "presence", "ignored")
# Options by name, in a form that can be hashed.
Settings = tuple[tuple[str, Any], ...]


# The last level of a column whose rare levels are pooled.
RARE = "(rare)"


@record("rare_levels", count=">0", share=">=0 <=1")
@dataclass(frozen=True)
class RareLevels:
    """How many levels were pooled, and the share of the filled cells that held them."""

    count: int
    share: float


@record("column")
@dataclass(frozen=True)
class Column:
    """One column of the training table.

    `kind` says what its cells hold once encoded: a "number"; the position of a "category" in
    `levels`; or for "presence", 1 above zero and else 0. An "ignored" column has no cells.
    `dtype` and `zone` are those of `Numbers` or `Labels`, so that rows can be given back alike.
    They are those of what the column's `meanings` read it as.
    """

    name: str
    kind: str
    dtype: str
    levels: tuple[Level, ...] = ()
    zone: str | None = None
    meanings: tuple[Meaning, ...] = ()
    # If there are any, the last level stands for them, and for all that the model never saw.
    rare: RareLevels | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"A column cannot be {show(self.kind)}. {suggest(self.kind, KINDS)}")
        if self.rare and self.levels[-1:] != (RARE,):
            raise ValueError(f"Column {show(self.name)} lacks the level of its rare ones.")

    @property
    def n_named(self) -> int:
        """The levels that stand for themselves. In a new row, a later code is an invented one."""
        return len(self.levels) - bool(self.rare)

    @property
    def reads_text(self) -> bool:
        return any(meaning.reads_text for meaning in self.meanings)

    @property
    def recodes(self) -> bool:
        """Whether `encoded` may change a cell."""
        return any(type(meaning).encode is not Meaning.encode for meaning in self.meanings)

    def read(self, raw: Raw) -> Raw:
        for meaning in self.meanings:
            raw = meaning.read(raw, self.name)
        return raw

    def encoded(self, cells: Floats) -> Floats:
        for meaning in self.meanings:
            cells = meaning.encode(cells, self.name)
        return cells

    def nearest(self, cells: Floats) -> Floats:
        for meaning in self.meanings:
            cells = meaning.nearest(cells)
        return cells

    def unusual(self, cells: Floats) -> Bools:
        found = (meaning.unusual(cells) for meaning in self.meanings)
        return functools.reduce(np.logical_or, found, np.zeros(len(cells), bool))

    def in_order(self, levels: Iterable[Level]) -> tuple[Level, ...]:
        return self.meanings[0].in_order(levels) if self.meanings else in_order(levels)


@record("schema")
@dataclass(frozen=True)
class Schema:
    """The training table's columns, less the target.

    Encoded rows have a cell for each of `columns`. With `flags`, as many cells again follow: the
    categories 0 and 1, for whether each of those was empty. Unless `named`, match by position.
    `file_options` say how cells were written in the training file, for reading later files alike.
    `grouping` says which rows belong together, if any do. `details` has the name and kind of each
    personal detail, which is among the ignored columns. Without groups, some of those may tell
    `people` apart.
    """

    inputs: tuple[Column, ...]
    named: bool
    flags: bool = False
    file_options: Settings = field(default=(), compare=False)
    grouping: Grouping | None = field(default=None, compare=False)
    details: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    people: Grouping | None = field(default=None, compare=False)

    @property
    def expects_new_groups(self) -> bool:
        """Whether rows that are to be predicted come from other groups than those of training."""
        return self.grouping is not None and self.grouping.kind in ("key", "marks")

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
        plain = all(column.kind == "number" for column in self.inputs)
        return plain and not self.flags and not self.recoded

    @cached_property
    def recoded(self) -> tuple[int, ...]:
        """The cells that their meanings encode."""
        return tuple(j for j, c in enumerate(self.columns) if c.meanings and c.recodes)

    def cells_of(self, kind: str) -> Ints:
        """The encoded cells of one kind, flags included."""
        kinds = [column.kind for column in self.columns]
        kinds += ["category"] * len(kinds) * self.flags
        return np.array(
            [j for j, cell_kind in enumerate(kinds) if cell_kind == kind], dtype=np.int64
        )

    def cells_named(self, names: Collection[str]) -> Ints:
        """The cells of those of these columns that are encoded."""
        return np.flatnonzero([column.name in names for column in self.columns])

    def cell_name(self, cell: int) -> str:
        flag, j = divmod(cell, len(self.columns))
        return self.columns[j].name + (" is empty" if flag else "")


@dataclass(frozen=True)
class Reading:
    """The choices that override what a table's columns are taken for.

    `kinds` goes by name or position, and `default` holds for the rest. `meanings` are those that
    `screen` found, by name. With `like`, the columns are those of an earlier table, matched to it
    and in its order.

    `group` and `time` are those options, and `grouping` is what a source has found under them. So
    are `details` and `people` under the option `personal`. With `keyed_by_details`, a detail that
    repeats makes the groups.
    """

    kinds: Mapping[str | int, str] = field(default_factory=dict)
    default: str | None = None
    flags: bool = False
    like: Schema | None = None
    group: Any = None
    time: Any = None
    grouping: Grouping | None = None
    meanings: Mapping[str, tuple[Meaning, ...]] = field(default_factory=dict)
    personal: Any = None
    details: tuple[tuple[str, str], ...] = ()
    people: Grouping | None = None
    keyed_by_details: bool = False

    def without(self, names: Iterable[str]) -> "Reading":
        return dataclasses.replace(self, kinds={**self.kinds, **dict.fromkeys(names, "ignored")})

    @property
    def seeks_groups(self) -> bool:
        return self.like is None and not (self.group is None and self.time is None)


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
    raw: Raw, name: str, kind: str | None, rows: Ints | None, levels: list[int] | None
) -> Column:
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
    plain = table.names is None and like is None and not skip and reading.grouping is None
    if plain and matrix is not None and set(kinds) <= {None, "number"}:
        return _numeric_schema(table.width, matrix.dtype.name, reading.flags)
    small: list[list[int] | None] = [None] * table.width
    if matrix is not None and rows is None and "category" in kinds:
        small = _small_levels(matrix)
    meanings = reading.meanings if like is None else {c.name: c.meanings for c in like.columns}

    def describe(j: int, name: str, kind: str | None) -> Column:
        if kind == "ignored":
            return Column(name, kind, "object")
        kind = "number" if kind == "date" else kind
        if not meanings.get(name):
            return _describe(table.column(j), name, kind, rows, small[j])
        meant = Column(name, "number", "object", meanings=meanings[name])
        column = _describe(meant.read(table.column(j)), name, kind, rows, small[j])
        for meaning in meant.meanings:
            column = meaning.typed(column)
        levels = meant.in_order(column.levels)
        return dataclasses.replace(column, levels=levels, meanings=meant.meanings)

    columns = list(map(describe, places, names, kinds))
    if like is None:
        found: dict[str, Any] = {"grouping": reading.grouping, "details": reading.details}
        return Schema(
            tuple(columns), table.names is not None, reading.flags, **found, people=reading.people
        )
    described = dict(zip(like.positions, columns, strict=True))
    inputs = tuple(described.get(j, column) for j, column in enumerate(like.inputs))
    return dataclasses.replace(like, inputs=inputs)


class TableShape(NamedTuple):
    """What some rows show of their table. `filled` says which of `schema.columns` had a value."""

    schema: Schema
    target: Column | None
    filled: Sequence[bool]
    n_rows: int
    has_unlabeled: bool = False


def with_levels(column: Column, levels: Sequence[Level]) -> Column:
    """The column with those of `levels` that it lacks."""
    places = positions(levels, column.levels)
    known = places[places >= 0]
    if len(np.unique(known)) < len(known):
        twice = np.bincount(known).argmax()
        alike = [level for level, at in zip(levels, places, strict=True) if at == twice]
        raise ValueError(
            f"Column {show(column.name)} has the levels {show_all(alike)} in one table, which "
            f"another reads as {show(column.levels[twice])}. Give it the same type in all."
        )
    new = [level for level, at in zip(levels, places, strict=True) if at < 0]
    if not new:
        return column
    limits.require_few_levels(column.name, len(column.levels) + len(new))
    union = column.in_order([*column.levels, *new])
    same_type = len({type(level) for level in union}) == 1
    return dataclasses.replace(column, levels=union, dtype=column.dtype if same_type else "object")


def _united(a: Column, b: Column) -> Column:
    if a is b or a == b:
        return a
    plain = all(column.dtype.startswith(("int", "uint", "float")) for column in (a, b))
    if a.kind != b.kind or (a.kind == "number" and not plain and a.dtype != b.dtype):
        raise ValueError(
            f"Column {show(a.name)} is a {a.kind} ({a.dtype}) in one table and a {b.kind} "
            f"({b.dtype}) in another. Give it the same type in all."
        )
    if (a.zone is None) != (b.zone is None):
        raise ValueError(
            f"Column {show(a.name)} has the time zone {a.zone or b.zone} in one table and none in "
            "another, so their times cannot be compared. Give it a zone in all, or in none."
        )
    united = with_levels(a, b.levels)
    if not plain:
        return united
    dtype = np.result_type(a.dtype, b.dtype)
    kept = np.array(united.levels, dtype).tolist() == list(united.levels)
    return dataclasses.replace(united, dtype=dtype.name if kept else "object")


def cell_places(part: Schema, common: Schema) -> Ints:
    """Where each of a schema's cells stands in the common one."""
    if part == common:
        return np.arange(len(part.widths))
    names, wanted = ([column.name for column in schema.columns] for schema in (part, common))
    if sorted(names) != sorted(wanted):
        odd = sorted(set(names) ^ set(wanted))
        raise ValueError(f"The tables differ in their columns: not all have {show_all(odd)}.")
    if part.flags != common.flags:
        raise ValueError('Only some of the tables were read with missing="evidence".')
    places = positions(names, wanted)
    return np.concatenate([places, places + len(places)]) if part.flags else places


def _united_options(parts: Iterable[Settings]) -> Settings:
    """All markers and units. A setting on which any two parts differ is forgotten."""
    options: dict[str, Any] = {}
    disputed = set()
    for name, value in itertools.chain(*parts):
        earlier = options.setdefault(name, value)
        if isinstance(earlier, tuple):
            options[name] = tuple(dict.fromkeys([*earlier, *value]))
        elif earlier != value:
            disputed.add(name)
    return tuple((name, value) for name, value in options.items() if name not in disputed)


def _both(a: TableShape, b: TableShape) -> TableShape:
    inputs, filled = list(a.schema.inputs), list(a.filled)
    places = cell_places(b.schema, a.schema).tolist()
    for column, has_value, j in zip(b.schema.columns, b.filled, places, strict=False):
        # A column with no value says nothing of its type.
        if has_value:
            position = a.schema.positions[j]
            inputs[position] = _united(inputs[position], column) if filled[j] else column
            filled[j] = True
    schema = dataclasses.replace(a.schema, inputs=tuple(inputs))
    targets = [target for target in (a.target, b.target) if target and target.levels]
    return TableShape(
        a.schema if schema == a.schema else schema,
        functools.reduce(_united, targets) if targets else a.target,
        filled,
        a.n_rows + b.n_rows,
        a.has_unlabeled or b.has_unlabeled,
    )


def unite(shapes: Iterable[TableShape | None]) -> TableShape:
    """The shape of all the parts' rows, with the columns in the order of the first."""
    found = filter(None, shapes)
    whole = next(found, None)
    if whole is None:
        raise ValueError(
            "The table has no rows (0 samples), or none with a weight above zero. At least one "
            "is needed."
        )
    written = [whole.schema.file_options]
    for shape in found:
        whole = _both(whole, shape)
        written.append(shape.schema.file_options)
    if (options := _united_options(written)) == written[0]:
        return whole
    return whole._replace(schema=dataclasses.replace(whole.schema, file_options=options))


def input_columns(schema: Schema, table: Table, *sides: Any) -> list[int]:
    """The model's own columns. A refit would learn from any other, even a copy of the labels."""
    names = table.names or ()
    if schema.named and names:
        match_columns(schema, table)
        return [
            j for j in locate([column.name for column in schema.inputs], names) if j is not None
        ]
    apart = [find_column(side, names) for side in sides if isinstance(side, str)]
    return [j for j in range(table.width) if j not in apart]
