"""One pass over a block's columns: range, missing cells, decimal places, values out of bounds."""

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.compiling import kernel
from genlearn.core.kernels.vectors import (
    LANES,
    WIDE,
    if_less,
    if_missing,
    lane_sum,
    load,
    load_first,
    prefetch,
    splat,
    store_first,
)

MOST_DECIMALS = 12
_TILE = 64
_POWERS = 10.0 ** np.arange(MOST_DECIMALS + 1)


@kernel
def measure(x: Floats, out: Floats) -> None:
    """Write each column's least value, greatest value and number of missing cells to `out`."""
    n, d = x.shape
    for j in range(d):
        out[0, j], out[1, j], out[2, j] = np.inf, -np.inf, 0.0
    # A few rows at a time, so that memory is read once and in order.
    for start in range(0, n, _TILE):
        for j in range(0, d, WIDE):
            low, high = load_first(out, (0, j), WIDE, d - j), load_first(out, (1, j), WIDE, d - j)
            missing = load_first(out, (2, j), WIDE, d - j)
            for i in range(start, min(start + _TILE, n)):
                prefetch(x, (min(i + _TILE, n - 1), j))
                cell = load_first(x, (i, j), WIDE, d - j)
                low = if_less(cell, low, cell, low)
                high = if_less(high, cell, cell, high)
                missing = if_missing(cell, missing + 1.0, missing)
            for line, value in enumerate((low, high, missing)):
                store_first(out, (line, j), value, d - j)


@kernel
def sum_powers(x: Floats, origin: Floats, out: Floats) -> None:
    """Write the sums of each column's distances from `origin[0]`, and of their squares."""
    n, d = x.shape
    for j in range(0, d, WIDE):
        start, zero = load_first(origin, (0, j), WIDE, d - j), splat(0.0, WIDE)
        total, squares = zero, zero
        for i in range(n):
            distance = load_first(x, (i, j), WIDE, d - j) - start
            distance = if_missing(distance, zero, distance)
            total, squares = total + distance, squares + distance * distance
        store_first(out, (0, j), total, d - j)
        store_first(out, (1, j), squares, d - j)


@kernel
def find_decimals(
    x: Floats, columns: Ints, single: Bools, spans: Floats, decimals: Ints, dusty: Bools
) -> None:
    """Raise `decimals[j]` until it holds every cell of column j, or passes MOST_DECIMALS.

    A column marked `single` came from float32, and is compared at that precision. Sums of rounded
    numbers leave dust, as in 32.589999999999996, which is forgiven and noted in `dusty`.
    """
    # Columns leave the list as they prove unrounded, so most tables of floats stop at once.
    open_columns, size = columns.copy(), len(columns)
    for i in range(len(x)):
        position = 0
        while position < size:
            j = open_columns[position]
            value = x[i, j]
            if value != np.rint(value) and value == value:
                while decimals[j] <= MOST_DECIMALS:
                    digits = np.rint(value * _POWERS[decimals[j]])
                    rounded = digits / _POWERS[decimals[j]]
                    # Nine digits hold any float32, so only fewer are a sign of rounding.
                    short = single[j] and abs(digits) < 1e7
                    if rounded == value or (short and np.float32(rounded) == value):
                        break
                    dust = min(1e-12 * spans[j] + 1e-15 * abs(value), 1e-4 / _POWERS[decimals[j]])
                    if abs(rounded - value) <= dust:
                        dusty[j] = True
                        break
                    decimals[j] += 1
                if decimals[j] > MOST_DECIMALS:
                    size -= 1
                    open_columns[position] = open_columns[size]
                    continue
            position += 1
        if size == 0:
            return


@kernel
def count_unusual(x: Floats) -> tuple[int, int]:
    """The numbers of missing cells and of infinite cells."""
    flat, missing, unusual = x.reshape(x.size), splat(0.0, WIDE), splat(0.0, WIDE)
    for i in range(0, len(flat), WIDE):
        cell = load_first(flat, (i,), WIDE, len(flat) - i)
        missing = if_missing(cell, missing + 1.0, missing)
        # Infinity times zero is NaN too.
        unusual = if_missing(cell * 0.0, unusual + 1.0, unusual)
    return int(lane_sum(missing)), int(lane_sum(unusual - missing))


@kernel
def count_outside(x: Floats, bounds: Floats) -> int:
    """How many cells are below `bounds[0]` or above `bounds[1]`.

    Each of those has the columns' bounds `LANES` times over, so that vectors run across rows.
    """
    flat, period, count = x.reshape(x.size), bounds.shape[1], splat(0.0, LANES)
    whole = len(flat) // period * period
    for start in range(0, whole, period):
        for j in range(0, period, LANES):
            cell = load(flat, (start + j,), LANES)
            below = if_less(cell, load(bounds, (0, j), LANES), 1.0, 0.0)
            count += if_less(load(bounds, (1, j), LANES), cell, 1.0, below)
    total = int(lane_sum(count))
    for j in range(len(flat) - whole):
        total += (flat[whole + j] < bounds[0, j]) | (flat[whole + j] > bounds[1, j])
    return total
