"""`genlearn study`."""

import json as json_text
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import genlearn as gl
from genlearn.cli.options import (
    Json,
    Report,
    Seed,
    assignments,
    column_names,
    number,
    refuse,
    whole_number,
)

if TYPE_CHECKING:
    from genlearn.distributions import Distribution

ORDER = 110

_EPSILON, _LEVEL = "0.1", 0.95


def _value(name: str, text: str) -> Any:
    """A number, numbers between commas, or a matrix in brackets."""
    if not text.startswith("["):
        numbers = [number(word, name) for word in text.split(",")]
        return numbers if len(numbers) > 1 else numbers[0]
    try:
        return json_text.loads(text)
    except (ValueError, RecursionError):
        raise ValueError(f"{name} needs numbers in brackets, as in [[1, 0], [0, 1]].") from None


def _truth(name: str, words: list[str]) -> "Distribution":
    from genlearn.core.messages import show, suggest
    from genlearn.distributions.families import find_family

    family, given = find_family(name), {}
    names = list(family.domains())
    form = f"{family.name} takes {' '.join(f'{name}=VALUE' for name in names)}"
    for word in (part for given in words for part in re.split(r",\s*(?=\w+=)", given)):
        key, equals, text = (part.strip() for part in word.partition("="))
        if not equals:
            raise ValueError(f"{form}, not {show(word)}.")
        if key not in names:
            raise ValueError(f"{family.name} has no parameter {show(key)}. {suggest(key, names)}")
        if key in given:
            raise ValueError(f"{key} is given twice.")
        given[key] = _value(key, text)
    if absent := [name for name in names if name not in given]:
        raise ValueError(f"{form}. Give {' and '.join(absent)}.")
    return family(**given)


def _rule(path: str, words: list[str]) -> Any:
    if words:
        raise ValueError(f"{path} has its own parameters, so leave out {' '.join(words)}.")
    return gl.load(path)


def _numbers(words: list[str] | None, option: str) -> dict[str, float]:
    named = assignments(words, option, "NAME=VALUE")
    return {name: number(value, option) for name, value in named.items()}


def study(
    truth: Annotated[
        str, Argument(metavar="FAMILY", help="What to draw from: gamma, say, or a saved rule.")
    ],
    parameters: Annotated[
        list[str] | None, Argument(metavar="NAME=VALUE...", help="Its true parameters.")
    ] = None,
    *,
    sizes: Annotated[
        list[str] | None, Option(metavar="N,...", help="Sample sizes; by default 10,30,100,300.")
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Samples of each size: 10,000, or for a rule 1,000.")
    ] = None,
    family: Annotated[
        str | None, Option("--family", "-f", metavar="NAME", help="Fit this, not the true one.")
    ] = None,
    fixed: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE,...", help="Parameters not to estimate.")
    ] = None,
    epsilon: Annotated[
        str, Option(metavar="X|NAME=X,...", help="An estimate that is farther off is a miss.")
    ] = _EPSILON,
    level: Annotated[float, Option(metavar="SHARE", help="Of the intervals.")] = _LEVEL,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
) -> None:
    """Measure maximum likelihood against the Cramér-Rao bound.

    Prints bias, variance, efficiency, miss rate and coverage by sample size, and the size that
    puts each estimate within --epsilon. For the file of a rule from gl.bayes_rule, prints the
    plug-in rule's excess risk.
    """
    from genlearn.cli.outputs import give_result

    counts = [whole_number(word, "--sizes") for word in column_names(sizes)]
    # No family has a dot or a slash in its name.
    read = _truth if Path(truth).stem == truth else _rule
    if read is _rule:
        why = "{} is for the study of a family. That of a rule gives its risk, so leave it out."
        refuse(why, epsilon=epsilon != _EPSILON, level=level != _LEVEL)
    result = gl.study(
        read(truth, parameters or []),
        **({"sizes": counts} if counts else {}),
        repeats=repeats,
        family=family,
        fixed=_numbers(fixed, "--fixed"),
        epsilon=_numbers([epsilon], "--epsilon")
        if "=" in epsilon
        else number(epsilon, "--epsilon"),
        level=level,
        rng=seed,
    )
    give_result(result, report, json)
