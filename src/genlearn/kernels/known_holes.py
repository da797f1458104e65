"""Empty cells under a full covariance, where each row's component is known.

The mathematics is that of `holes`. With one component a row its lanes would stand idle, so here
they hold rows that have equally many empty cells. `precision` is (k or 1, d, d), padded to whole
vectors, and `pull` is (k, d).
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.holes import factor_holes, invert_holes
from genlearn.kernels.tiles import look_ahead, padded, scratch
from genlearn.kernels.vectors import (
    LANES,
    if_empty,
    lane,
    lane_sum,
    load,
    load_first,
    log,
    splat,
    store,
    store_first,
)

# So many rows are sorted by their number of empty cells at a time, and stay in cache meanwhile.
_CHUNK = 512
# A sum of these is exact, and marks the empty cells, so that the others need no visit.
_BITS = 2.0 ** np.arange(48)
_HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)


@step
def _list_holes(
    x: Floats, row: int, centre: Floats, z: Floats, empty: NDArray[np.uint64], i: int
) -> int:
    """List the row's empty columns in line `i`, and measure it from the centre."""
    d, m = x.shape[1], 0
    for start in range(0, d, len(_BITS)):
        bits = splat(0.0, LANES)
        for j in range(start, min(start + len(_BITS), d), LANES):
            cell = load_first(x, (row, j), LANES, d - j)
            store(z, (i, j), if_empty(cell, 0.0, cell - load_first(centre, (j,), LANES, d - j)))
            bits += if_empty(cell, load(_BITS, (j - start,), LANES), 0.0)
        marked = np.int64(lane_sum(bits))
        while marked:
            empty[i, m] = start + trailing_zeros(marked)
            m, marked = m + 1, marked & (marked - 1)
    return m


@kernel
def solve_holes(
    x: Floats,
    rows: Ints,
    spans: Ints,
    weights: Floats,
    centre: Floats,
    precision: Floats,
    pull: Floats,
    out: Floats,
    spread: Floats,
) -> None:
    """Without a `spread`, add to `out` (1, n) what `add_marginal_terms` does.

    With one (k, d, d), add to its lower triangles what `expect_holes` does, and write `x[rows]`
    to `out`, with the conditional means in its empty cells. A wholly empty row loses its weight.
    """
    d, filling = x.shape[1], len(spread) > 0
    z, empty = scratch(_CHUNK, padded(d)), np.empty((_CHUNK, d + 1), np.uint64)
    members, sizes = np.empty((d + 1, _CHUNK), np.int64), np.empty(d + 1, np.int64)
    block, slopes = np.empty((d, d, LANES)), np.empty((d, LANES))
    work, inverse = scratch(d, (d + 1) * LANES), scratch(d, d * LANES)
    in_order, nothing = np.arange(d), np.empty(0)
    for g in range(len(spans)):
        c = spans[g, 2]
        own = c if len(precision) > 1 else 0
        for start in range(spans[g, 0], spans[g, 1], _CHUNK):
            for m in range(d + 1):
                sizes[m] = 0
            for i in range(min(_CHUNK, spans[g, 1] - start)):
                look_ahead(x, rows, start + i, 0, d)
                m = _list_holes(x, rows[start + i], centre, z, empty, i)
                members[m, sizes[m]] = i
                sizes[m] += 1
                if filling and m == d:
                    weights[0, start + i] = 0.0
                for j in range(0, d if filling else 0, LANES):
                    cell = load_first(x, (rows[start + i], j), LANES, d - j)
                    store_first(out, (start + i, j), cell, d - j)
            for m in range(1, d + 1):
                for first in range(0, sizes[m], LANES):
                    count = min(LANES, sizes[m] - first)
                    for place in range(LANES):
                        i = members[m, first + min(place, count - 1)]
                        for a in range(m):
                            column, slope = empty[i, a], splat(0.0, LANES)
                            for j in range(0, d, LANES):
                                line = load(precision, (own, column, j), LANES)
                                slope += line * load(z, (i, j), LANES)
                            slopes[a, place] = pull[c, column] - lane_sum(slope)
                            for b in range(a + 1):
                                block[a, b, place] = precision[own, column, empty[i, b]]
                    factor_holes(nothing, in_order, m, block, slopes, 0, work)
                    if not filling:
                        term, product = splat(m * _HALF_LOG_TWO_PI, LANES), splat(1.0, LANES)
                        for a in range(m):
                            y = load(work, (a, (a + 1) * LANES), LANES)
                            term += 0.5 * y * y
                            product *= load(work, (a, a * LANES), LANES)
                            if a % 4 == 3 or a == m - 1:
                                term, product = term + log(product), splat(1.0, LANES)
                        for place in range(count):
                            out[0, start + members[m, first + place]] += lane(term, place)
                        continue
                    invert_holes(m, work, inverse)
                    for a in range(m):
                        shift = splat(0.0, LANES)
                        for j in range(a, m):
                            y = load(work, (j, (j + 1) * LANES), LANES)
                            shift += load(inverse, (j, a * LANES), LANES) * y
                        store(slopes, (a, 0), shift)
                        for b in range(a + 1):
                            entry = splat(0.0, LANES)
                            for j in range(a, m):
                                left = load(inverse, (j, a * LANES), LANES)
                                entry += left * load(inverse, (j, b * LANES), LANES)
                            store(block, (a, b, 0), entry)
                    for place in range(count):
                        i = members[m, first + place]
                        weight = weights[0, start + i]
                        for a in range(m):
                            column = empty[i, a]
                            out[start + i, column] = centre[column] - slopes[a, place]
                            for b in range(a + 1):
                                spread[c, column, empty[i, b]] += weight * block[a, b, place]
