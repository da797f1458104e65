"""The checks of the options that both kinds of study take."""

import numbers
from collections.abc import Iterable
from typing import Any

from genlearn.core.messages import show


def as_count(option: str, value: Any, least: int) -> int:
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    if not whole or value < least:
        raise ValueError(f"{option} must be a whole number from {least}, not {show(value)}.")
    return int(value)


def as_sizes(sizes: Any, least: int) -> list[int]:
    """One size or several, ascending and each once."""
    several = isinstance(sizes, Iterable) and not isinstance(sizes, str)
    listed = {as_count("Each of sizes", size, least) for size in (sizes if several else [sizes])}
    if not listed:
        raise ValueError("sizes is empty. Give one or more, such as [10, 100].")
    return sorted(listed)
