"""Which components each row of a block may belong to, and with what weight."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.tiles import add_mass, group_rows


class Membership(NamedTuple):
    """Rows grouped by label. A label confines a row to its class's components.

    Each line `(start, stop, first, last)` of `spans` says that `rows[start:stop]` may belong to
    the components `first` to `last - 1`. Scores and weights are arrays of `shape`, whose entry
    `[c - first, at]` is for component `c` and row `rows[at]`. So a labelled row costs only as
    much as its own class's components.
    """

    rows: Ints
    spans: Ints
    k: int
    shape: tuple[int, int]

    def pairs(self) -> Iterator[tuple[int, int, slice]]:
        """Each component with its slot and a stretch of `rows` that it may hold."""
        for start, stop, first, last in self.spans.tolist():
            for component in range(first, last if stop > start else first):
                yield component, component - first, slice(start, stop)


@functools.lru_cache(maxsize=16)
def everywhere(n: int, k: int) -> Membership:
    """Every row, in its own order, may belong to every component: scores are plain (k, n)."""
    return Membership(np.arange(n), np.array([[0, n, 0, k]]), k, (k, n))


def by_label(labels: Ints, bounds: Ints) -> Membership:
    """Class `g` owns the components from `bounds[g]` up to `bounds[g + 1]`; -1 is no label."""
    rows, spans = np.empty(len(labels), np.int64), np.zeros((len(bounds), 4), np.int64)
    slots = group_rows(labels, bounds, rows, spans)
    return Membership(rows, spans, int(bounds[-1]), (slots, len(labels)))


class Shares(NamedTuple):
    """The weight with which each row counts toward each component that it may belong to."""

    membership: Membership
    weights: Floats

    def mass(self) -> Floats:
        """Each component's total weight."""
        total = np.zeros(self.membership.k)
        add_mass(self.membership.spans, self.weights, total)
        return total
