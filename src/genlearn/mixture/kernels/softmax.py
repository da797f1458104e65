"""From log scores to probabilities, with rows in the lanes. See `tiles` for `spans`."""

import math

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import kernel, step
from genlearn.core.kernels.tiles import padded, scratch
from genlearn.core.kernels.vectors import (
    LANES,
    WIDE,
    Vector,
    floor,
    if_less,
    lane,
    load,
    load_first,
    power_of_two,
    splat,
    store,
    store_first,
    transposed,
)

# log 2 in two parts; the first has so few bits that its whole multiples are exact.
_LOG_TWO_HIGH, _LOG_TWO_LOW = 0.693145751953125, 1.42860682030941723212e-6
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
# A smaller share of a row cannot change a float64 sum that the row takes part in.
_NEGLIGIBLE = 1e-17


@step
def exponential(x: Vector) -> Vector:
    """exp(x) for x <= 0, to a rounding error or two. Zero where it would be subnormal, or NaN."""
    bounded = if_less(x, -708.0, -708.0, x)
    halvings = floor(bounded * (1 / math.log(2)) + 0.5)
    rest = bounded - halvings * _LOG_TWO_HIGH - halvings * _LOG_TWO_LOW
    series = 0.0 * rest
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return if_less(0.0 - x, 708.0, series * power_of_two(halvings), 0.0)


@step
def _exponentiate(
    scores: Floats,
    slot: int,
    at: int,
    count: int,
    bias: Floats,
    first: int,
    last: int,
    tile: Floats,
) -> tuple[Vector, Vector]:
    """Fill `tile` with exp(score + bias - top) for some components; return top and the sum."""
    top, total = splat(-np.inf, WIDE), splat(0.0, WIDE)
    for c in range(last - first):
        score = load_first(scores, (slot + c, at), WIDE, count) + bias[first + c]
        store(tile, (c, 0), score)
        top = if_less(top, score, score, top)
    for c in range(last - first):
        term = exponential(load(tile, (c, 0), WIDE) - top)
        store(tile, (c, 0), term)
        total += term
    return top, total


@kernel
def share_out(
    scores: Floats, spans: Ints, bias: Floats, weights: Floats, tops: Floats, totals: Floats
) -> None:
    """Split each row's weight among its components, in place of `scores`.

    The row's log likelihood is `tops + log(totals)`.
    """
    tile = scratch(len(scores), WIDE)
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for at in range(start, stop, WIDE):
            count = stop - at
            top, total = _exponentiate(scores, 0, at, count, bias, first, last, tile)
            store_first(tops, (at,), top, count)
            store_first(totals, (at,), total, count)
            scale = load_first(weights, (at,), WIDE, count) / total
            for c in range(last - first):
                term = load(tile, (c, 0), WIDE)
                share = if_less(term, _NEGLIGIBLE, 0.0, term * scale)
                store_first(scores, (c, at), share, count)


@kernel
def pool(scores: Floats, bounds: Ints, bias: Floats, tops: Floats, totals: Floats) -> None:
    """The log-sum-exp of `scores + bias` over each class's components is `tops + log(totals)`."""
    tile, n = scratch(len(scores), WIDE), scores.shape[1]
    for g in range(len(bounds) - 1):
        first, last = bounds[g], bounds[g + 1]
        for at in range(0, n, WIDE):
            top, total = _exponentiate(scores, first, at, n - at, bias, first, last, tile)
            store_first(tops, (g, at), top, n - at)
            store_first(totals, (g, at), total, n - at)


@kernel
def softmax(scores: Floats, bias: Floats, out: Floats) -> int:
    """Write the softmax of `scores + bias` (k, n) to `out` (n, k).

    Returns how many rows had no finite score; they are left as NaN.
    """
    k, n = scores.shape
    tile, zero, failed = scratch(padded(k), WIDE), 0, 0
    for at in range(0, n, WIDE):
        _, total = _exponentiate(scores, zero, at, n - at, bias, zero, k, tile)
        for i in range(min(WIDE, n - at)):
            failed += not lane(total, i) > 0
        for c in range(k):
            store(tile, (c, 0), load(tile, (c, 0), WIDE) / total)
        for i in range(0, min(WIDE, n - at), LANES):
            for c in range(0, k, LANES):
                square = (
                    load(tile, (c, i), LANES),
                    load(tile, (c + 1, i), LANES),
                    load(tile, (c + 2, i), LANES),
                    load(tile, (c + 3, i), LANES),
                    load(tile, (c + 4, i), LANES),
                    load(tile, (c + 5, i), LANES),
                    load(tile, (c + 6, i), LANES),
                    load(tile, (c + 7, i), LANES),
                )
                lines = transposed(square)
                for offset in range(LANES):
                    if at + i + offset < n:
                        store_first(out, (at + i + offset, c), lines[offset], k - c)
    return failed
