"""Means, quantiles, probabilities and decisions for a numeric target, and their reasons."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import show
from genlearn.core.options import option_name, seed_of
from genlearn.io.sources.memory import as_target, side_column
from genlearn.model.automatic.regression import NumericLoss, Regression
from genlearn.model.model import WholeTable
from genlearn.model.queries.imputation import known_targets
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.shapley import Game, Shapley
from genlearn.table.decoding import Values, free_name, numbers_by_column, table_like
from genlearn.table.frames import as_column

# An explanation tries about so many subsets of the columns on each row. A block of rows has a
# number for each of their bins in cache.
_SUBSETS, _BLOCK_ROWS = 160, 2048
# Up to this many columns every subset is tried.
_MOST_EXACT = 8


def as_levels(levels: Any, option: str) -> Floats:
    """One or more probabilities, none of which is 0 or 1."""
    try:
        found = np.atleast_1d(np.asarray(levels, dtype=np.float64))
    except (TypeError, ValueError):
        found = np.empty(0)
    if found.ndim != 1 or not len(found) or not ((found > 0) & (found < 1)).all():
        raise ValueError(
            f"{option_name(option)} must lie above 0 and below 1, as 0.9 does for 90%, not be "
            f"{show(levels)}."
        )
    return found


def interval_levels(level: Any) -> Floats:
    """The levels of the two quantiles between which lies that share."""
    share, *others = as_levels(level, "level")
    if others:
        raise ValueError(f"{option_name('level')} must be one number, not {show(level)}.")
    return np.array([(1 - share) / 2, (1 + share) / 2])


def _answers(rows: Rows, ask: Callable[[Forecast, Ints], Floats], *shape: int) -> Floats:
    """`ask` also gets the numbers of the forecast's rows."""
    part, out = rows.model.part(Regression), np.empty((rows.n, *shape))

    def visit(cells: Floats, at: slice) -> None:
        out[at] = part.answer(
            cells, lambda forecast, some: ask(forecast, at.start + np.flatnonzero(some))
        )

    rows.each_slow_block("Predicting", visit, _BLOCK_ROWS)
    return out


def answers(rows: Rows, ask: Callable[[Forecast], Floats], *shape: int) -> Floats:
    """`ask` of the rows' forecasts, where each row's answer has `shape`."""
    return _answers(rows, lambda forecast, _: ask(forecast), *shape)


def loss_of(rows: Rows, loss: Any) -> NumericLoss:
    return rows.model.part(Regression).loss if loss is None else NumericLoss.of(loss)


def cdf(rows: Rows, values: Any) -> Floats:
    """P(target <= value), for one value, one a row, or the name of a column of them."""
    if isinstance(values, str):
        limits = as_target(side_column(rows.table, values, "values")[0], values)
    else:
        limits = as_target(
            as_column(values if np.ndim(values) else [values], "values")[0], "values"
        )
    if len(limits) not in (1, rows.n):
        raise ValueError(
            f"values has {len(limits)} values, but the table has {rows.n} rows. Give one for each "
            "row, or one for all."
        )
    known = np.broadcast_to(np.where(np.isnan(limits), 0.0, limits), rows.n)
    found = _answers(rows, lambda forecast, places: forecast.cdf(known[places]))
    return np.where(np.isnan(limits), np.nan, found)


def log_joint(rows: Rows, y: Any) -> Floats:
    """log p(observed cells, target), by the density of the whole table."""
    table, targets, out = rows.model.part(WholeTable), known_targets(rows, y), np.empty(rows.n)
    density = table.model.mixture

    def visit(cells: Floats, at: slice) -> None:
        out[at] = density.log_prob(table.widened(cells, targets[at]))

    rows.each_block(visit)
    return out


class Reasons(NamedTuple):
    """`shares` (n, columns) and `baseline`, the mean given no cell, add up to each row's mean."""

    baseline: float
    shares: Floats


def shares_of_mean(rows: Rows, shapley: Shapley, description: str) -> Reasons:
    part, shares = rows.model.part(Regression), np.empty((rows.n, shapley.d))
    game = Game(lambda cells, _: part.answer(cells, lambda forecast, _: forecast.mean()))

    def visit(cells: Floats, at: slice) -> None:
        shares[at] = shapley(game, cells)

    rows.each_slow_block(description, visit, max(shapley.block_rows // 4, 1))
    return Reasons(float(game.baseline(np.empty((1, shapley.d)))[0]), shares)


def explain(rows: Rows, rng: Any = 0) -> Reasons:
    """Shapley values of the mean, with the columns outside a subset taken for empty."""
    d, generator = len(rows.model.schema.widths), np.random.default_rng(seed_of(rng, "rng"))
    shapley = Shapley.of(d, _MOST_EXACT, max(_SUBSETS // (2 * d), 2), generator)
    return shares_of_mean(rows, shapley, "Explaining rows")


def explanation_table(rows: Rows, rng: Any = 0) -> Any:
    """A column for each input, and then "baseline"."""
    baseline, shares = explain(rows, rng)
    columns = numbers_by_column(rows.model.schema, shares, rows.table)
    columns[free_name("baseline", columns)] = Values(np.full(rows.n, baseline))
    return table_like(rows.table, columns)
