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
    auto = "auto"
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
    event: str | None,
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
        return table.select(column.name for column in series)
    if len(series) > 1:
        raise ValueError("--observed goes with one --column.")
    if observed:
        return (gl.Censored.left if left else gl.Censored.right)(
            series[0], _series(table, observed), event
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


def _with_terms(formula: str, covariates: Any) -> dict[str | None, Any]:
    if not isinstance(covariates, dict | None):
        raise ValueError("Beside --formula, write --covariates as PARAMETER:COL.")
    return {None: "~" + formula.strip().removeprefix("~"), **(covariates or {})}


def _fit_at(fitted: Any, settings: dict[str, str], size: str | None) -> Any:
    """The fit at the values of `--at`. `size` names the column of the exposure or the trials."""
    from genlearn.core.messages import show_all
    from genlearn.table.schema import locate

    names, words = list(settings), list(settings.values())
    (sized,) = locate([size], names) if size else (None,)
    place = fitted.at(settings, exposure=None if sized is None else number(words[sized], "--at"))
    wanted = [covariate.name for covariate in fitted._covariates]
    used = {*locate(wanted, names), sized}
    if unused := [name for j, name in enumerate(names) if j not in used]:
        known = [*wanted, *([size] if size else [])]
        raise ValueError(
            f"--at names {show_all(unused)}, but the fit depends only on {show_all(known)}. "
            "Correct the name, or leave it out."
        )
    return place


def fit(
    data: Data,
    *,
    column: Annotated[
        list[str] | None,
        Option("--column", "-c", metavar="COL", help="What to fit; several for a joint family."),
    ] = None,
    formula: Annotated[
        str | None,
        Option(metavar="'Y ~ TERMS'", help="What to fit, and what it depends on: 'y ~ age * sex'."),
    ] = None,
    family: Annotated[
        list[str] | None,
        Option("--family", "-f", metavar="NAME", help="Such as gamma. None or several are ranked."),
    ] = None,
    kind: Annotated[Kind, Option(help="Which families to rank.")] = Kind.auto,
    observed: Annotated[
        str | None, _column("1 or true where the value is exact, 0 where it is censored.")
    ] = None,
    event: Annotated[
        str | None,
        Option(
            metavar="VALUE",
            help="The code in --observed for an exact value, or the response that counts as 1.",
        ),
    ] = None,
    left: Annotated[
        bool, Option("--left", help="Censored values are upper limits, not lower ones.")
    ] = False,
    lower: Annotated[str | None, _column("Each value's lower bound; empty for none.")] = None,
    upper: Annotated[str | None, _column("Each value's upper bound; empty for none.")] = None,
    weights: Weights = None,
    sampling_weights: Annotated[
        str | None, _column("Inverse probabilities of being sampled; errors are then robust.")
    ] = None,
    cluster: Annotated[str | None, _column("Groups whose rows may depend on each other.")] = None,
    fixed: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE,...", help="Parameters not to estimate; trials=COL."),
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
    method: Annotated[Method, Option(help="Of the intervals.")] = Method.auto,
    side: Annotated[Side, Option(help="Both limits, or one alone.")] = Side.BOTH,
    quantile: Annotated[
        list[float] | None, Option(metavar="P", help="Also estimate this quantile; repeatable.")
    ] = None,
    survival: Annotated[
        list[float] | None, Option(metavar="T", help="Also the share above this; repeatable.")
    ] = None,
    given: Annotated[
        float | None, Option(metavar="AGE", help="Quantiles and survival of those that reach this.")
    ] = None,
    predict: Annotated[bool, Option("--predict", help="Also give limits for a new value.")] = False,
    ratios: Annotated[
        bool, Option("--ratios", help="Show terms as ratios, such as of odds.")
    ] = False,
    anova: Annotated[bool, Option("--anova", help="Also test each term as a whole.")] = False,
    mean: Annotated[bool, Option("--mean", help="Also estimate the mean.")] = False,
    test: Annotated[bool, Option("--test", help="Test the fit by parametric bootstrap.")] = False,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Fit a distribution to a column, or rank all that suit it.

    Intervals, quantiles and the test are those of the best fit. The limits of quantiles, survival
    and the mean allow for the choice of its family.
    """
    from genlearn.cli.estimates import Questions, estimates_of, summary_display, table_display
    from genlearn.cli.inputs import read_whole
    from genlearn.cli.outputs import write_report

    table, families = read_whole(data, files), column_names(family)
    columns = column_names(column, table.columns)
    if len(columns) > 1 and len(families) != 1:
        raise ValueError("Several columns need --family multivariate_normal or multinomial.")
    if len(families) == 1:
        refuse(
            "{} chooses the families to rank, and --family names one. Leave one of them out.",
            kind=kind != Kind.auto,
        )
    if not (quantile or survival):
        refuse("{} applies only to --quantile and --survival. Ask for one of them.", given=given)
    if covariates and not at:
        # A ranking may take long, and should not be lost for want of an option.
        why = "{} depends on the covariates. Give their values with --at."
        refuse(why, quantile=quantile, survival=survival, mean=mean, predict=predict)
    held = assignments(fixed, "--fixed", "NAME=VALUE")
    window = truncate_below, truncate_above
    options: dict[str, Any] = {
        "data": table,
        "weights": weights,
        "sampling_weights": sampling_weights,
        "cluster": cluster,
        "exposure": exposure,
        "fixed": {
            name: _bound(table, word) if name == "trials" else number(word, "--fixed")
            for name, word in held.items()
        },
        "truncation": tuple(_bound(table, word) for word in window) if any(window) else None,
        "covariates": _covariates(table, covariates, families, held),
    }
    if formula and "~" in formula and formula.partition("~")[0].strip():
        why = "{} does not go with a response in --formula. Leave that out, as in '~ age + sex'."
        refuse(why, column=column, lower=lower, upper=upper, left=left)
        x, options = formula, options | {"observed": observed, "event": event}
    else:
        x = _values(table, columns, lower, upper, observed, left, event)
        options["event"] = None if observed else event
        if formula is not None:
            options["covariates"] = _with_terms(formula, options["covariates"])
    ranking = None
    if len(families) != 1:
        ranking = gl.rank(x, families=families or None, kind=kind.value, **options)
    best = ranking[0] if ranking else gl.fit(x, families[0], **options)
    how: dict[str, Any] = {"level": level, "side": side.value, "method": method.value, "rng": seed}
    settings = assignments(at, "--at", "COL=VALUE")
    place = _fit_at(best, settings, exposure or held.get("trials")) if settings else None
    questions = Questions(quantile or [], survival or [], mean, predict, given)
    estimates = estimates_of(place or best, questions, how)
    has_terms = any(term for _, term in best._summary_terms())
    summary = best.summary(ratios=ratios, **how) if has_terms or ratios else None
    tests = best.anova() if anova else None
    goodness = best.goodness_of_fit(rng=seed) if test else None
    write_report(ranking or best, report)
    limits = best.interval(**how) if json or not has_terms else None
    if json:
        extras = {"level": level, "method": method, "side": side, "interval": limits}
        extras |= {"summary": summary, "anova": tests}
        extras["at"] = place and {"covariates": settings, "params": place.distribution.params}
        extras["goodness_of_fit"] = goodness and goodness.to_dict()
        extras["ranking"] = ranking and ranking.to_dict()
        say_json(best.to_dict() | extras | {estimate.key: estimate.rows for estimate in estimates})
        return
    main = (
        best.display(level, limits)
        if summary is None
        else summary_display(best, summary, level, ratios)
    )
    parts: list[Any] = [
        ranking,
        main.text(),
        None if tests is None else table_display("Tests of terms", tests).text(),
    ]
    parts += [
        place,
        *(estimate.display().text() for estimate in estimates if estimate.rows),
        goodness,
    ]
    say("\n\n".join(str(part) for part in parts if part))
