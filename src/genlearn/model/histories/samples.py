"""Cluster sampling: whole groups, chosen by the hash of their key, however long they are."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.io.sources.base import Block, Source, part_of, uniform

# A sample has at least so many groups, and a table of fewer than so many can spare none.
_LEAST_LEARNT, _LEAST_GROUPS = 5, 25


@dataclass(frozen=True, eq=False)
class _Lowest:
    """The lowest few of the groups' uniform numbers."""

    places: Floats

    def __add__(self, other: "_Lowest") -> "_Lowest":
        return _Lowest(np.union1d(self.places, other.places)[:_LEAST_GROUPS])


def _lowest(seed: int, block: Block) -> _Lowest:
    assert block.groups is not None
    return _Lowest(np.unique(uniform(block.groups, seed))[:_LEAST_GROUPS])


class GroupSplit(NamedTuple):
    """The share of the groups that is `learnt` from, and another that is `spared`."""

    spared: float
    learnt: float
    seed: int

    @classmethod
    def of(cls, source: Source, n_rows: int, spared: float, seed: int) -> "GroupSplit":
        """About `n_rows` rows are learnt from."""
        lowest = source.reduce(functools.partial(_lowest, seed)).places
        spared = spared if len(lowest) == _LEAST_GROUPS else 0.0
        learnt = min(n_rows / source.n_rows, 1 - spared)
        return cls(spared, max(learnt, float(lowest[:_LEAST_LEARNT][-1])), seed)

    def masks(self, groups: Ints) -> tuple[Bools, Bools]:
        """Which of the rows with these codes are learnt from, and which are spared."""
        place = uniform(groups, self.seed)
        return place <= self.learnt, place > max(1 - self.spared, self.learnt)

    def pick(self, block: Block) -> Block:
        assert block.groups is not None
        return part_of(block, self.masks(block.groups)[0])
