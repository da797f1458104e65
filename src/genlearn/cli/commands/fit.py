"""`genlearn fit`."""

from collections.abc import Collection
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import genlearn as gl
from genlearn.cli.options import (
    Data,
    FileOptions,
    Json,
    Report,
    Seed,
    Weights,
    assignments,
    column_names,
    number,
    refuse,
)
from genlearn.cli.terminal import say, say_json

if TYPE_CHECKING:
    import polars as pl

ORDER = 100


class Method(StrEnum):
    profile = "profile"
    wald = "wald"
    wald_link = "wald_link"
    sandwich = "sandwich"
    bootstrap = "bootstrap"


class Side(StrEnum):
    BOTH = "both"
    LOWER = "lower"
    UPPER = "upper"


class Kind(StrEnum):
    auto = "auto"
    discrete = "discrete"
    continuous = "continuous"


def _column(meaning: str) -> Any:
    return Option(metavar="COL", help=meaning)


def _series(table: "pl.DataFrame", name: str) -> "pl.Series":
    from genlearn.table.schema import find_column

    return table.to_series(find_column(name, table.columns))


def _values(
    table: "pl.DataFrame",
    columns: list[str],
    lower: str | None,
    upper: str | None,
    observed: str | None,
    left: bool,
) -> Any:
    """The column, the columns or the censored values that the options describe."""
    if left and not observed:
        raise ValueError("--left needs --observed, the column that says which values are exact.")
    if lower or upper:
        if observed or len(columns) + bool(lower) + bool(upper) != 2:
            raise ValueError("Give --lower and --upper together, or --column with --observed.")
        return gl.Censored(*(_series(table, name or columns[0]) for name in (lower, upper)))
    if not columns and table.width > 1:
        raise ValueError(f"Name the column to fit with --column: {', '.join(table.columns[:20])}.")
    series = [_series(table, name) for name in columns or table.columns]
    if len(series) > 1 and not observed:
        return table.select(sery.name for sery in series)
    if len(series) > 1:
        raise ValueError("--observed goes with one --column.")
    if observed:
        return (gl.Censored.left if left else gl.Censored.right)(
            series[0], _series(table, observed)
        )
    return series[0]


def _bound(table: "pl.DataFrame", word: str | None) -> Any:
    """A number, or else the column of that name."""
    if word is None:
        return None
    try:
        return _series(table, word) if word in table.columns else float(word)
    except ValueError:
        return _series(table, word)


def _covariates(
    table: "pl.DataFrame", words: list[str] | None, families: list[str], fixed: Collection[str]
) -> Any:
    """The columns, by parameter if any is written as PARAMETER:COL."""
    from genlearn.distributions.families import find_family
    from genlearn.fits.covariates import usual_parameters

    named: dict[str, list[str]] = {}
    for word in column_names(words, table.columns):
        parameter, name = (
            word.split(":", 1) if ":" in word and word not in table.columns else ("", word)
        )
        named.setdefault(parameter, []).append(_series(table, name).name)
    if "" in named and len(named) > 1:
        if len(families) != 1:
            raise ValueError("To rank families, write all --covariates as PARAMETER:COL, or none.")
        usual = named.pop("")
        for parameter in usual_parameters(find_family(families[0]), fixed):
            named[parameter] = [*usual, *named.get(parameter, ())]
    frames = {parameter: table[list(dict.fromkeys(names))] for parameter, names in named.items()}
    return frames.get("", frames or None)


def fit(
    data: Data,
    *,
    column: Annotated[
        list[str] | None,
        Option("--column", "-c", metavar="COL", help="What to fit; several for a joint family."),
    ] = None,
    family: Annotated[
        list[str] | None,
        Option("--family", "-f", metavar="NAME", help="Such as gamma. None or several are ranked."),
    ] = None,
    kind: Annotated[Kind, Option(help="Which families to rank.")] = Kind.auto,
    observed: Annotated[
        str | None, _column("1 or true where the value is exact, 0 where it is censored.")
    ] = None,
    left: Annotated[
        bool, Option("--left", help="Censored values are upper limits, not lower ones.")
    ] = False,
    lower: Annotated[str | None, _column("Each value's lower bound; empty for none.")] = None,
    upper: Annotated[str | None, _column("Each value's upper bound; empty for none.")] = None,
    weights: Weights = None,
    fixed: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE,...", help="Parameters not to estimate.")
    ] = None,
    truncate_below: Annotated[
        str | None, Option(metavar="X|COL", help="Smaller values could not be recorded.")
    ] = None,
    truncate_above: Annotated[
        str | None, Option(metavar="X|COL", help="Larger values could not be recorded.")
    ] = None,
    covariates: Annotated[
        list[str] | None,
        Option(metavar="COL,...", help="What the location or scale depends on; or PARAMETER:COL."),
    ] = None,
    exposure: Annotated[str | None, _column("What the rate of counts is proportional to.")] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="COL=VALUE,...", help="The covariates, and exposure, to answer for."),
    ] = None,
    level: Annotated[float, Option(metavar="SHARE", help="Of the intervals.")] = 0.95,
    method: Annotated[Method, Option(help="Of the intervals.")] = Method.profile,
    side: Annotated[Side, Option(help="Both limits, or one alone.")] = Side.BOTH,
    quantile: Annotated[
        list[float] | None, Option(metavar="P", help="Also estimate this quantile; repeatable.")
    ] = None,
    survival: Annotated[
        list[float] | None, Option(metavar="T", help="Also the share above this; repeatable.")
    ] = None,
    mean: Annotated[bool, Option("--mean", help="Also estimate the mean.")] = False,
    test: Annotated[bool, Option("--test", help="Test the fit by parametric bootstrap.")] = False,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Fit a distribution to a column, or rank all that suit it.

    Intervals, quantiles and the test are those of the best fit.
    """
    from genlearn.cli.estimates import estimates_of
    from genlearn.cli.inputs import read_whole
    from genlearn.cli.outputs import write_report

    table, families = read_whole(data, files), column_names(family)
    columns = column_names(column, table.columns)
    if len(columns) > 1 and len(families) != 1:
        raise ValueError("Several columns need --family multivariate_normal or multinomial.")
    if covariates and not at:
        # A ranking may take long, and should not be lost for want of an option.
        why = "{} depends on the covariates. Give their values with --at."
        refuse(why, quantile=quantile, survival=survival, mean=mean)
    x = _values(table, columns, lower, upper, observed, left)
    held = assignments(fixed, "--fixed", "NAME=VALUE")
    window = truncate_below, truncate_above
    options: dict[str, Any] = {
        "weights": None if weights is None else _series(table, weights),
        "fixed": {name: number(value, "--fixed") for name, value in held.items()},
        "truncation": tuple(_bound(table, word) for word in window) if any(window) else None,
    }
    if covariates or exposure:
        options["covariates"] = _covariates(table, covariates, families, held)
        options["exposure"] = _series(table, exposure) if exposure else None
    ranking = None
    if len(families) != 1:
        ranking = gl.rank(x, families=families or None, kind=kind.value, **options)
    best = ranking[0] if ranking else gl.fit(x, families[0], **options)
    how: dict[str, Any] = {"level": level, "side": side.value, "method": method.value, "rng": seed}
    settings = assignments(at, "--at", "COL=VALUE")
    amount = number(settings[exposure], "--at") if exposure and exposure in settings else None
    place = best.at(settings, exposure=amount) if settings else None
    estimates = estimates_of(place or best, quantile or [], survival or [], mean, how)
    limits = best.interval(**how)
    goodness = best.goodness_of_fit(rng=seed) if test else None
    write_report(ranking or best, report)
    if json:
        extras = {"level": level, "method": method, "side": side, "interval": limits}
        extras["at"] = place and {"covariates": settings, "params": place.distribution.params}
        extras["goodness_of_fit"] = goodness and goodness.to_dict()
        extras["ranking"] = ranking and ranking.to_dict()
        say_json(best.to_dict() | extras | {estimate.key: estimate.rows for estimate in estimates})
        return
    tables = [
        best.display(level, limits),
        *(estimate.display() for estimate in estimates if estimate.rows),
    ]
    parts = [ranking, tables[0].text(), place, *(table.text() for table in tables[1:]), goodness]
    say("\n\n".join(str(part) for part in parts if part))
