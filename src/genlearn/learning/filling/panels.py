"""The mixtures that fill cells: a fine one on normal scores, and a coarse one on the values."""

import dataclasses
import math

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.learning.auto.candidates import DENSITY, Local, Partition, ViewedRows
from genlearn.learning.starts import quick_means
from genlearn.models.mixture import Mixture
from genlearn.models.warp import Warp
from genlearn.sources.base import Block


def _centres(points: Floats, groups: Ints) -> tuple[Floats, Ints]:
    sizes = np.bincount(groups)
    totals = np.column_stack([np.bincount(groups, line) for line in points.T])
    return totals / np.maximum(sizes, 1)[:, None], sizes


def _leading(viewed: ViewedRows, most: int) -> Floats | None:
    """The category of at most so many levels that explains most of the numbers, beyond chance."""
    numbers, best, leading = viewed.points[:, : len(viewed.numbers)], 0.0, None
    for j in viewed.categories if len(viewed.numbers) else ():
        codes = viewed.rows.cells[:, j]
        if viewed.widths[j] <= most and (known := ~np.isnan(codes)).any():
            centres, sizes = _centres(numbers[known], codes[known].astype(np.int64))
            if (between := (sizes @ centres**2).sum() - centres.size) > best:
                best, leading = between, codes
    return leading


def _within_levels(
    viewed: ViewedRows, most: int, rows_each: int, rng: np.random.Generator
) -> Partition:
    """Clusters that each hold one level of the leading category, which EM alone would mix."""
    codes, points = _leading(viewed, most), viewed.points
    if codes is None:
        return viewed.clusters(most, rows_each, rng)
    parts, known, count = np.zeros(len(codes), np.int64), ~np.isnan(codes), 0
    for level in np.unique(codes[known]):
        own = np.flatnonzero(codes == level)
        k = max(min(len(own) // rows_each, round(most * len(own) / known.sum())), 1)
        found = quick_means(points[own], viewed.weights[own], k, rng)
        parts[own] = count + np.unique(found, return_inverse=True)[1]
        count = parts[own].max() + 1
    centres = _centres(points[known], parts[known])[0]
    parts[~known] = ((centres**2).sum(axis=1) - 2 * points[~known] @ centres.T).argmin(axis=1)
    return Partition(parts, np.zeros(count, np.int64))


FINE = dataclasses.replace(DENSITY, most=80, splits=(_within_levels,))
# It follows linear relations among skewed columns, which normal scores bend, and suits few rows.
COARSE = dataclasses.replace(DENSITY, view="values", most=12, rows_each=50, splits=FINE.splits)


def one_class(rows: Block) -> Block:
    return rows._replace(labels=np.zeros(len(rows.cells), np.int64))


def fit_member(
    member: Local, rows: Block, widths: Ints, warp: Warp | None, rng: np.random.Generator
) -> Mixture:
    """One mixture of `rows`, on the scores of `warp` if its view asks for them."""
    warp = warp if member.view == DENSITY.view else None
    seen = rows if warp is None else rows._replace(cells=warp.forward(rows.cells))
    viewed = ViewedRows(one_class(seen), widths, 1)
    # A step of EM leaves as much of its error in a covariance as pairs of cells are incomplete.
    incomplete = np.clip(1 - (1 - np.isnan(rows.cells).mean()) ** 2, 0.01, 0.8)
    steps = math.ceil(np.log(0.06) / np.log(incomplete)) * (1 if warp else 2)
    member = dataclasses.replace(member, steps=steps, full=viewed.allows_full)
    return Mixture(member.fit(viewed, rng)[0].joint, warp)
