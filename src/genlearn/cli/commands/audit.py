"""`genlearn audit`."""

from typing import Annotated

from typer import Argument, Option

import genlearn as gl
from genlearn.cli.options import FileOptions, Group, Json, Report, Seed, Time, group_options
from genlearn.cli.related_options import KeptTables, Key

ORDER = 56


def audit(
    data: Annotated[str, Argument(metavar="REAL", help="The real table.")],
    other: Annotated[str, Argument(metavar="OTHER", help="The synthetic table.")],
    *,
    holdout: Annotated[
        str | None, Option(metavar="FILE", help="Real people who had no part in making OTHER.")
    ] = None,
    related: Annotated[
        bool, Option("--related", help="REAL, OTHER and --holdout are folders of related tables.")
    ] = False,
    key: Key = None,
    keep_table: KeptTables = None,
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

    if related or key or keep_table:
        from genlearn.cli.related import keep_option, read_folder

        sets = (folder and read_folder(folder, files) for folder in (data, other, holdout))
        options = {"keys": key or "auto", "keep": keep_option(keep_table)}
        give_result(gl.audit(next(sets), next(sets), next(sets), seed, **options), report, json)
        return
    held = None if holdout is None else scanned(holdout, files)
    tables = scanned(data, files), scanned(other, files), held
    give_result(gl.audit(*tables, seed, **group_options(group, time)), report, json)
