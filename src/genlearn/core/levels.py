"""Class labels and category levels: their order, and matching them across types."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from genlearn.core.arrays import Ints

Level = Hashable


def plain(level: Any) -> Any:
    """The Python value of a NumPy scalar."""
    if isinstance(level, np.datetime64) and level.dtype != "datetime64[D]":
        level = level.astype("datetime64[us]")
    return level.item() if isinstance(level, np.generic) else level


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Distinct levels, sorted, so that no result depends on which came first."""
    distinct: list[Any] = list(dict.fromkeys(map(plain, levels)))
    try:
        return tuple(sorted(distinct))
    except TypeError:
        return tuple(sorted(distinct, key=lambda level: (type(level).__name__, str(level))))


def _spelling(level: Level) -> Hashable:
    """What a level has in common with its text: 1, 1.0 and "1"; True and "true"."""
    text = level.decode(errors="replace") if isinstance(level, bytes) else str(level)
    if text.lower() in ("true", "false"):
        return text.lower()
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        return text


def positions(values: Iterable[Level], levels: Sequence[Level]) -> Ints:
    """Where each value stands in `levels`, or -1.

    Files, JSON keys and command lines hold only text, so text also matches a level of another
    type that is spelled the same. Two texts match only when equal: "01" is not "1".
    """
    exact = {level: position for position, level in enumerate(levels)}
    listed = list(values)
    found = [exact.get(value, -1) for value in listed]
    if -1 in found:
        spelled = {(type(x) is str, _spelling(x)): position for x, position in exact.items()}
        found = [
            spelled.get((type(value) is not str, _spelling(value)), -1) if at < 0 else at
            for value, at in zip(listed, found, strict=True)
        ]
    return np.array(found, dtype=np.int64)
