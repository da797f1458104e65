"""Short commands on the penguins: the first run, which compiles its kernels, and later ones."""

import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import duration, print_machine, print_table, time_command
from genlearn.cli.demo import PENGUINS


def lines(folder):
    model = folder / "model.json"
    train = "train", PENGUINS, "--target", "species", "--output", model
    commands = {"train": train, "predict": ("predict", model, PENGUINS), "--help": ("--help",)}
    for name, command in commands.items():
        first, *later = (time_command(*command) for _ in range(4))
        yield f"`{name}`", duration(first), duration(statistics.median(later))


if __name__ == "__main__":
    print_machine("polars")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        print_table(["command", "first run", "later runs"], lines(Path(folder)))
