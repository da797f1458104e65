"""Two tables of histories compared: classifier two-sample tests on steps and on whole groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.core.messages import Display, formatted, show, show_all
from genlearn.evaluation.audit.measures import Detection, detect
from genlearn.evaluation.audit.tables import FEWEST_ROWS, MOST_ROWS, AuditedTables
from genlearn.model.histories.context import positions_in
from genlearn.table.schema import Schema

# No figure of a plot rests on fewer histories.
BUNDLE = 5
_BUNDLES, _MOST_POSITIONS, _MOST_PLOTTED, _BARS = 6, 100, 3, 20
_CHANCE, _SLIGHT_DISTANCE, _SLIGHT_SHARE = 0.001, 0.05, 0.01


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """`cells` of these `widths`, in which groups of these `lengths` follow each other."""

    cells: Floats
    widths: Ints
    lengths: Ints

    @classmethod
    def of(cls, cells: Floats, widths: Ints, groups: Ints, time: int | None) -> "GroupedRows":
        """Groups come in the order of their codes. Rows with no time have no order to compare."""
        turns = np.random.default_rng(0).random(len(cells)) if time is None else cells[:, time]
        lengths = np.unique(groups, return_counts=True)[1]
        return cls(cells[np.lexsort((turns, groups))], widths, lengths)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def groups(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def changes(self) -> Floats:
        """From the row before: a number's difference, and 1 for another level."""
        changes = np.diff(self.cells, axis=0, prepend=np.nan).round(9)
        changes[self.starts] = np.nan
        return np.where(self.widths > 0, np.sign(abs(changes)), changes)

    def means(self, values: Floats) -> Floats:
        """Of each group's values that are not missing."""
        counts = np.add.reduceat(~np.isnan(values) * 1.0, self.starts)
        return np.add.reduceat(np.nan_to_num(values), self.starts) / np.where(
            counts, counts, np.nan
        )

    def steps(self) -> tuple[Floats, Ints]:
        """Each row with its changes and its position, and the widths of those."""
        steps = np.column_stack([self.cells, self.changes, positions_in(self.lengths)[0]])
        return steps, np.pad(self.widths, (0, len(self.widths) + 1))

    def n_distinct(self, cells: Floats) -> Floats:
        """For each group and each of these columns."""
        ranked = (x[np.lexsort((x, self.groups))] for x in cells.T)
        moved = np.column_stack([np.diff(x, prepend=np.nan) > 0 for x in ranked])
        moved[self.starts] = True
        return np.add.reduceat(moved * 1.0, self.starts)

    def moments(self, numbers: Floats) -> tuple[Floats, Floats]:
        """Each group's means and variances."""
        means = self.means(numbers)
        return means, self.means((numbers - means[self.groups]) ** 2)

    def extremes(self, numbers: Floats) -> tuple[Floats, Floats]:
        return np.fmin.reduceat(numbers, self.starts), np.fmax.reduceat(numbers, self.starts)

    def summaries(self) -> tuple[Floats, Ints]:
        """A row that describes each group, and its widths."""
        cells, numbers = self.cells, self.cells[:, self.widths == 0]
        summaries = np.column_stack(
            [
                cells[self.starts],
                cells[self.starts + self.lengths - 1],
                self.lengths,
                self.n_distinct(cells),
                self.means(abs(self.changes)),
                self.means(np.isnan(cells) * 1.0),
                *self.moments(numbers),
                *self.extremes(numbers),
            ]
        )
        # The dust of sums would else tell constants apart by their groups' lengths.
        widths = np.pad(np.tile(self.widths, 2), (0, summaries.shape[1] - 2 * len(self.widths)))
        return summaries.round(9), widths

    def staying(self) -> Floats:
        """For each cell, the share of steps at which it keeps its value; 1 if there are none."""
        return 1 - ratio((abs(self.changes) > 0).sum(axis=0), (~np.isnan(self.changes)).sum(axis=0))

    def autocorrelation(self, j: int) -> float | None:
        """The rank correlation of a number with its value in the row before."""
        later = np.flatnonzero(~np.isnan(self.changes[:, j]))
        pairs = self.cells[later, j], self.cells[later - 1, j]
        if self.widths[j] or not len(later) or not all(map(np.ptp, pairs)):
            return None
        return float(scipy.stats.spearmanr(*pairs).statistic)

    def bundles(self, values: Floats) -> Floats:
        """Mean courses, (bundles, positions), each of a few like histories of usual length.

        This is microaggregation: no point of a course is one group's own.
        """
        long_enough = self.lengths >= max(np.median(self.lengths), 2)
        levels = self.means(values[:, None])[:, 0]
        chosen = np.flatnonzero(long_enough & ~np.isnan(levels))
        chosen, count = chosen[np.argsort(levels[chosen])], min(len(chosen) // BUNDLE, _BUNDLES)
        middles = (np.arange(count) + 0.5) * len(chosen) / max(count, 1)
        members = chosen[(middles - BUNDLE / 2).astype(np.int64)[:, None] + np.arange(BUNDLE)]
        positions = np.arange(_MOST_POSITIONS)
        at = np.minimum(self.starts[members, None] + positions, len(values) - 1)
        courses = np.where(positions < self.lengths[members, None], values[at], np.nan)
        return np.asarray(courses.mean(axis=1))


class Courses(NamedTuple):
    """Both tables' bundles of what the `title` names."""

    title: str
    real: Floats
    other: Floats


class Lengths(NamedTuple):
    """Both tables' `shares` (2, bars) of the lengths between `edges`. The last bar is open."""

    edges: Floats
    shares: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class HistoryAudit:
    """How the histories of two tables compare.

    `steps` and `groups` are the AUCs of trees that see each row with its changes, and a summary
    of each history; None with too few groups. `lengths` is Kolmogorov's distance between the
    numbers of rows. `columns` has how often each stays the same, and its autocorrelation.
    """

    key: str
    counts: dict[str, int]
    steps: float | None
    groups: float | None
    lengths: float
    columns: pl.DataFrame
    warnings: tuple[str, ...]
    courses: tuple[Courses, ...]
    length_shares: Lengths

    @property
    def panels(self) -> tuple[str, ...]:
        return ("lengths", *(("histories",) if self.courses else ()))

    @property
    def sentence(self) -> str:
        steps, groups = (formatted(auc, ".3f") for auc in (self.steps, self.groups))
        return (
            f"Histories by {show(self.key)}: steps detected {steps}, whole histories {groups} (0.5 "
            f"is ideal); their lengths are {self.lengths:.3f} apart."
        )

    def table(self) -> Display:
        header = ["column", "real stays", "other stays", "real autocorrelation", "other"]
        formats = ".1%", ".1%", ".2f", ".2f"
        lines = [[name, *map(formatted, rest, formats)] for name, *rest in self.columns.iter_rows()]
        return Display("", header, lines)

    def to_dict(self) -> dict[str, Any]:
        names = "key", "counts", "steps", "groups", "lengths"
        return {name: getattr(self, name) for name in names} | {"columns": self.columns.to_dicts()}


def _lengths(real: Ints, other: Ints) -> Lengths:
    """The longest few share the last bar, so that it shows no single history's length."""
    longest = min(np.sort(real)[-BUNDLE:][0], np.quantile(real, 0.99, method="lower"))
    width = -(-int(longest) // _BARS)
    edges = 0.5 + width * np.arange(longest // width + 2.0)
    bars = (np.searchsorted(edges[1:-1], lengths) for lengths in (real, other))
    shares = [np.bincount(bar, minlength=len(edges) - 1) / len(bar) for bar in bars]
    return Lengths(edges, np.array(shares))


def _courses(schema: Schema, j: int, real: GroupedRows, other: GroupedRows) -> Courses:
    """A number's values, or whether a category has its commonest level."""
    column, lines = schema.columns[j], [rows.cells[:, j] for rows in (real, other)]
    title = column.name
    if column.kind == "category":
        level = np.bincount(lines[0][~np.isnan(lines[0])].astype(np.int64)).argmax()
        lines = [np.where(np.isnan(line), np.nan, line == level) for line in lines]
        title = f"share of the commonest {column.name}"
    return Courses(title, real.bundles(lines[0]), other.bundles(lines[1]))


def _broken(schema: Schema, time: int | None, real: GroupedRows, other: GroupedRows) -> list[str]:
    """What every real step keeps, and the other table's do not."""
    warnings, names = [], np.array([column.name for column in schema.columns])
    usual, found = real.staying(), other.staying()
    if (varying := (usual == 1) & (found < 1 - _SLIGHT_SHARE)).any():
        warnings.append(
            "These columns are constant within real histories, but change within the others: "
            f"{show_all(names[varying].tolist())}."
        )
    if time is not None and not usual[time] and found[time] > _SLIGHT_SHARE:
        warnings.append(
            f"No real history has two rows at one {show(str(names[time]))}, but {found[time]:.1%} "
            "of the other table's steps do."
        )
    return warnings


def compare_histories(tables: AuditedTables, rng: np.random.Generator) -> HistoryAudit | None:
    """None for tables with no key, and for those so long that only a sample of rows was read."""
    schema, grouping = tables.schema, tables.grouping
    if not (grouping and tables.groups) or MOST_ROWS in map(len, tables.groups.values()):
        return None
    names = [column.name for column in schema.columns]
    time = names.index(grouping.time) if grouping.time in names else None
    real, other, *held = (
        GroupedRows.of(cells, schema.widths, tables.groups[name], time)
        for name, cells in tables.cells.items()
    )
    if real.lengths.max() == 1:
        return None
    baseline = held[0] if held else real
    warnings, found = _broken(schema, time, real, other), dict[str, Detection]()
    if min(len(baseline.lengths), len(other.lengths)) >= FEWEST_ROWS:
        (steps, widths), groups = baseline.steps(), (baseline.groups, other.groups)
        found["steps"] = detect(steps, other.steps()[0], widths, rng, groups)
        summaries, widths = baseline.summaries()
        found["histories"] = detect(summaries, other.summaries()[0], widths, rng)
    warnings += [
        f"Trees tell the tables' {name} apart (AUC {detection.auc:.2f})."
        for name, detection in found.items()
        if detection.tells_apart
    ]
    lengths = scipy.stats.ks_2samp(real.lengths, other.lengths)
    if lengths.pvalue < _CHANCE and lengths.statistic > _SLIGHT_DISTANCE:
        warnings.append(
            f"The histories have other lengths: {other.lengths.mean():.3g} rows on average, where "
            f"real ones have {real.lengths.mean():.3g}."
        )
    cells, columns = range(len(names)), {"column": names}
    sides = {"real": real, "other": other}
    figures = {f"{name}_stays": rows.staying().tolist() for name, rows in sides.items()}
    figures |= {
        f"{name}_autocorrelation": [*map(rows.autocorrelation, cells)]
        for name, rows in sides.items()
    }
    # A table's outcome tends to come last, and numbers show more than categories.
    varying = [j for j in cells[::-1] if j != time and figures["real_stays"][j] < 1]
    plotted = sorted(varying, key=lambda j: schema.widths[j] > 0)[:_MOST_PLOTTED]
    courses = (_courses(schema, j, real, other) for j in plotted)
    return HistoryAudit(
        key=grouping.columns[0],
        counts={name: len(rows.lengths) for name, rows in sides.items()},
        steps=found["steps"].auc if found else None,
        groups=found["histories"].auc if found else None,
        lengths=float(lengths.statistic),
        columns=pl.DataFrame(columns | figures, {"column": str} | dict.fromkeys(figures, float)),
        warnings=tuple(warnings),
        courses=tuple(course for course in courses if len(course.real)),
        length_shares=_lengths(real.lengths, other.lengths),
    )
