"""Each cell of a row given the row's other cells, under a mixture of normals.

In the terms of `holes`, let L L' = P[m,m] and L y = g. For an observed column j, with
L v = P[m,j], the precision given the other observed cells is P[j,j] - v'v, and the residual times
that precision is (P (z - mean))[j] - v'y. So the row's one factorisation serves all its cells.
"""

import numpy as np

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.holes import factor_holes, find_holes
from genlearn.kernels.softmax import exponential
from genlearn.kernels.tiles import scratch
from genlearn.kernels.vectors import LANES, WIDE, Vector, lane_sum, load, splat, sqrt, store


@step
def _solve(m: int, work: Floats, line: Floats) -> tuple[Vector, Vector]:
    """Solve L v = `line` in place, and return v'v and v'y."""
    squares, product = splat(0.0, LANES), splat(0.0, LANES)
    for a in range(m):
        v = load(line, (a, 0), LANES)
        for b in range(a):
            v -= load(work, (a, b * LANES), LANES) * load(line, (b, 0), LANES)
        v *= load(work, (a, a * LANES), LANES)
        store(line, (a, 0), v)
        squares += v * v
        product += v * load(work, (a, (a + 1) * LANES), LANES)
    return squares, product


@step
def _mix(j: int, k: int, lines: Floats) -> tuple[float, float]:
    """The mean and variance of a mixture, from the four lines of cell `j`."""
    top = -np.inf
    for c in range(k):
        top = max(top, lines[j, c])
    total, first, second = splat(0.0, WIDE), splat(0.0, WIDE), splat(0.0, WIDE)
    for c in range(0, k, WIDE):
        weight = exponential(load(lines, (j, c), WIDE) - top) * load(lines, (j + 1, c), WIDE)
        mean = load(lines, (j + 2, c), WIDE)
        total += weight
        first += weight * mean
        second += weight * (mean * mean + load(lines, (j + 3, c), WIDE))
    centre = lane_sum(first) / lane_sum(total)
    return centre, lane_sum(second) / lane_sum(total) - centre * centre


@kernel
def mix_given_others(
    x: Floats, scores: Floats, centre: Floats, precision: Floats, pull: Floats, out: Floats
) -> None:
    """Write each cell's mean to `out[0]` and its variance to `out[1]`, be it empty or not.

    `scores` (n, k) is log p(component, observed cells), padded with -inf to whole vectors.
    """
    d, k = x.shape[1], scores.shape[1]
    z, work, line = np.empty(d), scratch(d, (d + 1) * LANES), scratch(d, LANES)
    empty: Ints = np.empty(d + 1, np.int64)
    # For each cell and component: a weight, as a logarithm and a factor; a mean; a variance.
    lines = scratch(4 * d, (k + WIDE - 1) // WIDE * WIDE)
    for row in range(len(x)):
        m = find_holes(x, row, centre, z, empty)
        for c in range(0, k, LANES):
            factor_holes(z, empty, m, precision, pull, c, work)
            own, score = c if precision.shape[2] > LANES else 0, load(scores, (row, c), LANES)
            for j in range(d):
                if np.isnan(x[row, j]):
                    for a in range(m):
                        store(line, (a, 0), splat(1.0 * (empty[a] == j), LANES))
                    variance, shift = _solve(m, work, line)
                    log_weight, factor = score, splat(1.0, LANES)
                else:
                    for a in range(m):
                        store(line, (a, 0), load(precision, (empty[a], j, own), LANES))
                    squares, product = _solve(m, work, line)
                    residual = 0.0 - load(pull, (j, c), LANES) - product
                    for i in range(d):
                        residual += load(precision, (j, i, own), LANES) * z[i]
                    variance = 1.0 / (load(precision, (j, j, own), LANES) - squares)
                    shift = residual * variance
                    # Dividing by the cell's own density leaves that of the others.
                    log_weight, factor = score + 0.5 * residual * shift, sqrt(variance)
                store(lines, (4 * j, c), log_weight)
                store(lines, (4 * j + 1, c), factor)
                store(lines, (4 * j + 2, c), z[j] - shift)
                store(lines, (4 * j + 3, c), variance)
        for j in range(d):
            mean, out[1, row, j] = _mix(4 * j, k, lines)
            out[0, row, j] = centre[j] + mean
