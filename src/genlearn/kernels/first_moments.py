"""Each class's moments and each column's range, in one pass in the order of the rows.

`extents` (3, d) and the sums are padded to whole vectors of `DOUBLE`. The label -1 counts as the
last class.
"""

import numpy as np

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.gaussian import add_products
from genlearn.kernels.tiles import scratch
from genlearn.kernels.vectors import (
    DOUBLE,
    LANES,
    Vector,
    if_empty,
    if_less,
    lane_sum,
    load,
    load_first,
    prefetch,
    splat,
    store,
)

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
            empty = load(extents, (2, j), DOUBLE)
            for i in range(size):
                cell, c, weight = _next_cells(x, start + i, j), classes[i], own_weights[i]
                low, high = if_less(cell, low, cell, low), if_less(high, cell, cell, high)
                empty = if_empty(cell, empty + 1.0, empty)
                zero, count = load(sums, (c, 0, j), DOUBLE), load(sums, (c, 1, j), DOUBLE)
                zero = if_empty(zero, cell, zero)
                z = if_empty(cell, 0.0, cell - zero)
                store(sums, (c, 0, j), zero)
                store(sums, (c, 1, j), if_empty(cell, count, count + weight))
                store(sums, (c, 2, j), load(sums, (c, 2, j), DOUBLE) + weight * z)
                store(sums, (c, 3, j), load(sums, (c, 3, j), DOUBLE) + weight * z * z)
            for line, value in enumerate((low, high, empty)):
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
    """Do the work of `add_scatter` and of `measure`, or give up, with False, at an empty cell."""
    (n, d), k, room = x.shape, len(count), _BATCH + _TILE
    batches, sizes = scratch(k * room, origin.shape[1]), np.zeros(k, np.int64)
    classes, places, roots = np.empty(_TILE, np.int64), np.empty(_TILE, np.int64), np.empty(_TILE)
    for start in range(0, n, _TILE):
        size, holes = min(_TILE, n - start), splat(0.0, DOUBLE)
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
                cell, own, root = _next_cells(x, start + i, j), classes[i], roots[i]
                low, high = if_less(cell, low, cell, low), if_less(high, cell, cell, high)
                holes = if_empty(cell, 1.0, holes)
                z = (cell - load(origin, (own, j), DOUBLE)) * root
                store(batches, (places[i], j), z)
                store(total, (own, j), load(total, (own, j), DOUBLE) + z * root)
            store(extents, (0, j), low)
            store(extents, (1, j), high)
        if lane_sum(holes) > 0:
            return False
        for g in range(k):
            if sizes[g] >= _BATCH or (start + size == n and sizes[g]):
                add_products(batches[g * room :], sizes[g], products, g)
                sizes[g] = 0
    return True
