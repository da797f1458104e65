"""The densities of a row's cells as they are revealed in an order, with components in the lanes.

The leading block of a Cholesky factor is the factor of the leading block. So one factorisation in
an order gives each cell's density given those before it, and their sums are all the marginals.
"""

import numpy as np

from genlearn.kernels.compiling import Bools, Floats, Ints, kernel, step
from genlearn.kernels.softmax import exponential
from genlearn.kernels.tiles import scratch
from genlearn.kernels.vectors import (
    LANES,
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
        own = b * LANES
        # Four lines at once, so that no sum waits for its own last product.
        for a in range(b, m, 4):
            a1, a2, a3 = min(a + 1, m - 1), min(a + 2, m - 1), min(a + 3, m - 1)
            u0 = load(covariance, (v, cells[b], cells[a], 0), LANES)
            u1 = load(covariance, (v, cells[b], cells[a1], 0), LANES)
            u2 = load(covariance, (v, cells[b], cells[a2], 0), LANES)
            u3 = load(covariance, (v, cells[b], cells[a3], 0), LANES)
            for j in range(0, own, LANES):
                entry = load(lower, (b, j), LANES)
                u0 -= entry * load(lower, (a, j), LANES)
                u1 -= entry * load(lower, (a1, j), LANES)
                u2 -= entry * load(lower, (a2, j), LANES)
                u3 -= entry * load(lower, (a3, j), LANES)
            store(lower, (a, own), u0)
            store(lower, (a1, own), u1)
            store(lower, (a2, own), u2)
            store(lower, (a3, own), u3)
        pivot = load(lower, (b, own), LANES)
        least = _LEAST_PIVOT * load(covariance, (v, cells[b], cells[b], 0), LANES)
        scale = 1.0 / sqrt(if_less(least, pivot, pivot, least))
        for a in range(b + 1, m):
            store(lower, (a, own), load(lower, (a, own), LANES) * scale)
        store(lower, (b, own), scale)
        store(peaks, (b, 0), log(scale) - _HALF_LOG_TWO_PI)


@kernel
def normal_chain(x: Floats, order: Ints, mean: Floats, covariance: Floats, out: Floats) -> None:
    """Write log p(cell | the observed cells before it in `order`) to `out` (n, d, k).

    `mean` and `covariance` come from `in_vectors`. A row with the same empty cells as the row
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
                    own = load(sums, (c,), LANES) + load(fence, (max(c + LANES - last, 0),), LANES)
                    tops = if_less(tops, own, own, tops)
                top = lane(tops, 0)
                for offset in range(1, LANES):
                    top = max(top, lane(tops, offset))
                for c in range(first, last, LANES):
                    own = load(sums, (c,), LANES) + load(fence, (max(c + LANES - last, 0),), LANES)
                    total += exponential(own - top)
                out[0, g, p], out[1, g, p] = top, lane_sum(total)
            p += 1
