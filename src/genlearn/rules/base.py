"""What every kind of link offers, and the rows in which links are sought."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.records import record
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import Limit

LABEL = -1
Limits = Mapping[int, Limit]


def rounded(x: Floats, limit: Limit) -> Floats:
    """To the limit's steps, whatever its ends."""
    Limit(step=limit.step, scale=limit.scale).apply(x := x.copy())
    return x


@dataclass(frozen=True, eq=False)
class Link(ABC):
    """A rule over `cells`, and its `text`. One that follows from others has no text."""

    text: str
    cells: tuple[int, ...]

    @abstractmethod
    def broken(self, rows: Floats) -> Bools:
        """Which rows break it."""

    def contradicted(self, rows: Floats) -> Bools:
        """Which rows break it whatever their empty cells would hold."""
        return self.broken(rows)

    def deduce(self, rows: Floats, limits: Limits) -> list[int]:
        """Fill in place the empty cells that the others fix, and name the columns that gained."""
        return []

    def fixes(self, known: Collection[int]) -> int | None:
        """The cell that follows from those `known`, if there is one."""
        return None

    @property
    def derived(self) -> int | None:
        """The cell that is best worked out from the others."""
        return None

    def check(self, widths: Ints) -> None:
        """`widths` ends with the number of classes."""
        if not self.cells or not all(LABEL <= j < len(widths) - 1 for j in self.cells):
            raise ValueError("A link names a cell that the table lacks.")


def _require_levels(codes: Floats, width: int) -> None:
    if width and ((codes < 0) | (codes >= width)).any():
        raise ValueError("A lookup holds a level that its column lacks.")


@record(None, keys="n nan", values="n nan", counts="n >=0")
@dataclass(frozen=True, eq=False)
class Keyed(Link):
    """Each of the ascending `keys` of the first cell says something of the second: `values`.

    A value of NaN says nothing. `counts` are the rows that had each key.
    """

    keys: Floats
    values: Floats
    counts: Floats

    def value_of(self, keys: Floats) -> Floats:
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        found = (self.keys[at] == keys) | (np.isnan(self.keys[at]) & np.isnan(keys))
        return np.where(found, self.values[at], np.nan)

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if len(self.cells) != 2 or not len(self.keys):
            raise ValueError("A lookup needs two cells and a key.")
        _require_levels(self.keys, widths[self.cells[0]])


@record("lookup")
@dataclass(frozen=True, eq=False)
class Lookup(Keyed):
    """The first cell fixes the second, as a town fixes its county."""

    def broken(self, rows: Floats) -> Bools:
        key, cell = self.cells
        return np.asarray(abs(self.value_of(rows[:, key]) - rows[:, cell]) > 0)

    def check(self, widths: Ints) -> None:
        super().check(widths)
        _require_levels(self.values, widths[self.cells[1]])

    @cached_property
    def _inverse(self) -> "Lookup":
        """From the values that only one key has, to that key."""
        values, first, counts = np.unique(self.values, return_index=True, return_counts=True)
        alone = (counts == 1) & ~np.isnan(self.values).any()
        return Lookup(
            "",
            self.cells[::-1],
            values,
            np.where(alone, self.keys[first], np.nan),
            counts.astype(float),
        )

    def deduce(self, rows: Floats, limits: Limits) -> list[int]:
        gained = []
        for lookup in (self, self._inverse):
            key, cell = lookup.cells
            at = np.flatnonzero(np.isnan(rows[:, cell]) & ~np.isnan(rows[:, key]))
            rows[at, cell] = values = lookup.value_of(rows[at, key])
            if not np.isnan(values).all():
                gained.append(cell)
        return gained

    def fixes(self, known: Collection[int]) -> int | None:
        return self.cells[1] if self.cells[0] in known and self.cells[1] not in known else None

    @property
    def derived(self) -> int:
        return self.cells[1]


@record("blank")
@dataclass(frozen=True, eq=False)
class Blank(Keyed):
    """The second cell is empty (1) with some keys, of which the last may be NaN.

    If `exact`, it is not empty (0) with any other value.
    """

    exact: bool = False

    def value_of(self, keys: Floats) -> Floats:
        said = super().value_of(keys)
        return np.where(np.isnan(said) & ~np.isnan(keys), 0.0, said) if self.exact else said

    def check(self, widths: Ints) -> None:
        super().check(widths)
        _require_levels(self.values, 2)

    def empties(self, rows: Floats, otherwise: Bools) -> Bools:
        """In which rows the cell is empty, with `otherwise` for those where that is open."""
        said = self.value_of(rows[:, self.cells[0]])
        return np.where(np.isnan(said), otherwise, said == 1)

    def broken(self, rows: Floats) -> Bools:
        key, cell = self.cells
        return np.asarray(abs(self.value_of(rows[:, key]) - np.isnan(rows[:, cell])) > 0)

    def contradicted(self, rows: Floats) -> Bools:
        return np.asarray(self.broken(rows) & ~np.isnan(rows[:, self.cells]).any(axis=1))


@record(None, cells="n", weights="n")
@dataclass(frozen=True, eq=False)
class LinearLink(Link):
    """A rule on `weights` times the cells, plus `constant`: the residual."""

    weights: Floats
    constant: float

    def residual(self, rows: Floats) -> Floats:
        terms = (weight * rows[:, j] for j, weight in zip(self.cells, self.weights, strict=True))
        return sum(terms, np.full(len(rows), self.constant))

    def dust(self, rows: Floats) -> Floats:
        """How far floating point alone may put the residual off."""
        return np.asarray(1e-13 * (abs(rows[:, self.cells] * self.weights)).sum(axis=1))

    @property
    @abstractmethod
    def span(self) -> tuple[float, float]:
        """The residuals to aim for."""

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if widths[list(self.cells)].any() or not (abs(self.weights) > 0).all():
            raise ValueError("A linear link needs numbers, and weights other than zero.")


@record("identity", tolerance=">=0")
@dataclass(frozen=True, eq=False)
class Identity(LinearLink):
    """The residual is zero, to within `tolerance`. The first cell is the derived one."""

    tolerance: float = 0.0

    @property
    def span(self) -> tuple[float, float]:
        return 0.0, 0.0

    def broken(self, rows: Floats) -> Bools:
        return np.asarray(abs(self.residual(rows)) > self.tolerance + self.dust(rows))

    def deduce(self, rows: Floats, limits: Limits) -> list[int]:
        empty = np.isnan(rows[:, self.cells])
        empty &= (empty.sum(axis=1) == 1)[:, None]
        places = np.flatnonzero(empty.any(axis=0)).tolist()
        for place in places:
            j, at = self.cells[place], np.flatnonzero(empty[:, place])
            some = rows[at]
            some[:, j] = 0.0
            exact = -self.residual(some) / self.weights[place] + 0.0
            # Even a column with no steps should get 0.3 for 0.1 + 0.2.
            neat = np.round(exact, 6)
            neat = np.where(abs(neat - exact) <= self.dust(some), neat, exact)
            some[:, j] = rounded(neat, limits[j])
            rows[at, j] = np.where(self.broken(some), exact, some[:, j])
        return [self.cells[place] for place in places]

    def fixes(self, known: Collection[int]) -> int | None:
        unknown = [j for j in self.cells if j not in known]
        return unknown[0] if len(unknown) == 1 else None

    @property
    def derived(self) -> int:
        return self.cells[0]


@record("order", gaps="quantiles")
@dataclass(frozen=True, eq=False)
class Order(LinearLink):
    """The residual, or gap, is not negative; if `strict`, it is positive.

    `gaps` has its quantiles where it varies far less than the two cells do. Models then draw the
    gap, in place of whichever cell comes second.
    """

    strict: bool = False
    gaps: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def span(self) -> tuple[float, float]:
        return 0.0, np.inf

    def broken(self, rows: Floats) -> Bools:
        gap, dust = self.residual(rows), self.dust(rows)
        return np.asarray(gap <= dust if self.strict else gap < -dust)

    def at_gap(self, rows: Floats, j: int, gap: Floats) -> Floats:
        """The values of cell `j` that lie so far from the other cell."""
        own = self.cells.index(j)
        rest = self.weights[1 - own] * rows[:, self.cells[1 - own]] + self.constant
        return np.asarray((gap - rest) / self.weights[own])

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if len(self.gaps) and len(self.cells) != 2:
            raise ValueError("Only an order of two cells has gaps.")


# The chance that a table of independent columns is given any link of one kind.
_FALSE_ALARM = 1e-4
_BARE = re.compile(r"[^\W\d][\w.]*")


def beyond_chance(log_chance: float, tests: float) -> bool:
    """Whether a rule that shuffled columns keep with this chance stands out among so many."""
    return bool(log_chance + np.log(max(tests, 1)) < np.log(_FALSE_ALARM))


@dataclass(frozen=True, eq=False)
class Columns:
    """`rows` are cells and then the class, as links see them."""

    schema: Schema
    target: Column | None
    limits: Limits
    rows: Floats

    @cached_property
    def by_cell(self) -> dict[int, Column]:
        target = {} if self.target is None else {LABEL: self.target}
        return dict(enumerate(self.schema.columns)) | target

    @cached_property
    def _distinct(self) -> dict[int, tuple[Floats, Ints, Ints]]:
        return {j: np.unique(self.rows[:, j], False, True, True) for j in self.by_cell}

    def distinct(self, j: int) -> tuple[Floats, Ints, Ints]:
        """A column's values with NaN last, each row's place among them, and their counts."""
        return self._distinct[j]

    def n_values(self, j: int) -> int:
        return int((~np.isnan(self.distinct(j)[0])).sum())

    @cached_property
    def numbers(self) -> list[int]:
        """The numeric cells that vary."""
        own = (j for j, column in self.by_cell.items() if column.kind == "number")
        return [j for j in own if self.n_values(j) > 1]

    def is_time(self, j: int) -> bool:
        return self.by_cell[j].dtype in TIME_UNITS

    def is_date(self, j: int) -> bool:
        return self.by_cell[j].dtype in ("date", "datetime")

    def per_unit(self, j: int) -> float:
        """What a cell holds for one unit of a rule, in which all times count in days."""
        return 86400.0 if TIME_UNITS.get(self.by_cell[j].dtype) == "s" else 1.0

    def name(self, j: int) -> str:
        name = self.by_cell[j].name
        return name if _BARE.fullmatch(name) else "`" + name.replace("`", "``") + "`"

    def plain(self, j: int, cell: float) -> str:
        """A value as a user would type it."""
        column = self.by_cell[j]
        if column.kind == "category":
            return str(column.levels[int(cell)])
        if self.is_date(j):
            return str(np.datetime64(round(cell), TIME_UNITS[column.dtype]))  # type: ignore[call-overload]
        return f"{cell / self.per_unit(j):.15g}"

    def value(self, j: int, cell: float) -> str:
        """A value as a rule has it."""
        if np.isnan(cell):
            return "empty"
        text, column = self.plain(j, cell), self.by_cell[j]
        is_text = column.kind == "category" and isinstance(column.levels[int(cell)], str)
        return "'" + text.replace("'", "''") + "'" if is_text else text
