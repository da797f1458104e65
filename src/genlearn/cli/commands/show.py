"""`genlearn show`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from genlearn.cli.options import NO_LIKELIHOOD, Json, ModelFile, Report, refuse
from genlearn.cli.terminal import say, say_json

ORDER = 40


def show(
    model_file: ModelFile,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the table of parameters to a file."),
    ] = None,
    json: Json = False,
    report: Report = None,
) -> None:
    """Describe a model: its columns, classes, loss and parameters."""
    from genlearn.cli.outputs import goes_to_stdout, write_report, write_rows
    from genlearn.cli.summaries import model_record, say_model, say_parameters
    from genlearn.model.abilities import Density, RowDrawer
    from genlearn.model.file import read_model
    from genlearn.model.queries.parameters import parameters

    saved, table = read_model(model_file), None
    if saved.estimator == "RelatedDensity":
        from genlearn.cli.related import show_model

        refuse(
            "A model of related tables has no parameters. Leave {} out.",
            output=output,
            report=report,
        )
        show_model(saved.model, json)
        return
    if saved.model.has(Density):
        table = parameters(saved.model, saved.options).table("polars")
    elif saved.model.has(RowDrawer):
        refuse(NO_LIKELIHOOD, output=output, report=report)
    else:
        refuse("This model has no table of parameters. Leave {} out.", output=output)
    if report is not None:
        from genlearn.estimators.saving import from_saved

        write_report(from_saved(saved), report)
    if table is not None and output is not None:
        write_rows(table, output)
        if goes_to_stdout(output):
            return
    record = model_record(saved)
    if json:
        say_json(record if table is None else record | {"parameters": table})
        return
    say_model(saved)
    if table is None:
        return
    if options := record["options"]:
        say("\nOptions: " + ", ".join(f"{name}={value!r}" for name, value in options.items()))
    if output is None:
        say("\nParameters")
        say_parameters(table)
