"""`genlearn anomalies`."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from genlearn.cli.options import (
    DataAfterModel,
    FileOptions,
    Group,
    Keep,
    ModelOrData,
    Output,
    Threads,
    Time,
    group_options,
)

ORDER = 54

# Some rows, and the columns that answer for them.
_Answered = tuple[Any, dict[str, Any]]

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
    model_file: ModelOrData = None,
    data: DataAfterModel = None,
    *,
    threshold: Threshold = None,
    blame: Blame = 3,
    keep: Keep = None,
    group: Group = None,
    time: Time = None,
    output: Output = None,
    threads: Threads = None,
    files: FileOptions,
) -> None:
    """Score how odd each row is, and name the cells most to blame.

    Writes the columns anomaly_score and blame_1, blame_2 and so on. About 1% of ordinary rows
    score above 0.99, whichever of their cells are empty. Without a MODEL, rows are judged as by
    clean, and the score is the probability that a row has an error.
    """
    import numpy as np
    import polars as pl

    from genlearn.cli.outputs import after_kept, write_rows

    def scored(parts: Iterable[_Answered]) -> Iterator[pl.DataFrame]:
        first = 1
        for frame, answers in parts:
            if threshold is not None:
                answers = {"row": pl.Series(first + np.arange(len(frame)))} | answers
            first += len(frame)
            flagged = answers["anomaly_score"] >= (threshold or 0)
            yield after_kept(pl.DataFrame(answers), frame, keep).filter(flagged)

    if model_file is None or (data is None and model_file.lower().endswith(".json")):
        raise ValueError("Name the table to score: genlearn anomalies [MODEL] DATA.")
    if data is None:
        from genlearn.cli.inputs import scanned
        from genlearn.evaluation.cleaning import judged, odd_rows

        files = dataclasses.replace(files, case=files.case or "keep")
        table, judge = judged(scanned(model_file, files), 0, threads, **group_options(group, time))
        write_rows(scored([(table.native, odd_rows(judge, blame))]), output)
    elif group or time:
        raise ValueError("A MODEL has its groups or none: give --group and --time to train.")
    else:
        parts = _by_model(Path(model_file), data, files, blame, threshold or 0.0, threads)
        write_rows(scored(parts), output)


def _by_model(
    path: Path, data: str, files: FileOptions, blame: int, threshold: float, threads: int | None
) -> Iterator[_Answered]:
    import polars as pl

    from genlearn.cli.inputs import batches
    from genlearn.model.abilities import Density
    from genlearn.model.file import read_model
    from genlearn.model.model import WholeTable
    from genlearn.model.queries.anomalies import worst_cells
    from genlearn.model.queries.rows import Rows

    model = read_model(path, Density, WholeTable).model
    names = pl.Series([*(column.name for column in model.schema.columns), None])

    def answered(frame: pl.DataFrame) -> _Answered:
        scores, worst = worst_cells(Rows(model, frame, threads), blame, threshold)
        blamed = {f"blame_{rank}": names.gather(cells) for rank, cells in enumerate(worst.T, 1)}
        return frame, {"anomaly_score": pl.Series(scores)} | blamed

    return map(answered, batches(data, files, model.schema))
