"""Two tables column by column, and pair by pair."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.core import Floats, Ints
from genlearn.core.arrays import ratio
from genlearn.queries.description import plain_value
from genlearn.tables.schema import Column

_MOST_LEVELS, _BINS = 12, 20
# Pairs are measured among so many columns, on so many rows.
MOST_PAIRED, PAIRED_ROWS = 60, 20_000


def _filled(cells: Floats) -> Floats:
    return cells[~np.isnan(cells)]


def _counts(width: int, *lines: Floats) -> Floats:
    return np.array([np.bincount(own.astype(np.int64), minlength=width) for own in lines], float)


def _p_value(counts: Floats) -> float:
    """That two lines of counts have one source. Levels too rare for the test go together."""
    rare = counts.sum(axis=0) * counts.sum(axis=1).min() < 5 * counts.sum()
    pooled = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    pooled = pooled[:, pooled.any(axis=0)]
    return float(scipy.stats.chi2_contingency(pooled).pvalue) if pooled.shape[1] > 1 else 1.0


def _typical(column: Column, values: Floats) -> str | None:
    """The commonest level with its share, or the median with the quartiles."""
    if not len(values):
        return None
    if column.kind == "category":
        (counts,) = _counts(len(column.levels), values)
        return f"{column.levels[counts.argmax()]} ({counts.max() / len(values):.0%})"
    ends = (
        plain_value(column, own) for own in np.quantile(values, [0.5, 0.25, 0.75], method="lower")
    )
    middle, low, high = (f"{own:.6g}" if isinstance(own, float) else own for own in ends)
    return f"{middle} ({low} to {high})"


def compare_column(column: Column, real: Floats, other: Floats) -> dict[str, Any]:
    """`distance` is Kolmogorov's between numbers, and the total variation between levels."""
    first, second, distance, p_value = _filled(real), _filled(other), None, 1.0
    filled = np.array([len(first), len(second)])
    empty = np.array([len(real), len(other)]) - filled
    unseen = None
    if filled.all() and column.kind == "category":
        counts = _counts(len(column.levels), first, second)
        distance = abs(counts[0] / filled[0] - counts[1] / filled[1]).sum() / 2
        p_value = _p_value(counts)
        unseen = counts[1, counts[0] == 0].sum() / filled[1]
    elif filled.all():
        distance, p_value = scipy.stats.ks_2samp(first, second, method="asymp")
        unseen = np.mean((second < first.min()) | (second > first.max()))
    return {
        "column": column.name,
        "distance": distance,
        "p_value": p_value,
        "real": _typical(column, first),
        "other": _typical(column, second),
        "unseen": unseen,
        "real_empty": empty[0] / len(real),
        "other_empty": empty[1] / len(other),
        "empty_p_value": _p_value(np.column_stack([filled, empty]).astype(np.float64)),
    }


class Histograms(NamedTuple):
    """Both tables' `shares` (2, bars) of a column: of `levels`, or else between `edges`."""

    column: Column
    shares: Floats
    levels: list[str]
    edges: Floats


def histograms_of(column: Column, real: Floats, other: Floats) -> Histograms:
    lines = _filled(real), _filled(other)
    sizes, both = np.array([[len(own)] for own in lines]), np.concatenate(lines)
    if column.kind == "category":
        shares = ratio(_counts(len(column.levels), *lines), sizes)
        kept = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[:_MOST_LEVELS])
        return Histograms(
            column, shares[:, kept], [str(column.levels[j]) for j in kept], np.empty(0)
        )
    # The far tails go into the outer bars, and each bar holds as many of the values that occur.
    low, high = np.quantile(both, [0.005, 0.995], method="nearest") if len(both) else (0.0, 0.0)
    step = np.median(gaps) if len(gaps := np.diff(np.unique(both))) else 1.0
    width = step * max(np.ceil((high - low) / _BINS / step), 1)
    edges = low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
    codes = (np.searchsorted(edges[1:-1], own).astype(np.float64) for own in lines)
    return Histograms(column, ratio(_counts(len(edges) - 1, *codes), sizes), [], edges)


def _groups(real: Floats, line: Floats, width: int) -> Ints:
    """Codes up to `_MOST_LEVELS + 1`: a common level or a real decile, the rest, and empty."""
    if width:
        order = np.argsort(-_counts(width, _filled(real))[0], kind="stable")
        codes = np.minimum(np.argsort(order), _MOST_LEVELS)[np.nan_to_num(line).astype(np.int64)]
    else:
        deciles = np.quantile(own, np.arange(1, 10) / 10) if len(own := _filled(real)) else own
        codes = np.searchsorted(deciles, line)
    return np.where(np.isnan(line), _MOST_LEVELS + 1, codes)


def _cramer(first: Ints, second: Ints) -> float:
    """Cramér's V, less what chance gives (Bergsma, 2013), so that tables of any size compare."""
    size, n = _MOST_LEVELS + 2, len(first)
    counts = np.bincount(first * size + second, minlength=size**2).reshape(size, size)
    rows, columns = counts.sum(axis=1), counts.sum(axis=0)
    r, c = np.count_nonzero(rows) - 1, np.count_nonzero(columns) - 1
    square = ratio(counts**2, np.outer(rows, columns)).sum() - 1 - r * c / (n - 1)
    return float(np.sqrt(ratio(max(square, 0), min(r, c) - min(r, c) ** 2 / (n - 1))))


def _correlation(first: Floats, second: Floats) -> float:
    both = np.array([first, second])[:, ~np.isnan(first + second)]
    both -= ratio(both.sum(axis=1, keepdims=True), both.shape[1])
    return float(ratio(both[0] @ both[1], np.sqrt((both**2).sum(axis=1).prod())))


def associations(real: Floats, cells: Floats, widths: Ints) -> list[float]:
    """For each pair of the columns in turn: the correlation of two numbers' ranks, or else V."""
    ranks = scipy.stats.rankdata(cells, axis=0, nan_policy="omit").T.copy()
    groups = [_groups(*own) for own in zip(real.T, cells.T, widths, strict=True)]
    return [
        _cramer(groups[i], groups[j]) if widths[i] or widths[j] else _correlation(*ranks[[i, j]])
        for i, j in itertools.combinations(range(len(widths)), 2)
    ]


def telling_rows(cells: Floats) -> Floats:
    """For each pair in turn, about how many rows its association rests on.

    A column that is nearly always 0, or empty, has only its few other rows.
    """
    filled = ~np.isnan(cells)
    varied = filled & (cells != scipy.stats.mode(np.where(filled, cells, np.inf)).mode)
    counts = varied.T.astype(np.float64) @ filled
    return np.asarray(np.minimum(counts, counts.T)[np.triu_indices(cells.shape[1], 1)])
