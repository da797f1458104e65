"""`genlearn audit`."""

from typing import Annotated

from typer import Argument, Option

import genlearn as gl
from genlearn.cli.options import FileOptions, Group, Json, Report, Seed, Time, group_options

ORDER = 56


def audit(
    data: Annotated[str, Argument(metavar="REAL", help="The real table.")],
    other: Annotated[str, Argument(metavar="OTHER", help="The synthetic table.")],
    *,
    holdout: Annotated[
        str | None, Option(metavar="FILE", help="Real people who had no part in making OTHER.")
    ] = None,
    group: Group = None,
    time: Time = None,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Judge synthetic rows from any tool: do they pass for real, and are they safe to share?

    Without --holdout, the only risk that is measured is that of recurring values.
    """
    from genlearn.cli.inputs import scanned
    from genlearn.cli.outputs import give_result

    held = None if holdout is None else scanned(holdout, files)
    tables = scanned(data, files), scanned(other, files), held
    give_result(gl.audit(*tables, seed, **group_options(group, time)), report, json)
