"""Two tables compared: by margins, pairs, a classifier two-sample test and nearest neighbours."""

import dataclasses
import itertools
import os
from typing import Any, NamedTuple

import numpy as np
import scipy

from genlearn.conditional.boosting import lightgbm
from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, ratio, row_keys
from genlearn.core.folds import held_out_counts
from genlearn.core.levels import Level, positions
from genlearn.core.limits import BUDGETS
from genlearn.core.messages import held_warnings, show, show_all
from genlearn.core.threads import ordered_map
from genlearn.io.tables import open_table
from genlearn.model.queries.description import plain_value
from genlearn.model.queries.quality import Separation
from genlearn.table.encoding import Encoder
from genlearn.table.frames import Table, is_dask, is_scan, take_rows
from genlearn.table.group_search import find_grouping
from genlearn.table.grouping import Grouping
from genlearn.table.raw import as_labels
from genlearn.table.schema import Column, Reading, Schema, infer_schema, locate
from genlearn.table.screening import screen

# A larger table is sampled, and a smaller one leaves trees nothing to learn from.
MOST_ROWS, FEWEST_ROWS = 1_000_000, 10


class AuditedTables(NamedTuple):
    """Cells by one `schema`, whose levels are those of all the tables.

    `groups` has, by a table's name, a code for each row's group. It is empty unless the real
    table's `grouping` has a key that all tables have.
    """

    schema: Schema
    real: Floats
    other: Floats
    holdout: Floats | None
    notes: list[str]
    grouping: Grouping | None
    groups: dict[str, Ints]

    @property
    def baseline(self) -> Floats:
        """The rows that `other` should resemble, and cannot have been made from if held out."""
        return self.real if self.holdout is None else self.holdout

    @property
    def compared_groups(self) -> tuple[Ints, Ints] | None:
        """Those of the rows of `baseline` and of `other`."""
        groups = self.groups
        return (groups.get("holdout", groups["real"]), groups["other"]) if groups else None


def sample_of(cells: Floats, most: int, rng: np.random.Generator) -> Floats:
    """At most so many of the rows, in a random order."""
    return cells[rng.choice(len(cells), min(most, len(cells)), replace=False)]


def _opened(name: str, data: Any, like: Schema | None, rng: np.random.Generator) -> Table:
    if is_dask(data):
        raise ValueError(
            f"An audit needs its rows in one place. Pass {name}.compute(), or a sample."
        )
    if is_scan(data) and data._reader(like).count() > MOST_ROWS:
        data = data.sample(MOST_ROWS, rng)
    # Only a file needs the schema, and no answer here goes by row.
    table = open_table(data, like if is_scan(data) or isinstance(data, str | os.PathLike) else None)
    if table.n_rows < FEWEST_ROWS:
        raise ValueError(f"{name} has {table.n_rows} rows. An audit needs {FEWEST_ROWS} or more.")
    if table.n_rows > MOST_ROWS:
        rows = np.sort(rng.choice(table.n_rows, MOST_ROWS, replace=False))
        table = open_table(take_rows(table, rows))
    return table


def _levels(table: Table, j: int) -> list[Level]:
    return list(as_labels(table.column(j)).used()[0])


def _places(schema: Schema, table: Table, name: str) -> list[int | None]:
    """Where each input stands in the table."""
    if schema.named and table.names is not None:
        return list(locate([column.name for column in schema.inputs], table.names))
    if table.width != len(schema.inputs):
        raise ValueError(
            f"real has {len(schema.inputs)} columns and {name} has {table.width}. Without names "
            "they are matched by position, so give both the same columns."
        )
    return list(range(table.width))


def _widened(column: Column, levels: list[Level]) -> Column:
    places = positions(levels, column.levels)
    new = [level for level, place in zip(levels, places, strict=True) if place < 0]
    return dataclasses.replace(column, levels=(*column.levels, *new))


def _shared(schema: Schema, real: Table, table: Table, name: str, notes: list[str]) -> Schema:
    """The schema without the columns that the table lacks, and with its levels."""
    places, inputs, lacking = _places(schema, table, name), list(schema.inputs), []
    for j, (column, place) in enumerate(zip(schema.inputs, places, strict=True)):
        if place is None:
            lacking += [column.name] if column.kind != "ignored" else []
            inputs[j] = Column(column.name, "ignored", "object")
        elif column.kind == "category":
            inputs[j] = _widened(column, _levels(table, place))
        elif column.kind == "ignored" and name == "other":
            found = positions(_levels(table, place), _levels(real, j)) >= 0
            if found.any():
                notes.append(
                    f"Column {show(column.name)} is an identifier or free text, and "
                    f"{found.sum():,} of its values in the other table are real ones."
                )
    extra = [table.name(j) for j in range(table.width) if j not in places]
    for what, names in (("lacks", lacking), ("alone has", extra)):
        if names:
            notes.append(f"Not compared, since the {name} table {what} them: {show_all(names)}.")
    return dataclasses.replace(schema, inputs=tuple(inputs))


def _cells(schema: Schema, table: Table, name: str) -> Floats:
    try:
        return Encoder(schema, table).checked_cells(slice(0, table.n_rows))
    except ValueError as error:
        raise ValueError(f"In the {name} table: {error}") from None


def read_alike(
    real: Any,
    other: Any,
    holdout: Any,
    rng: np.random.Generator,
    group: Any = "auto",
    time: Any = "auto",
) -> AuditedTables:
    first, notes = _opened("real", real, None, rng), list[str]()
    with held_warnings():
        grouping = find_grouping(first, group, time)
        keys = grouping.columns if grouping and grouping.kind == "key" else ()
        kinds: dict[str | int, str] = dict.fromkeys(keys, "ignored")
        schema = infer_schema(first, screen(first, Reading(kinds)))
    if ignored := [column.name for column in schema.inputs if column.kind == "ignored"]:
        notes.append(f"Not compared, as identifiers or free text: {show_all(ignored)}.")
    tables, like = {"real": first}, schema
    for name, data in (("other", other), ("holdout", holdout)):
        if name == "other" or data is not None:
            tables[name] = _opened(name, data, like, rng)
            schema = _shared(schema, first, tables[name], name, notes)
    if not schema.columns:
        raise ValueError("The tables have no column in common. Give them the same names.")
    if any(table.n_rows == MOST_ROWS for table in tables.values()):
        notes.append(
            f"At most {MOST_ROWS:,} rows of a table are compared, so copies may be missed."
        )
    cells = {name: _cells(schema, table, name) for name, table in tables.items()}
    codes = {name: grouping.codes(table) for name, table in tables.items() if grouping and keys}
    groups = {name: found for name, found in codes.items() if found is not None}
    compared = cells["real"], cells["other"], cells.get("holdout")
    return AuditedTables(
        schema, *compared, notes, grouping, groups if len(groups) == len(tables) else {}
    )


_MOST_LEVELS, _BINS = 12, 20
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


def _typical(column: Column, values: Floats) -> str | None:
    """The commonest level with its share, or the median with the quartiles."""
    if not len(values):
        return None
    if column.kind == "category":
        (counts,) = _counts(len(column.levels), values)
        return f"{column.levels[counts.argmax()]} ({counts.max() / len(values):.0%})"
    ends = (
        plain_value(column, quartile)
        for quartile in np.quantile(values, [0.5, 0.25, 0.75], method="lower")
    )
    middle, low, high = (f"{end:.6g}" if isinstance(end, float) else end for end in ends)
    return f"{middle} ({low} to {high})"


def compare_column(column: Column, real: Floats, other: Floats) -> dict[str, Any]:
    """`distance` is Kolmogorov's between numbers, and the total variation between levels."""
    first, second, distance, p_value = _filled(real), _filled(other), None, 1.0
    filled = np.array([len(first), len(second)])
    missing = np.array([len(real), len(other)]) - filled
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
        "real_empty": missing[0] / len(real),
        "other_empty": missing[1] / len(other),
        "empty_p_value": _p_value(np.column_stack([filled, missing]).astype(np.float64)),
    }


class Histograms(NamedTuple):
    """Both tables' `shares` (2, bars) of a column: of `levels`, or else between `edges`."""

    column: Column
    shares: Floats
    levels: list[str]
    edges: Floats


def histograms_of(column: Column, real: Floats, other: Floats) -> Histograms:
    lines = _filled(real), _filled(other)
    sizes, both = np.array([[len(line)] for line in lines]), np.concatenate(lines)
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
    codes = (np.searchsorted(edges[1:-1], line).astype(np.float64) for line in lines)
    return Histograms(column, ratio(_counts(len(edges) - 1, *codes), sizes), [], edges)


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


class Detection(NamedTuple):
    """The held-out `auc`, its standard error between like tables, and each column's share."""

    auc: float
    stderr: float
    importance: Floats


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
# An empty cell is a quarter of the range below the least number.
_EMPTY = -0.25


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


class _Metric:
    """Each number counts by the share of rows between two values, and each unequal level as 1."""

    def __init__(self, cells: Floats, widths: Ints) -> None:
        self.is_level = widths > 0
        self.ordered = [np.sort(line[~np.isnan(line)]) for line in cells.T[~self.is_level]]

    def _points(self, cells: Floats) -> tuple[Floats, Floats]:
        ranks = cells[:, ~self.is_level].copy("C")
        for line, ordered in zip(ranks.T, self.ordered, strict=True):
            both = ordered.searchsorted(line, "left") + ordered.searchsorted(line, "right")
            line[:] = np.where(np.isnan(line), _EMPTY, both / max(2 * len(ordered), 1))
        return ranks, np.nan_to_num(cells[:, self.is_level], nan=-1).copy("C")

    def nearest(self, cells: Floats, among: Floats) -> Floats:
        """Each row's distance, as a mean over the columns."""
        (ranks, codes), (known_ranks, known_codes) = self._points(cells), self._points(among)
        cdist = scipy.spatial.distance.cdist

        def block(start: int) -> Floats:
            rows = slice(start, start + 100)
            total = cdist(ranks[rows], known_ranks, "cityblock")
            if codes.size:
                total += np.rint(cdist(codes[rows], known_codes, "hamming") * codes.shape[1])
            return np.asarray(total.min(axis=1))

        parts = list(ordered_map(block, range(0, len(cells), 100), None))
        return np.asarray(np.concatenate(parts).round(9) / cells.shape[1])


def nearness(
    real: Floats, other: Floats, holdout: Floats | None, widths: Ints, rng: np.random.Generator
) -> Nearness:
    asked, searched = sample_of(other, _ASKED, rng), sample_of(real, _SEARCHED, rng)
    if holdout is None:
        metric, (fresh, rest) = _Metric(searched, widths), np.split(searched, [_few(searched)])
        return Nearness(metric.nearest(asked, rest), metric.nearest(fresh, rest))
    # More rows are nearer by chance alone, so the holdout meets equally many at a time.
    held = sample_of(holdout, min(len(searched), _SEARCHED // 2), rng)
    parts = np.split(searched[: len(searched) // len(held) * len(held)], len(searched) // len(held))
    metric = _Metric(np.vstack([searched, held]), widths)
    with progress.task("Finding the nearest rows", 3) as advance:
        to_held = metric.nearest(asked, held)
        advance()
        to_real = np.array([metric.nearest(asked, part) for part in parts])
        advance()
        fresh = metric.nearest(held[: _ASKED // 2], np.vstack(parts))
    closer = (np.sign(to_held - to_real).mean() + 1) / 2
    # A copy shows only against the part that has its original. One copy in five is not slight.
    stderr = 0.5 * np.sqrt(1 / len(asked) + 1 / len(held))
    limit = 0.5 + max(3 * stderr, 0.1 * len(held) / len(real))
    return Nearness(to_real.min(axis=0), fresh, float(closer), float(limit))


def _few(cells: Floats) -> int:
    return int(np.clip(len(cells) // 5, 2, _ASKED // 2))
