"""Columns that fix another's value, or whether it is empty."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats
from genlearn.rules.base import LABEL, Blank, Columns, Link, Lookup, beyond_chance

# New rows hold only keys that the table had, so a number is a key only if it is used as a code.
_MOST_NUMERIC_KEYS, _ROWS_A_NUMERIC_KEY = 1000, 5
# A key is taken to empty a column only on the word of so many rows, and if there are few such.
_LEAST_BLANK_ROWS, _MOST_BLANK_KEYS = 10, 12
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


def blank_of(columns: Columns, key: int, cell: int, emptying: Bools, exact: bool) -> Blank:
    """`emptying` marks the key's distinct values. If `exact`, the cell is never empty otherwise."""
    keys, _, counts = columns.distinct(key)
    values = " or ".join(columns.value(key, own) for own in keys[emptying])
    when = "exactly when" if exact else "when"
    text = f"{columns.name(cell)} is empty {when} {columns.name(key)} is {values}"
    said = np.where(emptying, 1.0, 0.0 if exact else np.nan)
    # Where only the key's being empty matters, its values stay out of the model.
    kept = slice(-1 if np.isnan(keys[emptying]).all() else 0, None)
    return Blank(text, (key, cell), keys[kept], said[kept], counts[kept].astype(np.float64), exact)


def _is_key(columns: Columns, j: int) -> bool:
    """Whether its values repeat enough to say something of rows to come."""
    values, _, counts = columns.distinct(j)
    counts = counts[~np.isnan(values)]
    if columns.by_cell[j].kind == "category":
        return bool(1 < len(counts) <= counts.sum() / 2)
    most = min(_MOST_NUMERIC_KEYS, counts.sum() / _ROWS_A_NUMERIC_KEY)
    return bool(1 < len(counts) <= most and (counts == 1).sum() <= 0.05 * counts.sum())


def _log_chance(keys: NDArray[np.generic], values: NDArray[np.generic]) -> float:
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


def _leads(lookups: Sequence[Link], start: int, end: int) -> bool:
    """Whether a path of these lookups goes from one cell to the other."""
    reached = {start}
    while more := {own.cells[1] for own in lookups if own.cells[0] in reached} - reached:
        reached |= more
    return end in reached


def find_lookups(columns: Columns, known: Sequence[Link]) -> list[Lookup]:
    """Those that are not among the links `known`, nor said by a formula there."""

    def rank(j: int) -> tuple[bool, bool, int]:
        # Of two columns that fix each other, the class or else a category is the key.
        return j != LABEL, columns.by_cell[j].kind != "category", -columns.n_values(j)

    rows, found = columns.rows, list[Lookup]()
    stated = [own for own in known if isinstance(own, Lookup)]
    said = [set(own.cells) for own in known if own.derived is not None]
    for key in sorted((j for j in columns.by_cell if _is_key(columns, j)), key=rank):
        for cell in _candidates(columns, key):
            if {key, cell} in said or _leads([*stated, *found], cell, key):
                continue
            lookup = lookup_of(columns, key, cell)
            both = rows[:, [key, cell]]
            both = both[~np.isnan(both).any(axis=1)]
            kept = len(both) and not lookup.broken(rows).any()
            if kept and beyond_chance(_log_chance(*both.T), len(columns.by_cell) ** 2):
                found.append(lookup)
    # One that follows from others goes unlisted, but stays: the column between may be empty.
    for place, lookup in enumerate(found):
        others = [own for own in (*stated, *found) if own.text and own is not lookup]
        if _leads(others, *lookup.cells):
            found[place] = dataclasses.replace(lookup, text="")
    return found


def _emptying(columns: Columns, key: int, empty: Bools, is_key: bool) -> tuple[Bools, float]:
    """The key's values with which the cell is always empty, and how many rows have them."""
    keys, codes, counts = columns.distinct(key)
    always = (np.bincount(codes[empty], minlength=len(keys)) == counts) & (
        np.isnan(keys) & (key != LABEL) | ~np.isnan(keys) & is_key
    )
    always &= (counts >= _LEAST_BLANK_ROWS) | np.isnan(keys)
    tests = len(columns.by_cell) ** 2 * len(keys)
    # Those that account for every empty cell are judged together. Otherwise each must stand out
    # by itself, or a mostly empty column would collect many by luck.
    groups = codes if is_key else np.isnan(keys)[codes]
    if counts[always].sum() < empty.sum() or not beyond_chance(_log_chance(groups, empty), tests):
        sure = [beyond_chance(count * np.log(empty.mean()), tests) for count in counts[always]]
        always[always] = np.array(sure, bool) & (counts[always] >= _LEAST_BLANK_ROWS)
    return always, float(counts[always].sum()) if always.sum() <= _MOST_BLANK_KEYS else 0.0


def find_blanks(columns: Columns, known: Sequence[Link]) -> list[Blank]:
    """For each column, the key that accounts for most of its empty cells."""
    found = [own for own in known if isinstance(own, Blank)]
    start, holes = len(found), np.isnan(columns.rows)
    usable = {
        j: _is_key(columns, j)
        and (own.kind == "category" or columns.n_values(j) <= _MOST_BLANK_KEYS)
        for j, own in columns.by_cell.items()
    }
    # Emptier columns go first, so that the fuller of two nested ones is the key.
    for cell in sorted(set(columns.by_cell) - {LABEL}, key=lambda j: (-holes[:, j].sum(), -j)):
        empty, best = holes[:, cell], None
        if not _LEAST_BLANK_ROWS <= empty.sum() < len(empty) or any(
            own.cells[1] == cell for own in found
        ):
            continue
        for key in columns.by_cell:
            nested = holes[:, key].any() and not (holes[:, key] & ~empty).any()
            if (usable[key] or nested) and not _leads(found, cell, key):
                emptying, told = _emptying(columns, key, empty, usable[key])
                # A value explains more than another empty cell does, and few values than many.
                merit = (
                    told,
                    not np.isnan(columns.distinct(key)[0][emptying]).any(),
                    -emptying.sum(),
                )
                if told and (best is None or merit > best[0]):
                    best = merit, key, emptying
        if best is not None:
            found.append(blank_of(columns, best[1], cell, best[2], best[0][0] == empty.sum()))
    return found[start:]


def in_turn(blanks: Sequence[Blank]) -> list[Blank]:
    """Each after those that empty its key."""
    return sorted(
        blanks, key=lambda own: sum(_leads(blanks, b.cells[1], own.cells[0]) for b in blanks)
    )


def with_pairs(lookup: Lookup, pairs: Floats) -> Lookup | None:
    """The lookup with these distinct (key, value) pairs too, or None if they disagree."""
    told = ~np.isnan(lookup.values)
    pairs = np.unique(
        np.vstack([pairs, np.column_stack([lookup.keys, lookup.values])[told]]), axis=0
    )
    if (np.diff(pairs[:, 0]) == 0).any():
        return None
    keys = np.union1d(lookup.keys, pairs[:, 0])
    values, counts = np.full(len(keys), np.nan), np.ones(len(keys))
    values[np.searchsorted(keys, pairs[:, 0])] = pairs[:, 1]
    counts[np.searchsorted(keys, lookup.keys)] = lookup.counts
    return dataclasses.replace(lookup, keys=keys, values=values, counts=counts)
