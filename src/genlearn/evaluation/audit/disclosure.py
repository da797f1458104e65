"""Summaries of a column that show no one person's value, by suppression and microaggregation."""

from typing import NamedTuple

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.evaluation.audit.recurrence import FEWEST_PEOPLE, Holdings
from genlearn.model.queries.description import plain_value
from genlearn.table.schema import Column

_MOST_LEVELS, _BINS = 12, 20


class Line(NamedTuple):
    """A column's filled cells in one table, and the people whose they are."""

    values: Floats
    people: Ints

    @classmethod
    def of(cls, cells: Floats, people: Ints) -> "Line":
        filled = ~np.isnan(cells)
        return cls(cells[filled], people[filled])

    def counts(self, width: int) -> Ints:
        return np.bincount(self.values.astype(np.int64), minlength=width)

    def holders(self, width: int) -> Ints:
        """How many people have each level."""
        return Holdings.of(self.values.astype(np.int64), self.people).holders(np.arange(width))


def _around(line: Line, share: float) -> Floats:
    """A value each of the few people nearest to a quantile, the nearest first."""
    middle = np.quantile(line.values, share, method="lower")
    order, size = np.argsort(abs(line.values - middle), kind="stable"), FEWEST_PEOPLE
    while len(first := np.unique(line.people[order[:size]], True)[1]) < FEWEST_PEOPLE:
        if size >= len(order):
            return np.empty(0)
        size *= 8
    return np.asarray(line.values[order[np.sort(first)[:FEWEST_PEOPLE]]])


def _round_unit(size: float) -> float:
    """The greatest power of ten that is no greater."""
    return float(10 ** np.floor(np.log10(size)))


def _quantile(line: Line, share: float, spread: float) -> float:
    """A value that several people hold, or else the rounded mean of those around it."""
    near = _around(line, share)
    if not np.ptp(near):
        return float(near[0])
    unit = _round_unit(max(spread / 5, np.ptp(near)))
    return float(np.rint(near.mean() / unit) * unit)


def _shown_levels(column: Column, real: Line, other: Line) -> Ints:
    """Those of several real people, and those that several of the other table's alone have."""
    first, second = (line.holders(len(column.levels)) for line in (real, other))
    return np.flatnonzero(np.where(first, first, second) >= FEWEST_PEOPLE)


def typical(column: Column, line: Line, real: Line) -> str | None:
    """The commonest level with its share, or the median with the quartiles."""
    if len(np.unique(line.people)) < FEWEST_PEOPLE:
        return None
    if column.kind == "category":
        counts, shown = line.counts(len(column.levels)), _shown_levels(column, real, line)
        level = column.levels[counts.argmax()] if counts.argmax() in shown else "a rare level"
        return f"{level} ({counts.max() / counts.sum():.0%})"
    spread = np.subtract(*np.quantile(line.values, [0.75, 0.25]))
    ends = (plain_value(column, _quantile(line, share, spread)) for share in (0.5, 0.25, 0.75))
    middle, low, high = (f"{end:.6g}" if isinstance(end, float) else end for end in ends)
    return f"{middle} ({low} to {high})"


class Histograms(NamedTuple):
    """Both tables' `shares` (2, bars) of a column: of `levels`, or else between `edges`."""

    column: Column
    shares: Floats
    levels: list[str]
    edges: Floats


def _edges(lines: tuple[Line, Line]) -> Floats:
    """Round ones. The far tails, and at least each table's most extreme people, go inside."""
    ends = []
    for values, people in (line for line in lines if len(np.unique(line.people)) >= FEWEST_PEOPLE):
        for sign in (1, -1):
            order = np.argsort(sign * values)
            rank = np.sort(np.unique(people[order], return_index=True)[1])[FEWEST_PEOPLE - 1]
            ends.append(values[order[max(rank, len(order) // 200)]])
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    distinct = np.unique(np.concatenate([line.values for line in lines]))
    # Each bar holds as many of the values that can occur.
    step = np.median(np.diff(distinct)) if len(distinct) > 1 else 1.0
    step = float(f"{step:.1g}")
    width = step * max(np.ceil((high - low) / _BINS / step), 1)
    start = np.floor(low / width + 1e-9) * width - step / 2
    return np.asarray(start + width * np.arange((high - start) // width + 2))


def histograms_of(column: Column, real: Line, other: Line) -> Histograms:
    lines, sizes = (real, other), np.array([[len(real.values)], [len(other.values)]])
    if column.kind == "category":
        shares = ratio([line.counts(len(column.levels)) for line in lines], sizes)
        shown = _shown_levels(column, real, other)
        order = np.argsort(-shares[:, shown].max(axis=0), kind="stable")
        kept = np.sort(shown[order[:_MOST_LEVELS]])
        bars, levels = shares[:, kept], [str(column.levels[j]) for j in kept]
        if (rest := np.delete(shares, kept, axis=1).sum(axis=1)).any():
            bars, levels = np.column_stack([bars, rest]), [*levels, "(all others)"]
        return Histograms(column, bars, levels, np.empty(0))
    edges = _edges(lines)
    codes = (np.searchsorted(edges[1:-1], line.values) for line in lines)
    counts = [np.bincount(line, minlength=len(edges) - 1) for line in codes]
    return Histograms(column, ratio(counts, sizes), [], edges)
