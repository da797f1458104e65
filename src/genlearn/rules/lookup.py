"""Functional dependencies: a column that fixes another's value, as a town fixes its county."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.records import record
from genlearn.rules.base import (
    LABEL,
    Columns,
    Limits,
    Link,
    Repair,
    Statement,
    beyond_chance,
    complete_rows,
    equal_rows,
    kind_of_link,
)
from genlearn.rules.completion import Completion


def require_levels(codes: Floats, width: int) -> None:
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
        require_levels(self.keys, widths[self.cells[0]])

    @property
    def dependent(self) -> int:
        return self.cells[1]

    @property
    def repairs(self) -> tuple[Repair, ...]:
        return (Repair(2, _among_keys),)

    def held(self, completion: Completion, at: Ints) -> Floats:
        """What these rows hold of the link's value; NaN where that is open."""
        return np.asarray(completion.rows[at, self.cells[1]])


def _among_keys(completion: Completion, j: int, at: Ints, x: Floats) -> Floats:
    """Keys that the table had, and that agree with what their rows already hold."""
    links = [link for link in completion.of_kind(j, Keyed) if link.cells[0] == j]
    rng = completion.rng
    if not links:
        return x
    fullest = max(links, key=lambda link: len(link.keys))
    known = ~np.isnan(fullest.keys)
    keys, counts = fullest.keys[known], fullest.counts[known]
    if j in completion.limits and any(isinstance(link, Lookup) for link in links):
        x = np.where(np.isnan(x), x, keys[nearest(keys, x)])
    held = np.column_stack([link.held(completion, at) for link in links])
    said = np.column_stack([link.value_of(x) for link in links])
    # A level that is no key stands for the rare ones, of which the link says nothing.
    pooled = ~np.isin(x, keys) & (j not in completion.limits)
    wrong = np.flatnonzero(((abs(said - held) > 0).any(axis=1) | pooled) & ~np.isnan(x))
    table, x = np.column_stack([link.value_of(keys) for link in links]), x.copy()
    for case, some in equal_rows(held, wrong):
        fits = ~(abs(table - case) > 0).any(axis=1)
        if fits.any() and rng is None:
            x[some] = keys[fits][counts[fits].argmax()]
        elif fits.any() and rng is not None:
            x[some] = rng.choice(keys[fits], len(some), p=counts[fits] / counts[fits].sum())
    return x


def _from_neighbours(completion: Completion, j: int, at: Ints, x: Floats) -> Floats:
    """A key that never came with a value takes its neighbour's."""
    for link in completion.of_kind(j, Lookup):
        if link.cells[1] == j and np.isnan(x).any():
            told, keys = ~np.isnan(link.values), completion.rows[at, link.cells[0]]
            x = np.where(np.isnan(x), link.values[told][nearest(link.keys[told], keys)], x)
    return x


@kind_of_link(20)
@record("lookup")
@dataclass(frozen=True, eq=False)
class Lookup(Keyed):
    """The first cell fixes the second, as a town fixes its county."""

    def broken(self, rows: Floats) -> Bools:
        key, cell = self.cells
        return np.asarray(abs(self.value_of(rows[:, key]) - rows[:, cell]) > 0)

    def check(self, widths: Ints) -> None:
        super().check(widths)
        require_levels(self.values, widths[self.cells[1]])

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

    @property
    def repairs(self) -> tuple[Repair, ...]:
        return Repair(0, _from_neighbours), *super().repairs

    def rules_out(self, rows: Floats, j: int, at: Ints, x: Floats) -> Bools | bool:
        return j == self.cells[0] and np.asarray(
            abs(self.value_of(x) - rows[at, self.cells[1]]) > 0
        )

    def unseen(self, rows: Floats) -> Floats:
        pairs = rows[np.isnan(self.value_of(rows[:, self.cells[0]]))][:, self.cells]
        return np.unique(complete_rows(pairs), axis=0)

    def extended(self, unseen: Floats) -> Self | None:
        told = np.column_stack([self.keys, self.values])[~np.isnan(self.values)]
        pairs = np.unique(np.vstack([unseen, told]), axis=0)
        if (np.diff(pairs[:, 0]) == 0).any():
            return None
        keys = np.union1d(self.keys, pairs[:, 0])
        values, counts = np.full(len(keys), np.nan), np.ones(len(keys))
        values[np.searchsorted(keys, pairs[:, 0])] = pairs[:, 1]
        counts[np.searchsorted(keys, self.keys)] = self.counts
        return dataclasses.replace(self, keys=keys, values=values, counts=counts)

    def elsewhere(self, columns: Columns, row: Floats) -> str:
        key, cell = self.cells
        return f", but elsewhere {columns.value(cell, self.value_of(row[[key]])[0])}"

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        return find_lookups(columns, known)

    @classmethod
    def parse(cls, rule: Statement, known: Sequence[Link]) -> Sequence[Link]:
        if len(pieces := rule.split("->")) == 1:
            return []
        return [lookup_of(rule.columns, *rule.pair(pieces[0], "".join(pieces[2:])))]


# New rows hold only keys that the table had, so a number is a key only if it is used as a code.
_MOST_NUMERIC_KEYS, _ROWS_A_NUMERIC_KEY = 1000, 5
_SCREENED_ROWS = 400


def lookup_of(columns: Columns, key: int, cell: int) -> Lookup:
    """Each key with the first value that it comes with."""
    keys, codes, counts = columns.distinct(key)
    told = np.flatnonzero(~np.isnan(columns.rows[:, cell]))
    places, first = np.unique(codes[told], return_index=True)
    values = np.full(len(keys), np.nan)
    values[places] = columns.rows[told[first], cell]
    known, text = ~np.isnan(keys), f"{columns.name(key)} -> {columns.name(cell)}"
    return Lookup(text, (key, cell), keys[known], values[known], counts[known].astype(np.float64))


def is_key_column(columns: Columns, j: int) -> bool:
    """Whether its values repeat enough to say something of rows to come."""
    values, _, counts = columns.distinct(j)
    counts = counts[~np.isnan(values)]
    if columns.by_cell[j].kind == "category":
        return bool(1 < len(counts) <= counts.sum() / 2)
    most = min(_MOST_NUMERIC_KEYS, counts.sum() / _ROWS_A_NUMERIC_KEY)
    return bool(1 < len(counts) <= most and (counts == 1).sum() <= 0.05 * counts.sum())


def log_chance_of_equal(keys: NDArray[np.generic], values: NDArray[np.generic]) -> float:
    """That independent values, with these shares, would be equal wherever the keys are."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    sizes, groups = np.unique(np.unique(keys, return_counts=True)[1], return_counts=True)
    return float(groups @ np.logaddexp.reduce(sizes[:, None] * np.log(shares), axis=1))


def _candidates(columns: Columns, key: int) -> Iterator[int]:
    """The cells that agree in some rows with equal keys, which rules most out at little cost."""
    keys, codes, _ = columns.distinct(key)
    order = np.argsort(codes, kind="stable")
    pairs = np.flatnonzero((np.diff(codes[order]) == 0) & ~np.isnan(keys[codes[order[1:]]]))
    pairs = pairs[:: len(pairs) // _SCREENED_ROWS + 1]
    gaps = abs(columns.rows[order[pairs]] - columns.rows[order[pairs + 1]])
    differs = np.asarray((gaps > 0).any(axis=0))
    return (j for j in columns.by_cell if j != key and not differs[j] and columns.n_values(j) > 1)


def leads(lookups: Sequence[Link], start: int, end: int) -> bool:
    """Whether a path of these lookups goes from one cell to the other."""
    reached = {start}
    while more := {lookup.cells[1] for lookup in lookups if lookup.cells[0] in reached} - reached:
        reached |= more
    return end in reached


def _fixes_whole_rows(columns: Columns, key: int) -> bool:
    """Whether rows repeat because all else follows from this category, as from a town.

    Rows that were each copied a few times, with their label, would all repeat equally often.
    """
    if columns.by_cell[key].kind != "category" or not is_key_column(columns, key):
        return False
    counts = columns.distinct(key)[2][: columns.n_values(key)]
    others = sum(columns.n_values(j) > 1 for j in columns.by_cell) - 1
    copied = counts.min() == counts.max() < _ROWS_A_NUMERIC_KEY
    return not copied and len([*_candidates(columns, key)]) == others


def find_lookups(columns: Columns, known: Sequence[Link]) -> list[Lookup]:
    """Those that are not among the links `known`, nor said by a formula there."""

    def rank(j: int) -> tuple[bool, bool, int]:
        # Of two columns that fix each other, the class or else a category is the key.
        return j != LABEL, columns.by_cell[j].kind != "category", -columns.n_values(j)

    found, whole = list[Lookup](), columns.with_repeats
    stated = [link for link in known if isinstance(link, Lookup)]
    said = [set(link.cells) for link in known if link.derived is not None]
    evidence = {j: columns for j in columns.by_cell if is_key_column(columns, j)}
    if whole is not None:
        evidence |= {j: whole for j in whole.by_cell if _fixes_whole_rows(whole, j)}
    for key in sorted(evidence, key=rank):
        rows = evidence[key].rows
        for cell in _candidates(evidence[key], key):
            if {key, cell} in said or leads([*stated, *found], cell, key):
                continue
            lookup = lookup_of(evidence[key], key, cell)
            both = evidence[key].complete([key, cell])
            kept = len(both) and not lookup.broken(rows).any()
            if kept and beyond_chance(log_chance_of_equal(*both.T), len(columns.by_cell) ** 2):
                found.append(lookup)
    # One that follows from others goes unlisted, but stays: the column between may be empty.
    for place, lookup in enumerate(found):
        others = [other for other in (*stated, *found) if other.text and other is not lookup]
        if leads(others, *lookup.cells):
            found[place] = dataclasses.replace(lookup, text="")
    return found


def nearest(ascending: Floats, x: Floats) -> Ints:
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, x)
