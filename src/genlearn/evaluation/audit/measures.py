"""Two tables compared: by margins, pairs, a classifier two-sample test and nearest neighbours."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.conditional.boosting import lightgbm, lightgbm_logging_restored
from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, ratio, row_keys
from genlearn.core.folds import held_out_counts
from genlearn.core.limits import BUDGETS
from genlearn.core.threads import ordered_map
from genlearn.evaluation.audit.disclosure import Line, typical
from genlearn.evaluation.audit.neighbours import Metric
from genlearn.evaluation.audit.tables import FEWEST_ROWS, sample_of
from genlearn.model.queries.quality import Separation
from genlearn.table.schema import Column

_MOST_LEVELS = 12
# Pairs are measured among so many columns, on so many rows.
MOST_PAIRED, PAIRED_ROWS = 60, 20_000


def _filled(cells: Floats) -> Floats:
    return cells[~np.isnan(cells)]


def _counts(width: int, *lines: Floats) -> Floats:
    return np.array([np.bincount(line.astype(np.int64), minlength=width) for line in lines], float)


def _p_value(counts: Floats) -> float:
    """That two lines of counts have one source. Levels too rare for the test go together."""
    rare = counts.sum(axis=0) * counts.sum(axis=1).min() < 5 * counts.sum()
    pooled = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    pooled = pooled[:, pooled.any(axis=0)]
    return float(scipy.stats.chi2_contingency(pooled).pvalue) if pooled.shape[1] > 1 else 1.0


def compare_lines(column: Column, real: Floats, other: Floats) -> tuple[float | None, float]:
    """Kolmogorov's distance between numbers or the total variation of levels, and its p-value."""
    first, second = _filled(real), _filled(other)
    if not (len(first) and len(second)):
        return None, 1.0
    if column.kind != "category":
        if len(first) == len(second) == 1:
            # The asymptotic test would have an effective size of 0.
            return float(first[0] != second[0]), 1.0
        distance, p_value = scipy.stats.ks_2samp(first, second, method="asymp")
        return float(distance), float(p_value)
    counts = _counts(len(column.levels), first, second)
    return abs(counts[0] / len(first) - counts[1] / len(second)).sum() / 2, _p_value(counts)


def p_values(column: Column, real: Floats, other: Floats) -> dict[str, float]:
    """That independent rows have one source: of their values, and of their empty cells."""
    missing = _counts(2, np.isnan(real) * 1.0, np.isnan(other) * 1.0)
    return {"p_value": compare_lines(column, real, other)[1], "empty_p_value": _p_value(missing)}


def compare_column(column: Column, real: Line, other: Line) -> dict[str, Any]:
    first, second, unseen = real.values, other.values, None
    if len(first) and len(second):
        beyond = (second < first.min()) | (second > first.max())
        unseen = np.mean(~np.isin(second, first) if column.kind == "category" else beyond)
    return {
        "column": column.name,
        "distance": compare_lines(column, first, second)[0],
        "real": typical(column, real, real),
        "other": typical(column, other, real),
        "unseen": unseen,
    }


def _groups(real: Floats, line: Floats, width: int) -> Ints:
    """Codes up to `_MOST_LEVELS + 1`: a common level or a real decile, the rest, and empty."""
    if width:
        order = np.argsort(-_counts(width, _filled(real))[0], kind="stable")
        codes = np.minimum(np.argsort(order), _MOST_LEVELS)[np.nan_to_num(line).astype(np.int64)]
    else:
        deciles = (
            np.quantile(filled_real, np.arange(1, 10) / 10)
            if len(filled_real := _filled(real))
            else filled_real
        )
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
    groups = [_groups(*column) for column in zip(real.T, cells.T, widths, strict=True)]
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


_FOLDS, _ROUNDS = 3, 100
_SLIGHT_AUC = 0.1


class Detection(NamedTuple):
    """The held-out `auc`, its standard error between like tables, and each column's share."""

    auc: float
    stderr: float
    importance: Floats

    @property
    def tells_apart(self) -> bool:
        """By more than chance, and more than slightly."""
        return self.auc - 0.5 > max(3 * self.stderr, _SLIGHT_AUC)


@lightgbm_logging_restored()
def detect(
    first: Floats,
    second: Floats,
    widths: Ints,
    rng: np.random.Generator,
    groups: tuple[Ints, Ints] | None = None,
) -> Detection:
    """With both tables' `groups`, folds hold out whole ones, or trees would learn them by heart."""
    library, n = lightgbm(), min(len(first), len(second), BUDGETS.detector_rows)
    chosen = [rng.choice(len(table), n, replace=False) for table in (first, second)]
    cells, labels = np.vstack([first[chosen[0]], second[chosen[1]]]), np.arange(2).repeat(n)
    units, sides = np.arange(2 * n), labels
    if groups is not None:
        codes = [
            np.unique(of[at], return_inverse=True)[1] for of, at in zip(groups, chosen, strict=True)
        ]
        counts = [code.max() + 1 for code in codes]
        if min(counts) >= FEWEST_ROWS:
            units, sides = np.append(codes[0], codes[1] + counts[0]), np.arange(2).repeat(counts)
    options = {"objective": "binary", "verbose": -1, "num_threads": 1, "lambda_l2": 1}
    options |= {"min_data_in_leaf": int(np.clip(n // 10, 2, 20)), "force_col_wise": True}
    scores = np.empty(2 * n)

    def hold_out(held: Floats) -> Floats:
        rows = library.Dataset(
            cells[held == 0], labels[held == 0], categorical_feature=np.flatnonzero(widths).tolist()
        )
        trees = library.train(options | {"feature_pre_filter": False}, rows, _ROUNDS)
        # Each fold's trees have a scale of their own.
        ranks = scipy.stats.rankdata(trees.predict(cells[held > 0], num_threads=1))
        scores[held > 0] = (ranks - 0.5) / len(ranks)
        return np.asarray(trees.feature_importance("gain"))

    folds = held_out_counts(sides, np.ones_like(sides), _FOLDS, rng)[:, units]
    by_fold = ordered_map(hold_out, folds, None)
    gains = np.sum(progress.collected("Telling the tables apart", by_fold, _FOLDS), axis=0)
    hits = labels.astype(np.float64)
    auc = Separation.of(scores, hits, 1 - hits, most=2 * n).roc_auc
    # Folds share training rows, which adds about half to the Mann-Whitney variance.
    return Detection(auc, (2 * len(sides)) ** -0.5, ratio(gains, gains.sum()))


# So many rows are looked up, among at most so many real ones.
_ASKED, _SEARCHED = 2000, 40_000


class Nearness(NamedTuple):
    """Distances to the nearest real row: from the `other` rows, and from `fresh` real ones.

    `closer` is the share of the first that are nearer to a real row than to a held-out one, and
    `limit` the share from which that is neither chance nor slight.
    """

    other: Floats
    fresh: Floats
    closer: float | None = None
    limit: float = 1.0

    @property
    def very_near(self) -> float:
        """The share of the other rows that are nearer than 95% of the fresh ones."""
        return float((self.other < np.quantile(self.fresh, 0.05)).mean())


def copied_share(cells: Floats, among: Floats) -> float:
    known = set(row_keys(among).tolist())
    return sum(key in known for key in row_keys(cells).tolist()) / len(cells)


def repeated_share(cells: Floats) -> float:
    """The share of rows that another row of the same table equals."""
    counts = np.unique(row_keys(cells), return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(cells))


def _in_groups(cells: Floats, groups: Ints | None, most: int, rng: np.random.Generator) -> Floats:
    """A sample in which each group's rows stay together, so that its parts are other people."""
    if groups is None:
        return sample_of(cells, most, rng)
    codes = np.unique(groups, return_inverse=True)[1]
    return cells[np.argsort(rng.permutation(codes.max() + 1)[codes], kind="stable")[:most]]


def nearness(
    real: Floats,
    other: Floats,
    holdout: Floats | None,
    widths: Ints,
    rng: np.random.Generator,
    groups: dict[str, Ints],
) -> Nearness:
    """`groups` has the rows' codes by a table's name, or is empty."""
    asked = sample_of(other, _ASKED, rng)
    searched = _in_groups(real, groups.get("real"), _SEARCHED, rng)
    if holdout is None:
        metric, (fresh, rest) = Metric(searched, widths), np.split(searched, [_few(searched)])
        return Nearness(metric.nearest(asked, rest), metric.nearest(fresh, rest))
    # More rows are nearer by chance alone, so the holdout meets equally many at a time.
    held = _in_groups(holdout, groups.get("holdout"), min(len(searched), _SEARCHED // 2), rng)
    parts = np.split(searched[: len(searched) // len(held) * len(held)], len(searched) // len(held))
    metric = Metric(np.vstack([searched, held]), widths)
    with progress.task("Finding the nearest rows", 3) as advance:
        to_held = metric.nearest(asked, held)
        advance()
        to_real = np.array([metric.nearest(asked, part) for part in parts])
        advance()
        fresh = metric.nearest(held[: _ASKED // 2], np.vstack(parts))
    closer = (np.sign(to_held - to_real).mean() + 1) / 2
    # A copy shows only against the part that has its original. One copy in five is not slight.
    people = min(len(np.unique(groups["holdout"])), len(held)) if groups else len(held)
    stderr = 0.5 * np.sqrt(1 / len(asked) + 1 / people)
    limit = 0.5 + max(3 * stderr, 0.1 * len(held) / len(real))
    return Nearness(to_real.min(axis=0), fresh, float(closer), float(limit))


def _few(cells: Floats) -> int:
    return int(np.clip(len(cells) // 5, 2, _ASKED // 2))
