"""Rows as the networks see them: normal scores, and then a 0 or 1 for each level."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Features:
    """`numbers` are the cells that have scores, and `widths` each cell's number of levels."""

    numbers: Ints
    widths: Ints

    @property
    def n_scores(self) -> int:
        return len(self.numbers)

    @cached_property
    def categories(self) -> Ints:
        return np.flatnonzero(self.widths)

    @cached_property
    def cells(self) -> Ints:
        """The cell that each feature stands for."""
        levels = self.categories.repeat(self.widths[self.categories])
        return np.concatenate([self.numbers, levels])

    @cached_property
    def _edges(self) -> Ints:
        """Where the levels of each category start, and last where they all end."""
        return np.cumsum([0, *self.widths[self.categories]])

    def observed(self, cells: Floats) -> Bools:
        return ~np.isnan(cells)[:, self.cells]

    def one_hot(self, codes: Floats) -> Floats:
        """The features of the categories. Those of an empty cell are all 0."""
        levels = np.zeros((len(codes), self._edges[-1]))
        rows, columns = np.nonzero(~np.isnan(codes))
        levels[rows, self._edges[columns] + codes[rows, columns].astype(np.int64)] = 1
        return levels

    def choose(self, logits: Floats, rng: np.random.Generator) -> Floats:
        """A code for each category, drawn from the softmax of its logits by Gumbel's maximum."""
        noisy = logits + rng.gumbel(size=logits.shape)
        codes = np.empty((len(logits), len(self.categories)))
        for at, own in enumerate(codes.T):
            own[:] = noisy[:, self._edges[at] : self._edges[at + 1]].argmax(axis=1)
        return codes
