"""`genlearn demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import genlearn as gl
from genlearn.cli.demo import LOSS, PENGUINS
from genlearn.cli.terminal import say, say_table

ORDER = 1000

# With all their measurements, hardly any penguin would be in doubt.
_NEW_BIRDS = {
    "island": ["Torgersen", "Dream", "Dream", None, "Biscoe"],
    "bill_length_mm": [38.5, 50.0, 43.5, 47.0, None],
    "flipper_length_mm": [188, 196, 193, 220, 204],
}


def _write_tables(path: Path) -> None:
    from genlearn.core.messages import warn
    from genlearn.io.writing import write_table

    loss = path.with_name(LOSS.name)
    if path == loss:
        raise ValueError(f"The loss table goes to {loss}. Give the penguins another name.")
    write_table(gl.read_table(PENGUINS), path)
    if not loss.exists():
        loss.write_bytes(LOSS.read_bytes())
    elif loss.read_bytes() != LOSS.read_bytes():
        warn(f"{loss} is there already, and stays as it is.")


def demo(
    data: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the penguins here, with loss.csv beside them."),
    ] = None,
) -> None:
    """Train on the Palmer penguins, and decide under a loss table."""
    import polars as pl

    from genlearn.cli.answers import decided
    from genlearn.cli.inputs import read_loss
    from genlearn.cli.summaries import say_loss
    from genlearn.estimators.base import model_of
    from genlearn.evaluation.validation import cross_validate
    from genlearn.model.queries.quality import Quality
    from genlearn.model.queries.rows import Rows

    if data is not None:
        _write_tables(data)
    penguins = gl.read_table(PENGUINS)
    classifier = gl.GaussianDiscriminant(loss=read_loss(LOSS)).fit(penguins, "species")
    quality, model = cross_validate(classifier, penguins, "species").quality, model_of(classifier)
    assert isinstance(quality, Quality)
    assert model.loss is not None
    unknown = {column.name: None for column in model.schema.columns}
    answers = decided(Rows(model, pl.DataFrame(unknown | _NEW_BIRDS)))
    shown = [
        [f"{cell:.2f}" if isinstance(cell, float) else cell for cell in column]
        for column in answers
    ]
    say(f"Trained on {len(penguins)} penguins; cross-validated accuracy {quality.accuracy:.1%}.")
    say("\nThe price of naming a bird, or of referring it to an expert, by its true species:")
    say_loss(model.loss)
    say("\nFive new birds, of which little is known:")
    say_table(
        ["island", "bill", "flipper", *answers.columns],
        zip(*_NEW_BIRDS.values(), *shown, strict=True),
    )
    if data is not None:
        say(f"\nNext: genlearn train {data} --target species --output model.json")
