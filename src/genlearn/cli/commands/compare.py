"""`genlearn compare`."""

from typing import Annotated

from typer import Option

import genlearn as gl
from genlearn.cli.options import (
    Data,
    FileOptions,
    Json,
    LossFile,
    Report,
    Seed,
    Target,
    column_names,
    whole_number,
)

ORDER = 120


def compare(
    data: Data,
    *,
    target: Target,
    loss: LossFile = None,
    models: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="Some of naive_bayes, lda, qda, mixture, auto, logistic_regression, "
            "neural_network, svm, boosted_trees and threshold.",
        ),
    ] = None,
    sizes: Annotated[
        list[str] | None, Option(metavar="N,...", help="Training rows; by default up to 2000.")
    ] = None,
    repeats: Annotated[int, Option(metavar="N", help="Splits into training and test rows.")] = 5,
    emptied: Annotated[
        float, Option(metavar="SHARE", help="Of the test cells, for a second test.")
    ] = 0.3,
    json: Json = False,
    report: Report = None,
    seed: Seed = 0,
    files: FileOptions,
) -> None:
    """Set generative and discriminative classifiers side by side.

    Prints learning curves of error, log-loss and cost, with and without emptied test cells.
    """
    from genlearn.cli.inputs import read_loss, read_whole
    from genlearn.cli.outputs import give_result

    result = gl.compare(
        read_whole(data, files),
        target,
        loss=read_loss(loss, files),
        models=column_names(models) or None,
        sizes=[whole_number(word, "--sizes") for word in column_names(sizes)] or None,
        repeats=repeats,
        emptied=emptied,
        rng=seed,
    )
    give_result(result, report, json)
