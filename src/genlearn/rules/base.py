"""What every kind of link offers, and the rows in which links are sought.

Those rows are encoded cells and then, as cell -1, the class or NaN.
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.formulas import name_pattern, unquoted
from genlearn.core.messages import show, suggest
from genlearn.table.raw import TIME_UNITS
from genlearn.table.schema import Column, Schema, locate
from genlearn.table.survey import Limit

if TYPE_CHECKING:
    from genlearn.rules.completion import Completion

LABEL = -1
Limits = Mapping[int, Limit]


def rounded(x: Floats, limit: Limit) -> Floats:
    """To the limit's steps, whatever its ends."""
    Limit(step=limit.step, scale=limit.scale).apply(x := x.copy())
    return x


def deviations(x: Floats) -> Floats:
    """The standard deviation of each column, in any unit: no square vanishes or overflows."""
    exponents = np.frexp(abs(x).max(axis=0))[1]
    return np.asarray(np.ldexp(np.ldexp(x, -exponents).std(axis=0), exponents))


def complete_rows(x: Floats) -> Floats:
    return np.asarray(x[~np.isnan(x).any(axis=1)])


def equal_rows(held: Floats, rows: Ints) -> Iterator[tuple[Floats, Ints]]:
    """Each distinct row among `held[rows]`, in which NaN equals NaN, and those that have it."""
    cases, case_of = np.unique(np.nan_to_num(held[rows], nan=np.inf), False, True, axis=0)
    for number, case in enumerate(np.where(np.isinf(cases), np.nan, cases)):
        yield case, rows[case_of.ravel() == number]


class Repair(NamedTuple):
    """Makes values possible: `apply(completion, cell, rows, values)`. Lower stages go first."""

    stage: int
    apply: Callable[["Completion", int, Ints, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Link(ABC):
    """A rule over `cells`, and its `text`. One that follows from others has no text.

    A kind of link is a subclass that `kind_of_link` registers. It needs only `broken`, and usually
    has `find`, `parse`, and either `deduce` with `fixes` or some `repairs`.
    """

    # Whether its derived cell comes from arithmetic, which would hardly ever hit a point mass.
    calculated: ClassVar[bool] = False
    # Whether its derived cell is a part of another, which formulas should then use instead.
    coarsens: ClassVar[bool] = False

    text: str
    cells: tuple[int, ...]

    @abstractmethod
    def broken(self, rows: Floats) -> Bools:
        """Which rows break it."""

    def contradicted(self, rows: Floats) -> Bools:
        """Which rows break it whatever their missing cells would hold."""
        return self.broken(rows)

    def deduce(self, rows: Floats, limits: Limits) -> list[int]:
        """Fill in place the missing cells that the others fix, and name the columns that gained."""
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

    @property
    def dependent(self) -> int | None:
        """The cell to draw after the others."""
        return self.derived

    @property
    def roughness(self) -> float:
        """How far a row may miss it. Where several links fix a cell, the most exact speaks."""
        return 0.0

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """Links that share a repair are seen to by one call of it."""
        return ()

    def adjusted(self, completion: "Completion", j: int, proposed: Floats) -> Floats:
        """A filler's values for cell `j`, with what the link knows of usual ones."""
        return proposed

    def rules_out(self, rows: Floats, j: int, at: Ints, x: Floats) -> Bools | bool:
        """Which values `x` of cell `j` in the rows `at` are better drawn again than repaired."""
        return False

    def unseen(self, rows: Floats) -> Floats:
        """What these rows add to a link that was found on a sample, as distinct pairs."""
        return np.empty((0, 2))

    def extended(self, unseen: Floats) -> Self | None:
        """The link with those too, or None if they contradict each other."""
        return self

    def elsewhere(self, columns: "Columns", row: Floats) -> str:
        """Words that follow those on a row which breaks it."""
        return ""

    @classmethod
    def find(cls, columns: "Columns", known: Sequence["Link"]) -> Sequence["Link"]:
        """Those of this kind that the rows keep beyond chance, and that add to the `known`."""
        return []

    @classmethod
    def parse(cls, rule: "Statement", known: Sequence["Link"]) -> Sequence["Link"]:
        """The links that a user states, or none if the rule is not of this kind's form."""
        return []

    @classmethod
    def refined(cls, columns: "Columns", links: list["Link"]) -> list["Link"]:
        """All links in their order, once every kind has been sought."""
        return links

    @classmethod
    def arranged(cls, links: Sequence["Link"]) -> Sequence["Link"]:
        """All links, in the order in which those of this kind must be applied."""
        return links

    @classmethod
    def implied(cls, links: Sequence["Link"], foresee: bool) -> Sequence["Link"]:
        """Consequences that let cells be worked out singly, or `foresee` what later cells need."""
        return []


_Kind = TypeVar("_Kind", bound=type[Link])
# By their turn in the search, where a later kind leaves out what follows from earlier ones.
KINDS: dict[int, type[Link]] = {}


def kind_of_link(turn: int) -> Callable[[_Kind], _Kind]:
    def register(kind: _Kind) -> _Kind:
        if turn in KINDS:
            raise ValueError(
                f"{kind.__name__} cannot have turn {turn}, which is {KINDS[turn].__name__}'s. "
                f"Choose one that is not among {sorted(KINDS)}."
            )
        KINDS[turn] = kind
        return kind

    return register


def kinds() -> list[type[Link]]:
    return [KINDS[turn] for turn in sorted(KINDS)]


# The chance that a table of independent columns is given any link of one kind.
_FALSE_ALARM = 1e-4
FORMS = (
    "Write it as start <= end, total = a + b, cost = a * b, town -> county, m is the month of "
    "start, a often equals b, or income is empty when kind is 'x'."
)
_BARE = re.compile(r"[^\W\d][\w.]*")


def beyond_chance(log_chance: float, tests: float) -> bool:
    """Whether a rule that shuffled columns keep with this chance stands out among so many."""
    return bool(log_chance + np.log(max(tests, 1)) < np.log(_FALSE_ALARM))


@dataclass(frozen=True, eq=False)
class Columns:
    """`rows` are cells and then the class, as links see them.

    If repeated rows were left out, `with_repeats` has them all.
    """

    schema: Schema
    target: Column | None
    limits: Limits
    rows: Floats
    with_repeats: "Columns | None" = None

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
        numeric = (j for j, column in self.by_cell.items() if column.kind == "number")
        return [j for j in numeric if self.n_values(j) > 1]

    def complete(self, cells: Sequence[int]) -> Floats:
        """These cells, in the rows that have them all."""
        return complete_rows(self.rows[:, list(cells)])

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


@dataclass(frozen=True, eq=False)
class Statement:
    """A rule as a user wrote it, for each kind of link to try. It is never run as code."""

    text: str
    columns: Columns

    def error(self, what: str) -> ValueError:
        return ValueError(f"The link {show(self.text)} {what}")

    @cached_property
    def names(self) -> list[str]:
        columns = *self.columns.schema.inputs, *self.columns.by_cell.values()
        return list(dict.fromkeys(column.name for column in columns))

    def split(self, sign: str) -> list[str]:
        """The stretches between the matches of `sign`, and those matches. Names stay whole."""
        found = re.finditer(rf"{name_pattern(self.names)}|(?P<sign>{sign})", self.text)
        cuts = [end for match in found if match["sign"] for end in match.span()]
        return [self.text[a:b] for a, b in itertools.pairwise([0, *cuts, len(self.text)])]

    def cell(self, written: str) -> int:
        """That of a column's name, which may stand in backticks."""
        name = unquoted(written.strip())
        if (place := locate([name], self.names)[0]) is None:
            raise self.error(
                f"names no column of the table: {show(name)}. {suggest(name, self.names)}"
            )
        cells = {column.name: j for j, column in self.columns.by_cell.items()}
        if (j := cells.get(self.names[place])) is None:
            raise self.error(f"names {show(name)}, which the model leaves out.")
        if not self.columns.n_values(j):
            raise self.error("names a column that is empty in every row.")
        return j

    def pair(self, first: str, second: str) -> tuple[int, int]:
        if (cells := (self.cell(first), self.cell(second)))[0] == cells[1]:
            raise self.error("needs two different columns.")
        return cells

    def links(self, known: Sequence[Link]) -> Sequence[Link]:
        """What it states, after the links `known`. The rows may still break them."""
        # The kinds that are sought last have the most particular forms.
        for kind in reversed(kinds()):
            if links := kind.parse(self, known):
                return links
        raise self.error(f"has none of the signs =, <=, <, >=, > and ->. {FORMS}")
