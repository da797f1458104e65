"""Columns that are equal in many rows but not in all, as the sums billed and paid are."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample, require_shape
from genlearn.core.levels import positions
from genlearn.core.records import record
from genlearn.rules.base import LABEL, Columns, Link, Statement, beyond_chance, kind_of_link
from genlearn.rules.completion import Completion
from genlearn.rules.lookup import require_levels


@kind_of_link(45)
@record("often_equal", share=">=0", gap=">=0", forward="first nan", backward="second nan")
@dataclass(frozen=True, eq=False)
class OftenEqual(Link):
    """The second cell equals the first in a `share` of the rows, and else is about `gap` from it.

    For categories, `forward` and `backward` have each level's code in the other column.
    """

    share: float
    gap: float
    forward: Floats
    backward: Floats

    def check(self, widths: Ints) -> None:
        super().check(widths)
        if len(self.cells) != 2 or self.share > 1:
            raise ValueError("Equal columns need two cells, and a share of at most 1.")
        first, second = widths[list(self.cells)].tolist()
        for codes, n, other in (self.forward, first, second), (self.backward, second, first):
            require_shape("the levels of equal columns", codes, n * bool(other))
            require_levels(codes, other)

    def broken(self, rows: Floats) -> Bools:
        return np.zeros(len(rows), bool)

    @property
    def dependent(self) -> int:
        return self.cells[1]

    def counterpart(self, rows: Floats, j: int) -> Floats:
        """The value of cell `j` that equals the other cell, or NaN if there is none."""
        other = rows[:, sum(self.cells) - j]
        if not len(codes := self.forward if j == self.cells[1] else self.backward):
            return np.asarray(other)
        return np.where(np.isnan(other), np.nan, codes[np.nan_to_num(other).astype(np.int64)])

    def adjusted(self, completion: Completion, j: int, proposed: Floats) -> Floats:
        """A filler only comes near the other cell. Those that come nearest are taken to mean it."""
        equal, rng = self.counterpart(completion.rows, j), completion.rng
        at = np.flatnonzero(np.isnan(completion.rows[:, j]) & ~np.isnan(equal))
        distances = abs(proposed - equal)[at]
        if len(self.forward):
            distances = np.sign(distances)
        if rng is not None:
            order = np.lexsort([rng.random(len(at)), distances])
            at = at[order[: rng.binomial(len(at), self.share)]]
        else:
            at = at[(self.share > 0.5) & (distances <= self.gap)]
        proposed = proposed.copy()
        proposed[at] = equal[at]
        return proposed

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        return find_often_equal(columns, known)

    @classmethod
    def parse(cls, rule: Statement, known: Sequence[Link]) -> Sequence[Link]:
        if len(pieces := rule.split(r"\soften\s+equals\s")) != 3:
            return []
        cells = rule.pair(pieces[2], pieces[0])
        if LABEL in cells or len({_sort(rule.columns, j) for j in cells}) > 1:
            raise rule.error("needs two inputs of one kind: numbers, dates or categories.")
        return [dataclasses.replace(_link_of(rule.columns, *cells), text=rule.text)]


def _sort(columns: Columns, j: int) -> tuple[str, bool, float]:
    """Cells can be compared if this is the same."""
    return columns.by_cell[j].kind, columns.is_date(j), columns.per_unit(j)


def _pairs(columns: Columns, link: OftenEqual) -> Floats:
    """Both cells in the second one's terms, where both are there. A level that it lacks is -1."""
    rows = columns.rows[~np.isnan(columns.rows[:, link.cells]).any(axis=1)]
    first = np.nan_to_num(link.counterpart(rows, link.dependent), nan=-1)
    return np.array([first, rows[:, link.dependent]])


def _link_of(columns: Columns, first: int, second: int) -> OftenEqual:
    levels = columns.by_cell[first].levels, columns.by_cell[second].levels
    codes = [positions(list(a), b) if a else np.empty(0) for a, b in (levels, levels[::-1])]
    text = f"{columns.name(second)} often equals {columns.name(first)}"
    link = OftenEqual(text, (first, second), 0.0, 1.0, *(np.where(c < 0, np.nan, c) for c in codes))
    gaps = abs(np.subtract(*_pairs(columns, link)))
    gap = float(np.median(gaps[gaps > 0])) if gaps.any() and not levels[0] else 1.0
    return dataclasses.replace(link, share=float((gaps == 0).sum() / max(len(gaps), 1)), gap=gap)


# Models learn the agreement of columns with fewer values by themselves.
_FEWEST_VALUES = 10
# The least share of equal rows, and how many times commoner they are than chance would make them.
_LEAST_SHARE, _COMMONER = 0.15, 4
# A number that so many rows hold, such as zero, is equal for a reason of its own.
_POINT_MASS = 0.05
_SCREENED_ROWS = 128


def _stands_out(columns: Columns, link: OftenEqual) -> bool:
    pairs = _pairs(columns, link)
    values, codes = np.unique(pairs, return_inverse=True)
    codes = codes.reshape(pairs.shape)
    shares = np.array([np.bincount(c, minlength=len(values)) for c in codes]) / pairs.shape[1]
    chance = float(shares[0] @ shares[1])
    if not len(link.forward):
        pairs = pairs[:, (shares.max(axis=0)[codes] < _POINT_MASS).all(axis=0)]
        # Whole numbers that are merely close differ by one about as often as by none.
        gaps, counts = np.unique(pairs[0] - pairs[1], return_counts=True)
        chance = max(chance, counts[gaps != 0].max(initial=1) / max(pairs.shape[1], 1))
    equal = pairs[0] == pairs[1]
    if len(np.unique(pairs[0, equal])) < _FEWEST_VALUES:
        return False
    if min(share := equal.mean(), link.share) < max(_LEAST_SHARE, _COMMONER * chance):
        return False
    # Chernoff's bound on the binomial tail.
    log_chance = equal.sum() * (1 - chance / share + np.log(chance / share))
    return beyond_chance(log_chance, len(columns.by_cell) ** 2)


def _screened(columns: Columns, cells: list[int]) -> Floats:
    """For each pair of the cells, the share of a few rows in which they are equal."""
    some = columns.rows[jittered_sample(len(columns.rows), _SCREENED_ROWS)][:, cells]
    shared: dict[object, int] = {}
    for values, j in zip(some.T, cells, strict=True):
        told, (seen, _, counts) = ~np.isnan(values), columns.distinct(j)
        if levels := columns.by_cell[j].levels:
            codes = np.array([shared.setdefault(level, len(shared)) for level in levels])
            values[told] = codes[values[told].astype(np.int64)]
        else:
            values[np.isin(values, seen[counts >= _POINT_MASS * counts.sum()])] = np.nan
    present = 1.0 * ~np.isnan(some)
    equal = (some[:, :, None] == some[:, None, :]).sum(axis=0)
    return np.asarray(np.triu(equal / np.maximum(present.T @ present, 1), 1))


def find_often_equal(columns: Columns, known: Sequence[Link]) -> list[OftenEqual]:
    """Each column with the earlier one that it equals most often, unless a link settles it."""
    cells = [j for j in columns.by_cell if j != LABEL and columns.n_values(j) >= _FEWEST_VALUES]
    settled = {link.derived for link in known}
    settled |= {link.dependent for link in known if isinstance(link, OftenEqual)}
    said = [set(link.cells) for link in known if link.dependent is not None]
    # What a link works out can be copied, but cannot be a copy.
    cells.sort(key=lambda j: j not in settled)
    shares, found = _screened(columns, cells), []
    for place, second in enumerate(cells):
        for other in np.argsort(-shares[:, place])[:3] if second not in settled else ():
            first = cells[other]
            if shares[other, place] < _LEAST_SHARE / 2 or any({first, second} <= s for s in said):
                continue
            alike = _sort(columns, first) == _sort(columns, second)
            if alike and _stands_out(columns, link := _link_of(columns, first, second)):
                found.append(link)
                break
    return found
