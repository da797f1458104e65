"""Empty cells under a full covariance. See `tiles` for `spans`.

Let P be the precision matrix, m a row's empty columns, z the row with `centre` standing in for
them, and g = (P (z - mean))[m]. The empty cells are normal with mean z[m] - P[m,m]^-1 g and
covariance P[m,m]^-1, so a row needs one factorisation of the size of m, whatever its pattern.
The pattern is the same for every component, so the lanes of a vector hold components.

`precision` is (d, d, k) and `pull`, which is P (mean - centre), is (d, k), both with the last
axis padded by a vector. A shared precision has a last axis of exactly one vector.
"""

import numpy as np

from genlearn.kernels.compiling import Floats, Ints, kernel, step
from genlearn.kernels.tiles import scratch
from genlearn.kernels.vectors import LANES, lane, load, log, splat, sqrt, store

_HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)


@kernel
def count_holes(x: Floats, rows: Ints, offsets: Ints) -> None:
    """Set `offsets[at + 1]` to the number of empty cells in `rows[:at + 1]`."""
    total = 0
    for at in range(len(rows)):
        row = rows[at]
        for j in range(x.shape[1]):
            total += np.isnan(x[row, j])
        offsets[at + 1] = total


@step
def find_holes(x: Floats, row: int, centre: Floats, z: Floats, empty: Ints) -> int:
    """List the row's empty columns, and measure it from the centre."""
    m = 0
    for j in range(x.shape[1]):
        missing = np.isnan(x[row, j])
        z[j] = 0.0 if missing else x[row, j] - centre[j]
        empty[m] = j
        m += missing
    return m


@step
def factor_holes(
    z: Floats, empty: Ints, m: int, precision: Floats, pull: Floats, c: int, work: Floats
) -> None:
    """Factor P[m,m] = L L' and solve L y = g, for the components from `c` on.

    Line a of `work` gets L[a, :a], then 1 / L[a, a], then y[a]: a vector each.
    """
    own = c if precision.shape[2] > LANES else 0
    for a in range(m):
        y = 0.0 - load(pull, (empty[a], c), LANES)
        for j in range(len(z)):
            y += load(precision, (empty[a], j, own), LANES) * z[j]
        for b in range(a + 1):
            entry = load(precision, (empty[a], empty[b], own), LANES)
            for j in range(0, b * LANES, LANES):
                entry -= load(work, (a, j), LANES) * load(work, (b, j), LANES)
            if b < a:
                entry *= load(work, (b, b * LANES), LANES)
                y -= entry * load(work, (b, (b + 1) * LANES), LANES)
            else:
                entry = 1.0 / sqrt(entry)
                y *= entry
            store(work, (a, b * LANES), entry)
        store(work, (a, (a + 1) * LANES), y)


@kernel
def add_marginal_terms(
    x: Floats, rows: Ints, spans: Ints, centre: Floats, precision: Floats, pull: Floats, out: Floats
) -> None:
    """Turn the log density of rows with stand-ins into that of their observed cells."""
    d = x.shape[1]
    z, empty, work = np.empty(d), np.empty(d + 1, np.int64), scratch(d, (d + 1) * LANES)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop):
            m = find_holes(x, rows[at], centre, z, empty)
            for c in range(first, last if m else first, LANES):
                factor_holes(z, empty, m, precision, pull, c, work)
                term, product = splat(m * _HALF_LOG_TWO_PI, LANES), splat(1.0, LANES)
                for a in range(m):
                    y = load(work, (a, (a + 1) * LANES), LANES)
                    term += 0.5 * y * y
                    product *= load(work, (a, a * LANES), LANES)
                    # Logarithms are slow, but a longer product could overflow.
                    if a % 4 == 3 or a == m - 1:
                        term, product = term + log(product), splat(1.0, LANES)
                for offset in range(min(LANES, last - c)):
                    out[c - first + offset, at] += lane(term, offset)


@step
def invert_holes(m: int, work: Floats, inverse: Floats) -> None:
    """Write L^-1, which is lower triangular too."""
    for a in range(m):
        reciprocal = load(work, (a, a * LANES), LANES)
        store(inverse, (a, a * LANES), reciprocal)
        for b in range(a):
            entry = splat(0.0, LANES)
            for j in range(b, a):
                entry -= load(work, (a, j * LANES), LANES) * load(inverse, (j, b * LANES), LANES)
            store(inverse, (a, b * LANES), entry * reciprocal)


@kernel
def expect_holes(
    x: Floats,
    rows: Ints,
    spans: Ints,
    weights: Floats,
    centre: Floats,
    precision: Floats,
    pull: Floats,
    offsets: Ints,
    fills: Floats,
    spread: Floats,
) -> None:
    """The conditional moments of empty cells.

    Their means go to `fills[offsets[at]:offsets[at + 1], slot]`, and their covariances, times
    `weights`, are added to the lower triangle of `spread` (d, d, k). The last axes of both are
    padded by a vector.
    """
    d = x.shape[1]
    z, empty, share = np.empty(d), np.empty(d + 1, np.int64), np.empty(LANES)
    work, inverse = scratch(d, (d + 1) * LANES), scratch(d, d * LANES)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop):
            m = find_holes(x, rows[at], centre, z, empty) if offsets[at + 1] > offsets[at] else 0
            for c in range(first, last if m else first, LANES):
                for offset in range(LANES):
                    share[offset] = weights[c - first + offset, at] if c + offset < last else 0.0
                weight = load(share, (0,), LANES)
                factor_holes(z, empty, m, precision, pull, c, work)
                invert_holes(m, work, inverse)
                for a in range(m):
                    fill = splat(centre[empty[a]], LANES)
                    for j in range(a, m):
                        y = load(work, (j, (j + 1) * LANES), LANES)
                        fill -= load(inverse, (j, a * LANES), LANES) * y
                    store(fills, (offsets[at] + a, c - first), fill)
                    for b in range(a + 1):
                        entry = splat(0.0, LANES)
                        for j in range(a, m):
                            left = load(inverse, (j, a * LANES), LANES)
                            entry += left * load(inverse, (j, b * LANES), LANES)
                        index = (empty[a], empty[b], c)
                        store(spread, index, load(spread, index, LANES) + weight * entry)
