"""Moving cells between row order and column order, and grouping rows by label.

Kernels that score or summarise rows share one convention. `rows` lists row numbers of `x`, and
each line `(start, stop, first, last)` of `spans` says that `rows[start:stop]` may belong to the
components `first` to `last - 1`. An array of scores or weights has the shape (slots, len(rows)):
its entry `[c - first, at]` is for component `c` and row `rows[at]`.
"""

import functools

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import kernel, step
from genlearn.core.kernels.vectors import (
    LANES,
    WIDE,
    Vector,
    lane_sum,
    load_first,
    prefetch,
    splat,
    store,
    store_first,
    transposed,
)


@step
def padded(size: int, lanes: int = LANES) -> int:
    return (size + lanes - 1) // lanes * lanes


@functools.partial(step, allocates=True)
def scratch(height: int, width: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    flat = np.zeros(height * width + LANES)
    skip = -(np.int64(flat.ctypes.data) // 8) % LANES
    return flat[skip : skip + height * width].reshape(height, width)


@step
def look_ahead(x: Floats, rows: Ints, at: int, start: int, stop: int) -> None:
    """Fetch some columns of a later row. The processor cannot guess the next row of a class."""
    row = rows[min(at + 12, len(rows) - 1)]
    for j in range(start, min(stop, x.shape[1]), LANES):
        prefetch(x, (row, j))


@step
def add_to(out: Floats, slot: int, at: int, scores: Vector, count: int) -> None:
    store_first(out, (slot, at), load_first(out, (slot, at), WIDE, count) + scores, count)


@step
def load_tile(x: Floats, rows: Ints, at: int, stop: int, tile: Floats) -> None:
    """Put `WIDE` rows into the lanes of `tile`, a line a column. The last row pads the rest."""
    d, last = x.shape[1], stop - 1
    for i in range(0, min(WIDE, stop - at), LANES):
        p = at + i
        r0, r1, r2 = rows[p], rows[min(p + 1, last)], rows[min(p + 2, last)]
        r3, r4, r5 = rows[min(p + 3, last)], rows[min(p + 4, last)], rows[min(p + 5, last)]
        r6, r7 = rows[min(p + 6, last)], rows[min(p + 7, last)]
        for j in range(0, d, LANES):
            square = (
                load_first(x, (r0, j), LANES, d - j),
                load_first(x, (r1, j), LANES, d - j),
                load_first(x, (r2, j), LANES, d - j),
                load_first(x, (r3, j), LANES, d - j),
                load_first(x, (r4, j), LANES, d - j),
                load_first(x, (r5, j), LANES, d - j),
                load_first(x, (r6, j), LANES, d - j),
                load_first(x, (r7, j), LANES, d - j),
            )
            columns = transposed(square)
            for offset in range(LANES):
                store(tile, (j + offset, i), columns[offset])


@kernel
def weave(columns: tuple[Floats, ...], cells: Floats, j: int) -> None:
    """Write `LANES` columns into `cells[:, j:]`, or as many of them as fit."""
    n, d = cells.shape
    for i in range(0, n, LANES):
        square = (
            load_first(columns[0], (i,), LANES, n - i),
            load_first(columns[1], (i,), LANES, n - i),
            load_first(columns[2], (i,), LANES, n - i),
            load_first(columns[3], (i,), LANES, n - i),
            load_first(columns[4], (i,), LANES, n - i),
            load_first(columns[5], (i,), LANES, n - i),
            load_first(columns[6], (i,), LANES, n - i),
            load_first(columns[7], (i,), LANES, n - i),
        )
        lines = transposed(square)
        for offset in range(LANES):
            if i + offset < n:
                store_first(cells, (i + offset, j), lines[offset], d - j)


@kernel
def group_rows(labels: Ints, bounds: Ints, rows: Ints, spans: Ints) -> int:
    """Sort row numbers by label into `rows`, and describe each class in a line of `spans`.

    Class `g` owns the components `bounds[g]` to `bounds[g + 1] - 1`. Rows labelled -1 go last,
    and may belong to any component. Returns the number of slots that the rows need.
    """
    classes = len(bounds) - 1
    for label in labels:
        spans[label, 1] += 1
    start, slots = 0, 1
    for g in range(classes + 1):
        size = spans[g, 1]
        spans[g, 0] = spans[g, 1] = start
        spans[g, 2] = bounds[g] if g < classes else 0
        spans[g, 3] = bounds[min(g + 1, classes)]
        start += size
        if size:
            slots = max(slots, spans[g, 3] - spans[g, 2])
    for row in range(len(labels)):
        rows[spans[labels[row], 1]] = row
        spans[labels[row], 1] += 1
    return slots


@kernel
def add_mass(spans: Ints, weights: Floats, mass: Floats) -> None:
    """Add each component's weights to its entry of `mass`."""
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            total = splat(0.0, LANES)
            for at in range(start, stop, LANES):
                total += load_first(weights, (c - first, at), LANES, stop - at)
            mass[c] += lane_sum(total)
