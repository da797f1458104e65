"""`genlearn sample`."""

from typing import Annotated

from typer import Option

from genlearn.cli.options import ModelFile, Output, Seed, Threads, refuse
from genlearn.cli.related_options import Scale

ORDER = 50

Count = Annotated[
    int | None, Option("--rows", "-n", metavar="N", min=1, help="How many rows to draw.")
]
Groups = Annotated[
    int | None,
    Option("--groups", metavar="N", min=1, help="How many whole histories, in place of --rows."),
]
Given = Annotated[
    list[str] | None,
    Option(
        "--given",
        metavar="COL=VALUE",
        help="Condition on a value, the class, or a range LOW..HIGH, of which one end may be left "
        "out. Repeat it for more columns, or for more levels of one.",
    ),
]
Bounds = Annotated[
    list[str] | None,
    Option("--bounds", metavar="COL=LOW..HIGH", help="The values that a column can hold."),
]
EmptyCells = Annotated[
    bool,
    Option(
        "--empty-cells/--no-empty-cells",
        help="Leave cells empty as the table does, if it learnt to.",
    ),
]


def sample(
    model_file: ModelFile,
    *,
    rows: Count = None,
    groups: Groups = None,
    scale: Scale = None,
    given: Given = None,
    bounds: Bounds = None,
    empty_cells: EmptyCells = True,
    seed: Seed = None,
    output: Output = None,
    threads: Threads = None,
) -> None:
    """Draw new rows. They carry no guarantee of privacy.

    Writes the training table's columns, and last the class or the component, if there is one.
    A model of related tables takes --scale, and writes them to the folder --output.
    """
    from genlearn.cli.inputs import conditions
    from genlearn.cli.outputs import write_rows
    from genlearn.model.abilities import RowDrawer
    from genlearn.model.file import read_model
    from genlearn.model.queries.histories import new_frames
    from genlearn.model.queries.sampling import label_column

    if scale is not None:
        from genlearn.cli.related import sample_tables

        single = {"rows": rows, "groups": groups, "bounds": bounds}
        why = "{} is for one table, and --scale for related ones."
        refuse(why, **single, no_empty_cells=not empty_cells)
        sample_tables(model_file, scale, given, seed, output)
        return
    if (rows is None) == (groups is None):
        raise ValueError(
            "Say how many to draw, with either --rows or --groups; for related tables, --scale."
        )
    model = read_model(model_file, RowDrawer).model
    columns = [*model.schema.inputs, label_column(model)]
    frames = new_frames(
        model,
        rows,
        groups,
        given=conditions(given, columns, "--given"),
        bounds=conditions(bounds, columns, "--bounds"),
        empty=empty_cells,
        rng=seed,
        n_threads=threads,
    )
    write_rows(frames, output)
