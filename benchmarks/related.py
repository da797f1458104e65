"""How well synthetic related tables pass for real: python -m benchmarks.related FOLDER

The folder's CSV files are fitted with no key stated, and a new set is audited against them.
"""

import sys
import warnings
from pathlib import Path

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table, timed


def tables(folder):
    real = {path.stem: gl.read_table(path) for path in sorted(folder.glob("*.csv"))}
    related, fitting = timed(gl.RelatedDensity(random_state=0, n_threads=1).fit, real)
    new, drawing = timed(related.sample, rng=0)
    result, auditing = timed(gl.audit, real, new)
    print(result, end="\n\n", flush=True)
    steps = {"fit": (real, fitting), "draw": (new, drawing), "audit": (new, auditing)}
    lines = [
        [step, f"{sum(map(len, found.values())):,}", duration(seconds)]
        for step, (found, seconds) in steps.items()
    ]
    print_table(["step", "rows", "processor time"], lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print_machine()
    tables(Path(sys.argv[1]))
