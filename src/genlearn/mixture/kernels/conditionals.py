"""A cell's density under a mixture of normals, given the rest of its row or the cells before it.

In the terms of `genlearn.distributions.kernels`, let L L' = P[m,m] and L y = g. For an observed
column j, with L v = P[m,j], the precision given the other observed cells is P[j,j] - v'v, and the
residual times that precision is (P (z - mean))[j] - v'y. So the row's one factorisation serves all
its cells.

The leading block of a Cholesky factor is the factor of the leading block. So one factorisation in
an order gives each cell's density given those before it, and their sums are all the marginals.
"""

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.compiling import kernel, step
from genlearn.core.kernels.tiles import scratch
from genlearn.core.kernels.vectors import (
    LANES,
    WIDE,
    Vector,
    if_less,
    lane,
    lane_sum,
    load,
    load_first,
    log,
    splat,
    sqrt,
    store,
    store_first,
)
from genlearn.distributions.kernels import factor_missing, find_missing
from genlearn.mixture.kernels.softmax import exponential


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
    missing: Ints = np.empty(d + 1, np.int64)
    # For each cell and component: a weight, as a logarithm and a factor; a mean; a variance.
    lines = scratch(4 * d, (k + WIDE - 1) // WIDE * WIDE)
    for row in range(len(x)):
        m = find_missing(x, row, centre, z, missing)
        for c in range(0, k, LANES):
            factor_missing(z, missing, m, precision, pull, c, work)
            matrix_at, score = c if precision.shape[2] > LANES else 0, load(scores, (row, c), LANES)
            for j in range(d):
                if np.isnan(x[row, j]):
                    for a in range(m):
                        store(line, (a, 0), splat(1.0 * (missing[a] == j), LANES))
                    variance, shift = _solve(m, work, line)
                    log_weight, factor = score, splat(1.0, LANES)
                else:
                    for a in range(m):
                        store(line, (a, 0), load(precision, (missing[a], j, matrix_at), LANES))
                    squares, product = _solve(m, work, line)
                    residual = 0.0 - load(pull, (j, c), LANES) - product
                    for i in range(d):
                        residual += load(precision, (j, i, matrix_at), LANES) * z[i]
                    variance = 1.0 / (load(precision, (j, j, matrix_at), LANES) - squares)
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


_HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)
# Rounding can leave a nearly collinear column less than this share of its variance, or none.
_LEAST_PIVOT = 1e-15


def in_vectors(values: Floats) -> Floats:
    """From (k, ...) to (vectors, ..., LANES). The last component fills the last vector."""
    count = -(-len(values) // LANES)
    whole = values[np.minimum(np.arange(count * LANES), len(values) - 1)]
    return np.ascontiguousarray(np.moveaxis(whole.reshape(count, LANES, *values.shape[1:]), 1, -1))


@kernel
def mask_rows(x: Floats, ranks: Ints, orders: Ints, rows: Ints, steps: Ints, out: Floats) -> None:
    """Write `x[rows]` to `out`, with the cells emptied that `ranks[orders]` puts after `steps`."""
    for p in range(len(rows)):
        order, row, last = orders[p], rows[p], steps[p]
        for j in range(x.shape[1]):
            cell = x[row, j]
            out[p, j] = cell if ranks[order, j] <= last else np.nan


@kernel
def diagonal_terms(x: Floats, terms: Floats, out: Floats) -> None:
    """Write `peak - ((x - mean) * scale)**2` to `out` (n, d, k); `terms` is those, (3, d, k)."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            cell = x[i, j]
            for c in range(out.shape[2] if cell == cell else 0):
                z = (cell - terms[0, j, c]) * terms[1, j, c]
                out[i, j, c] = terms[2, j, c] - z * z


@step
def _factor(covariance: Floats, v: int, cells: Ints, m: int, lower: Floats, peaks: Floats) -> None:
    """The Cholesky factor for `cells[:m]`, with reciprocals on its diagonal: a vector an entry."""
    for b in range(m):
        offset = b * LANES
        # Four lines at once, so that no sum waits for its own last product.
        for a in range(b, m, 4):
            a1, a2, a3 = min(a + 1, m - 1), min(a + 2, m - 1), min(a + 3, m - 1)
            u0 = load(covariance, (v, cells[b], cells[a], 0), LANES)
            u1 = load(covariance, (v, cells[b], cells[a1], 0), LANES)
            u2 = load(covariance, (v, cells[b], cells[a2], 0), LANES)
            u3 = load(covariance, (v, cells[b], cells[a3], 0), LANES)
            for j in range(0, offset, LANES):
                entry = load(lower, (b, j), LANES)
                u0 -= entry * load(lower, (a, j), LANES)
                u1 -= entry * load(lower, (a1, j), LANES)
                u2 -= entry * load(lower, (a2, j), LANES)
                u3 -= entry * load(lower, (a3, j), LANES)
            store(lower, (a, offset), u0)
            store(lower, (a1, offset), u1)
            store(lower, (a2, offset), u2)
            store(lower, (a3, offset), u3)
        pivot = load(lower, (b, offset), LANES)
        least = _LEAST_PIVOT * load(covariance, (v, cells[b], cells[b], 0), LANES)
        scale = 1.0 / sqrt(if_less(least, pivot, pivot, least))
        for a in range(b + 1, m):
            store(lower, (a, offset), load(lower, (a, offset), LANES) * scale)
        store(lower, (b, offset), scale)
        store(peaks, (b, 0), log(scale) - _HALF_LOG_TWO_PI)


@kernel
def normal_chain(x: Floats, order: Ints, mean: Floats, covariance: Floats, out: Floats) -> None:
    """Write log p(cell | the observed cells before it in `order`) to `out` (n, d, k).

    `mean` and `covariance` come from `in_vectors`. A row with the same missing cells as the row
    before it keeps that one's factor.
    """
    d, k = len(order), out.shape[2]
    lower, peaks, z = scratch(d, (d + 1) * LANES), scratch(d, LANES), scratch(d, LANES)
    cells = np.zeros(d + 1, np.int64)
    for v in range(len(mean)):
        factored = -1
        for i in range(len(x)):
            m, same = 0, True
            for j in order:
                if not np.isnan(x[i, j]):
                    same &= cells[m] == j
                    cells[m] = j
                    m += 1
            if not same or m != factored:
                _factor(covariance, min(v, len(covariance) - 1), cells, m, lower, peaks)
                factored = m
            for a in range(m):
                rest = x[i, cells[a]] - load(mean, (v, cells[a], 0), LANES)
                for b in range(a):
                    rest -= load(lower, (a, b * LANES), LANES) * load(z, (b, 0), LANES)
                rest *= load(lower, (a, a * LANES), LANES)
                store(z, (a, 0), rest)
                term = load(peaks, (a, 0), LANES) - 0.5 * rest * rest
                store_first(out, (i, cells[a], v * LANES), term, k - v * LANES)


@kernel
def pool_prefixes(
    terms: Floats, seen: Bools, order: Ints, bounds: Ints, bias: Floats, out: Floats
) -> None:
    """Add up `terms` (n, d, k) along `order`, and pool each class after each column that is `seen`.

    The log-sum-exp of class `g` at prefix number `p` is `out[0, g, p] + log(out[1, g, p])`.
    """
    k, p = len(bias), 0
    sums, fence = np.zeros(k + LANES), np.zeros(2 * LANES)
    # A vector from `fence` shuts out the lanes that belong to the next class.
    fence[LANES:] = -np.inf
    for i in range(len(terms)):
        for c in range(k):
            sums[c] = bias[c]
        for j in order:
            if not seen[i, j]:
                continue
            for c in range(0, k, LANES):
                store(
                    sums, (c,), load(sums, (c,), LANES) + load_first(terms, (i, j, c), LANES, k - c)
                )
            for g in range(len(bounds) - 1):
                first, last = bounds[g], bounds[g + 1]
                if last - first == 1:
                    out[0, g, p], out[1, g, p] = sums[first], 1.0
                    continue
                tops, total = splat(-np.inf, LANES), splat(0.0, LANES)
                for c in range(first, last, LANES):
                    fenced = load(sums, (c,), LANES) + load(
                        fence, (max(c + LANES - last, 0),), LANES
                    )
                    tops = if_less(tops, fenced, fenced, tops)
                top = lane(tops, 0)
                for offset in range(1, LANES):
                    top = max(top, lane(tops, offset))
                for c in range(first, last, LANES):
                    fenced = load(sums, (c,), LANES) + load(
                        fence, (max(c + LANES - last, 0),), LANES
                    )
                    total += exponential(fenced - top)
                out[0, g, p], out[1, g, p] = top, lane_sum(total)
            p += 1
