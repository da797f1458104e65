"""The latent class mixture of a private fit, and its balanced draws."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio, require_shape, safe_log
from genlearn.core.records import record
from genlearn.mixture.factors.categorical import Tabulated
from genlearn.mixture.factors.statistics import level_offsets
from genlearn.mixture.joint import Given, impossible
from genlearn.model.abilities import Draw
from genlearn.model.density import Mixture
from genlearn.model.private.histograms import Histograms
from genlearn.model.private.kernels import draw_balanced
from genlearn.table.survey import make_possible

# Draws are balanced over so many of a column's commonest codes, and the rest together.
_BALANCED_CODES = 32
_STRENGTH = 1.0


@record("private_mixture", empty="k d >=0 <=1")
@dataclass(frozen=True, eq=False)
class PrivateMixture(Mixture):
    """Levels and histograms. `empty` is each component's chance of each cell being empty.

    Independent draws would add to the error of every table of counts about as much as privacy does,
    so rows are drawn to keep each pair of columns near its expected counts.
    """

    empty: Floats = dataclasses.field(kw_only=True)

    def check(self, widths: Ints, n_classes: int) -> None:
        super().check(widths, n_classes)
        require_shape("the chances of empty cells", self.empty, self.joint.k, len(widths))
        if self.warp or not all(isinstance(f, Tabulated | Histograms) for f in self.joint.factors):
            raise ValueError("A private mixture has only levels and histograms.")

    def place(self, cell: int) -> tuple[Any, int]:
        """The cell's factor, and its position there."""
        factor = next(factor for factor in self.joint.factors if cell in factor.columns)
        return factor, int(np.searchsorted(factor.columns, cell))

    def shares_of(self, cell: int) -> Floats:
        """Each component's probabilities of a filled cell's levels or bins."""
        factor, at = self.place(cell)
        table: Tabulated = factor.binned if isinstance(factor, Histograms) else factor
        return table.of_column(at)

    def _masses(self, cell: int, given: Given) -> tuple[Floats, Floats | None]:
        """p(code, condition | component) with the empty cell last, and a number's edges."""
        (factor, at), shares, edges = self.place(cell), self.shares_of(cell), None
        allowed: Any = given.conditions[cell].allowed if cell in given.conditions else None
        if isinstance(factor, Histograms):
            allowed, edges = factor.overlap(at, allowed)
        empty = (
            self.empty[:, [cell]] if given.empty or not shares.size else np.zeros((self.size, 1))
        )
        filled = (1 - empty) * shares * (1 if allowed is None else allowed)
        return np.hstack([filled, empty * (cell not in given.conditions)]), edges

    def sampler(self, given: Given) -> Draw:
        masses, edges = zip(*(self._masses(j, given) for j in range(self.joint.width)), strict=True)
        totals = [mass.sum(axis=1, keepdims=True) for mass in masses]
        scores = self.joint.log_weights + safe_log(np.hstack(totals)).sum(axis=1)
        if not np.isfinite(scores.max()):
            raise impossible("this combination", "Drop a condition or widen a range.")
        weights = np.exp(scores - scores.max())
        weights /= weights.sum()
        tables = [ratio(mass, total) for mass, total in zip(masses, totals, strict=True)]
        shares, offsets = np.hstack(tables), level_offsets(np.array([len(t.T) for t in tables]))
        cells, expected = _expected_pairs(tables, weights)

        def draw(n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
            places = (rng.permutation(n) + rng.random()) / max(n, 1)
            components = np.searchsorted(np.cumsum(weights)[:-1], places, "right")
            codes = np.empty((n, len(tables)), np.int64)
            uniforms = rng.random(codes.shape)
            draw_balanced(shares, offsets, components, uniforms, cells, expected, _STRENGTH, codes)
            missing, rows = codes == np.diff(offsets) - 1, np.asfortranarray(codes, np.float64)
            for j, cut in enumerate(edges):
                if cut is not None:
                    factor, at = self.place(j)
                    rows[:, j] = factor.values(at, cut, codes[:, j] - missing[:, j], rng)
            make_possible(rows, given.limits)
            rows[missing] = np.nan
            return rows, components

        return draw


def _expected_pairs(tables: list[Floats], weights: Floats) -> tuple[Ints, Floats]:
    """The cell in which each code counts, and the shares of pairs of cells, as the kernel needs."""
    ranks = [(-weights @ table).argsort().argsort().clip(max=_BALANCED_CODES) for table in tables]
    starts = level_offsets(np.array([rank.max() + 1 for rank in ranks]))
    cells = np.concatenate([rank + start for rank, start in zip(ranks, starts, strict=False)])
    shares = np.zeros((starts[-1], len(weights)))
    np.add.at(shares, cells, np.hstack(tables).T)
    expected = shares * weights @ shares.T
    np.fill_diagonal(expected, shares @ weights)
    return cells, expected
