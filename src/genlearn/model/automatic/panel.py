"""Imputation of panel data: each column's pool also sees what the group's other rows hold."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, jittered_sample, ratio, require_indices
from genlearn.core.records import record
from genlearn.io.sources.base import Block
from genlearn.mixture.starts import coordinates
from genlearn.model.abilities import Filler, Lazy
from genlearn.model.automatic.pools import Pools
from genlearn.model.model import Model
from genlearn.table.schema import Schema

# With more varying columns, only those with missing cells are summarised.
_MOST_SUMMARISED = 12
_FEWEST_JUDGED, _JUDGED_ROWS = 50, 3000
# A guess counts wholly once the summaries take two fifths off the squared error.
_TRUST = 2.5


class Panel:
    """The `groups` of some rows, and their `times` if there are any. Methods take one column."""

    def __init__(self, groups: Ints, times: Floats | None) -> None:
        self.groups, self.times = np.unique(groups, return_inverse=True)[1], times
        self.sizes = np.bincount(self.groups)

    @classmethod
    def of(cls, schema: Schema, cells: Floats, groups: Ints) -> Self:
        time = schema.grouping and schema.grouping.time
        cell = schema.cells_named([time] if time else [])
        return cls(groups, cells[:, cell[0]] if len(cell) else None)

    @cached_property
    def order(self) -> Ints:
        """By group and time. A row with no time is left out."""
        assert self.times is not None
        order = np.lexsort((self.times, self.groups))
        return order[~np.isnan(self.times[order])]

    def totals(self, values: Floats) -> tuple[Floats, Floats]:
        """By group, the sum of the observed values, and their number."""
        seen = ~np.isnan(values)
        sums = np.bincount(self.groups, np.where(seen, values, 0.0))
        return sums.astype(np.float64), np.bincount(self.groups, seen).astype(np.float64)

    def carried(self, values: Floats) -> Floats:
        """A constant column, in which a missing cell has the value that its group shows."""
        seen, known = ~np.isnan(values), np.full(len(self.sizes), np.nan)
        known[self.groups[seen]] = values[seen]
        return np.where(seen, values, known[self.groups])

    def mean_of_others(self, values: Floats) -> Floats:
        (sums, counts), seen = self.totals(values), ~np.isnan(values)
        others = counts[self.groups] - seen
        rest = sums[self.groups] - np.where(seen, values, 0.0)
        return ratio(rest, others, np.nan)

    def mode_of_others(self, codes: Floats) -> Floats:
        """Of equally common levels the lowest, so that a tie says nothing of the row itself."""
        seen, width = ~np.isnan(codes), int(np.fmax.reduce(codes, initial=0)) + 1
        pairs = self.groups[seen] * width + codes[seen].astype(np.int64)
        pairs, counts = np.unique(pairs, return_counts=True)
        groups, scores = pairs // width, counts * width + (width - 1 - pairs % width)
        best, second = np.zeros((2, len(self.sizes)), np.int64)
        np.maximum.at(best, groups, scores)
        np.maximum.at(second, groups, scores * (scores < best[groups]))
        best, second = best[self.groups], second[self.groups]
        top = np.where(codes == width - 1 - best % width, np.maximum(best - width, second), best)
        return np.where(top >= width, width - 1.0 - top % width, np.nan)

    def neighbours(self, seen: Bools) -> Ints:
        """The group's nearest other rows that are `seen`, before and after each, or -1: (2, n)."""
        found = np.full((2, len(seen)), -1)
        for nearest, order in zip(found, (self.order, self.order[::-1]), strict=True):
            last = np.maximum.accumulate(np.where(seen[order], np.arange(len(order)), -1))[:-1]
            same = (last >= 0) & (self.groups[order[last]] == self.groups[order[1:]])
            nearest[order[1:]] = np.where(same, order[last], -1)
        return found

    def around(self, values: Floats) -> Floats:
        """The nearest observed values before and after each row."""
        return np.asarray(np.append(values, np.nan)[self.neighbours(~np.isnan(values))])

    def interpolated(self, values: Floats) -> Floats:
        """On the line between those two values, or else at the only one."""
        assert self.times is not None
        rows = self.neighbours(~np.isnan(values))
        (before, after), (start, end) = (np.append(x, np.nan)[rows] for x in (values, self.times))
        share = ratio(self.times - start, end - start, 0.5)
        between = before + share * (after - before)
        return np.asarray(np.where(np.isnan(between), np.fmax(before, after), between))

    def summaries(self, values: Floats, width: int, timed: bool) -> list[Floats]:
        """What the other rows hold: one column or, if `timed`, two for a number and else three."""
        if width:
            return [self.mode_of_others(values), *(self.around(values) if timed else ())]
        return [self.mean_of_others(values), *([self.interpolated(values)] if timed else ())]


def constant_cells(schema: Schema) -> Ints:
    return schema.cells_named(schema.grouping.constant if schema.grouping else ())


def with_constants(schema: Schema, cells: Floats, panel: Panel) -> Floats:
    cells = cells.copy()
    for j in constant_cells(schema):
        cells[:, j] = panel.carried(cells[:, j])
    return cells


def _summaries(cells: Floats, widths: Ints, summarised: Ints, timed: bool, panel: Panel) -> Floats:
    lines = [line for j in summarised for line in panel.summaries(cells[:, j], widths[j], timed)]
    return np.column_stack(lines)


def _wide_widths(widths: Ints, summarised: Ints, timed: bool) -> Ints:
    levels = widths[summarised]
    return np.append(widths, levels.repeat(1 + timed * np.where(levels > 0, 2, 1)))


@record("panel_pools", summarised="d", shares="d >=0 <=1")
@dataclass(frozen=True, eq=False)
class PanelPools(Lazy):
    """Pools of a row's cells, followed by summaries of its group's other rows in some of them.

    Their guesses of those cells count by `shares`, and for the rest those from the row alone.
    """

    summarised: Ints
    timed: bool
    pools: Pools
    shares: Floats

    def check(self, widths: Ints, n_classes: int) -> None:
        require_indices("the summarised columns", self.summarised, len(widths))
        self.pools.check(_wide_widths(widths, self.summarised, self.timed), n_classes)

    def settled(self) -> Self:
        return dataclasses.replace(self, pools=self.pools.settled())

    def summaries(self, cells: Floats, widths: Ints, panel: Panel) -> Floats:
        if self.timed and panel.times is None:
            panel = Panel(panel.groups, np.full(len(cells), np.nan))
        return _summaries(cells, widths, self.summarised, self.timed, panel)


class PanelGuesser:
    """Guesses for some of a table's rows, given all its `cells` and their `panel`."""

    def __init__(self, model: Model, cells: Floats, panel: Panel) -> None:
        self.filler, self.pools = model.part(Filler), model.find(PanelPools)
        self.carried = with_constants(model.schema, cells, panel)
        self.accompanied = panel.sizes[panel.groups] > 1
        if self.pools is not None:
            self.summaries = self.pools.summaries(cells, model.schema.widths, panel)

    def __call__(self, rows: Ints, cells: Floats, classes: Ints) -> Floats:
        cells = np.where(np.isnan(cells), self.carried[rows], cells)
        if self.pools is None:
            return self.filler.guess(cells, classes)
        missing, shares, guess = np.isnan(cells), np.ones(cells.shape), cells.copy()
        shares[:, self.pools.summarised] = self.pools.shares
        shares[~self.accompanied[rows]] = 0
        if (some := (missing & (shares > 0)).any(axis=1)).any():
            wide = np.hstack([cells[some], self.summaries[rows[some]]])
            guess[some] = self.pools.pools.guess(wide, classes[some])[:, : len(cells.T)]
        if (some := (missing & (shares < 1)).any(axis=1)).any():
            alone, share = self.filler.guess(cells[some], classes[some]), shares[some]
            blended = np.where(share > 0, share * guess[some] + (1 - share) * alone, alone)
            guess[some] = np.where(missing[some] & (share < 1), blended, guess[some])
        return guess


def has_panel(schema: Schema) -> bool:
    """Whether a key, certain or doubtful, says which other rows are the same person's."""
    return schema.grouping is not None and schema.grouping.key is not None


def _share(rows: Block, widths: Ints, j: int, summaries: list[Floats]) -> float:
    """By how far least squares gains from a number's `summaries`, which also blur the mixtures."""
    usable = np.flatnonzero(~np.isnan([rows.cells[:, j], *summaries]).any(axis=0))
    usable = usable[jittered_sample(len(usable), _JUDGED_ROWS)]
    if widths[j] or len(widths) < 2 or len(usable) < _FEWEST_JUDGED:
        return 1.0
    others, y = np.delete(rows.cells[usable], j, axis=1), rows.cells[usable, j]
    x = coordinates(Block(others, None, None, usable), np.delete(widths, j))
    x = np.column_stack([np.ones(len(y)), x])
    context = np.array(summaries).T[usable]
    wider = np.hstack([x, ratio(context - context.mean(axis=0), context.std(axis=0))])
    alone, beside = (
        np.var(y - terms @ np.linalg.lstsq(terms, y, rcond=None)[0]) for terms in (x, wider)
    )
    return float(np.clip(_TRUST * (1 - ratio(beside, alone)), 0, 1))


def fit_panel_pools(
    schema: Schema, rows: Block, boosted: Bools, learn: Callable[[Ints, Block, Bools], Pools]
) -> PanelPools | None:
    """`learn(widths, rows, boosted)` makes pools. None if no column varies within groups."""
    assert rows.groups is not None and schema.grouping is not None
    panel, widths = Panel.of(schema, rows.cells, rows.groups), schema.widths
    fixed = schema.cells_named([*schema.grouping.constant, *schema.grouping.columns])
    varying = np.setdiff1d(np.arange(len(widths)), fixed)
    if len(varying) > _MOST_SUMMARISED:
        varying = varying[np.isnan(rows.cells[:, varying]).any(axis=0)]
    if not len(varying) or panel.sizes.max() < 2:
        return None
    timed = panel.times is not None
    summaries = _summaries(rows.cells, widths, varying, timed, panel)
    cells = np.hstack([with_constants(schema, rows.cells, panel), summaries])
    boosted = np.pad(boosted, (0, cells.shape[1] - len(widths)))
    pools = learn(_wide_widths(widths, varying, timed), rows._replace(cells=cells), boosted)
    each = ((j, panel.summaries(rows.cells[:, j], widths[j], timed)) for j in varying.tolist())
    shares = np.array([_share(rows, widths, j, lines) for j, lines in each])
    return PanelPools(varying, timed, pools, shares)
