"""The partitions of one class's rows from which a search starts its runs."""

from functools import cached_property

import numpy as np
import scipy

from genlearn.core import Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.learning.starts import coordinates, k_means, nearest, random_rows, stretched
from genlearn.sources.base import Block

# A tree takes time and memory by the square of its rows. The others join the nearest cluster.
_TREE_ROWS = 1000
# Beyond this many rows a column, correlations are known well enough to be taken out.
_ROWS_A_COLUMN = 3
# Joining parts goes by at most so many coordinates.
_MOST_JOINED = 64


def _sphered(points: Floats, weights: Floats, d: int, power: float) -> Floats:
    """The first `d` coordinates along their principal axes, each over its spread to that power.

    Columns that share a strong factor otherwise hide clusters that lie across it.
    """
    if d < 2 or len(points) < _ROWS_A_COLUMN * d:
        return points
    shares, sphered = weights / weights.sum(), points.copy()
    centred = points[:, :d] - shares @ points[:, :d]
    values, axes = np.linalg.eigh((shares * centred.T) @ centred)
    scale = ratio(1.0, np.where(values > 1e-9 * values[-1], values, 0.0) ** (power / 2))
    # Turning back leaves no trace of the signs and the order that LAPACK gave the axes.
    sphered[:, :d] = centred @ (axes * scale) @ axes.T
    return sphered


class Partitions:
    def __init__(self, rows: Block, weights: Floats, widths: Ints) -> None:
        self.points, self.weights = coordinates(rows, widths), weights
        self.d = int((widths == 0).sum())
        self._trees: dict[float, tuple[Floats, Floats]] = {}
        self._cuts: dict[tuple[int, int, float], Ints] = {}

    @cached_property
    def _round(self) -> Floats:
        return _sphered(self.points, self.weights, self.d, 1.0)

    def _from_tree(self, k: int, power: float) -> Ints:
        """A cut of Ward's tree. Half sphering it follows Scrucca and Raftery's start for mclust."""
        some = np.unique(np.linspace(0, len(self.points) - 1, _TREE_ROWS).astype(np.int64))
        if power not in self._trees:
            points = _sphered(self.points, self.weights, self.d, power)
            self._trees[power] = points, scipy.cluster.hierarchy.ward(points[some])
        points, tree = self._trees[power]
        parts: Ints = scipy.cluster.hierarchy.fcluster(tree, k, "maxclust").astype(np.int64) - 1
        if len(some) < len(points):
            return nearest(points, _centres(points[some], self.weights[some], parts))
        return parts

    def _cut(self, k: int, power: float, least: float, rng: np.random.Generator) -> Ints:
        """A tree sets stray rows apart. If those are too few, the most even of some k-means."""

        def smallest(parts: Ints) -> float:
            return float(np.bincount(parts, self.weights, k).min())

        if smallest(parts := self._from_tree(k, power)) >= least:
            return parts
        return max((k_means(self.points, self.weights, k, rng) for _ in range(8)), key=smallest)

    def fresh(self, k: int, number: int, least: float, rng: np.random.Generator) -> Ints:
        """The start of that number: from the trees, and then of several kinds in turn."""
        if k == 1:
            return np.zeros(len(self.points), np.int64)
        if number in (0, 2):
            if (key := (k, number, least)) not in self._cuts:
                self._cuts[key] = self._cut(k, 1.0 if number else 0.5, least, rng)
            return self._cuts[key]
        kind = (stretched, k_means, random_rows, k_means, stretched)[number % 5]
        return kind(self._round if number % 5 in (0, 3) else self.points, self.weights, k, rng)

    def kept(self, parts: Ints, k: int, rng: np.random.Generator) -> Ints:
        return parts

    def shaken(self, parts: Ints, k: int, rng: np.random.Generator) -> Ints:
        """With some rows moved at random, since a few can hold EM at a maximum beside the best."""
        moved = rng.random(len(parts)) < rng.uniform(0.05, 0.3)
        return np.where(moved, rng.permutation(parts), parts)

    def split(self, parts: Ints, k: int, rng: np.random.Generator) -> Ints:
        """From `k - 1` parts, by halving that of a random row."""
        rows = np.flatnonzero(parts == parts[rng.integers(len(parts))])
        points, weights = self.points[rows], self.weights[rows]
        halves = k_means(_sphered(points, weights, self.d, rng.random() ** 0.5), weights, 2, rng)
        parts = parts.astype(np.int64)
        parts[rows[halves == 1]] = k - 1
        return parts

    def joined(self, parts: Ints, k: int, rng: np.random.Generator) -> Ints:
        """From `k + 1` parts, by uniting a pair that one normal fits well, mostly the best."""
        points = self._round[:, :_MOST_JOINED]
        members = (parts == np.arange(k + 1)[:, None]) * self.weights
        count, total = members.sum(axis=1), members @ points
        squares = np.array(
            [(own[own > 0] * points[own > 0].T) @ points[own > 0] for own in members]
        )
        a, b = np.triu_indices(k + 1, 1)
        each = _misfit(count, total, squares)
        loss = _misfit(*(own[a] + own[b] for own in (count, total, squares))) - each[a] - each[b]
        pair = np.argsort(loss, kind="stable")[min(rng.geometric(0.7), len(loss)) - 1]
        return np.asarray(np.where(parts == b[pair], a[pair], parts - (parts > b[pair])))


def _misfit(count: Floats, total: Floats, squares: Floats) -> Floats:
    """Minus the log likelihood of each part as a normal component, up to a constant a row."""
    rows = count[:, None, None] + 1
    scatter = squares - total[:, :, None] * ratio(total, count[:, None])[:, None]
    # One more row, of a small spread, keeps a part of few rows from being singular.
    logs = np.linalg.slogdet((scatter + 0.1 * np.eye(total.shape[1])) / rows)[1]
    return np.asarray(count * (logs / 2 - np.log(count + 1)))


def _centres(points: Floats, weights: Floats, parts: Ints) -> Floats:
    members = (parts == np.arange(parts.max() + 1)[:, None]) * weights
    return ratio(members @ points, members.sum(axis=1, keepdims=True))
