"""The cells of one class in one column as a sample, from rows at hand or through the fold."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.newton import Expansion
from genlearn.distributions import Univariate
from genlearn.distributions.coordinates import Coordinates
from genlearn.likelihood.members import columns_of
from genlearn.likelihood.sample import Sample
from genlearn.sources.base import Block, Source


class Pairs(NamedTuple):
    """m samples, each of one component in one cell.

    A row of that component counts `own` times, and every row `lent` times more.
    """

    component: Ints
    cell: Ints
    own: Floats
    lent: Floats

    def some(self, which: Any) -> "Pairs":
        return Pairs(*(array[which] for array in self))

    def samples(self, block: Block) -> Iterator[tuple[Ints, Sample]]:
        """Component by component, the pairs that have a cell in the block, and their sample."""
        assert block.labels is not None
        for c in np.unique(self.component):
            which, inside = np.flatnonzero(self.component == c), block.labels == c
            rows = np.flatnonzero(inside | self.lent[which].any())
            x = block.cells[np.ix_(rows, self.cell[which])]
            weights = (inside[rows, None] * self.own[which] + self.lent[which]) * ~np.isnan(x)
            weights *= 1.0 if block.weights is None else block.weights[rows, None]
            if (seen := weights.any(axis=0)).any():
                x, weights = x[:, seen], weights[:, seen]
                # A sample has no empty cell, so a value of its own takes that place, unweighted.
                filler = np.take_along_axis(x, weights.argmax(axis=0)[None], axis=0)
                x = np.where(weights > 0, x, filler)
                yield which[seen], Sample(x, None if (weights == 1).all() else weights)


def _log_likelihood(pairs: Pairs, at: Univariate, block: Block) -> Floats:
    total = np.zeros(len(pairs.cell))
    for which, sample in pairs.samples(block):
        total[which] = sample.log_likelihood(columns_of(at, which))
    return total


def _expansion(pairs: Pairs, at: Univariate, coordinates: Coordinates, block: Block) -> Expansion:
    m, q = len(pairs.cell), len(coordinates.names)
    value, score, hessian = np.zeros(m), np.zeros((m, q)), np.zeros((m, q, q))
    for which, sample in pairs.samples(block):
        part = sample.expand(columns_of(at, which), coordinates)
        value[which], score[which], hessian[which] = part.value, part.score, part.hessian
    return Expansion(value, score, hessian)


@dataclass(frozen=True, eq=False, kw_only=True)
class FoldedSample(Sample):
    """Samples whose rows stay in a source: a step of Newton's method is one fold for them all.

    `x` holds only some typical values of each, for a start, and `count` has their weights.
    """

    source: Source
    pairs: Pairs
    count: Floats

    @property
    def width(self) -> int:
        return len(self.count)

    @property
    def plain(self) -> bool:
        """No formula may take `x` for the whole sample."""
        return False

    @property
    def total(self) -> Floats:
        return self.count

    def columns(self, which: Any) -> Self:
        return dataclasses.replace(
            self, x=self.x[:, which], pairs=self.pairs.some(which), count=self.count[which]
        )

    def log_likelihood(self, at: Univariate) -> Floats:
        return self.source.fold(functools.partial(_log_likelihood, self.pairs, at))

    def expand(self, at: Univariate, coordinates: Coordinates) -> Expansion:
        return self.source.fold(functools.partial(_expansion, self.pairs, at, coordinates))
