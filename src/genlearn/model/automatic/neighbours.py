"""Correlation screening, which bounds the inputs of each conditional in a wide table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Floats, Ints, jittered_sample, ratio
from genlearn.io.sources.base import Block, part_of
from genlearn.mixture.starts import coordinates

# Beyond the first number of columns, each gets fewer inputs, down to the second.
MOST_INPUTS, _FEWEST_INPUTS = 56, 24
_SCREENED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Neighbours:
    rows: Block
    widths: Ints

    @cached_property
    def association(self) -> Floats:
        """For each two cells, the largest squared correlation of their values or common levels."""
        rows = part_of(self.rows, jittered_sample(len(self.rows.cells), _SCREENED_ROWS))
        parts = [
            coordinates(rows._replace(cells=rows.cells[:, [j]]), self.widths[[j]])[:, : width or 1]
            for j, width in enumerate(self.widths.tolist())
        ]
        points, starts = np.hstack(parts), np.cumsum([0, *(len(part.T) for part in parts[:-1])])
        points = ratio(points, np.linalg.norm(points, axis=0))
        squares = np.maximum.reduceat((points.T @ points) ** 2, starts)
        return np.asarray(np.maximum.reduceat(squares, starts, axis=1))

    def among(self, j: int, inputs: list[int]) -> tuple[int, ...]:
        """The `inputs` that say most of cell `j`, in their own order."""
        most = int(np.clip(MOST_INPUTS**2 // len(self.widths), _FEWEST_INPUTS, MOST_INPUTS))
        if len(inputs) <= most:
            return tuple(inputs)
        strongest = np.argsort(-self.association[j, inputs], kind="stable")[:most]
        return tuple(inputs[at] for at in np.sort(strongest))

    def groups(self) -> list[Ints]:
        """The cells, cut by average linkage into groups of related ones."""
        from scipy.cluster.hierarchy import leaves_list, linkage

        if (d := len(self.widths)) <= MOST_INPUTS:
            return [np.arange(d)]
        distances = np.maximum(1 - self.association[np.triu_indices(d, 1)], 0)
        order = leaves_list(linkage(distances, "average")).astype(np.int64)
        return [np.sort(group) for group in np.array_split(order, -(-d // MOST_INPUTS))]
