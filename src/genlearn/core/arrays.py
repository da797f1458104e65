"""Array types, weighted summaries of columns, and arithmetic that must not warn at a zero."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Seed = int | np.random.Generator | np.random.SeedSequence | None

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: ArrayLike = 0.0) -> Floats:
    """`top / bottom` where `bottom` is positive, and `otherwise` where it is not."""
    positive = np.greater(bottom, 0)
    quotient = np.divide(top, np.where(positive, bottom, 1.0))
    return np.where(positive, quotient, otherwise)


def safe_log(x: ArrayLike) -> Floats:
    """The logarithm, with -inf at zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(x), dtype=np.float64)


def rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def jittered_sample(n: int, most: int) -> Ints:
    """At most `most` of `n` positions in ascending order, one from each run of equal length.

    Every k-th row would miss whole kinds of row where those take turns, as before and after do.
    Multiples of the golden ratio keep in step with no period, and need no seed.
    """
    starts = np.arange(0, n, step := max(-(-n // most), 1))
    shares = np.arange(len(starts)) * _GOLDEN_RATIO % 1
    return np.asarray(starts + shares * np.minimum(step, n - starts) // 1, np.int64)


def pad(array: Floats, *shape: int) -> Floats:
    """A C-ordered copy of the given, larger shape, with zeros after the values."""
    out = np.zeros(shape)
    out[tuple(slice(size) for size in array.shape)] = array
    return out


def row_keys(cells: Floats) -> NDArray[np.void]:
    """Each row as bytes, which equal rows share whatever the sign of a 0 or the bits of a NaN."""
    plain = np.ascontiguousarray(np.where(np.isnan(cells), np.nan, cells + 0.0))
    return plain.view(f"V{plain.itemsize * plain.shape[1]}")[:, 0]


def require_shape(name: str, array: NDArray[Any], *shape: int) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, where {shape} is needed.")


def require_finite(name: str, array: ArrayLike, least: float = -np.inf) -> None:
    values = np.asarray(array, dtype=np.float64)
    if (wrong := ~(np.isfinite(values) & (values >= least))).any():
        raise ValueError(f"There is a value of {values[wrong][0]} in {name}.")


def require_indices(name: str, indices: NDArray[Any], count: Any) -> None:
    """Raise unless these are whole numbers from 0 and below `count`, which may be one for each."""
    if indices.ndim != 1 or ((indices < 0) | (indices >= count)).any():
        raise ValueError(f"Some of {name} are out of range.")


def require_shares(name: str, shares: Floats, totals: Any, or_none: bool = False) -> None:
    """Raise unless no share is negative and all their `totals` are 1, or with `or_none` 0."""
    require_finite(name, shares, least=0)
    if not ((abs(totals - 1) < 1e-6) | (or_none & (totals == 0))).all():
        raise ValueError(f"Some of {name} do not add up to 1.")


def average(x: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return np.asarray(x.mean(axis=0))
    return np.asarray((x * weights).sum(axis=0) / weights.sum(axis=0))


def mean_and_variance(x: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The second pass corrects the mean's rounding, so a constant column has variance 0."""
    mean = average(x, weights)
    mean = mean + average(x - mean, weights)
    return mean, average((x - mean) ** 2, weights)


def extremes(x: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The least and the greatest value that has any weight."""
    if weights is None:
        return x.min(axis=0), x.max(axis=0)
    counted = weights > 0
    return np.where(counted, x, np.inf).min(axis=0), np.where(counted, x, -np.inf).max(axis=0)


def quantiles(x: Floats, weights: Floats | None, *shares: float) -> Floats:
    """A row for each share. One that falls between two values gets their midpoint."""
    if weights is None:
        return np.asarray(np.quantile(x, shares, axis=0, method="averaged_inverted_cdf"))
    x, weights = np.broadcast_arrays(x, weights)
    order = np.argsort(x, axis=0)
    x, running = np.take_along_axis(x, order, 0), np.take_along_axis(weights, order, 0).cumsum(0)

    def first_beyond(share: float) -> Floats:
        rows = (running > share * running[-1]).argmax(axis=0)
        return np.asarray(np.take_along_axis(x, rows[None], 0)[0])

    return np.array([(first_beyond(p - 1e-13) + first_beyond(p + 1e-13)) / 2 for p in shares])


def point_masses(counts: Ints) -> Bools:
    """Which ascending values have five rows more than their eight neighbours together."""
    return np.asarray(counts >= 5 + np.convolve(counts, np.ones(9))[4:-4] - counts)
