"""`genlearn predict`."""

import functools
from typing import Annotated

from typer import Option

from genlearn.cli.options import (
    Data,
    FileOptions,
    Keep,
    LossFile,
    ModelFile,
    Output,
    Priors,
    Scheduler,
    Seed,
    Threads,
)

ORDER = 20


def predict(
    model_file: ModelFile,
    data: Data,
    *,
    loss: LossFile = None,
    priors: Priors = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's share of the log-odds.")
    ] = False,
    keep: Keep = None,
    output: Output = None,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    files: FileOptions,
) -> None:
    """Decide each row at least expected loss.

    Writes the columns decision, expected_loss and one p_<class> for each class. With
    `--priors estimate`, the class shares are estimated from these rows. A model from `cluster`
    gives each row its cluster.
    """
    from genlearn.cli.answers import predictions
    from genlearn.cli.inputs import deciding_model, scanned
    from genlearn.cli.outputs import write_rows
    from genlearn.cli.workers import answered
    from genlearn.models.abilities import Density
    from genlearn.storage.file import read_model

    model, table = read_model(model_file, Density).model, scanned(data, files)
    if model.target is not None:
        model = deciding_model(model, table, loss, priors, files)
    elif loss or priors or explain:
        raise ValueError(
            f"{model_file} has only clusters, so --loss, --priors and --explain do not apply."
        )
    question = functools.partial(
        predictions, model=model, keep=keep, why=explain, seed=seed or 0, threads=threads
    )
    write_rows(answered(question, table.frames(model.schema), scheduler), output)
