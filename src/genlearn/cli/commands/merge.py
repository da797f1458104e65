"""`genlearn merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import genlearn as gl
from genlearn.cli.options import Json, ModelOutput, Report
from genlearn.cli.terminal import say, say_json

ORDER = 90


def merge(
    model_files: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Models of different rows of one table.")
    ],
    *,
    output: ModelOutput,
    json: Json = False,
    report: Report = None,
) -> None:
    """Combine models from several sites into that of all their rows.

    The result is exact. Where it could not be, the command refuses and says why.
    """
    from genlearn.cli.outputs import write_report
    from genlearn.cli.summaries import model_record, say_model
    from genlearn.estimators.saving import as_saved

    for index, path in enumerate(model_files):
        if any(path.samefile(earlier) for earlier in model_files[:index]):
            raise ValueError(f"{path} is named twice, so its rows would count twice.")
    merged = gl.merge([gl.load(path) for path in model_files])
    gl.save(merged, output)
    write_report(merged, report)
    if json:
        say_json(model_record(as_saved(merged)) | {"output": output})
    else:
        say_model(as_saved(merged))
        say(f"\nSaved to {output}")
