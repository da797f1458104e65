"""`genlearn fit`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import genlearn as gl
from genlearn.cli.options import Data, FileOptions, Json, Report, Seed, Weights
from genlearn.cli.terminal import say, say_json
from genlearn.cli.values import assignments, column_names, number

if TYPE_CHECKING:
    import polars as pl

ORDER = 100


class Method(StrEnum):
    profile = "profile"
    wald = "wald"
    sandwich = "sandwich"
    bootstrap = "bootstrap"


class Kind(StrEnum):
    auto = "auto"
    discrete = "discrete"
    continuous = "continuous"


def _column(meaning: str) -> Any:
    return Option(metavar="COL", help=meaning)


def _series(table: "pl.DataFrame", name: str) -> "pl.Series":
    from genlearn.tables.schema import find_column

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
        return table.select(own.name for own in series)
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
    level: Annotated[float, Option(metavar="SHARE", help="Of the intervals.")] = 0.95,
    method: Annotated[Method, Option(help="Of the intervals.")] = Method.profile,
    quantile: Annotated[
        list[float] | None, Option(metavar="P", help="Also estimate this quantile; repeatable.")
    ] = None,
    test: Annotated[bool, Option("--test", help="Test the fit by parametric bootstrap.")] = False,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Fit a distribution to a column, or rank all that suit it.

    Intervals, quantiles and the test are those of the best fit.
    """
    from genlearn.cli.inputs import read_whole
    from genlearn.cli.outputs import write_report
    from genlearn.core.display import Display, number as digits

    table, families = read_whole(data, files), column_names(family)
    columns = column_names(column, table.columns)
    if len(columns) > 1 and len(families) != 1:
        raise ValueError("Several columns need --family multivariate_normal or multinomial.")
    x = _values(table, columns, lower, upper, observed, left)
    held = assignments(fixed, "--fixed", "NAME=VALUE")
    window = truncate_below, truncate_above
    options: dict[str, Any] = {
        "weights": None if weights is None else _series(table, weights),
        "fixed": {name: number(value, "--fixed") for name, value in held.items()},
        "truncation": tuple(_bound(table, word) for word in window) if any(window) else None,
    }
    ranking = None
    if len(families) != 1:
        ranking = gl.rank(x, families=families or None, kind=kind.value, **options)
    best = ranking[0] if ranking else gl.fit(x, families[0], **options)
    how: dict[str, Any] = {"level": level, "method": method.value, "rng": seed}
    limits, quantiles = best.interval(**how), []
    for p in quantile or ():
        low, high = best.quantile_interval(p, **how)
        quantiles.append(
            {"p": p, "estimate": best.distribution.quantile(p), "low": low, "high": high}
        )
    goodness = best.goodness_of_fit(rng=seed) if test else None
    write_report(ranking or best, report)
    if json:
        extras = {"level": level, "method": method, "interval": limits, "quantiles": quantiles}
        extras["goodness_of_fit"] = goodness and goodness.to_dict()
        say_json(best.to_dict() | extras | {"ranking": ranking and ranking.to_dict()})
        return
    rows = [[digits(value) for value in own.values()] for own in quantiles]
    tails = rows and Display("Quantiles", ["p", "estimate", "low", "high"], rows).text()
    say(
        "\n\n".join(
            str(p) for p in (ranking, best.display(level, limits).text(), tails, goodness) if p
        )
    )
