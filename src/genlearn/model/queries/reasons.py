"""The leading reasons for a row's decision: its largest Shapley values, in words."""

from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import Level
from genlearn.core.loss import Loss
from genlearn.core.messages import show
from genlearn.core.options import option_name, require_choice
from genlearn.model.automatic.regression import Regression
from genlearn.model.queries import decisions
from genlearn.model.queries.explanations import ALL_OTHERS, MOST_EXACT, Contest, class_toward
from genlearn.model.queries.regression import shares_of_mean
from genlearn.model.queries.rows import Rows
from genlearn.model.queries.shapley import Shapley
from genlearn.table.decoding import Values, named_table, table_like, written_values
from genlearn.table.raw import as_labels

MOST_REASONS = 100
_DIRECTIONS = ("lower", "higher")
# Of a wide row about so many subsets are tried, along at least so many pairs of orders.
_SUBSETS, _LEAST_PAIRS = 2048, 8
# A share below this part of the row's largest is a rounding error.
_NEGLIGIBLE = 1e-9


class _Shares(NamedTuple):
    """In each row, positive `shares` of the columns speak for `sides[toward]`."""

    sides: tuple[Level, ...]
    toward: Ints
    shares: Floats


def _shapley(d: int) -> Shapley:
    """The orders are always the same, so that a row's reasons are."""
    pairs = max(_SUBSETS // (2 * d), _LEAST_PAIRS)
    return Shapley.of(d, MOST_EXACT, pairs, np.random.default_rng(0))


def _sides(probabilities: Floats, loss: Loss) -> tuple[Ints, Ints]:
    """The classes for which the best action saves most, and least, against the next best."""
    n, k = probabilities.shape
    if len(loss.actions) < 2:
        raise ValueError(f"The loss has one action only. Name a class as {option_name('toward')}.")
    best, second = decisions.expected_loss(probabilities, loss).argsort(1, kind="stable").T[:2]
    costs = [loss.table[g] + loss.row_costs(np.full(n, g)) for g in range(k)]
    saved = np.column_stack([of[np.arange(n), second] - of[np.arange(n), best] for of in costs])
    # Weighed by their probabilities, classes that are out of the question take no side.
    saved *= probabilities
    favoured = saved.argmax(axis=1)
    saved[np.arange(n), favoured] = np.inf
    return favoured, saved.argmin(axis=1)


def _of_classes(rows: Rows, loss: Loss | None, toward: Any) -> _Shares:
    model, n, d = rows.model, rows.n, len(rows.model.schema.columns)
    model.require_cells()
    if len(model.classes) < 2:
        raise ValueError("A reason sets two classes against each other; the model has fewer.")
    if (g := class_toward(model, toward)) is None:
        assert loss is not None
        favoured, against = _sides(decisions.posterior(rows), loss)
    else:
        favoured, against = np.full(n, g), np.full(n, ALL_OTHERS)
    shapley, shares = _shapley(d), np.empty((n, d))

    def visit(cells: Floats, at: slice) -> None:
        shares[at] = shapley(Contest(model, favoured[at], against[at]).game, cells)

    rows.each_slow_block("Finding reasons", visit, shapley.block_rows)
    return _Shares(model.classes, favoured, shares)


def _of_number(rows: Rows, toward: Any) -> _Shares:
    require_choice("toward", toward, (None, *_DIRECTIONS))
    shapley = _shapley(len(rows.model.schema.columns))
    shares = shares_of_mean(rows, shapley, "Finding reasons").shares
    higher = shares.sum(axis=1) >= 0 if toward is None else np.full(rows.n, toward == "higher")
    return _Shares(_DIRECTIONS, higher.astype(np.int64), np.where(higher[:, None], shares, -shares))


def _statements(rows: Rows, j: int, cells: Floats, at: Ints) -> list[str]:
    """What the column `j` holds in those rows."""
    column = rows.model.schema.columns[j]
    if column.kind == "category":
        # The cell of a rare level does not say which it is.
        labels = as_labels(column.read(rows.table.column(rows.encoder.places[j])))
        values = [(*labels.levels, None)[code] for code in labels.codes[at]]
    else:
        values = written_values(column, cells[at, j]).plain().tolist()
    words = (f"{value:,.10g}" if isinstance(value, float) else str(value) for value in values)
    return [f"{column.name} is {'empty' if word in ('None', 'nan') else word}" for word in words]


def reasons(rows: Rows, loss: Loss | None, toward: Any, n: int) -> dict[str, Values]:
    """The columns toward, reason_1, share_1 and so on. `loss` is priced for these rows."""
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= MOST_REASONS:
        raise ValueError(f"The number of reasons must be from 1 to {MOST_REASONS}, not {show(n)}.")
    numeric = rows.model.has(Regression)
    sides, side, shares = _of_number(rows, toward) if numeric else _of_classes(rows, loss, toward)
    least = _NEGLIGIBLE * np.where(np.isfinite(shares), abs(shares), 0).max(axis=1)
    cells = rows.collect(lambda cells: cells, len(rows.model.schema.widths))
    shares = np.pad(shares, ((0, 0), (0, n)))
    columns = {"toward": Values(side, tuple(map(str, sides)))}
    for rank, leading in enumerate(np.argsort(-shares, axis=1, kind="stable").T[:n], 1):
        share, words = shares[np.arange(rows.n), leading], np.full(rows.n, "", dtype=object)
        given = share > least
        for j in np.unique(leading[given]).tolist():
            at = np.flatnonzero(given & (leading == j))
            words[at] = _statements(rows, j, cells, at)
        levels, codes = np.unique(words, return_inverse=True)
        columns[f"reason_{rank}"] = Values(codes, tuple(levels), None if given.all() else ~given)
        columns[f"share_{rank}"] = Values(np.where(given, share, np.nan))
    return columns


def reasons_table(rows: Rows, loss: Loss | None, toward: Any, n: int) -> Any:
    """A table of the rows' own kind, or of Polars for an array."""
    columns = reasons(rows, loss, toward, n)
    if rows.table.backend == "numpy":
        return named_table(columns, "numpy")
    return table_like(rows.table, columns)
