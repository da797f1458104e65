"""Filling a table's gaps from the table itself."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from genlearn.core import Floats
from genlearn.core.options import require_choice, require_count, seed_of
from genlearn.core.threads import thread_count
from genlearn.files.tables import open_table
from genlearn.learning.classes import first_pass
from genlearn.learning.filling.chained import proper_draws
from genlearn.learning.filling.pooling import fit_filler
from genlearn.learning.links.finding import links_of
from genlearn.learning.mixtures import MixtureOptions, fit_mixture
from genlearn.learning.recipes import Naive
from genlearn.learning.trees.boosting import wants_trees
from genlearn.models.abilities import Part
from genlearn.models.links.links import links_in
from genlearn.models.model import Model, Training
from genlearn.queries import imputation
from genlearn.queries.rows import Rows
from genlearn.sources.opening import open_source
from genlearn.tables.libraries import is_dask, is_scan
from genlearn.tables.possible import limits_of
from genlearn.tables.schema import Reading


def _drawn(rows: Rows, draws: int, seed: int) -> Iterator[Floats]:
    model, links = rows.model, links_in(rows.model)
    cells, limits = rows.encoder.cells(slice(0, rows.n)), limits_of(model.schema, model.survey)
    known, rng = links.deduce(cells, limits), np.random.default_rng([seed, 0, 1])
    for table in proper_draws(known, model.schema.widths, limits, draws, seed, rows.n_threads):
        mended = links.mend(known, table, limits, rng=rng, blanks=False)
        yield np.where(np.isnan(cells), mended, np.nan)


def complete(
    table: Any, draws: int | None, rng: Any, trees: Any, n_threads: int | None
) -> tuple[Any, Model]:
    """What `impute` returns, and the model of the table's columns."""
    # Best guesses that changed from call to call would serve nobody.
    seed = seed_of(0 if rng is None and draws is None else rng, "rng")
    n_threads = thread_count(n_threads)
    with contextlib.closing(open_source(table, None, None, Reading(), n_threads)) as source:
        first = first_pass(source, Naive().plan(source.schema, 1))
        guessing = draws is None and bool(first.survey.empty.any())
        parts: tuple[Part, ...] = (links_of(source, first.survey, "auto"),)
        if guessing:
            filler = fit_filler(source, seed, True) if wants_trees(trees) else None
            parts += (filler,) if filler else fit_mixture(source, MixtureOptions(), seed).parts
    model = Model(source.schema, None, first.survey, Training(first.summary.mass), parts)
    rows = Rows(model, table, n_threads)
    if guessing:
        return imputation.impute(rows, every=True), model
    tables = imputation.written(rows, _drawn(rows, draws or 1, seed))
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
