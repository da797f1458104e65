"""Long work reports its steps here, to a display that a caller may replace."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from genlearn.core.plain import printable

_Result = TypeVar("_Result")

Advance = Callable[[], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

# Seconds, after which someone who waits in a terminal or a notebook is told how far work is.
_PATIENCE = 5.0


@contextmanager
def _line(description: str, steps: int | None) -> Iterator[Advance]:
    start, done, shown, text = time.monotonic(), 0, -1, ""

    def advance() -> None:
        nonlocal done, shown, text
        done, seconds = done + 1, time.monotonic() - start
        if seconds > _PATIENCE and int(seconds) > shown:
            count = f"{done:,} of {steps:,}" if steps else f"step {done:,}"
            shown, text = int(seconds), f"{printable(description)}: {count}".ljust(len(text))
            print(text, end="\r", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if text:
            print(" " * len(text), end="\r", file=sys.stderr, flush=True)


def _if_watched(description: str, steps: int | None) -> AbstractContextManager[Advance]:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if watched and threading.current_thread() is threading.main_thread():
        return _line(description, steps)
    return nullcontext(lambda: None)


_display: ContextVar[Display | None] = ContextVar("display", default=_if_watched)


def task(description: str, steps: int | None = None) -> AbstractContextManager[Advance]:
    """A stretch of work; call what it yields after each step."""
    display = _display.get()
    return display(description, steps) if display else nullcontext(lambda: None)


def tracked(
    description: str, results: Iterable[_Result], steps: int | None = None
) -> Iterator[_Result]:
    """`results`, which are worked out as they are taken, each as one step of a task."""
    with task(description, steps) as advance:
        for result in results:
            yield result
            advance()


def collected(description: str, results: Iterable[_Result], steps: int) -> list[_Result]:
    return list(tracked(description, results, steps))


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
