"""Single and multiple imputation: by a fitted model, or from the table itself."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from genlearn.conditional.boosting import wants_trees
from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.messages import show, show_all, suggest, warn
from genlearn.core.options import require_choice, require_count, seed_of
from genlearn.core.threads import serial_blas, thread_count
from genlearn.io.sources.base import Source, block_rows
from genlearn.io.sources.memory import side_column
from genlearn.io.sources.opening import open_source
from genlearn.io.tables import open_table
from genlearn.mixture.recipes import Naive
from genlearn.model.abilities import Filler
from genlearn.model.automatic.chained import proper_draws
from genlearn.model.automatic.filling import fit_filler
from genlearn.model.classical.classes import first_pass
from genlearn.model.classical.mixtures import MixtureOptions, fit_mixture
from genlearn.model.density import Mixture
from genlearn.model.model import Model, Training
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.sampling import read_given
from genlearn.rules.finding import links_of
from genlearn.table.decoding import fill
from genlearn.table.frames import is_dask, is_scan
from genlearn.table.raw import TIME_UNITS, as_labels
from genlearn.table.schema import Reading
from genlearn.table.survey import limits_of, make_possible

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
    schema, filler, links = model.schema, model.part(Filler), model.links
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
    links = model.links

    def draw(cells: Floats, classes: Ints, start: int) -> list[Floats]:
        streams = [np.random.default_rng([seed, start, number]) for number in range(draws)]
        tables = filler.draws(known := links.deduce(cells, limits, classes), classes, streams)
        for table in tables:
            make_possible(table, limits)
        pairs = zip(tables, streams, strict=True)
        return [links.mend(known, table, limits, classes, at) for table, at in pairs]

    return draw


def written(rows: Rows, filled: Iterable[Floats]) -> list[Any]:
    """The table once for each of `filled`, which hold a value for each of its empty cells."""
    columns, lows = rows.model.schema.columns, rows.model.survey.low
    if blank := [c.name for c, low in zip(columns, lows, strict=False) if low == np.inf]:
        warn(f"These columns were empty in every training row, and stay so: {show_all(blank)}.")
    return [fill(rows.table, rows.encoder.places, columns, cells) for cells in filled]


def fill_rows(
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
        missing = np.isnan(cells[:, :d])
        some = np.flatnonzero(missing.any(axis=1))
        if len(some):
            with serial_blas():
                values = np.array(complete(cells[some], classes[at][some], at.start))[:, :, :d]
            filled[:, at.start + some] = np.where(missing[some], values, np.nan)

    # Every empty cell has a mean under every component.
    rows.each_block(visit, int(np.clip(2**22 // (d * model.size), 64, block_rows(d) // 4)))
    tables = written(rows, filled)
    return tables[0] if draws is None else tables


def _drawn(rows: Rows, draws: int, seed: int) -> Iterator[Floats]:
    model, links = rows.model, rows.model.links
    cells, limits = rows.encoder.cells(slice(0, rows.n)), limits_of(model.schema, model.survey)
    known, rng = links.deduce(cells, limits), np.random.default_rng([seed, 0, 1])
    for table in proper_draws(known, model.schema.widths, limits, draws, seed, rows.n_threads):
        mended = links.mend(known, table, limits, rng=rng, blanks=False)
        yield np.where(np.isnan(cells), mended, np.nan)


# Where pooled mixtures and trees fill, a full search for the density would take longer still.
BRIEF_SEARCH: dict[str, Any] = {"n_init": 1, "max_iter": 4, "tol": 0}


def _linked(source: Source) -> Model:
    """A model of nothing but the table's columns and links."""
    first = first_pass(source, Naive().plan(source.schema, 1))
    links = links_of(source, first.survey, "auto")
    return Model(source.schema, None, first.survey, Training(first.summary.mass), (links,))


def fit_imputer(source: Source, trees: bool, seed: int, linked: Model | None = None) -> Model:
    """The links, with pooled mixtures and `trees` where the table allows, and else one mixture.

    Given the table's `linked` model, the result only fills, and has no density that it can spare.
    """
    filler = fit_filler(source, seed, True) if trees else None
    if filler is not None and linked is not None:
        return dataclasses.replace(linked, parts=(filler, linked.links))
    model = fit_mixture(source, MixtureOptions(**(BRIEF_SEARCH if filler else {})), seed)
    links = linked.links if linked else links_of(source, model.survey, "auto")
    return dataclasses.replace(model, parts=(*filter(None, [filler]), links, *model.parts))


def complete(
    table: Any, draws: int | None, rng: Any, trees: Any, n_threads: int | None
) -> tuple[Any, Model]:
    """What `impute` returns, and the model of the table's columns."""
    # Best guesses that changed from call to call would serve nobody.
    seed = seed_of(0 if rng is None and draws is None else rng, "rng")
    n_threads = thread_count(n_threads)
    with contextlib.closing(open_source(table, None, None, Reading(), n_threads)) as source:
        model = _linked(source)
        if guessing := draws is None and bool(model.survey.empty.any()):
            model = fit_imputer(source, wants_trees(trees), seed, model)
    rows = Rows(model, table, n_threads)
    if guessing:
        return fill_rows(rows, every=True), model
    tables = written(rows, _drawn(rows, draws or 1, seed))
    return tables if draws else tables[0], model


def impute(
    table: Any,
    *,
    draws: int | None = None,
    rng: Any = None,
    trees: bool | str = "auto",
    n_threads: int | None = None,
) -> Any:
    """Fill a table's empty cells, from what its other cells and rows say of them.

    Parameters
    ----------
    table : table or path
        Keep an analysis's outcome in it: leaving that out weakens every relation to it.
    draws : int, optional
        Return a list of so many tables, for `pool`. In each the gaps are drawn at random, under
        parameters that are drawn too. By default, each gap gets one best guess, as from `Imputer`.
    rng : int or numpy.random.Generator, optional
    trees : "auto", True or False
        Whether best guesses use boosted trees, as in `Imputer`.
    n_threads : int, optional
        By default, one for each core. No result depends on it.

    Examples
    --------
    >>> doses = {"dose": [1.0, 2, 3, 4, 5, 6], "effect": [2.1, 3.9, None, 8.0, 10.1, 11.9]}
    >>> round(impute(doses, rng=0)["effect"][2])
    6
    >>> len(impute(doses, draws=5, rng=0))
    5
    """
    if draws is not None:
        require_count("draws", draws, 1)
    require_choice("trees", trees, ("auto", True, False))
    if is_dask(table):
        raise ValueError(
            "impute needs its rows in one place, and would gather them from the cluster. If they "
            "fit into memory, pass table.compute()."
        )
    return complete(table if is_scan(table) else open_table(table), draws, rng, trees, n_threads)[0]
