"""Independent normal columns: their moments and their log density. See `tiles` for `spans`."""

from genlearn.kernels.compiling import Floats, Ints, kernel
from genlearn.kernels.tiles import add_to, load_tile, look_ahead, padded, scratch
from genlearn.kernels.vectors import WIDE, if_empty, load, load_first, splat, store_first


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
                        zero = if_empty(zero, cell, zero)
                        z = if_empty(cell, 0.0, cell - zero)
                        count = if_empty(cell, count, count + weight)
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
                    total = if_empty(cell, total, total + (terms[c, j, 2] - z * z))
                add_to(out, c - first, at, total, stop - at)
