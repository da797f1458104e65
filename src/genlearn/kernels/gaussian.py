"""Correlated normal columns: their scatter and their log density. See `tiles` for `spans`.

These kernels put a stand-in into each empty cell. `holes` turns that into the exact answer.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.tiles import add_to, load_tile, padded, scratch
from genlearn.kernels.vectors import (
    DOUBLE,
    LANES,
    WIDE,
    Vector,
    if_empty,
    if_less,
    lane_sum,
    load,
    load_first,
    prefetch,
    splat,
    sqrt,
    store,
    store_first,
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


def _tile_adder(lanes: int) -> Callable[[Floats, int, Floats, int, int, int], None]:
    """A vector's width must be a constant, so each width has a step of its own."""

    @step
    def add_tile(batch: Floats, size: int, products: Floats, c: int, a: int, b: int) -> None:
        # Knowing that `a` does not count from the end, the compiler keeps one address, not eight.
        a = max(a, 0)
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0, lanes)
        for i in range(size):
            z = load(batch, (i, b), lanes)
            s0 += z * batch[i, a]
            s1 += z * batch[i, a + 1]
            s2 += z * batch[i, a + 2]
            s3 += z * batch[i, a + 3]
            if _LINES > 4:
                s4 += z * batch[i, a + 4]
                s5 += z * batch[i, a + 5]
                s6 += z * batch[i, a + 6]
                s7 += z * batch[i, a + 7]
        tile = (s0, s1, s2, s3, s4, s5, s6, s7)
        for offset in range(_LINES):
            index = (c, a + offset, b)
            store(products, index, load(products, index, lanes) + tile[offset])

    return add_tile


_add_narrow_tile, _add_wide_tile = _tile_adder(LANES), _tile_adder(DOUBLE)


@step
def add_products(batch: Floats, size: int, products: Floats, c: int) -> None:
    """Add the lower triangle of `batch[:size].T @ batch[:size]` to `products[c]`."""
    for a in range(0, products.shape[1], _LINES):
        wide = (a + LANES) // DOUBLE * DOUBLE if DOUBLE > LANES else 0
        for b in range(0, wide, DOUBLE):
            _add_wide_tile(batch, size, products, c, a, b)
        for b in range(wide, a + 1, LANES):
            _add_narrow_tile(batch, size, products, c, a, b)


@step
def _next_batch(
    weights: Floats, slot: int, at: int, stop: int, places: NDArray[np.uint64], roots: Floats
) -> tuple[int, int, float]:
    """Note the next rows that weigh anything. Returns where it stopped, their number and weight."""
    size, masses, counted = min(_BATCH, stop - at), splat(0.0, LANES), splat(0.0, LANES)
    for i in range(0, size, LANES):
        some = load_first(weights, (slot, at + i), LANES, size - i)
        store(roots, (i,), some)
        masses, counted = masses + some, if_less(splat(0.0, LANES), some, 1.0, 0.0) + counted
    if lane_sum(counted) == size:
        for i in range(size):
            places[i] = at + i
        at, mass = at + size, lane_sum(masses)
    else:
        size, mass = 0, 0.0
        # With no branch on the weight, skipping rows that weigh nothing costs little.
        while at < stop and size < _BATCH:
            weight = weights[slot, np.uint64(at)]
            places[size], roots[size] = at, weight
            mass += weight
            size += weight > 0
            at += 1
    for i in range(0, size, LANES):
        store(roots, (i,), sqrt(load(roots, (i,), LANES)))
    return at, size, mass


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
    batch, roots = scratch(_BATCH, padded(d, DOUBLE)), np.empty(_BATCH)
    # Unsigned indices spare the test for counting from the end.
    places = np.empty(_BATCH, np.uint64)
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
                at, size, mass = _next_batch(weights, c - first, at, stop, places, roots)
                count[c] += mass
                unset = np.isnan(origin[c, 0])
                for j in range(0, d if size else 0, DOUBLE):
                    room = origin.shape[1] - j
                    if unset:
                        cell = load_first(x, (rows[places[0]], j), DOUBLE, d - j)
                        store_first(origin, (c, j), cell, room)
                    zero = load_first(origin, (c, j), DOUBLE, room)
                    own = load_first(total, (c, j), DOUBLE, room)
                    for i in range(size):
                        later = rows[min(places[i] + np.uint64(_BATCH), np.uint64(stop - 1))]
                        for line in range(0, DOUBLE, LANES):
                            prefetch(x, (later, j + line))
                        z = (load_first(x, (rows[places[i]], j), DOUBLE, d - j) - zero) * roots[i]
                        store(batch, (i, j), z)
                        own += if_empty(z, 0.0, z) * roots[i]
                    store_first(total, (c, j), own, room)
                for i in range(size if len(fills) else 0):
                    for hole in range(offsets[places[i]], offsets[places[i] + np.uint64(1)]):
                        j = columns[hole]
                        batch[i, j] = (fills[hole, c - first] - origin[c, j]) * roots[i]
                        total[c, j] += batch[i, j] * roots[i]
                add_products(batch, size, products, c)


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
