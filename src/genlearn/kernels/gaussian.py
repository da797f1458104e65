"""Correlated normal columns: their scatter and their log density. See `tiles` for `spans`.

These kernels put a stand-in into each empty cell. `holes` turns that into the exact answer.
"""

import numpy as np

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.tiles import add_to, load_tile, padded, scratch
from genlearn.kernels.vectors import (
    LANES,
    WIDE,
    Vector,
    if_empty,
    lane_sum,
    load,
    load_first,
    prefetch,
    splat,
    sqrt,
    store,
)

_BATCH = 64
# Lines of products summed at once. Eight would not fit into registers of half a vector.
_LINES = 8 if WIDE > LANES else 4


@step
def _centre(tile: Floats, centre: Floats, holes: Vector) -> Vector:
    """Measure the tile from `centre`, which stands in for empty cells, and note those."""
    for j in range(len(centre)):
        cell = load(tile, (j, 0), WIDE)
        store(tile, (j, 0), if_empty(cell, 0.0, cell - centre[j]))
        holes = if_empty(cell, 1.0, holes)
    return holes


@kernel
def add_quadratic(
    x: Floats,
    rows: Ints,
    spans: Ints,
    centre: Floats,
    whitener: Floats,
    shift: Floats,
    peak: Floats,
    out: Floats,
) -> bool:
    """Add `peak[c] - |whitener[c] @ (x - centre) - shift[c]|**2 / 2`; say if a cell was empty.

    `whitener` is lower triangular. It and `shift` are padded with zeros to whole vectors.
    """
    d = x.shape[1]
    tile, holes = scratch(padded(d), WIDE), splat(0.0, WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            load_tile(x, rows, at, stop, tile)
            holes = _centre(tile, centre, holes)
            for c in range(first, last):
                length = splat(0.0, WIDE)
                # Four lines at once, so that each load of the tile feeds four products.
                for a in range(0, d, 4):
                    u0, u1 = splat(shift[c, a], WIDE), splat(shift[c, a + 1], WIDE)
                    u2, u3 = splat(shift[c, a + 2], WIDE), splat(shift[c, a + 3], WIDE)
                    for b in range(a + 4):
                        z = load(tile, (b, 0), WIDE)
                        u0 -= z * whitener[c, a, b]
                        u1 -= z * whitener[c, a + 1, b]
                        u2 -= z * whitener[c, a + 2, b]
                        u3 -= z * whitener[c, a + 3, b]
                    length = length + u0 * u0 + u1 * u1 + u2 * u2 + u3 * u3
                add_to(out, c - first, at, peak[c] - 0.5 * length, stop - at)
    return bool(lane_sum(holes) > 0)


@kernel
def add_linear(
    x: Floats, rows: Ints, spans: Ints, centre: Floats, slope: Floats, level: Floats, out: Floats
) -> bool:
    """Add `level[c] + slope[c] @ (x - centre)`; say if a cell was empty."""
    d = x.shape[1]
    tile, holes = scratch(padded(d), WIDE), splat(0.0, WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            load_tile(x, rows, at, stop, tile)
            holes = _centre(tile, centre, holes)
            for c in range(first, last, 4):
                c1, c2, c3 = min(c + 1, last - 1), min(c + 2, last - 1), min(c + 3, last - 1)
                u0 = u1 = u2 = u3 = splat(0.0, WIDE)
                for j in range(d):
                    z = load(tile, (j, 0), WIDE)
                    u0 += z * slope[c, j]
                    u1 += z * slope[c1, j]
                    u2 += z * slope[c2, j]
                    u3 += z * slope[c3, j]
                sums = (u0, u1, u2, u3)
                for own in range(4):
                    if c + own < last:
                        add_to(out, c + own - first, at, sums[own] + level[c + own], stop - at)
    return bool(lane_sum(holes) > 0)


@step
def _add_products(batch: Floats, size: int, products: Floats, c: int) -> None:
    """Add the lower triangle of `batch[:size].T @ batch[:size]` to `products[c]`."""
    for a in range(0, batch.shape[1], _LINES):
        for b in range(0, a + 1, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0, LANES)
            for i in range(size):
                z = load(batch, (i, b), LANES)
                s0 += z * batch[i, a]
                s1 += z * batch[i, a + 1]
                s2 += z * batch[i, a + 2]
                s3 += z * batch[i, a + 3]
                if _LINES > 4:
                    s4 += z * batch[i, a + 4]
                    s5 += z * batch[i, a + 5]
                    s6 += z * batch[i, a + 6]
                    s7 += z * batch[i, a + 7]
            square = (s0, s1, s2, s3, s4, s5, s6, s7)
            for offset in range(_LINES):
                index = (c, a + offset, b)
                store(products, index, load(products, index, LANES) + square[offset])


@kernel
def add_scatter(
    x: Floats,
    rows: Ints,
    spans: Ints,
    weights: Floats,
    fills: Floats,
    offsets: Ints,
    origin: Floats,
    count: Floats,
    total: Floats,
    products: Floats,
) -> None:
    """Add each component's weight, sum and lower triangle of products, measured from `origin`.

    A line of `origin` that is NaN is replaced by the component's first row. The empty cells of
    the row `rows[at]` take the values `fills[offsets[at]:offsets[at + 1], slot]`. `origin`,
    `total` and `products` are padded to whole vectors.
    """
    d = x.shape[1]
    batch, roots, places = scratch(_BATCH, padded(d)), np.empty(_BATCH), np.empty(_BATCH, np.int64)
    columns, found = np.empty(len(fills) + 1, np.int64), 0
    for at in range(len(rows) if len(fills) else 0):
        for j in range(d):
            columns[found] = j
            found += np.isnan(x[rows[at], j])
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            at = start
            while at < stop:
                size, mass = 0, 0.0
                # With no branch on the weight, skipping rows that weigh nothing costs nothing.
                while at < stop and size < _BATCH:
                    places[size], roots[size] = at, weights[c - first, at]
                    mass += roots[size]
                    size += roots[size] > 0
                    at += 1
                count[c] += mass
                for i in range(0, size, LANES):
                    store(roots, (i,), sqrt(load(roots, (i,), LANES)))
                unset = np.isnan(origin[c, 0])
                for j in range(0, d if size else 0, LANES):
                    if unset:
                        store(origin, (c, j), load_first(x, (rows[places[0]], j), LANES, d - j))
                    zero, own = load(origin, (c, j), LANES), load(total, (c, j), LANES)
                    for i in range(size):
                        prefetch(x, (rows[min(places[i] + _BATCH, stop - 1)], j))
                        z = (load_first(x, (rows[places[i]], j), LANES, d - j) - zero) * roots[i]
                        store(batch, (i, j), z)
                        own += if_empty(z, 0.0, z) * roots[i]
                    store(total, (c, j), own)
                for i in range(size if len(fills) else 0):
                    for hole in range(offsets[places[i]], offsets[places[i] + 1]):
                        j = columns[hole]
                        batch[i, j] = (fills[hole, c - first] - origin[c, j]) * roots[i]
                        total[c, j] += batch[i, j] * roots[i]
                _add_products(batch, size, products, c)


@kernel
def centre_scatter(d: int, count: Floats, total: Floats, origin: Floats, products: Floats) -> None:
    """Turn the results of `add_scatter` into means (in `origin`) and whole scatter matrices."""
    for c in range(len(count)):
        for a in range(d):
            shift = total[c, a] / count[c] if count[c] > 0 else 0.0
            origin[c, a] = origin[c, a] + shift if count[c] > 0 else 0.0
            for b in range(a + 1):
                products[c, a, b] = products[c, b, a] = products[c, a, b] - shift * total[c, b]
            products[c, a, a] = max(products[c, a, a], 0.0)
