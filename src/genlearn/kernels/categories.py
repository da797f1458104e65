"""Categorical columns: codes, counts and log probabilities. See `tiles` for `spans`.

A cell holds its level's code, or NaN. The levels of all columns lie along one axis, where
those of column `j` start at `offsets[j]`.
"""

import numpy as np
from numpy.typing import NDArray

from genlearn.kernels.compiling import Bools, Floats, Ints, kernel
from genlearn.kernels.tiles import look_ahead
from genlearn.kernels.vectors import LANES, lane, load, splat

SMALL = 256


@kernel
def add_counts(
    x: Floats, rows: Ints, spans: Ints, weights: Floats, offsets: Ints, counts: Floats
) -> None:
    """Add each row's weight to `counts` (k, levels)."""
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            for at in range(start, stop):
                look_ahead(x, rows, at, 0, x.shape[1])
                weight, row = weights[c - first, at], rows[at]
                if weight > 0:
                    for j in range(x.shape[1]):
                        if x[row, j] >= 0:
                            counts[c, np.uint64(offsets[j] + np.int64(x[row, j]))] += weight


@kernel
def add_looked_up(
    x: Floats, rows: Ints, spans: Ints, offsets: Ints, table: Floats, out: Floats
) -> None:
    """Add the lines of `table` (levels, k and a vector of padding) that each row's cells name."""
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last, LANES):
            for at in range(start, stop):
                row, total = np.uint64(rows[at]), splat(0.0, LANES)
                for j in range(x.shape[1]):
                    if x[row, j] >= 0:
                        total += load(table, (offsets[j] + np.int32(x[row, j]), c), LANES)
                for offset in range(min(LANES, last - c)):
                    out[c - first + offset, at] += lane(total, offset)


@kernel
def mark_codes(codes: NDArray[np.integer], seen: Bools) -> None:
    """Set `seen[code]` for each code; -1 marks the last entry."""
    for code in codes:
        seen[code] = True


@kernel
def mark_small(x: NDArray[np.number], seen: Bools) -> None:
    """Mark in `seen` (d, SMALL + 1) the whole numbers below SMALL; all others mark the last."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            value = x[i, j]
            if 0 <= value < SMALL and value == np.int64(value):
                seen[j, np.uint64(value)] = True
            elif value == value:
                seen[j, SMALL] = True


@kernel
def copy_codes(x: NDArray[np.integer], widths: Ints, cells: Floats) -> bool:
    """Copy whole numbers into `cells`, and say whether all are codes of their columns' levels."""
    wrong = False
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            cells[i, j] = x[i, j]
            wrong |= bool(np.uint64(x[i, j]) >= np.uint64(widths[j]))
    return not wrong


@kernel
def recode_small(cells: Floats, columns: Ints, codes: Floats, strays: Floats) -> None:
    """Replace numbers by `codes[position, number]`. One without a code is noted in `strays`."""
    for i in range(len(cells)):
        for position in range(len(columns)):
            j = np.uint64(columns[position])
            value, code = cells[i, j], np.nan
            if 0 <= value < SMALL and value == np.int64(value):
                code = codes[position, np.uint64(np.int64(value))]
            if code != code and value == value:
                strays[position] = value
            cells[i, j] = code
