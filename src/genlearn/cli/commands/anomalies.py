"""`genlearn anomalies`."""

from collections.abc import Iterator
from typing import Annotated

from typer import Option

from genlearn.cli.options import Data, FileOptions, Keep, ModelFile, Output, Threads

ORDER = 54

Threshold = Annotated[
    float | None,
    Option(
        "--threshold",
        metavar="SCORE",
        min=0,
        max=1,
        help="Write only the rows that score at least this, with their numbers, counted from 1.",
    ),
]
Blame = Annotated[int, Option("--blame", metavar="N", min=0, help="How many cells to name.")]


def anomalies(
    model_file: ModelFile,
    data: Data,
    *,
    threshold: Threshold = None,
    blame: Blame = 3,
    keep: Keep = None,
    output: Output = None,
    threads: Threads = None,
    files: FileOptions,
) -> None:
    """Score how odd each row is, and name the cells most to blame.

    Writes the columns anomaly_score and blame_1, blame_2 and so on. About 1% of ordinary rows
    score above 0.99, whichever of their cells are empty.
    """
    import numpy as np
    import polars as pl

    from genlearn.cli.inputs import batches
    from genlearn.cli.outputs import after_kept, write_rows
    from genlearn.model.abilities import Density
    from genlearn.model.file import read_model
    from genlearn.model.model import WholeTable
    from genlearn.model.queries.anomalies import worst_cells
    from genlearn.model.queries.rows import Rows

    model = read_model(model_file, Density, WholeTable).model
    names = pl.Series([*(column.name for column in model.schema.columns), None])

    def scored() -> Iterator[pl.DataFrame]:
        first = 1
        for frame in batches(data, files, model.schema):
            scores, worst = worst_cells(Rows(model, frame, threads), blame, threshold or 0.0)
            answers = {"anomaly_score": pl.Series(scores)} | {
                f"blame_{rank}": names.gather(cells) for rank, cells in enumerate(worst.T, 1)
            }
            if threshold is not None:
                answers = {"row": pl.Series(first + np.arange(len(frame)))} | answers
            first += len(frame)
            yield after_kept(pl.DataFrame(answers), frame, keep).filter(scores >= (threshold or 0))

    write_rows(scored(), output)
