"""Row-by-row methods on tables that are not in memory."""

from collections.abc import Callable
from typing import Any, TypeVar

_Method = TypeVar("_Method", bound=Callable[..., Any])


def rowwise(method: _Method) -> _Method:
    """Marks a method `(self, X, ...)` whose answer for a row depends on that row alone."""
    return method
