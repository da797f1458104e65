"""Filling empty cells, with one best guess or with draws."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.arrays import safe_log
from genlearn.core.levels import positions
from genlearn.core.messages import show, show_all, suggest, warn
from genlearn.core.reach import by_label
from genlearn.core.threads import serial_blas
from genlearn.factors import Gaussian, take_columns
from genlearn.models.model import Model
from genlearn.queries.cells import require_known_factors, responsibilities
from genlearn.queries.expectations import best_guess, conditional_means
from genlearn.queries.given import curves_of, read_given
from genlearn.queries.rows import Rows
from genlearn.queries.sampling import Sampler, require_count
from genlearn.sources.base import block_rows
from genlearn.sources.memory import side_column
from genlearn.sources.subsample import seed_of
from genlearn.tables.filling import fill
from genlearn.tables.possible import limits_of, make_possible
from genlearn.tables.raw import TIME_UNITS, as_labels

# From a block's rows on the Joint's scale, their components' posterior and the block's place in
# the table, to completed cells of shape (tables, n, columns).
_Completer = Callable[[Floats, Floats, int], Floats]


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


def _guesser(model: Model) -> _Completer:
    schema, curves = model.schema, curves_of(model)
    # A mean is left as it is, but a time has only the precision of its column, and yes or no
    # takes the likelier.
    rounded = {
        j: limit._replace(low=-np.inf, high=np.inf) if limit.low < limit.high else limit
        for j, limit in limits_of(schema, model.survey).items()
        if schema.columns[j].dtype in (*TIME_UNITS, "bool")
        or schema.columns[j].kind == "presence"
        or not model.survey.low[j] < model.survey.high[j]
    }

    def guess(latent: Floats, shares: Floats, _: int) -> Floats:
        cells = np.full(latent.shape, np.nan)
        for factor in model.joint.factors:
            own = {at: curves[j] for at, j in enumerate(factor.columns.tolist()) if j in curves}
            x = take_columns(latent, factor.columns)
            cells[:, factor.columns] = best_guess(factor, x, shares, own)
        make_possible(cells, rounded)
        return cells[None, :, : len(schema.columns)]

    return guess


def _draw(sampler: Sampler, latent: Floats, shares: Floats, rng: np.random.Generator) -> Floats:
    """Draw a component for each row, and then the row's empty cells from it."""
    joint, cumulative = sampler.model.joint, shares.cumsum(axis=0)
    components = (cumulative[:-1] <= rng.random(len(latent)) * cumulative[-1]).sum(axis=0)
    reach = by_label(components, np.arange(joint.k + 1))
    cells = np.empty((len(latent), len(sampler.model.schema.columns)), order="F")
    order = np.argsort(components, kind="stable")
    cells[order] = sampler.propose(np.bincount(components, minlength=joint.k), rng)[0].T
    for factor in joint.factors:
        if isinstance(factor, Gaussian):
            # A free draw's residual from its own regression has just the conditional covariance,
            # so one conditional mean serves every pattern of empty cells (Matheron's rule).
            noise = cells[:, factor.columns] - factor.mean[components]
            x = np.ascontiguousarray(latent[:, factor.columns] - noise)
            at, j = np.nonzero(np.isnan(x[reach.rows]))
            means = conditional_means(factor, take_columns(x, np.arange(x.shape[1])), reach)
            cells[reach.rows[at], factor.columns[j]] = means[:, 0] + noise[reach.rows[at], j]
    sampler.finish(cells)
    return cells


def _drawer(model: Model, draws: int, rng: Any) -> _Completer:
    sampler, seed = Sampler(model, read_given(model)), seed_of(rng, "rng")

    def draw(latent: Floats, shares: Floats, start: int) -> Floats:
        streams = (np.random.default_rng([seed, start, number]) for number in range(draws))
        return np.array([_draw(sampler, latent, shares, stream) for stream in streams])

    return draw


def impute(rows: Rows, y: Any = None, *, draws: int | None = None, rng: Any = None) -> Any:
    """The table with its empty cells filled, or with `draws` a list of so many such tables."""
    model, joint, schema = rows.model, rows.model.joint, rows.model.schema
    require_known_factors(joint)
    if draws is not None:
        require_count("draws", draws, 1)
    complete = _guesser(model) if draws is None else _drawer(model, draws, rng)
    classes, d = _known_classes(rows, y), len(schema.columns)
    filled = np.full((draws or 1, rows.n, d), np.nan)

    def visit(cells: Floats, at: slice) -> None:
        empty = np.isnan(cells[:, :d])
        some = np.flatnonzero(empty.any(axis=1))
        if len(some):
            latent, known = model.latent(cells[some]), classes[at][some]
            within = safe_log(joint.weights[:, None] * (joint.owners[:, None] == known))
            priors = np.where(known < 0, joint.log_weights[:, None], within)
            with serial_blas():
                values = complete(latent, responsibilities(joint, latent, priors), at.start)
            filled[:, at.start + some] = np.where(empty[some], values, np.nan)

    # Every empty cell has a mean under every component.
    rows.each_block(visit, int(np.clip(2**22 // (d * joint.k), 64, block_rows(d) // 4)))
    blank = [
        c.name for c, low in zip(schema.columns, model.survey.low[:d], strict=True) if low == np.inf
    ]
    if blank:
        warn(f"These columns were empty in every training row, and stay so: {show_all(blank)}.")
    tables = [fill(rows.table, rows.encoder.places, schema.columns, cells) for cells in filled]
    return tables[0] if draws is None else tables
