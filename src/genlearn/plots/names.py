"""Users' names, made fit for a figure."""

from collections.abc import Sequence

from genlearn.plain import printable


def short(name: object, most: int = 18) -> str:
    """A long name loses its middle, as such names often differ only at the end.

    >>> short("systolic pressure at rest")
    'systolic … at rest'
    """
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def all_short(names: Sequence[object]) -> list[str]:
    """Names that shortening would make alike are told apart by their places."""
    texts = list(map(short, names))
    return [f"{own} ({at + 1})" if texts.count(own) > 1 else own for at, own in enumerate(texts)]
