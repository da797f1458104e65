"""The arguments and options that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A table: CSV, TSV, gzip, Parquet or xlsx; a quoted glob; or - for standard input.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, as train writes it.")]
Target = Annotated[str, Option("--target", "-t", metavar="COL", help="The column of classes.")]
Weights = Annotated[
    str | None, Option("--weights", metavar="COL", help="The column of how often each row occurs.")
]
LossFile = Annotated[
    Path | None,
    Option(
        "--loss",
        metavar="FILE",
        help="The price of each action: a table with a row a true class and a column an action, "
        "or JSON as {class: {action: loss}}.",
    ),
]
Priors = Annotated[
    list[str] | None,
    Option("--priors", metavar="CLASS=SHARE,...", help="The class shares to decide by."),
]
Keep = Annotated[
    list[str] | None,
    Option("--keep", metavar="COL,...", help="Columns to copy to the output, such as an ID."),
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write rows to a .csv, .tsv, .gz, .parquet or .xlsx file, not to standard output.",
    ),
]
ModelOutput = Annotated[
    Path, Option("--output", "-o", metavar="FILE.json", help="Where to write the model.")
]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Report = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Also write a page with plots.")
]
Seed = Annotated[
    int | None, Option("--seed", metavar="N", min=0, help="The same seed gives the same result.")
]
Threads = Annotated[
    int | None, Option("--threads", metavar="N", min=1, help="By default, one for each core.")
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address."),
]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a table."""

    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The text encoding, if it is not UTF-8.")
    ] = None
