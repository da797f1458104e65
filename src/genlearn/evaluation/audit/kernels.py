"""Nearest neighbours by brute force, with the known rows in the lanes."""

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import kernel

_TILE = 512
# Sums that differ by less are equal but for rounding.
_TIE = 1e-9


@kernel
def search(
    asked: Floats,
    askers: Ints,
    known: Floats,
    holders: Ints,
    caps: Floats,
    distances: Floats,
    neighbours: Ints,
) -> None:
    """Lower `distances` (n, 2) to the two nearest of `known` (d, m) that the asker doesn't hold.

    A distance is the sum of the absolute differences, each cut to its cap. If `neighbours` has
    columns, it gets for each the row that is nearest when that column is left out.
    """
    totals, least = np.empty(_TILE), np.full(neighbours.shape, np.inf)
    for first in range(0, known.shape[1], _TILE):
        tile_holders = holders[first : first + _TILE]
        size = len(tile_holders)
        for i in range(len(asked)):
            for k in range(size):
                totals[k] = np.inf if tile_holders[k] == askers[i] else 0.0
            for j in range(len(caps)):
                line, value, cap = known[j, first : first + size], asked[i, j], caps[j]
                for k in range(size):
                    totals[k] += min(abs(line[k] - value), cap)
            second, closer = distances[i, 1], 0
            for k in range(size):
                closer += totals[k] < second
            for k in range(size if closer else 0):
                if totals[k] < distances[i, 1]:
                    distances[i, 1] = max(totals[k], distances[i, 0])
                    distances[i, 0] = min(totals[k], distances[i, 0])
            nearest = np.inf
            for k in range(size if neighbours.shape[1] else 0):
                nearest = min(nearest, totals[k])
            for j in range(neighbours.shape[1]):
                line, value, cap = known[j, first : first + size], asked[i, j], caps[j]
                bound, nearer = least[i, j] - _TIE, 0
                # Counting has no branch, and nearly always shows that there is nothing to find.
                for k in range(size if nearest - cap < bound else 0):
                    nearer += totals[k] - min(abs(line[k] - value), cap) < bound
                for k in range(size if nearer else 0):
                    rest = totals[k] - min(abs(line[k] - value), cap)
                    if rest < least[i, j] - _TIE:
                        least[i, j], neighbours[i, j] = rest, first + k
