"""`genlearn drift`."""

import sys
from typing import Annotated

from typer import Argument, Option

import genlearn as gl
from genlearn.cli.options import FileOptions, Group, Json, Report, Seed, Time, group_options

ORDER = 57

# Errors have the status 1, and mistakes of usage 2.
_DRIFTED = 3

By = Annotated[
    str | None,
    Option(
        "--by",
        metavar="COL|PERIOD",
        help="Compare each value of a column by itself, or each day, week, month, quarter or year.",
    ),
]


def drift(
    data: Annotated[str, Argument(metavar="REFERENCE", help="An earlier table, or a model file.")],
    other: Annotated[str, Argument(metavar="BATCH", help="The new rows.")],
    *,
    by: By = None,
    group: Group = None,
    time: Time = None,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Name the columns of a batch that have moved, and exit with status 3 if any has.

    It finds shifts, and a few impossible values, new levels, empty cells or broken links.
    """
    from genlearn.cli.inputs import scanned
    from genlearn.cli.outputs import give_result
    from genlearn.evaluation.drift.references import is_model_file

    reference = data if is_model_file(data) else scanned(data, files)
    result = gl.drift(reference, scanned(other, files), by, rng=seed, **group_options(group, time))
    give_result(result, report, json)
    if result.drifted:
        # A failure to write is found here, where it can still be reported.
        sys.stdout.flush()
        sys.exit(_DRIFTED)
