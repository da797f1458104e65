"""Statistics and log densities of independent columns, by component. See `tiles` for `spans`.

`extents` (3, d) and the sums are padded to whole vectors of `DOUBLE`. The label -1 counts as the
last class.
"""

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import kernel, step
from genlearn.core.kernels.tiles import add_to, load_tile, look_ahead, padded, scratch
from genlearn.core.kernels.vectors import (
    DOUBLE,
    LANES,
    WIDE,
    Vector,
    if_less,
    if_missing,
    lane,
    lane_sum,
    load,
    load_first,
    prefetch,
    splat,
    store,
    store_first,
)
from genlearn.distributions.kernels import add_products


@kernel
def add_moments(
    x: Floats, rows: Ints, spans: Ints, weights: Floats, origin: Floats, sums: Floats
) -> None:
    """Add the weight, sum and sum of squares of observed cells to `sums`, of shape (3, k, d).

    Cells are measured from `origin` (k, d), which keeps the squares from cancelling. Where it
    is NaN, the first observed cell takes its place.
    """
    d = x.shape[1]
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            for j in range(0, d, WIDE):
                zero = load_first(origin, (c, j), WIDE, d - j)
                count = total = square = splat(0.0, WIDE)
                for at in range(start, stop):
                    look_ahead(x, rows, at, j, j + WIDE)
                    weight = weights[c - first, at]
                    if weight > 0:
                        cell = load_first(x, (rows[at], j), WIDE, d - j)
                        zero = if_missing(zero, cell, zero)
                        z = if_missing(cell, 0.0, cell - zero)
                        count = if_missing(cell, count, count + weight)
                        total += weight * z
                        square += weight * z * z
                store_first(origin, (c, j), zero, d - j)
                for power, value in enumerate((count, total, square)):
                    value += load_first(sums, (power, c, j), WIDE, d - j)
                    store_first(sums, (power, c, j), value, d - j)


@kernel
def add_diagonal_log_density(
    x: Floats, rows: Ints, spans: Ints, terms: Floats, out: Floats
) -> None:
    """Add `peak - (slope * (x - mean))**2`, summed over the observed cells of each row.

    `terms[c, j]` holds `mean`, `slope` and `peak`.
    """
    d = x.shape[1]
    tile = scratch(padded(d), WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            load_tile(x, rows, at, stop, tile)
            for c in range(first, last):
                total = splat(0.0, WIDE)
                for j in range(d):
                    cell = load(tile, (j, 0), WIDE)
                    z = (cell - terms[c, j, 0]) * terms[c, j, 1]
                    total = if_missing(cell, total, total + (terms[c, j, 2] - z * z))
                add_to(out, c - first, at, total, stop - at)


# The range stays in registers for so many rows, which are fetched two tiles ahead.
_TILE = 16
# The rows of a class wait until so many can have their products summed together.
_BATCH = 32


@step
def _next_cells(x: Floats, i: int, j: int) -> Vector:
    # A prefetch beyond the array's end does no harm.
    for line in range(0, DOUBLE, LANES):
        prefetch(x, (i + 2 * _TILE, j + line))
    return load_first(x, (i, j), DOUBLE, x.shape[1] - j)


@kernel
def add_first_moments(
    x: Floats, labels: Ints, weights: Floats, mass: Floats, sums: Floats, extents: Floats
) -> None:
    """Do the work of `add_moments` and of `measure` for labelled rows.

    `sums` is (k, 4, d): the origin, which starts as NaN, and then the three sums.
    """
    (n, d), classes, own_weights = x.shape, np.empty(_TILE, np.int64), np.empty(_TILE)
    for start in range(0, n, _TILE):
        size = min(_TILE, n - start)
        for i in range(size):
            label, own_weights[i] = labels[start + i], weights[start + i]
            classes[i] = label + len(sums) * (label < 0)
            mass[label] += own_weights[i]
        for j in range(0, d, DOUBLE):
            low, high = load(extents, (0, j), DOUBLE), load(extents, (1, j), DOUBLE)
            missing = load(extents, (2, j), DOUBLE)
            for i in range(size):
                cell, c, weight = _next_cells(x, start + i, j), classes[i], own_weights[i]
                low, high = if_less(cell, low, cell, low), if_less(high, cell, cell, high)
                missing = if_missing(cell, missing + 1.0, missing)
                zero, count = load(sums, (c, 0, j), DOUBLE), load(sums, (c, 1, j), DOUBLE)
                zero = if_missing(zero, cell, zero)
                z = if_missing(cell, 0.0, cell - zero)
                store(sums, (c, 0, j), zero)
                store(sums, (c, 1, j), if_missing(cell, count, count + weight))
                store(sums, (c, 2, j), load(sums, (c, 2, j), DOUBLE) + weight * z)
                store(sums, (c, 3, j), load(sums, (c, 3, j), DOUBLE) + weight * z * z)
            for line, value in enumerate((low, high, missing)):
                store(extents, (line, j), value)


@kernel
def add_first_scatter(
    x: Floats,
    labels: Ints,
    weights: Floats,
    origin: Floats,
    count: Floats,
    total: Floats,
    products: Floats,
    extents: Floats,
) -> bool:
    """Do the work of `add_scatter` and of `measure`, or give up, with False, at a missing cell."""
    (n, d), k, room = x.shape, len(count), _BATCH + _TILE
    batches, sizes = scratch(k * room, origin.shape[1]), np.zeros(k, np.int64)
    classes, places, roots = np.empty(_TILE, np.int64), np.empty(_TILE, np.int64), np.empty(_TILE)
    for start in range(0, n, _TILE):
        size, missing = min(_TILE, n - start), splat(0.0, DOUBLE)
        for i in range(size):
            label, weight = labels[start + i], weights[start + i]
            classes[i] = label + k * (label < 0)
            c = np.uint64(classes[i])
            for j in range(0, d if count[c] == 0 else 0, DOUBLE):
                store(origin, (c, j), _next_cells(x, start + i, j))
            places[i], roots[i] = classes[i] * room + sizes[c], np.sqrt(weight)
            count[c] += weight
            sizes[c] += 1
        for j in range(0, d, DOUBLE):
            low, high = load(extents, (0, j), DOUBLE), load(extents, (1, j), DOUBLE)
            for i in range(size):
                cell, row_class, root = _next_cells(x, start + i, j), classes[i], roots[i]
                low, high = if_less(cell, low, cell, low), if_less(high, cell, cell, high)
                missing = if_missing(cell, 1.0, missing)
                z = (cell - load(origin, (row_class, j), DOUBLE)) * root
                store(batches, (places[i], j), z)
                store(total, (row_class, j), load(total, (row_class, j), DOUBLE) + z * root)
            store(extents, (0, j), low)
            store(extents, (1, j), high)
        if lane_sum(missing) > 0:
            return False
        for g in range(k):
            if sizes[g] >= _BATCH or (start + size == n and sizes[g]):
                add_products(batches[g * room :], sizes[g], products, g)
                sizes[g] = 0
    return True


@kernel
def add_counts(
    x: Floats, rows: Ints, spans: Ints, weights: Floats, offsets: Ints, counts: Floats
) -> None:
    """Add each row's weight to `counts` (k, levels), where a row has one component."""
    for g in range(len(spans)):
        start, stop, c = spans[g, 0], spans[g, 1], spans[g, 2]
        for at in range(start, stop):
            look_ahead(x, rows, at, 0, x.shape[1])
            weight, row = weights[0, at], rows[at]
            for j in range(x.shape[1]):
                if x[row, j] >= 0:
                    counts[c, np.uint64(offsets[j] + np.int64(x[row, j]))] += weight


@kernel
def add_split_counts(
    x: Floats, rows: Ints, spans: Ints, weights: Floats, offsets: Ints, counts: Floats
) -> None:
    """The same for several components a row. `counts` is (levels, k and a vector of padding)."""
    shares = scratch(_BATCH, LANES)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last, LANES):
            for begin in range(start, stop, _BATCH):
                size = min(_BATCH, stop - begin)
                for offset in range(LANES):
                    for i in range(size):
                        shares[i, offset] = (
                            weights[c - first + offset, begin + i] if c + offset < last else 0.0
                        )
                for i in range(size):
                    look_ahead(x, rows, begin + i, 0, x.shape[1])
                    row, share = np.uint64(rows[begin + i]), load(shares, (i, 0), LANES)
                    for j in range(x.shape[1]):
                        if x[row, j] >= 0:
                            index = (offsets[j] + np.int32(x[row, j]), c)
                            store(counts, index, load(counts, index, LANES) + share)


@kernel
def add_looked_up(
    x: Floats, rows: Ints, spans: Ints, offsets: Ints, table: Floats, out: Floats
) -> None:
    """Add the lines of `table` (levels, k and a vector of padding) that each row's cells name."""
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last, LANES):
            for at in range(start, stop):
                row, total = np.uint64(rows[at]), splat(0.0, LANES)
                for j in range(x.shape[1]):
                    if x[row, j] >= 0:
                        total += load(table, (offsets[j] + np.int32(x[row, j]), c), LANES)
                for offset in range(min(LANES, last - c)):
                    out[c - first + offset, at] += lane(total, offset)
