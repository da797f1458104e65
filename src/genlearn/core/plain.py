"""Users' values as harmless text and as strict JSON.

The command line needs these before it loads NumPy, so this module does without it.
"""

import math
import unicodedata
from collections.abc import Container, Mapping, Sequence
from typing import Any

# These reorder the text that follows them.
_OVERRIDES = ("LRO", "RLO", "LRE", "RLE", "PDF", "LRI", "RLI", "FSI", "PDI")


def _harmless(c: str) -> bool:
    # Many scripts need joiners and spaces that Python does not count as printable.
    silent = unicodedata.category(c) in ("Cf", "Zs")
    return c.isprintable() or (silent and unicodedata.bidirectional(c) not in _OVERRIDES)


def printable(value: object) -> str:
    r"""Text with its control characters spelled out: terminals obey them, and SVG refuses them.

    >>> print(printable("red\x1b[31m"))
    red\x1b[31m
    """
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if _harmless(c) else repr(c)[1:-1] for c in text)


def json_ready(value: Any) -> Any:
    """Arrays and frames become lists, NaN None, and an infinity or any other object its text.

    >>> json_ready({1: (math.nan, -math.inf, 0.5)})
    {'1': [None, '-inf', 0.5]}
    """
    if hasattr(value, "to_dicts"):
        value = value.to_dicts()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def aligned(lines: Sequence[Sequence[str]], left: Container[int]) -> list[str]:
    """Lines of cells in columns, of which those not in `left` stand to the right."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(j: int, cell: str) -> str:
        gap = " " * (widths[j] - cell_len(cell))
        return cell + gap if j in left else gap + cell

    return ["  ".join(padded(*pair) for pair in enumerate(line)).rstrip() for line in lines]
