"""Refusing to use Polars in a forked process, where Polars would wait for threads that are gone."""

import contextlib
import os
import re
import sys
from pathlib import Path

_WORKER = re.compile(r"polars-\d|rayon|async-exec|tokio")
_had_workers = _lost_workers = False


def _has_workers() -> bool:
    """Polars starts them at its first work. Only Linux shows whether it has."""
    if "polars" not in sys.modules:
        return False
    threads = list(Path("/proc/self/task").glob("*/comm"))
    for thread in threads:
        with contextlib.suppress(OSError):
            if _WORKER.match(thread.read_text(errors="replace")):
                return True
    return not threads


def _before_fork() -> None:
    global _had_workers
    _had_workers = _has_workers()


def _after_fork() -> None:
    global _lost_workers
    _lost_workers |= _had_workers


def require_polars_threads() -> None:
    if _lost_workers:
        raise RuntimeError(
            "This process was forked from one that had used Polars, so a call that needs it "
            'would hang. Start processes by "spawn", as in '
            'multiprocessing.get_context("spawn").Pool(), or use threads.'
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
