"""Running the command line, in this process or in one of its own."""

import io
import json
import subprocess
import sys
from typing import NamedTuple

import pandas as pd

from genlearn.cli import main

PROGRAM = [sys.executable, "-m", "genlearn"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @classmethod
    def of(cls, status, out, err):
        # Whether kernels must be compiled depends on what ran before.
        lines = [line for line in err.splitlines(True) if not line.startswith("Note: Compiling")]
        return cls(status, out, "".join(lines))

    @property
    def rows(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line that a mistake must be."""
        assert (self.status, self.out) == (1, "")
        (line,) = self.err.splitlines()
        assert line.startswith("Error: ") and "fault in genlearn" not in line
        return line


def in_process(capsys, line, *words):
    capsys.readouterr()
    return Result.of(main([*line.split(), *words]), *capsys.readouterr())


def in_subprocess(line, stdout=subprocess.PIPE, program=PROGRAM, **options):
    done = subprocess.run(
        [*program, *line.split()], stdout=stdout, stderr=subprocess.PIPE, text=True, **options
    )
    return Result.of(done.returncode, done.stdout or "", done.stderr)
