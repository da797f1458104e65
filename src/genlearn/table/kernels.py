"""Compiled loops over users' layouts: levels into codes, and compressed sparse rows.

An encoded cell holds its level's code, or NaN. In a sparse matrix, row `i` has the cells
`values[starts[i]:starts[i + 1]]`, and the same stretch of `columns` says where they stand.
"""

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.compiling import kernel
from genlearn.core.kernels.vectors import LANES, lane, load_first, splat

SMALL = 256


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


Places = NDArray[np.integer]
Values = NDArray[np.number]


@kernel
def check_stored(starts: Places, columns: Places, values: Values, width: int) -> tuple[bool, int]:
    """Whether each cell is stored at most once and inside; how many are below 0 or not finite."""
    last_row, odd, falls = np.full(width, -1, np.int32), 0, 0
    first, last = np.uint64(starts[0]), np.uint64(starts[-1])
    if first > last or last > min(len(columns), len(values)):
        return False, odd
    outside = 0
    for at in range(first, last):
        outside += (columns[at] < 0) | (columns[at] >= width)
        odd += not ((values[at] >= 0) & (values[at] < np.inf))
    for at in range(first + np.uint64(1), last):
        falls += columns[at] <= columns[at - np.uint64(1)]
    for i in range(len(starts) - 1):
        if outside or not starts[i] <= starts[i + 1] <= starts[-1]:
            return False, odd
        if starts[0] < starts[i] < starts[i + 1]:
            falls -= columns[starts[i]] <= columns[starts[i] - 1]
    # Columns that ascend within every row cannot repeat.
    for i in range(len(starts) - 1 if falls else 0):
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            if last_row[np.uint64(columns[at])] == i:
                return False, odd
            last_row[np.uint64(columns[at])] = i
    return True, odd


@kernel
def add_totals(
    starts: Places,
    columns: Places,
    values: Values,
    presence: bool,
    rows: Ints,
    spans: Ints,
    weights: Floats,
    totals: Floats,
) -> None:
    """Add each row, times its weight, to `totals` (k, d). With `presence`, a value is 0 or 1."""
    for g in range(len(spans)):
        start, stop, first, last = spans[g, 0], spans[g, 1], spans[g, 2], spans[g, 3]
        for c in range(first, last if stop > start else first):
            for place in range(start, stop):
                weight, i = weights[c - first, place], rows[place]
                if weight > 0:
                    for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                        value = np.float64(values[at] > 0) if presence else np.float64(values[at])
                        totals[c, np.uint64(columns[at])] += weight * value


@kernel
def add_products(
    starts: Places, columns: Places, values: Values, presence: bool, table: Floats, out: Floats
) -> None:
    """Add to `out` (k, n) the rows times `table` (d, k). A zero adds nothing, even against -inf."""
    k, n = out.shape
    for i in range(n):
        for c in range(0, k, LANES):
            total = splat(0.0, LANES)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                if values[at] > 0:
                    value = 1.0 if presence else np.float64(values[at])
                    total += load_first(table, (np.int64(columns[at]), c), LANES, k - c) * value
            for offset in range(min(LANES, k - c)):
                out[c + offset, i] += lane(total, offset)
