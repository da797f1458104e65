"""`genlearn evaluate`."""

import functools
import operator
from typing import Annotated, Any

from typer import Option

from genlearn.cli.options import (
    Data,
    FileOptions,
    Json,
    LossFile,
    ModelFile,
    Priors,
    Report,
    Scheduler,
    Threads,
    Weights,
)
from genlearn.cli.terminal import counted, say, say_json

ORDER = 30


def _added(totals: tuple[Any, ...], more: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, totals, more))


def evaluate(
    model_file: ModelFile,
    data: Data,
    *,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COL", help="The true targets; by default, as trained."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COL", help="Also score each segment of this column.")
    ] = None,
    loss: LossFile = None,
    priors: Priors = None,
    weights: Weights = None,
    json: Json = False,
    report: Report = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    files: FileOptions,
) -> None:
    """Score a classifier or a regression on rows whose targets are known.

    Prints the accuracy, log-loss, ROC AUC, average precision, calibration error and confusion
    matrix, and the expected cost beside that of the best single action. For a number, prints
    the errors, the CRPS and the coverage of intervals.
    """
    from genlearn.cli.answers import scores
    from genlearn.cli.inputs import answering, deciding_model, scanned
    from genlearn.cli.outputs import REPORTED_ROWS, write_report
    from genlearn.cli.summaries import say_quality
    from genlearn.cli.workers import answered
    from genlearn.core.messages import show
    from genlearn.core.progress import tracked
    from genlearn.model.queries.costs import schema_with_costs
    from genlearn.model.queries.quality import grouping_of
    from genlearn.model.queries.segments import Segmenter
    from genlearn.table.frames import as_table
    from genlearn.table.schema import find_column, locate

    saved = answering(model_file)
    if saved.model.target is None:
        raise ValueError(f"{model_file} has clusters and no classes, so there is nothing to score.")
    target = target or saved.model.target.name
    kinds = {target: saved.model.target.kind} | ({weights: "number"} if weights else {})
    table = scanned(data, files, kinds)
    if locate([target], table.columns) == [None]:
        raise ValueError(
            f"The table has no column {show(target)}. Name that of the true targets with --target."
        )
    model = deciding_model(saved.model, table, loss, priors, files)
    schema = schema_with_costs(model.schema, model.loss, table.columns)
    segmenter, grouping = None, None
    if by is not None:
        by = table.columns[find_column(by, table.columns)]
        sample = as_table(table.sample(REPORTED_ROWS, 0))
        sides = [find_column(name, table.columns) for name in (target, weights) if name]
        segmenter = Segmenter.of(sample, by)
        grouping = grouping_of(model, sample, [j for j in range(sample.width) if j not in sides])
    question = functools.partial(
        scores,
        model=model,
        y=target,
        weights=weights,
        threads=threads,
        by=segmenter,
        grouping=grouping,
    )
    parts = answered(question, table.frames(schema), scheduler)
    quality, *segments = functools.reduce(_added, tracked("Scoring rows", parts))
    quality.checked()
    if report is not None:
        from genlearn.estimators.saving import from_saved

        estimator = from_saved(saved._replace(model=model))
        # The report samples a large table itself, and so can say of how many rows.
        large = weights is not None or quality.weight > REPORTED_ROWS
        rows = table if large else table.sample(REPORTED_ROWS, 0)
        write_report(estimator, report, rows, target, sample_weight=weights, folds=0, by=by)
    if json:
        say_json(quality.record() | ({"segments": segments[0].record()} if segments else {}))
    else:
        say(f"{saved.estimator} on {counted(quality.weight, 'row')}")
        say_quality(quality)
        for display in segments[0].displays() if segments else ():
            print(f"\n{display.text()}")
