"""Compiled loops of the multivariate normal: scatter, log density and moments of missing cells.

Densities are first worked out with a stand-in in each missing cell, and then made exact.

Let P be the precision matrix, m a row's empty columns, z the row with `centre` standing in for
them, and g = (P (z - mean))[m]. The missing cells are normal with mean z[m] - P[m,m]^-1 g and
covariance P[m,m]^-1, so a row needs one factorisation of the size of m, whatever its pattern.

The pattern is the same for every component, so in `add_marginal_terms` and `expect_missing` the
lanes of a vector hold components. `precision` is (d, d, k) and `pull`, which is P (mean - centre),
is (d, k), both with the last axis padded by a vector. A shared precision has a last axis of exactly
one vector.

Where a row has only one component, those lanes would stand idle. So in `solve_missing` they hold
rows that have equally many missing cells. There `precision` is (k or 1, d, d), padded to whole
vectors, and `pull` is (k, d).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import kernel, step
from genlearn.core.kernels.tiles import add_to, load_tile, look_ahead, padded, scratch
from genlearn.core.kernels.vectors import (
    DOUBLE,
    LANES,
    WIDE,
    Vector,
    if_less,
    if_missing,
    lane,
    lane_sum,
    load,
    load_first,
    log,
    prefetch,
    splat,
    sqrt,
    store,
    store_first,
    trailing_zeros,
)


@kernel
def invert_cholesky(matrices: Floats, inverses: Floats, log_roots: Floats) -> None:
    """With `matrices[c] = L L'`, write L^-1 to `inverses[c]` and log det L to `log_roots[c]`.

    Columns with a zero on the diagonal are passed over. `inverses` starts as zeros, padded to
    whole vectors. A matrix that is not positive definite gets NaN in `log_roots`.
    """
    d = matrices.shape[1]
    size = padded(d)
    upper = scratch(size, size)
    for c in range(len(matrices)):
        # Gaussian elimination turns [A | I] into [L' | L^-1], a line at a time.
        for a in range(d):
            start = a // LANES * LANES
            if matrices[c, a, a] == 0:
                for j in range(a, size):
                    upper[a, j] = 0.0
                continue
            inverses[c, a, a] = 1.0
            for j in range(start, size, LANES):
                store(upper, (a, j), load_first(matrices, (c, a, j), LANES, d - j))
            for b in range(a):
                multiple = upper[b, a]
                for j in range(start, size, LANES):
                    line = load(upper, (a, j), LANES) - multiple * load(upper, (b, j), LANES)
                    store(upper, (a, j), line)
                for j in range(0, b + 1, LANES):
                    line = load(inverses, (c, b, j), LANES)
                    store(inverses, (c, a, j), load(inverses, (c, a, j), LANES) - multiple * line)
            if not upper[a, a] > 0:
                log_roots[c] = np.nan
                break
            root = np.sqrt(upper[a, a])
            log_roots[c] += np.log(root)
            for j in range(start, size, LANES):
                store(upper, (a, j), load(upper, (a, j), LANES) * (1 / root))
            for j in range(0, a + 1, LANES):
                store(inverses, (c, a, j), load(inverses, (c, a, j), LANES) * (1 / root))


_BATCH = 64
# Lines of products summed at once. Eight would not fit into registers of half a vector.
_LINES = 8 if WIDE > LANES else 4


@step
def _centre(tile: Floats, centre: Floats, missing: Vector) -> Vector:
    """Measure the tile from `centre`, which stands in for missing cells, and note those."""
    for j in range(len(centre)):
        cell = load(tile, (j, 0), WIDE)
        store(tile, (j, 0), if_missing(cell, 0.0, cell - centre[j]))
        missing = if_missing(cell, 1.0, missing)
    return missing


@kernel
def add_quadratic(
    x: Floats,
    rows: Ints,
    spans: Ints,
    centre: Floats,
    whitener: Floats,
    shift: Floats,
    peak: Floats,
    out: Floats,
) -> bool:
    """Add `peak[c] - |whitener[c] @ (x - centre) - shift[c]|**2 / 2`; say if a cell was empty.

    `whitener` is lower triangular. It and `shift` are padded with zeros to whole vectors.
    """
    d = x.shape[1]
    tile, missing = scratch(padded(d), WIDE), splat(0.0, WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            load_tile(x, rows, at, stop, tile)
            missing = _centre(tile, centre, missing)
            for c in range(first, last):
                length = splat(0.0, WIDE)
                # Four lines at once, so that each load of the tile feeds four products.
                for a in range(0, d, 4):
                    u0, u1 = splat(shift[c, a], WIDE), splat(shift[c, a + 1], WIDE)
                    u2, u3 = splat(shift[c, a + 2], WIDE), splat(shift[c, a + 3], WIDE)
                    for b in range(a + 4):
                        z = load(tile, (b, 0), WIDE)
                        u0 -= z * whitener[c, a, b]
                        u1 -= z * whitener[c, a + 1, b]
                        u2 -= z * whitener[c, a + 2, b]
                        u3 -= z * whitener[c, a + 3, b]
                    length = length + u0 * u0 + u1 * u1 + u2 * u2 + u3 * u3
                add_to(out, c - first, at, peak[c] - 0.5 * length, stop - at)
    return bool(lane_sum(missing) > 0)


@kernel
def add_linear(
    x: Floats, rows: Ints, spans: Ints, centre: Floats, slope: Floats, level: Floats, out: Floats
) -> bool:
    """Add `level[c] + slope[c] @ (x - centre)`; say if a cell was empty."""
    d = x.shape[1]
    tile, missing = scratch(padded(d), WIDE), splat(0.0, WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            load_tile(x, rows, at, stop, tile)
            missing = _centre(tile, centre, missing)
            for c in range(first, last, 4):
                c1, c2, c3 = min(c + 1, last - 1), min(c + 2, last - 1), min(c + 3, last - 1)
                u0 = u1 = u2 = u3 = splat(0.0, WIDE)
                for j in range(d):
                    z = load(tile, (j, 0), WIDE)
                    u0 += z * slope[c, j]
                    u1 += z * slope[c1, j]
                    u2 += z * slope[c2, j]
                    u3 += z * slope[c3, j]
                sums = (u0, u1, u2, u3)
                for t in range(4):
                    if c + t < last:
                        add_to(out, c + t - first, at, sums[t] + level[c + t], stop - at)
    return bool(lane_sum(missing) > 0)


def _tile_adder(lanes: int) -> Callable[[Floats, int, Floats, int, int, int], None]:
    """A vector's width must be a constant, so each width has a step of its own."""

    @step
    def add_tile(batch: Floats, size: int, products: Floats, c: int, a: int, b: int) -> None:
        # Knowing that `a` does not count from the end, the compiler keeps one address, not eight.
        a = max(a, 0)
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0, lanes)
        for i in range(size):
            z = load(batch, (i, b), lanes)
            s0 += z * batch[i, a]
            s1 += z * batch[i, a + 1]
            s2 += z * batch[i, a + 2]
            s3 += z * batch[i, a + 3]
            if _LINES > 4:
                s4 += z * batch[i, a + 4]
                s5 += z * batch[i, a + 5]
                s6 += z * batch[i, a + 6]
                s7 += z * batch[i, a + 7]
        tile = (s0, s1, s2, s3, s4, s5, s6, s7)
        for offset in range(_LINES):
            index = (c, a + offset, b)
            store(products, index, load(products, index, lanes) + tile[offset])

    return add_tile


_add_narrow_tile, _add_wide_tile = _tile_adder(LANES), _tile_adder(DOUBLE)


@step
def add_products(batch: Floats, size: int, products: Floats, c: int) -> None:
    """Add the lower triangle of `batch[:size].T @ batch[:size]` to `products[c]`."""
    for a in range(0, products.shape[1], _LINES):
        wide = (a + LANES) // DOUBLE * DOUBLE if DOUBLE > LANES else 0
        for b in range(0, wide, DOUBLE):
            _add_wide_tile(batch, size, products, c, a, b)
        for b in range(wide, a + 1, LANES):
            _add_narrow_tile(batch, size, products, c, a, b)


@step
def _next_batch(
    weights: Floats, slot: int, at: int, stop: int, places: NDArray[np.uint64], roots: Floats
) -> tuple[int, int, float]:
    """Note the next rows that weigh anything. Returns where it stopped, their number and weight."""
    size, masses, counted = min(_BATCH, stop - at), splat(0.0, LANES), splat(0.0, LANES)
    for i in range(0, size, LANES):
        some = load_first(weights, (slot, at + i), LANES, size - i)
        store(roots, (i,), some)
        masses, counted = masses + some, if_less(splat(0.0, LANES), some, 1.0, 0.0) + counted
    if lane_sum(counted) == size:
        for i in range(size):
            places[i] = at + i
        at, mass = at + size, lane_sum(masses)
    else:
        size, mass = 0, 0.0
        # With no branch on the weight, skipping rows that weigh nothing costs little.
        while at < stop and size < _BATCH:
            weight = weights[slot, np.uint64(at)]
            places[size], roots[size] = at, weight
            mass += weight
            size += weight > 0
            at += 1
    for i in range(0, size, LANES):
        store(roots, (i,), sqrt(load(roots, (i,), LANES)))
    return at, size, mass


@kernel
def add_scatter(
    x: Floats,
    rows: Ints,
    spans: Ints,
    weights: Floats,
    fills: Floats,
    offsets: Ints,
    origin: Floats,
    count: Floats,
    total: Floats,
    products: Floats,
) -> None:
    """Add each component's weight, sum and lower triangle of products, measured from `origin`.

    A line of `origin` that is NaN is replaced by the component's first row. The missing cells of
    the row `rows[at]` take the values `fills[offsets[at]:offsets[at + 1], slot]`. `origin`,
    `total` and `products` are padded to whole vectors.
    """
    d = x.shape[1]
    batch, roots = scratch(_BATCH, padded(d, DOUBLE)), np.empty(_BATCH)
    # Unsigned indices spare the test for counting from the end.
    places = np.empty(_BATCH, np.uint64)
    columns, found = np.empty(len(fills) + 1, np.int64), 0
    for at in range(len(rows) if len(fills) else 0):
        for j in range(d):
            columns[found] = j
            found += np.isnan(x[rows[at], j])
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            at = start
            while at < stop:
                at, size, mass = _next_batch(weights, c - first, at, stop, places, roots)
                count[c] += mass
                unset = np.isnan(origin[c, 0])
                for j in range(0, d if size else 0, DOUBLE):
                    room = origin.shape[1] - j
                    if unset:
                        cell = load_first(x, (rows[places[0]], j), DOUBLE, d - j)
                        store_first(origin, (c, j), cell, room)
                    zero = load_first(origin, (c, j), DOUBLE, room)
                    running = load_first(total, (c, j), DOUBLE, room)
                    for i in range(size):
                        later = rows[min(places[i] + np.uint64(_BATCH), np.uint64(stop - 1))]
                        for line in range(0, DOUBLE, LANES):
                            prefetch(x, (later, j + line))
                        z = (load_first(x, (rows[places[i]], j), DOUBLE, d - j) - zero) * roots[i]
                        store(batch, (i, j), z)
                        running += if_missing(z, 0.0, z) * roots[i]
                    store_first(total, (c, j), running, room)
                for i in range(size if len(fills) else 0):
                    for absent in range(offsets[places[i]], offsets[places[i] + np.uint64(1)]):
                        j = columns[absent]
                        batch[i, j] = (fills[absent, c - first] - origin[c, j]) * roots[i]
                        total[c, j] += batch[i, j] * roots[i]
                add_products(batch, size, products, c)


@kernel
def centre_scatter(d: int, count: Floats, total: Floats, origin: Floats, products: Floats) -> None:
    """Turn the results of `add_scatter` into means (in `origin`) and whole scatter matrices."""
    for c in range(len(count)):
        for a in range(d):
            shift = total[c, a] / count[c] if count[c] > 0 else 0.0
            origin[c, a] = origin[c, a] + shift if count[c] > 0 else 0.0
            for b in range(a + 1):
                products[c, a, b] = products[c, b, a] = products[c, a, b] - shift * total[c, b]
            products[c, a, a] = max(products[c, a, a], 0.0)


_HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)


@kernel
def count_missing(x: Floats, rows: Ints, offsets: Ints) -> None:
    """Set `offsets[at + 1]` to the number of missing cells in `rows[:at + 1]`."""
    total = 0
    for at in range(len(rows)):
        row = rows[at]
        for j in range(x.shape[1]):
            total += np.isnan(x[row, j])
        offsets[at + 1] = total


@step
def find_missing(x: Floats, row: int, centre: Floats, z: Floats, empty: Ints) -> int:
    """List the row's empty columns, and measure it from the centre."""
    m = 0
    for j in range(x.shape[1]):
        missing = np.isnan(x[row, j])
        z[j] = 0.0 if missing else x[row, j] - centre[j]
        empty[m] = j
        m += missing
    return m


@step
def factor_missing(
    z: Floats, empty: Ints, m: int, precision: Floats, pull: Floats, c: int, work: Floats
) -> None:
    """Factor P[m,m] = L L' and solve L y = g, for the components from `c` on.

    Line a of `work` gets L[a, :a], then 1 / L[a, a], then y[a]: a vector each.
    """
    slot_of_matrix = c if precision.shape[2] > LANES else 0
    for a in range(m):
        y = 0.0 - load(pull, (empty[a], c), LANES)
        for j in range(len(z)):
            y += load(precision, (empty[a], j, slot_of_matrix), LANES) * z[j]
        for b in range(a + 1):
            entry = load(precision, (empty[a], empty[b], slot_of_matrix), LANES)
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
    z, missing, work = np.empty(d), np.empty(d + 1, np.int64), scratch(d, (d + 1) * LANES)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop):
            m = find_missing(x, rows[at], centre, z, missing)
            for c in range(first, last if m else first, LANES):
                factor_missing(z, missing, m, precision, pull, c, work)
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
def invert_missing(m: int, work: Floats, inverse: Floats) -> None:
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
def expect_missing(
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
    """The conditional moments of missing cells.

    Their means go to `fills[offsets[at]:offsets[at + 1], slot]`, and their covariances, times
    `weights`, are added to the lower triangle of `spread` (d, d, k). The last axes of both are
    padded by a vector.
    """
    d = x.shape[1]
    z, missing, share = np.empty(d), np.empty(d + 1, np.int64), np.empty(LANES)
    work, inverse = scratch(d, (d + 1) * LANES), scratch(d, d * LANES)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop):
            m = (
                find_missing(x, rows[at], centre, z, missing)
                if offsets[at + 1] > offsets[at]
                else 0
            )
            for c in range(first, last if m else first, LANES):
                for offset in range(LANES):
                    share[offset] = weights[c - first + offset, at] if c + offset < last else 0.0
                weight = load(share, (0,), LANES)
                factor_missing(z, missing, m, precision, pull, c, work)
                invert_missing(m, work, inverse)
                for a in range(m):
                    fill = splat(centre[missing[a]], LANES)
                    for j in range(a, m):
                        y = load(work, (j, (j + 1) * LANES), LANES)
                        fill -= load(inverse, (j, a * LANES), LANES) * y
                    store(fills, (offsets[at] + a, c - first), fill)
                    for b in range(a + 1):
                        entry = splat(0.0, LANES)
                        for j in range(a, m):
                            left = load(inverse, (j, a * LANES), LANES)
                            entry += left * load(inverse, (j, b * LANES), LANES)
                        index = (missing[a], missing[b], c)
                        store(spread, index, load(spread, index, LANES) + weight * entry)


# So many rows are sorted by their number of missing cells at a time, and stay in cache meanwhile.
_CHUNK = 512
# A sum of these is exact, and marks the missing cells, so that the others need no visit.
_BITS = 2.0 ** np.arange(48)


@step
def _list_missing(
    x: Floats, row: int, centre: Floats, z: Floats, empty: NDArray[np.uint64], i: int
) -> int:
    """List the row's empty columns in line `i`, and measure it from the centre."""
    d, m = x.shape[1], 0
    for start in range(0, d, len(_BITS)):
        bits = splat(0.0, LANES)
        for j in range(start, min(start + len(_BITS), d), LANES):
            cell = load_first(x, (row, j), LANES, d - j)
            store(z, (i, j), if_missing(cell, 0.0, cell - load_first(centre, (j,), LANES, d - j)))
            bits += if_missing(cell, load(_BITS, (j - start,), LANES), 0.0)
        marked = np.int64(lane_sum(bits))
        while marked:
            empty[i, m] = start + trailing_zeros(marked)
            m, marked = m + 1, marked & (marked - 1)
    return m


@kernel
def solve_missing(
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

    With one (k, d, d), add to its lower triangles what `expect_missing` does, and write `x[rows]`
    to `out`, with the conditional means in its missing cells. A wholly empty row loses its weight.
    """
    d, filling = x.shape[1], len(spread) > 0
    z, missing = scratch(_CHUNK, padded(d)), np.empty((_CHUNK, d + 1), np.uint64)
    members, sizes = np.empty((d + 1, _CHUNK), np.int64), np.empty(d + 1, np.int64)
    block, slopes = np.empty((d, d, LANES)), np.empty((d, LANES))
    work, inverse = scratch(d, (d + 1) * LANES), scratch(d, d * LANES)
    in_order, nothing = np.empty(d, np.int64), np.empty(0)
    for j in range(d):
        in_order[j] = j
    for g in range(len(spans)):
        c = spans[g, 2]
        matrix_at = c if len(precision) > 1 else 0
        for start in range(spans[g, 0], spans[g, 1], _CHUNK):
            for m in range(d + 1):
                sizes[m] = 0
            for i in range(min(_CHUNK, spans[g, 1] - start)):
                look_ahead(x, rows, start + i, 0, d)
                m = _list_missing(x, rows[start + i], centre, z, missing, i)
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
                            column, slope = missing[i, a], splat(0.0, LANES)
                            for j in range(0, d, LANES):
                                line = load(precision, (matrix_at, column, j), LANES)
                                slope += line * load(z, (i, j), LANES)
                            slopes[a, place] = pull[c, column] - lane_sum(slope)
                            for b in range(a + 1):
                                block[a, b, place] = precision[matrix_at, column, missing[i, b]]
                    factor_missing(nothing, in_order, m, block, slopes, 0, work)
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
                    invert_missing(m, work, inverse)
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
                            column = missing[i, a]
                            out[start + i, column] = centre[column] - slopes[a, place]
                            for b in range(a + 1):
                                spread[c, column, missing[i, b]] += weight * block[a, b, place]
