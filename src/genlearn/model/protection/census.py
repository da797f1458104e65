"""Counts by person, which add up over blocks: who holds each level, and each number's extremes.

A person is a group of rows, the rows that share a detail, or else a row.
Whole weights are frequencies.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.io.sources.base import Block
from genlearn.table.grouping import mixed

_ROWS_EACH = 20


def frequencies(block: Block) -> Ints | None:
    """How many people each row stands for, or None if that is one."""
    if block.weights is None or block.owners is not None:
        return None
    return np.where(block.weights % 1, 1, np.minimum(block.weights, 2**20)).astype(np.int64)


def _pairs(codes: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """The distinct pairs, in order."""
    order = np.lexsort((groups, codes))
    codes, groups = codes[order], groups[order]
    new = np.append(True, (codes[1:] != codes[:-1]) | (groups[1:] != groups[:-1]))[: len(codes)]
    return codes[new], groups[new]


def holders(codes: Ints, width: int, groups: Ints | None, counts: Ints | None) -> Ints:
    """The number of people with each code."""
    if groups is not None:
        # One sort finds the distinct pairs, with each code in the last bits of its group's hash.
        last_bits = 2 ** width.bit_length() - 1
        pairs = np.sort(mixed(groups, 1) & ~last_bits | codes)
        return np.bincount(pairs[np.diff(pairs, prepend=~pairs[:1]) != 0] & last_bits, None, width)
    return np.bincount(codes, counts, width).astype(np.int64)


@dataclass(frozen=True, eq=False)
class LevelTally:
    """Each level's weight, and its people: `counted`, or else the first `most` of its groups."""

    most: int
    mass: Floats
    counted: Ints
    codes: Ints
    groups: Ints

    @classmethod
    def of(cls, cells: Floats, width: int, block: Block, most: int) -> Self:
        codes, none = np.nan_to_num(cells, nan=width).astype(np.int64), np.empty(0, np.int64)
        mass = np.bincount(codes, block.weights, width + 1)[:width].astype(np.float64)
        if block.owners is not None:
            return cls._bounded(most, mass, np.zeros(width, np.int64), codes, block.owners)
        if block.weights is None:
            return cls(most, mass, mass.astype(np.int64), none, none)
        counted = holders(codes, width + 1, None, frequencies(block))[:width]
        return cls(most, mass, counted, none, none)

    @classmethod
    def _bounded(cls, most: int, mass: Floats, counted: Ints, codes: Ints, groups: Ints) -> Self:
        codes, groups = _pairs(codes, groups)
        kept = (np.arange(len(codes)) - codes.searchsorted(codes) < most) & (codes < len(mass))
        return cls(most, mass, counted, codes[kept], groups[kept])

    def __add__(self, other: Self) -> Self:
        pairs = np.append(self.codes, other.codes), np.append(self.groups, other.groups)
        return self._bounded(
            self.most, self.mass + other.mass, self.counted + other.counted, *pairs
        )

    @property
    def people(self) -> Ints:
        """Up to `most`."""
        found = self.counted + np.bincount(self.codes, minlength=len(self.mass))
        return np.asarray(np.minimum(found, self.most))


@dataclass(frozen=True, eq=False)
class Greatest:
    """The greatest value of each of the `most` people who have the greatest, in falling order."""

    most: int
    values: Floats
    groups: Ints | None

    @classmethod
    def of(cls, values: Floats, groups: Ints | None, counts: Ints | None, most: int) -> Self:
        at = np.flatnonzero(~np.isnan(values))
        # Only the greatest rows need sorting, if they are of enough people.
        if len(at) > (some := most if groups is None else _ROWS_EACH * most):
            top = at[np.argpartition(-values[at], some)[:some]]
            at = top if groups is None or len(np.unique(groups[top])) >= most else at
        at = at[np.argsort(-values[at], kind="stable")]
        if groups is not None:
            at = at[np.sort(np.unique(groups[at], return_index=True)[1])[:most]]
            return cls(most, values[at], groups[at])
        at = at if counts is None else at.repeat(np.minimum(counts[at], most))
        return cls(most, values[at[:most]], None)

    def __add__(self, other: Self) -> Self:
        groups = None
        if self.groups is not None and other.groups is not None:
            groups = np.append(self.groups, other.groups)
        return self.of(np.append(self.values, other.values), groups, None, self.most)


# In a column of few people, the values of at most one in so many count as extreme at each end.
_SHARE_OF_EXTREMES = 4


def tail_length(end: float, inner: float) -> float:
    """How far past `end` a value may lie, if four times as many lie past `inner` as past `end`.

    An exponential tail's greatest value stays within that about nine times in ten.
    """
    return 2.5 * (end - inner)


@dataclass(frozen=True, eq=False)
class Extremes:
    """The people with the greatest values of a number, and with the least, which are negated."""

    above: Greatest
    below: Greatest

    @classmethod
    def of(cls, values: Floats, groups: Ints | None, counts: Ints | None, min_count: int) -> Self:
        most = _SHARE_OF_EXTREMES * min_count
        return cls(*(Greatest.of(side * values, groups, counts, most) for side in (1, -1)))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.above + other.above, self.below + other.below)

    @property
    def people(self) -> int:
        """Those who have a value, up to some times `min_count`."""
        return len(self.above.values)

    @property
    def ends(self) -> tuple[float, float]:
        """The `min_count`-th least and greatest value, of a column that has any."""
        depth = -(-self.people // _SHARE_OF_EXTREMES) - 1
        return -float(self.below.values[depth]), float(self.above.values[depth])

    @property
    def fences(self) -> tuple[float, float]:
        """The ends of the tails that the next values suggest. Only outliers lie beyond."""
        (low, high), (below, above) = self.ends, (self.below.values[-1], self.above.values[-1])
        return low - tail_length(-low, float(below)), high + tail_length(high, float(above))


@dataclass(frozen=True, eq=False)
class Census:
    """By cell, of some categories and numbers. `people` counts everyone, up to `min_count`."""

    everyone: LevelTally
    levels: dict[int, LevelTally]
    numbers: dict[int, Extremes]

    @classmethod
    def of(cls, widths: dict[int, int], min_count: int, block: Block) -> Self:
        """`widths` has the number of levels of each cell to count, or 0 for a number."""
        cells, counts = block.cells, frequencies(block)
        return cls(
            LevelTally.of(np.zeros(len(cells)), 1, block, min_count),
            {j: LevelTally.of(cells[:, j], w, block, min_count) for j, w in widths.items() if w},
            {
                j: Extremes.of(np.ascontiguousarray(cells[:, j]), block.owners, counts, min_count)
                for j, width in widths.items()
                if not width
            },
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.everyone + other.everyone,
            {j: tally + other.levels[j] for j, tally in self.levels.items()},
            {j: ends + other.numbers[j] for j, ends in self.numbers.items()},
        )

    @property
    def people(self) -> int:
        return int(self.everyone.people[0])
