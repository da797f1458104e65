"""`genlearn impute`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from genlearn.cli.options import (
    DataAfterModel,
    Effort,
    FileOptions,
    Group,
    ModelOrData,
    Output,
    Seed,
    Threads,
    Time,
    Trees,
    effort_option,
    group_options,
    trees_option,
)

ORDER = 52

Draws = Annotated[
    int | None,
    Option(
        "--draws",
        metavar="N",
        min=1,
        help="Complete each row N times at random, and number the copies in a column draw.",
    ),
]
Analysis = Annotated[
    str | None,
    Option(
        "--analysis",
        metavar="FORMULA",
        help='The regression that the --draws must agree with, such as "y ~ dose * arm".',
    ),
]


def impute(
    model_file: ModelOrData = None,
    data: DataAfterModel = None,
    *,
    draws: Draws = None,
    analysis: Analysis = None,
    trees: Trees = None,
    effort: Effort = None,
    group: Group = None,
    time: Time = None,
    seed: Seed = None,
    output: Output = None,
    threads: Threads = None,
    files: FileOptions,
) -> None:
    """Fill empty cells with their conditional means, or for categories their modes.

    Writes all columns of DATA. Without a MODEL, it learns from those that --ignore does not name.
    --draws carry the uncertainty of what was learnt. A MODEL uses the target too if DATA has
    it, unless --ignore names it.
    """
    import numpy as np
    import polars as pl

    from genlearn.cli.inputs import batches, read_options, read_whole, scanned
    from genlearn.cli.outputs import write_rows
    from genlearn.io.options import ReadOptions
    from genlearn.io.writing import writer_for
    from genlearn.model.abilities import Filler
    from genlearn.model.automatic.panel import has_panel
    from genlearn.model.file import read_model
    from genlearn.model.model import WholeTable
    from genlearn.model.queries import imputation
    from genlearn.model.queries.rows import Rows
    from genlearn.table.decoding import free_name

    def classes(frame: pl.DataFrame) -> Any:
        name, options = model.target and model.target.name, ReadOptions.of(read_options(files))
        if name is None or name not in frame.columns or options.kinds.get(name) == "ignored":
            return None
        if frame[name].dtype != pl.String:
            return name
        # The reader carries this column along as text, with its marks of empty cells.
        missing = (*options.empty, *dict(model.schema.file_options).get("empty", ()))
        marks = dict.fromkeys(mark for mark in missing if mark not in model.classes)
        return frame[name].alias("").str.strip_chars().replace(marks)

    def numbered(tables: list[pl.DataFrame]) -> pl.DataFrame:
        name, n = free_name("draw", tables[0].columns), len(tables[0])
        copies = [table.with_columns(pl.lit(at).alias(name)) for at, table in enumerate(tables, 1)]
        by_row = np.arange(len(tables) * n).reshape(-1, n).T.ravel()
        return pl.concat(copies, how="vertical_relaxed")[by_row]

    def as_written(frame: pl.DataFrame) -> pl.DataFrame:
        """In text, a mean among whole numbers should not turn every 7 into 7.0."""
        whole = {column.name for column in model.schema.columns if "int" in column.dtype}
        # Polars would take a name such as ^a$ for a pattern.
        names = [name for name, dtype in frame.schema.items() if name in whole and dtype.is_float()]
        return frame.with_columns(
            frame[name].alias("").cast(pl.String).str.strip_suffix(".0").alias(name)
            for name in names
        )

    filled: Iterable[Any]
    if model_file is None or (data is None and model_file.lower().endswith(".json")):
        raise ValueError("Name the table to fill: genlearn impute [MODEL] DATA.")
    if data is not None and trees is not None:
        raise ValueError("A MODEL has its trees or none: give --trees or --no-trees to train.")
    if data is not None and effort is not None:
        raise ValueError("A MODEL is already learnt: give --effort to train.")
    if data is not None and (group or time):
        raise ValueError("A MODEL has its groups or none: give --group and --time to train.")
    if analysis is not None and (data is not None or draws is None):
        raise ValueError("--analysis needs --draws, and no MODEL: it learns from DATA itself.")
    if data is not None:
        model = read_model(Path(model_file), Filler, WholeTable).model
        rng = np.random.default_rng(seed)
        # A group's rows may lie anywhere in the file.
        keyed = has_panel(model.schema)
        parts = (
            [read_whole(data, files, model.schema)] if keyed else batches(data, files, model.schema)
        )
        filled = (
            imputation.fill_rows(Rows(model, frame, threads), classes(frame), draws=draws, rng=rng)
            for frame in parts
        )
    else:
        from genlearn.model.queries.imputation import completed

        # What would spoil the output is refused before a long fit.
        writer_for(output or "")
        table = scanned(model_file, files)
        options: dict[str, Any] = group_options(group, time) | {"effort": effort_option(effort)}
        tables, model = completed(
            table, draws, seed, trees_option(trees), threads, analysis, **options
        )
        filled = [tables]
    frames = filled if draws is None else map(numbered, filled)
    typed = output is not None and output.suffix.lower() in (".parquet", ".xlsx")
    write_rows(frames if typed else map(as_written, frames), output)
