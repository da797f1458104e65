"""Warnings, users' values in messages, and titled tables as plain text and as HTML."""

import difflib
import html
import inspect
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from genlearn.core.plain import aligned, printable

# A context manager of the package runs under a frame of contextlib.
_NOT_THE_USERS = str(Path(__file__).parents[1]), inspect.getfile(contextmanager)


class BatchWarning(UserWarning):
    """A warning that each batch of rows may give, with its own count or examples."""

    def __init__(self, message: str, topic: str = "") -> None:
        super().__init__(message)
        self.topic = topic


class RowError(ValueError):
    """An error that numbers a row within the frame at hand."""


@contextmanager
def counting_from(start: int) -> Iterator[None]:
    """Have errors about a frame's rows say where that frame stands in its table."""
    try:
        yield
    except RowError as error:
        if not start:
            raise
        raise ValueError(f"After the first {start:,} rows: {error}") from None


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line of the call stack that is the user's own."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[list[Warning]]:
    """A list that has the block's warnings to users once it ends, in place of showing them."""
    found: list[Any] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield found
    found += [warning.message for warning in caught if issubclass(warning.category, UserWarning)]


def show(value: object) -> str:
    """A short literal for a value, with control characters escaped."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else text[:56] + "..." + text[-1]


def show_all(values: Iterable[object], most: int = 8) -> str:
    """A comma-separated list of the first few values."""
    listed = list(values)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(show, listed[:most])) + rest


def suggest(value: object, choices: Iterable[object], otherwise: str = "") -> str:
    """A sentence that offers the nearest of `choices`, or else says `otherwise` or lists them."""
    by_text = {str(choice).casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(value).casefold(), by_text, n=1, cutoff=0.7)
    if near:
        return f"Did you mean {show(by_text[near[0]])}?"
    if otherwise:
        return otherwise
    return f"Choose from {show_all(by_text.values(), most=24)}."


def formatted(value: float | None, form: str) -> str:
    return "n/a" if value is None or np.isnan(value) else format(value, form)


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
        return "\n\n".join("\n".join(part) for part in parts if any(part))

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
