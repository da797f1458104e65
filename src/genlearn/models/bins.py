"""Numbers seen as categories."""

from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_shape


@dataclass(frozen=True, eq=False)
class Bins:
    """Each of `columns` is cut at its ascending `edges`, and a value becomes its bin's code."""

    columns: Ints
    edges: tuple[Floats, ...]

    def __post_init__(self) -> None:
        require_shape("columns", self.columns, len(self.edges))

    def forward(self, cells: Floats) -> Floats:
        codes = cells.copy()
        for j, edges in zip(self.columns, self.edges, strict=True):
            column = cells[:, j]
            codes[:, j] = np.where(np.isnan(column), np.nan, np.searchsorted(edges, column))
        return codes

    def widths(self, widths: Ints) -> Ints:
        """The numbers of levels after binning, given those before."""
        binned = widths.copy()
        binned[self.columns] = [len(edges) + 1 for edges in self.edges]
        return binned
