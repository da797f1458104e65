"""`genlearn audit`."""

from typing import Annotated

from typer import Argument, Option

import genlearn as gl
from genlearn.cli.options import FileOptions, Json, Report, Seed

ORDER = 56


def audit(
    data: Annotated[str, Argument(metavar="REAL", help="The real table, or the earlier batch.")],
    other: Annotated[str, Argument(metavar="OTHER", help="The synthetic table, or the new batch.")],
    *,
    holdout: Annotated[
        str | None, Option(metavar="FILE", help="Real rows that had no part in making OTHER.")
    ] = None,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Compare two tables: can they be told apart, and does one copy the other?

    It judges synthetic rows from any tool, and checks a new batch for drift.
    """
    from genlearn.cli.inputs import scanned
    from genlearn.cli.outputs import give_result

    held = None if holdout is None else scanned(holdout, files)
    give_result(gl.audit(scanned(data, files), scanned(other, files), held, seed), report, json)
