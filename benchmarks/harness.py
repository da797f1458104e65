"""Timing, and printing results as Markdown."""

import os
import platform
import statistics
import time
from importlib.metadata import version


def race(*calls, repeats=5, loops=1):
    """The median seconds of each call, after a warm-up. They take turns, to share any noise."""
    for call in calls:
        call()
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, own in zip(calls, times, strict=True):
            # A peer's BLAS threads spin for a while after it returns, and would slow the next.
            time.sleep(0.15)
            start = time.perf_counter()
            for _ in range(loops):
                call()
            own.append((time.perf_counter() - start) / loops)
    return [statistics.median(own) for own in times]


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    value = seconds * scale
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def print_table(header, rows):
    """Print each row as it comes, so that a long run shows its progress."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", *packages))
    python = platform.python_version()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {python}, {versions}")
