"""The arguments and options that commands share."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A table: CSV, TSV, gzip, Parquet or xlsx; a quoted glob; a SQLite file or "
        "PostgreSQL URL; or - for standard input.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, as train writes it.")]
# A first argument cannot be left out, so on its own it stands for the second.
ModelOrData = Annotated[
    str | None,
    Argument(metavar="MODEL", help="A model file. Without one, it learns from DATA itself."),
]
DataAfterModel = Annotated[
    str | None,
    Argument(
        metavar="DATA",
        help="A table: CSV, TSV, gzip, Parquet or xlsx; a quoted glob; or - for standard input.",
    ),
]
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
    table: Annotated[str | None, _reading("NAME", "A database's table or view.")] = None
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
        str | None, _reading("merge|keep|error", "What to do with levels that differ only in case.")
    ] = None


# Why an option does not apply, for `refuse`.
NO_LIKELIHOOD = "A GAN has no likelihood, which {} needs. Leave that out."
NO_CLASSES = "{} does not apply where the target is a number. Leave it out."
NO_TARGET = "{} needs a column to predict. Name it with --target."


def refuse(why: str, /, **given: object) -> None:
    """Raise at the first of these options that the user gave, with its flag in `why`'s braces."""
    for option, value in given.items():
        # A number such as --epsilon 0 was given too.
        if value or isinstance(value, float):
            raise ValueError(why.format("--" + option.replace("_", "-")))


Components = Annotated[
    str | None,
    Option("--components", "-k", metavar="N", help="A mixture's components; by default, by BIC."),
]
Covariance = Annotated[
    str | None,
    Option(
        "--covariance",
        metavar="FORM",
        help="A mixture's covariances: full (the default), diagonal, a code of mclust such as "
        "VVE, or auto, which chooses among the 14 codes by BIC.",
    ),
]
Shared = Annotated[
    bool | None, Option("--shared", help="One covariance for all of a mixture's components.")
]
Shrinkage = Annotated[
    str | None,
    Option(
        "--shrinkage",
        metavar="X",
        help="How far correlations shrink: 0 (pure maximum likelihood) to 1, or auto.",
    ),
]
Effort = Annotated[
    float | None,
    Option(metavar="X", help="From 0.1 to 10: how many times as long the trees may take (1)."),
]
Trees = Annotated[
    bool | None,
    Option(
        "--trees/--no-trees",
        show_default=False,
        help="Use boosted trees, or leave them out; by default, where they help.",
    ),
]


Group = Annotated[
    str | None,
    Option(
        "--group",
        metavar="COL",
        help="The key of a person's rows, to hold them out together; or none. By default, sought.",
    ),
]
Time = Annotated[
    str | None,
    Option("--time", metavar="COL", help="What puts a group's rows in order; or none."),
]


def group_options(group: str | None, time: str | None) -> dict[str, Any]:
    """`--group` and `--time`, as the library takes them."""
    words = {"group": group or "auto", "time": time or "auto"}
    return {name: None if word in ("none", "None") else word for name, word in words.items()}


Personal = Annotated[
    list[str] | None,
    Option(
        "--personal",
        metavar="COL[=KIND]",
        help="A personal detail besides those found, to leave out and to invent; repeatable.",
    ),
]
NoPersonal = Annotated[bool, Option("--no-personal", help="Look for no personal details.")]
MinCount = Annotated[
    int,
    Option(
        "--min-count", metavar="N", min=1, help="Protect values that fewer people hold; 1 none."
    ),
]


def privacy_options(personal: list[str] | None, no_personal: bool, count: int) -> dict[str, Any]:
    """`--personal`, `--no-personal` and `--min-count`, as the library takes them."""
    if personal and no_personal:
        raise ValueError("Give --personal or --no-personal, but not both.")
    pairs = (text.rpartition("=")[::2] if "=" in text else (text, None) for text in personal or ())
    return {"personal": None if no_personal else dict(pairs) or "auto", "min_count": count}


def effort_option(effort: float | None) -> float:
    return 1.0 if effort is None else effort


def trees_option(flag: bool | None) -> bool | str:
    return "auto" if flag is None else flag


def estimator_options(
    *,
    components: str | None,
    covariance: str | None,
    shared: bool | None,
    shrinkage: str | None,
    families: list[str] | None = None,
    smoothing: float | None = None,
) -> dict[str, Any]:
    """The options that were given, as the estimators take them. The rest keep their defaults."""

    options: dict[str, Any] = {
        "n_components": auto_or_number(components, "--components"),
        "covariance": covariance and (covariance.upper() if len(covariance) == 3 else covariance),
        "shared": shared,
        "shrinkage": auto_or_number(shrinkage, "--shrinkage"),
        "smoothing": smoothing,
    }
    if families:
        for_all = len(families) == 1 and "=" not in families[0]
        options["families"] = (
            families[0] if for_all else assignments(families, "--families", "COL=FAMILY")
        )
    return {name: value for name, value in options.items() if value is not None}


Link = Annotated[
    list[str] | None,
    Option(
        "--link",
        metavar="RULE",
        help='A rule to keep besides those found, such as "start <= end" or "total = a + b"; '
        "repeatable.",
    ),
]
NoLinks = Annotated[bool, Option("--no-links", help="Look for no rules between columns.")]


def links_option(rules: list[str] | None, no_links: bool) -> Any:
    """`--link` and `--no-links`, as the library takes them."""
    if rules and no_links:
        raise ValueError("--link states a rule, and --no-links keeps none. Leave one of them out.")
    return None if no_links else rules or "auto"


def column_names(words: Iterable[str] | None, known: Collection[str] = ()) -> list[str]:
    """Names from a repeated option, or between commas unless the whole is a `known` name.

    >>> column_names(["id, site", "weight, kg"], known=["weight, kg"])
    ['id', 'site', 'weight, kg']
    """
    listed = ([word] if word in known else word.split(",") for word in words or ())
    return list(dict.fromkeys(name.strip() for names in listed for name in names))


def assignments(words: Iterable[str] | None, option: str, form: str) -> dict[str, str]:
    """`NAME=VALUE` pairs, repeated or between commas. Only a name may hold `=` or a comma.

    >>> assignments(["<=50K=0.7, >50K=0.3", "a, b=0"], "--priors", "CLASS=SHARE")
    {'<=50K': '0.7', '>50K': '0.3', 'a, b': '0'}
    """
    found: dict[str, str] = {}
    pair = r"(.+?)=([^=,]+)(?:,|$)"
    for word in words or ():
        if re.sub(pair, "", word):
            raise ValueError(f"{option} takes {form}, not {word!r}.")
        for name, value in re.findall(pair, word):
            if name.strip() in found:
                raise ValueError(f"{option} names {name.strip()!r} twice.")
            found[name.strip()] = value.strip()
    return found


def number(word: str, option: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f"{option} needs a number, not {word!r}.") from None


def whole_number(word: str, option: str) -> int:
    if not word.isdecimal():
        raise ValueError(f"{option} needs a whole number, not {word!r}.")
    return int(word)


def auto_or_number(word: str | None, option: str) -> str | float | None:
    if word is None or word == "auto":
        return word
    return int(word) if word.isdecimal() else number(word, f"{option}, unless auto,")


def class_shares(words: list[str] | None) -> dict[str, float] | list[float] | None:
    """`--priors`, by name or in the order of the classes."""
    if not words:
        return None
    if not any("=" in word for word in words):
        return [number(share, "--priors") for share in ",".join(words).split(",")]
    named = assignments(words, "--priors", "CLASS=SHARE")
    return {label: number(share, "--priors") for label, share in named.items()}
