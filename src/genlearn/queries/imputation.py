"""Filling empty cells, with one best guess or with draws."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.messages import show, show_all, suggest, warn
from genlearn.core.options import require_count, seed_of
from genlearn.core.threads import serial_blas
from genlearn.models.abilities import Filler
from genlearn.models.links.links import links_in
from genlearn.models.mixture import Mixture
from genlearn.models.model import Model
from genlearn.queries.given import read_given
from genlearn.queries.rows import Rows
from genlearn.sources.base import block_rows
from genlearn.sources.memory import side_column
from genlearn.tables.filling import fill
from genlearn.tables.possible import limits_of, make_possible
from genlearn.tables.raw import TIME_UNITS, as_labels

# From a block's rows, their classes and its place in the table, to an array like it for each table.
_Completer = Callable[[Floats, Ints, int], list[Floats]]


def _known_classes(rows: Rows, y: Any) -> Ints:
    """Each row's class, or -1."""
    if y is None or rows.model.target is None:
        return np.full(rows.n, -1)
    labels, classes = as_labels(side_column(rows.table, y, "y")[0]), rows.model.classes
    used = labels.used()[0]
    for label, position in zip(used, positions(used, classes), strict=True):
        if position < 0:
            raise ValueError(f"The model has no class {show(label)}. {suggest(label, classes)}")
    return positions([*labels.levels, None], classes).take(labels.codes)


def _guesser(model: Model, every: bool) -> _Completer:
    schema, filler, links = model.schema, model.part(Filler), links_in(model)
    limits = limits_of(schema, model.survey)
    # A model that the user chose gives its own conditional means, possible or not.
    bounded = every or not isinstance(filler, Mixture) or filler.warp is not None
    # A mean is not rounded, but a time has only the precision of its column, and yes or no takes
    # the likelier.
    rounded = {
        j: limit._replace(low=-np.inf, high=np.inf) if limit.low < limit.high else limit
        for j, limit in limits.items()
        if schema.columns[j].dtype in (*TIME_UNITS, "bool")
        or schema.columns[j].kind == "presence"
        or not model.survey.low[j] < model.survey.high[j]
    }

    def guess(cells: Floats, classes: Ints, _: int) -> list[Floats]:
        guessed = filler.guess(known := links.deduce(cells, limits, classes), classes)
        make_possible(guessed, rounded)
        for j, limit in limits.items() if bounded else ():
            np.clip(guessed[:, j], limit.low, limit.high, out=guessed[:, j])
        return [links.mend(known, guessed, limits, classes, blanks=not every)]

    return guess


def _drawer(model: Model, draws: int, rng: Any) -> _Completer:
    filler, limits, seed = model.part(Filler), read_given(model).limits, seed_of(rng, "rng")
    links = links_in(model)

    def draw(cells: Floats, classes: Ints, start: int) -> list[Floats]:
        streams = [np.random.default_rng([seed, start, number]) for number in range(draws)]
        tables = filler.draws(known := links.deduce(cells, limits, classes), classes, streams)
        for table in tables:
            make_possible(table, limits)
        pairs = zip(tables, streams, strict=True)
        return [links.mend(known, own, limits, classes, at) for own, at in pairs]

    return draw


def written(rows: Rows, filled: Iterable[Floats]) -> list[Any]:
    """The table once for each of `filled`, which hold a value for each of its empty cells."""
    columns, lows = rows.model.schema.columns, rows.model.survey.low
    if blank := [c.name for c, low in zip(columns, lows, strict=False) if low == np.inf]:
        warn(f"These columns were empty in every training row, and stay so: {show_all(blank)}.")
    return [fill(rows.table, rows.encoder.places, columns, cells) for cells in filled]


def impute(
    rows: Rows, y: Any = None, *, draws: int | None = None, rng: Any = None, every: bool = False
) -> Any:
    """The table with its empty cells filled, or with `draws` a list of so many such tables.

    With `every`, each gap gets a possible guess, even where a link says that the cell is empty.
    """
    model, schema = rows.model, rows.model.schema
    model.require_cells()
    if draws is not None:
        require_count("draws", draws, 1)
    complete = _guesser(model, every) if draws is None else _drawer(model, draws, rng)
    classes, d = _known_classes(rows, y), len(schema.columns)
    filled = np.full((draws or 1, rows.n, d), np.nan)

    def visit(cells: Floats, at: slice) -> None:
        empty = np.isnan(cells[:, :d])
        some = np.flatnonzero(empty.any(axis=1))
        if len(some):
            with serial_blas():
                values = np.array(complete(cells[some], classes[at][some], at.start))[:, :, :d]
            filled[:, at.start + some] = np.where(empty[some], values, np.nan)

    # Every empty cell has a mean under every component.
    rows.each_block(visit, int(np.clip(2**22 // (d * model.size), 64, block_rows(d) // 4)))
    tables = written(rows, filled)
    return tables[0] if draws is None else tables
