"""`genlearn show`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import genlearn as gl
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
    from genlearn.models.abilities import Density, RowDrawer
    from genlearn.models.regression import Regression
    from genlearn.storage.file import read_model
    from genlearn.uncertainty.parameters import parameters

    saved = read_model(model_file, RowDrawer, Regression)
    if not saved.model.has(Density):
        if not saved.model.has(Regression):
            refuse(NO_LIKELIHOOD, output=output, report=report)
        elif output:
            raise ValueError("Boosted trees have no table of parameters. Leave --output out.")
        write_report(report and gl.load(model_file), report)
        if json:
            say_json(model_record(saved))
        else:
            say_model(saved)
        return
    record, table = model_record(saved), parameters(saved.model, saved.options).table("polars")
    if report is not None:
        from genlearn.estimators.saving import from_saved

        write_report(from_saved(saved), report)
    if output is not None:
        write_rows(table, output)
        if goes_to_stdout(output):
            return
    if json:
        say_json(record | {"parameters": table})
        return
    say_model(saved)
    say("\nOptions: " + ", ".join(f"{name}={own!r}" for name, own in record["options"].items()))
    if output is None:
        say("\nParameters")
        say_parameters(table)
