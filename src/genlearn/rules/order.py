"""Columns of which one never exceeds the other."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.rules.base import Columns, Identity, Link, Order, beyond_chance

# An order that shuffled columns would break in fewer of the rows only reflects their ranges.
_LEAST_OVERLAP = 0.02
# A gap is drawn in place of a column if it holds this many nats less than either column.
_TIGHTER = 1.0
_SCREENED_ROWS = 64


def _stands_out(low: Floats, high: Floats, tests: int) -> bool:
    """By the exact share of the ways to pair these values in which none exceeds its partner."""
    n = len(low)
    fitting = np.searchsorted(np.sort(low), np.sort(high), side="right")
    if not n or 1 - fitting.mean() / n < _LEAST_OVERLAP:
        return False
    return beyond_chance(np.log((fitting - np.arange(n)) / (n - np.arange(n))).sum(), tests)


def _follows(columns: Columns, low: int, high: int, link: Link) -> bool:
    """Whether a formula says as much: `high` is `low` and more that is never negative."""
    if not (isinstance(link, Identity) and {low, high} <= set(link.cells)):
        return False
    own = link.weights[link.cells.index(high)] * columns.per_unit(high)
    others = [(j, -w / own) for j, w in zip(link.cells, link.weights, strict=True) if j != high]
    adds = all(share > 0 and columns.limits[j].low >= 0 for j, share in others)
    return len(others) == 1 or (adds and not columns.is_date(high))


def _candidates(columns: Columns) -> list[tuple[int, int]]:
    numbers = columns.numbers
    x = columns.rows[:, numbers] / [columns.per_unit(j) for j in numbers]
    some, found = x[:: len(x) // _SCREENED_ROWS + 1], []
    for a, b in np.argwhere(~(some[:, :, None] > some[:, None, :]).any(axis=0)).tolist():
        low, high = numbers[a], numbers[b]
        alike = columns.is_date(low) == columns.is_date(high)
        if a != b and alike and not (x[:, a] > x[:, b]).any():
            both = ~np.isnan(x[:, a] + x[:, b])
            if _stands_out(x[both, a], x[both, b], len(numbers) ** 2):
                found.append((low, high))
    return found


def find_orders(columns: Columns, known: Sequence[Link]) -> list[Order]:
    """Those that follow neither from each other nor from the links `known`."""
    stated = [set(own.cells) for own in known if len(own.cells) == 2 and own.derived is not None]
    stated += [set(own.cells) for own in known if isinstance(own, Order)]
    held = set(_candidates(columns))
    pairs = sorted(pair for pair in held if pair[::-1] not in held)
    holes, found = np.isnan(columns.rows), []
    above = {j: {high for low, high in pairs if low == j} for j in columns.numbers}
    for low, high in pairs:
        # A column between the two stands in for their order only where it is not empty.
        between = (j for j in above[low] if high in above[j])
        if any(not (holes[:, j] & ~holes[:, low] & ~holes[:, high]).any() for j in between):
            continue
        if {low, high} not in stated and not any(_follows(columns, low, high, k) for k in known):
            weights = np.array([-1 / columns.per_unit(low), 1 / columns.per_unit(high)])
            text = f"{columns.name(low)} <= {columns.name(high)}"
            found.append(Order(text, (low, high), weights, 0.0))
    return found


def _entropy(x: Floats, width: float) -> float:
    shares = np.unique(np.round(x / width), return_counts=True)[1] / len(x)
    return float(-shares @ np.log(shares))


def _saving(columns: Columns, order: Link) -> float:
    """How many nats less the order's gap holds than the simpler of its two columns."""
    if not isinstance(order, Order) or len(order.cells) != 2:
        return 0.0
    ends = columns.rows[:, order.cells] * order.weights
    ends = ends[~np.isnan(ends).any(axis=1)]
    width = ends.std(axis=0).min() / min(len(ends) ** 0.5, 50) if len(ends) else 0
    if not width:
        return 0.0
    return min(_entropy(own, width) for own in ends.T) - _entropy(ends.sum(axis=1), width)


def with_gaps(columns: Columns, rules: Sequence[Link]) -> list[Link]:
    """The rules, with the gaps of the tightest orders, so long as those form no circle."""
    savings, rules = [_saving(columns, own) for own in rules], list(rules)
    derived = {own.derived for own in rules}
    groups = {j: {j} for j in columns.by_cell}
    for at in np.argsort(savings)[::-1].tolist():
        order = rules[at]
        if savings[at] < _TIGHTER or not isinstance(order, Order):
            break
        low, high = order.cells
        if high not in groups[low] and not derived & {low, high}:
            groups.update(dict.fromkeys(joined := groups[low] | groups[high], joined))
            gaps = np.nanquantile(order.residual(columns.rows), np.linspace(0, 1, 33))
            rules[at] = dataclasses.replace(order, gaps=gaps)
    return rules
