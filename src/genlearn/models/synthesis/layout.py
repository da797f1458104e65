"""Wide rows: a table's cells, then flags for empty cells and spikes, then the gaps of orders."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_indices
from genlearn.models.links.links import Links
from genlearn.models.links.rules import Limits, Order


@dataclass(frozen=True)
class Spike:
    """A common `value` of a cell that links work out, which they would hardly ever hit.

    `side` is 1 if it is the column's cap, -1 if it is its floor, and else 0.
    """

    cell: int
    value: float
    side: int


@dataclass(frozen=True, eq=False)
class WideLayout:
    """`width` cells, a flag for each of `flagged` and of `spiked`, and the gaps of the `links`."""

    width: int
    links: Links
    flagged: tuple[int, ...] = ()
    spiked: tuple[Spike, ...] = ()

    def check(self, widths: Ints, n_classes: int) -> None:
        if self.width != len(widths):
            raise ValueError("The synthesizer is for other columns.")
        cells = np.array([*self.flagged, *(own.cell for own in self.spiked)], dtype=np.int64)
        require_indices("the flagged columns", cells, self.width)
        self.links.check(widths, n_classes)

    def _places(self, keys: tuple[Any, ...], before: int) -> dict[Any, int]:
        return dict(zip(keys, itertools.count(self.width + before)))

    @cached_property
    def flags(self) -> dict[int, int]:
        """By cell, the place of the flag that says whether it is empty."""
        return self._places(self.flagged, 0)

    @cached_property
    def spikes(self) -> dict[Spike, int]:
        return self._places(self.spiked, len(self.flagged))

    @cached_property
    def gaps(self) -> dict[Order, int]:
        return self._places(self.links.gapped, len(self.flagged) + len(self.spiked))

    @property
    def size(self) -> int:
        return self.width + len(self.flagged) + len(self.spiked) + len(self.links.gapped)

    def widths(self, own: Ints) -> Ints:
        flags = [2] * (len(self.flagged) + len(self.spiked))
        return np.array([*own, *flags, *[0] * len(self.gaps)], dtype=np.int64)

    def capped(self, limits: Limits) -> Limits:
        """The limits, which end at the spikes that are floors and caps."""
        capped = dict(limits)
        for own in self.spiked:
            ends = (own.value, np.inf) if own.side < 0 else (-np.inf, own.value)
            if own.side and capped[own.cell].low <= own.value <= capped[own.cell].high:
                capped[own.cell] = capped[own.cell].within(*ends)
        return capped

    def gap(self, order: Order, cells: Floats) -> Floats:
        # Rounding takes the dust off a difference of decimals, so that equal gaps are equal.
        return np.round(order.residual(cells), 9)

    def widened(self, cells: Floats) -> Floats:
        """A flag is itself empty where a link settles it, so that it is learnt only where open."""
        flags = {j: np.isnan(cells[:, j]) * 1.0 for j in self.flagged}
        for blank in self.links.blanks:
            key, cell = blank.cells
            if cell in flags:
                flags[cell][~np.isnan(blank.value_of(cells[:, key]))] = np.nan
        spikes = [1 - np.sign(abs(cells[:, own.cell] - own.value)) for own in self.spiked]
        gaps = [self.gap(order, cells) for order in self.gaps]
        return np.ascontiguousarray(np.column_stack([cells, *flags.values(), *spikes, *gaps]))
