"""Cutting delimited text between its rows, which may have line ends within quoted cells."""

import re
from typing import Any

# A quote that is still open so far beyond a piece's end is a slip.
_LONGEST_CELL = 2**26
# Quotes that come in pairs leave a cell as open or as closed as it was.
_ODD_QUOTES = re.compile(rb'"(?<!"")(?:"")*+(?!")')


def _encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _ends_open(lines: bytes, separator: bytes, starts_open: bool) -> bool:
    """Whether whole lines end within a quoted cell.

    A quote where a cell could start opens one or closes one. Any other closes one or stands for
    inches, so no cell is open after it: only the quotes since the last such need a look.
    """
    end, flips = len(lines), False
    while (last := lines.rfind(b'"', 0, end)) >= 0:
        start = lines.rfind(b"\n", 0, max(last - 4096, 0)) + 1
        for quote in reversed(list(_ODD_QUOTES.finditer(lines, start, last + 1))):
            before = quote.start()
            while before and lines[before - 1 : before] == b" " != separator:
                before -= 1
            if before and lines[before - 1 : before] not in (separator, b"\n", b"\r"):
                return flips
            flips = not flips
        end = start
    return flips != starts_open


def next_piece(stream: Any, size: int, separator: str) -> bytes:
    """Whole rows of about `size` bytes: the piece ends at a line's end, and outside any quotes."""
    parts = [_encoded(stream.read(size) + stream.readline())]
    is_open, beyond = False, 0
    while parts[-1] and beyond < _LONGEST_CELL:
        if not (is_open := _ends_open(parts[-1], separator.encode(), is_open)):
            break
        parts.append(_encoded(stream.readline()))
        beyond += len(parts[-1]) + 64
    return b"".join(parts)
