"""Whether a target's numbers are a quantity, to be regressed on, or stand for classes."""

import functools
import math
import re

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.table.screening import is_key

MOST_CLASSES = 20
_NAMED_AS_CODE = re.compile(
    r"(?i)(.*[\W_])?(\w*code|zip|class|label|category|type|group|cluster|icd\d*|drg)([\W_].*)?"
)
# Codes are few enough for each to have so many rows, on average.
_ROWS_A_CODE, _MOST_SCATTERED = 10, 100


def _is_smooth(counts: Ints) -> bool:
    """Whether neighbouring values are about equally common, and distant ones are not."""
    roots = np.sqrt(counts)
    return bool(np.mean(np.diff(roots) ** 2) < 0.5 * roots.var())


def may_be_classes(name: str, values: Floats, n_rows: int) -> bool:
    """Whether the ascending distinct `values` can be taken for classes, if the user says so."""
    count = len(values)
    if count <= MOST_CLASSES:
        return True
    if _NAMED_AS_CODE.fullmatch(name) or is_key(name):
        return True
    if (values % 1).any():
        return False
    # Hundreds of codes are counted from about zero, and hundreds of prices are not.
    first = min(values[0], 0) if count > _MOST_SCATTERED else values[0]
    if values[-1] - first <= 3 * count:
        return True
    # Prices, unlike codes, come in round steps.
    is_rounded = functools.reduce(math.gcd, map(int, np.diff(values))) > 1
    return count <= _MOST_SCATTERED and n_rows >= _ROWS_A_CODE * count and not is_rounded


def is_quantity(name: str, cells: Floats) -> bool:
    """Whether a target is better taken for a quantity, where the user has not said."""
    values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
    if len(values) <= 2 or _NAMED_AS_CODE.fullmatch(name) or is_key(name):
        return False
    if (values % 1).any() or not may_be_classes(name, values, int(counts.sum())):
        return True
    if len(values) <= MOST_CLASSES:
        return False
    steps = np.diff(values)
    # Codes are numbered from 0 or 1, or lie in blocks. A count or an age fills its range.
    is_numbering = values[0] in (0, 1) and (steps == 1).all()
    return _is_smooth(counts) or bool(
        not is_numbering and steps.sum() <= 3 * steps.min() * len(steps)
    )
