"""Summaries on standard output: plain text in which users' words stay words, or JSON."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from genlearn.core.plain import aligned, json_ready, printable


def one_line(message: str) -> str:
    return printable(" ".join(line.strip() for line in message.split("\n") if line.strip()))


def say(text: object = "") -> None:
    """Print a line or several."""
    print("\n".join(map(printable, str(text).split("\n"))))


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """
    >>> counted(1, "row"), counted(1200, "class", "classes")
    ('1 row', '1,200 classes')
    """
    return f"{figure(count)} {noun if count == 1 else plural or noun + 's'}"


def figure(value: object) -> str:
    """A cell of a summary: a number to four digits or to its units, and nothing for none.

    >>> [figure(value) for value in (0.012345, 12345.6, 3.0, 1e-9, None)]
    ['0.01235', '12,346', '3', '1e-09', '']
    """
    if value is None or value != value:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return printable(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _is_figure(cell: str) -> bool:
    return re.fullmatch(r"([-+]?[\d,.]+(e[-+]\d+)?%?|-?inf)?", cell) is not None


def say_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, with figures to the right. No cell is cut or wrapped."""
    lines = [[printable(name) for name in header], *([figure(c) for c in row] for row in rows)]
    left = [j for j in range(len(header)) if not all(_is_figure(line[j]) for line in lines[1:])]
    for line in aligned(lines, left):
        print(f"  {line}".rstrip())


def say_json(summary: Any) -> None:
    """Print strict JSON. Arrays and frames become lists, NaN null, and infinity "inf"."""
    print(json.dumps(json_ready(summary), indent=2, allow_nan=False))
