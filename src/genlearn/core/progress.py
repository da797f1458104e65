"""Long work reports its steps here. Nothing is shown unless a caller installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, steps: int | None = None) -> AbstractContextManager[Advance]:
    """A stretch of work; call what it yields after each step."""
    display = _display.get()
    return display(description, steps) if display else nullcontext(lambda: None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
