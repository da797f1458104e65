"""The checks of the options that both kinds of study take."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from genlearn.core.options import require_count


def as_count(option: str, value: Any, least: int) -> int:
    """Sizes run to millions, and so may be written as 1e6."""
    whole = isinstance(value, float | np.floating) and value % 1 == 0
    count = int(value) if whole else value
    require_count(option, count, least)
    return int(count)


def as_sizes(sizes: Any, least: int) -> list[int]:
    """One size or several, ascending and each once."""
    several = isinstance(sizes, Iterable) and not isinstance(sizes, str)
    listed = {as_count("Each of sizes", size, least) for size in (sizes if several else [sizes])}
    if not listed:
        raise ValueError("sizes is empty. Give one or more, such as [10, 100].")
    return sorted(listed)
