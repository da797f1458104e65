"""Timing, peak memory, and printing results as Markdown."""

import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def race(*calls, repeats=5, loops=1, clock=time.process_time):
    """The median seconds of each call, after a warm-up. They take turns, to share any noise."""
    for call in calls:
        call()
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, seconds in zip(calls, times, strict=True):
            start = clock()
            for _ in range(loops):
                call()
            seconds.append((clock() - start) / loops)
    return [statistics.median(seconds) for seconds in times]


def timed(function, *arguments, **options):
    """The result, and its processor seconds."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def time_command(*arguments):
    """The processor seconds of one command of this clone's genlearn."""
    command = [sys.executable, "-m", "genlearn", *map(str, arguments)]
    # An installed package has its bytecode, and so should this one.
    environment = os.environ | {"PYTHONPATH": str(SOURCE), "PYTHONDONTWRITEBYTECODE": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, check=False, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2])


def peak_bytes():
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux getrusage would carry over the parent's peak.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def table_paths(places):
    """The files that are named, and those in the folders that are."""
    return [path for at in places for path in (sorted(at.iterdir()) if at.is_dir() else [at])]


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
