"""`genlearn clean`."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Option

import genlearn as gl
from genlearn.cli.options import (
    Data,
    FileOptions,
    Group,
    Output,
    Report,
    Seed,
    Threads,
    Time,
    group_options,
)

ORDER = 53

Changes = Annotated[
    Path | None,
    Option(
        "--changes",
        metavar="FILE",
        help="Write each change: its row (from 0), column, was, now, reason and score.",
    ),
]
Doubtful = Annotated[
    Path | None,
    Option("--doubtful", metavar="FILE", help="Write the doubtful cells, which are left alone."),
]
Threshold = Annotated[
    float,
    Option(
        "--threshold",
        metavar="P",
        min=0.5,
        max=1,
        help="Change the cells that are wrong with at least this probability.",
    ),
]


def clean(
    data: Data,
    *,
    output: Output = None,
    changes: Changes = None,
    doubtful: Doubtful = None,
    report: Report = None,
    threshold: Threshold = 0.9,
    group: Group = None,
    time: Time = None,
    seed: Seed = 0,
    threads: Threads = None,
    files: FileOptions,
) -> None:
    """Find the wrong cells of a table, and write a copy with them repaired.

    It finds codes, slipped decimal points and units, wrong signs, swapped numbers, misspelt
    levels and broken rules. The columns that --ignore names are left alone.
    """
    from genlearn.cli.inputs import scanned
    from genlearn.cli.outputs import goes_to_stdout, write_report, write_rows
    from genlearn.cli.terminal import say
    from genlearn.core.messages import warn
    from genlearn.io.writing import write_table, writer_for

    # What would spoil an output is refused before a long fit.
    for path in output, changes, doubtful:
        writer_for(path or "")
    options = {"rng": seed, "n_threads": threads, **group_options(group, time)}
    # Levels that the reader merged would be missing from the changes.
    files = dataclasses.replace(files, case=files.case or "keep")
    result = gl.clean(scanned(data, files), threshold=threshold, **options)
    for cells, path in (result.changes, changes), (result.doubtful, doubtful):
        if path is not None:
            write_table([cells], path)
    write_report(result, report)
    write_rows(result.table, output)
    if goes_to_stdout(output):
        warn(result.verdict)
    else:
        say(result)
