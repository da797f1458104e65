"""Decisions whose costs differ by row, or whose actions are rationed by a budget.

A budget makes a transportation problem. Its dual gives each rationed action a price, and every row
takes the action that is cheapest with the prices added. Prices start at zero and only rise, and an
action with a price is always full, so the decisions are optimal once none is over its limit.
"""

import dataclasses
import functools
import heapq
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import formulas, progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import Level, positions
from genlearn.core.loss import Loss, cell_name
from genlearn.core.messages import RowError, show, suggest
from genlearn.core.options import option_name, require_number
from genlearn.table.encoding import Encoder
from genlearn.table.frames import Table, as_table, is_scan, is_sparse
from genlearn.table.raw import TIME_UNITS, Numbers
from genlearn.table.schema import Column, Schema, find_column

_FORM = "Write a number, a column, or arithmetic on those, as in 0.08 * amount."


def _evaluated(loss: Loss, names: Sequence[str], column: Any) -> Loss:
    def cost(g: int, a: int, written: str | Floats) -> Any:
        if not isinstance(written, str):
            return written
        try:
            return formulas.evaluate(written, names, lambda name: column(find_column(name, names)))
        except ValueError as error:
            subject = cell_name(loss.classes[g], loss.actions[a])
            cause = f"That {error} {_FORM}" if isinstance(error, formulas.FormulaError) else error
            raise ValueError(f"{subject} is {show(written)}. {cause}") from None

    return dataclasses.replace(
        loss, by_row=tuple((*entry[:2], cost(*entry)) for entry in loss.by_row)
    )


def cost_columns(loss: Loss | None, names: Sequence[str]) -> list[str]:
    """Those of a table's columns that the loss reads. It is an error if it needs any other."""
    used: list[str] = []

    def note(j: int) -> Floats:
        used.append(names[j])
        return np.ones(1)

    if loss is not None:
        _evaluated(loss, names, note)
    return list(dict.fromkeys(used))


def _numbers(names: Sequence[str]) -> tuple[Column, ...]:
    return tuple(Column(name, "number", "float64") for name in names)


def schema_with_costs(schema: Schema, loss: Loss | None, names: Sequence[str]) -> Schema:
    """The schema by which to read a file, so that costs are numbers even if they are no input."""
    if not schema.named:
        return schema
    inputs = {find_column(column.name, names) for column in schema.columns if loss and loss.by_row}
    extra = [name for name in cost_columns(loss, names) if names.index(name) not in inputs]
    return dataclasses.replace(schema, inputs=schema.inputs + _numbers(extra)) if extra else schema


def _column(table: Table, j: int) -> Floats:
    if isinstance(raw := table.column(j), Numbers) and raw.dtype not in TIME_UNITS:
        return raw.floats()
    # The encoder reads text that spells numbers, and names any cell that does not.
    alone = Table(np.empty((table.n_rows, 1)), "numpy", None, lambda *_: raw)
    return Encoder(Schema(_numbers([table.name(j)]), False), alone).cells(slice(None))[:, 0]


def opened_once(X: Any) -> Any:
    """A table that gives the same rows to the posteriors and to the costs. Files stay on disk."""
    if isinstance(X, str | os.PathLike):
        from genlearn.io.reading import scan_table

        return scan_table(X)
    return X if is_scan(X) or is_sparse(X) else as_table(X)


def _read_costs(loss: Loss, scan: Any, schema: Schema) -> Any:
    """Only the columns that the loss needs, or else any one, which has the number of rows."""
    import polars as pl

    used = cost_columns(loss, scan.columns)
    only = dataclasses.replace(schema, inputs=_numbers(used), named=True, flags=False)
    parts = (map(frame.get_column, used or scan.columns[:1]) for frame in scan.frames(only))
    return pl.concat(pl.DataFrame(list(columns)) for columns in parts)


def priced(loss: Loss, X: Any, schema: Schema) -> Loss:
    """The loss with a finite number for each row of `X`, wherever it goes by row."""
    if not loss.by_row:
        return loss
    X = opened_once(X)
    if is_sparse(getattr(X, "native", X)):
        found, n = _evaluated(loss, [], None), getattr(X, "native", X).shape[0]
    else:
        table = as_table(_read_costs(loss, X, schema) if is_scan(X) else X)
        names = table.names or [table.name(j) for j in range(table.width * (not schema.named))]
        column = functools.cache(functools.partial(_column, table))
        found, n = _evaluated(loss, names, column), table.n_rows
    for (g, a, costs), (_, _, written) in zip(found.by_row, loss.by_row, strict=True):
        subject = cell_name(loss.classes[g], loss.actions[a])
        if len(costs) != n:
            raise ValueError(
                f"{subject} has {len(costs):,} costs, but there are {n:,} rows at hand. An array "
                "suits only its own table, whole and in memory. For any other, name a column."
            )
        if not np.isfinite(costs).all():
            row = int(np.isfinite(costs).argmin())
            source = f", {show(written)}," if isinstance(written, str) else ""
            raise RowError(
                f"{subject}{source} is {'empty' if np.isnan(costs[row]) else 'infinite'} in row "
                f"{row}, counting from 0. Give that row a finite cost, or leave it out."
            )
    return found


class Allocation(NamedTuple):
    """Each row's action, and for each rationed action the cut-off of what it must save."""

    chosen: Ints
    prices: dict[Level, float]


def as_budget(budget: Any, actions: tuple[Level, ...]) -> dict[int, float]:
    """Read `{action: share}`, as shares by the position of their action."""
    name = option_name("budget")
    if not isinstance(budget, Mapping):
        raise ValueError(
            f"{name} must map each limited action to the share of the rows that may get it, as in "
            f"{{{show(actions[-1])}: 0.05}}, but is {show(budget)}."
        )
    shares = {}
    for (action, share), a in zip(budget.items(), positions(budget, actions).tolist(), strict=True):
        if a < 0:
            offer = suggest(action, actions)
            raise ValueError(f"{name} names {show(action)}, which is not an action. {offer}")
        require_number(f"The share of {show(action)} in {name}", share, 0, 1)
        shares[a] = float(share)
    return shares


def _ration(risks: Floats, chosen: Ints, prices: Floats, a: int, limit: int) -> None:
    """Raise one price until only `limit` rows keep the action. Of tied rows, the first do."""
    rows = np.flatnonzero(chosen == a)
    if len(rows) > limit:
        others = risks[rows] + prices
        others[:, a] = np.inf
        savings = others.min(axis=1) - risks[rows, a]
        dropped = np.argsort(-savings, kind="stable")[limit:]
        prices[a], chosen[rows[dropped]] = savings[dropped[0]], others[dropped].argmin(axis=1)


class _Exchange:
    """Successive shortest paths: a row makes way, perhaps for another, until one finds room."""

    def __init__(self, risks: Floats, chosen: Ints, prices: Floats, limits: Ints) -> None:
        self.risks, self.chosen, self.prices = risks, chosen, prices
        self.excess = np.bincount(chosen, minlength=len(limits)) - limits
        self._queues: dict[tuple[int, int], list[tuple[float, int]]] = {}

    def _cheapest(self, a: int, b: int) -> tuple[float, int]:
        """What the cheapest move from `a` to `b` costs before prices, and whose it is."""
        if (a, b) not in self._queues:
            rows = np.flatnonzero(self.chosen == a)
            costs = self.risks[rows, b] - self.risks[rows, a]
            self._queues[a, b] = sorted(zip(costs.tolist(), (-rows).tolist(), strict=True))
        queue = self._queues[a, b]
        while queue and self.chosen[-queue[0][1]] != a:
            heapq.heappop(queue)
        return (queue[0][0], -queue[0][1]) if queue else (math.inf, -1)

    def _move(self, row: int, goal: int) -> None:
        self.excess[self.chosen[row]] -= 1
        self.excess[goal] += 1
        self.chosen[row] = goal
        for (a, b), queue in self._queues.items():
            if a == goal:
                heapq.heappush(queue, (self.risks[row, b] - self.risks[row, a], -row))

    def relieve(self, start: int) -> None:
        """Take one row off an action, by Dijkstra's search for the nearest with room."""
        prices = self.prices.tolist()
        ahead, settled, via = dict.fromkeys(range(len(prices)), math.inf), {}, {}
        a, ahead[start] = start, 0.0
        while self.excess[a] >= 0:
            settled[a] = ahead.pop(a)
            for b in ahead:
                cost, row = self._cheapest(a, b)
                if (distance := settled[a] + max(cost + prices[b] - prices[a], 0)) < ahead[b]:
                    ahead[b], via[b] = distance, (a, row)
            a = min(ahead, key=ahead.__getitem__)
        for b, distance in settled.items():
            self.prices[b] += ahead[a] - distance
        while a != start:
            self._move(via[a][1], a)
            a = via[a][0]


def _central(risks: Floats, chosen: Ints, least: Floats) -> Floats:
    """Prices amid those that give these decisions. At the `least`, some row is always tied.

    The rows of action `a` bound its price less that of `b`. Each column of the shortest paths
    under those bounds is a corner of the feasible prices, and their mean lies inside.
    """
    binding = np.flatnonzero(least > 0)
    groups = [np.flatnonzero(least <= 0), *binding[:, None]]
    costs = np.stack([risks[:, group].min(axis=1) for group in groups], axis=1)
    held = np.where(least > 0, np.cumsum(least > 0), 0)[chosen]
    bounds = np.array(
        [
            (costs[held == a] - costs[held == a, a, None]).min(0, initial=np.inf)
            for a in range(len(groups))
        ]
    )
    # No price is negative, and that of an action which no row may have needs some ceiling.
    bounds[0] = np.minimum(bounds[0], 0)
    bounds[1:, 0] = np.where(np.isinf(bounds[1:, 0]), 2 * least[binding], bounds[1:, 0])
    np.fill_diagonal(bounds, 0)
    for via in range(len(groups)):
        bounds = np.minimum(bounds, bounds[:, [via]] + bounds[via])
    prices = np.zeros(len(least))
    prices[binding] = (bounds[1:] - bounds[0]).mean(axis=1)
    return prices


def allocate(risks: Floats, actions: tuple[Level, ...], shares: dict[int, float]) -> Allocation:
    """`risks` (n, actions) are the expected losses, and `shares` come from `as_budget`."""
    n, limits = len(risks), np.full(len(actions), len(risks) + 1)
    # 0.29 * 100 falls short of 29 in floating point.
    limits[list(shares)] = [math.floor(share * n * (1 + 1e-12)) for share in shares.values()]
    if limits.sum() < n:
        raise ValueError(
            f"{option_name('budget')} limits every action, and has room for only {limits.sum():,} "
            f"of the {n:,} rows. Raise a share, or leave one action unlimited."
        )
    chosen, prices = risks.argmin(axis=1), np.zeros(len(actions))
    if len(shares) < len(actions):
        for a in shares:
            _ration(risks, chosen, prices, a, limits[a])
    exchange = _Exchange(risks, chosen, prices, limits)
    if moves := int(np.maximum(exchange.excess, 0).sum()):
        with progress.task("Sharing out the budget", moves) as advance:
            for _ in range(moves):
                exchange.relieve(int(exchange.excess.argmax()))
                advance()
    if prices.any():
        prices = _central(risks, chosen, prices - prices.min())
    return Allocation(chosen, {actions[a]: float(prices[a]) for a in shares})
