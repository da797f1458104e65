"""Normal scores and quantile bins: other scales on which a mixture may see a table's numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints, point_masses, require_finite, safe_log
from genlearn.core.records import record
from genlearn.io.sources.base import Block

# Keeps a value that training gave no mass improbable, but not impossible.
_LEAST_SLOPE = 1e-6


def _normal_density(z: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi))


@record("curve", values="n", lower="n inf", upper="n inf", tail=">0")
@dataclass(frozen=True, eq=False)
class Curve:
    """One column's map. The value `values[i]` takes the scores from `lower[i]` to `upper[i]`.

    Where these differ, the value is an atom: a point mass beside the density. Between values
    the map is linear, and beyond them it has the slope `tail`. An atom at either end reaches to
    infinity, so that nothing beyond it is ever drawn.
    """

    values: Floats
    lower: Floats
    upper: Floats
    tail: float

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """Each value's score, which for an atom is its range's mean, and an atom's log width."""
        from scipy.special import ndtr

        mass, atom = ndtr(self.upper) - ndtr(self.lower), self.upper > self.lower
        moment = _normal_density(self.lower) - _normal_density(self.upper)
        score = np.where(atom, moment / np.where(atom, mass, 1.0), self.lower)
        return score, np.where(atom, safe_log(mass / _normal_density(score)), np.nan)

    @cached_property
    def _segments(self) -> tuple[Floats, Floats, Floats]:
        """The value and score at which each stretch starts, and its slope; the tails included."""
        score = self._knots[0]
        slopes = (self.lower[1:] - self.upper[:-1]) / np.diff(self.values)
        return (
            np.concatenate([self.values[:1], self.values]),
            np.concatenate([score[:1], self.upper[:-1], score[-1:]]),
            np.concatenate([[self.tail], slopes, [self.tail]]),
        )

    def _locate(self, x: Floats) -> tuple[Ints, Ints, Floats]:
        """Each value's stretch, the knot at its start, and its distance from that knot."""
        stretch = np.searchsorted(self.values, x, side="right")
        return stretch, np.maximum(stretch - 1, 0), x - self._segments[0][stretch]

    def forward(self, x: Floats) -> Floats:
        (stretch, knot, offset), (_, start, slope) = self._locate(x), self._segments
        return np.where(offset == 0, self._knots[0][knot], start[stretch] + slope[stretch] * offset)

    def log_slope(self, x: Floats) -> Floats:
        """The log Jacobian. With it an atom's density becomes its probability. 0 if empty."""
        stretch, knot, offset = self._locate(x)
        slopes = np.log(np.maximum(self._segments[2], _LEAST_SLOPE * self.tail))[stretch]
        width = np.where(offset == 0, self._knots[1][knot], np.nan)
        return np.where(np.isnan(x), 0.0, np.where(np.isnan(width), slopes, width))

    def inverse(self, z: Floats) -> Floats:
        edges = np.clip(np.stack([self.lower, self.upper], axis=1).ravel(), -1e300, 1e300)
        beyond = z - np.clip(z, edges[0], edges[-1])
        return np.asarray(np.interp(z, edges, self.values.repeat(2)) + beyond / self.tail)

    def preimage(self, low: float, high: float) -> tuple[float, float]:
        """The scores that `inverse` takes into [low, high]; the first is not less if none."""
        ends = []
        for end, side in ((low, self.lower), (high, self.upper)):
            at = np.flatnonzero(self.values == end)
            if len(at):
                ends.append(float(side[at[0]]))
            elif end < self.values[0]:
                ends.append(float(self.lower[0] + (end - self.values[0]) * self.tail))
            elif end > self.values[-1]:
                ends.append(float(self.upper[-1] + (end - self.values[-1]) * self.tail))
            else:
                ends.append(float(self.forward(np.array([end]))[0]))
        return ends[0], ends[1]


@record("warp", columns="d", curves="d")
@dataclass(frozen=True, eq=False)
class Warp:
    """A curve for each of `columns`. A Joint over the scores is then a density of the values."""

    columns: Ints
    curves: tuple[Curve, ...]

    def check(self, widths: Ints) -> None:
        if widths[self.columns].any():
            raise ValueError("A warp applies to a column of categories.")
        for curve in self.curves:
            require_finite("the steps of a curve", np.diff(curve.values), least=0)
            edges = np.stack([curve.lower, curve.upper], axis=1).ravel()
            if not len(edges) or not (edges[1:] >= edges[:-1] - 1e-9).all():
                raise ValueError("The scores of a curve do not ascend.")

    def forward(self, cells: Floats) -> Floats:
        scores = cells.copy()
        for j, curve in zip(self.columns, self.curves, strict=True):
            scores[:, j] = curve.forward(cells[:, j])
        return scores

    def inverse(self, scores: Floats) -> Floats:
        cells = scores.copy()
        for j, curve in zip(self.columns, self.curves, strict=True):
            cells[:, j] = curve.inverse(scores[:, j])
        return cells

    def log_jacobian(self, cells: Floats) -> Floats:
        pairs = zip(self.columns, self.curves, strict=True)
        return sum((curve.log_slope(cells[:, j]) for j, curve in pairs), np.zeros(len(cells)))


@record("bins", columns="d", edges="d")
@dataclass(frozen=True, eq=False)
class Bins:
    """Each of `columns` is cut at its ascending `edges`, and a value becomes its bin's code."""

    columns: Ints
    edges: tuple[Floats, ...]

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


@record("view")
@dataclass(frozen=True, eq=False)
class View:
    """One way to see encoded rows: some numbers binned, and others as normal scores."""

    bins: Bins
    warp: Warp | None = None

    def forward(self, cells: Floats) -> Floats:
        binned = self.bins.forward(cells)
        return binned if self.warp is None else self.warp.forward(binned)


_KNOTS = 24


def _distinct(block: Block, j: int) -> tuple[Floats, Floats, Ints]:
    """A column's distinct values, with their shares of its weight and their numbers of rows."""
    seen = ~np.isnan(block.cells[:, j])
    values, codes, rows = np.unique(block.cells[seen, j], return_inverse=True, return_counts=True)
    mass = rows if block.weights is None else np.bincount(codes, block.weights[seen])
    return values, mass / max(mass.sum(), 1e-300), rows


def _curve(values: Floats, shares: Floats, rows: Ints) -> Curve:
    from scipy.special import ndtri

    above = np.minimum(np.cumsum(shares), 1.0)
    middle, n = above - shares / 2, rows.sum()
    # A value is an atom if the column has few, or if it is far commoner than its neighbours.
    atom = point_masses(rows) | (shares > 0.15) & (rows >= 5) | (len(values) <= min(20, n / 10))
    # Knots are evenly spaced in score, so that the tails get their share of them.
    extent = -ndtri(min(0.25, 2 / n))
    wanted = np.linspace(-extent, extent, int(np.clip(np.sqrt(n) / 2, 3, _KNOTS)))
    centre = ndtri(np.clip(middle, 1e-15, 1 - 1e-15))
    knot = atom.copy()
    knot[[0, -1]] = knot[np.minimum(np.searchsorted(centre, wanted), len(values) - 1)] = True
    # The neighbours of an atom are knots too, or its mass would leak into the gap beside it.
    knot[1:] |= atom[:-1]
    knot[:-1] |= atom[1:]
    edges = np.concatenate([[-np.inf], ndtri(np.clip(above[:-1], 1e-15, 1 - 1e-15)), [np.inf]])
    lower, upper = np.where(atom, edges[:-1], centre), np.where(atom, edges[1:], centre)
    tail = (centre[-1] - centre[0]) / (values[-1] - values[0])
    return Curve(values[knot], lower[knot], upper[knot], float(tail))


def _edges(values: Floats, shares: Floats, most: int) -> Floats:
    """Bins of about equal weight. A heavy value gets one of its own, and the rest share `most`."""
    if len(values) <= most:
        return (values[1:] + values[:-1]) / 2
    heavy = shares > 1.5 / most
    light = np.where(heavy, 0.0, shares)
    count = max(most - int(heavy.sum()), 2)
    bins = np.floor((np.cumsum(light) - light / 2) / max(light.sum(), 1e-300) * count)
    cut = (np.diff(bins) > 0) | heavy[1:] | heavy[:-1]
    return np.asarray(((values[1:] + values[:-1]) / 2)[cut])


def _curves(found: dict[int, Any]) -> dict[int, Curve]:
    return {j: _curve(*parts) for j, parts in found.items() if len(parts[0]) > 1}


def normal_scores(block: Block, widths: Ints) -> Warp:
    """The density's view alone: each number that varies, by its rank."""
    found = {j: _distinct(block, j) for j in np.flatnonzero(widths == 0).tolist()}
    curves = _curves(found)
    return Warp(np.array(list(curves), dtype=np.int64), tuple(curves.values()))


def views_of(block: Block, widths: Ints, n_classes: int) -> dict[str, View]:
    """The views that candidates name. They take two values for two categories."""
    found = {j: _distinct(block, j) for j in np.flatnonzero(widths == 0).tolist()}
    curves = _curves(found)
    pairs = [j for j, parts in found.items() if len(parts[0]) == 2]

    def bins(columns: list[int], most: int) -> Bins:
        edges = tuple(_edges(*found[j][:2], most) for j in columns)
        return Bins(np.array(columns, dtype=np.int64), edges)

    def warp(columns: list[int]) -> Warp:
        return Warp(np.array(columns, dtype=np.int64), tuple(curves[j] for j in columns))

    most = int(np.clip(np.sqrt(len(block.cells) / n_classes) / 2, 4, 16))
    return {
        "values": View(bins(pairs, 2)),
        "scores": View(bins(pairs, 2), warp([j for j in curves if j not in pairs])),
        "bins": View(bins(list(found), most)),
        "density": View(bins([], 2), warp(list(curves))),
    }
