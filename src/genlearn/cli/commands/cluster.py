"""`genlearn cluster`."""

import functools
from pathlib import Path
from typing import Annotated

from typer import Option

import genlearn as gl
from genlearn.cli.options import (
    Components,
    Covariance,
    Data,
    FileOptions,
    Json,
    Keep,
    MinCount,
    NoPersonal,
    Output,
    Personal,
    Report,
    Scheduler,
    Seed,
    Shared,
    Shrinkage,
    Threads,
    Weights,
    estimator_options,
    privacy_options,
)
from genlearn.cli.terminal import say_json

ORDER = 80


def cluster(
    data: Data,
    *,
    components: Components = None,
    covariance: Covariance = None,
    shared: Shared = None,
    shrinkage: Shrinkage = None,
    weights: Weights = None,
    keep: Keep = None,
    output: Output = None,
    save: Annotated[
        Path | None, Option(metavar="FILE.json", help="Also write the model, for other commands.")
    ] = None,
    json: Json = False,
    personal: Personal = None,
    no_personal: NoPersonal = False,
    min_count: MinCount = 5,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    files: FileOptions,
) -> None:
    """Find the clusters in a table, by fitting a mixture.

    Writes each row, or the columns that --keep names, with its cluster and one p_<cluster> for
    each cluster. With --json, rows are written only to --output.
    """
    from genlearn.cli.answers import predictions
    from genlearn.cli.inputs import scanned
    from genlearn.cli.options import column_names
    from genlearn.cli.outputs import (
        REPORTED_ROWS,
        beside_rows,
        goes_to_stdout,
        write_report,
        write_rows,
    )
    from genlearn.cli.summaries import model_record, say_model
    from genlearn.cli.workers import answered, rows_to_fit
    from genlearn.estimators.saving import as_saved
    from genlearn.io.writing import writer_for
    from genlearn.table.schema import find_column

    if output is not None and output.suffix.lower() == ".json":
        raise ValueError(f"--output is for the rows. To write the model, use --save {output}.")
    options = estimator_options(
        components=components, covariance=covariance, shared=shared, shrinkage=shrinkage
    ) | privacy_options(personal, no_personal, min_count)
    table, mixture = scanned(data, files), gl.MixtureModel(random_state=seed, n_threads=threads)
    # What would spoil the output is refused before a long fit.
    writer_for(output or "")
    for name in column_names(keep, table.columns):
        find_column(name, table.columns)
    with rows_to_fit(table, scheduler) as rows:
        saved = as_saved(mixture.set_params(**options).fit(rows, sample_weight=weights))
    if save is not None:
        gl.save(mixture, save)
    if not (json and goes_to_stdout(output)):
        question = functools.partial(
            predictions, model=saved.model, keep=keep or table.columns, threads=threads
        )
        write_rows(answered(question, table.frames(saved.model.schema), scheduler), output)
    if report is not None:
        write_report(mixture, report, table.sample(REPORTED_ROWS, seed), sample_weight=weights)
    if json:
        say_json(model_record(saved))
    else:
        with beside_rows(output):
            say_model(saved)
