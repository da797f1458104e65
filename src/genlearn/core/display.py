"""A titled table with remarks, as plain text and as HTML."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.plain import aligned, printable


def number(value: float, error: float = np.nan, digits: int = 6) -> str:
    """`digits` of a value, and more where its standard error shows that they count."""
    if np.isnan(value):
        return "n/a"
    if 0 < error < abs(value) < np.inf:
        digits = min(max(digits, int(np.log10(abs(value) / error)) + 3), 17)
    return f"{value:.{digits}g}"


@dataclass(frozen=True)
class Display:
    """The columns `left` are words, and the others numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    remarks: Sequence[str] = ()
    left: tuple[int, ...] = (0,)

    def text(self) -> str:
        table = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        lines = aligned(table, self.left)
        parts = [printable(self.title)], lines, list(map(printable, self.remarks))
        return "\n\n".join("\n".join(part) for part in parts if part)

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ("left" if j in self.left else "right" for j in range(len(cells)))
            inner = (
                f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(inner)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        remarks = "".join(f"<p>{html.escape(remark)}</p>" for remark in self.remarks)
        # Without these classes, Jupyter typesets whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self.title)}</b></p>'
            f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>"
            f"{remarks}</div>"
        )


class Displayed:
    """A result that prints, and shows in a notebook, as its `display`."""

    def display(self) -> Display:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.display().text()

    def _repr_html_(self) -> str:
        return self.display().html()
