"""Correlated normal columns: their scatter and their log density. See `tiles` for `spans`.

These kernels put a stand-in into each empty cell. `holes` turns that into the exact answer.
"""

import numpy as np

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.tiles import add_to, load_tile, padded, scratch
from genlearn.kernels.vectors import LANES, WIDE, if_empty, load, load_first, splat, store

_BATCH = 64


@step
def _centre(tile: Floats, centre: Floats) -> None:
    """Measure the tile from `centre`, which also stands in for empty cells."""
    for j in range(len(centre)):
        cell = load(tile, (j, 0), WIDE)
        store(tile, (j, 0), if_empty(cell, 0.0, cell - centre[j]))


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
) -> None:
    """Add `peak[c] - |whitener[c] @ (x - centre) - shift[c]|**2 / 2`.

    `whitener` is lower triangular. It and `shift` are padded with zeros to whole vectors.
    """
    d = x.shape[1]
    tile = scratch(padded(d), WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            load_tile(x, rows, at, stop, tile)
            _centre(tile, centre)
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


@kernel
def add_linear(
    x: Floats, rows: Ints, spans: Ints, centre: Floats, slope: Floats, level: Floats, out: Floats
) -> None:
    """Add `level[c] + slope[c] @ (x - centre)`."""
    d = x.shape[1]
    tile = scratch(padded(d), WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            load_tile(x, rows, at, stop, tile)
            _centre(tile, centre)
            for c in range(first, last, 2):
                other = min(c + 1, last - 1)
                u0, u1 = splat(level[c], WIDE), splat(level[other], WIDE)
                for j in range(d):
                    z = load(tile, (j, 0), WIDE)
                    u0 += z * slope[c, j]
                    u1 += z * slope[other, j]
                add_to(out, c - first, at, u0, stop - at)
                if other > c:
                    add_to(out, other - first, at, u1, stop - at)


@step
def _add_products(batch: Floats, size: int, products: Floats, c: int) -> None:
    """Add the lower triangle of `batch[:size].T @ batch[:size]` to `products[c]`."""
    for a in range(0, batch.shape[1], LANES):
        for b in range(0, a + 1, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0, LANES)
            for i in range(size):
                z = load(batch, (i, b), LANES)
                s0 += z * batch[i, a]
                s1 += z * batch[i, a + 1]
                s2 += z * batch[i, a + 2]
                s3 += z * batch[i, a + 3]
                s4 += z * batch[i, a + 4]
                s5 += z * batch[i, a + 5]
                s6 += z * batch[i, a + 6]
                s7 += z * batch[i, a + 7]
            square = (s0, s1, s2, s3, s4, s5, s6, s7)
            for offset in range(LANES):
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
    batch = scratch(_BATCH, padded(d))
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            size, mass = 0, 0.0
            for at in range(start, stop):
                weight = weights[c - first, at]
                if weight > 0:
                    row = rows[at]
                    if np.isnan(origin[c, 0]):
                        for j in range(0, d, LANES):
                            store(origin, (c, j), load_first(x, (row, j), LANES, d - j))
                    root = np.sqrt(weight)
                    for j in range(0, d, LANES):
                        z = load_first(x, (row, j), LANES, d - j) - load(origin, (c, j), LANES)
                        store(batch, (size, j), root * z)
                        z = if_empty(z, 0.0, z)
                        store(total, (c, j), load(total, (c, j), LANES) + weight * z)
                    hole, j = offsets[at], 0
                    while hole < offsets[at + 1]:
                        if np.isnan(x[row, j]):
                            deviation = fills[hole, c - first] - origin[c, j]
                            batch[size, j] = root * deviation
                            total[c, j] += weight * deviation
                            hole += 1
                        j += 1
                    mass += weight
                    size += 1
                if size == _BATCH or (size > 0 and at == stop - 1):
                    _add_products(batch, size, products, c)
                    size = 0
            count[c] += mass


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
