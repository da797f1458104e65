"""`genlearn ask`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from genlearn.cli.options import Json, ModelFile, Threads, refuse
from genlearn.cli.terminal import say, say_json, say_table

if TYPE_CHECKING:
    from genlearn.model.model import Model
    from genlearn.table.schema import Column

ORDER = 45

Of = Annotated[
    list[str] | None,
    Option(
        "--of",
        metavar="COL[=VALUE]",
        help="A column, for its distribution; or an event, written as in --given, for its "
        "probability. Repeat it for an event of several columns.",
    ),
]
Given = Annotated[
    list[str] | None,
    Option(
        "--given",
        metavar="COL=VALUE",
        help="Condition on a value, a range LOW..HIGH of which one end may be left out, or with "
        "COL= an empty cell. Repeat it for more columns, or for more levels of one.",
    ),
]
Dependence = Annotated[
    bool,
    Option(
        "--dependence",
        help="List the pairs of columns, or of those in --of, by how strongly they depend.",
    ),
]

_SHOWN_PAIRS = 30


def ask(
    model_file: ModelFile,
    *,
    of: Of = None,
    given: Given = None,
    dependence: Dependence = False,
    json: Json = False,
    threads: Threads = None,
) -> None:
    """Ask for a probability, a column's distribution, or which columns depend on which."""
    from genlearn.model.abilities import Density
    from genlearn.model.file import read_model
    from genlearn.model.queries.sampling import label_column
    from genlearn.model.questions import asking
    from genlearn.model.questions.answers import described

    if not (of or dependence):
        raise ValueError("Ask something: --of COL, --of COL=VALUE or --dependence.")
    model = read_model(model_file, Density).model.whole
    if dependence or not of:
        refuse("--dependence is of all rows. Leave {} out.", given=given)
        _say_dependence(model, of or None, json, threads)
        return
    columns = [*model.schema.inputs, label_column(model)]
    premise, names = _conditions(given, columns, "--given"), {column.name for column in columns}
    whole = [word for word in of if word in names or "=" not in word]
    if whole and len(of) > 1:
        raise ValueError(
            "--of takes one column, for its distribution, or conditions such as COL=VALUE, for "
            "the probability that all hold."
        )
    if whole:
        answer = asking.distribution(model, whole[0], premise, threads)
        if json:
            say_json(answer.to_dict() | {"given": premise})
        else:
            say(answer)
        return
    event = _conditions(of, columns, "--of")
    chance = asking.probability(model, event, premise, threads)
    if json:
        say_json({"event": event, "given": premise, "probability": chance, "stderr": chance.stderr})
        return
    say(f"The probability of {described(event)}{f' given {described(premise)}' * bool(premise)}")
    say(f"  {chance!r} (the error of simulation)" if chance.stderr else f"  {chance:.6g}")


def _conditions(words: list[str] | None, columns: Sequence["Column"], option: str) -> Any:
    from genlearn.cli.inputs import conditions

    found = conditions(words, columns, option)
    return {name: None if value in ("", [""]) else value for name, value in found.items()}


def _say_dependence(model: "Model", columns: Any, json: bool, threads: int | None) -> None:
    from genlearn.model.questions.dependence import dependence

    table = dependence(model, columns, threads).table("polars")
    if json:
        say_json({"pairs": table})
        return
    say_table(table.columns, table.head(_SHOWN_PAIRS).rows())
    if table.height > _SHOWN_PAIRS:
        say(f"\n{table.height - _SHOWN_PAIRS:,} weaker pairs are not shown. --json has them all.")
