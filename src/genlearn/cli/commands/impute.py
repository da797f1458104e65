"""`genlearn impute`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from genlearn.cli.options import Data, FileOptions, ModelFile, Output, Seed, Threads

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


def impute(
    model_file: ModelFile,
    data: Data,
    *,
    draws: Draws = None,
    seed: Seed = None,
    output: Output = None,
    threads: Threads = None,
    files: FileOptions,
) -> None:
    """Fill empty cells with their conditional means, or for categories their modes.

    Writes all columns of DATA. If it has the target, that is used too, unless --ignore names it.
    """
    import numpy as np
    import polars as pl

    from genlearn.cli.inputs import batches, read_options
    from genlearn.cli.outputs import write_rows
    from genlearn.files.options import ReadOptions
    from genlearn.models.abilities import Filler
    from genlearn.queries import imputation
    from genlearn.queries.rows import Rows
    from genlearn.storage.file import read_model
    from genlearn.tables.decoding import free_name

    model, options = read_model(model_file, Filler).model, ReadOptions.of(read_options(files))
    rng = np.random.default_rng(seed)

    def classes(frame: pl.DataFrame) -> Any:
        name = model.target and model.target.name
        if name is None or name not in frame.columns or options.kinds.get(name) == "ignored":
            return None
        if frame[name].dtype != pl.String:
            return name
        # The reader carries this column along as text, with its marks of empty cells.
        marks = dict.fromkeys(mark for mark in options.empty if mark not in model.classes)
        return frame[name].str.strip_chars().replace(marks)

    def completed() -> Iterator[pl.DataFrame]:
        for frame in batches(data, files, model.schema):
            rows = Rows(model, frame, threads)
            out = imputation.impute(rows, classes(frame), draws=draws, rng=rng)
            if draws is None:
                yield out
                continue
            name = free_name("draw", frame.columns)
            copies = [own.with_columns(pl.lit(at).alias(name)) for at, own in enumerate(out, 1)]
            by_row = np.arange(draws * rows.n).reshape(draws, rows.n).T.ravel()
            yield pl.concat(copies, how="vertical_relaxed")[by_row]

    def as_written(frame: pl.DataFrame) -> pl.DataFrame:
        """In text, a mean among whole numbers should not turn every 7 into 7.0."""
        whole = {column.name for column in model.schema.columns if "int" in column.dtype}
        names = [name for name, own in frame.schema.items() if name in whole and own.is_float()]
        return frame.with_columns(
            pl.col(name).cast(pl.String).str.strip_suffix(".0") for name in names
        )

    typed = output is not None and output.suffix.lower() in (".parquet", ".xlsx")
    write_rows(completed() if typed else map(as_written, completed()), output)
