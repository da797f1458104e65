"""`genlearn show`."""

from genlearn.cli.options import Json, ModelFile, Report
from genlearn.cli.terminal import say, say_json

ORDER = 40


def show(model_file: ModelFile, json: Json = False, report: Report = None) -> None:
    """Describe a model: its columns, classes, loss and parameters."""
    from genlearn.cli.outputs import write_report
    from genlearn.cli.summaries import model_record, say_model
    from genlearn.estimators.saving import from_saved
    from genlearn.storage.file import read_model

    saved = read_model(model_file)
    record = model_record(saved)
    write_report(from_saved(saved), report)
    if json:
        say_json(record)
        return
    say_model(saved)
    say()
    say("Options: " + ", ".join(f"{name}={own!r}" for name, own in record["options"].items()))
