"""95% intervals of shares and means, cluster-robust by the jackknife where rows come in groups."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints

_Z95 = 1.959963984540054
# Beyond so many groups, random ones are merged, which leaves a variance within a few percent.
MOST_CLUSTERS = 1024


def wilson(share: Floats | float, n: Floats | float) -> Floats:
    """The lower and upper 95% score limits of a share of `n` rows."""
    pull = _Z95**2 / n
    extent = np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull**2 / 4)
    return np.asarray(np.array([share + pull / 2 - extent, share + pull / 2 + extent]) / (1 + pull))


def student_point(n: float) -> float:
    """The multiple of a standard error from `n` values; NaN for one."""
    from scipy.special import stdtrit

    return float(stdtrit(n - 1, 0.975)) if n > 1 else np.nan


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """For the groups with these `codes`, their `weights` and weighted `sums` (measures, groups).

    They add up over batches. Past `most` groups, codes keep only their last `bits`.
    """

    codes: Ints
    weights: Floats
    sums: Floats
    most: int = MOST_CLUSTERS
    bits: int = 63

    @classmethod
    def of(
        cls, values: Floats | Bools, weights: Floats, groups: Ints, most: int = MOST_CLUSTERS
    ) -> Self:
        """From each row's `values` (measures, rows), its weight above 0, and its group's code."""
        return cls(groups, weights, values * weights, most)._merged()

    def _merged(self) -> Self:
        bits = self.bits
        while len(codes := np.unique(self.codes & (1 << bits) - 1)) > self.most:
            bits = min(bits - 1, self.most.bit_length() - 1)
        at = codes.searchsorted(self.codes & (1 << bits) - 1)
        totals = np.array([np.bincount(at, x) for x in (self.weights, *self.sums)], np.float64)
        return type(self)(codes, totals[0], totals[1:], self.most, bits)

    def __add__(self, other: Self) -> Self:
        codes = np.append(self.codes, other.codes)
        weights, sums = np.append(self.weights, other.weights), np.hstack([self.sums, other.sums])
        return type(self)(codes, weights, sums, self.most, min(self.bits, other.bits))._merged()

    @property
    def means(self) -> Floats:
        return np.asarray(self.sums.sum(axis=1) / self.weights.sum())

    @property
    def margins(self) -> Floats:
        """Half the width of each mean's interval, from the means without each group in turn."""
        if (count := len(self.codes)) < 2:
            return np.full(len(self.sums), np.nan)
        rest = self.weights.sum() - self.weights
        changes = (self.sums - np.outer(self.means, self.weights)) / rest
        variances = (count - 1) / count * (changes**2).sum(axis=1)
        return np.asarray(student_point(count) * np.sqrt(variances))

    @property
    @np.errstate(all="ignore")
    def effective_sizes(self) -> Floats:
        """For each share, the independent rows that would tell as much (Korn and Graubard).

        Where nothing shows how alike a group's rows are, each group counts as one.
        """
        n, shares = self.weights.sum(), self.means
        sizes = shares * (1 - shares) * (student_point(n) / self.margins) ** 2
        sizes[np.minimum(shares, 1 - shares) < 1e-12] = 0
        return np.asarray(np.fmin(np.fmax(sizes, n**2 / (self.weights @ self.weights)), n))


def share_limits(hits: Bools, weights: Floats, groups: Ints | None) -> Floats:
    """(2, measures): Wilson's limits of the shares of `hits` (measures, rows)."""
    scored, sizes = weights > 0, weights.sum()
    if groups is not None:
        sizes = ClusterSums.of(hits[:, scored], weights[scored], groups[scored]).effective_sizes
    return wilson(hits @ weights / weights.sum(), sizes)
