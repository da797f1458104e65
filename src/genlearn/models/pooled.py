"""Filling a cell by pooling what several mixtures and a column's own trees expect of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_floats
from genlearn.factors import Gaussian, Tabulated
from genlearn.models.abilities import Filler
from genlearn.models.mixture import Mixture
from genlearn.models.opinions import Opinions
from genlearn.models.trees.conditional import BoostedConditional
from genlearn.models.trees.forest import Forest

# No opinion may put a level further below its share of the column than this.
_LEAST_LIFT = 0.02


def beside(cells: Floats, j: int, pooled: Floats) -> Floats:
    """What a number's trees see: the row, with the pooled mean in place of the cell itself."""
    return np.column_stack([cells[:, :j], pooled, cells[:, j + 1 :]])


def log_lifts(opinions: Sequence[Floats], shares: Floats) -> Floats:
    return np.asarray(np.log(np.array(opinions) / shares + _LEAST_LIFT))


@dataclass(frozen=True, eq=False)
class NumberPool:
    """The panels' means, about `centre` and by `weights`, plus `spread` times the `trees`."""

    centre: float
    spread: float
    weights: Floats
    trees: Forest | None

    def check(self, j: int, widths: Ints, n_panels: int) -> None:
        require_floats("a pool's weights", self.weights, n_panels)
        require_floats("a pool's units", np.array([self.centre, self.spread], dtype=float), 2)
        if widths[j]:
            raise ValueError("A category is pooled as a number.")
        if self.trees is not None:
            self.trees.check(len(widths))

    def pooled(self, opinions: Sequence[Floats]) -> Floats:
        pairs = zip(self.weights, opinions, strict=True)
        return np.asarray(self.centre + sum(weight * (own - self.centre) for weight, own in pairs))

    def guess(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Floats:
        mean = self.pooled(opinions)
        return mean + (
            0 if self.trees is None else self.spread * self.trees(beside(cells, j, mean))
        )


@dataclass(frozen=True, eq=False)
class LevelPool:
    """The levels' `shares`, times each opinion's lift of them to the power of its weight.

    The last of the `weights` is for the `trees`, if there are any.
    """

    shares: Floats
    weights: Floats
    trees: BoostedConditional | None

    def check(self, j: int, widths: Ints, n_panels: int) -> None:
        require_floats("a pool's weights", self.weights, n_panels + (self.trees is not None))
        require_floats("a pool's shares", self.shares, int(widths[j]) or 1)
        if not widths[j] or self.shares.min() <= 0 or (self.trees and self.trees.column != j):
            raise ValueError("A pool does not match its column's levels.")
        if self.trees is not None:
            self.trees.check(widths)

    def guess(self, cells: Floats, j: int, opinions: Sequence[Floats]) -> Floats:
        if self.trees is not None:
            opinions = [*opinions, self.trees.forecast(cells).by_level()]
        scores = np.einsum("m,mnl->nl", self.weights, log_lifts(opinions, self.shares))
        return np.asarray((scores + np.log(self.shares)).argmax(axis=1), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class PooledFiller(Filler):
    """A pool for each cell. Each of `panels` is some mixtures, whose opinions are averaged.

    Draws come from the first panel alone, since only a mixture draws a row's cells jointly.
    """

    panels: tuple[tuple[Mixture, ...], ...]
    pools: tuple[NumberPool | LevelPool, ...]

    def check(self, widths: Ints, n_classes: int) -> None:
        if len(self.pools) != len(widths) or not self.panels or not all(self.panels):
            raise ValueError("The pools do not match the columns.")
        for mixture in (own for panel in self.panels for own in panel):
            mixture.check(widths, 1)
            kinds = [Gaussian] if not widths.all() else []
            kinds += [Tabulated] if widths.any() else []  # type: ignore[list-item]
            found = [type(own) for own in mixture.joint.factors]
            if found != kinds or mixture.joint.width != len(widths):
                raise ValueError("A pooled mixture has other factors than normals and levels.")
        for j, pool in enumerate(self.pools):
            pool.check(j, widths, len(self.panels))

    @property
    def size(self) -> int:
        return max(mixture.size for panel in self.panels for mixture in panel)

    def guess(self, cells: Floats, classes: Ints) -> Floats:
        panels = [[Opinions(mixture, cells) for mixture in panel] for panel in self.panels]
        guess = cells.copy()
        for j, pool in enumerate(self.pools):
            if len(rows := np.flatnonzero(np.isnan(cells[:, j]))):
                opinions = [np.mean([own.of(j, rows) for own in panel], axis=0) for panel in panels]
                guess[rows, j] = pool.guess(cells[rows], j, opinions)
        return guess

    def draws(
        self, cells: Floats, classes: Ints, streams: Sequence[np.random.Generator]
    ) -> list[Floats]:
        panel, unknown = self.panels[0], np.full(len(cells), -1)
        return [
            panel[at % len(panel)].draws(cells, unknown, [own])[0] for at, own in enumerate(streams)
        ]
