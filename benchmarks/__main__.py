"""`python -m benchmarks [NAME...]`: the benchmarks behind the manual's headline figures."""

import os
import subprocess
import sys

from tests.support import DATA

LARGER, NUMERIC = DATA / "larger", DATA / "regression"
RUNS = {
    "speed": [[]],
    "features": [[]],
    "accuracy": [[DATA / "classification"]],
    "tables": [
        ["classify", LARGER],
        ["regress", NUMERIC],
        ["synthesize", LARGER, NUMERIC],
        ["impute", LARGER, NUMERIC],
    ],
}
# Idle threads of BLAS and OpenMP spin, which would count as processor time.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}

for name in sys.argv[1:] or RUNS:
    for arguments in RUNS.get(name, [[]]):
        if arguments and not DATA.exists():
            print(f"{name} needs the public tables: set GENLEARN_DATA to their folder.")
            break
        command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
        subprocess.run(command, check=True, env=ONE_THREAD | os.environ)
