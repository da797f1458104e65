"""`python -m benchmarks [NAME...]`: the benchmarks behind the manual's headline figures."""

import subprocess
import sys

from tests.support import DATA

LARGER, NUMERIC = DATA / "larger", DATA / "regression"
RUNS = {
    "speed": [[]],
    "accuracy": [[DATA / "classification"]],
    "tables": [
        ["classify", LARGER],
        ["regress", NUMERIC],
        ["synthesize", LARGER, NUMERIC],
        ["impute", LARGER, NUMERIC],
    ],
}

for name in sys.argv[1:] or RUNS:
    for arguments in RUNS.get(name, [[]]):
        if arguments and not DATA.exists():
            print(f"{name} needs the public tables: set GENLEARN_DATA to their folder.")
            break
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
