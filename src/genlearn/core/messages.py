"""Warnings, and how users' values are shown in them and in errors."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_PACKAGE = str(Path(__file__).parents[1])


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line of the call stack that is the user's own."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def show(value: object) -> str:
    """A short literal for a value, with control characters escaped."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else text[:56] + "..." + text[-1]


def show_all(values: Iterable[object], most: int = 8) -> str:
    """A comma-separated list of the first few values."""
    listed = list(values)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(show, listed[:most])) + rest


def suggest(value: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    by_text = {str(choice).casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(value).casefold(), by_text, n=1, cutoff=0.7)
    if near:
        return f"Did you mean {show(by_text[near[0]])}?"
    return f"Choose from {show_all(by_text.values(), most=24)}."


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    listed = list(choices)
    if not isinstance(value, str | bool | np.bool_ | None) or value not in listed:
        raise ValueError(f"{option} cannot be {show(value)}. {suggest(value, listed)}")
