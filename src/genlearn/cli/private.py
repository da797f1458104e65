"""`genlearn synthesize --epsilon`: its options, and a run that reads no row but through the fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from genlearn.cli.options import FileOptions
from genlearn.cli.terminal import counted, say

if TYPE_CHECKING:
    from genlearn.estimators.private import PrivateDensity

_PANEL: dict[str, Any] = {"rich_help_panel": "Differential privacy"}

Epsilon = Annotated[
    float | None,
    Option("--epsilon", metavar="E", help="The privacy budget. Each run spends it anew.", **_PANEL),
]
Delta = Annotated[
    float | None,
    Option("--delta", metavar="D", help="The guarantee's slack; by default 1e-9.", **_PANEL),
]
DomainFile = Annotated[
    Path | None,
    Option(
        "--domain",
        metavar="FILE",
        help='Public values, as JSON: {"sex": ["f", "m"], "age": {"low": 0, "high": 99}}.',
        **_PANEL,
    ),
]
MaxRows = Annotated[
    int | None,
    Option("--max-rows", metavar="N", help="The rows that count of one --group; 5.", **_PANEL),
]
Favoured = Annotated[
    str | None,
    Option("--target", metavar="COL", help="A column that gets more of the budget.", **_PANEL),
]
Save = Annotated[
    Path | None,
    Option("--save", metavar="FILE", help="Also save a private model, or one of related tables."),
]


def _fitted(table: Any, options: dict[str, Any]) -> "PrivateDensity":
    from genlearn.cli.inputs import read_json
    from genlearn.estimators.private import PrivateDensity

    given = {name: value for name, value in options.items() if value is not None}
    if "domain" in given:
        given["domain"] = read_json(given["domain"])
    if given.get("group") in ("none", "None"):
        given["group"] = False
    return PrivateDensity(**given).fit(table)


def synthesize_privately(
    data: str,
    files: FileOptions,
    options: dict[str, Any],
    *,
    output: Path | None,
    save: Path | None,
    report: Path | None,
    rows: int | None,
    given: list[str] | None,
    bounds: list[str] | None,
    empty: bool,
    seed: int | None,
) -> None:
    """`options` are those of `PrivateDensity`, with None for a default."""
    import genlearn as gl
    from genlearn.cli.inputs import conditions, read_options
    from genlearn.cli.outputs import beside_rows, goes_to_stdout, write_report, write_rows
    from genlearn.core.messages import warn
    from genlearn.estimators.base import model_of
    from genlearn.io.options import ReadOptions
    from genlearn.model.private.account import Account
    from genlearn.model.private.rows import scan_of
    from genlearn.model.queries.sampling import sample_frames

    table = scan_of(data, ReadOptions.of(read_options(files)))
    private = _fitted(table, options)
    # First, so that a bad condition does not lose what the budget has bought.
    if save is not None:
        gl.save(private, save)
    model = model_of(private)
    n, columns = rows or model.survey.n_rows, model.schema.inputs
    asked = conditions(given, columns, "--given"), conditions(bounds, columns, "--bounds")
    frames = sample_frames(
        model,
        n,
        given=asked[0],
        bounds=asked[1],
        empty=empty,
        rng=seed,
        n_threads=private.n_threads,
    )
    write_rows(frames, output)
    with beside_rows(output):
        for sentence in model.part(Account).sentences:
            say(sentence)
        say(f"Wrote {counted(n, 'row')}{'' if goes_to_stdout(output) else f' to {output}'}.")
    if report is not None:
        warn("The audit reads the real rows. Its report and any later message are not private.")
        new = private.sample(model.survey.n_rows, rng=seed)
        write_report(gl.audit(table.collect(), new, rng=seed), report)
