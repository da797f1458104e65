"""Cells beyond bounds, in one pass over a block."""

from genlearn.kernels.compiling import Floats, kernel
from genlearn.kernels.vectors import LANES, if_less, lane_sum, load, splat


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
