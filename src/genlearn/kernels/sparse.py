"""Compressed sparse rows. See `tiles` for `spans`.

Row `i` has `values[starts[i]:starts[i + 1]]` in the same stretch of `columns`.
"""

import numpy as np
from numpy.typing import NDArray

from genlearn.kernels.compiling import Floats, Ints, kernel
from genlearn.kernels.vectors import LANES, lane, load, splat

Places = NDArray[np.integer]
Values = NDArray[np.number]


@kernel
def measure_stored(starts: Places, columns: Places, values: Values, out: Floats) -> bool:
    """Whether every cell is stored once at most, and within the matrix.

    Updates `out` (d, 4) with each column's least and greatest stored value, their number and the
    last row that has one. A NaN makes the greatest NaN.
    """
    for i in range(len(starts) - 1):
        if not 0 <= starts[i] <= starts[i + 1] <= min(len(columns), len(values)):
            return False
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, value = np.uint64(columns[at]), np.float64(values[at])
            if j >= len(out) or out[j, 3] == i:
                return False
            out[j, 0] = min(out[j, 0], value)
            out[j, 1] = np.maximum(out[j, 1], value)
            out[j, 2] += 1
            out[j, 3] = i
    return True


@kernel
def add_totals(
    starts: Places,
    columns: Places,
    values: Values,
    presence: bool,
    rows: Ints,
    spans: Ints,
    weights: Floats,
    totals: Floats,
) -> None:
    """Add each row, times its weight, to `totals` (k, d). With `presence`, a value is 0 or 1."""
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            for place in range(start, stop):
                weight, i = weights[c - first, place], rows[place]
                if weight > 0:
                    for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                        value = np.float64(values[at] > 0) if presence else np.float64(values[at])
                        totals[c, np.uint64(columns[at])] += weight * value


@kernel
def add_products(
    starts: Places, columns: Places, values: Values, presence: bool, table: Floats, out: Floats
) -> None:
    """Add to `out` (k, n) the rows times `table` (groups, d, LANES), a vector of components each.

    A stored zero adds nothing, even against -inf.
    """
    k, n = out.shape
    for group in range(len(table)):
        for i in range(n):
            total = splat(0.0, LANES)
            for at in range(starts[i], starts[i + 1]):
                if values[at] > 0:
                    value = 1.0 if presence else np.float64(values[at])
                    total += load(table, (group, np.int64(columns[at]), 0), LANES) * value
            for offset in range(min(LANES, k - group * LANES)):
                out[group * LANES + offset, i] += lane(total, offset)
