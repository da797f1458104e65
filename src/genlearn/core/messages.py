"""Warnings, and how users' values are shown in them and in errors."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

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
    found += [own.message for own in caught if issubclass(own.category, UserWarning)]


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
