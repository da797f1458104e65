"""Measures every figure of docs/benchmarks.md, and writes each benchmark's output to a file.

The longest benchmarks start first, each on one thread. Those that are timed by the clock come last,
one at a time. One that lacks a peer or its tables is skipped, and one that fails stops no other.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import duration, print_table
from benchmarks.runs import BUILT, ROOT, runs

# Idle threads of BLAS and OpenMP spin, which would count as processor time.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


def start(*arguments, **streams):
    command = [sys.executable, "-u", "-m", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | ONE_THREAD, **streams)


def perform(run, folder):
    """The run's name, its outcome and its processor seconds."""
    with (folder / f"{run.name}.md").open("w") as output:
        print(f"`{run}`\n", file=output, flush=True)
        if lacking := run.lacking():
            outcome, seconds = f"skipped, for want of {', '.join(lacking)}", 0
        else:
            process = start(*run.command(), stdout=output, stderr=subprocess.STDOUT)
            _, status, usage = os.wait4(process.pid, 0)
            outcome, seconds = "failed" if status else "done", usage.ru_utime + usage.ru_stime
        print(f"\n{outcome}", file=output)
    print(f"{time.strftime('%H:%M:%S')} {run.name}: {outcome}", flush=True)
    return run.name, outcome, seconds


def chosen_runs(parser, options):
    known = {run.name: run for run in runs(options.large.resolve())}
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no benchmark is named {', '.join(unknown)}; --list shows them all")
    usual = [name for name, run in known.items() if options.list or not run.on_request]
    chosen = [known[name] for name in dict.fromkeys(options.names or usual)]
    return sorted(chosen, key=lambda run: -run.seconds)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, all but the slowest rivals")
    parser.add_argument("--jobs", type=int, default=1, help="how many run at once")
    parser.add_argument("--large", type=Path, default=BUILT, help="of benchmarks.large_tables")
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "benchmarks")
    parser.add_argument("--list", action="store_true", help="show the commands, and run nothing")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    chosen = chosen_runs(parser, options)
    if options.list:
        lines = (
            [
                run.name + " (on request)" * run.on_request,
                run.seconds,
                ", ".join(run.lacking()),
                run,
            ]
            for run in chosen
        )
        print_table(["name", "seconds, about", "lacks", "command"], lines)
        return 0
    options.output.mkdir(parents=True, exist_ok=True)
    start("tests.compile_kernels").wait()
    with ThreadPoolExecutor(options.jobs) as pool:
        together = [run for run in chosen if not run.alone]
        results = list(pool.map(lambda run: perform(run, options.output), together))
    results += [perform(run, options.output) for run in chosen if run.alone]
    results.append(("all", f"in {options.output}", sum(seconds for *_, seconds in results)))
    lines = ([name, outcome, duration(seconds)] for name, outcome, seconds in results)
    print_table(["benchmark", "outcome", "processor time"], lines)
    return any(outcome == "failed" for _, outcome, _ in results)


if __name__ == "__main__":
    sys.exit(main())
