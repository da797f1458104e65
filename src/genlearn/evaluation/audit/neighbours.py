"""Nearest rows by Gower's distance on ranks."""

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.threads import ordered_map
from genlearn.evaluation.audit.kernels import search

# An empty cell is a quarter of the range below the least number.
_EMPTY = -0.25
_BLOCK = 256


def _midranks(line: Floats, pieces: int | None) -> tuple[Floats, Floats]:
    """The distinct values, or those that cut the line into `pieces`, and their ranks in 0 to 1."""
    values, counts = np.unique(line if len(line) else [0.0], return_counts=True)
    totals = np.cumsum(counts)
    cuts = np.linspace(0, totals[-1], (pieces or 0) + 1)
    kept = np.unique(totals.searchsorted(cuts)) if pieces else slice(None)
    return values[kept], (totals - counts / 2)[kept] / totals[-1]


class Metric:
    """Each number counts by the share of rows between two values, and each unequal level as 1."""

    def __init__(self, cells: Floats, widths: Ints, pieces: int | None = None) -> None:
        self.caps = np.where(widths > 0, 1.0, np.inf)
        numbers = {j: cells[:, j] for j in np.flatnonzero(widths == 0)}
        self.ranks = {j: _midranks(line[~np.isnan(line)], pieces) for j, line in numbers.items()}

    def points(self, cells: Floats) -> Floats:
        """Numbers as their ranks from 0 to 1, and levels as their codes."""
        points = np.nan_to_num(cells, nan=-1)
        for j, ranks in self.ranks.items():
            # Interpolated, or a little noise would take a value half a block of ties away.
            points[:, j] = np.where(np.isnan(cells[:, j]), _EMPTY, np.interp(cells[:, j], *ranks))
        return np.ascontiguousarray(points)

    def _search(
        self, cells: Floats, among: Floats, people: tuple[Ints, Ints] | None, left_out: int
    ) -> tuple[Floats, Ints]:
        asked, known = self.points(cells), self.points(among).T.copy()
        askers, holders = people or (np.zeros(len(cells), np.int64), np.ones(len(among), np.int64))
        distances = np.full((len(cells), 2), np.inf)
        neighbours = np.zeros((len(cells), left_out), np.int64)

        def block(start: int) -> None:
            at = slice(start, start + _BLOCK)
            search(asked[at], askers[at], known, holders, self.caps, distances[at], neighbours[at])

        list(ordered_map(block, range(0, len(cells), _BLOCK), None))
        return distances.round(9) / len(self.caps), neighbours

    def nearest(
        self, cells: Floats, among: Floats, people: tuple[Ints, Ints] | None = None
    ) -> Floats:
        """Each row's distance, as a mean over the columns. With `people`, to somebody else's."""
        return self.two_nearest(cells, among, people)[:, 0]

    def two_nearest(
        self, cells: Floats, among: Floats, people: tuple[Ints, Ints] | None = None
    ) -> Floats:
        return self._search(cells, among, people, 0)[0]

    def nearest_by_column(self, cells: Floats, among: Floats) -> tuple[Floats, Ints]:
        """Also, like `cells`, the row that is nearest in all the other columns."""
        distances, neighbours = self._search(cells, among, None, len(self.caps))
        return distances[:, 0], neighbours
