"""Each class's moments and each column's range, in one pass in the order of the rows."""

from genlearn.kernels.compiling import Floats, Ints, kernel
from genlearn.kernels.vectors import LANES, if_empty, if_less, load, load_first, prefetch, store

# The range stays in registers for so many rows, which are fetched a tile ahead.
_TILE = 16


@kernel
def add_first_moments(
    x: Floats, labels: Ints, weights: Floats, mass: Floats, sums: Floats, extents: Floats
) -> None:
    """Do the work of `add_moments` and of `measure` for labelled rows.

    `sums` is (k, 4, d): the origin, which starts as NaN, and then the three sums. It and
    `extents` (3, d) are padded to whole vectors. The label -1 counts as the last class.
    """
    n, d = x.shape
    for start in range(0, n, _TILE):
        stop = min(start + _TILE, n)
        for i in range(start, stop):
            mass[labels[i]] += weights[i]
        for j in range(0, d, LANES):
            low, high = load(extents, (0, j), LANES), load(extents, (1, j), LANES)
            empty = load(extents, (2, j), LANES)
            for i in range(start, stop):
                prefetch(x, (min(i + 2 * _TILE, n - 1), j))
                cell = load_first(x, (i, j), LANES, d - j)
                low, high = if_less(cell, low, cell, low), if_less(high, cell, cell, high)
                empty = if_empty(cell, empty + 1.0, empty)
                c, weight = labels[i] + len(sums) * (labels[i] < 0), weights[i]
                zero, count = load(sums, (c, 0, j), LANES), load(sums, (c, 1, j), LANES)
                zero = if_empty(zero, cell, zero)
                z = if_empty(cell, 0.0, cell - zero)
                store(sums, (c, 0, j), zero)
                store(sums, (c, 1, j), if_empty(cell, count, count + weight))
                store(sums, (c, 2, j), load(sums, (c, 2, j), LANES) + weight * z)
                store(sums, (c, 3, j), load(sums, (c, 3, j), LANES) + weight * z * z)
            for line, value in enumerate((low, high, empty)):
                store(extents, (line, j), value)
