"""Two cells of a row that have changed places, by a likelihood ratio or by their vocabularies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.model.cleaning.conditionals import CellForecast, NumberForecast
from genlearn.model.cleaning.slips import ErrorModel
from genlearn.table.schema import Column

# A level is at home in the column where it is so many times commoner.
_COMMONER = 8
# Of the rows with one level that is not at home, this share must have two.
_BOTH = 0.75
_MOST_SWAPPED = 0.05


class SwapOdds(NamedTuple):
    """That two numbers are swapped, and that one or both are otherwise wrong, against neither."""

    swapped: Floats
    wrong: Floats


def swap_odds(
    cells: Floats,
    pair: Ints,
    forecasts: Callable[[Floats], Mapping[int, CellForecast]],
    errors: Mapping[int, ErrorModel],
) -> SwapOdds:
    """Of the two numbers `pair` (2, rows) in each row of `cells`, before the prior of a swap.

    A pair's density is one cell's given the rest, times the other's given both. Either cell may
    come first, so the two products are averaged geometrically.
    """
    at = np.arange(len(cells))
    values, exchanged, without = cells[at, pair], cells.copy(), cells.copy()
    exchanged[at, pair], without[at, pair] = values[::-1], np.nan
    as_written, as_exchanged, alone = map(forecasts, (cells, exchanged, without))
    right, wrong, gain, swapped = np.ones((4, *pair.shape))
    for j in np.unique(pair).tolist():
        forecast, has = alone[j], pair == j
        assert isinstance(forecast, NumberForecast)
        held, other = np.where(has[0], values, values[::-1])
        explained = errors[j].explain(forecast, held)
        support = forecast.marginal.support(forecast.axis.scores(other))
        moved = np.sqrt(as_exchanged[j].density(other)) * np.sqrt(forecast.density(other))
        for out, found in (
            (right, explained.right),
            (wrong, explained.wrong),
            (gain, np.sqrt(as_written[j].density(held) / forecast.density(held))),
            (swapped, moved * support),
        ):
            np.copyto(out, found, where=has)
    odds, together = np.minimum(wrong / right, 1e100), np.maximum(gain.prod(axis=0), 1e-50)
    return SwapOdds(
        np.minimum(swapped / right, 1e100).prod(axis=0) / together,
        (odds.sum(axis=0) + odds.prod(axis=0)) / together,
    )


class SwappedLevels(NamedTuple):
    """The `rows` in which the two columns `pair` should hold `repairs` (2, rows)."""

    pair: tuple[int, int]
    rows: Ints
    repairs: Floats


def _codes_there(here: Column, there: Column, counts: Ints, counts_there: Ints) -> Floats:
    """For each level, and then NaN: its code in the other column if it is at home there."""
    codes = {level: code for code, level in enumerate(there.levels)}
    found = np.full(len(counts) + 1, np.nan)
    for code, level in enumerate(here.levels):
        if level in codes and counts_there[codes[level]] >= _COMMONER * max(counts[code], 1):
            found[code] = codes[level]
    return found


def swapped_levels(columns: Sequence[Column], cells: Floats) -> Iterator[SwappedLevels]:
    """Rows in which each of two categories holds a level of the other's."""
    codes = {
        j: np.nan_to_num(cells[:, j], nan=len(column.levels)).astype(np.int64)
        for j, column in enumerate(columns)
        if column.kind == "category"
    }
    counts = {j: np.bincount(codes[j], minlength=len(columns[j].levels) + 1)[:-1] for j in codes}
    for j, k in combinations(codes, 2):
        levels = set(columns[j].levels), set(columns[k].levels)
        # Two flags that mirror each other would look like this in their rare rows.
        if levels[0].isdisjoint(levels[1]) or len(levels[0] | levels[1]) < 3:
            continue
        repairs = np.array(
            [
                _codes_there(columns[a], columns[b], counts[a], counts[b])[codes[a]]
                for a, b in ((k, j), (j, k))
            ]
        )
        away = ~np.isnan(repairs)
        rows = np.flatnonzero(away.all(axis=0))
        if not 0 < len(rows) <= _MOST_SWAPPED * len(cells):
            continue
        # Columns on one scale, as in a questionnaire, share levels in other rows too.
        rest = [set(np.unique(np.delete(codes[a], rows)).tolist()) for a in (j, k)]
        used = [
            {level for code, level in enumerate(columns[a].levels) if code in some}
            for a, some in zip((j, k), rest, strict=True)
        ]
        apart = 2 * len(used[0] & used[1]) < max(map(len, used)) > 1
        if apart and len(rows) >= _BOTH * away.any(axis=0).sum():
            yield SwappedLevels((j, k), rows, repairs[:, rows])
