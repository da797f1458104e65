"""Other ways to see a table's numbers: as normal scores, and as bins."""

from typing import Any

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.models.bins import Bins
from genlearn.models.blend import View
from genlearn.models.warp import Curve, Warp
from genlearn.sources.base import Block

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
    around = np.convolve(rows, np.ones(9))[4:-4] - rows
    atom = (rows >= 5 + around) | (shares > 0.15) & (rows >= 5) | (len(values) <= min(20, n / 10))
    # Knots are evenly spaced in score, so that the tails get their share of them.
    reach = -ndtri(min(0.25, 2 / n))
    wanted = np.linspace(-reach, reach, int(np.clip(np.sqrt(n) / 2, 3, _KNOTS)))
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
    """The views that candidates name. All but the density's take two values for two categories."""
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
