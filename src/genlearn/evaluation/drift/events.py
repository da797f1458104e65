"""Kinds of rows whose shares are compared by Fisher's exact test, with Rao and Scott's correction.

A test of a whole distribution misses a change in 2% of the rows. A tail, a new level or a value
that has become common shows it, so each such event has a test of its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import show
from genlearn.evaluation.drift.serial import Effects
from genlearn.model.queries.description import plain_value
from genlearn.table.schema import Column

_TAILS = np.array([0, 0.001, 0.005, 0.02])
_BODY = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5])
# So many of the commonest values are watched, if they are in so many rows.
_MOST_VALUES, _FEWEST_ROWS = 60, 10
# No series rests on a value that has less than this share of its rows, unless it is stuck.
_SELDOM = 0.01


class Event(NamedTuple):
    """The `rows` of both tables, the reference first, that have what `text` says in `cells`.

    Only the rows `among` count. Where the reference's own rows cannot tell, `usual` is the share
    to expect. An event that is `one_sided` can only become too common.
    """

    kind: str
    cells: tuple[int, ...]
    text: str
    rows: Bools
    among: Bools | None = None
    usual: float | None = None
    one_sided: bool = True


class Outcome(NamedTuple):
    """An event's shares in both tables, its `n_rows` in the batch, and the test's p-value."""

    kind: str
    cells: tuple[int, ...]
    text: str
    reference: float
    batch: float
    n_rows: int
    p_value: float


def _design_effect(rows: Bools, groups: Ints) -> float:
    """How many times the variance of a share exceeds that of independent rows."""
    if not 0 < (share := rows.mean()) < 1:
        return 1.0
    excess = np.bincount(groups, rows - share)
    return max(float(excess @ excess / (len(rows) * share * (1 - share))), 1.0)


def outcome_of(
    event: Event, n: int, groups: Ints | None, evidence: int, serial: Effects
) -> Outcome | None:
    """The first `n` rows are the reference's, and tell as much as `evidence` real rows do.

    `serial` allows for rows that resemble their neighbours in time.
    """
    among = np.ones(len(event.rows), bool) if event.among is None else event.among
    rows, first = event.rows[among], int(among[:n].sum())
    if not 0 < first < len(rows):
        return None
    usual = float(rows[:first].mean()) if event.usual is None else event.usual
    count, size = int(rows[first:].sum()), len(rows) - first
    effect = 1.0
    if groups is not None:
        # A model's draws have no groups, and would dilute those of the batch.
        groups = groups[among]
        effect = max(_design_effect(rows, groups), _design_effect(rows[first:], groups[first:]))
    # A stretch that has mostly left the reference behind has moved, however slowly it varies.
    departed = count > size / 2 and usual < (_SELDOM if event.kind == "value" else 1 / first)
    effects = np.maximum(effect, Effects() if departed else serial)
    sizes = np.maximum(np.rint(np.array([first * evidence / n, size]) / effects), 1)
    counts = np.rint(sizes * [usual, count / size])
    test = scipy.stats.hypergeom
    shape = sizes.sum(), counts.sum(), sizes[1]
    if event.one_sided:
        p_value = test.sf(counts[1] - 1, *shape)
    elif count / size > usual:
        p_value = 2 * test.sf(counts[1] - 1, *shape)
    else:
        p_value = 2 * test.sf(counts[0] - 1, *shape[:2], sizes[0])
    return Outcome(*event[:3], usual, count / size, count, min(float(p_value), 1.0))


def shown(column: Column, cell: float) -> str:
    value = plain_value(column, cell)
    if column.kind == "category":
        return show(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def common_values(j: int, column: Column, line: Floats) -> Iterator[Event]:
    """Chosen by both tables together, so that the choice favours neither."""
    filled = ~np.isnan(line)
    values, counts = np.unique(line[filled], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    kind = "level" if column.kind == "category" else "value"
    for value in values[commonest[counts[commonest] >= _FEWEST_ROWS]]:
        text = f"are {shown(column, value)}"
        yield Event(kind, (j,), text, line == value, filled, one_sided=False)


def ranges(j: int, column: Column, line: Floats, n: int) -> Iterator[Event]:
    """What lies beyond each of the reference's quantiles, from its extremes to its median."""
    filled = ~np.isnan(line)
    for kind, shares in (("tail", _TAILS), ("shift", _BODY)):
        for sign, side in ((1, "below"), (-1, "above")):
            ends = np.quantile(sign * line[:n][filled[:n]], shares, method="lower")
            for end in np.unique(ends):
                text = f"are {side} {shown(column, sign * end)}"
                yield Event(kind, (j,), text, sign * line < end, filled, one_sided=False)


def impossible(j: int, column: Column, line: Floats, low: float, high: float) -> Iterator[Event]:
    """Values of the wrong sign, or farther from the range `low` to `high` than it is wide."""
    if low < high:
        least, most = 2 * low - high, 2 * high - low
        if column.dtype not in ("date", "datetime"):
            least, most = max(least, 0) if low >= 0 else least, min(most, 0) if high <= 0 else most
        text = f"lie far outside the range of {shown(column, low)} to {shown(column, high)}"
        yield Event("impossible", (j,), text, (line < least) | (line > most), usual=0.0)


def new_levels(j: int, column: Column, line: Floats, known: Bools, usual: float) -> Event:
    """The levels that are not `known`, of which the share `usual` is to be expected."""
    filled = ~np.isnan(line)
    rows = filled & ~known[np.nan_to_num(line).astype(np.int64)]
    counts = np.bincount(line[rows].astype(np.int64))
    example = f", such as {shown(column, int(counts.argmax()))}" if rows.any() else ""
    return Event("new level", (j,), f"have a new level{example}", rows, filled, usual)


def misfits(cells: Floats, numbers: list[int]) -> Iterator[Event]:
    """Rows in which a number is far from what the other numbers suggest.

    The regressions are of normal scores, and on both tables together, so they favour neither.
    """
    if len(numbers) < 2:
        return
    filled = ~np.isnan(cells[:, numbers])
    ranks = scipy.stats.rankdata(cells[:, numbers], axis=0, nan_policy="omit")
    scores = np.nan_to_num(scipy.special.ndtri(ranks / (filled.sum(axis=0) + 1)))
    precision = np.linalg.inv(scores.T @ scores + np.eye(len(numbers)))
    residuals = abs(scores @ precision)
    for at, j in enumerate(numbers):
        # An empty neighbour would pass for a misfit.
        partner = np.argsort(abs(precision[at]) * (np.arange(len(numbers)) != at))[-1]
        among = filled[:, at] & filled[:, partner]
        for end in np.quantile(residuals[among, at], [0.98, 0.995]) if among.any() else ():
            yield Event("relation", (j,), "don't fit their row", residuals[:, at] > end, among)
