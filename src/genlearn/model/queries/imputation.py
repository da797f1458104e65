"""Single and multiple imputation: by a fitted model, or from the table itself."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from genlearn.conditional.boosting import wants_trees
from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.limits import COVARIANCE_COLUMNS, LimitError, kept_rows
from genlearn.core.messages import show, show_all, suggest, warn
from genlearn.core.options import require_choice, require_count, seed_of
from genlearn.core.threads import ordered_map, serial_blas, thread_count
from genlearn.io.sources.base import Block, Blocks, Source, block_rows
from genlearn.io.sources.meanings import stating, with_meanings
from genlearn.io.sources.memory import as_target, side_column
from genlearn.io.sources.opening import open_source
from genlearn.io.tables import open_table
from genlearn.mixture.posterior import drawn_parameters
from genlearn.model.abilities import Filler
from genlearn.model.automatic.analysis import Analysis
from genlearn.model.automatic.chained import Chains, proper_draws
from genlearn.model.automatic.density import at_most
from genlearn.model.automatic.multilevel import GroupChains
from genlearn.model.automatic.neighbours import MOST_INPUTS
from genlearn.model.automatic.panel import (
    Panel,
    PanelGuesser,
    constant_cells,
    has_panel,
    with_constants,
)
from genlearn.model.automatic.table import TableLearner, TableModel
from genlearn.model.classical.mixtures import MixtureOptions, fit_mixture
from genlearn.model.density import Mixture
from genlearn.model.model import Deferred, Model, WholeTable
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.sampling import read_given, replace_rare
from genlearn.rules.links import with_labels
from genlearn.table.decoding import fill
from genlearn.table.derived import DerivedInputs
from genlearn.table.frames import is_scan, refuse_dask
from genlearn.table.meanings.codes import is_empty
from genlearn.table.raw import TIME_UNITS, as_labels
from genlearn.table.schema import Reading
from genlearn.table.survey import limits_of, make_possible

# From a block's rows, their classes and its place in the table, to an array like it for each table.
_Completer = Callable[[Floats, Ints, int], Iterable[Floats]]
# A fitted model lends the chained equations at most so many rows.
_MOST_DONORS = 5000
_MOST_DRAWN_CELLS = 10**9
# With fewer rows, weights that held-out rows choose are noise, and one mixture fills better.
_FEWEST_POOLED = 60


def known_targets(rows: Rows, y: Any) -> Floats:
    """Each row's target as a cell, which is NaN where it is unknown."""
    if y is None or (target := rows.model.target) is None:
        return np.full(rows.n, np.nan)
    if not target.levels:
        return target.encoded(as_target(side_column(rows.table, y, "y")[0], target.name))
    labels, classes = as_labels(side_column(rows.table, y, "y")[0]), rows.model.classes
    used = labels.used()[0]
    for label, position in zip(used, positions(used, classes), strict=True):
        if position < 0:
            raise ValueError(f"The model has no class {show(label)}. {suggest(label, classes)}")
    codes = positions([*labels.levels, None], classes).take(labels.codes)
    return np.where(codes < 0, np.nan, codes)


def _guesser(
    model: Model, every: bool, filler: Callable[[Floats, Ints], Floats] | None = None
) -> _Completer:
    schema, fill_cells, links = model.schema, filler or model.part(Filler).guess, model.links
    limits = limits_of(schema, model.survey)
    # A model that the user chose gives its own conditional means, possible or not.
    bounded = every or model.automatic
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
        guessed = fill_cells(known := links.deduce(cells, limits, classes), classes)
        make_possible(guessed, rounded)
        for j, limit in limits.items() if bounded else ():
            np.clip(guessed[:, j], limit.low, limit.high, out=guessed[:, j])
        for j, column in () if every else enumerate(schema.columns):
            guessed[:, j] = column.nearest(guessed[:, j])
        return [links.mend(known, guessed, limits, classes, blanks=not every)]

    return guess


def _drawer(model: Model, draws: int, seed: int) -> _Completer:
    """For a model that the user chose: each table has parameters of its own."""
    limits, links, filler = read_given(model).limits, model.links, model.part(Filler)
    survey, fillers = model.survey, [filler] * draws
    # A stated model has no estimates, and nothing is known of those of another kind of part.
    if type(filler) is Mixture and survey.n_rows:
        learnt = filler.joint, model.training.mass, 1 - survey.empty / survey.n_rows
        rng = np.random.default_rng([seed, 0, 0, 1])
        fillers = [Mixture(drawn_parameters(*learnt, rng), filler.warp) for _ in fillers]

    def draw(cells: Floats, classes: Ints, start: int) -> list[Floats]:
        known, tables = links.deduce(cells, limits, classes), []
        for number, varied in enumerate(fillers):
            rng = np.random.default_rng([seed, start, number])
            make_possible(table := varied.draws(known, classes, [rng])[0], limits)
            tables.append(links.mend(known, table, limits, classes, rng))
        return tables

    return draw


def _donors(model: Model, cells: Floats, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Rows of the model's density, to make up for training values that `cells` fall short of."""
    known = np.minimum(model.survey.n_rows - model.survey.empty, _MOST_DONORS)
    if (n := int((known - (~np.isnan(cells)).sum(axis=0)).max())) <= 0:
        return cells[:0], np.empty(0, np.int64)
    given = read_given(model)
    labels = given.labels if given.by_class else np.ones(model.mixture.size, bool)
    with serial_blas():
        drawn, classes = model.mixture.sampler(given._replace(labels=labels))(n, rng)
    make_possible(drawn, given.limits)
    return drawn, classes


def _chained(
    model: Model,
    cells: Floats,
    classes: Ints,
    draws: int,
    seed: int,
    n_threads: int | None,
    analysis: Analysis | None,
    groups: Ints | None,
) -> Iterator[Floats]:
    """Proper draws for an automatic model. The class is one more column of the equations."""
    links, limits = model.links, limits_of(model.schema, model.survey)
    known, rng = links.deduce(cells, limits, classes), np.random.default_rng([seed, 0, 1])
    donors, labels = _donors(model, cells, rng)
    if draws > 1 and len(donors) > len(cells) / 10:
        # Shared donors would put their own sampling error into all tables alike.
        for stream in rng.integers(2**62, size=draws).tolist():
            yield from _chained(model, cells, classes, 1, stream, n_threads, analysis, groups)
        return
    table, widths = np.vstack([known, donors]), model.schema.widths
    # A part that was drawn beside its own cell would hold that cell where it started.
    whole = np.where(is_empty(table).any(axis=0), -1, np.arange(len(widths)))
    derived = DerivedInputs.of(model.schema.columns).among(whole)
    table, widths = derived.widened(table), derived.widths(widths)
    kind: Callable[..., Chains] = Chains
    if groups is not None:
        members = np.unique(groups, return_inverse=True)[1]
        panel = Panel.of(model.schema, table, np.append(members, -1 - np.arange(len(donors))))
        table = with_constants(model.schema, table, panel)
        kind = functools.partial(GroupChains, panel, constant_cells(model.schema))
    if model.classes and (classes >= 0).any():
        table = np.ascontiguousarray(with_labels(table, np.append(classes, labels)))
        widths = np.append(widths, len(model.classes))
    for drawn in proper_draws(table, widths, limits, draws, seed, n_threads, analysis, kind):
        yield links.mend(known, drawn[: len(known), : len(known.T)], limits, classes, rng)


def _groups(rows: Rows) -> Ints | None:
    """The rows' groups, if the model has a key, and the table has it too and repeats it."""
    grouping = rows.model.schema.grouping
    codes = grouping.codes(rows.table) if grouping and grouping.key else None
    return None if codes is None or len(np.unique(codes)) == len(codes) else codes


def written(rows: Rows, filled: Iterable[Floats]) -> list[Any]:
    """The table once for each of `filled`, which hold a value for each of its empty cells."""
    columns, lows = rows.model.schema.columns, rows.model.survey.low
    if blank := [c.name for c, low in zip(columns, lows, strict=False) if low == np.inf]:
        warn(f"These columns were empty in every training row, and stay so: {show_all(blank)}.")
    return [fill(rows.table, rows.encoder.places, columns, cells) for cells in filled]


def fill_rows(
    rows: Rows,
    y: Any = None,
    *,
    draws: int | None = None,
    rng: Any = None,
    every: bool = False,
    analysis: Analysis | None = None,
) -> Any:
    """The table with its empty cells filled, or with `draws` a list of so many such tables.

    With `every`, each gap gets a possible guess, even where a link says that the cell is empty.
    An automatic model's draws agree with the `analysis`.
    """
    model, table, d = rows.model.whole, rows.model.find(WholeTable), len(rows.model.schema.columns)
    model.require_cells()
    if draws is not None:
        _require_few_draws(draws, rows.n * d)
    targets, seed = known_targets(rows, y), seed_of(rng, "rng") if draws else 0
    classes = np.nan_to_num(targets, nan=-1).astype(int) if model.classes else np.full(rows.n, -1)
    filled = np.full((draws or 1, rows.n, d), np.nan)

    def fill_in(complete: _Completer, cells: Floats, at: Ints, start: int) -> None:
        seen = cells if table is None else table.widened(cells, targets[at])
        with serial_blas():
            for out, values in zip(filled, complete(seen, classes[at], start), strict=True):
                if model.automatic:
                    rng = np.random.default_rng([seed, start]) if draws else None
                    replace_rare(model, values, rng)
                found = values if table is None else table.narrowed(values)
                out[at] = np.where(np.isnan(cells[:, :d]), found[:, :d], np.nan)

    def visit(complete: _Completer, cells: Floats, at: slice) -> None:
        if len(some := np.flatnonzero(np.isnan(cells[:, :d]).any(axis=1))):
            fill_in(complete, cells[some], at.start + some, at.start)

    groups = _groups(rows)
    # Every empty cell has a mean under every component.
    size = int(np.clip(2**22 // (d * model.size), 64, block_rows(d) // 4))
    if draws and model.automatic:
        every_cell = rows.collect(np.asarray, len(rows.model.schema.widths))
        options = draws, seed, rows.n_threads, analysis, groups
        fill_in(
            lambda x, known, _: _chained(model, x, known, *options),
            every_cell,
            np.arange(rows.n),
            0,
        )
    elif groups is not None:
        every_cell = rows.collect(np.asarray, len(rows.model.schema.widths))
        whole = every_cell if table is None else table.widened(every_cell, targets)
        guesser = PanelGuesser(model, whole, Panel.of(model.schema, whole, groups))
        incomplete = np.flatnonzero(np.isnan(every_cell[:, :d]).any(axis=1))

        def visit_group(start: int) -> None:
            at = incomplete[start : start + size]
            fill_in(_guesser(model, every, functools.partial(guesser, at)), every_cell[at], at, 0)

        list(ordered_map(visit_group, range(0, len(incomplete), size), rows.n_threads))
    else:
        complete = _drawer(model, draws, seed) if draws else _guesser(model, every)
        rows.each_block(functools.partial(visit, complete), size)
    tables = written(rows, filled)
    return tables[0] if draws is None else tables


def _require_few_draws(draws: int, cells: int) -> None:
    require_count("draws", draws, 1)
    if draws * cells > _MOST_DRAWN_CELLS:
        raise LimitError(
            f"{draws:,} draws of {cells:,} cells are too many; the limit is {_MOST_DRAWN_CELLS:,} "
            "cells in all. From 20 to 100 draws serve an analysis."
        )


def require_few_columns(table: Any) -> None:
    """Refuse too wide a table before any of its columns is looked at."""
    if is_scan(table):
        width = len(table.columns)
    else:
        width = np.shape(table)[-1] if hasattr(table, "shape") else getattr(table, "width", 0)
    if width > COVARIANCE_COLUMNS:
        raise LimitError(
            f"The table has {width:,} columns; the limit for imputing is {COVARIANCE_COLUMNS:,}. "
            "Impute groups of related columns one at a time."
        )


# Where pooled mixtures and trees fill, a full search for the density would take longer still.
BRIEF_SEARCH: dict[str, Any] = {"n_init": 1, "max_iter": 4, "tol": 0}


def fit_imputer(
    source: Source, learner: TableLearner, fitted: TableModel | None = None, min_count: int = 1
) -> TableModel:
    """The links, with pools if the `learner` has trees and there are enough rows, and a mixture.

    `fitted` has the columns and links, if those are known. Pools and mixture are deferred.
    """
    learner, n_threads = learner.protecting(source, min_count), source.n_threads
    model = fitted or learner.surveyed(source)
    widths = model.schema.widths
    if (not learner.trees or source.n_rows < _FEWEST_POOLED) and len(widths) <= MOST_INPUTS:
        plain = fit_mixture(learner.protector.for_sums(source), MixtureOptions(), learner.seed)
        parts = *plain.parts, model.links, *learner.protector.parts
        model = TableModel(plain.schema, None, model.survey, plain.training, parts, plain.summary)
        with_panel = functools.partial(learner.with_panel, model, n_threads=n_threads)
        return learner.on_rows(source, with_panel) if has_panel(model.schema) else model
    return learner.on_rows(source, functools.partial(_pooled_imputer, learner, model, n_threads))


def _pooled_imputer(
    learner: TableLearner, model: TableModel, n_threads: int | None, rows: Block
) -> TableModel:
    widths, boosted, columns = model.schema.widths, model.survey.empty > 0, model.schema.columns
    pools = learner.pools(widths, rows, boosted, False, n_threads, columns)
    form: dict[str, Any] = {"covariance": "diagonal"} if len(widths) > MOST_INPUTS else {}
    options = MixtureOptions(**BRIEF_SEARCH | form)

    def mixture() -> Mixture:
        some = at_most(rows, kept_rows(len(widths)), learner.seed)
        masked = Blocks.of(learner.protector.masked(some), model.schema, None)
        return fit_mixture(masked, options, learner.seed).mixture

    parts = pools, Deferred(Mixture, mixture), model.links, *learner.protector.parts
    return learner.with_panel(dataclasses.replace(model, parts=parts), rows, n_threads)


def completed(
    table: Any,
    draws: int | None,
    rng: Any,
    trees: Any,
    n_threads: int | None,
    analysis: str | None = None,
    kinds: Any = None,
    group: Any = "auto",
    time: Any = "auto",
    effort: float = 1.0,
) -> tuple[Any, Model]:
    """What `impute` returns, and the model of the table's columns."""
    # Best guesses that changed from call to call would serve nobody.
    seed = seed_of(0 if rng is None and draws is None else rng, "rng")
    n_threads = thread_count(n_threads)
    require_few_columns(table)
    if draws is not None:
        _require_few_draws(draws, 1)
    elif analysis is not None:
        raise ValueError("analysis bears only on draws. Ask for some, such as draws=20.")
    reading = stating(Reading(group=group, time=time), kinds)
    with contextlib.closing(open_source(table, None, None, reading, n_threads)) as opened:
        source = with_meanings(opened, kinds, quoting=True)
        learner = TableLearner(seed, effort=effort)
        model = learner.surveyed(source)
        if guessing := draws is None and bool(model.survey.empty.any()):
            model = fit_imputer(
                source, dataclasses.replace(learner, trees=wants_trees(trees)), model
            )
    rows = Rows(model, table, n_threads)
    if guessing:
        return fill_rows(rows), model
    empty = model.survey.empty == model.survey.n_rows
    stated = None if analysis is None else Analysis.stated(analysis, model.schema, empty)
    tables = fill_rows(rows, draws=draws or 1, rng=seed, analysis=stated)
    return tables if draws else tables[0], model


def impute(
    table: Any,
    *,
    draws: int | None = None,
    analysis: str | None = None,
    rng: Any = None,
    trees: bool | str = "auto",
    group: Any = "auto",
    time: Any = "auto",
    kinds: Any = None,
    effort: float = 1.0,
    n_threads: int | None = None,
) -> Any:
    """Fill a table's empty cells, from what its other cells and rows say of them.

    Parameters
    ----------
    table : table or path
        Keep an analysis's outcome in it: leaving that out weakens every relation to it.
    draws : int, optional
        Return a list of so many tables, for `pool`. In each the gaps are drawn at random, under
        parameters that are drawn too. By default, each gets one best guess. A cell that a link
        says is empty, such as a living patient's cause of death, stays so.
    analysis : str, optional
        The linear or logistic regression that the draws are for, such as "y ~ dose * arm". They
        then agree with its interactions and curves, even where the rows hardly show those.
    rng : int or numpy.random.Generator, optional
    trees : "auto", True or False
        Whether best guesses use boosted trees, as in `Imputer`.
    kinds : mapping, optional
        By column, "number", "category", "date" or "ignored", in place of what it is taken for.
    group, time : "auto", None or a column
        The key of the person that a row belongs to, and what puts a person's rows in order. Cells
        are then filled from that person's other rows too, and draws keep their dependence.
    effort : float
        From 0.1 to 10: about how many times as long the trees of best guesses may take.
    n_threads : int, optional
        By default, one for each core. No result depends on it.

    Notes
    -----
    If over 12 columns vary within groups, only those with empty cells in training are filled from
    the group's other rows. A fitted model takes those rows from the table that it fills, and a
    classifier or regressor uses them only for columns that are constant within groups.

    Examples
    --------
    >>> doses = {"dose": [1.0, 2, 3, 4, 5, 6], "effect": [2.1, 3.9, None, 8.0, 10.1, 11.9]}
    >>> round(impute(doses, rng=0)["effect"][2])
    6
    >>> len(impute(doses, draws=5, rng=0))
    5
    """
    require_few_columns(table)
    require_choice("trees", trees, ("auto", True, False))
    refuse_dask(table, "impute", "table")
    opened = table if is_scan(table) else open_table(table)
    return completed(opened, draws, rng, trees, n_threads, analysis, kinds, group, time, effort)[0]
