"""The arguments and options that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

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
        "or JSON as {class: {action: loss}}. For a number: absolute, or under=4,over=1.",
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


def _reading(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=meaning)


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The fields of `ReadOptions` as they are typed, which checks them. None keeps its default."""

    ignore: Annotated[list[str] | None, _reading("COL,...", "Columns to leave out.")] = None
    kinds: Annotated[
        list[str] | None, _reading("COL=KIND,...", "Take for number, category, date or ignored.")
    ] = None
    separator: Annotated[str | None, _reading("CHAR", "The mark between cells, or tab.")] = None
    decimal: Annotated[str | None, _reading("CHAR", "The decimal mark.")] = None
    thousands: Annotated[str | None, _reading("CHAR", "The mark between thousands.")] = None
    encoding: Annotated[str | None, _reading("NAME", "If not UTF-8; such as cp1252.")] = None
    header_row: Annotated[int | None, _reading("N", "The row of names, from 1; 0 for none.")] = None
    skip_rows: Annotated[list[str] | None, _reading("N,...", "Rows to leave out, from 1.")] = None
    sheet: Annotated[str | None, _reading("NAME", "A workbook's sheet, or its number.")] = None
    empty: Annotated[
        list[str] | None, _reading("TEXT", "What marks an empty cell, in place of NA; repeatable.")
    ] = None
    units: Annotated[
        list[str] | None, _reading("TEXT", "Text to drop from numbers, such as kg; repeatable.")
    ] = None
    date_order: Annotated[str | None, _reading("dmy|mdy|ymd", "How dates are written.")] = None
    totals: Annotated[str | None, _reading("skip|keep", "What to do with a row of totals.")] = None
    ragged: Annotated[str | None, _reading("fill", "Fill short rows with empty cells.")] = None
    duplicates: Annotated[str | None, _reading("rename", "Number columns of one name.")] = None
    case: Annotated[
        str | None, _reading("merge|keep", "What to do with levels that differ only in case.")
    ] = None


# Why an option does not apply, for `refuse`.
NO_LIKELIHOOD = "A GAN has no likelihood, which {} needs. Leave that out."
NO_CLASSES = "{} does not apply where the target is a number. Leave it out."
NO_TARGET = "{} needs a column to predict. Name it with --target."


def refuse(why: str, /, **given: object) -> None:
    """Raise at the first of these options that the user gave, with its flag in `why`'s braces."""
    for option, value in given.items():
        if value:
            raise ValueError(why.format(f"--{option}"))
