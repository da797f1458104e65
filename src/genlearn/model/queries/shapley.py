"""Shapley values of any function of a row's cells, with those outside a coalition missing."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.io.sources.base import block_rows
from genlearn.mixture.prefixes import Prefixes

_COALITIONS_A_BLOCK = 2**15


@dataclass(frozen=True)
class Game:
    """`value(cells, rows)` is the worth of partly hidden copies of those rows of a block.

    `along`, if there is one, gives the same more quickly for the prefixes of some orders.
    """

    value: Callable[[Floats, Ints], Floats]
    along: Callable[[Prefixes], Floats] | None = None

    def baseline(self, cells: Floats) -> Floats:
        """The worth of each row with none of its cells."""
        return self.value(read_only(np.full(cells.shape, np.nan)), np.arange(len(cells)))


def _gains(after: Floats, before: Floats) -> Floats:
    # Once a cell has made the worth infinite, later cells add nothing.
    with np.errstate(invalid="ignore"):
        gains = after - before
    return np.where(np.isnan(gains), 0.0, gains)


@dataclass(frozen=True, eq=False)
class Shapley:
    """For `d` columns, exactly or else by permutation sampling along `orders`.

    A row may have a flag for each column after its cells, which is revealed with its column.
    """

    d: int
    orders: Ints | None = None

    @classmethod
    def of(cls, d: int, most_exact: int, pairs: int, rng: np.random.Generator) -> "Shapley":
        """Past `most_exact` columns, by antithetic orders, which are exact for pairs of columns."""
        if d <= most_exact:
            return cls(d)
        ranks = rng.permuted(np.tile(np.arange(d), (pairs, 1)), axis=1)
        return cls(d, np.concatenate([ranks, d - 1 - ranks]).argsort(axis=1))

    @property
    def block_rows(self) -> int:
        return max(
            1, _COALITIONS_A_BLOCK // (2**self.d if self.orders is None else self.orders.size)
        )

    def __call__(self, game: Game, cells: Floats) -> Floats:
        """(n, d). A row's shares add up to its worth less its baseline."""
        return (
            self._exact(game, cells)
            if self.orders is None
            else self._along(self.orders, game, cells)
        )

    def _exact(self, game: Game, cells: Floats) -> Floats:
        d, (n, width) = self.d, cells.shape
        codes, bits = np.arange(2**d), 1 << np.arange(d)
        subsets, worth = (codes[:, None] & bits) > 0, np.empty((n, len(codes)))
        step = max(1, block_rows(4 * width) // n)
        for start in range(0, len(codes), step):
            known = np.tile(subsets[start : start + step], width // d)
            masked = np.where(known, cells[:, None, :], np.nan).reshape(-1, width)
            found = game.value(read_only(masked), np.arange(n).repeat(len(known)))
            worth[:, start : start + step] = found.reshape(n, -1)
        before = np.array([codes[~inside] for inside in subsets.T])
        by_size = np.array([1 / (d * math.comb(d - 1, size)) for size in range(d)])
        gains = _gains(worth[:, before + bits[:, None]], worth[:, before])
        return np.asarray((gains * by_size[subsets.sum(axis=1)[before]]).sum(axis=2))

    def _along(self, orders: Ints, game: Game, cells: Floats) -> Floats:
        prefixes, n, d = Prefixes.of(cells, orders), len(cells), self.d
        order, rows, steps = prefixes.places
        if not len(rows):
            return np.zeros((n, d))
        worth = (
            game.along(prefixes)
            if game.along
            else game.value(prefixes.scored(np.transpose).T, rows)
        )
        opens = np.diff(order * n + rows, prepend=-1) != 0
        gains = _gains(worth, np.where(opens, game.baseline(cells)[rows], np.roll(worth, 1)))
        return np.bincount(rows * d + orders[order, steps], gains, n * d).reshape(n, d) / len(
            orders
        )
