"""A bounded sample of a source's rows, on which starts and models are chosen."""

from dataclasses import dataclass

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.sources.base import Block, Source, part_of


def uniform(rows: Ints, seed: int) -> Floats:
    """A uniform number for each row number, by the SplitMix64 hash."""
    bits = (rows.astype(np.uint64) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return np.asarray((bits >> np.uint64(11)) / 2.0**53)


@dataclass(frozen=True, eq=False)
class Pick:
    """Keeps a row of class `g` with probability `chances[g]`; the last is for no label.

    Whether a row is kept depends on its number alone, so the sample is the same however the
    table is cut into files, partitions or blocks.
    """

    chances: Floats
    seed: int

    def __call__(self, block: Block) -> Block:
        chance = self.chances[0 if block.labels is None else block.labels]
        rows = block.rows
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        return part_of(
            block._replace(rows=numbers), np.flatnonzero(uniform(numbers, self.seed) < chance)
        )


def class_sizes(block: Block, n_classes: int) -> Ints:
    """The number of rows in each class, whatever their weights, and last those with no label."""
    if block.labels is None:
        return np.array([len(block.cells), 0])
    return np.bincount(block.labels % (n_classes + 1), minlength=n_classes + 1)


def pick_evenly(source: Source, total: int, seed: int) -> Pick:
    """About `total` rows, each as likely as any other, whatever its class."""
    return Pick(np.full(source.n_classes + 1, total / source.n_rows), seed)


def pick_at_most(sizes: Ints, total: int, each: int, seed: int, unlabeled: int = 0) -> Pick:
    """About `total` labelled rows, but `each` of a class that has them, and `unlabeled` others."""
    chances = np.maximum(total / sizes[:-1].sum(), each / np.maximum(sizes[:-1], 1))
    return Pick(np.minimum(np.append(chances, unlabeled / max(sizes[-1], 1)), 1.0), seed)
