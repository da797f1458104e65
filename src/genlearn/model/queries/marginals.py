"""One column at a time: its fitted distribution in each class or cluster, beside its data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.mixture.factors import CellFactor
from genlearn.mixture.factors.multinomial import Proportions
from genlearn.model.model import Model
from genlearn.model.queries.sampling import has_labels

_MOST_LEVELS = 12


class Densities(NamedTuple):
    """A line for each group: of `fitted` at the points `grid`, of `observed` between `edges`."""

    grid: Floats
    fitted: Floats
    edges: Floats
    observed: Floats | None


class Masses(NamedTuple):
    """A line for each group, with the share of each of `levels`. Rarer ones are `left_out`."""

    levels: list[str]
    fitted: Floats
    observed: Floats | None
    left_out: int


def _tally(codes: Ints, weights: Floats, size: int) -> Floats:
    return np.bincount(codes, weights, size).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Marginals:
    """The groups are the model's classes, or else its clusters, or else all rows are one.

    Methods that take a column's `values` also take `weights`, of shape (n, groups): how much of
    each row belongs to each group. Without rows, both are None.
    """

    model: Model

    @property
    def _by_component(self) -> bool:
        return self.model.target is None and has_labels(self.model)

    @cached_property
    def _mixing(self) -> Floats:
        joint = self.model.mixture.joint
        if self._by_component:
            return np.eye(joint.k)
        return np.asarray((joint.owners == np.arange(len(joint.priors))[:, None]) * joint.weights)

    @cached_property
    def sizes(self) -> Floats:
        """Each group's share of the training rows."""
        mass = self.model.mixture.joint.weights if self._by_component else self.model.training.mass
        return np.asarray(mass / mass.sum())

    @property
    def counted(self) -> Proportions | None:
        """The columns that share a total, none of which has a distribution of its own."""
        return next(
            (f for f in self.model.mixture.joint.factors if isinstance(f, Proportions)), None
        )

    def _find(self, cell: int) -> tuple[CellFactor, int]:
        factor = next(
            factor for factor in self.model.mixture.joint.separable if cell in factor.columns
        )
        return factor, int(np.searchsorted(factor.columns, cell))

    @np.errstate(all="ignore")
    def _explained(self, factor: CellFactor) -> Floats:
        """The share of each column's variance that lies between the groups."""
        mean, variance, owners = factor.moments()
        weights = self.sizes @ self._mixing
        offsets = mean - weights @ mean
        parts = [self.sizes @ (self._mixing @ offsets) ** 2, weights @ (offsets**2 + variance)]
        parts = [_tally(owners, part, len(factor.columns)) for part in parts]
        return np.asarray(np.nan_to_num(parts[0] / parts[1]))

    @cached_property
    def cells(self) -> Ints:
        """The cells that vary and have a distribution, those that tell the groups apart first."""
        survey = self.model.survey
        scores = np.full(len(survey.low), -1.0)
        for factor in self.model.mixture.joint.separable:
            scores[factor.columns] = self._explained(factor)
        order = np.argsort(-scores.round(12), kind="stable")
        return order[((scores >= 0) & (survey.low < survey.high))[order]]

    @np.errstate(all="ignore")
    def cdf(self, cell: int, x: Floats) -> Floats:
        """Of shape (groups, len(x)), in the column's own units."""
        factor, at = self._find(cell)
        if curve := self.model.mixture.curves.get(cell):
            x = np.array([curve.preimage(value, value)[1] for value in x])
        return np.asarray(self._mixing @ factor.cdf(at, x))

    def _edges(self, cell: int, values: Floats | None) -> Floats:
        """Bars over all but the far tails. Each holds as many of the values that can occur."""
        survey = self.model.survey
        step = 10.0 ** -survey.decimals[cell]
        if values is None or len(distinct := np.unique(values)) < 2:
            points = np.linspace(survey.low[cell], survey.high[cell], 401)
            ends = np.searchsorted(self.sizes @ self.cdf(cell, points), [0.002, 0.998])
            low, high = np.round(points[np.clip(ends, [0, ends[0] + 1], [399, 400])] / step) * step
            count = 40.0
        else:
            low, high = np.quantile(values, [0.002, 0.998], method="nearest")
            low, high = (low, high) if low < high else distinct[[0, -1]]
            count = np.clip(2 * np.sqrt(len(values) / len(self.sizes)), 12, 40)
            step = np.median(np.diff(distinct))
        if high <= low or step > high - low:
            low, high = survey.low[cell], survey.high[cell]
            step = (high - low) / 1000
        width = step * np.ceil((high - low) / count / step)
        return np.asarray(low - step / 2 + width * np.arange(-2, (high - low) // width + 4))

    def _densities(self, cell: int, values: Floats | None, weights: Floats | None) -> Densities:
        observed, factor = None, self._find(cell)[0]
        edges = self._edges(cell, values)
        if values is not None and weights is not None:
            totals = np.array([np.histogram(values, edges, weights=line)[0] for line in weights.T])
            observed = ratio(totals, weights.sum(axis=0)[:, None]) / np.diff(edges)
        # A point mass has no density, so where there may be some the fit is given bar by bar.
        whole = factor.support is not None and factor.support.whole
        fine = edges if whole or self.model.mixture.warp else np.linspace(edges[0], edges[-1], 161)
        fitted = np.diff(self.cdf(cell, fine)) / np.diff(fine)
        # A line that fell to zero outside the support would suggest mass on the way there.
        held = np.flatnonzero(fitted.any(axis=0))
        inside = slice(held[0], held[-1] + 1) if len(held) > 1 else slice(None)
        return Densities(((fine[1:] + fine[:-1]) / 2)[inside], fitted[:, inside], edges, observed)

    def _masses(
        self, name: Callable[[int], str], fitted: Floats, totals: Floats | None, rank: Floats
    ) -> Masses:
        kept = np.sort(np.argsort(-rank, kind="stable")[:_MOST_LEVELS])
        observed = None if totals is None else ratio(totals, totals.sum(axis=1)[:, None])[:, kept]
        return Masses(list(map(name, kept)), fitted[:, kept], observed, len(rank) - len(kept))

    def _levels(self, cell: int) -> list[str]:
        columns = self.model.schema.columns
        if cell >= len(columns):
            return ["no", "yes"]
        if columns[cell].kind == "presence":
            return ["absent", "present"]
        return list(map(str, columns[cell].levels))

    def of(self, cell: int, values: Floats | None, weights: Floats | None) -> Densities | Masses:
        if values is not None and weights is not None:
            values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]
        if not (levels := self._levels(cell)):
            return self._densities(cell, values, weights)
        fitted, totals = np.diff(self.cdf(cell, np.r_[-0.5 : len(levels)])), None
        if values is not None and weights is not None:
            codes = values.astype(np.int64)
            totals = np.array([_tally(codes, line, len(levels)) for line in weights.T])
        return self._masses(levels.__getitem__, fitted, totals, self.sizes @ fitted)

    def of_counts(self, totals: Floats | None) -> Masses:
        """The `counted` columns whose shares differ most. `totals` is (groups, columns)."""
        factor = self.counted
        assert factor is not None
        fitted = self._mixing @ factor.probabilities
        information = self.sizes @ scipy.special.rel_entr(fitted, self.sizes @ fitted)
        name = self.model.schema.cell_name
        return self._masses(lambda at: name(factor.columns[at]), fitted, totals, information)
