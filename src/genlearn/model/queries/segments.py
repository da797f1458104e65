"""Calibration, errors, costs and actions for each segment of the rows, with 95% intervals."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import Display, number, show
from genlearn.io.sources.memory import side_column
from genlearn.model.model import Model
from genlearn.model.protection.levels import Protection
from genlearn.model.queries import decisions
from genlearn.model.queries.intervals import MOST_CLUSTERS, ClusterSums, student_point, wilson
from genlearn.model.queries.quality import LEVELS, NumericPredictions, Predictions
from genlearn.table.frames import Table
from genlearn.table.raw import as_labels
from genlearn.table.schema import RARE

MOST_SEGMENTS = 10_000
# A number with more values than this is cut at its quartiles.
_MOST_VALUES = 12
_EMPTY, _MOST_SHOWN, _MOST_ACTIONS = "(empty)", 40, 12


class _Measures(NamedTuple):
    """Values by name for each row. Those of type bool are shares."""

    values: dict[str, Any]
    weights: Floats


def _of_classes(found: Predictions) -> _Measures:
    classes, loss, probabilities = found.model.classes, found.loss, np.exp(found.logs)
    true, rows = found.truth.among(classes), np.arange(len(probabilities))
    named = np.ones_like(true) if len(classes) == 2 else probabilities.argmax(axis=1)
    subject = classes[1] if len(classes) == 2 else "likeliest class"
    actions = decisions.expected_loss(probabilities, loss).argmin(axis=1)
    values = {
        f"{subject}: predicted": probabilities[rows, named],
        f"{subject}: observed": named == true,
        "predicted less observed": probabilities[rows, named] - (named == true),
        "errors": decisions.best_class(probabilities, found.model.loss and loss) != true,
        "cost a row": (loss.table[true] + loss.row_costs(true))[rows, actions],
    }
    if len(loss.actions) <= _MOST_ACTIONS:
        values |= {f"action {action}": actions == a for a, action in enumerate(loss.actions)}
    return _Measures(values, found.truth.weights * (true >= 0))


def _of_numbers(found: NumericPredictions) -> _Measures:
    truth, (means, medians, chosen) = np.nan_to_num(found.known.values), found.lines.T[:3]
    values = {
        "predicted less observed": means - truth,
        "absolute error": abs(medians - truth),
        "inside the 90% interval": found.inside[:, LEVELS.tolist().index(0.9)],
        "cost a row": found.loss(chosen, truth),
    }
    return _Measures(values, found.known.labelled)


@dataclass(frozen=True)
class Segmenter:
    """Names each row's segment by the column `by`: its level, or its band between `cuts`."""

    by: str
    cuts: tuple[float, ...] = ()

    @classmethod
    def of(cls, table: Table, by: str) -> Self:
        """From a sample of the rows. Cuts are rounded, so that none is one person's value."""
        labels = as_labels(side_column(table, by, "by")[0])
        levels = [level for level in labels.levels if level is not None]
        if len(levels) <= _MOST_VALUES or not all(isinstance(x, int | float) for x in levels):
            return cls(by)
        values = np.array([*labels.levels, None], dtype=np.float64)[labels.codes]
        values = values[np.isfinite(values)]
        quartiles = np.quantile(values, [0.25, 0.5, 0.75])
        digits = 1 - math.floor(math.log10(np.ptp(quartiles) or np.ptp(values)))
        return cls(by, tuple(np.unique(quartiles.round(digits)).tolist()))

    @property
    def bands(self) -> list[str]:
        ends = [f"{cut:,.10g}" for cut in self.cuts]
        inner = [f"over {low} to {high}" for low, high in itertools.pairwise(ends)]
        return [f"up to {ends[0]}", *inner, f"over {ends[-1]}"] if ends else []

    def __call__(self, table: Table) -> Any:
        labels, bands = as_labels(side_column(table, self.by, "by")[0]), self.bands

        def name(level: Any) -> str:
            if level is None:
                return _EMPTY
            return bands[np.searchsorted(self.cuts, float(level))] if bands else str(level)

        return np.array([*map(name, labels.levels), _EMPTY], dtype=object)[labels.codes]


class _Tally(NamedTuple):
    """The weighted `sums` (3, measures) of 1, x and x², and those of x by group, if any."""

    sums: Floats
    clusters: ClusterSums | None
    n_rows: int

    def plus(self, other: "_Tally") -> "_Tally":
        clusters = self.clusters and other.clusters and self.clusters + other.clusters
        return _Tally(self.sums + other.sums, clusters, self.n_rows + other.n_rows)

    @property
    def n_people(self) -> int:
        return len(self.clusters.codes) if self.clusters else self.n_rows

    def estimates(self, are_shares: list[bool]) -> list[dict[str, float]]:
        """Each measure's value, with Wilson's interval of a share or Student's of a mean."""
        n, (means, squares) = self.sums[0, 0], self.sums[1:] / self.sums[0]
        if self.clusters:
            sizes, margins = self.clusters.effective_sizes, self.clusters.margins
        else:
            variances = np.maximum(squares - means**2, 0) / (n - 1 if n > 1 else np.nan)
            sizes, margins = n, student_point(n) * np.sqrt(variances)
        of_shares = np.clip(wilson(means, sizes), 0, 1)
        limits = np.where(are_shares, of_shares, [means - margins, means + margins])
        return [
            {"value": value, "low": low, "high": high}
            for value, low, high in np.column_stack([means, *limits]).tolist()
        ]


@dataclass(frozen=True, eq=False)
class Segments:
    """Totals by segment, which add up over batches. `measures` says which are shares."""

    segmenter: Segmenter
    measures: dict[str, bool]
    tallies: dict[str, _Tally]
    min_count: int

    @classmethod
    def of(
        cls,
        model: Model,
        segmenter: Segmenter,
        found: Predictions | NumericPredictions,
        table: Table,
        rows: Ints | slice = slice(None),
    ) -> Self:
        """`found` is of those `rows` of the table."""
        values, weights = (
            _of_classes(found) if isinstance(found, Predictions) else _of_numbers(found)
        )
        matrix, groups = np.array([*values.values()], np.float64), found.groups
        least = (model.whole.find(Protection) or Protection(5)).min_count
        scored = np.flatnonzero(weights > 0)
        names, codes = np.unique(segmenter(table)[rows][scored], return_inverse=True)
        members = np.split(scored[codes.argsort(kind="stable")], np.bincount(codes).cumsum())
        # Groups are merged only where there are more than enough of them.
        most, tallies = max(MOST_CLUSTERS, 4 * least), {}
        for name, at in zip(names, members, strict=False):
            sums = np.array([matrix[:, at] ** power @ weights[at] for power in range(3)])
            clusters = (
                None
                if groups is None
                else ClusterSums.of(matrix[:, at], weights[at], groups[at], most)
            )
            tallies[name] = _Tally(sums, clusters, len(at))
        shares = {name: line.dtype == bool for name, line in values.items()}
        return cls(segmenter, shares, tallies, least)

    def __post_init__(self) -> None:
        if len(self.tallies) > MOST_SEGMENTS:
            raise ValueError(
                f"{show(self.segmenter.by)} has over {MOST_SEGMENTS:,} values, which are too many "
                "segments. Group them first."
            )

    def __add__(self, other: Self) -> Self:
        tallies = dict(self.tallies)
        for name, tally in other.tallies.items():
            _include(tallies, name, tally)
        return type(self)(self.segmenter, self.measures, tallies, self.min_count)

    def _shown(self) -> dict[str, _Tally]:
        """Segments of too few people are pooled, and left out if the pool is still too small."""

        def enough(tally: _Tally) -> bool:
            return tally.n_people >= self.min_count

        pooled: dict[str, _Tally] = {}
        places = {band: at for at, band in enumerate(self.segmenter.bands)}
        for name in sorted(
            self.tallies, key=lambda n: (places.get(n, 9), -self.tallies[n].n_rows, n)
        ):
            _include(pooled, name if enough(self.tallies[name]) else RARE, self.tallies[name])
        return {name: tally for name, tally in pooled.items() if enough(tally)}

    def record(self) -> list[dict[str, Any]]:
        """For each segment its name, its rows, and each measure's value and limits."""
        return [
            {"segment": name, "rows": float(tally.sums[0, 0])}
            | dict(zip(self.measures, tally.estimates([*self.measures.values()]), strict=True))
            for name, tally in self._shown().items()
        ]

    def displays(self) -> list[Display]:
        """Tables of up to three measures, which fit a terminal."""
        records, names = self.record(), list(self.measures)

        def cell(measure: str, estimate: dict[str, float]) -> str:
            value, low, high = (
                f"{x:.1%}" if self.measures[measure] else _short(x) for x in estimate.values()
            )
            return f"{value} ({low} to {high})"

        grouped = any(tally.clusters for tally in self.tallies.values())
        basis = "allow for groups of rows" if grouped else "take rows for independent"
        remarks = [
            f"In brackets are 95% intervals, which {basis}. Segments of fewer "
            f"than {self.min_count} people are pooled as {RARE}, or left out if still too few."
        ]
        if len(records) > _MOST_SHOWN:
            remarks.append(f"These are the largest {_MOST_SHOWN} of {len(records):,} segments.")
        return [
            Display(
                "" if start else f"By {self.segmenter.by}",
                [self.segmenter.by, "rows", *some],
                [
                    [line["segment"], f"{line['rows']:,.10g}", *(cell(m, line[m]) for m in some)]
                    for line in records[:_MOST_SHOWN]
                ],
                remarks if start + 3 >= len(names) else (),
            )
            for start in range(0, len(names), 3)
            for some in [names[start : start + 3]]
        ]


def _short(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else number(value, digits=3)


def _include(tallies: dict[str, _Tally], name: str, more: _Tally) -> None:
    tallies[name] = tallies[name].plus(more) if name in tallies else more
