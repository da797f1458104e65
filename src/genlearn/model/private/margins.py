"""A column's distribution from its noisy counts, and the cells in which its tables are counted."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.model.private.coding import Coding
from genlearn.model.private.domain import FAINT, held_bins
from genlearn.model.private.mechanisms import Noisy

# Below so many standard deviations of noise, a column is taken to have no empty cell, and no
# level besides its own. Else most columns would get a few of each.
_SURE = 4.5
# A level or bin keeps this share of the noise as its count, so that none is impossible.
_FLOOR = 0.02
_MOST_LEVELS, _MOST_BINS = 40, 16


def projected(counts: Floats, total: float) -> Floats:
    """The nearest counts that are not negative and have this total."""
    excess = np.cumsum(np.sort(counts)[::-1]) - total
    return np.maximum(counts - float(np.max(excess / np.arange(1, len(counts) + 1))), 0)


@dataclass(frozen=True, eq=False)
class Margin:
    """The `noisy` counts of a column's codes, of about `n_rows` in all."""

    coding: Coding
    noisy: Noisy
    n_rows: float

    def trimmed(self) -> "Margin":
        """Without the outer bins in which these counts show no rows, unless they were stated."""
        coding, (counts, sigma) = self.coding, self.noisy
        if coding.cuts is None or (coding.stated and (np.diff(coding.cuts) == 1).all()):
            return self
        if (held := held_bins(coding.cuts, self.noisy, FAINT)) is None:
            return self
        coding = dataclasses.replace(coding, cuts=coding.cuts[held.start : held.stop + 1])
        return Margin(coding, Noisy(np.append(counts[held], counts[-2:]), sigma), self.n_rows)

    @cached_property
    def counts(self) -> Floats:
        (counts, sigma), coding = self.noisy, self.coding
        kept = (np.arange(coding.width) < coding.other) | (counts > _SURE * sigma)
        kept[coding.empty] |= coding.listed_empty or not coding.other
        found = np.zeros(coding.width)
        found[kept] = projected(counts[kept], self.n_rows) + _FLOOR * sigma
        return found

    def merged(self, least: float) -> Ints:
        """Each code's cell. Levels of under `least` rows share one, as do neighbouring bins."""
        counts, coding = self.counts, self.coding
        cells = np.arange(coding.width)
        if coding.cuts is None:
            ranks = (-counts).argsort().argsort()
            cells[(counts < least) | (ranks >= _MOST_LEVELS)] = -1
        else:
            least, held, cell = max(least, self.n_rows / _MOST_BINS / 1.5), 0.0, 0
            for code, count in enumerate(counts[: coding.other]):
                if held >= least or (count >= least and held >= least / 2):
                    held, cell = 0.0, code
                cells[code], held = cell, held + count
        # Rows of a code that the model lacks are too few to matter wherever they count.
        cells[counts == 0] = cells[counts.argmax()]
        return np.asarray(np.unique(cells, return_inverse=True)[1])

    def in_cells(self, merged: Ints) -> Noisy:
        """A lone code keeps its unbiased count."""
        lone = np.bincount(merged, self.counts > 0) == 1
        raw = np.bincount(merged, self.noisy.counts * (self.counts > 0))
        return Noisy(np.where(lone, raw, np.bincount(merged, self.counts)), self.noisy.sigma)

    def by_code(self, merged: Ints, shares: Floats) -> Floats:
        """The classes' shares (k, codes), from those of the cells (cells, k)."""
        within = ratio(self.counts, np.bincount(merged, self.counts)[merged])
        return np.asarray(shares[merged].T * within)
