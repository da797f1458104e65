"""Users' names, made fit for a figure or a page."""

import unicodedata
from collections.abc import Sequence

# These reorder the text that follows them, which is not the name's own.
_OVERRIDES = ("LRO", "RLO", "LRE", "RLE", "LRI", "RLI", "FSI")


def _harmless(c: str) -> bool:
    # Many scripts need joiners and spaces that Python does not count as printable.
    silent = unicodedata.category(c) in ("Cf", "Zs")
    return c.isprintable() or (silent and unicodedata.bidirectional(c) not in _OVERRIDES)


def legible(name: object) -> str:
    """Text with its control characters spelled out, since HTML and SVG cannot hold them."""
    text = str(name)
    return (
        text if text.isprintable() else "".join(c if _harmless(c) else repr(c)[1:-1] for c in text)
    )


def short(name: object, most: int = 18) -> str:
    """A long name loses its middle, as such names often differ only at the end.

    >>> short("systolic pressure at rest")
    'systolic … at rest'
    """
    text = legible(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def all_short(names: Sequence[object]) -> list[str]:
    """Names that shortening would make alike are told apart by their places."""
    texts = list(map(short, names))
    return [f"{own} ({at + 1})" if texts.count(own) > 1 else own for at, own in enumerate(texts)]
