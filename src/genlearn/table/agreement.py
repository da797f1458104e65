"""How often rows agree in their cells, against chance: the evidence of record linkage."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, ratio
from genlearn.table.grouping import bits_of, mixed

# Rates of agreement are taken from so many pairs of rows.
_PAIRS = 3000
# A constant column may vary in this share of the groups, as by a slip in typing.
_SLIPS = 0.01


class Partition:
    """Rows by their `codes`: `order` has each group's rows together, and in the table's order."""

    def __init__(self, codes: Ints) -> None:
        self.codes, self.order = codes, np.argsort(codes, kind="stable")
        ordered = codes[self.order]
        self.follows = ordered[1:] == ordered[:-1]
        self.starts = np.flatnonzero(np.append(True, ~self.follows))
        self.sizes = np.diff(self.starts, append=len(codes))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def repeats(self) -> float:
        """The share of the rows that are not their group's first."""
        return 1 - len(self) / len(self.codes)

    @property
    def typical_size(self) -> float:
        """The mean over the rows of their group's size."""
        return float(self.sizes @ self.sizes / len(self.codes))

    @cached_property
    def steps(self) -> tuple[Ints, Ints]:
        """Each row that its group has a next row for, and that row."""
        return self.order[:-1][self.follows], self.order[1:][self.follows]

    @property
    def in_runs(self) -> bool:
        """Whether most rows of a group come one after another."""
        earlier, later = self.steps
        return bool(len(later) and np.mean(later - earlier == 1) > 0.7)


def count_pairs(codes: Ints) -> float:
    """How many pairs of rows have the same code."""
    sizes = np.unique(codes, return_counts=True)[1]
    return float(sizes @ (sizes - 1) / 2)


class Agreement:
    """`values` has a line for each column, with levels as their codes and NaN for missing."""

    def __init__(self, values: Floats) -> None:
        self.values, self.n = values, values.shape[1]
        self._hashes: dict[int, Ints] = {}

    def hashes(self, columns: Iterable[int]) -> Ints:
        """A code for each row's cells in these columns. It is the sum of those of each column."""
        total = np.zeros(self.n, np.int64)
        for j in columns:
            if j not in self._hashes:
                self._hashes[j] = mixed(mixed(bits_of(self.values[j])), j)
            total += self._hashes[j]
        return total

    def between(self, first: Ints, second: Ints) -> Floats:
        """By column, the share of the pairs that agree, of those in which neither is missing."""
        some = slice(None, None, 1 + len(first) // _PAIRS)
        a, b = self.values[:, first[some]], self.values[:, second[some]]
        return ratio((a == b).sum(axis=1), (~np.isnan(a) & ~np.isnan(b)).sum(axis=1))

    @cached_property
    def chance(self) -> Floats:
        """By column, how often two rows agree that have nothing to do with each other."""
        first, second = np.random.default_rng(0).integers(self.n, size=(2, _PAIRS - 1))
        return self.between(first[first != second], second[first != second])

    def kappa(self, first: Ints, second: Ints) -> Floats:
        """Cohen's kappa by column: 0 where pairs agree as by chance, and 1 where all do."""
        return ratio(self.between(first, second) - self.chance, 1 - self.chance)

    def constant(self, groups: Partition) -> Bools:
        """The columns that vary between the groups, and not within them."""
        found = self.kappa(*groups.steps) > 0.9
        for j in np.flatnonzero(found):
            values = self.values[j, groups.order]
            low, high = (end.reduceat(values, groups.starts) for end in (np.fmin, np.fmax))
            repeated = np.add.reduceat(~np.isnan(values), groups.starts, dtype=np.int64) > 1
            found[j] = repeated.sum() > 1 and (low < high).sum() <= _SLIPS * repeated.sum()
        return found

    def is_alias(self, j: int, groups: Partition) -> bool:
        """Whether a constant column has a value for each group, but for a few namesakes."""
        values = np.fmax.reduceat(self.values[j, groups.order], groups.starts)
        values = values[~np.isnan(values)]
        return len(np.unique(values)) >= 0.95 * len(values)
