"""Monotone maps from skewed, zero-heavy and few-valued columns to normal scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genlearn.core.arrays import Floats, Ints, require_finite, require_shape, safe_log

# Keeps a value that training gave no mass improbable, but not impossible.
_LEAST_SLOPE = 1e-6


def _normal_density(z: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi))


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

    def __post_init__(self) -> None:
        require_shape("lower", self.lower, len(self.values))
        require_shape("upper", self.upper, len(self.values))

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


@dataclass(frozen=True, eq=False)
class Warp:
    """A curve for each of `columns`. A Joint over the scores is then a density of the values."""

    columns: Ints
    curves: tuple[Curve, ...]

    def __post_init__(self) -> None:
        require_shape("columns", self.columns, len(self.curves))

    def check(self, widths: Ints) -> None:
        if widths[self.columns].any():
            raise ValueError("A warp applies to a column of categories.")
        for curve in self.curves:
            require_finite("the steps of a curve", np.diff(curve.values), least=0)
            require_finite("the slope of a curve", curve.tail, least=np.finfo(np.float64).tiny)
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
