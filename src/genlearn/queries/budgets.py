"""The decisions of least total expected loss when some actions are rationed.

That is a transportation problem. Its dual gives each rationed action a price, and every row takes
the action that is cheapest with the prices added. Prices start at zero and only rise, and an
action with a price is always full, so the decisions are optimal once none is over its limit.
"""

import heapq
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import Floats, Ints, progress
from genlearn.core.levels import Level, positions
from genlearn.core.messages import show, suggest
from genlearn.core.options import option_name, require_number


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
