"""The links of a table, as a part of its model."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.records import Part, record
from genlearn.rules.base import LABEL, Limits, Link, kinds
from genlearn.rules.blank import Blank
from genlearn.rules.completion import Completion
from genlearn.rules.order import Order


def with_labels(cells: Floats, labels: Ints | None) -> Floats:
    """A Fortran-ordered copy as links see it: with the class last, or NaN where it is unknown."""
    rows = np.empty((len(cells), cells.shape[1] + 1), order="F")
    rows[:, :LABEL] = cells
    rows[:, LABEL] = np.nan if labels is None else np.where(labels < 0, np.nan, labels)
    return rows


@record("links")
@dataclass(frozen=True, eq=False)
class Links(Part):
    """Rules that every training row kept. Queries apply them to what other parts draw and fill.

    `labels` are the rows' classes or -1, and `limits` those of `limits_of`.
    """

    rules: tuple[Link, ...] = ()

    does = "keep links"

    def check(self, widths: Ints, n_classes: int) -> None:
        for rule in self.rules:
            rule.check(np.append(widths, n_classes))

    @cached_property
    def listed(self) -> tuple[Link, ...]:
        """The rules that do not follow from the others."""
        return tuple(rule for rule in self.rules if rule.text)

    @property
    def texts(self) -> list[str]:
        return [rule.text for rule in self.listed]

    def facts(self) -> dict[str, Any]:
        return {"links": self.texts}

    @cached_property
    def blanks(self) -> tuple[Blank, ...]:
        """Each comes after any that empties its key."""
        return tuple(rule for rule in self.rules if isinstance(rule, Blank))

    @cached_property
    def tight(self) -> tuple[Order, ...]:
        return tuple(rule for rule in self.rules if isinstance(rule, Order) and len(rule.gaps))

    @cached_property
    def solvable(self) -> tuple[Link, ...]:
        """The rules, and enough of their consequences to work out one cell at a time."""
        return self._with_consequences(foresee=False)

    @cached_property
    def _with_implied(self) -> tuple[Link, ...]:
        """An unfit draw can be replaced, but a fill must foresee what its later cells need."""
        return self._with_consequences(foresee=True)

    def _with_consequences(self, foresee: bool) -> tuple[Link, ...]:
        return *self.rules, *(
            link for kind in kinds() for link in kind.implied(self.rules, foresee)
        )

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The linked cells, with the derived ones last, and each after those it follows from."""
        cells = sorted({j for rule in self.rules for j in rule.cells} - {LABEL})
        needs = {j: [rule for rule in self.rules if rule.derived == j] for j in cells}
        order = [j for j in cells if not needs[j]]
        while rest := [j for j in cells if j not in order]:
            ready = (j for j in rest if any(rule.fixes([*order, LABEL]) == j for rule in needs[j]))
            order.append(next(ready, rest[0]))
        return tuple(order)

    def following(self, known: Iterable[int]) -> list[int]:
        """The cells that those `known` fix."""
        found = list(known)
        start = len(found)
        while fixed := {rule.fixes(found) for rule in self.rules} - {None}:
            found += sorted(j for j in fixed if j is not None)
        return found[start:]

    def linked_to(self, j: int) -> set[int]:
        """The cells that share a rule with cell `j`, itself included."""
        return {cell for rule in self.rules if j in rule.cells for cell in rule.cells}

    def slack_to(self, j: int, known: Collection[int]) -> Order | None:
        """The order whose slack leads from a `known` cell to cell `j`."""
        ends = (rule for rule in self.tight if j in rule.cells)
        return next((rule for rule in ends if sum(rule.cells) - j in known), None)

    def broken(self, cells: Floats, labels: Ints | None = None) -> Bools:
        """Which rows break each listed rule, (rules, n). Missing cells break only rules on them."""
        rows = with_labels(cells, labels)
        return np.array([rule.broken(rows) for rule in self.listed], bool).reshape(-1, len(rows))

    def blamed(self, cells: Floats, labels: Ints | None = None) -> Bools:
        """Like `cells`: those in a rule that their row's observed cells contradict."""
        rows = with_labels(cells, labels)
        blamed = np.zeros(rows.shape, bool)
        for rule in self.rules:
            blamed[np.ix_(np.flatnonzero(rule.contradicted(rows)), np.array(rule.cells))] = True
        return blamed[:, :LABEL]

    def deduce(self, cells: Floats, limits: Limits, labels: Ints | None = None) -> Floats:
        """A copy, with the missing cells filled that the observed ones fix."""
        rows = Completion(self.solvable, with_labels(cells, labels), limits, None).rows
        return np.ascontiguousarray(rows[:, :LABEL])

    def mend(
        self,
        cells: Floats,
        filled: Floats,
        limits: Limits,
        labels: Ints | None = None,
        rng: np.random.Generator | None = None,
        *,
        blanks: bool = True,
    ) -> Floats:
        """`cells` with the missing ones taken from `filled`, and changed so that the links hold.

        `filled` has draws if there is an `rng`, and else best guesses. With `blanks`, a cell stays
        empty where a link says that it is.
        """
        completion = Completion(self._with_implied, with_labels(cells, labels), limits, rng)
        rows = completion.rows
        for j in self.order:
            proposed = filled[:, j]
            for rule in self.rules:
                if j in rule.cells:
                    proposed = rule.adjusted(completion, j, proposed)
            completion.commit(j, proposed)
        rows[:, :LABEL] = np.where(np.isnan(rows[:, :LABEL]), filled, rows[:, :LABEL])
        for blank in self.blanks if blanks else ():
            key, cell = blank.cells
            missing = (blank.value_of(rows[:, key]) == 1) & ~completion.given[:, cell]
            rows[missing, cell] = np.nan
        return np.ascontiguousarray(rows[:, :LABEL])
